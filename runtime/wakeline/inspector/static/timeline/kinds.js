// Puts each kind of record into words. A field that has its default may be absent.

import { parse } from "../page/api.js";
import { h } from "../page/dom.js";
import { count, duration, number, pretty, sums, words } from "../page/format.js";
import { link } from "../page/place.js";
import { disclosure, folded } from "../page/unfolding.js";
import { attachment, wholeResult } from "./blobs.js";

const INLINE_CHARS = 140;

const prose = (text, lines = 14) => text.trim() && folded("div.prose", text, lines);
const code = (text, lines = 3) => text.trim() && folded("pre", text, lines);
const aside = (label, tone, ...body) => ({ label, tone: `minor.${tone}`, body });
const at = ({ id }, seq, text = seq) => h("a", { href: link({ session: id, at: seq }) }, text);
const session = (id, text = id) => h("a", { href: link({ session: id }) }, text);
const said = (text) => text && [": ", folded("span.prose", text, 4)];

const KINDS = {
  input_received: ({ text, source = "user", lane, media = [] }, { api }) => ({
    label: source !== "user" ? "input" : lane === "next_step" ? "steer" : "user",
    tone: "input",
    body: [
      source !== "user" && h("div.quiet", `from ${source}`),
      prose(text),
      media.map((m) => attachment(m, api)),
    ],
  }),
  model_returned: ({ parts, stop, purpose }) =>
    purpose === "summary"
      ? aside(
          "summary",
          "",
          disclosure("The model wrote a summary", () => parts.map(part)),
        )
      : {
          label: "model",
          tone: "reply",
          body: [parts.map(part), stop && h("div.warn", `It stopped early: ${stop}`)],
        },
  tool_returned: (
    { call, text, error, whole, media = [], traceback, seconds, pinned },
    { api },
  ) => ({
    label: error ? "error" : "result",
    tone: error ? "result.bad" : "result",
    body: [
      h(
        "div.about",
        h("span.tool", `call ${call}`),
        seconds > 0 && h("span", duration(seconds)),
        pinned && h("span", "pinned"),
      ),
      code(text),
      whole && wholeResult(whole, api),
      media.map((m) => attachment(m, api)),
      traceback && disclosure("Traceback", () => code(traceback, 60)),
    ],
  }),
  summarized: compaction,
  dropped: compaction,
  model_failed: ({ fault, status, message }) =>
    aside("failed", "bad", fault, status && ` (${status})`, said(message)),
  model_switched: ({ model, reason }) => aside("switch", "warn", `to ${model}`, said(reason)),
  reasoning_dropped: ({ reason }) =>
    aside("runtime", "warn", "dropped earlier reasoning", said(reason)),
  media_dropped: ({ reason }) => aside("runtime", "warn", "left out attachments", said(reason)),
  prompted: ({ text }) => aside("runtime", "warn", prose(text)),
  breaker_changed: ({ actor, breaker }) =>
    aside(
      "breaker",
      "bad",
      `${actor} is ${breaker.until ? "open" : "closed"}`,
      said(breaker.cause),
    ),
  call_checked: (record) =>
    aside(
      "hook",
      "",
      `checked call ${record.call}`,
      record.arguments && [" and changed it to", listed(record.arguments)],
    ),
  decision_requested: ({ need, tool, arguments: given, payload }) =>
    aside(
      "asks",
      "warn",
      `${need} for `,
      h("b.mono", tool),
      payload !== undefined && code(plain(payload)),
      disclosure("Arguments", () => listed(given)),
    ),
  decided: ({ request, decision, by, text }, here) =>
    aside(
      "decided",
      "warn",
      at(here, request, `item ${request}`),
      ` ${words(decision)}`,
      by && ` by ${by}`,
      said(text),
    ),
  child_started: (record) =>
    aside("subagent", "", session(record.session, record.agent), " has the task"),
  session_opened: ({ agent, context }) =>
    aside("opened", "", `for agent ${agent}`, context && listed(context)),
  agent_defined: ({ definition }) =>
    aside("agent", "", folded("span.prose", defined(definition), 2)),
  input_refused: ({ id, reason }) => aside("refused", "bad", `message ${id}`, said(reason)),
  input_held: ({ id, reason }) => aside("held", "bad", `message ${id}`, said(reason)),
  retry_requested: () => aside("retry", "", "going on, with no new input"),
  cancel_requested: () => aside("cancel", "warn", "requested"),
  run_ended: ({ outcome, reason, tally = {} }) =>
    aside(
      "ended",
      `end.${outcome}`,
      h("b", outcome),
      said(reason),
      h("span.quiet", ` · ${spent(tally)}`),
    ),
  forked: ({ parent }) =>
    aside("forked", "turn", "The records above are a copy from ", session(parent)),
  hidden: ({ item }, here) =>
    aside(
      "hidden",
      "warn",
      "The model now sees a placeholder for ",
      at(here, item, `record ${item}`),
    ),
  summary_rejected: ({ reason }) =>
    aside("compact", "warn", "The summary was rejected", said(reason)),
  compaction_declined: ({ reason, detail }) =>
    aside("compact", "", "declined", said(detail ?? reason)),
  note: ({ by, data }) => aside("note", "", by, code(plain(data))),
  unreadable: ({ message }) => aside("damage", "bad", message),
};

