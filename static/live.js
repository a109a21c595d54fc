// Adds messages to the list as they arrive, and says when some have arrived that it does not show.

import {
  appendAndFollow,
  appendBelow,
  atEnd,
  isLive,
  KEPT_MESSAGES,
  list,
  older,
  scroller,
  scrollToEnd,
} from "./list.js";
import { countReplies } from "./marks.js";
import { goTo, parse } from "./page.js";
import { ask } from "./requests.js";

export const RETRY_MS = 1000;
// A stream sends an event as it opens, and one for each message. This is ample time for either.
const SILENCE_MS = 5000;

const newest = document.getElementById("newest");
const stalled = document.getElementById("stalled");
let source = null;
let arrived = [];
let silence = null;
let lookedThrough = 0;

// The owner is reading far up. The rest can wait on the server until they return.
const isFull = () => !atEnd() && list.childElementCount > 2 * KEPT_MESSAGES;
const wantsStream = () => !document.hidden && isLive() && !isFull();

// Every connection starts from the one cursor, so none loses or repeats a message.
export function connect() {
  if (source || !wantsStream()) return;
  const url = new URL(list.dataset.stream, location);
  url.searchParams.set("after_seq", list.dataset.cursor);
  source = new EventSource(url);
  source.addEventListener("messages", (event) => {
    stopExpecting();
    list.dataset.cursor = event.lastEventId;
    if (!arrived.length) requestAnimationFrame(showArrived);
    arrived.push(...parse(event.data).children);
  });
  source.addEventListener("error", reconnect);
  expectEvent();
}

export function reconnect() {
  disconnect();
  setTimeout(connect, RETRY_MS);
}

export function checkProgress(latestSeq) {
  if (Number(list.dataset.cursor) >= latestSeq) return;
  if (wantsStream()) expectEvent();
  else if (!document.hidden && newest.hidden) lookForNewer(latestSeq);
}

// A stream can be refused, or hang without closing, while other requests go through.
function expectEvent() {
  silence ??= setTimeout(() => {
    stopExpecting();
    stalled.hidden = !wantsStream();
    disconnect();
    connect();
  }, SILENCE_MS);
}

function stopExpecting() {
  clearTimeout(silence);
  silence = null;
  stalled.hidden = true;
}

// Without a stream, only the server can tell whether what is new belongs to this view.
async function lookForNewer(latestSeq) {
  if (latestSeq <= lookedThrough) return;
  const after = Math.max(lookedThrough, list.dataset.cursor);
  const answer = await ask(`/owner/stretch?${inThisView("after_seq", after)}`);
  if (!answer.ok) return;
  lookedThrough = latestSeq;
  if (!wantsStream() && parse(answer.text).querySelector(".message")) newest.hidden = false;
}

// The query of another place among the same topic, thread or results.
function inThisView(name, value) {
  const query = new URLSearchParams(older.search);
  query.delete("before_seq");
  query.set(name, value);
  return query;
}

function disconnect() {
  source?.close();
  source = null;
}

function showArrived() {
  if (!arrived.length) return;
  document.getElementById("empty")?.remove();
  if (atEnd()) {
    appendAndFollow(arrived);
  } else {
    appendBelow(arrived);
    newest.hidden = false;
    if (isFull()) disconnect();
  }
  countReplies(arrived);
  arrived = [];
  list.dispatchEvent(new Event("grown"));
}

scroller.addEventListener("scroll", () => {
  if (!atEnd() || !isLive()) return;
  newest.hidden = true;
  connect();
});
newest.addEventListener("click", () => {
  if (isLive()) scrollToEnd();
  else goTo(`/?${inThisView("place", "end")}`);
});

// A browser allows six connections to a host, so a hidden tab gives its own back.
document.addEventListener("visibilitychange", () => (document.hidden ? disconnect() : connect()));
