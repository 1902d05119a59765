// Makes the rows one stop for Tab: arrows move among them, and Tab goes through the current one.

const STEPS = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

export class Cursor {
  #current = null;

  constructor(list, { onMove, onEnd }) {
    this.list = list;
    this.onMove = onMove;
    list.addEventListener("focusin", ({ target }) => {
      this.#current = target.closest(".row");
      this.settle();
    });
    list.addEventListener("click", onMove);
    list.addEventListener("keydown", (event) => {
      const { key, altKey, ctrlKey, metaKey } = event;
      if (altKey || ctrlKey || metaKey) return;
      if (key === "Home" || key === "End") onEnd(key === "End");
      else if (key in STEPS) this.#step(STEPS[key]);
      else if (key === "Enter" && event.target === this.#current)
        this.#current.querySelector(".request")?.click();
      else return;
      event.preventDefault();
    });
  }

  /** Call it when rows have come or gone. */
  settle() {
    const current = this.#current?.isConnected ? this.#current : this.list.lastChild;
    for (const row of this.list.children) {
      const index = row === current ? 0 : -1;
      if (row.getAttribute("tabindex") === `${index}`) continue;
      for (const stop of [row, ...row.querySelectorAll("a, button, summary")])
        stop.tabIndex = index;
    }
  }

  show(row, { focus }) {
    const scroller = this.list.parentElement;
    const [top, room] = [
      row.offsetTop - scroller.scrollTop,
      scroller.clientHeight - row.offsetHeight,
    ];
    if (top < 0 || top > room) scroller.scrollTop = row.offsetTop - Math.max(0, room / 2);
    this.#current = row;
    this.settle();
    if (focus) row.focus();
  }

  #step(by) {
    this.onMove();
    const row = by > 0 ? this.#current.nextSibling : this.#current.previousSibling;
    row?.focus({ preventScroll: true });
    row?.scrollIntoView({ block: "nearest" });
  }
}
