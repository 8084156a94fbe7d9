import { get, link } from "./api.js";
import { bars, chart, colour, line } from "./charts.js";
import { conversationTable } from "./conversations.js";
import { card, chip, el, meter, muted, table, title, withCode } from "./dom.js";
import { HIT_RATE, MONEY, tiles, tokenBars } from "./figures.js";
import { count, dollars, percent, plural, short, tick } from "./format.js";
import { upstreamsCard } from "./upstreams.js";

const PERIODS = { 1: "1 hour", 6: "6 hours", 24: "24 hours", 168: "7 days" };

export async function overviewPage({ query }) {
  const [{ conversations }, upstreams] = await Promise.all([get("conversations", { limit: 8 }), upstreamsCard()]);
  const hours = query.hours ?? (await fittingPeriod());
  const [savings, { causes }] = await Promise.all([get("savings", { hours }), get("misses", { hours })]);
  if (!savings.totals.calls && !conversations.length && !query.hours) return [welcome(), upstreams];
  return [
    title("Overview", "Savings are estimated against sending the same requests direct, net of prefixd's own calls.", periods(hours)),
    tiles(savings.totals),
    el("div.pair", savingsCard(savings), hitRateCard(savings)),
    el("div.pair", causesCard(causes), el("div.stack", modelsCard(savings.models), upstreams)),
    card("Recent conversations", "", conversationTable(conversations)),
  ];
}

/** The shortest period that shows all of the last day's traffic, so that a first try fills the charts. */
async function fittingPeriod() {
  const { series } = await get("savings", { hours: 24 });
  const age = series.length - series.findIndex((point) => point.calls);
  return age > series.length ? "168" : age <= 2 ? "1" : age <= 6 ? "6" : "24";
}

function periods(current) {
  const tab = ([hours, label]) =>
    el("a", { href: link("", { hours }), ariaCurrent: hours === current ? "true" : null }, label);
  return el("div.tabs", Object.entries(PERIODS).map(tab));
}

function savingsCard({ series, step, totals }) {
  if (totals.cost == null) return card("Savings over time", withCode("No price is known for these models. Set one in `profiles`."));
  const saved = series.map((point) => point.estimated_savings ?? 0);
  let sum = 0;
  const running = saved.map((amount) => (sum += amount));
  const recipe = () => ({
    labels: series.map((point) => tick(point.time, step)),
    format: dollars,
    datasets: [
      bars("Saved", saved.map((amount) => (amount >= 0 ? amount : null)), "cached"),
      bars("Cost more", saved.map((amount) => (amount < 0 ? amount : null)), "bad"),
      line("Running total", running, "accent", { fill: "origin", backgroundColor: `${colour("accent")}1a`, order: 3 }),
    ],
  });
  return card("Savings over time", "Estimated dollars", chart("Savings over time", recipe));
}

function hitRateCard({ series, step }) {
  const rates = series.map((point) => point.hit_rate);
  const recipe = () => ({
    labels: series.map((point) => tick(point.time, step)),
    format: short,
    shares: percent,
    datasets: [...tokenBars(series), line("Hit rate", rates, "accent", { yAxisID: "share", pointRadius: 1.5, clip: false })],
  });
  return card("Hit rate over time", "Input tokens, by how they were billed", chart("Hit rate over time", recipe));
}

function causesCard(causes) {
  const weight = causes.some((cause) => cause.estimated_cost) ? "estimated_cost" : "misses";
  const most = Math.max(...causes.map((cause) => cause[weight])) || 1;
  const row = (cause) =>
    el(
      "details.cause",
      el(
        "summary",
        el("span", cause.title, " ", el("span.muted", `· ${plural(cause.misses, "miss", "misses")} `),
          cause.prevented > 0 && chip(`${count(cause.prevented)} prevented`, "good")),
        el("b", dollars(cause.estimated_cost)),
        meter(cause[weight] / most),
      ),
      muted(el("code", cause.reason), " ", withCode(cause.advice)),
    );
  const rows = causes.length ? causes.map(row) : muted("No misses in this period.");
  return card("Why the cache missed", "By estimated cost. Open a cause to see what to change in the client.", rows);
}

function modelsCard(models) {
  const name = (row) => [row.model, " ", row.purpose !== "general" && chip(row.purpose), " ", row.unpriced > 0 && chip("unpriced", "bad")];
  const columns = [
    ["Model", (row) => el("span", { title: `${row.model} on ${row.upstream}` }, name(row))],
    ["Calls", (row) => count(row.calls), "number"],
    HIT_RATE,
    ...MONEY,
  ];
  const note = models.some((row) => row.unpriced) && withCode("Unpriced calls are left out of costs and savings. Set `rates` in `profiles`.");
  return card("Models", note, models.length ? table(models, columns) : muted("No calls in this period."));
}

function welcome() {
  const origin = new URL("..", location.href).href.replace(/\/$/, "");
  return el(
    "section.card.narrow",
    el("h2", "No requests yet"),
    el("p", "Point a client at this proxy and keep its API key as it is. Its savings, hit rate and the cause of every miss will appear here."),
    el("pre", `export OPENAI_BASE_URL=${origin}/v1\nexport ANTHROPIC_BASE_URL=${origin}`),
    muted(withCode("To watch without changing any request, serve with `--mode observe`. Without an API key, try `prefixd demo`.")),
  );
}
