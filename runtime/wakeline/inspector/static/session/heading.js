// What a session is, and where it stands.

import { fill, h, refill } from "../page/dom.js";
import {
  UNKNOWN,
  badge,
  costOf,
  inputOf,
  number,
  percent,
  short,
  standing,
  when,
} from "../page/format.js";
import { link } from "../page/place.js";

const CONTEXT_CHARS = 80;

export class Heading {
  #names = h("div.names");
  #figures = h("dl.figures");
  element = h("header.heading", this.#names, this.#figures);

  constructor(id) {
    const trail = [
      h("a", { href: "#" }, "Sessions"),
      h("span.mono", { "aria-current": "page" }, id),
    ];
    fill(document.getElementById("trail"), trail);
  }

  show(summary) {
    const { id, title, agent, parent, context, created, status, owned } = summary;
    refill(this.#names, { id, title, agent, parent, context, created, status, owned }, names);
    refill(this.#figures, figures(summary), (pairs) =>
      pairs.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
    );
    document.title = `${id} · ${standing(summary)} · Wakeline`;
  }
}

function names(session) {
  const { id, title, agent, parent, context, created } = session;
  return [
    h("h1", title || id),
    h(
      "p",
      h("span", { role: "status" }, badge(session)),
      h("span", "agent ", h("b", agent)),
      parent && h("span", "subagent of ", h("a", { href: link({ session: parent }) }, parent)),
      h("span", when(created)),
      Object.entries(context).map(label),
    ),
  ];
}

function label([key, value]) {
  const text = `${key}: ${typeof value === "string" ? value : JSON.stringify(value)}`;
  return h("span.chip", text.length > CONTEXT_CHARS ? `${text.slice(0, CONTEXT_CHARS)}…` : text);
}

function figures(summary) {
  const { usage, seq } = summary;
  const input = usage && inputOf(usage);
  return [
    ["Own cost", costOf(summary)],
    ["Input", usage ? short(input) : UNKNOWN],
    ["Cached", input ? percent(usage.cache_read / input) : UNKNOWN],
    ["Output", usage ? short(usage.output) : UNKNOWN],
    ["Records", number(seq)],
  ];
}
