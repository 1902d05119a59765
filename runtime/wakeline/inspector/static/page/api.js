// Calls the HTTP API, below wherever this page is mounted.

import { forgetToken, token } from "./token.js";

export class Problem extends Error {
  constructor({ type, message }) {
    super(message);
    this.type = type;
  }
}

/** The routes below `root`, for as long as `life` lasts. */
export class Api {
  constructor(root, life) {
    this.root = root;
    this.life = life;
  }

  static ofSession(id, life) {
    return new Api(`v1/sessions/${encodeURIComponent(id)}`, life);
  }

  /** The same routes, until `signal` too. */
  until(signal) {
    return new Api(this.root, AbortSignal.any([this.life, signal]));
  }

  async get(path, query = {}) {
    const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
    return parse(await (await this.fetch(given.size ? `${path}?${given}` : path)).text());
  }

  async post(path, body) {
    const response = await this.fetch(path, { method: "POST", body: JSON.stringify(body) });
    return response.status === 204 ? null : parse(await response.text());
  }

  async fetch(path, options = {}) {
    if (/\/\.\.?$/.test(this.root)) {
      throw new Error("A browser cannot ask for a session named . or ..; use wakeline show.");
    }
    const headers = { authorization: `Bearer ${token()}`, "content-type": "application/json" };
    const sent = { ...options, headers, signal: this.life, cache: "no-store" };
    const response = await fetch(this.root + path, sent).catch(() => {
      this.life.throwIfAborted();
      throw new Problem({ type: "unreachable", message: "The server does not answer." });
    });
    if (response.ok) return response;
    if (response.status === 401) forgetToken();
    const unread = { error: { message: `The server answered with status ${response.status}.` } };
    throw new Problem((await response.json().catch(() => unread)).error);
  }
}

/** An integer past 2^53 keeps its digits, for `JSON.stringify`: it may be an account's number. */
export function parse(text) {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER
      ? JSON.rawJSON(context.source)
      : value,
  );
}
