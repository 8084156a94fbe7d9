// A conversation's tokens, turn by turn. `onPick` takes the index of a turn.

import { bars, chart, line } from "../charts.js";
import { short } from "../format.js";
import { hasCompacted, inputOf, isMiss, isPrevented } from "./calls.js";
import { tokenBars } from "./figures.js";

const LANES = { stable: "violet", tools: "written", messages: "accent", records: "cached" };
const GUARDS = { percent: "Percent guard", tokens: "Token guard" };

const isCompaction = (turn) => hasCompacted(turn) || turn.reset === "compaction";

export function tokensChart(turns, chosen, onPick) {
  const tallest = turns.reduce((most, turn) => Math.max(most, inputOf(turn)), 0);
  const marks = (label, holds, name, pointStyle, rotation, height = (turn) => inputOf(turn) + tallest * 0.06) =>
    line(label, turns.map((turn) => (holds(turn) ? height(turn) : null)), name, {
      showLine: false, pointRadius: 5, pointStyle, rotation, clip: false, isMark: true,
    });
  // A limit far above the conversation would flatten it, so that line starts switched off.
  const guard = ([name, label]) => {
    const limits = turns.map((turn) => turn.limits[name] ?? null);
    const hidden = limits.findLast(Boolean) > 2.5 * tallest;
    return line(label, limits, "muted", { borderDash: [6, 5], borderWidth: 1.5, stepped: true, pointStyle: "line", hidden });
  };
  const recipe = () => ({
    labels: turns.map((turn) => turn.number),
    format: short,
    onPick,
    tooltip: { title: ([at]) => `Turn ${at.label}`, footer: ([at]) => turns[at.dataIndex].title },
    datasets: [
      ...tokenBars(turns.map((turn) => turn.usage)),
      ...Object.entries(GUARDS).map(guard),
      marks("Reset", (turn) => isMiss(turn) && !isCompaction(turn), "bad", "triangle", 180),
      marks("Compaction", isCompaction, "violet", "rectRot"),
      marks("Miss prevented", isPrevented, "accent", "circle"),
      marks("Failed", (turn) => turn.failed, "bad", "crossRot"),
      marks("Chosen", (turn) => turn === chosen, "text", "triangle", 0, () => 0),
    ].filter(({ data }) => data.some((value) => value != null)),
  });
  return chart("Input tokens, turn by turn", recipe);
}

export function lanesChart(turns, onPick) {
  const lane = ([name, shade]) => bars(name, turns.map((turn) => turn.lanes[name] ?? 0), shade);
  const recipe = () => ({
    labels: turns.map((turn) => turn.number),
    format: short,
    onPick,
    tooltip: { title: ([at]) => `Turn ${at.label}` },
    datasets: Object.entries(LANES).map(lane),
  });
  return chart("Tokens by lane", recipe);
}
