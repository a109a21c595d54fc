// Adds messages to the list as they arrive.

import {
  appendAndFollow,
  appendBelow,
  atEnd,
  isLive,
  KEPT_MESSAGES,
  list,
  scroller,
  scrollToEnd,
} from "./list.js";
import { parse } from "./page.js";

const RETRY_MS = 1000;

const newest = document.getElementById("newest");
let source = null;
let arrived = [];
let lastCheck = {};

// The owner is reading far up. The rest can wait on the server until they return.
const isFull = () => !atEnd() && list.childElementCount > 2 * KEPT_MESSAGES;

// Every connection starts from the one cursor, so none loses or repeats a message.
export function connect() {
  if (source || document.hidden || !isLive() || isFull()) return;
  const url = new URL(list.dataset.stream, location);
  url.searchParams.set("after_seq", list.dataset.cursor);
  source = new EventSource(url);
  source.addEventListener("messages", (event) => {
    list.dataset.cursor = event.lastEventId;
    if (!arrived.length) requestAnimationFrame(showArrived);
    arrived.push(...parse(event.data).children);
  });
  source.addEventListener("error", reconnect);
}

export function reconnect() {
  disconnect();
  setTimeout(connect, RETRY_MS);
}

// A stream can hang without closing. Then the cursor stays behind from one check to the next.
export function checkProgress(latestSeq) {
  const cursor = Number(list.dataset.cursor);
  if (lastCheck.behind && lastCheck.cursor === cursor) {
    lastCheck = {};
    disconnect();
    connect();
  } else {
    lastCheck = { cursor, behind: cursor < latestSeq };
  }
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
  arrived = [];
}

scroller.addEventListener("scroll", () => {
  if (!atEnd()) return;
  newest.hidden = true;
  connect();
});
newest.addEventListener("click", scrollToEnd);

// A browser allows six connections to a host, so a hidden tab gives its own back.
document.addEventListener("visibilitychange", () => (document.hidden ? disconnect() : connect()));
