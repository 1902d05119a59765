// The sessions, a page at a time.

import { Api } from "../page/api.js";
import { fill, h, refill } from "../page/dom.js";
import {
  UNKNOWN,
  ago,
  badge,
  costOf,
  inputOf,
  number,
  percent,
  short,
  when,
} from "../page/format.js";
import { watch } from "../page/pacing.js";
import { amend, link, place, seqOf } from "../page/place.js";
import { table } from "../page/table.js";

const PAGE = 50;
const REFRESH_MS = 2000;
const STATUSES = ["waiting", "running", "completed", "failed", "limit", "cancelled", "new"];
const COLUMNS = [
  ["Session", name, "name"],
  ["Status", (session) => [badge(session), waitsFor(session)]],
  ["Agent", (session) => session.agent, "agent wide"],
  ["Records", (session) => number(session.seq), "figure wide"],
  ["Input", ({ usage }) => (usage ? short(inputOf(usage)) : UNKNOWN), "figure wide"],
  ["Cached", cached, "figure wide"],
  ["Own cost", costOf, "figure"],
  ["Updated", (session) => h("time", { title: when(session.updated) }, session.ago), "figure wide"],
];

export function openList(life) {
  const api = new Api("v1/sessions", life);
  const search = h("input", {
    type: "search",
    "aria-label": "Search sessions",
    "aria-keyshortcuts": "/",
  });
  search.placeholder = "Id, agent or first message";
  const options = STATUSES.map((status) => h("option", status));
  const status = h(
    "select",
    { "aria-label": "Status" },
    h("option", { value: "" }, "Any status"),
    options,
  );
  const results = h("div.results", { onkeydown: moveAmongRows });
  const scope = h("p.quiet");

  const refresh = watch(life, REFRESH_MS, async () => {
    const { search, status, parent, before } = place();
    const [asked, roots] = [location.hash, !search && !parent];
    const query = { search, status, parent, roots, before: seqOf(before), limit: PAGE };
    const { items, next } = await api.get("", query);
    const sessions = items.map((session) => ({ ...session, ago: ago(session.updated) }));
    if (asked === location.hash) refill(results, { sessions, next, here: place() }, page);
  });
  const oninput = () => {
    amend({ search: search.value, status: status.value, before: null });
    refresh();
  };
  addEventListener("keydown", (event) => focusOnSlash(event, search), { signal: life });
  document.title = "Sessions · Wakeline";

  const filters = h("search", { oninput }, search, status);
  return {
    element: h("div.list", h("header", h("h1", "Sessions"), filters), scope, results),
    go(to) {
      search.value = to.search ?? "";
      status.value = to.status ?? "";
      fill(
        scope,
        to.parent && [
          "The subagents of ",
          h("a", { href: link({ session: to.parent }) }, to.parent),
        ],
      );
      refresh();
    },
  };
}

function page({ sessions, next, here }) {
  const none = Object.keys(here).length
    ? "No session matches."
    : "This journal has no sessions yet.";
  return [
    sessions.length ? table("Sessions", COLUMNS, sessions) : h("p.empty", { role: "status" }, none),
    h(
      "nav.pages",
      { "aria-label": "Pages" },
      here.before && h("a.button", { href: link({ ...here, before: null }) }, "Newest"),
      next && h("a.button", { href: link({ ...here, before: next }) }, "Older"),
    ),
  ];
}

function name({ id, title, parent }) {
  const href = link({ session: id });
  return h("a", { href }, h("b.mono", id), h("span.quiet", parent && "subagent · ", title));
}

function waitsFor({ pending }) {
  return pending.length > 0 && h("small.quiet", `${pending[0].kind}: ${pending[0].tool}`);
}

function cached({ usage }) {
  return usage && inputOf(usage) ? percent(usage.cache_read / inputOf(usage)) : UNKNOWN;
}

function moveAmongRows(event) {
  const row = event.target.closest("tr");
  const to = { ArrowDown: row?.nextSibling, ArrowUp: row?.previousSibling }[event.key];
  if (!to) return;
  event.preventDefault();
  to.querySelector("a").focus();
}

function focusOnSlash(event, search) {
  if (event.key !== "/" || event.target === search) return;
  event.preventDefault();
  search.focus();
}
