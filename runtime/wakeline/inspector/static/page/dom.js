// Makes elements. A string only ever becomes text, with its control characters spelled out.

// Controls but for tab and line feed, the Unicode line separators, and the bidi controls.
const ACTIVE = /([\0-\b\v-\x1f\x7f-\x9f\u2028\u2029\p{Bidi_Control}]+)/u;
// Those, and all else that shows as nothing or passes for a space.
const UNSEEN = /((?:(?![\t\n ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+)/u;

/** `h("a.quiet", {href}, "text", child)`. The attributes may be left out. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, content);
}

export function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, content);
}

export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

export function fill(element, ...children) {
  element.replaceChildren(nodes(children));
  return element;
}

const filledFrom = new WeakMap();

/** `fill`, unless `data` is as it was: what has not changed keeps its focus and its selection. */
export function refill(element, data, render) {
  const json = JSON.stringify(data);
  if (filledFrom.get(element) === json) return element;
  filledFrom.set(element, json);
  const focused = element.contains(document.activeElement) && document.activeElement.href;
  fill(element, render(data));
  if (focused) [...element.querySelectorAll("a")].find((a) => a.href === focused)?.focus();
  return element;
}

/** For text that someone is to decide on: no character of it is out of sight. */
export function exactly(text) {
  return spell(text, UNSEEN);
}

function build(element, classes, content) {
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.classList.add(...classes.filter(Boolean));
  return fill(element, content);
}

function nodes(children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) fragment.append(child);
    else if (child || child === 0)
      fragment.append(spell(`${child}`.replaceAll("\r\n", "\n"), ACTIVE));
  }
  return fragment;
}

function spell(text, pattern) {
  const fragment = new DocumentFragment();
  text.split(pattern).forEach((piece, index) => {
    if (piece)
      fragment.append(index % 2 ? h("mark.escape", [...piece].map(escaped).join("")) : piece);
  });
  return fragment;
}

function escaped(character) {
  const hex = character.codePointAt(0).toString(16);
  return hex.length > 4 ? `\\u{${hex}}` : `\\u${hex.padStart(4, "0")}`;
}
