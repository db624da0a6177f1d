// The large picture of a network, with its caption, its controls and any notice over it.

import { Camera } from "./camera.js";
import { distance } from "./format.js";
import { Notice } from "./notices.js";
import { linkTo } from "./parts.js";
import { html, useEffect, useRef, useState } from "./vendor/libraries.js";

const SCALE_PIXELS = 110;

// A scene outlives its view, so that a layout or tracks are as they were on coming back.
const scenes = new Map();

/** `newScene(aspect)` makes the scene. `focus` is `{node, related}`. */
export function Stage({
  network,
  view,
  picture,
  failure,
  newScene,
  focus,
  caption,
  sampled,
  warning,
  legend,
  inMetres,
}) {
  const canvas = useRef();
  const camera = useRef();
  const [scale, setScale] = useState(null);
  useEffect(() => {
    const { clientWidth, clientHeight } = canvas.current;
    if (!scenes.has(view)) scenes.set(view, newScene(clientWidth / clientHeight));
    camera.current = new Camera(canvas.current, scenes.get(view), {
      onPick: (node) => (location.hash = linkTo(network, node)),
      onScale: inMetres ? setScale : () => {},
    });
    return () => camera.current.close();
  }, []);
  useEffect(() => void (picture && camera.current.scene.show(picture)), [picture]);
  useEffect(() => {
    camera.current.focus = focus;
    camera.current.redraw();
  }, [JSON.stringify(focus)]);
  const drawn = picture?.nodes.length > 0;
  return html`
    <section class="stage">
      <canvas ref=${canvas} role="img" aria-label="A picture of ${network.name}" />
      ${
        drawn &&
        html`
        <div class="caption">
          <h1>${network.name}</h1>
          <p class="note">${caption}</p>
          ${warning && html`<p class="note warning">${warning}</p>`}
          ${sampled && html`<p class="note sampled">${sampled}</p>`}
        </div>
        <div class="controls">
          <button aria-label="Zoom in" onClick=${() => camera.current.magnify(2)}>+</button>
          <button aria-label="Zoom out" onClick=${() => camera.current.magnify(0.5)}>−</button>
          <button onClick=${() => camera.current.follow()}>Fit</button>
        </div>
        <div class="legend note">
          <p>${legend} <span class="hint">Click one for its details.</span></p>
          ${scale && html`<${ScaleBar} pixelsPerMetre=${scale} />`}
        </div>
      `
      }
      <${Notice} network=${network} picture=${picture} failure=${failure} />
    </section>
  `;
}

function ScaleBar({ pixelsPerMetre }) {
  const most = SCALE_PIXELS / pixelsPerMetre;
  const decade = 10 ** Math.floor(Math.log10(most));
  const metres = decade * ([5, 2].find((step) => step * decade <= most) ?? 1);
  return html`<p class="scale" style=${{ width: `${metres * pixelsPerMetre}px` }}>${distance(metres)}</p>`;
}
