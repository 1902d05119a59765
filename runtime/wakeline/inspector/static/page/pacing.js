// Keeps a page that watches from being a load on the server.

import { clearTrouble, isAbort, showTrouble } from "./trouble.js";

const REST_MS = 100;
const REST_FACTOR = 4;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Calls made during a run come to one more run, after a rest that grows with its cost. */
export function paced(work) {
  let running = null;
  let isOwed = false;
  let hadFailed = false;
  async function run() {
    do {
      isOwed = false;
      const began = performance.now();
      try {
        await work();
        if (hadFailed) clearTrouble();
        hadFailed = false;
      } catch (error) {
        showTrouble(error);
        hadFailed = !isAbort(error);
      }
      await sleep(Math.max(REST_MS, REST_FACTOR * (performance.now() - began)));
    } while (isOwed);
    running = null;
  }
  return () => {
    isOwed = true;
    running ??= run();
  };
}

/** Runs `work` now, every `ms` while the page is in sight, and when the result is called. */
export function watch(life, ms, work) {
  const run = paced(work);
  const timer = setInterval(() => document.hidden || run(), ms);
  life.addEventListener("abort", () => clearInterval(timer));
  run();
  return run;
}
