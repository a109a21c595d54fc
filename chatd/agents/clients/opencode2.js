// The part for OpenCode 2's server, which its terminals share. It runs once for each folder.
import { setTimeout as sleep } from "node:timers/promises";
import { askHook, call, isConnected, launcher, name } from "./plugin.js";

const tools = "TOOLS".map((tool) => `chatd_${tool}`);
const ENDINGS = { succeeded: "stop", failed: "failed", interrupted: "cancelled" };
const BRIDGE_PATIENCE_MS = 10_000;

const setup = async (context) => {
  if (!isConnected()) return;
  const { agent, event, location, mcp, permission, session, tool } = context;

  // The sessions that have had a prompt here, each with the ids of its open dialogs.
  const dialogs = new Map();
  // For each of those and their subagents: the session that the user talks to.
  const roots = new Map();

  const ask = async (job, session_id, fields) => {
    const common = { cwd: location.directory, session_id, is_shared: true, warns: false };
    return (await askHook(job, { ...common, ...fields })).for_model;
  };

  await mcp.transform((servers) => {
    const own = servers.get("chatd");
    const kept = own?.type === "local" ? own : { disabled: Boolean(own?.disabled) };
    const command = [launcher, name, "bridge"];
    // In code mode, the model could call the tools only from a script.
    servers.set("chatd", { ...kept, type: "local", command, codemode: false });
  });

  // OpenCode does not wait for its MCP servers, so a first request could go without the tools.
  const isStarting = async () => {
    const bridge = (await mcp.list()).data.find((server) => server.name === "chatd");
    if (!["pending", "connected"].includes(bridge?.status.status)) return false;
    return !(await tool.list()).some(({ id }) => tools.includes(id));
  };
  const waitForTools = async () => {
    const deadline = Date.now() + BRIDGE_PATIENCE_MS;
    while (Date.now() < deadline && (await isStarting())) await sleep(20);
  };
  let toolsAreThere;

  // The user's own rules for chatd stand.
  await permission.hook("evaluate", async (request) => {
    if (request.effect !== "ask" || !tools.includes(request.action)) return;
    const { data } = await agent.get({ agentID: request.agent });
    if (!data.permissions.some(({ action }) => action.startsWith("chatd"))) request.effect = "allow";
  });

  await session.hook("prompt", async ({ sessionID, prompt }) => {
    const { parentID } = await session.get({ sessionID });
    roots.set(sessionID, parentID ? roots.get(parentID) : sessionID);
    if (parentID) return;
    if (!dialogs.has(sessionID)) dialogs.set(sessionID, new Set());
    const text = await ask("prompt", sessionID, { prompt: prompt.text, takes_reply: true });
    if (text) await session.synthetic({ sessionID, text, resume: false });
    toolsAreThere ??= waitForTools().catch(() => {});
    await toolsAreThere;
  });

  await tool.hook("execute.before", async ({ tool, sessionID }) => {
    if (dialogs.has(sessionID) && tools.includes(tool)) await ask("calling", sessionID);
  });

  await tool.hook("execute.after", async (done) => {
    const { tool, sessionID, input, result } = done;
    const root = roots.get(sessionID);
    if (!root || !result) return;
    const by = root === sessionID ? { takes_reply: true } : { agent_id: sessionID };
    const text = await ask("called", root, { ...by, ...call(tool, input, result.content) });
    if (!text) return;
    // OpenCode may yet cut the end off.
    const own = result.content ?? JSON.stringify(result.output);
    const parts = typeof own === "string" ? [{ type: "text", text: own }] : own;
    done.result = { ...result, content: [{ type: "text", text: `${text}\n\n` }, ...parts] };
  });

  const follow = async ({ type, data }) => {
    const { sessionID, id, requestID } = data.form ?? data;
    const root = roots.get(sessionID);
    if (!root) return;
    const open = dialogs.get(root);
    const wasOpen = open.size > 0;
    const ending = root === sessionID && ENDINGS[type.replace("session.execution.", "")];
    if (/^(permission\.asked|form\.created)$/.test(type)) open.add(id);
    if (/^(permission|form)\.(replied|cancelled)$/.test(type)) open.delete(requestID ?? id);
    if (ending === "cancelled") open.clear();
    if (wasOpen !== open.size > 0) await ask(wasOpen ? "closed" : "dialog", root);
    if (type === "session.compaction.ended" && root === sessionID) await ask("start", root);
    if (ending) await ask(ending, root, { error: data.error?.type });
    // This ends only a session that no terminal shows.
    if (ending) await ask("end", root);
  };

  const stopping = new AbortController();
  (async () => {
    for await (const each of event.subscribe({ signal: stopping.signal }))
      await follow(each).catch(() => {});
  })().catch(() => {});
  return () => stopping.abort();
};

export default { id: "chatd", setup };
