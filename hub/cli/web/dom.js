// Describing elements, and changing the page to match in place, so that focus, selection and scrolling
// outlast an update. Strings only ever become text nodes.

const SVG = "http://www.w3.org/2000/svg";
const UNSAFE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const drawn = new WeakMap();

export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const own = { ...properties, class: [...classes, properties?.class].filter(Boolean).join(" ") || null };
  return { tag, properties: own, children };
}

export function patch(parent, children) {
  const wanted = children.flat(Infinity).filter((child) => child || child === 0);
  wanted.forEach((child, index) => {
    const node = parent.childNodes[index];
    const next = typeof child === "object" ? element(parent, node, child) : text(node, String(child));
    if (!node) parent.append(next);
    else if (next !== node) node.replaceWith(next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function text(node, value) {
  const safe = value.replace(UNSAFE, spelt);
  if (node?.nodeType !== Node.TEXT_NODE) return document.createTextNode(safe);
  if (node.data !== safe) node.data = safe;
  return node;
}

function spelt(character) {
  const code = character.charCodeAt(0).toString(16);
  return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
}

function element(parent, node, { tag, properties, children }) {
  if (node?.localName !== tag) {
    const isSvg = tag === "svg" || parent.namespaceURI === SVG;
    node = isSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
  }
  const before = drawn.get(node) ?? {};
  const keepsEnd = properties["data-follows"] && node.scrollHeight - node.scrollTop - node.clientHeight < 30;
  patch(node, children);
  for (const name of Object.keys({ ...before, ...properties })) {
    if (properties[name] !== before[name] || name === "value") set(node, name, properties[name]);
  }
  drawn.set(node, properties);
  if (keepsEnd) queueMicrotask(() => (node.scrollTop = node.scrollHeight));
  return node;
}

function set(node, name, value) {
  if (name.startsWith("on")) node[name] = value;
  else if (name === "style") node.style.cssText = value ?? "";
  else if (name === "value") {
    if (node.localName !== "input" || node !== document.activeElement) node.value = value ?? "";
  } else if (value === null || value === undefined || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value);
}
