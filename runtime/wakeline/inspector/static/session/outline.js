// What is known of the whole session, beyond the records in sight.

export class Outline {
  /** In order. Each has the API's fields, and `miss` if it was one. */
  requests = [];
  compactions = [];
  through = 0;
  #bySeq = new Map();
  #misses = new Map();
  #hidden = new Map();

  constructor(api) {
    this.api = api;
  }

  /** Whether there is more to read. */
  async readOn() {
    const page = await this.api.get("/outline", { after: this.through });
    for (const miss of page.misses) this.#misses.set(miss.request, miss);
    for (const size of page.requests) this.#bySeq.set(size.request, size);
    for (const { request } of [...page.misses, ...page.requests]) {
      if (this.#bySeq.has(request)) this.#bySeq.get(request).miss = this.#misses.get(request);
    }
    for (const { seq, item } of page.hidden) this.#hidden.set(item, seq);
    // A summary that is written in the background ends after requests that began later.
    this.requests = this.requests.concat(page.requests).sort((a, b) => a.request - b.request);
    this.compactions = this.compactions.concat(page.compactions);
    this.through = page.through;
    return page.more;
  }

  request(seq) {
    return this.#bySeq.get(seq);
  }

  /** Of the first request at or after this record. */
  indexFrom(seq) {
    return bisect(this.requests, (each) => each.request >= seq);
  }

  /** The seq of the record that hid this one. */
  hiddenAt(seq) {
    return this.#hidden.get(seq);
  }

  /** The seq of the compaction that covered this record. */
  leftAt(seq) {
    return this.compactions[bisect(this.compactions, (each) => each.item >= seq)]?.seq;
  }
}

function bisect(items, isPast) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}
