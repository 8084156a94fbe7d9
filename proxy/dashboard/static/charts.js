// Chart.js, in the page's theme.

import { el } from "./dom.js";

const recipes = new WeakMap();

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** A place for a chart. `recipe` runs once it is on the page, and again when the theme changes. */
export function chart(label, recipe, size = "") {
  const canvas = el("canvas", { role: "img", ariaLabel: label });
  recipes.set(canvas, recipe);
  return el(`div.chart.${size}`, canvas);
}

export function drawCharts() {
  Object.values(Chart.instances).forEach((old) => old.destroy());
  Chart.defaults.color = colour("muted");
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  for (const canvas of document.querySelectorAll("canvas")) new Chart(canvas, configure(recipes.get(canvas)()));
}

export const bars = (label, data, name) => ({
  type: "bar", label, data, backgroundColor: colour(name), order: 2, maxBarThickness: 36, stack: "bars",
  categoryPercentage: 0.94, barPercentage: 0.9,
});

export const line = (label, data, name, options) => ({
  type: "line", label, data, borderColor: colour(name), backgroundColor: colour(name), order: 1, stack: label,
  borderWidth: 2, pointRadius: 0, ...options,
});

/** `format` words the left axis. With `shares`, a right axis runs to 100%. */
function configure({ labels, datasets, format, shares, tooltip, onPick }) {
  const axis = (words) => ({
    beginAtZero: true, border: { display: false }, ticks: { maxTicksLimit: 6, callback: words },
  });
  const label = ({ dataset, raw }) => ` ${dataset.label}: ${(dataset.yAxisID === "share" ? shares : format)(raw)}`;
  const byIndex = (a, b) => a.datasetIndex - b.datasetIndex;
  return {
    data: { labels, datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      onClick: (_, [point]) => point && onPick?.(point.index),
      scales: {
        x: { stacked: true, grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 28 } },
        y: { ...axis(format), stacked: true, grid: { color: colour("line") } },
        ...(shares && { share: { ...axis(shares), max: 1, position: "right", grid: { display: false } } }),
      },
      plugins: {
        legend: {
          position: "bottom",
          labels: { usePointStyle: true, boxWidth: 8, boxHeight: 8, padding: 14, sort: byIndex },
        },
        tooltip: { padding: 10, itemSort: byIndex, filter: ({ raw, dataset }) => raw != null && !dataset.isMark, callbacks: { label, ...tooltip } },
      },
    },
  };
}
