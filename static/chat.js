// Keeps the chat page live. The server renders and escapes all HTML; this only puts it in place.

import { home, parse } from "./page.js";

// Enough to scroll back through, and few enough to lay out within a frame or two.
const KEPT_MESSAGES = 300;
const RETRY_MS = 1000;
const PANEL_MS = 2000;

const [list, scroller, older, newest, composer, problem, status, panel, side] =
  "messages scroller older newest composer problem status panel side"
    .split(" ")
    .map((id) => document.getElementById(id));

// Live messages

// The one cursor: every connection starts from it, so none loses or repeats a message.
let cursor = list.dataset.cursor;
let source = null;
let arrived = [];

const atEnd = () => scroller.scrollTop > -40;

function connect() {
  if (source || document.hidden || !list.dataset.stream) return;
  const url = new URL(list.dataset.stream, location);
  url.searchParams.set("after_seq", cursor);
  source = new EventSource(url);
  source.addEventListener("open", () => (status.textContent = ""));
  source.addEventListener("messages", (event) => {
    cursor = event.lastEventId;
    if (!arrived.length) requestAnimationFrame(showArrived);
    arrived.push(...parse(event.data).children);
  });
  source.addEventListener("error", () => {
    disconnect();
    status.textContent = "Reconnecting…";
    setTimeout(connect, RETRY_MS);
  });
}

function disconnect() {
  source?.close();
  source = null;
}

function showArrived() {
  if (!arrived.length) return;
  const [following, height] = [atEnd(), scroller.scrollHeight];
  const batch = document.createDocumentFragment();
  for (const message of arrived) batch.append(message);
  arrived = [];
  list.append(batch);
  document.getElementById("empty")?.remove();
  if (following) {
    dropOldest();
    scroller.scrollTop = 0;
  } else {
    scroller.scrollTop -= scroller.scrollHeight - height;
    newest.hidden = false;
    // The owner is reading further up. The rest can wait on the server until they return.
    if (list.childElementCount > 2 * KEPT_MESSAGES) disconnect();
  }
}

function dropOldest() {
  if (list.childElementCount <= KEPT_MESSAGES) return;
  while (list.childElementCount > KEPT_MESSAGES) list.firstElementChild.remove();
  pointOlderLink(true);
}

scroller.addEventListener("scroll", () => {
  if (atEnd() && !newest.hidden) {
    newest.hidden = true;
    connect();
  }
});
newest.addEventListener("click", () => (scroller.scrollTop = 0));

// A browser allows six connections to a host, so a hidden tab gives its own back.
document.addEventListener("visibilitychange", () => (document.hidden ? disconnect() : connect()));

// Older messages

function pointOlderLink(anyOlder) {
  const url = new URL(older.href);
  url.searchParams.set("before_seq", list.firstElementChild.dataset.seq);
  older.href = url.pathname + url.search;
  older.hidden = !anyOlder;
}

older.addEventListener("click", async (event) => {
  event.preventDefault();
  const asked = older.href;
  const response = await fetch(home + older.getAttribute("href")).catch(() => null);
  if (!response?.ok || response.redirected) return report("Older messages did not load. Try again.");
  const page = parse(await response.text());
  // After a second click, or once the list was trimmed, these would no longer join up with it.
  if (older.href !== asked) return;
  list.prepend(...page.getElementById("messages").children);
  pointOlderLink(!page.getElementById("older").hidden);
});

// The side panel, which also tells of the switch and of a sign-out

let panelHtml = "";

async function refreshPanel() {
  const response = await fetch(`${home}/owner/panel${location.search}`);
  if (response.status === 401) return location.reload();
  const html = await response.text();
  if (!response.ok || html === panelHtml) return;
  const content = parse(html);
  const off = content.firstElementChild.dataset.chatEnabled === "false";
  document.querySelector("main").classList.toggle("off", off);
  if (panel.contains(document.activeElement)) return;
  panelHtml = html;
  panel.replaceChildren(content);
}

async function watchPanel() {
  if (!document.hidden) await refreshPanel().catch(() => {});
  setTimeout(watchPanel, PANEL_MS);
}

// Posting

function report(text) {
  problem.textContent = text;
  problem.hidden = !text;
}

// Sending the same text again after a failure reuses its key, so it is stored once.
function renewKey() {
  composer.elements.idempotency_key.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
}

composer.addEventListener("input", renewKey);
composer.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) composer.requestSubmit();
});
composer.addEventListener("submit", async (event) => {
  // Where nothing is live, the plain form leads to a page that shows the new message.
  if (!list.dataset.stream) return;
  event.preventDefault();
  const { body, reply_to: replyTo } = composer.elements;
  const sent = body.value;
  const answer = await fetch(composer.action, {
    method: "POST",
    headers: { Accept: "application/json" },
    body: new URLSearchParams(new FormData(composer)),
  })
    .then((response) => response.json())
    .catch(() => ({ message: "The server did not confirm this message. Send it again." }));
  report(answer.message ?? "");
  if (!answer.seq) return;
  if (body.value === sent) body.value = "";
  replyTo.value = replyTo.defaultValue;
  renewKey();
  scroller.scrollTop = 0;
});

list.addEventListener("click", (event) => {
  const { reply, parent } = event.target.dataset;
  if (reply) {
    event.preventDefault();
    composer.elements.reply_to.value = reply;
    composer.elements.body.focus();
    renewKey();
  } else if (parent && document.getElementById(`m${parent}`)) {
    event.preventDefault();
    location.hash = `m${parent}`;
  }
});

side.open = !matchMedia("(max-width: 50rem)").matches;
connect();
setTimeout(watchPanel, PANEL_MS);
