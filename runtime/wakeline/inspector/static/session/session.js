// One session: puts its parts together, and keeps them up to date.

import { Chart } from "../chart/chart.js";
import { Api } from "../page/api.js";
import { h } from "../page/dom.js";
import { paced, watch } from "../page/pacing.js";
import { go, seqOf } from "../page/place.js";
import { Panels } from "../panels/panels.js";
import { Timeline } from "../timeline/timeline.js";
import { Decisions } from "./decisions.js";
import { follow } from "./events.js";
import { Heading } from "./heading.js";
import { Outline } from "./outline.js";

// An owner's death, an expiry and unread mail make no record, so they are looked for this often.
const REFRESH_MS = 2000;

export function openSession(id, life) {
  const api = Api.ofSession(id, life);
  const outline = new Outline(api);
  const heading = new Heading(id);
  const chart = new Chart(outline, (request) => go({ session: id, request }));
  const timeline = new Timeline({ id, api, outline });
  const decisions = new Decisions(api, () => refresh());
  const panels = new Panels({ id, api, outline }, (root) => decisions.setRoot(root));
  const left = h("div.story", timeline.element, decisions.element);
  const element = h(
    "div.session",
    { hidden: "" },
    heading.element,
    chart.element,
    left,
    panels.element,
  );
  let first = null;
  let target = {};

  const readOutline = paced(async () => {
    try {
      for (let more = true; more;) {
        more = await outline.readOn();
        chart.draw();
        timeline.annotate();
      }
    } catch (error) {
      chart.fail(error);
    }
    panels.refresh();
  });

  const refresh = watch(life, REFRESH_MS, async () => {
    const summary = await api.get("");
    const inbox = summary.queued ? (await api.get("/inbox")).items : [];
    if (first && first.number !== summary.number) return location.reload(); // another has its id
    heading.show(summary);
    decisions.show(summary, inbox);
    timeline.advance(summary.seq);
    if (!first) await begin(summary);
    if (summary.seq > outline.through) readOutline();
    else panels.poll();
  });

  async function begin(summary) {
    first = summary;
    element.hidden = false;
    await show(target);
    follow(
      api,
      () => timeline.head,
      (event) => {
        timeline.hear(event);
        if (event.seq) refresh();
      },
    );
  }

  function show({ at, request, tab }) {
    chart.select(seqOf(request));
    panels.go(seqOf(request), tab);
    return timeline.go(seqOf(at), seqOf(request));
  }

  return { element, go: (to) => (first ? show(to) : (target = to)) };
}
