// `chatd connect` wrote this file, and `chatd disconnect` removes it. It passes the client's events
// to chatd's hook, and the hook's answers to the model.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { resolve as locate } from "node:path";

export const name = "CLIENT";
export const launcher = locate(homedir(), "LAUNCHER");
export const isConnected = () => existsSync(launcher);
// A tool call as the hook takes it. The result matters only if it may hold chat messages.
export const call = (tool_name, tool_input, result) => ({
  tool_name,
  tool_input,
  ...(`${tool_name} ${tool_input?.command}`.includes("chatd") && { tool_response: result }),
});
// A warning comes only once, and OpenCode would otherwise show it for five seconds.
export const toast = (message) => ({ message, variant: "warning", duration: 60_000 });
// The status with which a sleeping hook asks for a wake.
export const WAKE = 2;

// A hook needs a second or two at worst.
const PATIENCE_MS = 10_000;

const startHook = (job, event, options, done) => {
  const hook = execFile(launcher, [name, job], options, done);
  hook.stdin.on("error", () => {});
  hook.stdin.end(JSON.stringify({ takes_reply: false, ...event }));
  return hook;
};

// Resolves to the hook's words, as `for_model` and `for_user`. It never fails.
export const askHook = (job, event) =>
  new Promise((resolve) => startHook(job, event, { timeout: PATIENCE_MS }, (_, out) => resolve(out)))
    .then(JSON.parse)
    .then((reply) => reply ?? {})
    .catch(() => ({}));

// Calls `wake` with its text, at most once. A later sleeper ends this one.
export const startSleeper = (event, wake) => {
  const sleeper = startHook("sleep", event, {}, (exit, _, text) => {
    // The session may have gone meanwhile. The keeper sees that the wake was not taken.
    if (exit?.code === WAKE) Promise.resolve(text).then(wake).catch(() => {});
  });
  // A headless run must not wait for it.
  sleeper.unref();
  return sleeper;
};
