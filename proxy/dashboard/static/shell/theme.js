// Light or dark: as the system is, until the reader chooses.

import { drawCharts } from "../charts.js";
import { $ } from "../dom.js";

const systemDark = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

function applyTheme() {
  root.dataset.theme = localStorage.getItem("theme") ?? (systemDark.matches ? "dark" : "light");
  $("#theme").ariaLabel = $("#theme").title = root.dataset.theme === "dark" ? "Light theme" : "Dark theme";
  drawCharts();
}

systemDark.onchange = applyTheme;
$("#theme").onclick = () => {
  localStorage.setItem("theme", root.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
};
applyTheme();
