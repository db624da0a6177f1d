// A space's objects, in metres with y downwards, gliding from one picture to the next.

import { ComponentColours } from "./component-colours.js";
import { COLOURS, drawDots, drawHalos, drawLinks } from "./paint.js";
import { Scene } from "./scene.js";
import { Tracks } from "./tracks.js";
import { geoAzimuthalEquidistant, geoCentroid, geoDistance } from "./vendor/libraries.js";

const EARTH_METRES = 6371009;
const RECENTRE_RADIANS = 0.1;
const ALONE = "#7893a1";
const LONGEST_GLIDE_MS = 2500;
const CALM = matchMedia("(prefers-reduced-motion: reduce)");

export class SpaceScene extends Scene {
  #tracks = new Tracks();
  #colours = new ComponentColours();
  #picture = null;
  #centre = null;
  #goal = [[], []];
  #groups = [];
  #shownAt = 0;
  #interval = 500;
  #advancedAt = 0;
  #arriveAt = 0;

  show(picture) {
    const before = this.#picture;
    if (before && looksAlike(picture, before)) return;
    // Nothing has travelled between the present and the settled instant.
    const switched = picture.settled !== before?.settled;
    if (switched) this.admit([]);
    const now = performance.now();
    const elapsed = now - this.#shownAt;
    const goal = this.#project(picture);
    if (!switched && elapsed < LONGEST_GLIDE_MS) {
      const earlier = picture.nodes.map((node) => this.indexOf.get(node));
      this.#tracks.extend(this.#goal, earlier, goal, picture.radius);
      this.#interval += 0.3 * (elapsed - this.#interval);
    }
    this.admit(picture.nodes);
    this.glide(...goal, 0);
    this.frame(...goal, 6 * picture.radius);
    [this.#picture, this.#goal] = [picture, goal];
    this.#groups = byColour(picture, this.#colours.assign(picture));
    this.#shownAt = this.#advancedAt = now;
    // Arriving a little late, the objects are still moving when the next picture comes.
    this.#arriveAt = now + (CALM.matches ? 1 : 1.6 * this.#interval);
  }

  advance(now) {
    const remaining = this.#arriveAt - this.#advancedAt;
    if (remaining <= 0 || now <= this.#advancedAt) return this.#tracks.unfinished;
    this.glide(...this.#goal, Math.min((now - this.#advancedAt) / remaining, 1));
    this.#advancedAt = now;
    return true;
  }

  draw(context, view) {
    this.#tracks.draw(context, view);
    if (!this.#picture) return;
    // At half the radius, two halos touch exactly when their objects are in contact.
    drawHalos(context, view, this.#groups.slice(1), (view.transform.k * this.#picture.radius) / 2);
    drawLinks(context, view, this.#groups, 0.6);
    drawDots(context, view, this.#groups, (index) =>
      this.#picture.component[index] ? 0.85 : 0.68,
    );
  }

  /** A projection about the objects' own middle needs no care at the poles or the antimeridian. */
  #project({ x, y, geographic }) {
    if (!geographic || !x.length) return [x, y.map((north) => -north)];
    const coordinates = x.map((lon, index) => [lon, y[index]]);
    const middle = geoCentroid({ type: "MultiPoint", coordinates });
    if (!this.#centre || geoDistance(middle, this.#centre) > RECENTRE_RADIANS) {
      this.#centre = isNaN(middle[0]) ? coordinates[0] : middle;
      this.#tracks = new Tracks();
      this.admit([]);
    }
    const rotation = this.#centre.map((degrees) => -degrees);
    const points = coordinates.map(geoAzimuthalEquidistant().rotate(rotation).scale(EARTH_METRES));
    return [points.map(([east]) => east), points.map(([, south]) => south)];
  }
}

/** The present can change while its time stays, as more pings of that time come in. */
const looksAlike = (one, other) =>
  one.settled === other.settled &&
  ["nodes", "x", "y", "a", "b"].every(
    (name) =>
      one[name].length === other[name].length &&
      one[name].every((value, index) => value === other[name][index]),
  );

function byColour({ component, a, b }, colourOf) {
  const groups = [ALONE, ...COLOURS].map((colour) => ({ colour, nodes: [], links: [] }));
  const groupOf = (index) => groups[component[index] && 1 + colourOf.get(component[index])];
  component.forEach((_, index) => groupOf(index).nodes.push(index));
  a.forEach((index, contact) => groupOf(index).links.push(index, b[contact]));
  return groups;
}
