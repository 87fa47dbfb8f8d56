// Builds elements, and updates them in place. A string only ever becomes a text node or an attribute's value.

const HANDLERS = [
  "onclick",
  "oninput",
  "onchange",
  "onsubmit",
  "onkeydown",
  "onpointerdown",
  "onpointermove",
  "onpointerleave",
  "onblur",
];

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

function fill(element, classes, children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    // The policy forbids a style attribute, but not this way to it.
    else if (name === "style") Object.assign(element.style, value);
    else if (value || value === 0) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  for (const node of nodes(children)) element.append(node);
  return element;
}

// h("a.button", {href}, "text", child, [more]). The attributes may be left out, and so may any child that is false.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  // Whether a <details> is open is the reader's choice.
  for (const { name } of [...old.attributes])
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  render(old, [...fresh.childNodes]);
}

// Makes `parent` hold these children, keeping the nodes that it can, and with them the focus and the selection.
export function render(parent, ...children) {
  const before = [...parent.childNodes];
  const after = nodes(children);
  after.forEach((node, index) => {
    if (before[index]) morph(before[index], node);
    else parent.append(node);
  });
  for (const node of before.slice(after.length)) node.remove();
}

export function setTitle(text) {
  document.title = `${text} · accelfarm`;
}

export function save(name, blobs) {
  const href = URL.createObjectURL(new Blob(blobs, { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
