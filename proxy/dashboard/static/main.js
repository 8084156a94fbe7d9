import { ApiError, here, link } from "./api.js";
import { drawCharts } from "./charts.js";
import { checkpointPage } from "./checkpoint.js";
import { conversationPage } from "./conversation.js";
import { conversationsPage } from "./conversations.js";
import { el, muted, oneFieldForm, withCode } from "./dom.js";
import { memoryPage } from "./memory.js";
import { overviewPage } from "./overview.js";

const REFRESH_MS = 10_000;
const PAGES = {
  "": overviewPage,
  conversations: conversationsPage,
  conversation: conversationPage,
  checkpoint: checkpointPage,
  memory: memoryPage,
};
const $ = (selector) => document.querySelector(selector);
const scrollers = () => [...document.querySelectorAll(".scroll")];
let newest = 0;
let shown;

async function render({ refresh = false } = {}) {
  const turn = ++newest;
  const place = here();
  let content, notice;
  try {
    content = await (PAGES[place.page] ?? overviewPage)(place);
  } catch (error) {
    if (error.status === 401) content = [signIn(error)];
    else if (refresh) notice = `These figures are not current: ${describe(error)}`;
    else content = [el("section.card.narrow", el("h2", "This page could not be loaded"), muted(describe(error)))];
  }
  if (turn !== newest) return;
  Object.assign($("#notice"), { hidden: !notice, textContent: notice ?? "" });
  if (content) show(content, place);
}

function show(content, { page, id, query }) {
  const same = shown === `${page}/${id}`;
  const offsets = same ? scrollers().map((box) => [box.scrollLeft, box.scrollTop]) : [];
  shown = `${page}/${id}`;
  $("main").replaceChildren(...content.filter(Boolean));
  drawCharts();
  scrollers().forEach((box, index) => box.scrollTo(...(offsets[index] ?? [0, 0])));
  if (!same) scrollTo(0, 0);
  for (const tab of document.querySelectorAll("nav a")) {
    const target = tab.hash.slice(2).split("?")[0];
    tab.href = link(target);
    tab.ariaCurrent = [page, `${page}s`].includes(target) ? "page" : null;
  }
  Object.assign($("#tenant"), { hidden: !query.tenant, textContent: `tenant ${query.tenant} ×` });
}

const describe = (error) => (error instanceof ApiError ? error.message : `${error.message}. Is prefixd running?`);

function signIn(error) {
  const refused = sessionStorage.getItem("token") !== null;
  sessionStorage.removeItem("token");
  const field = {
    type: "password", autocomplete: "off", ariaLabel: "Token", required: true, pattern: "[ -~]+", autofocus: true,
  };
  return el(
    "section.card.narrow",
    el("h2", "Enter a token"),
    el("p", "Use the read token, the admin token or a proxy key. It is kept until this tab closes."),
    oneFieldForm(field, "Open", (token) => {
      sessionStorage.setItem("token", token);
      render();
    }),
    refused && el("p.bad", { role: "alert" }, "That token was refused. ", withCode(error.message)),
  );
}

function applyTheme() {
  const theme = localStorage.getItem("theme") ?? (systemDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  $("#theme").textContent = theme === "dark" ? "Light theme" : "Dark theme";
  drawCharts();
}

/** A refresh would take away what the reader is typing, selecting or reading. */
const isBusy = () =>
  document.hidden ||
  !getSelection().isCollapsed ||
  $("main :focus-visible, main input[type=password], main details[open], main canvas:hover");

const systemDark = matchMedia("(prefers-color-scheme: dark)");
systemDark.addEventListener("change", applyTheme);
$("#theme").addEventListener("click", () => {
  localStorage.setItem("theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
});
addEventListener("hashchange", () => render());
setInterval(() => isBusy() || render({ refresh: true }), REFRESH_MS);
applyTheme();
render();
