// Pieces that show one set of totals, wherever it comes from.

import { bars } from "./charts.js";
import { el, meter, tile } from "./dom.js";
import { count, dollars, percent, plural, short, tone } from "./format.js";

export function tiles(totals) {
  const { estimated_savings: saved, estimated_savings_share: share, own_cost: own } = totals;
  const against = `${percent(Math.abs(share))} ${saved < 0 ? "more" : "less"} than going direct`;
  const unpriced = totals.unpriced ? `; ${plural(totals.unpriced, "call")} unpriced` : "";
  const cover = totals.estimated_pause_savings;
  const pauses = cover ? `; cover for pauses ${cover < 0 ? "cost" : "saved"} ${dollars(Math.abs(cover))}` : "";
  const failed = totals.failed ? `; ${count(totals.failed)} failed` : "";
  const ours = own ? `; ${dollars(own)} on prefixd's own` : "";
  return el(
    "div.tiles",
    tile("Saved, estimated", dollars(saved), share == null ? "No priced calls" : against + pauses + unpriced, tone(saved)),
    tile("Cache hit rate", percent(totals.hit_rate), `${short(totals.cache_read)} input tokens read from cache`),
    tile("Spent", dollars(totals.cost), plural(totals.calls, "call") + failed + ours),
    tile("Cache misses", count(totals.misses), `${count(totals.prevented)} prevented; ${plural(totals.compactions, "compaction")}`),
  );
}

export const tokenBars = (rows) => [
  bars("Cached", rows.map((row) => row.cache_read), "cached"),
  bars("Written", rows.map((row) => row.cache_write), "written"),
  bars("Plain", rows.map((row) => row.plain), "plain"),
];

export const HIT_RATE = ["Hit rate", (row) => [percent(row.hit_rate), meter(row.hit_rate)], "number"];
export const MONEY = [
  ["Cost", (row) => dollars(row.cost), "number"],
  ["Saved, est.", (row) => el(`span.${tone(row.estimated_savings)}`, dollars(row.estimated_savings)), "number"],
];
