// The part for OpenCode 1's terminal. Its API does not show the chosen agent or model, and a wake
// must not undo such a choice.
import { parseArgs } from "node:util";
import { followScreen } from "./opencode_screen.js";
import { isConnected } from "./plugin.js";

const options = {
  agent: { type: "string" },
  model: { type: "string", short: "m" },
  session: { type: "string", short: "s" },
  continue: { type: "boolean", short: "c" },
};

const tui = async ({ client, event, keymap, lifecycle, renderer, route, state, ui }) => {
  const { values: flags, positionals } = parseArgs({ options, strict: false });
  // An attached terminal's sessions run in another process.
  if (!isConnected() || process.env.CHATD_HOOK === "off" || positionals[0] === "attach") return;

  const [providerID, ...rest] = flags.model?.split("/") ?? [];
  // What the next prompt would use, unless the user has chosen since.
  let choice = { agent: flags.agent, model: providerID && { providerID, modelID: rest.join("/") } };
  let [hasChosen, hadDialog, hasBegun] = [false, false, !(flags.session || flags.continue)];

  const session = () => {
    const shown = state.session.get(route.current.params?.sessionID);
    return shown?.parentID ?? shown?.id;
  };
  const lastPrompt = (id) => state.session.messages(id).findLast(({ role }) => role === "user");

  // An agent or a model is chosen by a key, or in a dialog. Nothing tells which dialog that was.
  keymap.on("dispatch", ({ phase, command }) => {
    hasChosen ||= phase === "binding-execute" && /^(agent|model|variant)\./.test(command);
  });
  let newest = Date.now();
  event.on("message.updated", ({ properties: { info } }) => {
    if (info.role !== "user" || info.time.created <= newest) return;
    if (state.session.get(info.sessionID)?.parentID) return;
    [choice, hasChosen, newest] = [info, false, info.time.created];
  });

  const stop = followScreen({
    session,
    place: () => {
      hasBegun ||= Boolean(session());
      return state.ready && hasBegun && { cwd: state.path.directory };
    },
    mayWake: () => {
      hasChosen ||= hadDialog && !ui.dialog.open;
      hadDialog = ui.dialog.open;
      // A new session would drop a draft.
      return !hasChosen && Boolean(session() || renderer.currentFocusedEditor?.plainText === "");
    },
    createSession: async () => {
      const sessionID = (await client.session.create({})).data.id;
      route.navigate("session", { sessionID });
      return sessionID;
    },
    prompt: (sessionID, text) => {
      const agent = choice.agent ?? lastPrompt(sessionID)?.agent;
      const model = choice.model ?? lastPrompt(sessionID)?.model;
      const parts = [{ type: "text", text }];
      return client.session.promptAsync({ sessionID, agent, model, variant: model?.variant, parts });
    },
  });
  lifecycle.onDispose(stop);
};

// OpenCode 2 loads this too, and takes `setup`.
export default { id: "chatd-v1-terminal", tui, setup() {} };
