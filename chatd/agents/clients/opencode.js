// The part for OpenCode 1's server.
import { isMainThread } from "node:worker_threads";
import { askHook, call, isConnected, launcher, name, startSleeper, toast } from "./plugin.js";

const tools = "TOOLS";

const server = async ({ client, directory }) => {
  if (!isConnected()) return {};

  // The session that last had a prompt, with the agent and the model that it chose.
  let current;
  // The job that reports the end of its turn, and the kind of error that brought that about.
  let ending = "stop";
  let error;
  // The ids of the open dialogs, subagents' too.
  const dialogs = new Set();
  // For each subagent, the session that the user talks to.
  const roots = new Map();
  let lastEvent = Promise.resolve();

  const ask = async (job, fields) => {
    const reply = await askHook(job, { cwd: directory, ...fields });
    if (reply.for_user) client.tui.showToast({ body: toast(reply.for_user) });
    return reply.for_model;
  };

  const sleep = () =>
    startSleeper({ cwd: directory, session_id: current.id }, (text) => {
      const { id, agent, model } = current;
      return client.session.promptAsync({
        path: { id },
        body: { agent, model, variant: model?.variant, parts: [{ type: "text", text }] },
      });
    });

  const isCurrent = (id) => id !== undefined && id === current?.id;
  const parentOf = async (id) => (await client.session.get({ path: { id } })).data?.parentID;

  const follow = async ({ type, properties }) => {
    if (!current) return;
    const [session, wasOpen] = [{ session_id: current.id }, dialogs.size > 0];
    const ends = type === "session.idle" && isCurrent(properties.sessionID);
    if (/^(permission|question)\.asked$/.test(type)) dialogs.add(properties.id);
    if (/^(permission|question)\.(replied|rejected)$/.test(type))
      dialogs.delete(properties.requestID);
    if (ends) dialogs.clear();
    if (wasOpen !== dialogs.size > 0) await ask(wasOpen ? "closed" : "dialog", session);
    if (!isCurrent(properties?.sessionID)) return;
    if (type === "session.error") {
      error = properties.error?.name;
      ending = error === "MessageAbortedError" ? "cancelled" : "failed";
    }
    if (type === "session.compacted") await ask("start", session);
    if (ends) {
      await ask(ending, { ...session, error });
      // A terminal runs its server in a worker, and does the waking itself.
      if (isMainThread) sleep();
    }
  };

  return {
    config: async (config) => {
      const { enabled, timeout, environment } = config.mcp?.chatd ?? {};
      const command = [launcher, name, "bridge"];
      config.mcp = {
        ...config.mcp,
        chatd: { type: "local", command, enabled, timeout, environment },
      };
      // The last rule that matches counts, and the user's own rules for chatd stand.
      const { permission } = config;
      const rules = typeof permission === "string" ? { "*": permission } : { ...permission };
      if (Object.keys(rules).some((pattern) => pattern.startsWith("chatd"))) return;
      for (const tool of tools) rules[`chatd_${tool}`] = "allow";
      config.permission = rules;
    },

    "chat.message": async ({ sessionID }, { message, parts }) => {
      const isAnother = !isCurrent(sessionID);
      const parent = isAnother && (await parentOf(sessionID));
      if (parent) return void roots.set(sessionID, roots.get(parent) ?? parent);
      const source = current && "clear";
      current = { id: sessionID, agent: message.agent, model: message.model };
      ending = "stop";
      if (isAnother) await ask("shown", { session_id: sessionID, source });
      const prompt = parts.map((part) => part.text).join("\n");
      const text = await ask("prompt", { session_id: sessionID, prompt, takes_reply: true });
      if (!text) return;
      const id = `${parts.at(-1).id}c`;
      parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },

    "tool.execute.before": async ({ tool, sessionID }) => {
      if (isCurrent(sessionID) && tool.startsWith("chatd_"))
        await ask("calling", { session_id: sessionID });
    },

    "tool.execute.after": async ({ tool, sessionID, args }, result) => {
      const root = roots.get(sessionID) ?? sessionID;
      if (!isCurrent(root) || !result) return;
      const by = root === sessionID ? { takes_reply: true } : { agent_id: sessionID };
      const made = call(tool, args, result.content ?? result.output);
      const text = await ask("called", { session_id: root, ...by, ...made });
      if (!text) return;
      // OpenCode has already cut its own tools' results, but will yet cut the end off a server's.
      if (result.content) result.content.unshift({ type: "text", text });
      else result.output += `\n\n${text}`;
    },

    // One at a time, so that the keeper hears of them in order.
    event: ({ event }) => (lastEvent = lastEvent.then(() => follow(event)).catch(() => {})),
  };
};

// OpenCode 2 loads this too, and takes `setup`.
export default { id: "chatd-v1", server, setup() {} };
