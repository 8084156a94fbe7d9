// Loads the page that the address names, and keeps it current.
// A page is a function of the address and the proxy's status. It gives { name, content, reveal }, where
// `reveal` selects the part that a change of the query is about.

import { here, link } from "./address.js";
import { cancelReads, get } from "./api.js";
import { drawCharts } from "./charts.js";
import { $, el, muted, withCode } from "./dom.js";
import { clock } from "./format.js";
import { checkpointPage } from "./pages/checkpoint.js";
import { conversationPage } from "./pages/conversation.js";
import { conversationsPage } from "./pages/conversations.js";
import { memoryPage } from "./pages/memory.js";
import { overviewPage } from "./pages/overview.js";
import { requestPage } from "./pages/request.js";
import { causePage, failurePage, opportunityPage } from "./pages/requests.js";
import { searchPage } from "./pages/search.js";
import { signInPage } from "./pages/sign-in.js";
import { tenantsPage } from "./pages/tenants.js";
import { showHeader } from "./shell/header.js";
import { patch } from "./shell/patch.js";
import { currentEntry, focusPage, keepingFocus, rememberPlace, restorePlace, reveal } from "./shell/place.js";
import "./shell/theme.js";

const REFRESH_MS = 10_000;
const SLOW_MS = 5_000;
const PAGES = new Map(Object.entries({
  opportunity: opportunityPage,
  cause: causePage,
  failure: failurePage,
  request: requestPage,
  search: searchPage,
  conversations: conversationsPage,
  conversation: conversationPage,
  checkpoint: checkpointPage,
  tenants: tenantsPage,
  memory: memoryPage,
}));

let shown = {};
let newest = 0;
let timer;

async function load() {
  const turn = ++newest;
  const entry = currentEntry();
  const place = { ...here(), entry };
  const isRefresh = entry === shown.entry && shown.time !== undefined;
  cancelReads();
  document.body.dataset.loading = isRefresh ? "refresh" : "page";
  wait(SLOW_MS, () => warn("prefixd is not answering. Still waiting."));
  let status, page, problem;
  try {
    status = await get("status");
    page = await (PAGES.get(place.page) ?? overviewPage)(place, status);
  } catch (error) {
    problem = error;
  }
  if (turn !== newest) return;
  delete document.body.dataset.loading;
  wait(REFRESH_MS, refresh);
  if (problem?.status === 401) {
    clearTimeout(timer);
    showHeader(place, null);
    show(signInPage(problem), { entry, key: "sign-in" });
  } else if (problem && isRefresh) {
    warn(problem.message);
  } else if (problem || page) {
    if (status) showHeader(place, status);
    if (problem) show(errorPage(problem), { entry, key: "error" });
    else show(page, { entry, key: `${place.page}/${place.id}`, time: Date.now() / 1000 });
  }
}

function show({ name, content, reveal: part }, view) {
  const [main, nodes] = [$("main"), content.filter(Boolean)];
  const [isSamePage, isSameEntry] = [view.key === shown.key, view.entry === shown.entry];
  if (!isSameEntry) rememberPlace(shown.entry);
  if (isSamePage) keepingFocus(() => patch(main, nodes));
  else main.replaceChildren(...nodes);
  drawCharts();
  document.title = `${name} · prefixd`;
  $("#notice").hidden = true;
  const isFirst = !shown.key;
  shown = view;
  if (isSamePage && isSameEntry) return;
  for (const form of main.querySelectorAll("form")) form.reset();
  if (!isSamePage) {
    scrollTo(0, 0);
    if (!isFirst || $("#token")) focusPage();
  }
  if (!restorePlace(view.entry)) reveal(part);
}

function warn(reason) {
  const age = shown.time ? `These figures are not current: they are from ${clock(shown.time)}. ` : "";
  const notice = $("#notice");
  if (notice.textContent !== age + reason) notice.textContent = age + reason; // or it would be read out again
  notice.hidden = false;
}

function errorPage({ status, message }) {
  const name = status === 404 ? "Not on record" : "This page could not be loaded";
  const back = el("a", { href: link("", { tenant: null }) }, "Go to the overview");
  return { name, content: [el("section.card.narrow", el("h1", name), muted(withCode(message)), el("p", back))] };
}

function wait(delay, then) {
  clearTimeout(timer);
  timer = setTimeout(then, delay);
}

const refresh = () => document.hidden || document.body.dataset.loading || load();

addEventListener("hashchange", load);
addEventListener("outdated", load); // sent after signing in or out, and after an edit
document.addEventListener("visibilitychange", refresh);
load();
