// The replay report. page.py joins this to the modules that it imports, so their names share one scope.

import { bars, chart, drawCharts, line } from "../../dashboard/static/charts.js";
import { card, el, muted, table, tile, title, withCode } from "../../dashboard/static/dom.js";
import { count, dollars, percent, plural, short, tone } from "../../dashboard/static/format.js";

const { summary, causes, bills, turns } = JSON.parse(document.getElementById("data").textContent);
const WAYS = Object.keys(summary.ways);
const COLOURS = { direct: "plain", plan: "accent", economy: "violet" };
const KINDS = [["Cached", "cached", "cache_read"], ["Written", "written", "cache_write"], ["Plain", "plain", "plain"]];
const MOST_POINTS = 600;
const MOST_ROWS = 200;

const titleOf = (reason) => causes[reason]?.title ?? reason;

function billTile(way) {
  const { bill, answered_ratio: ratio, hit_rate: hits, compactions, refused, pause_savings: pauses } = summary.ways[way];
  const saved = way === "direct" || ratio == null ? 0 : 1 - ratio.toFixed(2);
  const where = summary.ways.direct.refused || refused ? " on the calls that both answer" : "";
  const facts = [
    refused && `${count(refused)} of ${plural(summary.calls, "call")} refused`,
    saved && `${percent(Math.abs(saved))} ${saved < 0 ? "more" : "less"} than direct${where}`,
    pauses && `cover for pauses ${pauses < 0 ? "cost" : "saved"} ${dollars(Math.abs(pauses))}`,
    `${percent(hits)} from cache`,
    compactions && plural(compactions, "compaction"),
  ];
  // With refusals, the bills are for different calls, and a colour would compare them.
  return tile(way, dollars(bill), facts.filter(Boolean).join("; "), refused ? "bad" : where ? "" : tone(saved));
}

const recordedTile = ({ bill, hit_rate: hits }) =>
  tile("recorded", dollars(bill), `the usage in the logs; ${percent(hits)} from cache`);

const adviceCard = ({ name, saved, verdict, does, gives_up: givesUp, command }) =>
  el(
    "section.card.advice",
    el("h3", `${name}: `, el(`span.${tone(saved)}`, verdict)),
    el("p", does),
    muted("Gives up: ", ...withCode(givesUp)),
    el("code", command),
  );

function runningBill() {
  const step = Math.ceil(summary.calls / MOST_POINTS);
  const thinned = (values) => values.filter((_, index) => (summary.calls - 1 - index) % step === 0);
  const running = (amounts, total = 0) => thinned(amounts.map((amount) => (total += amount)));
  return {
    labels: thinned(bills.direct.map((_, index) => index + 1)),
    datasets: WAYS.map((way) => line(way, running(bills[way]), COLOURS[way])),
    format: dollars,
    tooltip: { title: ([{ label }]) => `After call ${label}` },
  };
}

const inputTokens = () => ({
  labels: WAYS,
  datasets: KINDS.map(([label, name, key]) => ({
    ...bars(label, WAYS.map((way) => summary.ways[way][key]), name), maxBarThickness: 90,
  })),
  format: short,
});

function resets() {
  const reasons = [...new Set(WAYS.flatMap((way) => Object.keys(summary.ways[way].resets)))];
  return table(reasons, [
    ["Cause", titleOf],
    ...WAYS.map((way) => [way, (reason) => count(summary.ways[way].resets[reason] ?? 0), "number"]),
    ["What to change", (reason) => withCode(causes[reason]?.advice ?? ""), "prose"],
  ]);
}

const opportunities = () => table(summary.opportunities.slice(0, MOST_ROWS), [
  ["Could save", (row) => dollars(row.estimated_savings), "number"],
  ["Model", (row) => row.model, "name"],
  ["What was found", (row) => row.summary, "prose"],
  ["What to change", (row) => withCode(row.advice), "prose"],
  ["Example", (row) => row.examples[0]?.plan ?? "", "wide"],
]);

function turnChart(rows, tallest) {
  const marks = rows.map(([read, written, plain, event]) => (event === "none" ? null : read + written + plain));
  return {
    labels: rows.map((_, index) => index + 1),
    datasets: [
      ...KINDS.map(([label, name], column) => bars(label, rows.map((row) => row[column]), name)),
      line("Reset", marks, "bad", { showLine: false, pointRadius: 3, isMark: true }),
      // Gives the three charts one scale.
      line("Largest prompt", rows.map(() => tallest), "line", { borderDash: [4, 4], isMark: true }),
    ],
    format: short,
    tooltip: {
      title: ([{ label }]) => `Call ${label}`,
      footer: ([{ dataIndex }]) => (marks[dataIndex] == null ? "" : titleOf(rows[dataIndex][3])),
    },
  };
}

function turnByTurn() {
  const byName = new Map(turns);
  const charts = el("div.stack");
  const show = (name) => {
    const ways = byName.get(name);
    const tallest = Object.values(ways).flat().reduce((most, [a, b, c]) => Math.max(most, a + b + c), 0);
    const plot = (way) => chart(`Input tokens of each call, ${way}`, () => turnChart(ways[way], tallest), "low");
    charts.replaceChildren(...WAYS.map((way) => el("div", el("h3", way), plot(way))));
  };
  const onchange = ({ target }) => {
    show(target.value);
    drawCharts();
  };
  const options = turns.map(([name]) => el("option", { value: name }, name));
  show(summary.conversations[0].name);
  return [el("div", el("select", { ariaLabel: "Conversation", onchange }, options)), charts];
}

function conversations() {
  const ratio = ({ answered_ratio: value }) => (value == null ? "–" : el(`span.${tone(1 - value.toFixed(3))}`, value.toFixed(3)));
  return table(summary.conversations.slice(0, MOST_ROWS), [
    ["Conversation", (row) => row.name],
    ["Model", (row) => row.model, "name"],
    ["Calls", (row) => count(row.calls), "number"],
    summary.recorded && ["recorded", (row) => dollars(row.recorded.bill), "number"],
    ["direct", (row) => dollars(row.ways.direct.bill), "number"],
    ...WAYS.slice(1).map((way) => [`${way} ÷ direct`, (row) => ratio(row.ways[way]), "number"]),
  ]);
}

document.querySelector("main").append(
  title(
    `Replay of ${summary.source}`,
    `${plural(summary.calls, "call")} in ${plural(summary.conversations.length, "conversation")}, on a simulated provider`,
  ),
  card(summary.headline[0], "", ...summary.headline.slice(1).map((text) => el("p", text)), el("a", { href: "#advice" }, "What to run")),
  el("div.tiles", summary.recorded && recordedTile(summary.recorded), WAYS.map(billTile)),
  el(
    "div.pair",
    card("The bill, call by call", "A running total", chart("Running bill", runningBill)),
    card("Input tokens", "By how they are billed", chart("Input tokens", inputTokens)),
  ),
  card("What could still be saved", "In plan mode", opportunities()),
  card("Resets", "Calls that could not reuse all of the prompt before them", resets()),
  card("One conversation", "Input tokens of each call, for the costliest", ...turnByTurn()),
  card("Conversations", `The costliest first, up to ${MOST_ROWS}`, conversations()),
  card("About these figures", "", ...summary.notes.map((note) => muted(note))),
  el("h2", { id: "advice" }, "What to run"),
  el("div.pair", summary.advice.map(adviceCard)),
);

const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => {
  document.documentElement.dataset.theme = dark.matches ? "dark" : "light";
  drawCharts();
};
dark.onchange();
