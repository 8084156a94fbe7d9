import { get, link } from "./api.js";
import { card, chip, el, muted, oneFieldForm, table, title, withCode } from "./dom.js";
import { count, moment } from "./format.js";

const LIMIT = 100;

export async function memoryPage({ query }) {
  const [memories, runs] = await Promise.all([get("memories", { q: query.q, limit: LIMIT }), get("gardener/runs")]);
  const field = { type: "search", value: query.q ?? "", placeholder: "Search memories", ariaLabel: "Search memories" };
  const search = oneFieldForm(field, "Search", (q) => location.assign(link("memory", { q })));
  const none = query.q ? "No memory matches." : withCode("No memories yet. See `prefixd memories --help`.");
  return [
    title("Memory", "Durable facts that are recalled into later conversations.", search),
    card("Memories", memories.data.length === LIMIT && `The first ${LIMIT}. Search to find others.`,
      memories.data.length ? memoryTable(memories.data) : muted(none)),
    card("Gardener runs", "The gardener splits memories that have grown too large, and merges near-duplicates.",
      runs.data.length ? runTable(runs.data) : muted(withCode("No runs yet. Start one with `prefixd garden`."))),
  ];
}

function memoryTable(memories) {
  const text = ({ title, body, sections = [] }) =>
    el("details", el("summary", title), muted([body, ...sections.map((section) => section.text)].join("\n\n")));
  return table(memories, [
    ["Memory", text, "prose"],
    ["Type", (memory) => [chip(memory.type), " ", memory.status !== "active" && chip(memory.status, "warn")]],
    ["Project", (memory) => memory.project || el("span.muted", "all")],
    ["Tenant", (memory) => memory.tenant],
    ["Source", (memory) => memory.source],
    ["Updated", (memory) => el("span.muted", moment(memory.updated))],
  ]);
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
