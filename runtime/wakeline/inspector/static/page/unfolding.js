// Shows the start of what is long, and the rest on demand.

import { button, fill, h } from "./dom.js";
import { count, number } from "./format.js";

const STEP_CHARS = 200_000;
const CHARS_PER_LINE = 140;

export function folded(selector, text, lines) {
  const head = text
    .slice(0, lines * CHARS_PER_LINE)
    .split("\n", lines)
    .join("\n");
  if (!text.slice(head.length).trim()) return h(selector, head);
  const body = h(selector);
  const toggle = button("", () => show(shown < text.length ? shown + STEP_CHARS : head.length), {
    class: "plain",
  });
  let shown;
  function show(chars) {
    shown = Math.min(chars, text.length);
    const rest = text.length - shown;
    const next = rest > STEP_CHARS ? `${number(STEP_CHARS)} of ` : "";
    fill(body, text.slice(0, shown));
    fill(toggle, rest ? `Show ${next}${count(rest, "more character")}` : "Show less");
  }
  show(head.length);
  return h("div", body, toggle);
}

/** `render` is called when it is first opened. */
export function disclosure(summary, render) {
  const details = h("details", h("summary", summary));
  details.addEventListener("toggle", () => details.append(h("div.disclosed", render())), {
    once: true,
  });
  return details;
}

/** A long list, `step` items at a time, from its start or from its end. */
export function gradually(items, render, { step = 30, fromEnd = false } = {}) {
  const list = h("div");
  const rest = items.map((item, index) => () => render(item, index));
  const more = button("", () => add().querySelector("summary, a")?.focus(), { class: "plain" });
  function add() {
    const taken = fromEnd ? rest.splice(-step) : rest.splice(0, step);
    const batch = h(
      "div",
      taken.map((make) => make()),
    );
    list.insertBefore(batch, fromEnd ? list.firstChild : null);
    fill(more, `Show ${fromEnd ? "earlier" : "more"} (${number(rest.length)} left)`);
    more.hidden = !rest.length;
    return batch;
  }
  add();
  return fromEnd ? [more, list] : [list, more];
}
