// The health of the upstreams and the store.

import { card, chip, table } from "../dom.js";
import { count } from "../format.js";

const CIRCUITS = { closed: ["no outage", "good"], half_open: ["probing", "warn"], open: ["circuit open", "bad"] };

export function upstreamsCard(upstreams, { version, mode, store }) {
  const note = [
    `prefixd ${version} in ${mode} mode, on ${store.kind} `,
    !store.healthy && chip("store down", "bad"),
    store.refusing_writes && chip("store full", "bad"),
    store.tenants_at_quota.length > 0 && chip(`at quota: ${store.tenants_at_quota.join(", ")}`, "warn"),
  ];
  return card("Upstreams", note, table(upstreams, [
    ["Name", (upstream) => upstream.name],
    ["Kind", (upstream) => upstream.kind],
    ["Health", (upstream) => chip(...CIRCUITS[upstream.state])],
    ["Failures in a row", (upstream) => count(upstream.failures), "number"],
    ["In flight", (upstream) => count(upstream.active), "number"],
  ]));
}
