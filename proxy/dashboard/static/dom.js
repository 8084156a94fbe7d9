// Builds the page from nodes. Strings only ever become text, so no user's markup is parsed.

export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export const muted = (...text) => el("p.muted", ...text);
export const chip = (text, tone = "muted") => el(`span.chip.${tone}`, text);
export const title = (text, note, control) => el("div.title", el("div", el("h1", text), muted(note)), control);
export const card = (heading, note, ...body) =>
  el("section.card", el("div", el("h2", heading), note && muted(note)), ...body);
export const tile = (label, value, note, tone = "") =>
  el("div.tile", muted(label), el(`strong.${tone}`, value), muted(note));

/** Our own wording marks names with backticks. */
export const withCode = (text) => text.split("`").map((piece, index) => (index % 2 ? el("code", piece) : piece));

export function meter(share) {
  const fill = el("span");
  fill.style.width = `${100 * Math.min(1, share)}%`;
  return el("span.meter", fill);
}

/** Each column is [heading, row => cell, class]. Falsy ones are left out. */
export function table(rows, columns) {
  const shown = columns.filter(Boolean);
  const head = el("tr", shown.map(([heading, , kind = ""]) => el(`th.${kind}`, heading)));
  const line = (row) => el("tr", shown.map(([, cell, kind = ""]) => el(`td.${kind}`, cell(row))));
  return el("div.scroll", el("table", el("thead", head), el("tbody", rows.map(line))));
}

export const facts = (pairs) =>
  el("dl", pairs.filter(([, value]) => value).flatMap(([name, value]) => [el("dt", name), el("dd", value)]));

export function oneFieldForm(field, action, submit) {
  const input = el("input", field);
  const onsubmit = (event) => {
    event.preventDefault();
    submit(input.value.trim());
  };
  return el("form", { onsubmit }, input, el("button", action));
}
