// What a session waits for, with the buttons that decide it.

import { button, exactly, fill, h, refill } from "../page/dom.js";
import { count, pretty, standing, when, words } from "../page/format.js";
import { link } from "../page/place.js";
import { load } from "../page/trouble.js";

const TITLES = {
  approval: "needs approval",
  verdict: "may or may not have run",
  answer: "needs an answer",
};
const SHOWN_MAIL = 5;

export class Decisions {
  #cards = new Map();
  #list = h("div");
  /** Outside the cards, since a refusal often means that its card is about to go. */
  #outcome = h("div.refusal");
  #mail = h("div.mail", { role: "status" });
  #root = null;
  element = h(
    "section.decisions",
    { "aria-label": "Decisions", tabindex: -1 },
    this.#list,
    this.#outcome,
    this.#mail,
  );

  constructor(api, onDecided) {
    this.api = api;
    this.onDecided = onDecided;
  }

  /** A subagent takes decisions only through the session at the top of its tree. */
  setRoot(id) {
    this.#root = id;
    for (const a of this.#list.querySelectorAll("a.root")) a.href = link({ session: id });
  }

  /** A card stays as it is while its item waits, and so keeps what has been typed into it. */
  show(summary, inbox) {
    for (const [id, card] of this.#cards) {
      if (summary.pending.some((item) => item.id === id)) continue;
      card.remove();
      this.#cards.delete(id);
    }
    for (const item of summary.pending.filter(({ id }) => !this.#cards.has(id))) {
      this.#cards.set(item.id, this.#list.appendChild(this.#card(item, summary.parent)));
    }
    const isStranded = standing(summary) === "unfinished" && !summary.parent;
    refill(this.#mail, { unread: inbox.map(mailLine), isStranded }, mail);
  }

  #card(item, parent) {
    const above =
      parent && h("a.root", { href: link({ session: this.#root ?? parent }) }, "its top session");
    return h(
      "article.decision",
      { "aria-label": `${item.kind} ${item.id}` },
      h(
        "header",
        h("h2", h("code", exactly(item.tool)), ` ${TITLES[item.kind]}`),
        item.child && h("a", { href: link({ session: item.child }) }, "asked by a subagent"),
        item.expires && h("span.quiet", `expires ${when(item.expires)}`),
      ),
      h("dl.arguments", Object.entries(item.arguments).map(exactArgument)),
      item.payload !== null && h("dl.arguments", exactArgument(["It asks", item.payload])),
      above ? h("p", "A subagent's calls are decided in ", above, ".") : this.#controls(item),
    );
  }

  #controls(item) {
    const by = h("input", { size: 10, value: localStorage.getItem("by") ?? "inspector" });
    const controls = h("fieldset.controls");
    const act = (label, verb, body, kind) => {
      const onclick = (event) => {
        if (event.detail > 1) return; // a double click's second half may land on the next card
        localStorage.setItem("by", by.value);
        load(this.#outcome, () =>
          this.#decide(controls, `/pending/${item.id}/${verb}`, { ...body(), by: by.value }),
        );
      };
      return button(label, onclick, { class: kind });
    };
    return fill(controls, CONTROLS[item.kind](act), h("label.quiet", "Decide as", by));
  }

  async #decide(controls, path, body) {
    this.element.focus();
    controls.disabled = true;
    try {
      await this.api.post(path, body);
    } catch (error) {
      controls.disabled = false;
      throw error;
    }
    this.onDecided();
  }
}

const CONTROLS = {
  approval(act) {
    const reason = field("Reason, if you deny");
    return [
      act("Approve", "approve", () => ({}), "primary"),
      act("Deny", "deny", () => ({ reason: reason.value })),
      reason,
    ];
  },
  verdict(act) {
    const result = field("Its result, if it was applied");
    return [
      result,
      act("Applied", "resolve", () => ({ verdict: "applied", result: result.value || null })),
      act("Not applied: run it", "resolve", () => ({ verdict: "not_applied" })),
      act("Unknown", "resolve", () => ({ verdict: "unknown" })),
    ];
  },
  answer(act) {
    const value = field("Your answer");
    const given = () => {
      if (value.value) return { value: value.value };
      throw new Error("Write an answer first.");
    };
    return [value, act("Answer", "answer", given, "primary")];
  },
};

const field = (label) => h("textarea", { rows: 1, placeholder: label, "aria-label": label });

/** Whole, however long. Text of several lines is set apart, so as to pass for no other argument. */
function exactArgument([name, value]) {
  const lines = typeof value === "string" ? value.split("\n").length : 1;
  return [
    h("dt", exactly(name), lines > 1 && h("small", count(lines, "line"))),
    lines > 1 ? h("dd.block", exactly(value)) : h("dd", exactly(pretty(value))),
  ];
}

function mailLine(record) {
  if (record.kind === "decided") return `item ${record.request} ${words(record.decision)}`;
  return record.text ? `“${record.text.slice(0, 200)}”` : words(record.kind);
}

function mail({ unread, isStranded }) {
  const more = unread.length > SHOWN_MAIL && `, and ${unread.length - SHOWN_MAIL} more`;
  return [
    unread.length > 0 &&
      h("p", h("b", "Delivered, not yet read: "), unread.slice(0, SHOWN_MAIL).join(", "), more),
    isStranded &&
      h("p", "No process is running this session. Go on with ", h("code", "wakeline resume"), "."),
  ];
}
