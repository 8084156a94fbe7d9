// The figures of a period, and the ways from them to requests.

import { link } from "../address.js";
import { get } from "../api.js";
import { card, chip, el, muted, table, title, withCode } from "../dom.js";
import { minute } from "../format.js";
import { periods } from "../parts/controls.js";
import { CALLS, HIT_RATE, MONEY, tiles } from "../parts/figures.js";
import { MOST_OPPORTUNITIES, causesCard, failuresCard, opportunitiesCard } from "../parts/findings.js";
import { hitRateCard, savingsCard } from "../parts/trends.js";
import { upstreamsCard } from "../parts/upstreams.js";
import { welcome } from "../parts/welcome.js";
import { conversationTable } from "./conversations.js";

export async function overviewPage({ query }, status) {
  const hours = query.hours ?? (await fittingPeriod());
  const [savings, opportunities, { causes }, { failures }, { conversations }, upstreams] = await Promise.all([
    get("savings", { hours }),
    get("opportunities", { hours, limit: query.all ? MOST_OPPORTUNITIES : 4 }),
    get("misses", { hours }),
    get("failures", { hours }),
    get("conversations", { hours, sort: "cost", limit: 8 }),
    get("upstreams"),
  ]);
  const failed = failuresCard(failures, query.tenant ? [] : status.worker.refused, hours);
  const health = upstreamsCard(upstreams, status);
  if (!savings.totals.calls && !conversations.length && !query.hours) {
    return { name: "Overview", content: [welcome(status.settings), failed, health] };
  }
  const sorted = (sort) => link("conversations", { sort, hours });
  const content = [
    title("Overview", `Since ${minute(savings.since)}. Savings are estimated against going direct, net of prefixd's own calls.`, periods(hours)),
    tiles(savings.totals, { cost: sorted("cost"), misses: sorted("miss_cost") }),
    opportunitiesCard(opportunities, hours),
    el("div.pair", { key: "money" }, causesCard(causes, hours), savingsCard(savings)),
    failed,
    el("div.pair", { key: "traffic" }, hitRateCard(savings), el("div.stack", modelsCard(savings.models, hours), health)),
    card("Costliest conversations", "Those active in this period. Their figures are lifetime totals, with the calls before it.",
      conversationTable(conversations), el("p", el("a", { href: sorted("cost") }, "All conversations of this period"))),
  ];
  return { name: "Overview", content };
}

/** The shortest period that shows all of the last day's traffic, so that a first try fills the charts. */
async function fittingPeriod() {
  const { series } = await get("savings", { hours: 24 });
  const age = series.length - series.findIndex((point) => point.calls);
  if (age > series.length) return "168";
  if (age > 7) return "24";
  const recent = await get("savings", { hours: 6 });
  const calls = (points) => points.reduce((sum, point) => sum + point.calls, 0);
  if (calls(recent.series) < calls(series)) return "24";
  return calls(recent.series.slice(0, -3600 / recent.step)) ? "6" : "1";
}

function modelsCard(models, hours) {
  const name = (row) => [
    el("a", { href: link("conversations", { model: row.model, hours }), title: `${row.model} on ${row.upstream}` }, row.model),
    " ", row.purpose !== "general" && chip(row.purpose), " ", row.unpriced && chip("unpriced", "bad"),
  ];
  const note = models.some((row) => row.unpriced) && withCode("Unpriced calls are left out of costs and savings. Set `rates` in `profiles`.");
  const identify = (row) => `${row.upstream} ${row.purpose} ${row.model}`;
  return card("Models", note, models.length ? table(models, [["Model", name], CALLS, HIT_RATE, ...MONEY], identify) : muted("No calls in this period."));
}
