// The list of conversations, with its filters.

import { conversationLink, link } from "../address.js";
import { get } from "../api.js";
import { chip, el, muted, table, title } from "../dom.js";
import { count, minute } from "../format.js";
import { PERIODS, filters, menu, pageIn, pager } from "../parts/controls.js";
import { CALLS, FAILED, HIT_RATE, LOST, MONEY } from "../parts/figures.js";

const ORDERS = [["", "Last call"], ["cost", "Cost"], ["miss_cost", "Lost to misses"], ["calls", "Calls"]];

export async function conversationsPage({ query }) {
  const { sort, cause, model, failed, hours } = query;
  const page = pageIn(query);
  const { conversations, total, models, causes } = await get("conversations", { sort, cause, model, failed, hours, ...page });
  const menus = filters(
    menu("Sort by", "sort", sort, ORDERS),
    menu("Cause of a miss", "cause", cause, [["", "Any"], ...Object.entries(causes)]),
    menu("Model", "model", model, [["", "Any"], ...models.filter(Boolean).map((name) => [name, name])]),
    menu("Failures", "failed", failed, [["", "Any"], ["true", "With a failed call"]]),
    menu("Active in the last", "hours", hours, [["", "Any time"], ...PERIODS]),
  );
  const none = (cause || model || failed || hours) && ["No conversation matches. ", el("a", { href: link("conversations") }, "Clear the filters")];
  return {
    name: "Conversations",
    reveal: "#list",
    content: [
      title("Conversations", "Each is recognised by its history, so sub-agents and title calls have their own. The figures are lifetime totals."),
      el("section.card", { id: "list" }, menus, conversationTable(conversations, none), pager(page, total)),
    ],
  };
}

export function conversationTable(rows, none) {
  if (!rows.length) return muted(none || "No conversations.");
  const manyTenants = new Set(rows.map((row) => row.tenant)).size > 1;
  const columns = [
    ["Conversation", (row) => el("a.id", { href: conversationLink(row) }, row.conversation)],
    manyTenants && ["Tenant", (row) => el("a", { href: link("", { tenant: row.tenant }), title: row.tenant }, row.tenant), "name"],
    ["Model", (row) => [row.model, " ", row.purpose !== "general" && chip(row.purpose)], "name"],
    ["Last call", (row) => el("span.muted", minute(row.time))],
    CALLS,
    rows.some((row) => row.failed) && FAILED,
    ["Misses", (row) => count(row.misses), "number"],
    HIT_RATE,
    LOST,
    ...MONEY,
  ];
  return table(rows, columns, (row) => `${row.tenant} ${row.conversation}`);
}
