// Follows a session's events. `EventSource` cannot send the token, so this reads the stream itself.

import { sleep } from "../page/pacing.js";

const RETRY_MS = 1000;

/** A tab that is out of sight lets go, as a browser has only six connections for all of them. */
export async function follow(api, head, hear) {
  while (!api.life.aborted) {
    const connection = new AbortController();
    const { signal } = connection;
    document.addEventListener("visibilitychange", () => connection.abort(), { signal });
    // The summary is asked for all the while, and that is what tells the user of a failure.
    if (!document.hidden) await read(api.until(signal), head(), hear).catch(() => {});
    connection.abort();
    await sleep(RETRY_MS);
  }
}

async function read(api, after, hear) {
  const response = await api.fetch(`/events?after=${after}`);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  hear({ kind: "connected" });
  for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
    rest += chunk.value;
    if (!chunk.value.includes("\n")) continue;
    const frames = rest.split("\n\n");
    rest = frames.pop();
    frames.map(eventOf).filter(Boolean).forEach(hear);
  }
}

/** Of a record, only its seq: the timeline reads those that it has room for. */
function eventOf(frame) {
  const [, seq, kind, data] = /^(?:id: (\d+)\n)?event: (\w+)\ndata: (.*)/s.exec(frame) ?? [];
  return seq ? { kind, seq: Number(seq) } : kind && { kind, ...JSON.parse(data) };
}
