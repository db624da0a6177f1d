// A graph's vectors in the plane. Springs join each landmark to those most similar to it, and
// every other node sits among its own. The layout carries on from picture to picture, so it is
// steady, and a node travels only when its vector does.

import { clear, COLOURS, drawDots, drawLinks } from "./paint.js";
import { Regions } from "./regions.js";
import { Scene } from "./scene.js";
import { forceLink, forceManyBody, forceSimulation, forceX, forceY } from "./vendor/libraries.js";

const GRAVITY = 0.07;
const FIRST_HEAT = 1;
const LATER_HEAT = 0.08;
const HURRY_MS = 24; // of each frame, while the layout is hot
const GLIDE_MS = 300;

export class GraphScene extends Scene {
  #simulation = forceSimulation()
    .stop()
    .alphaDecay(0.02)
    .alphaMin(0.02)
    .force("repel", forceManyBody().strength(-14).theta(1.2));
  #regions = new Regions();
  #bodies = new Map();
  #unfolding = false;
  #picture = null;
  #goal = [[], []];
  #groups = [];
  #advancedAt = 0;
  #restAt = 0;
  #colouredAt = 0;

  /** Uneven gravity gives the layout the shape of the stage. */
  shape(aspect) {
    this.#simulation.force("x", forceX().strength(GRAVITY / aspect ** 0.68));
    this.#simulation.force("y", forceY().strength(GRAVITY * aspect ** 0.68));
  }

  show(picture) {
    const { nodes, landmarks, nearest, cosines } = picture;
    const same = (name) => String(picture[name]) === String(this.#picture?.[name]);
    if (same("cosines") && same("rank") && same("nodes")) return;
    const known = nodes.slice(0, landmarks).map((node) => this.#bodies.get(node));
    const bodies = known.map((body, index) => body ?? beside(known[nearest[index][0]]));
    const springs = bodies.flatMap((source, index) =>
      nearest[index].map((other, rank) => ({
        source,
        target: bodies[other],
        cosine: cosines[index][rank],
      })),
    );
    const newcomers = known.filter((body) => !body).length / Math.max(landmarks, 1);
    const pull = forceLink(springs)
      .distance(12)
      .strength(({ cosine }) => 0.02 + 0.25 * Math.max(cosine, 0) ** 4);
    this.#simulation.force("pull", null).nodes(bodies).force("pull", pull);
    this.#simulation.alpha(Math.max(this.#simulation.alpha(), FIRST_HEAT * newcomers, LATER_HEAT));
    this.#bodies = new Map(bodies.map((body, index) => [nodes[index], body]));
    this.#picture = picture;
    // Regions found while the layout is still unfolding mean nothing.
    this.#unfolding ||= newcomers > 0.5;
    this.admit(nodes);
    this.#place(performance.now());
    this.#colour();
  }

  advance(now) {
    const simulation = this.#simulation;
    const elapsed = Math.max(now - this.#advancedAt, 0);
    this.#advancedAt = now;
    if (this.#picture && simulation.alpha() > simulation.alphaMin()) {
      const until = performance.now() + HURRY_MS;
      do simulation.tick();
      while (simulation.alpha() > LATER_HEAT && performance.now() < until);
      this.#place(now);
      if (now - this.#colouredAt > 500) this.#colour();
    }
    if (now < this.#restAt) this.glide(...this.#goal, 1 - Math.exp(-elapsed / GLIDE_MS));
    return now < this.#restAt;
  }

  draw(context, view) {
    clear(context, view);
    drawLinks(context, view, this.#groups, 0.3);
    const size = (index) => Math.min(0.4 + 0.7 * Math.sqrt(this.#picture.rank[index]), 3);
    drawDots(context, view, this.#groups, size);
  }

  #place(now) {
    const bodies = this.#simulation.nodes();
    const { nearest } = this.#picture;
    // Weights that differ from node to node keep those with the same landmarks apart.
    const among = (axis) => (landmarks, index) => {
      if (index < bodies.length) return bodies[index][axis];
      const [first, second, third] = landmarks.map((landmark) => bodies[landmark][axis]);
      const [u, v] = [(index * 0.7549) % 1, (index * 0.5698) % 1];
      return first + 0.5 * u * (second - first) + 0.5 * v * (third - first);
    };
    this.#goal = [nearest.map(among("x")), nearest.map(among("y"))];
    this.glide(...this.#goal, 0);
    this.frame(
      bodies.map(({ x }) => x),
      bodies.map(({ y }) => y),
      150,
    );
    this.#restAt = now + 6 * GLIDE_MS;
  }

  #colour() {
    const { nearest, landmarks } = this.#picture;
    if (this.#unfolding) this.#regions = new Regions();
    this.#unfolding &&= this.#simulation.alpha() > LATER_HEAT;
    const colours = this.#regions.colour(this.#picture, this.#simulation.nodes(), this.indexOf);
    this.#groups = COLOURS.map((colour) => ({ colour, nodes: [], links: [] }));
    nearest.forEach((others, index) => {
      const group = this.#groups[colours[index < landmarks ? index : others[0]]];
      group.nodes.push(index);
      if (index < landmarks) for (const other of others.slice(0, 3)) group.links.push(index, other);
    });
    this.labelled = this.#regions.capitals;
    this.#colouredAt = performance.now();
  }
}

const beside = (body) => (body ? { x: body.x + 1, y: body.y + 1 } : {});
