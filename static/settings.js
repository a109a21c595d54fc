// Keeps Settings at what is stored, which a client, another tab or another browser may change.

import { EVERY_MS, fetchOwn, parse } from "./page.js";

const button = document.getElementById("switch");
const connections = document.getElementById("connections");
const outOfDate = document.getElementById("out-of-date");
// An answer from before the last press must not undo that.
let presses = 0;

async function refresh(path, form) {
  const asked = presses;
  const response = await fetchOwn(path, form).catch(() => null);
  const news = response?.ok && (await response.json().catch(() => null));
  // Sent as any other form, it leads to the sign-in page, which says that nothing was changed.
  if (form && response?.status === 401) return button.form.submit();
  const cause = response?.status === 401 ? "You are signed out" : "The server is not answering";
  outOfDate.textContent = news ? "" : `${cause}, so this page may be out of date.`;
  if (!news || asked !== presses) return;
  show(news);
  // A poll that began during the press may have read what was stored before it.
  if (form) presses += 1;
}

function show({ chat_enabled: on, connections: html }) {
  button.setAttribute("aria-checked", on);
  button.value = on ? "" : "on";
  const shown = new Map([...connections.children].map((row) => [row.dataset.key, row]));
  const rows = [...parse(html).children].map((row) => {
    const old = shown.get(row.dataset.key);
    const isInUse = old?.matches(":focus-within, :has(details[open])");
    return isInUse || old?.isEqualNode(row) ? old : row;
  });
  for (const old of shown.values()) if (!rows.includes(old)) old.remove();
  rows.forEach((row, index) => {
    if (connections.children[index] !== row) connections.insertBefore(row, connections.children[index]);
  });
}

button.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
button.form.addEventListener("submit", (event) => {
  event.preventDefault();
  presses += 1;
  refresh("/settings/chat", { chat_enabled: button.value });
});

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
  if (!document.hidden) await refresh("/owner/settings");
}
