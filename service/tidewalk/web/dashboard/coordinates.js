// Coordinates in words, and as a grid over the picture.

import { near } from "./projections.js";

const SPACING = 130; // the least pixels between two lines
const PIECES = 48; // of a line, which may be curved
const CLEAR = { top: 70, bottom: 70, side: 36 }; // of labels, for the caption and the legend

/** One coordinate: `axis` is 0 for x or the longitude, and 1 for y or the latitude. */
function coordinate(value, axis, geographic, digits) {
  const rounded = Number((geographic && !axis ? near(value, 0) : value).toFixed(digits)) + 0;
  const options = { minimumFractionDigits: digits };
  if (!geographic) return `${"xy"[axis]} ${rounded.toLocaleString("en", options)}`;
  return `${Math.abs(rounded).toFixed(digits)}°\u00a0${["EW", "NS"][axis][Number(rounded < 0)]}`;
}

export const placeName = (place, geographic) =>
  (geographic ? [1, 0] : [0, 1])
    .map((axis) => coordinate(place[axis], axis, geographic, geographic ? 5 : 1))
    .join(", ");

/** The greatest of 1, 2 and 5 times a power of ten that is not above `most`. */
export function roundStep(most) {
  const decade = 10 ** Math.floor(Math.log10(most));
  return decade * ([5, 2].find((step) => step * decade <= most) ?? 1);
}

export function drawGrid(context, view, projection) {
  const { width, height, transform } = view;
  const shares = [0, 0.25, 0.5, 0.75, 1];
  const seen = shares.flatMap((across) =>
    shares.map((down) => projection.invert(transform.invert([across * width, down * height]))),
  );
  const ranges = [0, 1].map((axis) => {
    const values = seen.map((place) => place[axis]);
    return [Math.min(...values), Math.max(...values)];
  });
  // Past this, a line would run round the far side of the Earth.
  const reach = projection.geographic ? 179.9 : Infinity;
  const middle = projection.centre?.[0] ?? 0;
  ranges[0] = [Math.max(ranges[0][0], middle - reach), Math.min(ranges[0][1], middle + reach)];
  Object.assign(context, { strokeStyle: "#ffffff14", fillStyle: "#b0c0c8", lineWidth: 1 });
  Object.assign(context, { font: "10.5px Inter, sans-serif", textBaseline: "bottom" });
  for (const axis of [0, 1]) {
    const [[low, high], [from, to]] = [ranges[axis], ranges[1 - axis]];
    const round = roundStep((2.2 * SPACING * (high - low)) / [width, height][axis]);
    const step = projection.geographic ? Math.min(round, 30) : round;
    if (!(step > 1e-9)) continue;
    const digits = Math.max(-Math.floor(Math.log10(step) + 1e-9), 0);
    for (let count = Math.ceil(low / step); count * step <= high; count++) {
      const points = Array.from({ length: PIECES + 1 }, (_, piece) => {
        const place = [count * step, from + ((to - from) * piece) / PIECES];
        return transform.apply(projection.project(axis ? place.reverse() : place));
      });
      context.beginPath();
      for (const point of points) context.lineTo(...point);
      context.stroke();
      drawLabel(context, view, axis, points, coordinate(count * step, axis, projection.geographic, digits));
    }
  }
  context.textAlign = "start";
}

/** A label stands where its line crosses the bottom edge, or the right one. */
function drawLabel(context, { width, height }, axis, points, text) {
  const [edge, along] = [axis ? width - 6 : height - 3, 1 - axis];
  const next = points.findIndex((point, at) => at && point[along] < edge !== points[at - 1][along] < edge);
  if (next < 0) return;
  const [one, other] = [points[next - 1], points[next]];
  const at = one[axis] + ((other[axis] - one[axis]) * (edge - one[along])) / (other[along] - one[along]);
  const [least, most] = axis ? [CLEAR.top, height - CLEAR.bottom] : [CLEAR.side, width - CLEAR.side];
  context.textAlign = axis ? "right" : "center";
  if (least < at && at < most) context.fillText(text, ...(axis ? [edge, at - 2] : [at, edge]));
}
