// Alerts in an open tab: counts them, announces new ones, and confirms the messages that are seen.

import { hasShownWhole, list, scroller } from "./list.js";
import { announce, closeAllBut } from "./notifications.js";
import { change } from "./requests.js";

// The server lists only the newest so many messages.
const MOST_UNSEEN = 100;

const bar = document.getElementById("unseen");
const title = document.title.replace(/^\(.*?\) /, "");
// What was there when the page opened is counted, but not announced.
const announced = new Set(document.getElementById("panel").dataset.alerts.split(" "));
let announcedThrough = Number(bar.elements.through.value);
const viewed = new Set();
const confirmed = new Set();
let alerts = [];
let firstUnseen = null;

const messagesIn = (some) => some.filter(({ seq }) => seq);

// News of the version that is shown holds no alerts.
export function showAlerts(news, askedAt) {
  if (news.alerts) ({ alerts, first_unseen: firstUnseen } = news);
  noteViewed();
  const waiting = alerts.filter(({ seq }) => !viewed.has(seq));
  count(waiting);
  announce(waiting.filter(({ tag, seq }) => (seq ? seq > announcedThrough : !announced.has(tag))));
  for (const { tag } of alerts) announced.add(tag);
  announcedThrough = Math.max(announcedThrough, ...messagesIn(alerts).map(({ seq }) => seq));
  closeAllBut(waiting, askedAt);
  confirmViewed();
}

function count(waiting) {
  const more = messagesIn(alerts).length < MOST_UNSEEN ? "" : "+";
  const messages = messagesIn(waiting);
  document.title = waiting.length ? `(${waiting.length}${more}) ${title}` : title;
  bar.hidden = !messages.length;
  if (bar.hidden) return;
  bar.querySelector("span").textContent = `${messages.length}${more}`;
  bar.querySelector("a").href = `/?at=${viewed.has(firstUnseen) ? messages[0].seq : firstUnseen}`;
  bar.elements.through.value = messages.at(-1).seq;
}

// Between the first that is unseen and the first that is listed, any may be.
function mayBeUnseen(seq) {
  const isUnlisted = seq >= firstUnseen && seq < alerts[0]?.seq;
  return isUnlisted || alerts.some((alert) => alert.seq === seq);
}

function noteViewed() {
  const isCovered = getComputedStyle(scroller).visibility === "hidden";
  if (document.hidden || isCovered || !document.hasFocus()) return;
  for (const each of list.querySelectorAll(".for-you")) {
    const seq = Number(each.dataset.seq);
    if (mayBeUnseen(seq) && hasShownWhole(each)) viewed.add(seq);
  }
}

async function confirmViewed() {
  const seqs = [...viewed].filter((seq) => !confirmed.has(seq)).slice(0, MOST_UNSEEN);
  if (!seqs.length) return;
  for (const seq of seqs) confirmed.add(seq);
  if (await change("/owner/seen", { messages: JSON.stringify(seqs) })) return;
  for (const seq of seqs) confirmed.delete(seq);
}

scroller.addEventListener("scroll", noteViewed);

bar.addEventListener("submit", (event) => {
  event.preventDefault();
  change("/owner/seen", new FormData(bar));
});
