// What happened to one call, and what to do about it.

import { get } from "../api.js";
import { callout, el, facts, muted, withCode } from "../dom.js";
import { capital, dollars } from "../format.js";
import { hasCompacted, inputOf, isMiss } from "./calls.js";
import { breakSection } from "./diff.js";
import { digestSection, loadDigest } from "./digest.js";
import { promptBar } from "./prompt-bar.js";

export async function loadCall(plan, query) {
  const call = await get(`plans/${plan}`, query);
  return { ...call, digest: hasCompacted(call) ? await loadDigest(call) : null };
}

export function explanation(call, settings) {
  const told = call.explanation;
  const isCostly = call.opportunities.length || (isMiss(call) && call.miss_cost && call.reset !== "compaction");
  const pauses = call.pause_savings && `${call.pause_savings > 0 ? "Saved" : "Cost"} an estimated ${dollars(Math.abs(call.pause_savings))}, which is counted above.`;
  const firstToken = call.first_token_seconds == null ? "" : `, with the first token after ${call.first_token_seconds.toFixed(2)} s`;
  return [
    el("div", el("h2", withCode(told.headline)), told.opportunities.map((text) => muted(withCode(text)))),
    told.advice && callout(call.failed ? "bad" : isCostly ? "warn" : "info", "What to change", withCode(told.advice)),
    inputOf(call) && promptBar(call),
    !call.failed && breakSection(call, settings),
    call.digest && digestSection(call, call.digest),
    el("section.part", { key: "facts" }, facts([
      ["Cost", told.cost && withCode(told.cost)],
      ["Cover for pauses", pauses],
      ["Tokens", told.tokens],
      ["prefixd", told.actions.length && told.actions.map((action) => el("p", withCode(`${capital(action)}.`)))],
      ["Took", call.seconds && `${call.seconds.toFixed(2)} s${firstToken}`],
    ]), muted("In a terminal: ", el("code.whole", `prefixd explain ${call.plan}`))),
  ];
}
