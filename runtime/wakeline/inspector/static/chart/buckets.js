// Shares requests out among as many bars as there is room for.

import { inputOf } from "../page/format.js";

export const SERIES = [
  ["cache_read", "cache read"],
  ["cache_write", "cache write"],
  ["fresh_input", "fresh"],
  ["estimated", "not counted"],
];

/** The requests from index `from` up to `to`, in at most `room` buckets. */
export function bucketsOf(outline, from, to, room) {
  const size = Math.max(1, Math.ceil((to - from) / room));
  const buckets = [];
  for (let start = from; start < to; start += size) {
    buckets.push(bucketOf(outline.requests.slice(start, Math.min(to, start + size)), start));
  }
  for (const { seq } of outline.compactions) {
    const index = Math.min(outline.indexFrom(seq), outline.requests.length - 1);
    if (from <= index && index < to) buckets[Math.floor((index - from) / size)].compactions++;
  }
  return { buckets, size };
}

/** As tall as its largest request, and divided as all its tokens were. */
function bucketOf(requests, start) {
  const tokens = { cache_read: 0, cache_write: 0, fresh_input: 0, estimated: 0 };
  for (const request of requests) {
    for (const name in tokens) tokens[name] += request[name] ?? 0;
    if (!inputOf(request)) tokens.estimated += request.context;
  }
  const misses = requests.filter((request) => request.miss);
  const largest = most(requests, (request) => request.context);
  // What a click opens: the worst miss is what someone is looking for.
  const chosen = most(misses, (request) => request.miss.tokens) ?? largest;
  return {
    start,
    requests,
    tokens,
    peak: largest.context,
    misses: misses.length,
    compactions: 0,
    chosen,
  };
}

function most(items, measure) {
  return items.reduce((best, item) => (measure(item) > measure(best) ? item : best), items[0]);
}
