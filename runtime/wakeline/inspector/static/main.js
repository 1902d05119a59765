// Shows the view that the address names.

import { openList } from "./list/list.js";
import { fill } from "./page/dom.js";
import { place } from "./page/place.js";
import { findToken, signIn } from "./page/token.js";
import { clearTrouble } from "./page/trouble.js";
import { openSession } from "./session/session.js";

const main = document.querySelector("main");
let shown = null;

async function route() {
  if (!(await findToken())) {
    leave();
    fill(main, signIn());
    return main.querySelector("input").focus();
  }
  const now = place();
  if (!shown || shown.session !== now.session) enter(now.session);
  shown.view.go(now);
}

function enter(session) {
  const isFirst = !main.querySelector("h1");
  leave();
  const life = new AbortController();
  const view = session ? openSession(session, life.signal) : openList(life.signal);
  shown = { session, life, view };
  fill(main, view.element);
  if (!isFirst) main.focus();
}

function leave() {
  shown?.life.abort();
  shown = null;
  clearTrouble();
  fill(document.getElementById("trail"));
}

function offerThemes(menu) {
  menu.value = document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
  menu.addEventListener("change", () => {
    localStorage.setItem("theme", (document.documentElement.dataset.theme = menu.value));
  });
}

addEventListener("hashchange", route);
addEventListener("tokenchange", route);
// A link to where we already are changes no address, but should still go there.
main.addEventListener("click", ({ target }) => {
  if (target.closest("a")?.href === location.href) route();
});
offerThemes(document.getElementById("theme"));
route();