// Each kind of record is either in KINDS or here. A test holds the two to that.
const BOOKKEEPING = new Set([
  "run_started",
  "steered",
  "run_waiting",
  "model_called",
  "tool_started",
  "child_ended",
  "rent",
  "shape",
  "compaction_requested",
  "compaction_ready",
]);

/** Whether a record tells a reader nothing that those around it do not. */
export function isBookkeeping(record) {
  if (record.kind === "call_checked") return !record.arguments;
  if (record.kind === "breaker_changed") return !record.breaker.until;
  return BOOKKEEPING.has(record.kind);
}

export function describe(record, session) {
  if (record.kind in KINDS) return KINDS[record.kind](record, session);
  const { kind, seq, time, ...fields } = record;
  return aside("record", "", h("b.mono", kind), code(JSON.stringify(fields), 1));
}

function compaction({ kind, cut, author, summary, trigger, before, after }, here) {
  return {
    label: "compact",
    tone: "turn",
    body: [
      h(
        "div",
        h("b", `${number(before)} → ${number(after)} tokens`),
        ": records ",
        at(here, cut.first),
        " to ",
        at(here, cut.last),
        " left the context",
      ),
      h("div.about", h("span", `${kind} by ${author}`), h("span", `trigger: ${trigger}`)),
      summary && disclosure("Summary", () => prose(summary, 200)),
    ],
  };
}

function part({ type, text, name, arguments: given, block }) {
  if (type === "text") return prose(text);
  if (type === "call") return h("div.call", h("b.mono", name), " ", written(given));
  const thought =
    block.thinking ?? block.reasoning_content ?? block.reasoning ?? block.summary?.[0]?.text;
  return (
    typeof thought === "string" && thought && disclosure("Reasoning", () => prose(thought, 60))
  );
}

/** Arguments as a model wrote them, which may not be JSON. */
function written(text) {
  if (text.length <= INLINE_CHARS) return h("code", text);
  try {
    const value = parse(text);
    if (value?.constructor === Object) return listed(value);
  } catch {
    // They show as they were written.
  }
  return code(text);
}

function listed(fields) {
  return h(
    "dl.arguments",
    Object.entries(fields).map(([name, value]) => [h("dt", name), h("dd", code(plain(value)))]),
  );
}

const plain = (value) => (typeof value === "string" ? value : pretty(value));

function defined({ targets, surfaces = [] }) {
  const tools = surfaces
    .filter(({ name }) => name.startsWith("tool:"))
    .map(({ name }) => name.slice(5));
  const models = targets.map(({ provider, model }) => `${provider}:${model}`);
  return `${models.join(", then ")}; tools: ${tools.join(", ") || "none"}`;
}

function spent({ attempts = 0, costs = [], priced = 0 }) {
  return count(attempts, "request") + (costs.length ? `, ${sums(costs, priced < attempts)}` : "");
}
