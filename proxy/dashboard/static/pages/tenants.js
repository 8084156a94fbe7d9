// The tenants side by side.

import { link } from "../address.js";
import { get } from "../api.js";
import { el, muted, table, title, withCode } from "../dom.js";
import { count, dollars, minute } from "../format.js";
import { filters, menu, pageIn, pager, periods } from "../parts/controls.js";
import { CALLS, FAILED, HIT_RATE, LOST, MONEY, signed } from "../parts/figures.js";

const MOST_TENANTS = 200;
const ORDERS = [
  ["cost", "Cost"],
  ["estimated_opportunities", "Could still save"],
  ["estimated_savings", "Saved"],
  ["estimated_miss_cost", "Lost to misses"],
  ["hit_rate", "Hit rate"],
  ["calls", "Calls"],
  ["failed", "Failed calls"],
];

export async function tenantsPage({ query }) {
  const { hours = "24", sort = "cost" } = query;
  const { tenants, total, since } = await get("tenants", { hours, limit: MOST_TENANTS });
  const page = pageIn(query);
  const rows = tenants.toSorted((a, b) => b[sort] - a[sort]).slice(page.offset, page.offset + page.limit);
  const columns = [
    ["Tenant", (row) => el("a", { href: link("", { tenant: row.tenant, hours }) }, row.tenant)],
    CALLS,
    FAILED,
    HIT_RATE,
    LOST,
    ...MONEY,
    rows.some((row) => row.estimated_pause_savings) && ["Of that, over pauses", (row) => signed(row.estimated_pause_savings), "number"],
    ["Could still save", (row) => el("b", dollars(row.estimated_opportunities)), "number"],
  ];
  const some = total > tenants.length ? ` These are the ${tenants.length} most recently active of ${count(total)}.` : "";
  const hashes = "A name that starts with `k-` is the hash of an API key. `k-unverified` has the failed calls of keys that no provider has accepted.";
  return {
    name: "Tenants",
    reveal: "#list",
    content: [
      title("Tenants", `Since ${minute(since)}. Open one to see only its traffic.${some}`, periods(hours)),
      el(
        "section.card",
        { id: "list" },
        filters(menu("Sort by", "sort", sort, ORDERS)),
        rows.length ? table(rows, columns, (row) => row.tenant) : muted("No tenant has called yet."),
        pager(page, tenants.length),
        rows.some((row) => row.tenant.startsWith("k-")) && muted(withCode(hashes)),
      ),
    ],
  };
}
