// Keeps up to date what stands beside a message: its replies, and whom it still awaits.

import { list, message } from "./list.js";
import { parse, showAges } from "./page.js";
import { change } from "./requests.js";

export function countReplies(arrived) {
  for (const { dataset } of arrived) {
    const link = message(dataset.replyTo)?.querySelector("[data-replies]");
    if (!link || Number(dataset.seq) <= Number(link.dataset.through)) continue;
    const count = Number(link.dataset.replies) + 1;
    link.dataset.replies = count;
    link.textContent = count === 1 ? "1 reply" : `${count} replies`;
    link.classList.add("replies");
  }
}

// The server lists the open questions from `awaited_from` on, as of `latest_seq`.
export function showAwaited(news) {
  if (news.panel) {
    const fresh = parse(news.awaited);
    for (const shown of list.querySelectorAll(".awaited")) {
      const seq = Number(shown.closest("li").dataset.seq);
      const current = fresh.getElementById(shown.id);
      if (current) shown.firstElementChild.replaceWith(current.firstElementChild);
      else if (seq >= news.awaited_from && seq <= news.latest_seq) shown.remove();
    }
  }
  showAges(list);
}

list.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (await change("/owner/dismiss", new FormData(event.target))) event.target.remove();
});
// By a double click's second half, another question may be there.
list.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest(".awaited button")) event.preventDefault();
});
