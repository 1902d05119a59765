// Keeps the token for as long as the tab lives, and out of its address.

import { h } from "./dom.js";
import { amend, place } from "./place.js";

const KEY = `token ${location.pathname}`;
const ASK_MS = 250;
const tabs = new BroadcastChannel(KEY);
let wasRefused = false;

export const token = () => sessionStorage.getItem(KEY);

tabs.addEventListener("message", ({ data }) => {
  if (data === null && token()) tabs.postMessage(token());
  if (data && !token() && !wasRefused) {
    sessionStorage.setItem(KEY, data);
    dispatchEvent(new Event("tokenchange"));
  }
});

/** From the address, or from another tab, so that a link can be opened in a new one. */
export async function findToken() {
  if (place().token) {
    sessionStorage.setItem(KEY, place().token);
    amend({ token: null });
  } else if (!token() && !wasRefused) {
    tabs.postMessage(null);
    await new Promise((resolve) => setTimeout(resolve, ASK_MS));
  }
  return token();
}

export function forgetToken() {
  if (!token()) return;
  wasRefused = true;
  sessionStorage.removeItem(KEY);
  dispatchEvent(new Event("tokenchange"));
}

export function signIn() {
  const field = h("input", { type: "password", required: "", pattern: "\\s*[!-~]+\\s*" });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem(KEY, field.value.trim());
    dispatchEvent(new Event("tokenchange"));
  };
  return h(
    "form.sign-in",
    { onsubmit },
    h("h1", "This journal needs its token"),
    h("p", "Open the link that wakeline ui printed, or enter the token of wakeline serve."),
    wasRefused && h("p.bad", { role: "alert" }, "That token was refused."),
    h("label", "Token", field),
    h("button.primary", "Open"),
  );
}
