// Tabs, menus and paging. Each keeps its state in the address, so that Back and a copied link work.

import { changed } from "../address.js";
import { el, muted } from "../dom.js";
import { count } from "../format.js";

export const PAGE_SIZE = 50;
export const PERIODS = [["1", "1 hour"], ["6", "6 hours"], ["24", "24 hours"], ["168", "7 days"]];

/** Each choice is [value, label]. A value of null leaves the name out of the address. */
export function tabs(label, name, current, choices) {
  const tab = ([value, text]) =>
    el("a", { href: changed({ [name]: value }), ariaCurrent: value === (current ?? null) ? "true" : null }, text);
  return el("nav.tabs", { ariaLabel: label }, choices.map(tab));
}

export const periods = (hours) => tabs("Period", "hours", hours, PERIODS);

/** The first choice is the default. One that only the address knows is shown too. */
export function menu(label, name, current, choices) {
  const all = !current || choices.some(([value]) => value === current) ? choices : [...choices, [current, current]];
  const option = ([value, text]) => el("option", { key: value, value, defaultSelected: value === current }, text);
  const onchange = ({ target }) => location.assign(changed({ [name]: target.value || null }));
  return el("label", el("span", label), el("select", { ariaLabel: label, onchange }, all.map(option)));
}

export const filters = (...menus) => el("form.filters", menus);

export const pageIn = (query) => ({ offset: (Math.max(1, parseInt(query.page) || 1) - 1) * PAGE_SIZE, limit: PAGE_SIZE });

export function pager({ offset }, total) {
  if (!offset && total <= PAGE_SIZE) return null;
  const [page, last] = [offset / PAGE_SIZE + 1, Math.max(1, Math.ceil(total / PAGE_SIZE))];
  const range = offset < total ? `${count(offset + 1)}–${count(Math.min(offset + PAGE_SIZE, total))}` : "None";
  return el(
    "nav.pager",
    { ariaLabel: "Pages of the list" },
    muted(`${range} of ${count(total)}`),
    step("Previous", page > 1 && changed({ page: Math.min(page - 1, last) })),
    step("Next", page < last && changed({ page: page + 1 })),
  );
}

/** With nowhere to go it stays, disabled, so that it keeps the focus. */
export const step = (text, href) =>
  el("a.button", href ? { href } : { role: "link", ariaDisabled: "true", tabIndex: -1 }, text);

export function oneFieldForm(field, action, submit) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(event.target.elements[0].value.trim(), event.target);
  };
  return el("form.row", { onsubmit }, el("input", field), el("button", action));
}
