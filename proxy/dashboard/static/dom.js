// Builds the page from nodes. Strings only ever become text, so no user's markup is parsed.

export const $ = (selector) => document.querySelector(selector);

/** An object before the children sets properties. `key` tells a refresh which node is which. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

export const muted = (...text) => el("p.muted", ...text);
export const chip = (text, tone = "muted") => el(`span.chip.${tone}`, text);
export const title = (text, note, control) => el("div.title", el("div", el("h1", text), muted(note)), control);
export const card = (heading, note, ...body) =>
  el("section.card", { key: heading }, el("div", el("h2", heading), note && muted(note)), ...body);
export const callout = (tone, heading, ...text) => el(`div.callout.${tone}`, el("b", heading), el("p", ...text));
export const tile = (label, value, note, tone = "", href) =>
  el(href ? "a.tile" : "div.tile", { key: label, ...(href && { href }) }, muted(label), el(`strong.${tone}`, value), muted(note));

/** Our own wording marks names with backticks. */
export const withCode = (text) => text.split("`").map((piece, index) => (index % 2 ? el("code", piece) : piece));

/** Gives the node that share of its parent's width. */
export function sized(node, share) {
  node.style.width = `${100 * Math.min(1, share || 0)}%`;
  return node;
}

export const meter = (share) => el("span.meter", sized(el("span"), share));

/** Each column is [heading, row => cell, class]. Falsy ones are left out. `identify` gives a row's key. */
export function table(rows, columns, identify) {
  const shown = columns.filter(Boolean);
  const head = el("tr", shown.map(([heading, , kind = ""]) => el(`th.${kind}`, heading)));
  const cell = (row, [heading, read, kind = ""]) => {
    const node = el(`td.${kind}`, read(row));
    node.dataset.label = heading; // a phone shows it in place of the table's head
    return node;
  };
  const line = (row) => el("tr", { key: identify?.(row) }, shown.map((column) => cell(row, column)));
  return el("div.scroll", el("table", el("thead", head), el("tbody", rows.map(line))));
}

export const facts = (pairs) =>
  el("dl", pairs.filter(([, value]) => value).map(([name, value]) => [el("dt", name), el("dd", value)]));
