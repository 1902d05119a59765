// The tabs beside the timeline. Only the one in sight is kept up to date.

import { button, fill, h } from "../page/dom.js";
import { paced } from "../page/pacing.js";
import { amend } from "../page/place.js";
import { CostPanel } from "./cost.js";
import { FamilyPanel } from "./family.js";
import { RequestPanel } from "./request.js";

const TITLES = { request: "Request", cost: "Cost", subagents: "Subagents" };
const NAMES = Object.keys(TITLES);

export class Panels {
  #shown = null;
  #tabs = {};

  constructor(session, onRoot) {
    this.session = session;
    const onFamily = ([root, ...others]) => {
      fill(
        this.#tabs.subagents,
        TITLES.subagents,
        others.length > 0 && h("span.chip", others.length),
      );
      onRoot(root.id);
    };
    this.panels = {
      request: new RequestPanel(session),
      cost: new CostPanel(session),
      subagents: new FamilyPanel(session, onFamily),
    };
    this.refreshFamily = paced(() => this.panels.subagents.refresh());
    this.refreshCost = paced(() => this.panels.cost.refresh());
    const tabs = h(
      "div.tabs",
      { role: "tablist", onkeydown: (event) => this.#key(event) },
      NAMES.map((name) => this.#tab(name)),
    );
    const bodies = NAMES.map((name) => {
      const about = {
        role: "tabpanel",
        tabindex: 0,
        "aria-labelledby": `tab-${name}`,
        id: `panel-${name}`,
      };
      return h("div.panel", about, this.panels[name].element);
    });
    this.element = h("aside.panels", { "aria-label": "Details" }, tabs, bodies);
  }

  go(request, tab) {
    if (request) this.panels.request.show(request);
    this.#open(NAMES.includes(tab) ? tab : request ? "request" : (this.#shown ?? "cost"));
    // Where the page is narrow, it is below the timeline.
    if (request) this.element.scrollIntoView({ block: "nearest" });
  }

  /** The outline has grown. */
  refresh() {
    this.refreshFamily();
    this.panels.request.refresh();
    if (this.#shown === "cost") this.refreshCost();
  }

  /** A subagent may have moved on with no record here. */
  poll() {
    if (this.#shown === "subagents") this.refreshFamily();
  }

  #tab(name) {
    const about = { role: "tab", id: `tab-${name}`, "aria-controls": `panel-${name}` };
    const onclick = () => {
      this.#open(name);
      amend({ tab: name });
    };
    this.#tabs[name] = button(TITLES[name], onclick, about);
    return this.#tabs[name];
  }

  #open(chosen) {
    this.#shown = chosen;
    for (const name of NAMES) {
      this.#tabs[name].ariaSelected = name === chosen;
      this.#tabs[name].tabIndex = name === chosen ? 0 : -1;
      this.panels[name].element.parentElement.hidden = name !== chosen;
    }
    // The reports read the whole session, so the first of them waits until the chart is drawn.
    if (chosen === "cost" && this.session.outline.through) this.refreshCost();
  }

  #key(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const tab = this.#tabs[NAMES.at((NAMES.indexOf(this.#shown) + step) % NAMES.length)];
    tab.focus();
    tab.click();
  }
}
