// What a record keeps as a blob. It is fetched only on demand.

import { Api } from "../page/api.js";
import { button, h } from "../page/dom.js";
import { bytes } from "../page/format.js";
import { save } from "../page/saving.js";
import { load, showTrouble } from "../page/trouble.js";
import { disclosure, folded } from "../page/unfolding.js";

// None of these can hold a script, should someone open the picture in a tab of its own.
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

const fetchBlob = (digest, { life }) =>
  new Api("v1/blobs/", life).fetch(encodeURIComponent(digest));

export function wholeResult(digest, api) {
  return fetched("The whole result, of which the model saw the above", async () =>
    folded("pre", await (await fetchBlob(digest, api)).text(), 200),
  );
}

export function attachment({ blob, media_type: type, name = "attachment", size }, api) {
  const title = `${name} (${type}, ${bytes(size)})`;
  if (!PICTURES.includes(type)) {
    const onclick = () =>
      fetchBlob(blob, api)
        .then((response) => save(response, name))
        .catch(showTrouble);
    return h("div", button(`Save ${title}`, onclick, { class: "plain" }));
  }
  return fetched(title, async () => {
    const src = URL.createObjectURL(
      new Blob([await (await fetchBlob(blob, api)).blob()], { type }),
    );
    api.life.addEventListener("abort", () => URL.revokeObjectURL(src));
    return h("img", { src, alt: name });
  });
}

function fetched(summary, work) {
  return disclosure(summary, () => {
    const slot = h("div", h("span.quiet", "Loading…"));
    load(slot, work);
    return slot;
  });
}
