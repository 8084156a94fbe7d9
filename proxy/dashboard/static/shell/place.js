// The reader's place: what is scrolled to and what has the focus, for each entry of the browser's history.

import { $ } from "../dom.js";

const places = new Map();
const HEADING_PX = 160; // so much of a part must be on screen for a change in it to be noticed

history.scrollRestoration = "manual"; // the browser would restore it before the page has loaded

export function currentEntry() {
  if (!history.state) history.replaceState(Math.random(), "");
  return history.state;
}

export function rememberPlace(entry) {
  places.set(entry, { top: scrollY, href: $("main a:focus")?.getAttribute("href") });
}

/** False for an entry that has not been left before. */
export function restorePlace(entry) {
  if (!places.has(entry)) return false;
  const { top, href } = places.get(entry);
  places.delete(entry);
  showChosenRow();
  scrollTo(0, top);
  if (href) $(`main a[href="${CSS.escape(href)}"]`)?.focus({ preventScroll: true });
  return true;
}

export function reveal(selector) {
  showChosenRow();
  const part = selector && $(selector);
  if (!part) return;
  const { top } = part.getBoundingClientRect();
  if (top >= 0 && top < innerHeight - HEADING_PX) return;
  part.scrollIntoView();
  if (!part.contains(document.activeElement)) focus(part);
}

export const focusPage = () => focus($("#token") ?? $("main h1"));

/** A node that moves or goes would drop the focus to the top of the document. */
export function keepingFocus(change) {
  const focused = document.activeElement;
  change();
  if (focused === document.activeElement) return;
  if (focused.isConnected) focus(focused);
  else focusPage();
}

function focus(node) {
  if (node.tabIndex < 0) node.tabIndex = -1;
  node.focus({ preventScroll: true });
}

/** Scrolls a list to its chosen row, and leaves the window where it is. */
function showChosenRow() {
  const row = $(".calls [aria-current]");
  if (!row) return;
  const list = row.closest(".calls");
  const top = row.offsetTop - list.scrollTop;
  if (top < 0 || top + row.offsetHeight > list.clientHeight) list.scrollTop = row.offsetTop - list.clientHeight / 2;
}
