// Asks what a fork is to be called, makes it, and goes there.

import { button, h } from "../page/dom.js";
import { go } from "../page/place.js";
import { load } from "../page/trouble.js";

export function offerFork({ api }, { seq, kind }) {
  const id = h("input", { placeholder: "A new one", maxlength: 512 });
  const agent = h("input", { placeholder: "The same", maxlength: 512 });
  const [submit, outcome] = [h("button.primary", "Fork"), h("div")];
  const onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    await load(outcome, async () => {
      const made = await api.post("/fork", {
        at: seq,
        id: id.value || null,
        agent: agent.value || null,
      });
      go({ session: made.id });
    });
    submit.disabled = false;
  };
  const dialog = h(
    "dialog",
    { "aria-labelledby": "fork-title", onclose: () => dialog.remove() },
    h(
      "form",
      { onsubmit },
      h("h2", { id: "fork-title" }, `Fork at record ${seq}`),
      h(
        "p",
        "A new session gets a copy of the records up to here. It runs nothing until it",
        " is sent a message, and never a call that it inherits.",
      ),
      kind === "input_received" &&
        h(
          "p",
          "This message had not yet entered the context, so you can send the fork",
          " another in its place.",
        ),
      h("label", "Session id", id),
      h("label", "Agent", agent),
      outcome,
      h(
        "footer",
        button("Cancel", () => dialog.close()),
        submit,
      ),
    ),
  );
  document.querySelector("main").appendChild(dialog).showModal();
}
