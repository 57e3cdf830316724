// Describes elements, and changes the page to match. What stays the same is left alone, so a redraw keeps the
// focus, the selection and the scroll position.
//
// A string only ever becomes a text node or an attribute's value. Nothing is parsed as markup.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "path"]);
// The user changes these too, so each redraw sets them.
const LIVE_PROPERTIES = new Set(["checked", "indeterminate"]);
// Controls, and the marks that reorder or hide the text around them.
const INVISIBLE =
  /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]|\r(?!\n)/g;

const drawn = new WeakMap();

/** `h("p.note", {title: "…"}, "text", …)`. A `key` keeps an element when its siblings move. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const hasProps = rest[0]?.constructor === Object;
  const { key, ...props } = hasProps ? rest.shift() : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return new Description(tag, key ?? selector, props, rest);
}

class Description {
  constructor(tag, key, props, children) {
    Object.assign(this, { tag, key, props, children });
  }
}

export function draw(parent, ...children) {
  const spare = Map.groupBy(drawn.get(parent) ?? [], (old) => old.name);
  const wanted = children.flat(Infinity).filter((child) => child || child === 0);
  const now = wanted.map((child) => {
    const name = child instanceof Description ? `${child.tag} ${child.key}` : "";
    const old = spare.get(name)?.shift();
    return name ? drawElement(name, child, old) : drawText(String(child), old);
  });
  for (const { node } of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const { node } of now) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  drawn.set(parent, now);
}

function drawText(text, old) {
  const node = old?.node ?? document.createTextNode("");
  if (old?.text !== text) node.data = text.replace(INVISIBLE, madeVisible);
  return { name: "", node, text };
}

function madeVisible(character) {
  const code = character.charCodeAt(0);
  return code < 0x20
    ? String.fromCharCode(0x2400 + code)
    : `‹U+${code.toString(16).toUpperCase().padStart(4, "0")}›`;
}

function drawElement(name, { tag, props, children }, old) {
  const node =
    old?.node ?? (SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag));
  // First, since a list's value can only be one of its options.
  draw(node, children);
  for (const prop of Object.keys({ ...old?.props, ...props })) {
    if (props[prop] !== old?.props[prop] || LIVE_PROPERTIES.has(prop)) set(node, prop, props[prop]);
  }
  return { name, node, props };
}

function set(node, prop, value) {
  if (prop.startsWith("on")) node[prop] = typeof value === "function" ? value : null;
  else if (prop.startsWith("--")) node.style.setProperty(prop, value ?? "");
  else if (prop === "value" || LIVE_PROPERTIES.has(prop)) {
    if (node[prop] !== value) node[prop] = value ?? "";
  } else if (value == null || (value === false && !prop.startsWith("aria-"))) node.removeAttribute(prop);
  else node.setAttribute(prop, value === true && !prop.startsWith("aria-") ? "" : value);
}
