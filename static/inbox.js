// Alerts in an open tab: counts them, announces new ones, and confirms the messages that are seen.

import { hasShownWhole, list, scroller } from "./list.js";
import { announce, closeAllBut } from "./notifications.js";
import { isInUse } from "./reading.js";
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
// The open questions, which stay once they are seen, and the other messages that are not.
let forYou = 0;

const messagesIn = (some) => some.filter(({ seq }) => seq);

// News of the version that is shown holds no alerts.
export function showAlerts(news, askedAt) {
  if (news.alerts) ({ alerts, first_unseen: firstUnseen, for_you: forYou } = news);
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
  bar.hidden = !forYou;
  bar.querySelector("span").textContent = forYou < MOST_UNSEEN ? forYou : `${MOST_UNSEEN}+`;
  bar.querySelector("button").hidden = !messages.length;
  if (messages.length) bar.elements.through.value = messages.at(-1).seq;
}

// Between the first that is unseen and the first that is listed, any may be.
function mayBeUnseen(seq) {
  const isUnlisted = seq >= firstUnseen && seq < alerts[0]?.seq;
  return isUnlisted || alerts.some((alert) => alert.seq === seq);
}

function noteViewed() {
  if (!isInUse()) return;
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
document.addEventListener("used", noteViewed);

bar.addEventListener("submit", (event) => {
  event.preventDefault();
  change("/owner/seen", new FormData(bar));
});
