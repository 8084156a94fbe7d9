// Pieces that show one set of totals, wherever it comes from.

import { bars } from "../charts.js";
import { el, meter, tile } from "../dom.js";
import { count, dollars, percent, plural, short, tone } from "../format.js";

/** `links` may name where the figures for `cost` and `misses` lead. */
export function tiles(totals, links = {}) {
  const { estimated_savings: saved, estimated_savings_share: share, estimated_pause_savings: pauses } = totals;
  const against = `${percent(Math.abs(share))} ${saved < 0 ? "more" : "less"} than going direct`;
  const spentOn = [
    plural(totals.calls, "call"),
    totals.failed && `${count(totals.failed)} failed`,
    totals.unpriced && `${count(totals.unpriced)} unpriced`,
    totals.own_cost && `${dollars(totals.own_cost)} on prefixd's own`,
  ];
  const rest = `All else: ${dollars(saved - pauses)}`;
  const misses = `${count(totals.prevented)} prevented; ${plural(totals.compactions, "compaction")}`;
  return el(
    "div.tiles",
    tile("Spent", dollars(totals.cost), spentOn.filter(Boolean).join("; "), "", links.cost),
    tile("Saved, estimated", dollars(saved), share == null ? "No priced calls" : against, tone(saved)),
    pauses && tile("Of that, over pauses", dollars(pauses), rest, tone(pauses)),
    tile("Cache hit rate", percent(totals.hit_rate), `${short(totals.cache_read)} tokens read from cache`),
    tile("Cache misses", count(totals.misses), misses, "", links.misses),
  );
}

export const tokenBars = (rows) => [
  bars("Cached", rows.map((row) => row.cache_read), "cached"),
  bars("Written", rows.map((row) => row.cache_write), "written"),
  bars("Plain", rows.map((row) => row.plain), "plain"),
];

export const signed = (amount) => el(`span.${tone(amount)}`, dollars(amount));

export const CALLS = ["Calls", (row) => count(row.calls), "number"];
export const FAILED = ["Failed", (row) => el(row.failed ? "span.bad" : "span.muted", count(row.failed)), "number"];
export const HIT_RATE = ["Hit rate", (row) => [percent(row.hit_rate), meter(row.hit_rate)], "number"];
export const LOST = ["Lost to misses", (row) => dollars(row.estimated_miss_cost), "number"];
export const MONEY = [
  ["Cost", (row) => dollars(row.cost), "number"],
  ["Saved, est.", (row) => signed(row.estimated_savings), "number"],
];
