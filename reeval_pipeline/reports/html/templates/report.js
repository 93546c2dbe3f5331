// Plotly reads some HTML in its labels, so nothing that a user or a model wrote is ever given to it.
const HOUR = 3600e3, DAY = 24 * HOUR;
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const axis = (more) => ({ fixedrange: true, gridcolor: colour("line"), zeroline: false, automargin: true, ...more });

function trend({ days, passed, graded, marks }) {
  const [first, last] = [days[0], days.at(-1)].map(Date.parse);
  const data = [{
    x: days,
    y: passed.map((count, at) => count / graded[at]),
    text: passed.map((count, at) => `${count} of ${graded[at]}`),
    mode: "lines+markers",
    line: { color: colour("accent"), width: 2 },
    marker: { size: days.length > 45 ? 2 : 5 },
    hovertemplate: "%{x|%b %-d, %Y}: %{y:.0%}, %{text}<extra></extra>",
    cliponaxis: false,
  }];
  const line = { color: colour("review"), width: 1.5, dash: "4px,3px" };
  return [data, {
    xaxis: axis({
      type: "date", showgrid: false, tickangle: 0, nticks: 4,
      tickformat: last - first > 200 * DAY ? "%b %Y" : "%b %-d",
      ...(last - first < 4 * DAY && { dtick: DAY }),
    }),
    yaxis: axis({ range: [-0.05, 1.05], tickvals: [0, 0.5, 1], tickformat: ".0%" }),
    shapes: marks.map((day) => ({ type: "line", x0: day, x1: day, y0: 0, y1: 1, yref: "paper", line })),
    hovermode: "x",
  }];
}

function sweep(points, width) {
  const looks = [["square-open", "soft"], ["circle", "accent"], ["triangle-up", "review"], ["x", "pass"]];
  const axes = [...new Set(points.map((point) => point.axis))].filter((name) => name !== "baseline");
  const series = (name) => {
    // Settings with the same result share one point.
    const spots = new Map();
    for (const { x, y, value } of points.filter((point) => point.axis === name)) {
      spots.set(`${x} ${y}`, { x, y, values: [...(spots.get(`${x} ${y}`)?.values ?? []), value] });
    }
    const all = [...spots.values()];
    const text = all.map(({ values }) => (values.length > 1 ? `${values[0]}–${values.at(-1)}` : `${values[0]}`));
    return { x: all.map((spot) => spot.x), y: all.map((spot) => spot.y), text, cliponaxis: false };
  };
  // A point is named only where its name has room. The others are named on hover, and in the table.
  const [wide, high] = ["x", "y"].map((side) => Math.max(1, ...points.map((point) => point[side])));
  const taken = [];
  const hasRoom = (x, y) =>
    !taken.some((spot) => Math.abs(spot.x - x) < (wide * 75) / width && Math.abs(spot.y - y) < high / 10) && taken.push({ x, y });
  const result = "%{y} false passes, %{x:,} to review<extra></extra>";
  const data = axes.map((name, at) => {
    const [symbol, shade] = looks[at % looks.length], color = colour(shade), found = series(name);
    return {
      ...found,
      name: name.replace("zones.", ""),
      mode: found.x.length > 1 ? "lines+markers+text" : "markers",
      text: found.text.map((text, spot) => (found.x.length > 1 && hasRoom(found.x[spot], found.y[spot]) ? text : "")),
      hovertext: found.text,
      textposition: "top right",
      textfont: { color, size: 11 },
      marker: { symbol, color, size: 9 },
      line: { color, width: 1 },
      hovertemplate: `${name} %{hovertext}: ${result}`,
    };
  });
  const ring = { symbol: "circle-open", size: 20, color: colour("ink"), line: { width: 2 } };
  data.push({ ...series("baseline"), name: "as configured", mode: "markers", marker: ring, hovertemplate: `As configured: ${result}` });
  const counting = (text, most) =>
    axis({ title: { text, standoff: 12 }, range: [-0.08 * most, 1.15 * most], tickformat: ",d", ...(most < 6 && { dtick: 1 }) });
  return [data, {
    xaxis: counting("verdicts sent to review", wide),
    yaxis: counting("false passes", high),
    showlegend: true,
    legend: { orientation: "h", y: 1.02, yanchor: "bottom", x: 0 },
  }];
}

const drawn = new Set();
function draw(chart) {
  const [data, layout] = chart.dataset.trend ? trend(JSON.parse(chart.dataset.trend)) : sweep(JSON.parse(chart.dataset.sweep), chart.clientWidth);
  const common = {
    margin: { l: 0, r: 12, t: 6, b: 24, pad: 3 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: colour("soft"), size: 12, family: getComputedStyle(document.body).fontFamily },
    showlegend: false,
  };
  Plotly.react(chart, data, { ...common, ...layout }, { displayModeBar: false, responsive: true });
  drawn.add(chart);
}

// A project can have hundreds of evals, so a chart is drawn when it comes near the screen.
const charts = document.querySelectorAll(".chart");
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) if (isIntersecting && !drawn.has(target)) draw(target);
}, { rootMargin: "3000px" });
charts.forEach((chart) => watcher.observe(chart));
addEventListener("beforeprint", () => charts.forEach(draw));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawn.forEach(draw));

for (const time of document.querySelectorAll("time")) {
  time.title = time.textContent;
  time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}
// Decided when the file is opened: a nightly run that has died writes no new report to say so.
const late = document.getElementById("late");
if (late) late.hidden = Date.now() - Date.parse(late.dataset.since) < 36 * HOUR;
