// A session's records as rows. It opens at the tail, follows it, and pages as it is scrolled.

import { button, fill, h } from "../page/dom.js";
import { number } from "../page/format.js";
import { go, seqOf } from "../page/place.js";
import { showTrouble } from "../page/trouble.js";
import { Activity } from "./activity.js";
import { Cursor } from "./cursor.js";
import { isBookkeeping } from "./kinds.js";
import { Row } from "./row.js";
import { Span } from "./span.js";

const EDGE_PX = 300;
const BOTTOM_PX = 8;

export class Timeline {
  #rows = new Map();
  #tools = new Map();
  #turn = Promise.resolve();
  #queued = 0;
  #top = 0;
  #hasBegun = false;
  /** The record that the address names. It shows, whatever its kind. */
  #named = null;
  #list = h("ol.rows", { "aria-label": "Records" });
  #range = h("span.quiet.range");
  #activity = new Activity();
  #all = h("input", { type: "checkbox", onchange: () => this.#change(async () => {}) });
  #follow = h("input", { type: "checkbox", onchange: () => this.#pursue() });
  #earlier = button("Earlier records", () => this.#change(() => this.span.earlier()), {
    hidden: "",
  });
  #later = button("Later records", () => this.#change(() => this.span.later()), { hidden: "" });
  #scroller = h("div.scroller", this.#earlier, this.#list, this.#later, this.#activity.element);

  constructor(session) {
    this.session = session;
    this.span = new Span(session.api);
    this.cursor = new Cursor(this.#list, {
      onMove: () => (this.#follow.checked = false),
      onEnd: (isLast) => this.#toEnd(isLast),
    });
    const switches = [h("label", this.#all, "All records"), h("label", this.#follow, "Follow")];
    const tools = h("header.tools", h("h2", "Timeline"), this.#range, this.#jumper(), switches);
    this.element = h("section.timeline", { "aria-label": "Timeline" }, tools, this.#scroller);
    this.#scroller.addEventListener("scroll", () => this.#scrolled());
    new ResizeObserver(() => this.#stick()).observe(this.#scroller);
  }

  get head() {
    return this.span.head;
  }

  /** To a record, which takes the focus; or to the reply to a request; or at first, to the tail. */
  go(at, request) {
    const seq = at ?? request;
    if (!seq && this.#hasBegun) return this.#mark(null);
    [this.#hasBegun, this.#named, this.#follow.checked] = [true, at, !seq];
    const arrive = () => {
      const row = at ? this.#rowFrom(at) : this.#replyTo(request);
      if (seq && row) this.cursor.show(row.element, { focus: Boolean(at) });
      this.#mark(seq && row);
      this.#stick();
    };
    return this.#change(
      async () => this.span.has(seq) || this.span.around(seq ?? this.head),
      arrive,
    );
  }

  advance(head) {
    this.span.head = Math.max(this.head, head);
    if (this.#hasBegun) this.#pursue();
  }

  hear(event) {
    if (event.seq) return this.advance(event.seq);
    this.#scrolled();
    this.#activity.hear(event);
    this.#stick();
  }

  annotate() {
    this.#keepingPlace(() => this.#rows.forEach((row) => row.annotate(this.#tools)));
  }

  #toEnd(isLast) {
    const seq = isLast ? this.head : 1;
    this.#follow.checked = isLast;
    const arrive = () => {
      this.cursor.show(this.#rowFrom(seq).element, { focus: true });
      this.#stick();
    };
    this.#change(async () => this.span.has(seq) || this.span.around(seq), arrive);
  }

  /** Changes take turns, since each begins from the span that the last one left. */
  #change(work, after = () => {}) {
    this.#queued++;
    this.#turn = this.#turn
      .then(work)
      .then(() => this.#keepingPlace(() => this.#render()))
      .then(after)
      .finally(() => this.#queued--)
      .then(() => this.#pursue(), showTrouble);
    return this.#turn;
  }

  /** Reads new records, unless that would take away those that someone is looking at. */
  #pursue() {
    const { span } = this;
    this.#scrolled();
    this.#stick();
    if (this.#queued || span.last >= span.head) return;
    if (this.#follow.checked) this.#change(() => span.catchUp());
    else if (span.canReachHead) this.#change(() => span.later());
    else this.#showRange();
  }

  #render() {
    const { records, last, head } = this.span;
    const wanted = records.filter(
      (r) => this.#all.checked || r.seq === this.#named || !isBookkeeping(r),
    );
    const rows = new Map(
      wanted.map((r) => [r.seq, this.#rows.get(r.seq) ?? new Row(r, this.session)]),
    );
    for (const [seq, row] of this.#rows) if (!rows.has(seq)) row.element.remove();
    let next = this.#list.firstChild;
    for (const { element } of rows.values()) {
      if (element === next) next = next.nextSibling;
      else this.#list.insertBefore(element, next);
    }
    this.#rows = rows;
    this.#tools = toolsOf(records);
    rows.forEach((row) => row.annotate(this.#tools));
    this.#activity.show(last < head ? [] : records);
    this.#showRange();
    this.cursor.settle();
  }

  #showRange() {
    const { first, last, head } = this.span;
    const wasFocused = [this.#earlier, this.#later].includes(document.activeElement);
    this.#earlier.hidden = first === 1;
    this.#later.hidden = last >= head || this.#follow.checked;
    if (wasFocused && this.#earlier.hidden)
      this.cursor.show(this.#list.firstChild, { focus: true });
    fill(this.#range, `${number(first)}–${number(last)} of ${number(head)}`);
  }

  #keepingPlace(change) {
    this.#scrolled();
    const { top: edge, bottom } = this.#scroller.getBoundingClientRect();
    const inSight = [...this.#list.children].filter((row) => {
      const box = row.getBoundingClientRect();
      return box.bottom > edge && box.top < bottom;
    });
    const anchor = inSight.find((row) => row.matches(".chosen, :focus-within")) ?? inSight[0];
    const was = anchor?.offsetTop;
    const top = this.#scroller.scrollTop;
    change();
    if (anchor?.isConnected) this.#scroller.scrollTop = top + anchor.offsetTop - was;
    this.#stick();
  }

  /** Ends every scroll of our own, so that it is not taken for the user's. */
  #stick() {
    if (this.#follow.checked) this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#top = this.#scroller.scrollTop;
  }

  /** Also called before a change, which may come between a scroll and its event. */
  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    const [below, moved] = [scrollHeight - scrollTop - clientHeight, scrollTop - this.#top];
    this.#top = scrollTop;
    if (moved < 0 && below > BOTTOM_PX) this.#follow.checked = false;
    if (moved > 0 && below <= BOTTOM_PX && this.span.last >= this.head) this.#follow.checked = true;
    if (this.#queued) return;
    if (moved < 0 && scrollTop < EDGE_PX && !this.#earlier.hidden) this.#earlier.click();
    else if (moved > 0 && below < EDGE_PX && !this.#later.hidden) this.#later.click();
  }

  #rowFrom(seq) {
    const rows = [...this.#rows.values()];
    return rows.find((row) => row.record.seq >= seq) ?? rows.at(-1);
  }

  #replyTo(request) {
    return (
      [...this.#rows.values()].find((row) => row.record.attempt === request) ??
      this.#rowFrom(request)
    );
  }

  #mark(chosen) {
    for (const row of this.#rows.values()) row.element.classList.toggle("chosen", row === chosen);
  }

  #jumper() {
    const seq = h("input", {
      inputmode: "numeric",
      placeholder: "Go to record",
      "aria-label": "Go to record",
    });
    const onsubmit = (event) => {
      event.preventDefault();
      const at = seqOf(seq.value.replaceAll(",", "").trim());
      if (at) go({ session: this.session.id, at });
    };
    return h("form", { onsubmit }, seq);
  }
}

/** The tool of each call, by its id. A result does not name it. */
function toolsOf(records) {
  const calls = records.flatMap(
    (record) => record.parts?.filter?.((part) => part.type === "call") ?? [],
  );
  const started = records.filter((record) => record.tool).map(({ call, tool }) => [call, tool]);
  return new Map([...started, ...calls.map(({ id, name }) => [id, name])]);
}
