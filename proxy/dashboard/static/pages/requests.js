// The requests behind one opportunity, cause or failure.

import { callKey, conversationLink, link, ownerIn, requestLink } from "../address.js";
import { get } from "../api.js";
import { callout, chip, el, muted, table, tile, title, withCode } from "../dom.js";
import { capital, count, dollars, moment, percent, short } from "../format.js";
import { filters, menu, pageIn, pager, periods, tabs } from "../parts/controls.js";
import { findingOf, statusChips } from "../parts/findings.js";

const WHERE = ["Where", (row) => (row.changed_settings.length ? el("code", row.changed_settings.join(", ")) : capital(row.place) || "–")];
const COST = ["Cost", (row) => dollars(row.cost), "number"];
const gainColumns = (tokens, money) => [
  WHERE,
  [tokens, (row) => count(row.tokens), "number"],
  COST,
  [money, (row) => el("b", dollars(row.estimated_savings)), "number"],
];
const byMoney = (label) => [["savings", label], ["cost", "Cost"], ["time", "Newest"]];

export async function opportunityPage({ id, query }) {
  const { template, model, hours = "24" } = query;
  const wanted = { ...ownerIn(query), template, model, hours };
  const [{ opportunities: [found] }, list] = await Promise.all([
    get("opportunities", { ...wanted, kind: id, limit: 1 }),
    requestList(`opportunities/${id}`, wanted, query, byMoney("Could save"), gainColumns("More from the cache", "Could save")),
  ]);
  const share = found?.cost && `${percent(found.estimated_savings / found.cost)} of the ${dollars(found.cost)} that they cost`;
  return listPage(found, id, query, found && findingOf(found), list, "warn", found && [
    tile("Could be saved, estimated", dollars(found.estimated_savings), share || "Not priced"),
    tile("Calls", count(found.calls), `On ${found.model}`),
    tile("More from the cache", short(found.tokens), "Input tokens, in all"),
  ]);
}

export async function causePage({ id, query }) {
  const { prevented, hours = "24" } = query;
  const columns = prevented ? [WHERE, COST] : gainColumns("Tokens lost", "Lost");
  const kinds = tabs("Outcome", "prevented", prevented, [[null, "Missed"], ["true", "Prevented"]]);
  const [{ causes }, list] = await Promise.all([
    get("misses", { hours }),
    requestList(`misses/${id}`, { hours, prevented }, query, byMoney("Money lost").slice(prevented ? 1 : 0), columns, kinds),
  ]);
  const found = causes.find((cause) => cause.reason === id);
  return listPage(found, id, query, ["A cause of cache misses: ", el("code", id)], list, "warn", found && [
    tile("Lost, estimated", dollars(found.estimated_cost), "What the misses added to the bill"),
    tile("Misses", count(found.misses), "List their conversations", "", link("conversations", { cause: id, hours, sort: "miss_cost" })),
    tile("Prevented", count(found.prevented), "prefixd kept the prefix intact"),
  ]);
}

export async function failurePage({ id, query }) {
  const { hours = "24" } = query;
  const status = ["Status", (row) => chip(String(row.status || "none"), "bad")];
  const [{ failures }, list] = await Promise.all([
    get("failures", { hours }),
    requestList(`failures/${id}`, { hours }, query, [["time", "Newest"]], [["Upstream", (row) => row.upstream], status]),
  ]);
  const found = failures.find((failure) => failure.kind === id);
  return listPage(found, id, query, found && [`Failed calls: ${count(found.calls)}`, statusChips(found.statuses)], list, "bad");
}

function listPage(found, id, { hours = "24", page }, note, list, tone, tiles) {
  const name = found?.title ?? id;
  const content = [
    el("a.back", { href: link("", { hours }) }, "Overview"),
    title(name, note, periods(hours)),
    found?.advice && callout(tone, "What to change", withCode(found.advice)),
    tiles && el("div.tiles", { key: "tiles" }, tiles),
    list,
  ];
  return { name, content, reveal: page && "#list" };
}

/** The first of `orders` is the default. */
async function requestList(path, wanted, query, orders, columns, control) {
  const [page, sort] = [pageIn(query), orders.find(([name]) => name === query.sort)?.[0] ?? orders[0][0]];
  const { requests, total } = await get(`${path}/requests`, { ...wanted, ...page, sort });
  const all = [
    ["Request", (row) => el("a", { href: requestLink(row) }, moment(row.time))],
    ["Conversation", (row) => (row.conversation ? el("a.id", { href: conversationLink(row, callKey(row)) }, row.conversation) : "–")],
    new Set(requests.map((row) => row.tenant)).size > 1 && ["Tenant", (row) => row.tenant, "name"],
    ["Model", (row) => row.model, "name"],
    ...columns,
  ];
  return el(
    "section.card",
    { id: "list", key: "list" },
    el(
      "div.title",
      el("div", el("h2", "Requests"), muted("The newest 50 of each day are kept. Open one to see what happened to it.")),
      el("div.row", control, orders.length > 1 && filters(menu("Sort by", "sort", sort, orders))),
    ),
    requests.length ? table(requests, all, callKey) : muted("None in this period."),
    pager(page, total),
  );
}
