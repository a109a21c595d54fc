// Keeps the reading place in the page's address, so that Back and a reload return to it.

import { atEnd, inView, isLive, list, message, revealHits, scroller, singleOut } from "./list.js";
import { isPlainClick } from "./page.js";

// Browsers limit how often an address may be rewritten.
const SETTLE_MS = 200;

const offsetOf = (element) =>
  Math.round(element.getBoundingClientRect().top - scroller.getBoundingClientRect().top);
let settling;

export function openAtPlace() {
  revealHits(list.children);
  const query = new URLSearchParams(location.search);
  const left = message(query.get("place"));
  const pointed = list.querySelector(".pointed");
  if (left) scroller.scrollTop += offsetOf(left) - Number(query.get("offset"));
  else if (pointed && query.get("place") !== "end") bringIntoView(pointed);
}

function bringIntoView(element) {
  const hit = [...element.querySelectorAll("mark")].find((mark) => mark.offsetParent);
  const fits = element.offsetHeight < scroller.clientHeight;
  if (hit && !fits) hit.scrollIntoView({ block: "center" });
  else element.scrollIntoView({ block: fits ? "center" : "start" });
}

function rememberPlace() {
  const query = new URLSearchParams(location.search);
  if (atEnd() && isLive()) {
    for (const name of ["place", "offset", "before_seq", "after_seq"]) query.delete(name);
    // Any other address opens at the end by itself, as it should for someone who was following.
    if (query.has("at") || query.has("thread")) query.set("place", "end");
  } else {
    const top = [...list.children].find(inView);
    if (!top) return;
    query.set("place", top.dataset.seq);
    query.set("offset", offsetOf(top));
  }
  const search = query.size ? `?${query}` : "";
  if (search !== location.search) history.replaceState(null, "", `/${search}`);
}

scroller.addEventListener("scroll", () => {
  clearTimeout(settling);
  settling = setTimeout(rememberPlace, SETTLE_MS);
});
// At the end, the list grows without scrolling.
list.addEventListener("grown", () => atEnd() && rememberPlace());
// A click or a search may leave the page before the scrolling has settled.
for (const leaving of ["click", "submit"]) {
  addEventListener(leaving, () => settling && rememberPlace(), { capture: true });
}

// A parent that is on the page already needs no new one.
list.addEventListener("click", (event) => {
  const { parent } = event.target.dataset;
  if (!message(parent) || list.closest(".results") || !isPlainClick(event)) return;
  event.preventDefault();
  singleOut(parent, "pointed");
  bringIntoView(message(parent));
});
