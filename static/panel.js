// Updates the side panel row by row, without moving what the owner points at or has focused.

import { parse } from "./page.js";
import { change } from "./requests.js";

const panel = document.getElementById("panel");

const nameOf = (control) => control.ariaLabel ?? control.textContent;

export function showPanel(html) {
  const fresh = parse(html);
  const focused = document.activeElement;
  const focusedRow = focused.closest("#panel li");
  for (const list of panel.querySelectorAll("ul")) update(list, fresh.getElementById(list.id));
  if (focusedRow && document.activeElement !== focused) refocus(focusedRow, nameOf(focused));
}

function update(list, fresh) {
  const shown = new Map([...list.children].map((row) => [row.dataset.key, row]));
  const rows = [...fresh.children].map((row) => {
    const old = shown.get(row.dataset.key);
    return old?.isEqualNode(row) ? old : row;
  });
  if (list.matches(":hover")) {
    const order = [...shown.keys()];
    const rank = ({ dataset: { key } }) => (shown.has(key) ? order.indexOf(key) : order.length);
    rows.sort((a, b) => rank(a) - rank(b));
  }
  for (const row of shown.values()) if (!rows.includes(row)) row.remove();
  rows.forEach((row, index) => {
    if (list.children[index] !== row) list.insertBefore(row, list.children[index] ?? null);
  });
}

function refocus(oldRow, name) {
  const rows = panel.querySelectorAll(`li[data-key="${CSS.escape(oldRow.dataset.key)}"]`);
  const controls = [...rows].flatMap((row) => [...row.querySelectorAll("a, button")]);
  const same = controls.find((control) => nameOf(control) === name);
  (same ?? controls[0])?.focus({ preventScroll: true });
}

panel.addEventListener("submit", (event) => {
  if (!event.target.matches(".claim")) return;
  event.preventDefault();
  change("/owner/release", new FormData(event.target));
});

// Beside the messages the panel is always open. Above them, it starts closed.
const narrow = matchMedia("(max-width: 50rem)");
const fitPanel = () => (document.getElementById("side").open = !narrow.matches);
narrow.addEventListener("change", fitPanel);
fitPanel();
