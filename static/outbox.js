// The owner's posts from Send until the server confirms them. They go one at a time, in order,
// and stay with the tab. A post keeps its key, so sending it again never stores it twice.

import { isMovingOn } from "./page.js";
import { ask, report } from "./requests.js";

const note = document.getElementById("outbox");
const storedAs = `outbox ${document.querySelector("main").dataset.account}`;
const posts = JSON.parse(sessionStorage.getItem(storedAs)) ?? [];
// The last page was left in the middle of a send, which may well have been stored.
export const wasInterrupted = sessionStorage.getItem(`${storedAs} sending`) === "true";
let sending = false;

// Leaving the page cuts a send off, which is no failure: the next page finishes it.
const LEAVING_MS = 5000;
let leaving;
for (const event of ["beforeunload", "pagehide"]) {
  addEventListener(event, () => {
    leaving = new Promise((resolve) => setTimeout(resolve, LEAVING_MS));
  });
}

// They are kept with the tab, so closing that would lose them.
addEventListener("beforeunload", (event) => posts.length && !isMovingOn && event.preventDefault());

function changed() {
  sessionStorage.setItem(storedAs, JSON.stringify(posts));
  sessionStorage.setItem(`${storedAs} sending`, sending);
  const state = sending ? "Sending" : "Goes with your next Send";
  note.textContent = posts.length ? `${state}: ${posts.map(({ body }) => body).join(" · ")}` : "";
}

export const isWaiting = () => posts.length > 0;

export function add(post, { first }) {
  posts.splice(first ? 0 : posts.length, 0, post);
  changed();
}

// The oldest post that has failed, for the owner to change or to send again.
export function takeBack() {
  const post = sending ? undefined : posts.shift();
  if (post) changed();
  return post;
}

// Stops at a failure. Otherwise it returns the last post, with its receipt.
export async function sendAll() {
  if (sending) return;
  sending = true;
  let stored;
  while (posts.length) {
    changed();
    const answer = await ask("/owner/post", posts[0]);
    if (!answer.ok && !answer.error) await leaving;
    report(answer, "The server did not confirm this message. Send it again.");
    stored = answer.ok && { post: posts.shift(), receipt: JSON.parse(answer.text) };
    if (!stored) break;
  }
  sending = false;
  changed();
  return stored;
}

changed();
