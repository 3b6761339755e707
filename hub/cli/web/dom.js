// Describing elements, and changing the page to match in place, so that focus, selection and scrolling
// outlast an update. An element with a `key` stays the same element wherever it moves among its siblings;
// others are known by their selector. Strings only ever become text nodes.

const SVG = "http://www.w3.org/2000/svg";
const UNSAFE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const identities = new WeakMap();
const drawn = new WeakMap();

// `after` is called with the element each time that the page has been changed, and with whether it is new.
export function h(selector, { key, after, ...properties } = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  properties.class = [...classes, properties.class].filter(Boolean).join(" ") || null;
  return { tag, kind: `${selector} ${key ?? ""}`, after, properties, children };
}

// For a change that needs nothing from the hub.
export const redraw = () => dispatchEvent(new Event("redraw"));

export function patch(parent, children) {
  const unused = new Map([...parent.childNodes].map((node) => [identities.get(node) ?? node, node]));
  const counts = new Map();
  const nodes = children.flat(Infinity).filter((child) => child || child === 0).map((child) => {
    const kind = child.kind ?? "text";
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    const identity = `${counts.get(kind)} ${kind}`;
    const node = child.tag ? element(parent, unused.get(identity), child) : text(unused.get(identity), String(child));
    unused.delete(identity);
    identities.set(node, identity);
    return node;
  });
  for (const node of unused.values()) node.remove();
  arrange(parent, nodes);
}

// Moving an element takes the focus and the selection out of it, so the others are moved around it.
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || (node.parentNode === parent && isInUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

export const isSelected = (node) => !getSelection().isCollapsed && node.contains(getSelection().anchorNode);
const isInUse = (node) => node.contains(document.activeElement) || isSelected(node);

function text(node, value) {
  const safe = value.replace(UNSAFE, spelt);
  if (!node) return document.createTextNode(safe);
  if (node.data !== safe) node.data = safe;
  return node;
}

function spelt(character) {
  const code = character.charCodeAt(0).toString(16);
  return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
}

function element(parent, node, { tag, after, properties, children }) {
  const isNew = !node;
  node ??= tag === "svg" || parent.namespaceURI === SVG ? document.createElementNS(SVG, tag) : document.createElement(tag);
  const before = drawn.get(node) ?? {};
  patch(node, children);
  for (const name of Object.keys({ ...before, ...properties })) {
    if (properties[name] !== before[name] || name === "value") set(node, name, properties[name]);
  }
  drawn.set(node, properties);
  if (after) queueMicrotask(() => after(node, isNew));
  return node;
}

function set(node, name, value) {
  if (name.startsWith("on")) node[name] = value;
  else if (name === "style") node.style.cssText = value || "";
  else if (name === "value") {
    const isBeingTyped = node.localName === "input" && node === document.activeElement;
    // Even writing the same value would disturb a list of options that is open.
    if (!isBeingTyped && node.value !== (value ?? "")) node.value = value ?? "";
  } else if (value === null || value === undefined || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value);
}
