// The overview's charts of a period.

import { bars, chart, colour, line } from "../charts.js";
import { card, withCode } from "../dom.js";
import { dollars, percent, short, tick } from "../format.js";
import { tokenBars } from "./figures.js";

export function savingsCard({ series, step, totals }) {
  if (totals.cost == null) return card("Savings over time", withCode("No price is known for these models. Set one in `profiles`."));
  const saved = series.map((point) => point.estimated_savings ?? 0);
  const pauses = series.map((point) => point.estimated_pause_savings ?? 0);
  const running = (amounts, sum = 0) => amounts.map((amount) => (sum += amount));
  const recipe = () => ({
    labels: series.map((point) => tick(point.time, step)),
    format: dollars,
    range: { min: Math.min(0, ...saved, ...running(saved), ...running(pauses)) }, // a small loss would take a whole step
    datasets: [
      bars("Saved", saved.map((amount) => (amount >= 0 ? amount : null)), "cached"),
      bars("Cost more", saved.map((amount) => (amount < 0 ? amount : null)), "bad"),
      line("Running total", running(saved), "accent", { fill: "origin", backgroundColor: `${colour("accent")}1a`, order: 3 }),
      pauses.some(Boolean) && line("Of that, over pauses", running(pauses), "violet", { borderDash: [5, 4] }),
    ].filter(Boolean),
  });
  return card("Savings over time", "Estimated dollars", chart("Savings over time", recipe));
}

export function hitRateCard({ series, step }) {
  const rates = series.map((point) => point.hit_rate);
  const recipe = () => ({
    labels: series.map((point) => tick(point.time, step)),
    format: short,
    shares: percent,
    datasets: [...tokenBars(series), line("Hit rate", rates, "accent", { yAxisID: "share", pointRadius: 1.5, clip: false })],
  });
  return card("Hit rate over time", "Input tokens, by how they were billed", chart("Hit rate over time", recipe));
}
