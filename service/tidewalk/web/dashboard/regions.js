// Colours for a graph's layout. A region lies around its capital, a node that keeps its title
// and its colour for as long as it can, so that the picture does not flicker.

import { COLOURS } from "./paint.js";

const SMOOTHING_ROUNDS = 10;
// Two capitals merge within the first share of the layout's size, and a new one arises past the second.
const [MERGE, SECEDE] = [0.075, 0.125];
const USURP = 1.3; // a node with this many times its capital's PageRank takes the title

export class Regions {
  #colours = new Map(); // of the capitals, oldest first
  #lastColours = new Map(); // of all landmarks

  get capitals() {
    return [...this.#colours.keys()];
  }

  /** Each landmark's index in COLOURS, given the landmarks' places. */
  colour({ nodes, nearest, rank }, bodies, indexOf) {
    const [x, y] = ["x", "y"].map((axis) =>
      smoothed(
        bodies.map((body) => body[axis]),
        nearest,
      ),
    );
    const size = Math.hypot(...[x, y].map((places) => Math.max(...places) - Math.min(...places)));
    const apart = (a, b) => Math.hypot(x[a] - x[b], y[a] - y[b]);
    const capitals = new Map();
    const isFree = (index, share) =>
      [...capitals.keys()].every((other) => apart(index, other) > share * Math.max(size, 300));

    for (const [node, colour] of this.#colours) {
      const index = indexOf.get(node);
      if (index < bodies.length && isFree(index, MERGE)) capitals.set(index, colour);
    }
    const byRank = [...bodies.keys()].sort((a, b) => rank[b] - rank[a]);
    for (const index of byRank) {
      if (!isFree(index, SECEDE)) continue;
      capitals.set(index, leastUsed([...capitals.values()], this.#lastColours.get(nodes[index])));
    }

    const closest = (index) =>
      [...capitals.keys()].reduce((a, b) => (apart(index, a) <= apart(index, b) ? a : b));
    const homes = bodies.map((_, index) => closest(index));
    const colours = homes.map((capital) => capitals.get(capital));
    const heir = (capital) =>
      byRank.find((index) => homes[index] === capital && rank[index] > USURP * rank[capital]);
    this.#colours = new Map(
      [...capitals].map(([capital, colour]) => [nodes[heir(capital) ?? capital], colour]),
    );
    this.#lastColours = new Map(colours.map((colour, index) => [nodes[index], colour]));
    return colours;
  }
}

/** Averaging over similar nodes draws each cluster together, nearly into a point. */
function smoothed(places, nearest) {
  for (let round = 0; round < SMOOTHING_ROUNDS; round++) {
    places = places.map(
      (own, index, all) =>
        nearest[index].reduce((sum, other) => sum + all[other], own) / (nearest[index].length + 1),
    );
  }
  return places;
}

function leastUsed(used, preferred = 0) {
  const uses = (colour) => used.filter((each) => each === colour).length;
  return [preferred, ...COLOURS.keys()].reduce((a, b) => (uses(a) <= uses(b) ? a : b));
}
