// Messages for the owner: counts them, announces them, and confirms those that the owner has seen.

import { hasShownWhole, message, scroller } from "./list.js";
import { home } from "./page.js";
import { change } from "./requests.js";

// The server lists no more.
const MOST_UNSEEN = 100;

const bar = document.getElementById("unseen");
const allow = document.getElementById("notify");
const title = document.title.replace(/^\(.*?\) /, "");
const viewed = new Set();
let unseen = [];
// What was there when the page opened is counted, but not announced.
let announcedThrough = Number(bar.elements.through.value);

export function showUnseen(messages) {
  unseen = messages;
  noteViewed();
  const waiting = unseen.filter(({ seq }) => !viewed.has(seq));
  const count = `${waiting.length}${unseen.length < MOST_UNSEEN ? "" : "+"}`;
  document.title = waiting.length ? `(${count}) ${title}` : title;
  bar.hidden = !waiting.length;
  if (waiting.length) {
    bar.querySelector("span").textContent = count;
    bar.querySelector("a").href = `/?at=${waiting[0].seq}`;
    bar.elements.through.value = unseen.at(-1).seq;
    announce(waiting.at(-1));
  }
  confirmViewed();
}

function noteViewed() {
  if (document.hidden || !document.hasFocus()) return;
  for (const { seq } of unseen) if (message(seq) && hasShownWhole(message(seq))) viewed.add(seq);
}

// The server keeps a cursor, which must not pass a message that has yet to be seen.
function confirmViewed() {
  const first = unseen.findIndex(({ seq }) => !viewed.has(seq));
  const last = first < 0 ? unseen.at(-1) : unseen[first - 1];
  if (last) change("/owner/seen", { through: last.seq });
}

function announce({ seq, from, excerpt }) {
  if (seq <= announcedThrough || window.Notification?.permission !== "granted") return;
  announcedThrough = seq;
  // With one tag, several tabs raise one notification.
  const notification = new Notification(`${from} wrote to you`, { body: excerpt, tag: `m${seq}` });
  notification.addEventListener("click", () => {
    window.focus();
    location.assign(`${home}/?at=${seq}`);
  });
}

scroller.addEventListener("scroll", noteViewed);

bar.addEventListener("submit", (event) => {
  event.preventDefault();
  change("/owner/seen", new FormData(bar));
});

allow.hidden = window.Notification?.permission !== "default";
allow.addEventListener("click", async () => {
  allow.hidden = (await Notification.requestPermission()) !== "default";
});
