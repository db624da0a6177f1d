// A figure, and a chart of how it came to be.

import { amount, compact } from "./format.js";
import { html, uPlot, useEffect, useRef, useState } from "./vendor/libraries.js";

const LEAST_SECONDS = 20;
const SCHEME = matchMedia("(prefers-color-scheme: dark)");

export function Trend({ title, series, live, format = amount, card = true }) {
  const holder = useRef();
  const chart = useRef();
  const [pointed, setPointed] = useState(null);
  useEffect(() => {
    const plot = (chart.current = new uPlot(
      options(holder.current, setPointed),
      series,
      holder.current,
    ));
    const sizes = new ResizeObserver(([{ contentRect }]) => plot.setSize(contentRect));
    sizes.observe(holder.current);
    const repaint = () => plot.redraw();
    SCHEME.addEventListener("change", repaint);
    return () => {
      sizes.disconnect();
      SCHEME.removeEventListener("change", repaint);
      plot.destroy();
    };
  }, []);
  const [times, values] = series;
  useEffect(() => chart.current.setData(series), [times.at(-1)]);
  return html`
    <section class=${card ? "trend card" : "trend"}>
      <div class="heading">
        <h2>${title}</h2>
        <strong>${format(pointed === null ? (live ? values.at(-1) : null) : values[pointed])}</strong>
      </div>
      <div class="chart" ref=${holder}></div>
    </section>
  `;
}

/** A label too near the right edge would be cut off, so it is left out. */
function clocks(plot, ticks) {
  const fits = (tick) => plot.valToPos(tick, "x") < plot.bbox.width / devicePixelRatio - 24;
  return ticks.map((tick) => (fits(tick) ? new Date(1000 * tick).toLocaleTimeString("en-GB") : ""));
}

function options(holder, onPoint) {
  const colour = (name) => () => getComputedStyle(holder).getPropertyValue(name);
  const axis = {
    stroke: colour("--faint"),
    font: "11px Inter, sans-serif",
    ticks: { show: false },
  };
  function wash({ ctx, bbox }) {
    const gradient = ctx.createLinearGradient(0, bbox.top, 0, bbox.top + bbox.height);
    gradient.addColorStop(0, `${colour("--sea")()}48`);
    gradient.addColorStop(1, `${colour("--sea")()}04`);
    return gradient;
  }
  return {
    width: holder.clientWidth,
    height: holder.clientHeight,
    padding: [8, 2, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    hooks: { setCursor: [(plot) => onPoint(plot.cursor.idx)] },
    scales: {
      x: {
        range: ({ data: [times] }) => [
          Math.min(times[0], times.at(-1) - LEAST_SECONDS),
          times.at(-1),
        ],
      },
      y: { range: (_, low, high) => [0, 1.15 * high || 1] },
    },
    axes: [
      { ...axis, size: 20, gap: 6, space: 64, grid: { show: false }, values: clocks },
      {
        ...axis,
        size: 36,
        space: 22,
        grid: { stroke: colour("--rule"), width: 1 },
        values: (_, ticks) => ticks.map(compact),
      },
    ],
    series: [{}, { stroke: colour("--sea"), width: 1.75, fill: wash, points: { show: false } }],
  };
}
