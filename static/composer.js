// The composer. Its draft belongs to the tab and the account, and goes along to every view.

import { isLive, list, message, scrollToEnd, singleOut } from "./list.js";
import { add, isWaiting, sendAll, takeBack, wasInterrupted } from "./outbox.js";
import { goTo, isPlainClick, parse } from "./page.js";
import { ask, dismiss } from "./requests.js";

// A pause in typing, after which it is worth asking whom the post would wake.
const TYPING_MS = 200;
// An entry of To. A name that holds a comma stands in quotes, as in CSV.
const ENTRY = /"(?:[^"]|"")*"|[^,\s][^,]*/g;

const composer = document.getElementById("composer");
const reach = document.getElementById("reach");
const view = document.querySelector("main").dataset;
const { body, to, topic, reply_to: replyTo, project, idempotency_key: key } = composer.elements;
const fields = [body, to, topic, replyTo, project, key];
// What this view fills in.
const presets = { topic: view.topic, reply_to: replyTo.defaultValue, project: view.project };
const draftName = `draft ${view.account}`;
let typing;
// The draft is a post that failed, and so goes before any that wait in the outbox.
let takenBack = false;
// To is as the last post left it, and was not chosen for this one.
let leftOver = false;
// The reply was pressed or typed, and is not only what a thread's view fills in.
let isReplyChosen = false;

const addressing = () =>
  `${new URLSearchParams([to, topic, replyTo, project].map(({ name, value }) => [name, value]))}`;

export async function refreshReach() {
  const asked = addressing();
  const answer = await ask(`/owner/reach?${asked}`);
  if (asked !== addressing()) return;
  reach.replaceChildren(answer.ok ? parse(answer.text) : (answer.message ?? ""));
}

function show() {
  singleOut(replyTo.value.trim(), "answered");
  const everyone = project.value ? `everyone in ${project.value}` : "everyone";
  to.placeholder = replyTo.value ? "whom it answers" : everyone;
  body.style.height = "auto";
  body.style.height = `${body.scrollHeight + body.offsetHeight - body.clientHeight}px`;
}

// What a view has filled in is kept only under a text that was written for it.
function keepDraft() {
  const kept = body.value ? fields : [!leftOver && to, isReplyChosen && replyTo].filter(Boolean);
  const values = Object.fromEntries(kept.map(({ name, value }) => [name, value]));
  const draft = { values, presets, takenBack, leftOver, isReplyChosen };
  sessionStorage.setItem(draftName, JSON.stringify(draft));
  show();
  clearTimeout(typing);
  typing = setTimeout(refreshReach, TYPING_MS);
}

// A draft takes the project of each view, and the topic or thread of one that has any.
// But an answer stays with the message that it was written for, and a failed post as it was.
function restoreDraft() {
  const draft = JSON.parse(sessionStorage.getItem(draftName));
  if (!draft?.values) return show();
  ({ takenBack, leftOver, isReplyChosen } = draft);
  for (const field of fields.filter(({ name }) => name in draft.values)) {
    const preset = presets[field.name];
    const isMoved = preset && preset !== draft.presets[field.name] && !draft.values.reply_to;
    if (takenBack || !(isMoved || field === project)) field.value = draft.values[field.name];
  }
  if (leftOver && replyTo.value) to.value = "";
  show();
}

// Only an edit renews the key. The same text, sent again after a failure, is stored once.
function edited() {
  key.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
  // A post that waits in the outbox is not what was edited, so its failure still stands.
  if (takenBack || !isWaiting()) dismiss();
  keepDraft();
}

// Never over newer text. Until the box is empty, the post waits in the outbox.
function restoreFailedPost() {
  const post = !body.value && takeBack();
  if (!post) return;
  for (const field of fields) field.value = post[field.name] ?? "";
  [takenBack, leftOver] = [true, false];
  keepDraft();
}

// The box is emptied at once, so whatever is typed next is the next message.
async function send() {
  add(Object.fromEntries(new FormData(composer)), { first: takenBack });
  dismiss();
  [takenBack, leftOver, isReplyChosen] = [false, true, false];
  body.value = "";
  replyTo.value = presets.reply_to;
  project.value = presets.project;
  edited();
  const stored = await sendAll();
  if (stored) bringIntoView(stored);
  else restoreFailedPost();
}

function bringIntoView({ post, receipt }) {
  // Whoever works through a list stays in it.
  if (view.list && post.reply_to.trim()) return document.dispatchEvent(new Event("changed"));
  const isInView = !view.sender && (!view.project || view.project === post.project);
  const inTopic = !view.topic || view.topic === receipt.topic;
  const inThread = !view.thread || message(post.reply_to.trim());
  if (isLive() && isInView && inTopic && inThread) scrollToEnd();
  else goTo(`/?at=${receipt.seq}&place=end`);
}

function startWriting(field, value) {
  field.value = value;
  edited();
  body.focus();
}

composer.addEventListener("input", ({ target }) => {
  if (target === to) leftOver = false;
  if (target === replyTo) isReplyChosen = true;
  if (target === replyTo && leftOver) to.value = "";
  edited();
  if (!body.value) takenBack = false;
  restoreFailedPost();
});
// A second press of Send finds the box empty, which is no mistake.
body.required = false;
composer.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  const isInField = event.target.matches("input");
  // A browser would send the post, though the name there may be half typed.
  if (isInField) event.preventDefault();
  if (event.ctrlKey || event.metaKey) composer.requestSubmit();
  else if (isInField) body.focus();
});
composer.addEventListener("submit", (event) => {
  event.preventDefault();
  if (body.value) send();
  else body.focus();
});

list.addEventListener("click", (event) => {
  if (!event.target.dataset.reply || !isPlainClick(event)) return;
  event.preventDefault();
  // Any name there would keep the reply from its parent's sender.
  to.value = "";
  isReplyChosen = true;
  startWriting(replyTo, event.target.dataset.reply);
});

document.getElementById("panel").addEventListener("click", (event) => {
  const name = event.target.closest("[data-to]")?.dataset.to;
  if (!name) return;
  const entries = (leftOver ? null : to.value.match(ENTRY))?.map((each) => each.trim()) ?? [];
  const entry = /^"|,/.test(name) ? `"${name.replaceAll('"', '""')}"` : name;
  leftOver = false;
  startWriting(to, [...new Set([...entries, entry])].join(", "));
});

// The text needs another height at another width, and cannot be measured while the chat is off.
// The line below it is watched in its place, since it has the same width and is not resized here.
new ResizeObserver(show).observe(reach);

restoreDraft();
if (wasInterrupted) sendAll().then(restoreFailedPost);
else restoreFailedPost();
