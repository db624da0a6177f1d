// A space's objects, in metres with y downwards, gliding from one picture to the next.

import { ALONE, ComponentColours, OWN, SMALLER } from "./component-colours.js";
import { drawGrid } from "./coordinates.js";
import { drawDots, drawHalos, drawLinks } from "./paint.js";
import { azimuthal, mercator, PLANE } from "./projections.js";
import { Scene } from "./scene.js";
import { Tiles } from "./tiles.js";
import { Tracks } from "./tracks.js";
import { geoCentroid, geoDistance } from "./vendor/libraries.js";
import { drawZones, zonePaths } from "./zones.js";

const RECENTRE_RADIANS = 0.1;
const LONGEST_GLIDE_MS = 2500;
const CLOSEST = { radiusPixels: 500, metrePixels: 4 };
const CALM = matchMedia("(prefers-reduced-motion: reduce)");

export class SpaceScene extends Scene {
  projection = PLANE;
  tiles = null;
  colourOf = new Map(); // by component
  #tracks = new Tracks();
  #colours = new ComponentColours();
  #zones = null;
  #zonePaths = [];
  #picture = null;
  #goal = [[], []];
  #groups = [];
  #shownAt = 0;
  #interval = 500;
  #advancedAt = 0;
  #arriveAt = 0;

  /** `map` has the settings of the base map. */
  constructor(map) {
    super();
    if (map.map_tiles) this.tiles = new Tiles(map);
  }

  setZones(zones) {
    this.#zones = zones;
    this.#zonePaths = zonePaths(zones, this.projection);
  }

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
      if (!this.projection.world) this.#tracks.extend(this.#goal, earlier, goal, picture.radius);
      this.#interval += 0.3 * (elapsed - this.#interval);
    }
    this.admit(picture.nodes);
    this.glide(...goal, 0);
    this.frame(...goal, 6 * picture.radius);
    this.closest = Math.max(CLOSEST.radiusPixels / picture.radius, CLOSEST.metrePixels);
    [this.#picture, this.#goal] = [picture, goal];
    this.colourOf = this.#colours.assign(picture);
    this.#groups = byColour(picture, this.colourOf);
    this.#shownAt = this.#advancedAt = now;
    // Arriving a little late, the objects are still moving when the next picture comes.
    this.#arriveAt = now + (CALM.matches ? 1 : 1.6 * this.#interval);
  }

  advance(now) {
    const remaining = this.#arriveAt - this.#advancedAt;
    if (remaining <= 0 || now <= this.#advancedAt) return this.#ground.unfinished;
    this.glide(...this.#goal, Math.min((now - this.#advancedAt) / remaining, 1));
    this.#advancedAt = now;
    return true;
  }

  draw(context, view) {
    const { projection } = this;
    this.#ground.draw(context, view, projection.world);
    if (!this.nodes.length) return;
    drawGrid(context, view, projection);
    drawZones(context, view, this.#zonePaths);
    const stretch = projection.stretch(view.transform.invert([view.width / 2, view.height / 2]));
    // At half the radius, two halos touch exactly when their objects are in contact.
    const halo = (view.transform.k * stretch * this.#picture.radius) / 2;
    drawHalos(context, view, this.#groups.slice(1), halo);
    drawLinks(context, view, this.#groups, 0.6);
    drawDots(context, view, this.#groups, (index) =>
      this.#picture.component[index] ? 0.85 : 0.68,
    );
  }

  get #ground() {
    return this.projection.world ? this.tiles : this.#tracks;
  }

  #project({ x, y, geographic }) {
    const coordinates = x.map((first, index) => [first, y[index]]);
    const projection = x.length ? this.#projectionFor(coordinates, geographic) : this.projection;
    if (projection !== this.projection) {
      [this.projection, this.#tracks] = [projection, new Tracks()];
      this.setZones(this.#zones);
      this.admit([]);
    }
    const points = coordinates.map((place) => projection.project(place));
    return [points.map(([east]) => east), points.map(([, south]) => south)];
  }

  /** The projection stays for as long as the objects are near its centre. */
  #projectionFor(coordinates, geographic) {
    if (!geographic) return PLANE;
    const centroid = geoCentroid({ type: "MultiPoint", coordinates });
    const [middle, { centre }] = [isNaN(centroid[0]) ? coordinates[0] : centroid, this.projection];
    if (centre && geoDistance(middle, centre) <= RECENTRE_RADIANS) return this.projection;
    return (this.tiles ? mercator : azimuthal)(middle);
  }
}

/** The present can change while its time stays, as more pings of that time come in. */
const looksAlike = (one, other) =>
  one.settled === other.settled &&
  ["nodes", "x", "y", "a", "b", "component"].every(
    (name) =>
      one[name].length === other[name].length &&
      one[name].every((value, index) => value === other[name][index]),
  );

function byColour({ component, a, b }, colourOf) {
  const colours = [ALONE, SMALLER, ...OWN];
  const groups = new Map(colours.map((colour) => [colour, { colour, nodes: [], links: [] }]));
  const groupOf = (index) => groups.get(colourOf.get(component[index]) ?? ALONE);
  component.forEach((_, index) => groupOf(index).nodes.push(index));
  a.forEach((index, contact) => groupOf(index).links.push(index, b[contact]));
  return [...groups.values()];
}
