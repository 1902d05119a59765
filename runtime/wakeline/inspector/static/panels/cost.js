// What a session cost, what its misses cost, and the rent of its prompt and tools.

import { h, refill } from "../page/dom.js";
import { UNKNOWN, count, inputOf, number, percent, short, sums, words } from "../page/format.js";
import { link } from "../page/place.js";
import { table } from "../page/table.js";
import { failure, isAbort } from "../page/trouble.js";
import { gradually } from "../page/unfolding.js";

const LISTED_MISSES = 20;

export class CostPanel {
  #slots = [h("section", h("p.quiet", "Loading…")), h("section"), h("section")];
  #key = null;
  element = h("div", this.#slots);

  constructor(session) {
    this.session = session;
  }

  async refresh() {
    const { api, outline } = this.session;
    if (this.#key === outline.through) return;
    this.#key = outline.through;
    const reports = [
      ["/cost", { by: "model" }, byModel],
      ["/misses", { limit: LISTED_MISSES }, (report) => misses(report, this.session)],
      ["/rent", {}, rent],
    ];
    for (const [at, [path, query, render]] of reports.entries()) {
      try {
        refill(this.#slots[at], await api.get(path, query), render);
      } catch (error) {
        if (!isAbort(error)) refill(this.#slots[at], { message: error.message }, failure);
      }
    }
  }
}

const priced = ({ costs, unpriced }) => sums(costs, unpriced > 0);

function byModel({ rows, total, unreadable }) {
  const columns = [
    ["Model", (row) => row.name],
    ["Requests", ({ own }) => number(own.attempts), "figure"],
    ["Input", ({ own }) => (own.usage ? short(inputOf(own.usage)) : UNKNOWN), "figure"],
    ["Cached", ({ own }) => (own.hit_rate === null ? UNKNOWN : percent(own.hit_rate)), "figure"],
    ["Cost", ({ own }) => priced(own), "figure"],
  ];
  const inherited = rows.flatMap((row) => row.inherited ?? []);
  const left = [
    total.unpriced > 0 && `The cost of ${count(total.unpriced, "request")} is unknown.`,
    total.uncounted > 0 && `The usage of ${count(total.uncounted, "request")} is unknown.`,
    inherited.length > 0 &&
      `Billed to the session that this was forked from: ${inherited.map(priced).join(" + ")}.`,
    ...Object.values(unreadable),
  ];
  return [
    h("h3", "Cost, with subagents", h("span.total", priced(total))),
    rows.length ? table("Cost by model", columns, rows) : h("p.quiet", "Nothing has been spent."),
    left.map((text) => text && h("p.quiet", text)),
  ];
}

function misses({ totals, misses, more }, { id }) {
  const columns = [
    ["Cause", (row) => words(row.cause)],
    ["Misses", (row) => number(row.misses), "figure"],
    ["Tokens", (row) => short(row.tokens), "figure"],
    ["Extra cost", priced, "figure"],
  ];
  const miss = ({ request, text }) => {
    const name = `request ${request}`;
    return h(
      "p.explained",
      h("a", { href: link({ session: id, request }) }, name),
      text.slice(name.length),
    );
  };
  return [
    h("h3", "Cache misses"),
    totals.length ? table("Misses by cause", columns, totals) : h("p.quiet", "None."),
    gradually(misses, miss, { step: 4 }),
    more > 0 && h("p.quiet", `The chart has ${number(more)} more.`),
  ];
}

function rent({ surfaces, unused }) {
  const columns = [
    ["Surface", (row) => row.surface, "mono"],
    ["Tokens", (row) => number(row.est_tokens), "figure"],
    ["Of input", (row) => percent(row.share), "figure"],
    ["Calls", (row) => row.calls !== null && number(row.calls), "figure"],
  ];
  return (
    surfaces.length > 0 && [
      h("h3", "Rent"),
      h("p.quiet", "What each request carries whatever the turn says, in estimated tokens."),
      table("Rent", columns, surfaces),
      unused.length > 0 &&
        h("p.warn", `Paid for on every request and never called: ${unused.join(", ")}`),
    ]
  );
}
