// One request: what the cache did, what changed since the last, and what the model saw.

import { SERIES } from "../chart/buckets.js";
import { button, fill, h } from "../page/dom.js";
import { bytes, count, inputOf, money, number, when, words } from "../page/format.js";
import { go, link } from "../page/place.js";
import { save } from "../page/saving.js";
import { load, showTrouble } from "../page/trouble.js";
import { disclosure, folded, gradually } from "../page/unfolding.js";

const PREVIEW_CHARS = 120;

export class RequestPanel {
  #seq = null;
  #isFinal = true;
  #asking = new AbortController();
  #title = h("h2", "No request chosen");
  #steps = [button("‹ Previous", () => this.#step(-1)), button("Next ›", () => this.#step(1))];
  #size = h("div");
  #body = h("div", h("p.quiet", "Click a bar of the chart, or a request in the timeline."));
  element = h("div", h("header.tools", this.#title, this.#steps), this.#size, this.#body);

  constructor(session) {
    this.session = session;
  }

  show(seq) {
    if (seq === this.#seq) return;
    this.#seq = seq;
    fill(this.#body, h("p.quiet", "Rebuilding it from the journal…"));
    this.#ask();
  }

  refresh() {
    this.#showSize();
    if (!this.#isFinal && this.session.outline.request(this.#seq)) this.#ask();
  }

  #ask() {
    this.#asking.abort();
    this.#asking = new AbortController();
    this.#isFinal = true;
    this.#showSize();
    const api = this.session.api.until(this.#asking.signal);
    load(this.#body, async () => {
      const view = await api.get(`/requests/${this.#seq}`);
      [this.#seq, this.#isFinal] = [view.called.seq, Boolean(view.cache)];
      this.#showSize();
      return [about(view.called), cache(view), changes(view, this.session), seen(view, api)];
    });
  }

  #showSize() {
    const size = this.session.outline.request(this.#seq);
    if (this.#seq) fill(this.#title, `Request ${this.#seq}`);
    fill(this.#size, size && inputOf(size) > 0 && shares(size));
    [-1, 1].forEach((by, at) => (this.#steps[at].ariaDisabled = !this.#neighbour(by)));
  }

  #neighbour(by) {
    const { outline } = this.session;
    const seq = this.#seq ?? (by < 0 ? Infinity : 0);
    return outline.requests[by < 0 ? outline.indexFrom(seq) - 1 : outline.indexFrom(seq + 1)];
  }

  #step(by) {
    const { request } = this.#neighbour(by) ?? {};
    if (request) go({ session: this.session.id, request });
  }
}

function shares(size) {
  const counted = SERIES.filter(([name]) => size[name]);
  const parts = counted.map(([name]) => {
    const part = h(`i.${name}`);
    part.style.flexGrow = size[name];
    return part;
  });
  const keys = counted.map(([name, label]) =>
    h("li", h(`i.${name}`), h("b", number(size[name])), label),
  );
  return [
    h("div.shares", parts),
    h("ul.legend", keys, size.cost && h("li.cost", h("b", money(size.cost)))),
  ];
}

function about({ model, purpose, time, size }) {
  const facts = [model, purpose === "summary" && "for a summary", when(time), bytes(size)];
  return h(
    "p.about",
    facts.map((fact) => fact && h("span", fact)),
  );
}

function cache({ cache }) {
  if (!cache) return h("p.verdict", "The attempt has not ended, or the tracer is behind.");
  const otherwise = cache.judged ? "No miss" : "Unknown";
  return h(
    "section.verdict",
    { class: cache.cause && "missed" },
    h("h3", cache.cause ? `Why the cache missed: ${words(cache.cause)}` : otherwise),
    h("p", `${cache.text[0].toUpperCase()}${cache.text.slice(1)}.`),
    cache.changes.map(({ text, diff }) => [
      !cache.text.endsWith(text) && h("p", `Also, ${text}.`),
      diff && unified(diff),
    ]),
  );
}

function changes({ comparison, parts }, { id }) {
  if (!comparison) return null;
  const { against, kept, changes } = comparison;
  const how = comparison.extends ? "This one only adds to it" : "This one rewrites part of it";
  const messages = parts.filter(({ section }) => section === "message");
  const change = ({ part, change, diff }) => {
    const now = change === "removed" ? null : messages[/^message (\d+)/.exec(part)?.[1] - 1];
    const what = [h("span.change", { class: change }, change), h("span.name", part)];
    return disclosure([what, preview(now?.text)], () => unified(diff));
  };
  return h(
    "section",
    h(
      "h3",
      "What changed since ",
      h("a", { href: link({ session: id, request: against }) }, `request ${against}`),
    ),
    h("p.quiet", changes.length ? `${how}; ${count(kept, "message")} kept.` : "Nothing."),
    gradually(changes, change, { step: 8 }),
  );
}

function seen({ called, caveat, parts }, api) {
  const onclick = () =>
    api
      .fetch(`/requests/${called.seq}/body`)
      .then((body) => save(body, `request-${called.seq}.json`))
      .catch(showTrouble);
  const of = (...sections) => parts.filter(({ section }) => sections.includes(section));
  const [tools, messages] = [of("tool"), of("message")];
  const all = {
    name: count(tools.length, "tool"),
    text: tools.map(({ name }) => name).join(", "),
    size: tools.reduce((sum, { size }) => sum + size, 0),
    marked: tools.some(({ marked }) => marked),
  };
  return h(
    "section",
    h("h3", "What the model saw"),
    caveat
      ? h("p.warn", `These may not be the bytes that were sent: ${caveat}.`)
      : h(
          "p.quiet",
          "Rebuilt, and checked against its hash. ",
          button("Save the body", onclick, { class: "plain" }),
        ),
    of("settings").map((each) => part(each)),
    tools.length > 0 && disclosure(line(all), () => gradually(tools, (each) => part(each))),
    of("system").map((each) => part(each)),
    gradually(messages, (each, index) => part(each, index + 1), { fromEnd: true }),
  );
}

function part(each, position) {
  return disclosure(line(each, position), () => folded("pre", each.text, 60));
}

function line({ name, text, size, marked }, position) {
  return [
    h("span.name", position && h("span.quiet", `${position} `), name),
    preview(text),
    marked && h("span.chip", "cache mark"),
    h("span.size", bytes(size)),
  ];
}

function preview(text = "") {
  return h("span.preview", text.slice(0, PREVIEW_CHARS).replace(/\s+/g, " "));
}

function unified(diff) {
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  return h(
    "pre.diff",
    diff.split("\n").map((text) => h("span", { class: kinds[text[0]] }, text)),
  );
}
