// The large picture of a network, with its caption, its controls and any notice over it.

import { Camera } from "./camera.js";
import { placeName, roundStep } from "./coordinates.js";
import { distance } from "./format.js";
import { Notice } from "./notices.js";
import { linkTo } from "./parts.js";
import { Timeline } from "./timeline.js";
import { html, useEffect, useMemo, useRef, useState } from "./vendor/libraries.js";

const SCALE_PIXELS = 110;
const KEYS = "Arrow keys pan, plus and minus zoom, and 0 fits.";
const NO_TILES = "The base map does not load; check map_tiles.";

// A scene outlives its view, so that a layout or tracks are as they were on coming back.
const scenes = new Map();

/** The view's scene, which `newScene()` makes the first time, once it has been shown the picture. */
export function useScene(view, newScene, picture) {
  if (!scenes.has(view)) scenes.set(view, newScene());
  const scene = scenes.get(view);
  useMemo(() => picture && scene.show(picture), [picture]);
  return scene;
}

/** `focus` is `{node, related, unlinked}`. `notes` go under the caption, and `credit` under a map. */
export function Stage({ network, scene, picture, failure, playback, focus, caption, notes, legend, credit }) {
  const canvas = useRef();
  const camera = useRef();
  const [scale, setScale] = useState(null);
  const [place, setPlace] = useState(null);
  const [mapFails, setMapFails] = useState(false);
  function onView({ k }, point) {
    const { projection, tiles } = scene;
    if (!projection) return;
    setScale(Number((k * projection.stretch(point)).toPrecision(3)));
    setPlace(placeName(projection.invert(point), projection.geographic));
    setMapFails(Boolean(projection.world && tiles.failing));
  }
  useEffect(() => {
    const onPick = (node) => (location.hash = linkTo(network, node));
    camera.current = new Camera(canvas.current, scene, { onPick, onView });
    return () => camera.current.close();
  }, []);
  useEffect(() => camera.current.setFocus(focus), [JSON.stringify(focus)]);
  function onKeyDown(event) {
    const modified = event.ctrlKey || event.metaKey || event.altKey;
    if (!modified && camera.current.press(event.key)) event.preventDefault();
  }
  const drawn = picture?.nodes.length > 0;
  return html`
    <section class="stage">
      <div class="scene" onKeyDown=${onKeyDown}>
        <canvas ref=${canvas} tabindex="0" role="img" aria-label="A picture of ${network.name}. ${KEYS}" />
        ${
          drawn &&
          html`
          <div class="caption">
            <h1>${network.name}</h1>
            <p class="note">${caption}</p>
            ${notes} ${mapFails && html`<p class="note warning">${NO_TILES}</p>`}
          </div>
          <div class="controls">
            <button aria-label="Zoom in" onClick=${() => camera.current.magnify(2)}>+</button>
            <button aria-label="Zoom out" onClick=${() => camera.current.magnify(0.5)}>−</button>
            <button onClick=${() => camera.current.follow()}>Fit</button>
          </div>
          <div class="legend note">
            <div>
              <p>${legend} <span class="hint">Click a dot for its details.</span> <span class="keys">${KEYS}</span></p>
              ${credit && html`<p class="credit">${credit}</p>`}
            </div>
            ${scale && html`<div class="where"><${ScaleBar} pixelsPerMetre=${scale} /><p class="place">${place}</p></div>`}
          </div>
        `
        }
        <${Notice} network=${network} picture=${picture} failure=${failure} />
      </div>
      <${Timeline} playback=${playback} />
    </section>
  `;
}

function ScaleBar({ pixelsPerMetre }) {
  const metres = roundStep(SCALE_PIXELS / pixelsPerMetre);
  return html`<p class="scale" style=${{ width: `${metres * pixelsPerMetre}px` }}>${distance(metres)}</p>`;
}
