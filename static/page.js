// What every page gains from a script: local times, links fit to copy, and forms that are sent once.

export const { home } = document.documentElement.dataset;

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
// Longer than a double click, and short enough to try again after stopping a slow page.
const RESUBMIT_MS = 2000;
const COPIED_MS = 1500;
// How often an open page asks for news.
export const EVERY_MS = 2000;
// A network that is cut may never say so. The first is past the time in which the server gives up,
// and a search takes up to five seconds.
const POST_TIMEOUT_MS = 15_000;
const GET_TIMEOUT_MS = 7000;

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

export function showAges(root) {
  for (const age of root.querySelectorAll(".age")) {
    const minutes = Math.max(0, Math.floor((Date.now() - new Date(age.dataset.since)) / 60_000));
    const hours = Math.floor(minutes / 60);
    const days = Math.floor(hours / 24);
    const text = days > 1 ? `${days} days` : hours > 1 ? `${hours} h` : `${minutes || "<1"} min`;
    if (age.textContent !== `for ${text}`) age.textContent = `for ${text}`;
  }
}

export const fetchOwn = (address, form) =>
  fetch(home + address, {
    method: form ? "POST" : "GET",
    headers: { Accept: "application/json" },
    body: form && new URLSearchParams(form),
    signal: AbortSignal.timeout(form ? POST_TIMEOUT_MS : GET_TIMEOUT_MS),
  });

// The tab is on its way to another view of the chat, and is not being closed.
export let isMovingOn = false;

export function goTo(address) {
  isMovingOn = new URL(address, location).pathname === "/";
  location.assign(home + address);
}

function adopt(root) {
  showTimes(root);
  showAges(root);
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
  goTo(link.getAttribute("href"));
});

// Back would otherwise show the page as it was left, whatever has changed since.
addEventListener("pageshow", (event) => event.persisted && location.reload());

const sentAt = new WeakMap();
addEventListener("submit", (event) => {
  isMovingOn ||= event.target.role === "search";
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
