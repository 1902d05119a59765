// The tree of subagents that a session is in.

import { h, refill } from "../page/dom.js";
import { badge, count, sums } from "../page/format.js";
import { link } from "../page/place.js";

export class FamilyPanel {
  element = h("div.family");

  constructor(session, onRead) {
    this.session = session;
    this.onRead = onRead;
  }

  async refresh() {
    const { items } = await this.session.api.get("/family");
    this.onRead(items);
    refill(this.element, items, () => [
      h(
        "ul",
        this.#branch(
          items[0],
          Map.groupBy(items.slice(1), (each) => each.parent),
        ),
      ),
      items.length === 1 && h("p.quiet", "This session has called no subagent."),
    ]);
  }

  #branch(member, byParent) {
    const { id, agent, title, spend, more } = member;
    const children = (byParent.get(id) ?? []).sort((a, b) => a.number - b.number);
    const spent = `${count(spend.attempts, "request")} · ${sums(spend.costs, spend.unpriced > 0)}`;
    return h(
      "li",
      h(
        "a.member",
        {
          href: link({ session: id, tab: "subagents" }),
          "aria-current": id === this.session.id && "page",
        },
        h("span.who", h("b", agent), badge(member), h("span.size", spent)),
        h("span.preview", title),
      ),
      (children.length > 0 || more) &&
        h(
          "ul",
          more && h("li", h("a", { href: link({ parent: id }) }, "List all its subagents")),
          children.map((child) => this.#branch(child, byParent)),
        ),
    );
  }
}
