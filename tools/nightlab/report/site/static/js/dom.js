// Building the page. A string only ever becomes a text node, so no agent's words can be markup.

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

export const el = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const quiet = (...children) => el("p", { class: "quiet" }, children);

export const badge = (label, tone = label) =>
  el("span", { class: "badge", "data-tone": tone }, label);

/** A button that sets one of the reader's choices. */
export const choice = (name, value, label, pressed) =>
  el("button", { name, value, "aria-pressed": pressed }, label);

/** On a phone each row becomes a block, in which a cell is labelled by its column. */
export function table(columns, rows) {
  const cell = (content, at) => el("td", { "data-column": columns[at] }, content);
  return el("table", {},
    el("thead", {}, el("tr", {}, columns.map((name) => el("th", { scope: "col" }, name)))),
    el("tbody", {}, rows.map((row) => el("tr", {}, row.map(cell)))));
}

/** Replace a node's content, but only if it differs, and keep the focus on its button. */
export function fill(node, content) {
  const fresh = build(node.cloneNode(), {}, [content]);
  if (fresh.isEqualNode(node)) return;
  const { name, value } = node.contains(document.activeElement) ? document.activeElement : {};
  node.replaceChildren(...fresh.childNodes);
  const buttons = [...node.querySelectorAll("button")];
  buttons.find((each) => each.name === name && each.value === value)?.focus({ preventScroll: true });
}
