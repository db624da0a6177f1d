// Where objects have been since the view was opened. Without a base map, they draw their own.

import { clear } from "./paint.js";

const COLOUR = "#162c39";
const MAX_OBJECTS = 2000; // the tracks of more would only fill the background
const MAX_SEGMENTS = 20000;
const SEGMENTS_PER_FRAME = 3000;
const CELLS_PER_RADIUS = 6;
const LONGEST_RADII = 4;

export class Tracks {
  #segments = new Map(); // one for each cell of a grid, so that a busy street costs no more
  #unpainted = [];
  #canvas = document.createElement("canvas");
  #paintedFor = "";

  /** `from` and `to` are `[x, y]` columns, and `earlier` has each object's index in `from`. */
  extend(from, earlier, to, radius) {
    if (earlier.length > MAX_OBJECTS) return;
    earlier.forEach((before, index) => {
      const segment = [from[0][before], from[1][before], to[0][index], to[1][index]];
      const [x0, y0, x1, y1] = segment;
      const cell = [x1, y1].map((place) => Math.round((place * CELLS_PER_RADIUS) / radius)).join();
      const short = Math.hypot(x1 - x0, y1 - y0) < LONGEST_RADII * radius;
      if (short && !this.#segments.has(cell) && this.#segments.size < MAX_SEGMENTS) {
        this.#segments.set(cell, segment);
        this.#unpainted.push(segment);
      }
    });
  }

  /** Covers the whole view. */
  draw(context, view) {
    if (!this.#segments.size) return clear(context, view);
    const layer = this.#canvas.getContext("2d", { alpha: false });
    const { width, height } = context.canvas;
    const wanted = `${width} ${height} ${view.transform}`;
    if (wanted !== this.#paintedFor) {
      Object.assign(this.#canvas, { width, height });
      layer.scale(devicePixelRatio, devicePixelRatio);
      clear(layer, view);
      [this.#paintedFor, this.#unpainted] = [wanted, [...this.#segments.values()]];
    }
    Object.assign(layer, {
      strokeStyle: COLOUR,
      lineWidth: Math.min(view.width / 120, 9),
      lineCap: "round",
    });
    for (const [x0, y0, x1, y1] of this.#unpainted.splice(-SEGMENTS_PER_FRAME)) {
      layer.beginPath();
      layer.moveTo(...view.transform.apply([x0, y0]));
      layer.lineTo(...view.transform.apply([x1, y1]));
      layer.stroke();
    }
    context.drawImage(this.#canvas, 0, 0, view.width, view.height);
  }

  get unfinished() {
    return this.#unpainted.length > 0;
  }
}
