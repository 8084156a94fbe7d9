// Where a prompt parted from the one before, with the changed words if prompts are captured.

import { callout, el, muted, withCode } from "../dom.js";
import { capital } from "../format.js";

const SIGNS = { removed: "−", added: "+", same: " ", gap: "⋯" };

export function breakSection({ place, marked_diff: lines, explanation }, { capture_prompts: isCapturing }) {
  if (!explanation.where && !lines.length) return null;
  const missing = isCapturing
    ? muted("No diff is on record: capture was off at the time, or the earlier text was no longer stored.")
    : callout("info", "To see the words that changed",
      withCode("Serve with `--capture-prompts` and send the requests again. prefixd then stores prompt text for a day."));
  return el(
    "section.part",
    { key: "break" },
    el("div", el("h3", place ? `${capital(place)} changed` : "What changed"), muted(explanation.where)),
    lines.length ? el("pre.diff", lines.map(diffLine)) : missing,
  );
}

function diffLine({ kind, pieces }) {
  const piece = ({ text, changed, invisible }) => {
    const shown = invisible ? el("span.invisible", { title: "An invisible character" }, text) : text;
    return changed ? el(kind === "added" ? "ins" : "del", shown) : shown;
  };
  return el(`span.line.${kind}`, el("span.sign", SIGNS[kind]), el("span", pieces.map(piece)));
}
