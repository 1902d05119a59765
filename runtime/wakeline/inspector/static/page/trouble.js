// Says what went wrong: where it happened, or across the top of the page.

import { button, fill, h, refill } from "./dom.js";

const banner = document.getElementById("trouble");

export const isAbort = (error) => error.name === "AbortError";

export function showTrouble(error) {
  if (!isAbort(error))
    refill(banner, error.message, (text) => [
      text,
      " ",
      button("Dismiss", clearTrouble, { class: "plain" }),
    ]);
}

export function clearTrouble() {
  refill(banner, "", String);
}

/** Fills `slot` with what `work` gives, or else with why it failed. */
export async function load(slot, work) {
  try {
    fill(slot, await work());
  } catch (error) {
    if (!isAbort(error)) fill(slot, failure(error));
  }
}

export const failure = (error) => h("p.bad.failure", { role: "alert" }, error.message);
