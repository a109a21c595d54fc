// The part for OpenCode 2's terminal. Its API does not show the chosen agent, and a wake must not
// undo that choice.
import { followScreen } from "./opencode_screen.js";
import { askHook, isConnected, toast } from "./plugin.js";

const CHOOSING = ["agent.cycle", "agent.cycle.reverse", "agent.list"];

const setup = async ({ client, data, keymap, location, renderer, ui }) => {
  if (!isConnected() || process.env.CHATD_HOOK === "off") return;
  const has = (...flags) => process.argv.some((word) => flags.includes(word.split("=")[0]));
  // That server may be on another machine.
  if (has("--server")) return;

  let server = await client.server.info();
  data.on("server.connected", async () => (server = await client.server.info()));
  // The agent of the last session on screen, which the next one begins with.
  let agent;
  let [hasChosen, hasBegun] = [false, !has("-c", "--continue", "-s", "--session")];

  const session = () => {
    const { sessionID } = ui.router.current();
    // One that the user has just begun is on screen before it has loaded.
    return sessionID && data.session.root(sessionID);
  };
  const where = () => ui.router.current().location ?? location ?? data.location.default();
  const model = () => {
    const { providerID, modelID: id, variant } = ui.model.current();
    return { providerID, id, variant };
  };

  // With `false`, OpenCode's own command runs next.
  const noteChoice = () => {
    hasChosen = true;
    return false;
  };
  const commands = CHOOSING.map((id) => ({ id, run: noteChoice }));
  keymap.layer(() => ({ priority: 1000, commands }));

  const place = () => {
    hasBegun ||= Boolean(session());
    const info = session() && data.session.get(session());
    agent = info?.agent ?? agent;
    const cwd = (info?.location ?? where()).directory;
    return hasBegun && { cwd, client_pid: server.pid, terminal_pid: process.pid };
  };

  const ask = async (job, session_id) => {
    const reply = await askHook(job, { ...place(), session_id, takes_reply: true, warns: true });
    if (reply.for_user) ui.toast.show(toast(reply.for_user));
  };
  data.on("session.inbox.enqueued", async ({ data: { sessionID, item } }) => {
    if (item.type !== "user" || sessionID !== session()) return;
    hasChosen = false;
    await ask("shown", sessionID);
  });
  // Fetch a warning at a turn's end. With `takes_reply`, a "sleep" returns at once. A late "shown"
  // could undo a change of screen.
  for (const ending of ["succeeded", "failed", "interrupted"])
    data.on(`session.execution.${ending}`, async ({ data: { sessionID } }) => {
      if (sessionID === session()) await ask("sleep", sessionID);
    });

  return followScreen({
    session,
    place,
    // A new session would drop a draft.
    mayWake: () =>
      Boolean(!hasChosen && ui.model.current()) &&
      Boolean(session() || renderer.currentFocusedEditor?.plainText === ""),
    createSession: async () => {
      const { directory } = where();
      const { id } = await client.session.create({ agent, model: model(), location: { directory } });
      ui.router.navigate({ type: "session", sessionID: id });
      return id;
    },
    prompt: async (sessionID, text) => {
      await client.session.switchModel({ sessionID, model: model() });
      await client.session.prompt({ sessionID, text });
    },
  });
};

export default { id: "chatd", setup };
