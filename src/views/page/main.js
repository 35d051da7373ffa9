const themeButton = document.getElementById("theme");
const darkQuery = matchMedia("(prefers-color-scheme: dark)");

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  themeButton.textContent = isDark ? "Light" : "Dark";
  themeButton.ariaLabel = `Use the ${isDark ? "light" : "dark"} theme`;
  redrawCharts();
}

const pageData = JSON.parse(document.getElementById("data").textContent);
(pageData.page === "diff" ? diffPage : tracePage)(pageData);
setTheme(darkQuery.matches);
themeButton.addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
darkQuery.addEventListener("change", () => setTheme(darkQuery.matches));
addEventListener("scroll", followScroll, { passive: true, capture: true });
new ResizeObserver(() => {
  for (const chart of charts) if (chart.width !== chart.canvas.clientWidth) chart.redraw();
}).observe(document.querySelector("main"));
// A task that is queued in a frame runs once that frame has been painted.
requestAnimationFrame(() => setTimeout(() => {
  document.documentElement.dataset.drawnMs = Math.round(performance.mark("drawn").startTime);
}));
