// The service worker. It shows alerts, whether a push or an open tab brings them, and caches nothing.

// Of more that come together, the rest share one notification.
const MOST_SHOWN = 5;

// A notification replaces one with the same tag, without a second sound. In Safari it does not.
const keepsBoth = !/(Chrome|Firefox)\//.test(navigator.userAgent);

function show(title, tag, address) {
  const data = { address, raisedAt: Date.now() };
  // Chromium forgets a notification if a tab lists them while it is being shown.
  return navigator.locks.request("notifications", async () => {
    if (keepsBoth) for (const earlier of await self.registration.getNotifications({ tag })) earlier.close();
    await self.registration.showNotification(title, { tag, data, icon: "/static/icon.svg" });
  });
}

async function announce({ alerts, total }) {
  const shown = alerts.slice(-MOST_SHOWN);
  const rest = total - shown.length;
  if (rest) await show(`${rest} more ${rest > 1 ? "alerts" : "alert"}`, "more", "/");
  for (const { text, tag, seq } of shown) await show(text, tag, seq ? `/?at=${seq}` : "/");
}

async function open(address) {
  const tabs = await self.clients.matchAll({ type: "window", includeUncontrolled: true });
  const chat = tabs.find(({ url }) => /^\/(in\/\w+\/)?$/.test(new URL(url).pathname));
  if (!chat) return self.clients.openWindow(address);
  chat.postMessage(address);
  return chat.focus();
}

self.addEventListener("install", () => self.skipWaiting());
self.addEventListener("push", (event) => event.waitUntil(announce(event.data.json())));
self.addEventListener("message", (event) => event.waitUntil(announce(event.data)));
self.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(open(event.notification.data.address));
});
