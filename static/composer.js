// The composer. Its draft belongs to the tab and the account, and goes along to every view.

import { isLive, list, message, scrollToEnd, singleOut } from "./list.js";
import { home, isPlainClick, parse } from "./page.js";
import { ask, report } from "./requests.js";

// A pause in typing, after which it is worth asking whom the post would wake.
const TYPING_MS = 200;

const composer = document.getElementById("composer");
const reach = document.getElementById("reach");
const view = document.querySelector("main").dataset;
const { body, to, topic, reply_to: replyTo, idempotency_key: key } = composer.elements;
const fields = [body, to, topic, replyTo, key];
const draftName = `draft ${view.account}`;
let typing;
let sending = false;

const addressing = () =>
  `${new URLSearchParams({ to: to.value, topic: topic.value, reply_to: replyTo.value })}`;

export async function refreshReach() {
  const asked = addressing();
  const answer = await ask(`/owner/reach?${asked}`);
  if (asked !== addressing()) return;
  reach.replaceChildren(answer.ok ? parse(answer.text) : (answer.message ?? ""));
}

function show() {
  singleOut(replyTo.value.trim(), "answered");
  to.placeholder = replyTo.value ? "whom it answers" : "everyone";
  body.style.height = "auto";
  body.style.height = `${body.scrollHeight + body.offsetHeight - body.clientHeight}px`;
}

// Only an edit renews the key. The same text, sent again after a failure, is stored once.
function edited() {
  key.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
  if (body.value) sessionStorage.setItem(draftName, JSON.stringify(fields.map((f) => f.value)));
  else sessionStorage.removeItem(draftName);
  show();
  clearTimeout(typing);
  typing = setTimeout(refreshReach, TYPING_MS);
}

function restoreDraft() {
  const values = JSON.parse(sessionStorage.getItem(draftName)) ?? [];
  for (const [index, value] of values.entries()) fields[index].value = value;
  show();
}

async function send() {
  const sent = new FormData(composer);
  const answer = await ask("/owner/post", sent);
  report(answer, "The server did not confirm this message. Send it again.");
  if (!answer.ok) return;
  // Unless the owner has gone on writing meanwhile.
  if (key.value === sent.get("idempotency_key")) {
    body.value = "";
    replyTo.value = replyTo.defaultValue;
    edited();
  }
  const receipt = JSON.parse(answer.text);
  const inTopic = !view.topic || view.topic === receipt.topic;
  const inThread = !view.thread || message(sent.get("reply_to").trim());
  if (isLive() && inTopic && inThread) scrollToEnd();
  else location.assign(`${home}/?at=${receipt.seq}`);
}

function startWriting(field, value) {
  field.value = value;
  edited();
  body.focus();
}

composer.addEventListener("input", edited);
composer.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) composer.requestSubmit();
});
composer.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (sending) return;
  sending = true;
  await send();
  sending = false;
});

list.addEventListener("click", (event) => {
  if (!event.target.dataset.reply || !isPlainClick(event)) return;
  event.preventDefault();
  // Names left from an earlier post would keep the reply from its parent's sender.
  if (!body.value) to.value = "";
  startWriting(replyTo, event.target.dataset.reply);
});

document.getElementById("panel").addEventListener("click", (event) => {
  const name = event.target.closest("[data-to]")?.dataset.to;
  if (!name) return;
  const names = to.value.split(",").map((each) => each.trim());
  startWriting(to, [...new Set([...names, name])].filter(Boolean).join(", "));
});

// The text needs another height at another width, and cannot be measured while the chat is off.
// The line below it is watched in its place, since it has the same width and is not resized here.
new ResizeObserver(show).observe(reach);

restoreDraft();
