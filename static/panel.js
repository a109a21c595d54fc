// Updates the side panel row by row, without moving what the owner points at or has focused.

import { isPlainClick, parse, showAges } from "./page.js";
import { change } from "./requests.js";

const FOLDS = ["gone_page", "claims_of", "claims_page", "all_topics"];
// Nobody means a click on a button that came under the pointer less than this long ago.
const REACTION_MS = 500;

const panel = document.getElementById("panel");
const side = document.getElementById("side");
let folds = new URLSearchParams(location.search);
let askedFolds = folds;
let version = "";
let pointer = null;
let shiftedAt = 0;

const nameOf = (control) => control.dataset.fold ?? control.ariaLabel ?? control.textContent;
const listIn = (row) => row.querySelector(":scope > ul");
const askAgain = () => document.dispatchEvent(new Event("changed"));

export function panelAddress() {
  const query = new URLSearchParams(location.search);
  for (const name of FOLDS) query.set(name, folds.get(name) ?? "");
  query.set("version", version);
  // After a request that fails, all is asked for anew.
  version = "";
  askedFolds = folds;
  return `/owner/panel?${query}`;
}

// News of the version that is shown holds no panel.
export function showPanel(news) {
  version = news.version;
  showAges(panel);
  if (news.panel) {
    document.getElementById("blocked").textContent = news.blocked ? `· ${news.blocked} blocked` : "";
    replaceLists(parse(news.panel));
  }
  if (askedFolds !== folds) askAgain();
}

function replaceLists(fresh) {
  const focused = document.activeElement;
  const focusedRow = focused.closest("#panel li");
  const pointedAt = formUnderPointer();
  for (const list of panel.querySelectorAll("ul[id]")) update(list, fresh.getElementById(list.id));
  if (formUnderPointer() !== pointedAt) shiftedAt = Date.now();
  if (focusedRow && document.activeElement !== focused) refocus(focusedRow, nameOf(focused));
}

function update(list, fresh) {
  const shown = new Map([...list.children].map((row) => [row.dataset.key, row]));
  const rows = [...fresh.children].map((row) => reuse(shown.get(row.dataset.key), row));
  // A group moves all the same, so that a blocked session always comes first.
  if (list.matches(":hover:not(#sessions)")) {
    const order = new Map([...shown.keys()].map((key, index) => [key, index]));
    const rank = (row) => order.get(row.dataset.key) ?? order.size;
    rows.sort((a, b) => rank(a) - rank(b));
  }
  arrange(list, rows);
}

// The old row where it can stay, and otherwise the fresh one.
function reuse(old, fresh) {
  if (!old) return fresh;
  if (listIn(old)) {
    update(listIn(old), listIn(fresh));
    const same = (part) => [...old.children].find((each) => each.isEqualNode(part)) ?? part;
    arrange(old, [...[...fresh.children].slice(0, -1).map(same), listIn(old)]);
    return old;
  }
  for (const { className, open } of old.querySelectorAll("details")) {
    fresh.querySelector(`.${className}`)?.toggleAttribute("open", open);
  }
  return old.isEqualNode(fresh) ? old : fresh;
}

function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  children.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}

function refocus(oldRow, name) {
  const rows = panel.querySelectorAll(`li[data-key="${CSS.escape(oldRow.dataset.key)}"]`);
  const controls = [...rows].flatMap((row) => [...row.querySelectorAll("a, button, summary")]);
  const same = controls.find((control) => nameOf(control) === name);
  (same ?? controls[0])?.focus({ preventScroll: true });
}

// What a click there would send.
function formUnderPointer() {
  const form = pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest("form");
  return form ? `${new URLSearchParams(new FormData(form))}` : "";
}

panel.addEventListener("pointermove", (event) => {
  pointer = event;
  shiftedAt = 0;
});

// By a double click's second half, or any click just after an update, another claim may be there.
panel.addEventListener("click", (event) => {
  const isUnmeant = event.detail > 1 || (event.detail && Date.now() - shiftedAt < REACTION_MS);
  if (isUnmeant && event.target.closest(".sessions form button")) event.preventDefault();
});

panel.addEventListener("click", (event) => {
  if (!event.target.dataset.fold || !isPlainClick(event)) return;
  event.preventDefault();
  folds = new URLSearchParams(event.target.search);
  askAgain();
});

panel.addEventListener("submit", (event) => {
  if (!event.target.closest(".sessions")) return;
  event.preventDefault();
  change(event.target.matches(".claim") ? "/owner/release" : "/owner/forget", new FormData(event.target));
});

// Beside the messages the panel is always open. Above them, it starts closed.
const narrow = matchMedia("(max-width: 50rem)");
const fitPanel = () => (side.open = !narrow.matches);
narrow.addEventListener("change", fitPanel);
fitPanel();

// Whoever picks a name is about to write, so this runs first and makes room.
side.addEventListener("click", (event) => event.target.closest("[data-to]") && fitPanel(), true);
