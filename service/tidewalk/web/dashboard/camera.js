// Shows a scene on a canvas: pans, zooms, follows the nodes, and finds the one under the pointer.
//
// A scene has `nodes`, their places `x` and `y`, `indexOf` (a Map), `shape(aspect)`, `advance(now)`,
// which says whether anything moved, `bounds`, `closest` (the most pixels to a unit that are worth
// zooming to), the nodes to be `labelled`, and `draw(context, view)`.

import { drawFocus } from "./paint.js";
import { select, zoom, zoomIdentity } from "./vendor/libraries.js";

const MARGIN = { side: 28, top: 84, bottom: 64 };
const EDGE = { side: 10, top: 60, bottom: 40 }; // nearer than this, the caption or the legend hides a node
const REACH = 16; // pixels within which the pointer finds a node
const EASING_MS = 250;
const FARTHEST = 1 / 16; // of the scale that fits
const PAN_PIXELS = 80;
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOM_KEYS = { "+": 2, "=": 2, "-": 0.5 };

export class Camera {
  #focus = { node: null, related: [] };
  #view = { width: 0, height: 0, transform: zoomIdentity, x: [], y: [] };
  #following = true;
  #tracking = false; // whether the chosen node is kept in view, which holds until the user pans
  #centring = false;
  #placed = false;
  #stale = true;
  #pointer = null;
  #drawnAt = 0;

  /** `onView(transform, place)` is told the place under the pointer, or else that in the middle. */
  constructor(canvas, scene, { onPick, onView }) {
    Object.assign(this, { canvas, scene, onView, context: canvas.getContext("2d", { alpha: false }) });
    // One finger scrolls the page, and two move the picture.
    this.zoom = zoom()
      .filter((event) => (event.touches ? event.touches.length > 1 : !event.button))
      .on("zoom", ({ transform, sourceEvent }) => {
        this.#view.transform = transform;
        if (sourceEvent) this.#following = this.#tracking = false;
        this.redraw();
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

  /** `focus` is `{node, related}`. A node that is newly chosen is brought into view. */
  setFocus(focus) {
    if (focus.node !== this.#focus.node) [this.#tracking, this.#centring] = [true, false];
    this.#focus = focus;
    this.redraw();
  }

  magnify(factor) {
    this.#following = false;
    this.selection.transition().call(this.zoom.scaleBy, factor, this.#tracked());
  }

  follow() {
    [this.#following, this.#tracking] = [true, false];
  }

  /** Returns whether the key means something. */
  press(key) {
    if (key in ARROWS) {
      this.#following = this.#tracking = false;
      this.#pan(...ARROWS[key].map((way) => way * PAN_PIXELS));
    } else if (key in ZOOM_KEYS) this.magnify(ZOOM_KEYS[key]);
    else if (key === "0") this.follow();
    else return false;
    return true;
  }

  #pan(across, down) {
    const { k } = this.#view.transform;
    this.selection.call(this.zoom.translateBy, across / k, down / k);
  }

  #resize({ width, height }) {
    Object.assign(this.#view, { width, height });
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    if (width && height) this.scene.shape(width / height);
    this.#placed = false;
    this.redraw();
  }

  #frame = (now) => {
    this.request = requestAnimationFrame(this.#frame);
    const moved = this.scene.advance(now);
    if (!this.#view.width) return;
    if (this.scene.nodes.length) this.#steer(1 - Math.exp(-(now - this.#drawnAt) / EASING_MS));
    if (moved || this.#stale) this.#draw();
    this.#drawnAt = now;
    this.#stale = false;
  };

  /** Goes this share of the way to where the picture should be. */
  #steer(share) {
    const { width, height } = this.#view;
    const [left, top, right, bottom] = this.scene.bounds;
    const room = [width - 2 * MARGIN.side, height - MARGIN.top - MARGIN.bottom];
    const centre = [width / 2, MARGIN.top + room[1] / 2];
    const fitting = Math.max(Math.min(room[0] / (right - left), room[1] / (bottom - top)), 1e-9);
    this.zoom.scaleExtent([FARTHEST * fitting, Math.max(4 * fitting, this.scene.closest)]);
    const fitted = !this.#following || this.#approachFit(centre, fitting, this.#placed ? share : 1);
    if (fitted) this.#keepInView(centre, share);
  }

  /** Returns whether it was there already. */
  #approachFit(centre, fitting, share) {
    const { transform } = this.#view;
    const [left, top, right, bottom] = this.scene.bounds;
    const [x, y] = transform.invert(centre);
    const [dx, dy] = [(left + right) / 2 - x, (top + bottom) / 2 - y];
    const near = Math.hypot(dx, dy) * fitting < 1 && Math.abs(fitting / transform.k - 1) < 0.003;
    if (near) return true;
    const scale = transform.k * (fitting / transform.k) ** share;
    const next = zoomIdentity.translate(...centre).scale(scale);
    this.selection.call(this.zoom.transform, next.translate(-x - share * dx, -y - share * dy));
    this.#placed = true;
    return false;
  }

  #keepInView(centre, share) {
    const place = this.#tracked();
    if (!place) return;
    const [[x, y], { width, height }] = [place, this.#view];
    const hidden = x < EDGE.side || x > width - EDGE.side || y < EDGE.top || y > height - EDGE.bottom;
    const way = [centre[0] - x, centre[1] - y];
    this.#centring = hidden || (this.#centring && Math.hypot(...way) > REACH);
    if (!this.#centring) return;
    this.#following = false;
    this.#pan(...way.map((pixels) => share * pixels));
  }

  /** Where the node is drawn that is kept in view. */
  #tracked() {
    const index = this.#tracking ? this.scene.indexOf.get(this.#focus.node) : undefined;
    if (index === undefined) return undefined;
    return this.#view.transform.apply([this.scene.x[index], this.scene.y[index]]);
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
    drawFocus(context, view, scene, this.#focus, pointed);
    const place = view.transform.invert(this.#pointer ?? [view.width / 2, view.height / 2]);
    this.onView(view.transform, place);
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
