// What every page gains from a script: local times, links fit to copy, and forms that are sent once.

export const { home } = document.documentElement.dataset;

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
// Longer than a double click, and short enough to try again after stopping a slow page.
const RESUBMIT_MS = 2000;
const COPIED_MS = 1500;

let today = new Date().toDateString();

function showTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    time.textContent = (moment.toDateString() === today ? clock : calendar).format(moment);
    time.title = time.dateTime;
  }
}

// Past midnight, a time of day alone would pass for today's.
export function noticeNewDay() {
  if (today === new Date().toDateString()) return;
  today = new Date().toDateString();
  showTimes(document);
}

function adopt(root) {
  showTimes(root);
  for (const link of home ? root.querySelectorAll(`a[href^="${home}/"]`) : []) {
    link.setAttribute("href", link.getAttribute("href").slice(home.length));
    link.dataset.own = "";
  }
}

// The server renders and escapes all HTML. Scripts only put it in place.
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  adopt(template.content);
  return template.content;
}

export const isPlainClick = (event) =>
  !(event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);

adopt(document);

// A public address works too, but by way of the sign-in page.
addEventListener("click", (event) => {
  const link = event.target.closest("a[data-own]");
  if (!link || !isPlainClick(event)) return;
  event.preventDefault();
  location.assign(home + link.getAttribute("href"));
});

// Back would otherwise show the page as it was left, whatever has changed since.
addEventListener("pageshow", (event) => event.persisted && location.reload());

const sentAt = new WeakMap();
addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.method !== "post") return;
  if (event.timeStamp - sentAt.get(event.target) < RESUBMIT_MS) event.preventDefault();
  else sentAt.set(event.target, event.timeStamp);
});

// Browsers offer the clipboard only on https and on loopback.
for (const button of navigator.clipboard ? document.querySelectorAll("[data-copy]") : []) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), COPIED_MS);
  });
}
