// Keeps the switch in Settings at its stored state, which another tab or browser may change.

import { home } from "./page.js";

// As often as the chat page asks for news.
const EVERY_MS = 2000;
// A network that is cut may never say so.
const TIMEOUT_MS = 7000;

const button = document.getElementById("switch");
const outOfDate = document.getElementById("switch-out-of-date");

async function refresh() {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(`${home}/owner/switch`, { signal });
  outOfDate.hidden = response.status !== 401;
  if (!response.ok) return;
  const { chat_enabled: on } = await response.json();
  button.setAttribute("aria-checked", on);
  button.value = on ? "" : "on";
}

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
  // If the server is away, a press would say so, and the next round asks again.
  if (!document.hidden) await refresh().catch(() => {});
}
