// One record in the timeline, with what later records say about it.

import { button, fill, h, refill } from "../page/dom.js";
import {
  inputOf,
  money,
  number,
  percent,
  pretty,
  short,
  timeOfDay,
  words,
} from "../page/format.js";
import { link } from "../page/place.js";
import { folded } from "../page/unfolding.js";
import { offerFork } from "./fork.js";
import { describe } from "./kinds.js";

const RAW_LINES = 40;

export class Row {
  #notes = h("div.notes");
  #raw = h("div.raw");

  constructor(record, session) {
    this.record = record;
    this.session = session;
    const { seq, time } = record;
    const { label, tone = "", body } = describe(record, session);
    const actions = record.kind !== "unreadable" && [
      button("Raw", ({ target }) => this.#toggleRaw(target), { "aria-expanded": "false" }),
      button("Fork", () => offerFork(session, record), { "aria-label": `Fork at record ${seq}` }),
    ];
    this.element = h(
      `li.row.${tone}`,
      { "data-seq": seq, "data-kind": record.kind },
      h(
        "a.seq",
        { href: link({ session: session.id, at: seq }), "aria-label": `Record ${seq}` },
        seq,
      ),
      h("span.label", label),
      h("div.body", body, this.#notes, this.#raw),
      h("div.aside", time > 0 && timeOfDay(time), h("span.actions", actions)),
    );
    this.element.querySelector(".result .about")?.append(this.#notes);
  }

  annotate(tools) {
    const { record, element } = this;
    const { outline } = this.session;
    const request = requestOf(record);
    const facts = {
      request,
      size: outline.request(request),
      left: canLeave(record) && outline.leftAt(record.seq),
      hidden: outline.hiddenAt(record.seq),
    };
    refill(this.#notes, facts, () => this.#notesOf(facts));
    element.classList.toggle("gone", Boolean(facts.left || facts.hidden));
    const tool = record.kind === "tool_returned" && element.querySelector(".tool");
    if (tool && tools.has(record.call)) refill(tool, tools.get(record.call), String);
  }

  #notesOf({ request, size, left, hidden }) {
    const tabindex = this.element.tabIndex;
    const to = (kind, place, text) =>
      h(`a.${kind}`, { href: link({ session: this.session.id, ...place }), tabindex }, text);
    const [input, miss] = [size && inputOf(size), size?.miss];
    return [
      request && to("request", { request }, `request ${request}`),
      size && h("span", `${input ? "" : "about "}${short(size.context)} tokens`),
      input > 0 && h("span", `${percent((size.cache_read ?? 0) / input)} cached`),
      size?.cost && h("span", money(size.cost)),
      miss && to("miss", { request }, `missed ${number(miss.tokens)}: ${words(miss.cause)}`),
      left && to("departure", { at: left }, `left the context at ${left}`),
      hidden && to("departure", { at: hidden }, `hidden at ${hidden}`),
    ];
  }

  #toggleRaw(toggle) {
    const isOpen = !this.#raw.firstChild;
    toggle.setAttribute("aria-expanded", isOpen);
    fill(this.#raw, isOpen && folded("pre", pretty(this.record), RAW_LINES));
  }
}

function requestOf({ kind, seq, attempt }) {
  if (kind === "model_called") return seq;
  return kind === "model_returned" || kind === "model_failed" ? attempt : null;
}

/** Inputs and pinned results are carried over a compaction. */
function canLeave({ kind, purpose, pinned }) {
  return (
    (kind === "model_returned" && purpose !== "summary") || (kind === "tool_returned" && !pinned)
  );
}
