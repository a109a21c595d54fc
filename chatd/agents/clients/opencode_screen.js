// What both versions do in a terminal: tell the keeper which conversation is on screen, and wake that.
import { randomUUID } from "node:crypto";
import { askHook, startSleeper, WAKE } from "./plugin.js";

const LOOK_MS = 100;
// A sleeper that ends by itself, as when its keeper was killed, is followed by another. If that
// goes on, the pause grows to this.
const LONGEST_PAUSE_MS = 60_000;

// `screen` has `place()`, the fields of every event, `session()`, `mayWake()`, `createSession()` and
// `prompt(id, text)`. Returns a function that stops it all.
export const followScreen = (screen) => {
  // A screen with no session has an id too, so that the last session's events no longer count.
  let shown, sleeper;
  let [sleepAt, pause, isLooking] = [0, LOOK_MS, false];

  const show = async (id) => {
    const source = shown?.id && "clear";
    shown = { id, as: id ?? randomUUID() };
    await askHook("shown", { ...screen.place(), session_id: shown.as, source });
  };

  const wake = async (text) => {
    if (!screen.mayWake()) return;
    const id = screen.session() ?? (await screen.createSession());
    if (id !== shown.id) await show(id);
    await screen.prompt(id, text);
  };

  const sleep = () => {
    const began = performance.now();
    sleeper = startSleeper({ ...screen.place(), session_id: shown.as }, wake);
    sleeper.on("close", (status) => {
      const now = performance.now();
      const hasWorked = status === WAKE || sleeper.killed || now - began > LONGEST_PAUSE_MS;
      pause = hasWorked ? LOOK_MS : Math.min(4 * pause, LONGEST_PAUSE_MS);
      [sleeper, sleepAt] = [undefined, now + pause];
    });
  };

  const look = async () => {
    if (!shown || shown.id !== screen.session()) await show(screen.session());
    if (!screen.mayWake()) sleeper?.kill();
    else if (!sleeper && performance.now() >= sleepAt) sleep();
  };

  const looking = setInterval(async () => {
    if (isLooking || !screen.place()) return;
    isLooking = true;
    await look().catch(() => {});
    isLooking = false;
  }, LOOK_MS);
  return () => {
    clearInterval(looking);
    sleeper?.kill();
  };
};
