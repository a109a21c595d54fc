// Starts the chat page, and keeps asking the server for news.

import { refreshReach } from "./composer.js";
import { showAlerts } from "./inbox.js";
import { checkProgress, connect, RETRY_MS, reconnect } from "./live.js";
import { showAwaited } from "./marks.js";
import { noticeNewDay } from "./page.js";
import "./paging.js";
import { panelAddress, showPanel } from "./panel.js";
import { openAtPlace } from "./place.js";
import { showWhereStopped } from "./reading.js";
import { ask, dismiss, dismissOutage } from "./requests.js";

// A hidden tab needs news only for its title and its notifications.
const TICKS_WHEN_HIDDEN = 3;

const status = document.getElementById("status");
let asking = false;
let ticks = 0;

async function refresh() {
  if (asking) return;
  asking = true;
  const askedAt = Date.now();
  const answer = await ask(panelAddress());
  asking = false;
  if (answer.ok && status.textContent) dismissOutage();
  const trouble = answer.message ?? "The server is not answering.";
  status.textContent = answer.ok ? "" : `${trouble} Reconnecting…`;
  if (!answer.ok) return reconnect();
  const news = JSON.parse(answer.text);
  document.querySelector("main").classList.toggle("off", !news.chat_enabled);
  if (news.chat_enabled) dismiss(({ error }) => error === "account_chat_disabled");
  showPanel(news);
  showAlerts(news, askedAt);
  showAwaited(news);
  showWhereStopped(news.latest_seq);
  checkProgress(news.latest_seq);
  if (news.panel) refreshReach();
}

function startTicking() {
  const ticker = new Worker("/static/ticker.js");
  ticker.addEventListener("message", () => {
    noticeNewDay();
    ticks += 1;
    if (!document.hidden || ticks % TICKS_WHEN_HIDDEN === 0) refresh();
  });
  // Its script loads after the page, and the network may have gone by then.
  ticker.addEventListener("error", () => setTimeout(startTicking, RETRY_MS));
}

document.addEventListener("visibilitychange", refresh);
document.addEventListener("changed", refresh);

startTicking();
openAtPlace();
connect();
refresh();
