// The list of messages. Its scroller is a reversed column, so a scrollTop of 0 is the end.

// Enough to scroll back through, and few enough to lay out within a frame or two.
export const KEPT_MESSAGES = 300;
// This close to the end, the owner is following and not reading back.
const END_PIXELS = 40;
// A message's padding, which need not be in view.
const EDGE_PIXELS = 9;

export const list = document.getElementById("messages");
export const scroller = document.getElementById("scroller");
export const older = document.getElementById("older");
const shownEdges = new WeakMap();

export const message = (seq) => document.getElementById(`m${seq}`);
export const isLive = () => Boolean(list.dataset.stream);
export const atEnd = () => scroller.scrollTop > -END_PIXELS;

export function scrollToEnd() {
  scroller.scrollTop = 0;
}

export function inView(element) {
  const [box, frame] = [element.getBoundingClientRect(), scroller.getBoundingClientRect()];
  return box.bottom > frame.top && box.top < frame.bottom;
}

// Whether both ends of a message have been on the screen, now or at earlier calls.
export function hasShownWhole(element) {
  const [box, frame] = [element.getBoundingClientRect(), scroller.getBoundingClientRect()];
  const [top, bottom] = [Math.max(frame.top, 0), Math.min(frame.bottom, innerHeight)];
  const edges = shownEdges.get(element) ?? new Set();
  for (const [edge, y] of [box.top + EDGE_PIXELS, box.bottom - EDGE_PIXELS].entries()) {
    if (top <= y && y <= bottom) edges.add(edge);
  }
  shownEdges.set(element, edges);
  // A long search result is cut short.
  const body = element.querySelector(".results .body");
  return edges.size === 2 && !(body?.scrollHeight > body?.clientHeight);
}

// Whatever the owner is looking at stays where it is.
export function appendBelow(messages) {
  const height = scroller.scrollHeight;
  const top = scroller.scrollTop;
  list.append(...messages);
  scroller.scrollTop = top - (scroller.scrollHeight - height);
}

export function appendAndFollow(messages) {
  list.append(...messages);
  if (list.childElementCount > KEPT_MESSAGES) {
    while (list.childElementCount > KEPT_MESSAGES) list.firstElementChild.remove();
    const url = new URL(older.href);
    url.searchParams.set("before_seq", list.firstElementChild.dataset.seq);
    older.search = url.search;
    older.hidden = false;
  }
  scrollToEnd();
}

// Gives a class to one message, and takes it from the last that had it.
export function singleOut(seq, className) {
  list.querySelector(`.${className}`)?.classList.remove(className);
  message(seq)?.classList.add(className);
}

// A long search result scrolls by itself.
export function revealHits(messages) {
  for (const each of messages) {
    for (const box of each.querySelectorAll(".body, .exact, .body pre")) {
      const hit = box.querySelector("mark")?.getBoundingClientRect();
      if (!hit) continue;
      const frame = box.getBoundingClientRect();
      if (hit.bottom > frame.bottom) box.scrollTop += hit.top - frame.top - frame.height / 2;
      if (hit.right > frame.right) box.scrollLeft += hit.left - frame.left - frame.width / 2;
    }
  }
}
