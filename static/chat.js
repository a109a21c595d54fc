// Starts the chat page, and keeps asking the server for news.

import { refreshReach } from "./composer.js";
import { showUnseen } from "./inbox.js";
import { checkProgress, connect, reconnect } from "./live.js";
import { noticeNewDay } from "./page.js";
import "./paging.js";
import { showPanel } from "./panel.js";
import { openAtPlace } from "./place.js";
import { ask, dismiss, dismissOutage } from "./requests.js";

// A hidden tab needs news only for its title and its notifications.
const TICKS_WHEN_HIDDEN = 3;

const status = document.getElementById("status");
let asking = false;
let ticks = 0;

async function refresh() {
  if (asking) return;
  asking = true;
  const answer = await ask(`/owner/panel${location.search}`);
  asking = false;
  if (answer.ok && status.textContent) dismissOutage();
  const trouble = answer.message ?? "The server is not answering.";
  status.textContent = answer.ok ? "" : `${trouble} Reconnecting…`;
  if (!answer.ok) return reconnect();
  const news = JSON.parse(answer.text);
  document.querySelector("main").classList.toggle("off", !news.chat_enabled);
  if (news.chat_enabled) dismiss(({ error }) => error === "account_chat_disabled");
  showPanel(news.panel);
  showUnseen(news.unseen);
  checkProgress(news.latest_seq);
  if (!document.hidden) refreshReach();
}

new Worker("/static/ticker.js").addEventListener("message", () => {
  noticeNewDay();
  ticks += 1;
  if (!document.hidden || ticks % TICKS_WHEN_HIDDEN === 0) refresh();
});
document.addEventListener("visibilitychange", refresh);
document.addEventListener("changed", refresh);

openAtPlace();
connect();
refresh();
