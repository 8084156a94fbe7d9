// One conversation: its calls beside the explanation of the chosen one.

import { callKey, checkpointLink, conversationLink, ownerIn } from "../address.js";
import { get } from "../api.js";
import { callout, card, chip, el, muted, table, title, withCode } from "../dom.js";
import { count, dollars, moment, plural, short } from "../format.js";
import { outcomeOf } from "../parts/calls.js";
import { step } from "../parts/controls.js";
import { explanation, loadCall } from "../parts/explanation.js";
import { tiles } from "../parts/figures.js";
import { billedBar } from "../parts/prompt-bar.js";
import { lanesChart, tokensChart } from "../parts/turn-charts.js";

// By entry of the history, so that a new call does not replace the one that is being read.
const firstChoices = new Map();

export async function conversationPage({ id, query, entry }, { settings }) {
  const [found, { changes }] = await Promise.all([
    get(`conversations/${id}`, { ...ownerIn(query), brief: true }),
    get(`conversations/${id}/audit`, ownerIn(query)),
  ]);
  const { tenant, conversation, totals, dropped, notable, turns: calls } = found;
  const turns = calls.filter((call) => !call.own);
  const ofPlan = (plan) => turns.find((turn) => turn.plan === plan);
  const wanted = query.call ?? firstChoices.get(entry);
  const chosen = calls.find((call) => callKey(call) === wanted) ?? ofPlan(wanted) ?? ofPlan(notable) ?? calls.at(-1);
  firstChoices.set(entry, callKey(chosen));
  const record = await loadCall(chosen.plan, { tenant, time: chosen.time });
  const pick = (call) => call && conversationLink(found, callKey(call));
  const onPick = (index) => location.assign(pick(turns[index]));
  const at = calls.indexOf(chosen);
  const content = [
    title(["Conversation ", conversation], `${record.model} on ${record.upstream} · ${record.dialect} · tenant ${tenant}`),
    tiles(totals),
    dropped && callout("info", `${plural(dropped, "earlier call")} ${dropped === 1 ? "is" : "are"} no longer kept`,
      withCode(`The totals and the turns' numbers count them. \`journal_turns\` keeps the newest ${count(settings.journal_turns)} of each day.`)),
    card("Input tokens, turn by turn", "Select a turn to see its explanation.", tokensChart(turns, chosen, onPick)),
    el(
      "div.split",
      { key: "calls" },
      el(
        "section.card.explanation",
        { id: "explanation", ariaLabel: "The chosen call" },
        el("div.title", muted(el("b", nameOf(chosen)), ` · ${moment(chosen.time)}`),
          el("div.row", step("Earlier", pick(calls[at - 1])), step("Later", pick(calls[at + 1])))),
        explanation(record, settings),
      ),
      card("Calls", "", el("div.calls", calls.toReversed().map((call) => callRow(call, pick(call), call === chosen)))),
    ),
    card("Audit trail", "Each change to the prompt, when it was first made. Later turns repeat it.", auditTable(changes, tenant, pick)),
    card("Lanes", lanesNote(chosen), lanesChart(turns, onPick)),
  ];
  return { name: `Conversation ${conversation}`, content, reveal: query.call && "#explanation" };
}

const nameOf = ({ number }) => (number ? `Turn ${number}` : "Own call");

const callRow = (call, href, isChosen) =>
  el(
    "a.call",
    { key: href, href, title: call.title, ariaCurrent: isChosen ? "true" : null },
    el("b", nameOf(call)),
    el("span", chip(...outcomeOf(call))),
    el("span.muted", dollars(call.cost)),
    billedBar(call),
  );

function lanesNote({ limits }) {
  const guards = Object.entries(limits).map(([name, limit]) => `${name} ${short(limit)}`);
  return `Tokens as sent, estimated.${guards.length ? ` Guards: ${guards.join(", ")}.` : ""}`;
}

function auditTable(changes, tenant, pick) {
  if (!changes.length) return muted("No change is on record for this conversation.");
  return table(changes, [
    ["Turn", (change) => el("a", { href: pick(change) }, nameOf(change))],
    ["Change", (change) => change.action, "prose"],
    ["Reason", (change) => change.why, "prose"],
    ["Tokens before", (change) => count(change.tokens_before), "number"],
    ["After", (change) => count(change.tokens_after), "number"],
    ["Checkpoint", ({ checkpoint }) => checkpoint && el("a.id", { href: checkpointLink(checkpoint, tenant) }, checkpoint), "wide"],
  ]);
}
