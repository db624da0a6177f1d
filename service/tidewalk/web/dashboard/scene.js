// What the two kinds of scene share: named places, and the frame around them.

const STRAYS = 0.002; // the share of nodes on each side that may lie outside the frame

export class Scene {
  nodes = [];
  indexOf = new Map();
  x = new Float64Array();
  y = new Float64Array();
  bounds = null;
  closest = 20;
  labelled = [];

  /** Is told the stage's width over its height. */
  shape() {}

  /** Take on new nodes. Those that were here keep their places, and the others get NaN. */
  admit(nodes) {
    const before = nodes.map((node) => this.indexOf.get(node));
    this.x = Float64Array.from(before, (index) => this.x[index]);
    this.y = Float64Array.from(before, (index) => this.y[index]);
    this.nodes = nodes;
    this.indexOf = new Map(nodes.map((node, index) => [node, index]));
  }

  /** Move every node this share of the way to its goal. */
  glide(goalX, goalY, share) {
    for (const [places, goals] of [
      [this.x, goalX],
      [this.y, goalY],
    ]) {
      for (let index = 0; index < places.length; index++) {
        const way = goals[index] - places[index];
        places[index] = isNaN(way) ? goals[index] : places[index] + share * way;
      }
    }
  }

  /** The frame stays put until the places spill out of it, or fill much less of it. */
  frame(x, y, leastSize) {
    if (!x.length) return;
    const [[left, right], [top, bottom]] = [x, y].map((places) => extent(places, leastSize));
    if (this.bounds) {
      const [l, t, r, b] = this.bounds;
      const slack = 0.02 * Math.max(r - l, b - t);
      const inside = left > l - slack && top > t - slack && right < r + slack && bottom < b + slack;
      if (inside && Math.min((right - left) / (r - l), (bottom - top) / (b - t)) > 0.8) return;
    }
    this.bounds = [left, top, right, bottom];
  }
}

function extent(places, leastSize) {
  const sorted = Float64Array.from(places).sort();
  const strays = Math.floor(STRAYS * sorted.length);
  const [low, high] = [sorted[strays], sorted.at(-1 - strays)];
  const padding = Math.max(leastSize - (high - low), 0) / 2;
  return [low - padding, high + padding];
}
