// The size of the context at each request, to point at, to zoom into, and to choose from.

import { button, fill, h, svg } from "../page/dom.js";
import { count, money, number, words } from "../page/format.js";
import { isAbort } from "../page/trouble.js";
import { SERIES, bucketsOf } from "./buckets.js";
import { Drawing, LEFT, MIN_SLOT } from "./drawing.js";

const ZOOM = 4;
const FEWEST = 8;
const DRAG_PX = 6;
const HINT = "Click a bar to open its request, or drag to zoom.";
const KEYS = "Arrows move, Enter opens, M goes to the next miss, + and − zoom.";

export class Chart {
  /** Indices of requests, `[from, to]`; or null for all that there are and will be. */
  #zoomed = null;
  /** The index of the request that the keyboard is on. */
  #cursor = null;
  #selected = null;
  #pressed = null;
  #drawing = null;
  #size = 1;
  #shapes = svg("g");
  #chosen = svg("rect.chosen");
  #pointed = svg("rect.pointed");
  #readout = h("p.readout", "Loading…");
  #reset = button("Show all", () => this.#showAll(), { class: "plain", hidden: "" });
  #plot = h(
    "div.plot",
    {
      role: "slider",
      tabindex: 0,
      "aria-label": "Request",
      "aria-description": KEYS,
      "aria-valuemin": 1,
    },
    svg("svg", { "aria-hidden": "true" }, this.#chosen, this.#shapes, this.#pointed),
  );

