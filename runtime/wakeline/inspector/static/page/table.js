// A table from its columns, each `[title, cell of a row, class]`.

import { h } from "./dom.js";

export function table(label, columns, rows) {
  const heads = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const cells = (row) => columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)));
  return h(
    "table",
    { "aria-label": label },
    h("thead", h("tr", heads)),
    h(
      "tbody",
      rows.map((row) => h("tr", cells(row))),
    ),
  );
}
