// Pi's extension.
import { askHook, call, isConnected, launcher, name, startSleeper } from "./plugin.js";

// By the outcome of a run, the job that reports its end. A run that was aborted has none.
const endings = { completed: "stop", error: "failed" };
// By why a session has started.
const sources = { new: "clear", resume: "resume" };

export default (pi) => {
  if (!isConnected()) return;
  pi.registerMcpServer("chatd", { command: launcher, args: [name, "bridge"], exposure: "direct" });

  let outcome, sleeper;
  const message = (content) => ({ customType: "chatd", content, display: true });
  const about = (context) => ({
    session_id: context.sessionManager.getSessionId(),
    cwd: context.cwd,
    headless: context.mode !== "tui",
  });

  const ask = async (job, context, fields) => {
    const reply = await askHook(job, { ...about(context), ...fields });
    if (reply.for_user) context.ui.notify(reply.for_user, "warning");
    return reply.for_model;
  };

  const sleep = (context) => {
    if (context.mode !== "tui") return;
    sleeper = startSleeper(about(context), (text) =>
      pi.sendMessage(message(text), { triggerTurn: true, deliverAs: "followUp" }),
    );
  };

  pi.on("session_start", async ({ reason }, context) => {
    await ask("start", context, { source: sources[reason] });
    sleep(context);
  });
  pi.on("session_shutdown", () => void sleeper?.kill());
  pi.on("session_compact", async (_, context) => void (await ask("start", context)));

  pi.on("before_agent_start", async (event, context) => {
    // An extension's message starts a run too, and so a wake does.
    const automatic = event.messageType === "custom";
    const prompt = automatic ? event.message.content : event.prompt;
    const text = await ask("prompt", context, { prompt, automatic, takes_reply: true });
    return text ? { message: { ...message(text), display: false } } : undefined;
  });

  pi.on("tool_result", async ({ toolName, input, content, isError, parentToolCallId }, context) => {
    // A script's call has its result, and not the model.
    const by = parentToolCallId ? { agent_id: parentToolCallId } : { takes_reply: true };
    // What a command that has failed has printed is evidence all the same.
    const failure = isError && !input?.command && { error: true };
    const text = await ask("called", context, { ...by, ...failure, ...call(toolName, input, content) });
    return text ? { content: [...content, { type: "text", text }] } : undefined;
  });

  pi.on("ui_prompt_start", async (_, context) => void (await ask("dialog", context)));
  pi.on("ui_prompt_end", async (_, context) => void (await ask("closed", context)));

  pi.on("agent_before_settle", (event) => {
    outcome = event.outcome;
  });
  pi.on("agent_settled", async ({ aborted }, context) => {
    await ask((!aborted && endings[outcome]) || "cancelled", context);
    sleep(context);
  });
};
