import { get, link } from "./api.js";
import { bars, chart, line } from "./charts.js";
import { card, chip, el, facts, muted, table, title, withCode } from "./dom.js";
import { MONEY, tiles, tokenBars } from "./figures.js";
import { count, moment, short } from "./format.js";

const LANES = { stable: "violet", tools: "written", messages: "accent", records: "cached" };
const GUARDS = { percent: "Percent guard", tokens: "Token guard" };

export async function conversationPage({ id, query }) {
  const scope = { tenant: query.of ?? query.tenant };
  const [{ tenant, conversation, totals, turns: calls }, { changes }] = await Promise.all([
    get(`conversations/${id}`, scope),
    get(`conversations/${id}/audit`, scope),
  ]);
  const turns = calls.filter((call) => !call.own);
  turns.forEach((turn, index) => (turn.number = index + 1));
  const chosen = calls.find((call) => key(call) === query.call) ?? turns.findLast(isMiss) ?? calls.at(-1);
  const pick = (call) => link(`conversation/${id}`, { of: tenant, call: key(call) });
  const turnLink = (call) =>
    el("a", { href: pick(call), ariaCurrent: call === chosen ? "true" : null }, call.own ? "own call" : `Turn ${call.number}`);
  const onPick = (index) => location.assign(pick(turns[index]));
  const { model, upstream, dialect } = turns.at(-1) ?? chosen;
  return [
    title(["Conversation ", conversation], `${model} on ${upstream} · ${dialect} · tenant ${tenant}`),
    tiles(totals),
    card("Input tokens, turn by turn", "Select a turn to see its explanation.", tokensChart(turns, onPick)),
    el("div.pair", explanationCard(chosen), card("Lanes", lanesNote(chosen), lanesChart(turns, onPick))),
    card("Audit trail", "Each change to the prompt, when it was first made. Later turns repeat it.",
      auditTable(changes, tenant, (plan) => turnLink(turns.find((turn) => turn.plan === plan) ?? chosen))),
    card("Calls", "", callTable(calls, turnLink)),
  ];
}

const key = (call) => (call.own ? `${call.plan}@${call.time}` : call.plan);
const isMiss = (turn) => turn.reset !== "none";
const isCompaction = (turn) => ["done", "adopted"].includes(turn.compaction) || turn.reset === "compaction";
const isPrevented = (turn) => !isMiss(turn) && turn.received_reset !== "none";
const input = ({ usage }) => usage.plain + usage.cache_read + usage.cache_write;

function tokensChart(turns, onPick) {
  const tallest = turns.reduce((most, turn) => Math.max(most, input(turn)), 0);
  const marks = (label, holds, name, pointStyle, rotation) =>
    line(label, turns.map((turn) => (holds(turn) ? input(turn) + tallest * 0.06 : null)), name, {
      showLine: false, pointRadius: 5, pointStyle, rotation, clip: false, isMark: true,
    });
  // A limit far above the conversation would flatten it, so that line starts switched off.
  const guard = ([name, label]) => {
    const limits = turns.map((turn) => turn.limits[name] ?? null);
    const hidden = limits.findLast(Boolean) > 2.5 * tallest;
    return line(label, limits, "muted", { borderDash: [6, 5], borderWidth: 1.5, stepped: true, pointStyle: "line", hidden });
  };
  const recipe = () => ({
    labels: turns.map((turn) => turn.number),
    format: short,
    onPick,
    tooltip: { title: ([at]) => `Turn ${at.label}`, footer: ([at]) => turns[at.dataIndex].explanation.headline },
    datasets: [
      ...tokenBars(turns.map((turn) => turn.usage)),
      ...Object.entries(GUARDS).map(guard),
      marks("Reset", (turn) => isMiss(turn) && !isCompaction(turn), "bad", "triangle", 180),
      marks("Compaction", isCompaction, "violet", "rectRot"),
      marks("Miss prevented", isPrevented, "accent", "circle"),
    ].filter(({ data }) => data.some((value) => value != null)),
  });
  return chart("Input tokens, turn by turn", recipe, "tall");
}

function lanesChart(turns, onPick) {
  const lane = ([name, shade]) => bars(name, turns.map((turn) => turn.lanes[name] ?? 0), shade);
  const recipe = () => ({
    labels: turns.map((turn) => turn.number),
    format: short,
    onPick,
    tooltip: { title: ([at]) => `Turn ${at.label}` },
    datasets: Object.entries(LANES).map(lane),
  });
  return chart("Tokens by lane", recipe);
}

function lanesNote({ limits }) {
  const guards = Object.entries(limits).map(([name, limit]) => `${name} ${short(limit)}`);
  return `Tokens as sent, estimated.${guards.length ? ` Guards: ${guards.join(", ")}.` : ""}`;
}

function explanationCard({ explanation: told, number, plan }) {
  const diffLine = (text) => el(`span.${{ "+": "good", "-": "bad" }[text[0]] ?? ""}`, `${text}\n`);
  return card(
    number ? `Turn ${number}: ${told.headline}` : told.headline,
    el("code", `prefixd explain ${plan}`),
    facts([
      ["Broke at", told.where],
      ["Tokens", told.tokens],
      ["Cost", told.cost],
      ["prefixd", told.actions.length && told.actions.map((action) => el("p", withCode(action)))],
      ["To change", told.advice && withCode(told.advice)],
    ]),
    told.diff && el("pre", told.diff.split("\n").map(diffLine)),
  );
}

function auditTable(changes, tenant, turnLink) {
  if (!changes.length) return muted("No change is on record for this conversation.");
  const open = (id) => el("a.id", { href: link(`checkpoint/${encodeURIComponent(id)}`, { of: tenant }) }, id);
  return table(changes, [
    ["Turn", (change) => turnLink(change.plan)],
    ["Change", (change) => change.action, "prose"],
    ["Reason", (change) => change.why, "prose"],
    ["Tokens before", (change) => count(change.tokens_before), "number"],
    ["After", (change) => count(change.tokens_after), "number"],
    ["Checkpoint", (change) => change.checkpoint && open(change.checkpoint)],
  ]);
}

function callTable(calls, turnLink) {
  const tokens = (heading, name) => [heading, (call) => count(call.usage[name]), "number"];
  return table(calls.toReversed(), [
    ["Call", turnLink],
    ["Time", (call) => el("span.muted", moment(call.time))],
    ["Prefix", outcome],
    tokens("Cached", "cache_read"),
    tokens("Written", "cache_write"),
    tokens("Plain", "plain"),
    tokens("Output", "output"),
    ...MONEY,
  ]);
}

function outcome(call) {
  if (call.failed) return chip(call.status >= 300 ? `status ${call.status}` : call.ending, "bad");
  if (call.own) return chip(call.identity || call.purpose);
  if (isMiss(call)) return chip(call.reset, "warn");
  return chip(isPrevented(call) ? `held despite ${call.received_reset}` : "held", "good");
}
