// The memories, and the gardener's runs.

import { changed } from "../address.js";
import { get } from "../api.js";
import { callout, card, chip, el, muted, table, title, withCode } from "../dom.js";
import { count, minute, moment } from "../format.js";
import { PAGE_SIZE, oneFieldForm, step, tabs } from "../parts/controls.js";
import { addMemory, correctMemory, deleteMemory, textOf } from "../parts/memory-forms.js";

export async function memoryPage({ query }, { viewer, settings }) {
  const { q, before, status = "active" } = query;
  const [{ data: found }, runs] = await Promise.all([get("memories", { q, before, status, limit: PAGE_SIZE + 1 }), get("gardener/runs")]);
  const [memories, hasMore] = [found.slice(0, PAGE_SIZE), found.length > PAGE_SIZE];
  const field = { type: "search", defaultValue: q ?? "", placeholder: "Search memories", ariaLabel: "Search memories" };
  const search = oneFieldForm(field, "Search", (typed) => location.assign(changed({ q: typed || null, status: null })));
  const add = viewer.admin && el("button.primary", { onclick: () => addMemory(query.tenant ?? settings.tenant) }, "Add a memory");
  const paging = !q && (before || hasMore) &&
    el("nav.pager", { ariaLabel: "Pages of the list" }, step("Newest", before && changed({})), step("Older", hasMore && changed({ before: memories.at(-1).id })));
  const content = [
    title("Memory", ["Durable facts for later conversations.", !viewer.admin && " Changing them takes the admin token."], add),
    !settings.memory_recall && callout("warn", "Recall is off", withCode("No memory is added to any prompt. To turn it on, serve with `--memory-recall`.")),
    el(
      "section.card",
      { id: "list", key: "list" },
      el("div.title", search, !q && tabs("Status", "status", query.status, [[null, "Active"], ["superseded", "Superseded"]])),
      memories.length ? memoryTable(memories, viewer.admin) : muted(q ? "No memory matches." : `No ${status} memories.`),
      q && hasMore && muted(`The ${PAGE_SIZE} best matches.`),
      paging,
    ),
    card("Gardener runs", "The gardener splits memories that have grown too large, and merges near-duplicates.",
      runs.data.length ? runTable(runs.data) : muted(withCode("No runs yet. Start one with `prefixd garden`."))),
  ];
  return { name: "Memory", content, reveal: "#list" };
}

function memoryTable(memories, isAdmin) {
  const button = (verb, act, memory) => el("button", { ariaLabel: `${verb} ${memory.title}`, onclick: () => act(memory) }, verb);
  const actions = (memory) =>
    el("div.row", memory.status === "active" && button("Correct", correctMemory, memory), button("Delete", deleteMemory, memory));
  const columns = [
    ["Memory", (memory) => el("details", el("summary", memory.title), muted(textOf(memory))), "prose"],
    ["Type", (memory) => chip(memory.type)],
    ["Project", (memory) => memory.project || el("span.muted", "all")],
    ["Tenant", (memory) => memory.tenant],
    ["Source", (memory) => memory.source],
    ["Updated", (memory) => el("span.muted", minute(memory.updated))],
    isAdmin && ["Actions", actions, "wide"],
  ];
  return table(memories, columns, (memory) => `${memory.tenant} ${memory.id}`);
}

function runTable(runs) {
  return table(runs, [
    ["Started", (run) => moment(run.started)],
    ["Scanned", ({ blobs, dedup }) => count(Math.max(blobs.scanned, dedup.scanned)), "number"],
    ["Split", (run) => count(run.blobs.split), "number"],
    ["Consolidated", (run) => count(run.dedup.consolidated), "number"],
    ["Superseded", (run) => count(run.dedup.superseded), "number"],
    ["Failed", ({ blobs, dedup }) => count(blobs.failed + dedup.failed), "number"],
    ["Skipped", ({ blobs, dedup }) => [...new Set([blobs.skipped, dedup.skipped])].filter(Boolean).join("; "), "prose"],
  ]);
}
