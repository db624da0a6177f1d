// Shows a scene on a canvas: pans, zooms, follows the nodes, and finds the one under the pointer.
//
// A scene has `nodes`, their places `x` and `y`, `indexOf` (a Map), `advance(now)`, which says
// whether anything moved, `bounds`, the nodes to be `labelled`, and `draw(context, view)`.

import { drawFocus } from "./paint.js";
import { select, zoom, zoomIdentity } from "./vendor/libraries.js";

const MARGIN = { side: 28, top: 76, bottom: 52 };
const REACH = 16; // pixels within which the pointer finds a node
const EASING_MS = 250;

export class Camera {
  focus = { node: null, related: [] };
  #view = { width: 0, height: 0, transform: zoomIdentity, x: [], y: [] };
  #following = true;
  #placed = false;
  #stale = true;
  #pointer = null;
  #drawnAt = 0;

  constructor(canvas, scene, { onPick, onScale }) {
    Object.assign(this, { canvas, scene, context: canvas.getContext("2d", { alpha: false }) });
    // One finger scrolls the page, and two move the picture.
    this.zoom = zoom()
      .filter((event) => (event.touches ? event.touches.length > 1 : !event.button))
      .on("zoom", ({ transform, sourceEvent }) => {
        this.#view.transform = transform;
        this.#following &&= !sourceEvent;
        this.redraw();
        onScale(transform.k);
      });
    const point = (event) => {
      this.#pointer = event && [event.offsetX, event.offsetY];
      this.redraw();
    };
    this.selection = select(canvas)
      .call(this.zoom)
      .on("pointermove", (event) => point(event.pointerType === "mouse" ? event : null))
      .on("pointerleave", () => point(null))
      .on("click", (event) => onPick(scene.nodes[this.#nearest([event.offsetX, event.offsetY])]));
    this.sizes = new ResizeObserver(([{ contentRect }]) => this.#resize(contentRect));
    this.sizes.observe(canvas);
    this.request = requestAnimationFrame(this.#frame);
  }

  close() {
    cancelAnimationFrame(this.request);
    this.sizes.disconnect();
  }

  redraw() {
    this.#stale = true;
  }

  magnify(factor) {
    this.#following = false;
    this.selection.transition().call(this.zoom.scaleBy, factor);
  }

  follow() {
    this.#following = true;
  }

  #resize({ width, height }) {
    Object.assign(this.#view, { width, height });
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    this.#placed = false;
    this.redraw();
  }

  #frame = (now) => {
    this.request = requestAnimationFrame(this.#frame);
    const moved = this.scene.advance(now);
    if (!this.#view.width) return;
    if (this.#following && this.scene.nodes.length) this.#approachFit(now - this.#drawnAt);
    if (moved || this.#stale) this.#draw();
    this.#drawnAt = now;
    this.#stale = false;
  };

  #approachFit(elapsed) {
    const { width, height, transform } = this.#view;
    const [left, top, right, bottom] = this.scene.bounds;
    const room = [width - 2 * MARGIN.side, height - MARGIN.top - MARGIN.bottom];
    const centre = [width / 2, MARGIN.top + room[1] / 2];
    const fitting = Math.max(Math.min(room[0] / (right - left), room[1] / (bottom - top)), 1e-9);
    const [x, y] = transform.invert(centre);
    const [dx, dy] = [(left + right) / 2 - x, (top + bottom) / 2 - y];
    const near = Math.hypot(dx, dy) * fitting < 1 && Math.abs(fitting / transform.k - 1) < 0.003;
    if (near) return;
    const share = this.#placed ? 1 - Math.exp(-elapsed / EASING_MS) : 1;
    const scale = transform.k * (fitting / transform.k) ** share;
    const next = zoomIdentity.translate(...centre).scale(scale);
    this.selection.call(this.zoom.transform, next.translate(-x - share * dx, -y - share * dy));
    this.#placed = true;
  }

  #draw() {
    const { context, scene } = this;
    const view = this.#view;
    view.x = scene.x.map((x) => view.transform.applyX(x));
    view.y = scene.y.map((y) => view.transform.applyY(y));
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    scene.draw(context, view);
    const pointed = this.#pointer ? this.#nearest(this.#pointer) : undefined;
    this.canvas.style.cursor = pointed === undefined ? "" : "pointer";
    drawFocus(context, view, scene, this.focus, pointed);
  }

  #nearest([x, y]) {
    let [nearest, least] = [undefined, REACH ** 2];
    this.#view.x.forEach((across, index) => {
      const square = (across - x) ** 2 + (this.#view.y[index] - y) ** 2;
      if (square < least) [nearest, least] = [index, square];
    });
    return nearest;
  }
}
