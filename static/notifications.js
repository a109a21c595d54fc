// Turns notifications on and off, and keeps this browser's subscription to Web Push in step.

import { goTo } from "./page.js";
import { ask } from "./requests.js";

const button = document.getElementById("notify");
const trouble = document.getElementById("notify-trouble");
// "on" or "off". Until it is set, a browser that has the permission is told only by an open tab.
const setting = `notifications ${document.querySelector("main").dataset.account}`;
// Browsers offer these only on https and on loopback.
const isPossible = Boolean(window.Notification && navigator.serviceWorker);
// A browser that cannot reach its push service may never say so.
const PUSH_MS = 10_000;
let starting;

const isAllowed = () => isPossible && Notification.permission === "granted";
const isOn = () => isAllowed() && localStorage.getItem(setting) === "on";

// The service worker's registration, once that is active.
function worker() {
  starting ??= navigator.serviceWorker.register("/static/worker.js").then(async (registration) => {
    const coming = registration.installing ?? registration.waiting;
    while (!registration.active && coming.state !== "redundant") {
      await new Promise((resolve) => coming.addEventListener("statechange", resolve, { once: true }));
    }
    return registration;
  });
  starting.catch(() => (starting = null));
  return starting;
}

// The worker shows a tab's notifications too, so a push of the same alert adds none.
export async function announce(alerts) {
  if (!alerts.length || !isAllowed() || localStorage.getItem(setting) === "off") return;
  (await worker()).active.postMessage({ alerts, total: alerts.length });
}

// One that was raised after `askedAt` may be for an alert that this tab has yet to hear of.
export async function closeAllBut(alerts, askedAt) {
  const registration = isAllowed() && (await navigator.serviceWorker.getRegistration("/static/"));
  const open = new Set([...alerts.map(({ tag }) => tag), alerts.length && "more"]);
  const list = () => registration.getNotifications();
  // The worker says why there is a lock.
  for (const each of registration ? await navigator.locks.request("notifications", list) : []) {
    if (!open.has(each.tag) && each.data?.raisedAt < askedAt) each.close();
  }
}

async function request(path, form) {
  const answer = await ask(path, form);
  if (!answer.ok) throw new Error(answer.message ?? "The server did not answer.");
  return JSON.parse(answer.text);
}

// A subscription that the server lacks has ended, or was another sign-in's, so it is made anew.
async function subscribe() {
  const { pushManager } = await worker();
  const known = await request("/owner/push");
  const current = await pushManager.getSubscription();
  if (current && current.endpoint === known.endpoint) {
    if (known.failure) throw new Error(`The last push failed: ${known.failure}.`);
    return;
  }
  await current?.unsubscribe();
  const options = { userVisibleOnly: true, applicationServerKey: known.server_key };
  const { endpoint, keys } = (await pushManager.subscribe(options)).toJSON();
  await request("/owner/subscribe", { endpoint, p256dh: keys.p256dh, auth: keys.auth });
}

async function unsubscribe() {
  await request("/owner/unsubscribe", {});
  localStorage.setItem(setting, "off");
  await (await (await worker()).pushManager?.getSubscription())?.unsubscribe();
}

// One tab at a time, since they share the subscription.
async function attempt(step, consequence) {
  const giveUp = (_, reject) => setTimeout(reject, PUSH_MS, new Error("The push service did not answer."));
  showButton();
  try {
    await navigator.locks.request("push", () => Promise.race([step(), new Promise(giveUp)]));
    trouble.textContent = "";
  } catch (error) {
    trouble.textContent = `${consequence} ${error.message}`;
  }
  showButton();
}

const keepSubscribed = () => attempt(subscribe, "Only an open tab will notify you.");

function showButton() {
  button.textContent = `Turn ${isOn() ? "off" : "on"} notifications`;
}

async function turnOn() {
  if (!isPossible) {
    trouble.textContent = isSecureContext
      ? "This browser offers none here. On an iPhone, first add chatd to the Home Screen."
      : "Browsers offer them only over https. Run chatd watch --session owner instead.";
  } else if ((await Notification.requestPermission()) === "granted") {
    localStorage.setItem(setting, "on");
    await keepSubscribed();
  } else {
    trouble.textContent = "This browser has not allowed them. Allow them in its settings for this site.";
  }
}

button.addEventListener("click", (event) => {
  if (event.detail > 1) return;
  if (isOn()) attempt(unsubscribe, "They are still on.");
  else turnOn();
});
addEventListener("storage", showButton);

// The worker cannot open a page under the sign-in's home, which it does not know.
navigator.serviceWorker?.addEventListener("message", ({ data }) => goTo(data));

button.hidden = false;
showButton();
if (isOn()) keepSubscribed();
