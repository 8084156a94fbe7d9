// The bar at the top: the pages, the search box, and who is signed in.

import { changed, link } from "../address.js";
import { token } from "../api.js";
import { $, el } from "../dom.js";
import { patch } from "./patch.js";
import { focusPage } from "./place.js";

const SECTIONS = new Map([
  ...["conversations", "conversation", "request", "checkpoint", "search"].map((page) => [page, "conversations"]),
  ["tenants", "tenants"],
  ["memory", "memory"],
]);

/** Without a `status`, nobody is signed in. */
export function showHeader({ page, query }, status) {
  const viewer = status?.viewer;
  $("header nav").hidden = $("#search").hidden = !viewer;
  $("#sign-out").hidden = !viewer || !token.get();
  patch($("#viewer"), viewer ? nameViewer(viewer) : []);
  for (const tab of document.querySelectorAll("header nav a")) {
    const section = tab.hash.slice(2).split("?")[0];
    tab.href = link(section, section === "tenants" ? { tenant: null } : {});
    tab.ariaCurrent = section === (SECTIONS.get(page) ?? "") ? "page" : null;
    tab.hidden = section === "tenants" && Boolean(viewer?.tenant);
  }
  $("#scope").hidden = !viewer || !query.tenant;
  patch($("#scope"), [
    el("span", "Showing only the tenant ", el("b", query.tenant), "."),
    el("a", { href: changed({ tenant: null }) }, "Show all"),
  ]);
}

function nameViewer({ tenant, admin }) {
  if (!token.get()) return [el("b", { title: "On loopback, with no token configured, everyone is an admin." }, "Local admin")];
  return [el("span.muted.wide", "Signed in as "), el("b", tenant ? `tenant ${tenant}` : admin ? "admin" : "reader")];
}

$("#search").onsubmit = (event) => {
  event.preventDefault();
  location.assign(link("search", { q: event.target.elements.q.value.trim() }));
};

$("#sign-out").onclick = () => {
  token.forget();
  history.replaceState(null, "", "#/");
  location.reload(); // so that nothing stays on screen, even if the proxy is down
};

$("#skip").onclick = focusPage;

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  $("#search input").focus();
  $("#search input").select();
});
