// A worker, because browsers slow a hidden tab's own timers to once a minute.

const TICK_MS = 2000;

setInterval(() => postMessage("tick"), TICK_MS);
