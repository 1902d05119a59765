// Puts figures into words. What is unknown is never shown as zero.

import { h } from "./dom.js";

export const UNKNOWN = "—";

const format = (options) => new Intl.NumberFormat("en-US", options).format;
const clock = new Intl.DateTimeFormat("sv", { timeStyle: "medium" }).format;
const calendar = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" }).format;
const cents = format({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const pennies = format({ minimumFractionDigits: 4, maximumFractionDigits: 4 });
const dust = format({ maximumSignificantDigits: 2 });

export const number = format({});
export const short = format({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = format({ style: "percent", maximumFractionDigits: 1 });
export const count = (n, noun, plural = `${noun}s`) => `${number(n)} ${n === 1 ? noun : plural}`;
export const words = (name) => name.replaceAll("_", " ");
export const pretty = (value) => JSON.stringify(value, null, 2);
export const when = (seconds) => calendar(seconds * 1000);

export function money({ amount, currency = "USD" }) {
  const size = Number(amount);
  const digits = (size >= 1 || size === 0 ? cents : size >= 0.0001 ? pennies : dust)(size);
  return currency === "USD" ? `$${digits}` : `${digits} ${currency}`;
}

/** One sum for each currency. */
export function sums(costs, isPartial) {
  return costs.length ? `${isPartial ? "≥ " : ""}${costs.map(money).join(" + ")}` : UNKNOWN;
}

export function costOf({ cost, currency, partial }) {
  return sums(cost === null ? [] : [{ amount: cost, currency }], partial);
}

export function inputOf({ fresh_input = 0, cache_read = 0, cache_write = 0 }) {
  return fresh_input + cache_read + cache_write;
}

export function bytes(size) {
  return size < 1000
    ? `${size} B`
    : size < 1e6
      ? `${short(size / 1e3)} kB`
      : `${short(size / 1e6)} MB`;
}

export function duration(seconds) {
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${short(seconds)} s`;
}

export function timeOfDay(seconds) {
  return h("time", { title: when(seconds) }, clock(seconds * 1000));
}

export function ago(seconds) {
  const minutes = Math.floor((Date.now() / 1000 - seconds) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h ago` : when(seconds).slice(0, 10);
}

/** Work that a process is doing is told from work that waits for one. */
export function standing({ status, owned }) {
  return status === "running" && !owned ? "unfinished" : status;
}

export const badge = (session) => h("span.status", { class: standing(session) }, standing(session));
