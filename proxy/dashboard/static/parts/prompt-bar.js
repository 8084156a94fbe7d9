// A prompt from its first token to its last: its parts, how they were billed, its break and our edits.

import { el, sized } from "../dom.js";
import { count, plural } from "../format.js";
import { inputOf, isMiss, isPrevented } from "./calls.js";

const BILLED = [["cache_read", "cached", "Read from the cache"], ["cache_write", "written", "Written to it"], ["plain", "plain", "Plain"]];
const CHANGES_OF_TEXT = ["tools_changed", "stable_changed", "message_prefix_changed", "compaction"];
const EDITS = {
  tools: "An edit within the tools",
  instructions: "An edit within the system prompt",
  message: "An edit within these messages",
  held: "Messages held in the window",
  moved: "Moved text",
  records: "Appended records",
  digest: "The digest",
};

const nameEdit = ({ kind }) => EDITS[kind] ?? kind;

export const billedBar = (call) =>
  el("span.billed", BILLED.map(([name, shade]) => call.usage[name] && sized(el(`span.fill-${shade}`), call.usage[name] / inputOf(call))));

export function promptBar(call) {
  const { tools = 0, stable = 0, messages = 0, records = 0 } = call.lanes;
  // Lanes, edits and the break are in our count of tokens, and usage is in the provider's. Both are drawn as shares.
  const total = tools + stable + messages + records;
  const parts = [["Tools", tools], ["System prompt", stable], ["Messages", messages + records]].filter(([, size]) => size);
  const [markers, edits] = [true, false].map((wanted) => call.spans.filter((span) => (span.kind === "marker") === wanted));
  const [breakAt, breakTone, breakText] = locateBreak(call, total) ?? [];
  const key = (swatch, ...text) => el("li", el(`span.swatch.${swatch}`), el("span", text));
  return el(
    "figure.prompt",
    el(
      "div.drawing",
      { ariaHidden: "true" },
      el("div.lanes", parts.map(([name, size]) => sized(el("span", { title: `${name}: ${count(size)} tokens` }, el("span", name)), size / total))),
      el("div.bar", billedBar(call), breakText && placed(el(`span.break.${breakTone}`, { title: breakText }), breakAt)),
      call.spans.length && el(
        "div.edits",
        edits.map((span) => placed(sized(el("span.edit", { title: nameEdit(span) }), (span.end - span.start) / total), span.start / total)),
        markers.map(({ start }) => placed(el("span.marker", { title: "A cache marker" }), start / total)),
      ),
    ),
    el(
      "ul.legend",
      BILLED.map(([name, shade, label]) => key(`fill-${shade}`, `${label} `, el("b", count(call.usage[name])))),
      breakText && key(`break.${breakTone}`, breakText),
      edits.length && key("edit", [...new Set(edits.map(nameEdit))].join("; ")),
      markers.length && key("marker", `${plural(markers.length, "cache marker")} of prefixd's`),
    ),
  );
}

/** Its share of the prompt, its tone and its name. */
function locateBreak(call, total) {
  if (isPrevented(call) && call.broke_lane) {
    return [call.received_common_tokens / call.received_tokens, "good", "Where it would have broken"];
  }
  if (!isMiss(call) || call.reset === "cold_start") return null;
  const isInText = CHANGES_OF_TEXT.includes(call.reset) && total;
  return [isInText ? call.common_tokens / total : call.usage.cache_read / inputOf(call), "bad", "The break"];
}

function placed(node, share) {
  node.style.left = `${100 * Math.min(1, share || 0)}%`;
  return node;
}
