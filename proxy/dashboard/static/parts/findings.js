// The overview's rankings of opportunities, causes and failures. Each entry leads to its requests.

import { changed, link } from "../address.js";
import { card, chip, el, meter, muted, withCode } from "../dom.js";
import { capital, count, dollars, minute, plural } from "../format.js";

export const MOST_OPPORTUNITIES = 100;

const REFUSALS = {
  no_proxy_key: "The request had no proxy key. Send one as the API key, or in `x-prefixd-key`.",
  invalid_proxy_key: "`x-prefixd-key` is not among `proxy_keys`.",
};

/** An opportunity's summary without its title. */
export const findingOf = ({ title, summary }) =>
  summary.startsWith(title) ? capital(summary.slice(title.length).replace(/^\W+|\)(?=\.$)/g, "")) : summary;

export function opportunitiesCard({ opportunities, total, since, estimated_savings: sum }, hours) {
  const most = opportunities[0]?.estimated_savings;
  const manyTenants = new Set(opportunities.map((one) => one.tenant)).size > 1;
  const row = (one) => {
    const { kind, template, model, tenant, estimated_savings: saving } = one;
    const href = link(`opportunity/${kind}`, { template, model, of: tenant, hours });
    return el(
      "li.opportunity",
      { key: href },
      el("div.amount", el("strong", dollars(saving)), muted(saving == null ? "not priced" : `of ${dollars(one.cost)}`), meter(saving / most)),
      el("div", el("h3", el("a.cover", { href }, one.title), " ", chip(model), " ", manyTenants && chip(tenant)), muted(findingOf(one))),
      el("p.remedy", withCode(one.advice)),
    );
  };
  const more = total > opportunities.length && opportunities.length < MOST_OPPORTUNITIES;
  return el(
    "section.card.lead",
    { key: "opportunities" },
    el(
      "div.title",
      el("div", el("h2", "What could still be saved"), muted(`Estimated, since ${minute(since)}. Open one for its requests.`)),
      sum > 0 && el("strong.total", dollars(sum)),
    ),
    total ? el("ol.ranking", opportunities.map(row)) : muted("Nothing was found: no known change to a client or a setting would have saved more."),
    more && el("p", el("a", { href: changed({ all: 1 }) }, total > MOST_OPPORTUNITIES ? `Show the first ${MOST_OPPORTUNITIES}` : `Show all ${total}`)),
  );
}

export function causesCard(causes, hours) {
  const weight = causes.some((cause) => cause.estimated_cost) ? "estimated_cost" : "misses";
  const most = Math.max(...causes.map((cause) => cause[weight]));
  const row = (cause) =>
    el(
      "li.cause",
      { key: cause.reason },
      el(
        "span",
        el("a.cover", { href: link(`cause/${cause.reason}`, { hours, prevented: cause.misses ? null : true }) }, cause.title),
        el("span.muted", ` · ${plural(cause.misses, "miss", "misses")} `),
        cause.prevented && chip(`${count(cause.prevented)} prevented`, "good"),
      ),
      el("b", dollars(cause.estimated_cost)),
      meter(cause[weight] / most),
    );
  const rows = causes.length ? el("ol.ranking", causes.map(row)) : muted("No misses in this period.");
  return card("Why the cache missed", "By estimated cost. Open a cause for its requests and what to change.", rows);
}

export const statusChips = (statuses) => statuses.filter(Boolean).map((status) => [" ", chip(String(status), "bad")]);

/** `refused` never reached an upstream, so they are only counted. */
export function failuresCard(failures, refused, hours) {
  if (!failures.length && !refused.length) return null;
  const row = (key, name, statuses, calls, advice) =>
    el("li.cause", { key }, el("span", name, statusChips(statuses)), el("b", plural(calls, "call")), muted(withCode(advice)));
  const failed = ({ kind, title, statuses, calls, advice }) =>
    row(kind, el("a.cover", { href: link(`failure/${kind}`, { hours }) }, title), statuses, calls, advice);
  const turnedAway = ({ status, code, requests }) =>
    row(`${status} ${code}`, ["prefixd refused: ", el("code", code)], [status], requests,
      `${REFUSALS[code] ?? "The client's error says why."} Counted since this worker started.`);
  return card("Failed calls", "", el("ol.ranking", failures.map(failed), refused.map(turnedAway)));
}
