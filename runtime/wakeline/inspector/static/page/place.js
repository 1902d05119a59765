// Where the user is. All of it is in the address's fragment, which no server sees.

export function place() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export function link(to) {
  return `#${new URLSearchParams(Object.entries(to).filter(([, value]) => value))}`;
}

export function go(to) {
  if (link(to) === location.hash) dispatchEvent(new Event("hashchange"));
  else location.hash = link(to);
}

/** Has the address follow what the view already shows, with no new step in the history. */
export function amend(changes) {
  history.replaceState(null, "", link({ ...place(), ...changes }));
}

/** A seq from an address, which anyone may have typed. */
export function seqOf(text) {
  return /^[1-9]\d{0,14}$/.test(text) ? Number(text) : null;
}
