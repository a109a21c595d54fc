// The part for OpenCode's terminal. It wakes one that has had no prompt, and sees to it that no wake
// undoes what the user has chosen there. The API does not show the chosen agent or model.
import { randomUUID } from "node:crypto";
import { parseArgs } from "node:util";
import { askHook, isConnected, startSleeper } from "./plugin.js";

const options = {
  agent: { type: "string" },
  model: { type: "string", short: "m" },
  session: { type: "string", short: "s" },
  continue: { type: "boolean", short: "c" },
};

const tui = async ({ client, event, keymap, lifecycle, renderer, route, state, ui }) => {
  const { values: flags, positionals } = parseArgs({ options, strict: false });
  // An attached terminal's sessions run in another process.
  if (!isConnected() || positionals[0] === "attach") return;

  let [hasPrompt, hasKey] = [Boolean(flags.prompt), false];
  const place = () => ({ cwd: state.path.directory });
  const shown = () => state.session.get(route.current.params?.sessionID)?.id;
  let sleeper;

  const wake = async (text) => {
    if (hasKey) return;
    const sessionID = shown() ?? (await client.session.create({})).data.id;
    const last = state.session.messages(sessionID).findLast(({ role }) => role === "user");
    const [providerID, ...rest] = flags.model?.split("/") ?? [];
    const model = providerID ? { providerID, modelID: rest.join("/") } : last?.model;
    const agent = flags.agent ?? last?.agent;
    route.navigate("session", { sessionID });
    const parts = [{ type: "text", text }];
    await client.session.promptAsync({ sessionID, agent, model, variant: model?.variant, parts });
  };

  const join = async () => {
    if (!state.ready || ((flags.session || flags.continue) && !shown())) return;
    clearInterval(starting);
    if (hasPrompt) return;
    const session = { ...place(), session_id: shown() ?? randomUUID() };
    await askHook("start", session);
    if (!hasPrompt && !hasKey) sleeper = startSleeper(session, wake);
  };
  const starting = setInterval(join, 100);

  event.on("session.status", ({ properties }) => (hasPrompt ||= properties.status.type !== "idle"));
  // Before a prompt, any key may begin a draft, which a new session would drop.
  for (const input of ["keypress", "paste"])
    renderer.keyInput.prependOnceListener(input, () => {
      hasKey = true;
      sleeper?.kill();
    });

  // An agent or a model is chosen by a key, or in a dialog. Nothing tells which dialog that was.
  const mute = () => askHook("muted", place());
  keymap.on("dispatch", ({ phase, command }) => {
    if (phase === "binding-execute" && /^(agent|model|variant)\./.test(command)) mute();
  });
  let hadDialog = false;
  const watching = setInterval(() => {
    if (hadDialog && !ui.dialog.open) mute();
    hadDialog = ui.dialog.open;
  }, 200);
  lifecycle.onDispose(() => [starting, watching].forEach(clearInterval));
};

export default { id: "chatd", tui };
