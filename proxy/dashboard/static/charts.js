// Chart.js, in the page's theme.

import { el } from "./dom.js";

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** A place for a chart. `recipe` runs once it is on the page, and again when the theme changes. */
export const chart = (label, recipe, size = "") =>
  el(`div.chart.${size}`, { key: label }, el("canvas", { role: "img", ariaLabel: label, recipe }));

/** A chart that is already drawn keeps what the reader has switched off in its legend. */
export function drawCharts() {
  for (const old of Object.values(Chart.instances)) if (!old.canvas.isConnected) old.destroy();
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  for (const canvas of document.querySelectorAll("canvas")) {
    const [drawn, { data, options }] = [Chart.getChart(canvas), configure(canvas.recipe())];
    if (drawn) {
      const isHidden = new Map(drawn.data.datasets.map(({ label }, index) => [label, !drawn.isDatasetVisible(index)]));
      for (const dataset of data.datasets) dataset.hidden = isHidden.get(dataset.label) ?? dataset.hidden;
      Object.assign(drawn, { data, options }).update();
    } else {
      new Chart(canvas, { data, options });
    }
  }
}

export const bars = (label, data, name) => ({
  type: "bar", label, data, backgroundColor: colour(name), order: 2, maxBarThickness: 36, stack: "bars",
  categoryPercentage: 0.94, barPercentage: 0.9,
});

export const line = (label, data, name, options) => ({
  type: "line", label, data, borderColor: colour(name), backgroundColor: colour(name), order: 1, stack: label,
  borderWidth: 2, pointRadius: 0, ...options,
});

/** `format` words the left axis, and `range` bounds it. With `shares`, a right axis runs to 100%. */
function configure({ labels, datasets, format, shares, range, tooltip, onPick }) {
  const color = colour("muted");
  const axis = (words) => ({
    beginAtZero: true, border: { display: false }, ticks: { maxTicksLimit: 6, includeBounds: false, callback: words, color },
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
      onHover: ({ chart: { canvas } }, [point]) => (canvas.style.cursor = point && onPick ? "pointer" : ""),
      scales: {
        x: { stacked: true, grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 28, color } },
        y: { ...axis(format), ...range, stacked: true, grid: { color: colour("line") } },
        ...(shares && { share: { ...axis(shares), max: 1, position: "right", grid: { display: false } } }),
      },
      plugins: {
        legend: {
          position: "bottom",
          labels: { usePointStyle: true, boxWidth: 8, boxHeight: 8, padding: 14, sort: byIndex, color },
        },
        tooltip: { padding: 10, itemSort: byIndex, filter: ({ raw, dataset }) => raw != null && !dataset.isMark, callbacks: { label, ...tooltip } },
      },
    },
  };
}
