// A figure, and a chart of how it came to be.

import { amount, clock, compact, instant } from "./format.js";
import { html, uPlot, useEffect, useRef, useState } from "./vendor/libraries.js";

const LEAST_SECONDS = 20;
const DAY = 86400;
const SCHEME = matchMedia("(prefers-color-scheme: dark)");

/** The figure is the latest value, or that at `mark`: `{time, value, name}`, of which `time` is needed. */
export function Trend({ title, series, live, mark, format = amount, card = true }) {
  const marked = useRef();
  const holder = useRef();
  const chart = useRef();
  const [pointed, setPointed] = useState(null);
  useEffect(() => {
    const plot = (chart.current = new uPlot(
      options(holder.current, setPointed, marked),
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
  marked.current = mark?.time;
  useEffect(() => chart.current.setData(series), [times.join(), values.join(), mark?.time]);
  const atMark = mark && (mark.value ?? values[times.findLastIndex((time) => time <= mark.time)]);
  const [value, when] =
    times[pointed] === undefined
      ? [live ? (mark ? atMark : values.at(-1)) : null, live && mark?.name]
      : [values[pointed], `at ${clock(times[pointed], times.at(-1))}`];
  return html`
    <section class=${card ? "trend card" : "trend"}>
      <div class="heading">
        <div class="title"><h2>${title}</h2><span class="note">${when}</span></div>
        <strong>${format(value)}</strong>
      </div>
      <div class="chart" ref=${holder}></div>
    </section>
  `;
}

/** A label too near the right edge would be cut off, so it is left out. */
function clocks(plot, ticks, _axis, _space, step) {
  // Which part of "2024-05-17 09:30:00" tells the ticks apart.
  const [from, to] = step >= 28 * DAY ? [0, 7] : step >= DAY ? [5, 10] : [11, step >= 60 ? 16 : 19];
  const fits = (tick) => plot.valToPos(tick, "x") < plot.bbox.width / devicePixelRatio - 24;
  return ticks.map((tick) => (fits(tick) ? instant(tick).slice(from, to) : ""));
}

function options(holder, onPoint, marked) {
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
  function drawMark(plot) {
    if (!(marked.current < plot.data[0].at(-1))) return;
    plot.ctx.fillStyle = colour("--warn")();
    const across = Math.max(plot.valToPos(marked.current, "x", true), plot.bbox.left);
    plot.ctx.fillRect(across, plot.bbox.top, 1.5 * devicePixelRatio, plot.bbox.height);
  }
  return {
    tzDate: (seconds) => uPlot.tzDate(new Date(1000 * seconds), "Etc/UTC"),
    width: holder.clientWidth,
    height: holder.clientHeight,
    padding: [8, 2, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    hooks: { setCursor: [(plot) => onPoint(plot.cursor.idx)], draw: [drawMark] },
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
