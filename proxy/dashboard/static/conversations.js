import { get, link } from "./api.js";
import { card, chip, el, muted, table, title } from "./dom.js";
import { HIT_RATE, MONEY } from "./figures.js";
import { count, moment, short } from "./format.js";

const LIMIT = 200;

export async function conversationsPage() {
  const { conversations } = await get("conversations", { limit: LIMIT });
  return [
    title("Conversations", "Each is recognised by its history, so sub-agents and title calls have their own."),
    card("Most recently active", conversations.length === LIMIT && `The newest ${LIMIT}`, conversationTable(conversations)),
  ];
}

export function conversationTable(rows) {
  if (!rows.length) return muted("No conversations yet.");
  const open = (row) => link(`conversation/${row.conversation}`, { of: row.tenant });
  const manyTenants = new Set(rows.map((row) => row.tenant)).size > 1;
  return table(rows, [
    ["Conversation", (row) => el("a.id", { href: open(row) }, row.conversation)],
    manyTenants && ["Tenant", (row) => el("a", { href: link("", { tenant: row.tenant }) }, row.tenant)],
    ["Model", (row) => [row.model, " ", row.purpose !== "general" && chip(row.purpose)]],
    ["Last call", (row) => el("span.muted", moment(row.time))],
    ["Calls", (row) => count(row.calls), "number"],
    ["Prompt", (row) => short(row.prompt_tokens), "number"],
    ["Misses", (row) => count(row.misses), "number"],
    ["Compactions", (row) => count(row.compactions), "number"],
    HIT_RATE,
    ...MONEY,
  ]);
}
