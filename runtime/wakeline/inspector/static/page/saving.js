// Hands bytes to the user as a file. They get no type that a browser would open as a page.

import { h } from "./dom.js";

const KEEP_MS = 60_000;

export async function save(response, name) {
  const href = URL.createObjectURL(
    new Blob([await response.blob()], { type: "application/octet-stream" }),
  );
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_MS);
}
