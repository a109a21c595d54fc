// The extension by which Copilot CLI is woken. It runs as a child of the client, anew after /clear.
import { joinSession } from "@github/copilot-sdk/extension";
import { askHook, isConnected, startSleeper } from "./plugin.js";

if (isConnected()) {
  const session = await joinSession({});
  const own = { sessionId: session.sessionId, cwd: process.cwd(), client_pid: process.ppid };

  const sleep = () =>
    startSleeper(own, async (prompt) => {
      await askHook("prompt", { ...own, prompt });
      await session.send({ prompt, source: "system" }).catch(async () => {
        await askHook("failed", { ...own, errorContext: "model_call" });
        sleep();
      });
    });

  // No hook reports Esc.
  session.on("session.idle", async ({ data }) => {
    if (data?.aborted) await askHook("cancelled", own);
    sleep();
  });
  await askHook("start", own);
  sleep();
}
