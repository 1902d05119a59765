// The stretch of a session's records that the page holds. It has no gaps, and a bound.

const PAGE = 250;
const MOST = 4 * PAGE;

export class Span {
  records = [];
  /** The session's last seq. */
  head = 0;

  constructor(api) {
    this.api = api;
  }

  get first() {
    return this.records[0]?.seq ?? 1;
  }

  get last() {
    return this.records.at(-1)?.seq ?? 0;
  }

  /** Whether one page would reach the head, and push no record out. */
  get canReachHead() {
    return this.head - this.last <= PAGE && this.head - this.first < MOST;
  }

  has(seq) {
    return this.first <= seq && seq <= this.last;
  }

  async around(seq) {
    const last = Math.min(this.head, Math.max(PAGE, seq + PAGE / 2));
    this.records = await this.#read(last - PAGE + 1, last);
  }

  async earlier() {
    this.records = [
      ...(await this.#read(this.first - PAGE, this.first - 1)),
      ...this.records,
    ].slice(0, MOST);
  }

  async later() {
    const read = await this.#read(this.last + 1, Math.min(this.head, this.last + PAGE));
    this.records = [...this.records, ...read].slice(-MOST);
  }

  async catchUp() {
    await (this.head - this.last > PAGE ? this.around(this.head) : this.later());
  }

  /** What cannot be read gets a stand-in, so that the records around it still show. */
  async #read(first, last) {
    const records = [];
    for (let after = Math.max(0, first - 1); after < last; after = records.at(-1).seq) {
      try {
        const { items } = await this.api.get("/records", { after, limit: last - after });
        if (!items.length) throw new Error("The session has been replaced by a shorter one.");
        records.push(...items);
      } catch (error) {
        if (!["journal_damaged", "unsupported_format"].includes(error.type)) throw error;
        records.push({ kind: "unreadable", seq: after + 1, message: error.message });
      }
    }
    return records;
  }
}
