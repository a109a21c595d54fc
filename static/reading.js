// Whether someone is using the page, and where they had stopped reading when they last left it.

import { inView, list, older, scroller, singleOut } from "./list.js";

// Scrolling, and a message that arrives, still belong to an input that was this recent.
const USING_MS = 3000;
// After a pause of this length, whatever has come since is new.
const AWAY_MS = 120_000;
// A machine that has slept takes a moment to learn what came meanwhile.
const WAKING_MS = 10_000;
const INPUTS = ["pointermove", "pointerdown", "keydown", "wheel", "touchmove"];

const bar = document.getElementById("stopped");
const { account, whole } = document.querySelector("main").dataset;
const storedAs = `reading ${account}`;
// A browser reloads a page by itself too, as when it starts.
const wasOpened = performance.getEntriesByType("navigation")[0]?.type === "navigate";
let usedAt = wasOpened ? Date.now() : 0;
let latestSeq = Number(list.dataset.cursor);
let pointer, frame;

export function isInUse() {
  const isCovered = getComputedStyle(scroller).visibility === "hidden";
  return Date.now() - usedAt < USING_MS && !document.hidden && !isCovered && document.hasFocus();
}

// `through` is the newest message that has been read. Those after `mark` and up to `until` came
// during a pause. The mark stays until `found` says that the first of them has been in view.
function position() {
  const stored = JSON.parse(localStorage.getItem(storedAs)) ?? { through: 0, at: 0 };
  const isAway = Date.now() - stored.at > AWAY_MS;
  if (!isAway) return Date.now() - stored.backAt < WAKING_MS ? { ...stored, until: latestSeq } : stored;
  const isMissed = !stored.found && stored.mark > 0 && stored.until > stored.mark;
  const mark = isMissed ? stored.mark : stored.through;
  return { ...stored, mark, until: latestSeq, found: false, backAt: Date.now() };
}

export function showWhereStopped(latest = latestSeq) {
  latestSeq = latest;
  const now = position();
  const hasNew = now.mark > 0 && now.until > now.mark;
  const next = hasNew && [...list.children].find(({ dataset }) => dataset.seq > now.mark);
  // At the top of the list, there may be new ones before it.
  const first = next && (next.previousElementSibling || older.hidden) ? next : null;
  const isShown = Boolean(first && whole && inView(first));
  if (isInUse()) {
    const last = whole && [...list.children].findLast(inView);
    const through = Math.max(now.through, last ? Number(last.dataset.seq) : 0);
    const stored = { ...now, through, found: now.found || isShown, at: Date.now() };
    localStorage.setItem(storedAs, JSON.stringify(stored));
  }
  singleOut(first?.dataset.seq, "first-new");
  bar.hidden = !hasNew || now.found || isShown;
  bar.querySelector("a").href = `/?at=${now.mark + 1}`;
}

function used({ type, screenX, screenY }) {
  // A browser may report a move when the page shifts under a pointer that lies still.
  if (type === "pointermove" && pointer === `${screenX} ${screenY}`) return;
  if (type === "pointermove") pointer = `${screenX} ${screenY}`;
  usedAt = Date.now();
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => {
    showWhereStopped();
    document.dispatchEvent(new Event("used"));
  });
}

for (const input of INPUTS) addEventListener(input, used, { capture: true, passive: true });
