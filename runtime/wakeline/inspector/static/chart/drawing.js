// Draws buckets as stacked bars. Each series is one path, so the drawing's size has a bound.

import { svg } from "../page/dom.js";
import { number, short } from "../page/format.js";
import { SERIES } from "./buckets.js";

export const LEFT = 44;
export const MIN_SLOT = 3;
const [TOP, BOTTOM, MAX_SLOT, TICK_PX] = [16, 18, 40, 110];

export class Drawing {
  constructor(buckets, width, height) {
    this.buckets = buckets;
    this.width = width;
    this.floor = height - BOTTOM;
    this.slot = Math.min(MAX_SLOT, (width - LEFT) / buckets.length);
    this.peak = Math.max(1, ...buckets.map((bucket) => bucket.peak));
  }

  x(index) {
    return LEFT + index * this.slot;
  }

  y(tokens) {
    return this.floor - (tokens / this.peak) * (this.floor - TOP);
  }

  indexAt(x) {
    return Math.max(0, Math.min(this.buckets.length - 1, Math.floor((x - LEFT) / this.slot)));
  }

  shapes() {
    return [this.#grid(), this.#bars(), this.#marks(), this.#ticks()];
  }

  /** Lays a rectangle over the buckets from `first` to `last`, or over none. */
  cover(rect, first, last = first) {
    const width = first === null ? 0 : (last - first + 1) * this.slot;
    for (const [name, value] of Object.entries({ x: this.x(first), width, height: this.floor })) {
      rect.setAttribute(name, value);
    }
  }

  #grid() {
    const unit = 10 ** Math.floor(Math.log10(this.peak / 2));
    const step = Math.max(1, unit * [5, 2, 1].find((times) => times * unit <= this.peak / 2));
    return Array.from({ length: Math.floor(this.peak / step) + 1 }, (_, n) => [
      svg("path.grid", { d: `M${LEFT} ${Math.round(this.y(n * step)) + 0.5}H${this.width}` }),
      svg("text.level", { x: LEFT - 8, y: this.y(n * step) + 4 }, short(n * step)),
    ]);
  }

  #bars() {
    const gap = this.slot < 6 ? 0 : Math.max(1, this.slot / 7);
    const below = this.buckets.map(() => 0);
    return SERIES.map(([name]) => {
      const bars = this.buckets.map(({ tokens, peak }, index) => {
        if (!tokens[name]) return "";
        const all = Object.values(tokens).reduce((sum, each) => sum + each);
        const from = this.y(below[index]);
        const to = this.y((below[index] += (peak * tokens[name]) / all));
        return `M${this.x(index) + gap / 2} ${from}V${to}h${this.slot - gap}V${from}z`;
      });
      return svg(`path.bars.${name}`, { d: bars.join("") });
    });
  }

  #marks() {
    const path = (name, has, draw) =>
      svg(`path.${name}`, {
        d: this.buckets.map((each, at) => (has(each) ? draw(each, at) : "")).join(""),
      });
    // Where they crowd, full lines would hide the bars.
    const isCrowded = this.buckets.filter((each) => each.compactions).length * 20 > this.width;
    const [top, wing] = [isCrowded ? this.floor : 2, Math.min(4, Math.max(2, this.slot / 2))];
    return [
      path(
        "compactions",
        (each) => each.compactions,
        (_, at) => `M${this.x(at)} ${top}V${this.floor + 4}`,
      ),
      path(
        "misses",
        (each) => each.misses,
        ({ peak }, at) => `M${this.x(at + 0.5)} ${this.y(peak) - 3}l${wing} -7h${-2 * wing}z`,
      ),
    ];
  }

  #ticks() {
    const every = Math.ceil(TICK_PX / this.slot);
    return this.buckets.map(({ requests }, at) => {
      const [x, y] = [this.x(at + 0.5), this.floor + 15];
      return (
        at % every === 0 &&
        x < this.width - 24 &&
        svg("text.tick", { x, y }, number(requests[0].request))
      );
    });
  }
}