  constructor(outline, onChoose) {
    this.outline = outline;
    this.onChoose = onChoose;
    const tools = h("header.tools", h("h2", "Context per request"), this.#reset, legend());
    this.element = h(
      "section.chart",
      { "aria-label": "Context per request" },
      tools,
      this.#plot,
      this.#readout,
    );
    const on = (type, listener) => this.#plot.addEventListener(type, listener);
    on("pointerdown", (event) => this.#press(event));
    on("pointermove", (event) => this.#hover(event));
    on("pointerup", (event) => this.#release(event));
    on("pointercancel", () => (this.#pressed = null));
    on("keydown", (event) => this.#key(event));
    for (const type of ["pointerleave", "focus", "blur"]) on(type, () => this.#rest());
    new ResizeObserver(() => outline.through && this.draw()).observe(this.#plot);
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.#plot;
    if (!this.outline.requests.length) return fill(this.#readout, "No request has ended yet.");
    if (width <= LEFT) return;
    const { buckets, size } = bucketsOf(this.outline, ...this.#view, (width - LEFT) / MIN_SLOT);
    this.#size = size;
    this.#drawing = new Drawing(buckets, width, height);
    fill(this.#shapes, this.#drawing.shapes());
    this.#reset.hidden = !this.#zoomed;
    this.#rest();
  }

  select(request) {
    this.#selected = request;
    this.#cursor = null;
    this.#rest();
  }

  fail(error) {
    if (!isAbort(error)) fill(this.#readout, h("span.bad", error.message));
  }

  get #view() {
    return this.#zoomed ?? [0, this.outline.requests.length];
  }

  get #at() {
    const selected = this.#selected ? this.outline.indexFrom(this.#selected) : Infinity;
    return this.#cursor ?? Math.min(selected, this.outline.requests.length - 1);
  }

  /** Null if that request is out of view. */
  #bucketOf(index) {
    const [from, to] = this.#view;
    return from <= index && index < to ? Math.floor((index - from) / this.#size) : null;
  }

  #rest() {
    if (!this.#drawing) return;
    const { requests, compactions } = this.outline;
    const isSelected = this.outline.request(this.#selected);
    this.#drawing.cover(
      this.#chosen,
      isSelected ? this.#bucketOf(this.outline.indexFrom(this.#selected)) : null,
    );
    const at = this.#bucketOf(this.#at);
    this.#plot.ariaValueMax = requests.length;
    this.#plot.ariaValueNow = this.#at + 1;
    if (at !== null) this.#plot.ariaValueText = told(this.#drawing.buckets[at]);
    if (at !== null && this.#plot.matches(":focus-visible")) return this.#point(at, KEYS);
    this.#drawing.cover(this.#pointed, null);
    const misses = count(requests.filter((each) => each.miss).length, "miss", "misses");
    const totals = [
      count(requests.length, "request"),
      misses,
      count(compactions.length, "compaction"),
    ];
    const each = this.#size > 1 ? `; ${number(this.#size)} requests to a bar` : "";
    fill(this.#readout, h("span", totals.join(", ") + each), h("span.hint", HINT));
  }

  #point(at, hint) {
    this.#drawing.cover(this.#pointed, at);
    fill(
      this.#readout,
      h("span.told", told(this.#drawing.buckets[at])),
      hint && h("span.hint", hint),
    );
  }

  #xOf(event) {
    return event.clientX - this.#plot.getBoundingClientRect().left;
  }

  /** The first and last buckets of a drag, or null if the pointer has not come that far. */
  #dragged(x) {
    if (this.#pressed === null || Math.abs(x - this.#pressed) < DRAG_PX) return null;
    return [Math.min(x, this.#pressed), Math.max(x, this.#pressed)].map((end) =>
      this.#drawing.indexAt(end),
    );
  }

  #press(event) {
    if (!this.#drawing || event.button) return;
    this.#pressed = this.#xOf(event);
    this.#plot.setPointerCapture(event.pointerId);
  }

  #hover(event) {
    if (!this.#drawing) return;
    const dragged = this.#dragged(this.#xOf(event));
    this.#point(this.#drawing.indexAt(this.#xOf(event)));
    if (dragged) this.#drawing.cover(this.#pointed, ...dragged);
  }

  #release(event) {
    if (this.#pressed === null) return;
    const { buckets } = this.#drawing;
    const [first, last] = this.#dragged(this.#xOf(event))?.map((at) => buckets[at]) ?? [];
    this.#pressed = null;
    if (first) this.#zoomTo(first.start, last.start + last.requests.length - first.start);
    else this.onChoose(buckets[this.#drawing.indexAt(this.#xOf(event))].chosen.request);
  }

  #key(event) {
    if (!this.#drawing || event.altKey || event.ctrlKey || event.metaKey) return;
    const { requests } = this.outline;
    const [at, span] = [this.#at, this.#view[1] - this.#view[0]];
    const zoom = (to) => this.#zoomTo(at - to / 2, to);
    const action = {
      ArrowLeft: () => this.#move(at - this.#size),
      ArrowRight: () => this.#move(at + this.#size),
      Home: () => this.#move(0),
      End: () => this.#move(Infinity),
      m: () => this.#toMiss(requests.findIndex((each, index) => index > at && each.miss)),
      M: () => this.#toMiss(requests.findLastIndex((each, index) => index < at && each.miss)),
      "+": () => zoom(span / ZOOM),
      "-": () => zoom(span * ZOOM),
      Enter: () => this.#open(at),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  #open(index) {
    const { requests } = this.outline;
    const bucket = this.#drawing.buckets[this.#bucketOf(index)];
    this.onChoose((requests[index].miss || !bucket ? requests[index] : bucket.chosen).request);
  }

  #showAll() {
    this.#zoomTo(0, Infinity);
    this.#plot.focus();
  }

  #toMiss(index) {
    if (index >= 0) this.#move(index);
  }

  #move(index) {
    const span = this.#view[1] - this.#view[0];
    this.#cursor = Math.max(0, Math.min(index, this.outline.requests.length - 1));
    if (this.#bucketOf(this.#cursor) === null) this.#zoomTo(this.#cursor - span / 2, span);
    else this.#rest();
  }

  #zoomTo(start, length) {
    const [all, span] = [this.outline.requests.length, Math.max(FEWEST, Math.ceil(length))];
    const from = Math.max(0, Math.min(Math.round(start), all - span));
    this.#zoomed = span < all ? [from, from + span] : null;
    this.draw();
  }
}

function legend() {
  const keys = [...SERIES, ["misses", "miss"], ["compactions", "compaction"]];
  return h(
    "ul.legend",
    keys.map(([name, label]) => h("li", h(`i.${name}`), label)),
  );
}

function told({ requests, tokens, peak, misses, compactions }) {
  const [{ request, purpose, cost, miss }] = requests;
  if (requests.length > 1) {
    const range = `Requests ${request} to ${requests.at(-1).request}`;
    const events = [count(misses, "miss", "misses"), count(compactions, "compaction")];
    return `${range}: up to ${number(peak)} tokens, ${events.join(", ")}`;
  }
  const shares = SERIES.filter(([name]) => tokens[name]).map(
    ([name, label]) => `${number(tokens[name])} ${label}`,
  );
  const facts = [
    `${number(peak)} tokens (${shares.join(", ")})`,
    cost && money(cost),
    miss && `miss: ${words(miss.cause)}`,
  ];
  const name = `Request ${request}${purpose === "summary" ? ", for a summary" : ""}`;
  return `${name}: ${facts.filter(Boolean).join(" · ")}`;
}
