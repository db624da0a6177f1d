// The base map: raster tiles from the server that the settings name, dimmed so that objects stand out.

import { clear } from "./paint.js";

const TILE_PIXELS = 256;
const KEPT_TILES = 300;
const DIMMING = 0.68;
const REQUEST_MS = 150; // so that a zoom does not ask for every level that it passes
const RETRY_MS = 15000;

export class Tiles {
  unfinished = false; // whether a tile has come, or failed, since the last drawing
  failing = false; // whether every tile in view has failed
  #tiles = new Map(); // `{image, failed}` by URL, least recently drawn first
  #missing = [];
  #timer = null;

  constructor({ map_tiles, map_max_zoom }) {
    Object.assign(this, { template: map_tiles, maxZoom: map_max_zoom });
  }

  /** Covers the whole view. `world` is that of the Mercator projection. */
  draw(context, view, world) {
    const worldPixels = world.size * view.transform.k;
    const zoom = Math.min(Math.max(Math.round(Math.log2(worldPixels / TILE_PIXELS)), 0), this.maxZoom);
    const [count, size] = [2 ** zoom, worldPixels / 2 ** zoom];
    const [left, top] = view.transform.apply(world.corner);
    const urls = new Set();
    clear(context, view);
    for (let row = Math.max(Math.floor(-top / size), 0); row < count && top + row * size < view.height; row++) {
      for (let column = Math.floor(-left / size); left + column * size < view.width; column++) {
        const tile = [zoom, ((column % count) + count) % count, row];
        // Whole pixels leave no seams.
        const [x, y] = [left + column * size, top + row * size].map(Math.floor);
        this.#drawTile(context, tile, [x, y, Math.ceil(size) + 1, Math.ceil(size) + 1]);
        urls.add(this.#url(...tile));
      }
    }
    context.globalAlpha = DIMMING;
    clear(context, view);
    context.globalAlpha = 1;
    this.unfinished = false;
    this.failing = urls.size > 0 && [...urls].every((url) => this.#tiles.get(url)?.failed);
    this.#missing = [...urls].filter((url) => !this.#tiles.has(url));
    if (this.#missing.length) this.#timer ??= setTimeout(() => this.#request(), REQUEST_MS);
  }

  #url(z, x, y) {
    return this.template.replace(/\{([zxy])\}/g, (_, name) => ({ z, x, y })[name]);
  }

  /** Until a tile has come, its part of a coarser one stands in for it. */
  #drawTile(context, [zoom, x, y], box) {
    for (let up = 0; up <= zoom; up++) {
      const url = this.#url(zoom - up, x >> up, y >> up);
      const tile = this.#tiles.get(url);
      if (!tile?.image) continue;
      this.#tiles.delete(url);
      this.#tiles.set(url, tile);
      const part = tile.image.width / 2 ** up;
      return context.drawImage(tile.image, (x % 2 ** up) * part, (y % 2 ** up) * part, part, part, ...box);
    }
  }

  #request() {
    this.#timer = null;
    for (const url of this.#missing) {
      const image = new Image();
      const note = (tile) => {
        if (tile) this.#tiles.set(url, tile);
        else this.#tiles.delete(url);
        this.unfinished = true;
      };
      image.onload = () => note({ image });
      image.onerror = () => {
        note({ failed: true });
        setTimeout(note, RETRY_MS);
      };
      // Public tile servers refuse a request that does not say which site it is for.
      image.referrerPolicy = "strict-origin";
      image.src = url;
      this.#tiles.set(url, {});
    }
    for (const url of [...this.#tiles.keys()].slice(0, -KEPT_TILES)) this.#tiles.delete(url);
  }
}
