// What is under way at the tail: a reply as it is written, and calls with their progress.

import { fill, h } from "../page/dom.js";

const DRAFT_CHARS = 20_000;

export class Activity {
  element = h("div.activity");
  #draft = {};
  #progress = new Map();
  #open = [];

  hear({ kind, attempt, call, text }) {
    if (kind === "progress") this.#progress.set(call, text);
    else if (kind !== "text_delta") this.#draft = {};
    else this.#draft = { attempt, text: (this.#textOf(attempt) + text).slice(-DRAFT_CHARS) };
    this.#render();
  }

  /** These records reach the session's end. */
  show(records) {
    const open = new Map();
    for (const record of records) {
      const { kind, seq, attempt, call } = record;
      if (kind === "model_called") open.set(seq, record);
      else if (kind === "tool_started") open.set(-call, record);
      else if (kind === "model_returned" || kind === "model_failed") open.delete(attempt);
      else if (kind === "tool_returned" || kind === "decision_requested") open.delete(-call);
      else if (kind === "forked") open.clear();
      if (kind === "tool_returned") this.#progress.delete(call);
    }
    this.#open = [...open.values()];
    this.#render();
  }

  #textOf(attempt) {
    return this.#draft.attempt === attempt ? this.#draft.text : "";
  }

  #render() {
    fill(
      this.element,
      this.#open.map((record) => h("div.row", h("span.pulse"), this.#line(record))),
    );
  }

  #line({ kind, seq, model, purpose, call, tool }) {
    if (kind === "tool_started") {
      const said = this.#progress.get(call) ?? "has no result yet";
      return [
        h("span.label", "started"),
        h("div.body", h("b.mono", tool), " ", h("span.quiet", said)),
      ];
    }
    const waiting = h("span.quiet", `${model} has been asked for a ${purpose ?? "reply"}`);
    return [h("span.label", "model"), h("div.body.prose", this.#textOf(seq) || waiting)];
  }
}
