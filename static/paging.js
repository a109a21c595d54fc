// Loads older and newer messages into the list.

import { appendBelow, list, older, revealHits, scroller } from "./list.js";
import { connect } from "./live.js";
import { isPlainClick, parse } from "./page.js";
import { ask, report } from "./requests.js";

const newer = document.getElementById("newer");

function loadOnClick(link, insert) {
  link.addEventListener("click", async (event) => {
    if (!isPlainClick(event)) return;
    event.preventDefault();
    const asked = link.search;
    const answer = await ask(`/owner/stretch${asked}`);
    report(answer, "Those messages did not load. Try again.");
    // After a second click, or once the list was trimmed, these would no longer join up with it.
    if (!answer.ok || link.search !== asked) return;
    const stretch = parse(answer.text);
    const [loaded, next] = ["messages", link.id].map((id) => stretch.getElementById(id));
    const messages = [...loaded.children];
    if (messages.length) document.getElementById("empty")?.remove();
    link.search = new URL(next.getAttribute("href"), location).search;
    insert(messages, loaded.dataset, next.hidden);
    revealHits(messages);
  });
}

loadOnClick(older, (messages, _, isLast) => {
  older.hidden = isLast;
  list.prepend(...messages);
});

loadOnClick(newer, (messages, { stream, cursor }, isLast) => {
  appendBelow(messages);
  if (!isLast) return;
  scroller.scrollTop += newer.offsetHeight;
  newer.hidden = true;
  Object.assign(list.dataset, { stream, cursor });
  connect();
});
