// Drawing on a canvas. A `view` has its size, and each node's place `x`, `y` in pixels.

export const BACKGROUND = "#0a1820";
const INK = "#f2f7f9";
const ROUND_UP_TO = 2500; // more dots than this in sight are squares, which draw far faster
const HALOS_UP_TO = 1000;
const LABEL_LETTERS = 28;

export const COLOURS = [
  "#35d0dc",
  "#ff8f66",
  "#8bdc6f",
  "#b79bff",
  "#f5cf55",
  "#62aeff",
  "#ff85b8",
  "#3fd6a4",
  "#ffb870",
  "#e88cf0",
  "#c8e6f5",
  "#c9d94e",
];

export function clear(context, view) {
  context.fillStyle = BACKGROUND;
  context.fillRect(0, 0, view.width, view.height);
}

const inSight = (view, index, margin = 8) =>
  view.x[index] > -margin &&
  view.x[index] < view.width + margin &&
  view.y[index] > -margin &&
  view.y[index] < view.height + margin;

/** A `group` is one colour's `{colour, nodes, links}`; `links` has two indexes for each. */
export function drawLinks(context, view, groups, opacity) {
  const { x, y } = view;
  context.globalAlpha = opacity;
  context.lineWidth = 1 / devicePixelRatio; // hairlines have a fast path
  for (const { colour, links } of groups) {
    context.beginPath();
    for (let at = 0; at < links.length; at += 2) {
      const a = links[at];
      const b = links[at + 1];
      const hiddenByDots = Math.abs(x[a] - x[b]) + Math.abs(y[a] - y[b]) < 5;
      if (hiddenByDots || !(inSight(view, a) || inSight(view, b))) continue;
      context.moveTo(x[a], y[a]);
      context.lineTo(x[b], y[b]);
    }
    context.strokeStyle = colour;
    context.stroke();
  }
  context.globalAlpha = 1;
}

/** A wash of each group's colour, within `radius` pixels of its nodes. */
export function drawHalos(context, view, groups, radius) {
  const seen = groups.map(({ nodes }) => nodes.filter((index) => inSight(view, index, radius)));
  if (radius < 3 || seen.flat().length > HALOS_UP_TO) return;
  context.globalAlpha = 0.13;
  groups.forEach(({ colour }, group) => {
    context.beginPath();
    for (const index of seen[group]) {
      context.moveTo(view.x[index] + radius, view.y[index]);
      context.arc(view.x[index], view.y[index], radius, 0, 2 * Math.PI);
    }
    context.fillStyle = colour;
    context.fill();
  });
  context.globalAlpha = 1;
}

/** `sizeOf(index)` scales a dot, whose usual size depends on how crowded the view is. */
export function drawDots(context, view, groups, sizeOf) {
  const { x, y } = view;
  const seen = groups.map(({ nodes }) => nodes.filter((index) => inSight(view, index)));
  const count = seen.reduce((sum, nodes) => sum + nodes.length, 0);
  const spacing = Math.sqrt((view.width * view.height) / count);
  const usual = Math.min(0.9 + spacing / 19, 3.6);
  groups.forEach(({ colour }, group) => {
    context.fillStyle = colour;
    for (const index of seen[group]) {
      const radius = usual * sizeOf(index);
      if (count > ROUND_UP_TO && radius < 2) {
        context.fillRect(x[index] - radius, y[index] - radius, 2 * radius, 2 * radius);
      } else {
        disc(context, x[index], y[index], radius);
        context.fill();
      }
    }
  });
}

/**
 * Marks the chosen node and those `related` to it, with lines unless `unlinked`, or else labels a
 * few. It also marks the one pointed at.
 */
export function drawFocus(context, view, scene, focus, pointed) {
  const { x, y } = view;
  const shown = (nodes) => nodes.map((node) => scene.indexOf.get(node)).filter((at) => at >= 0);
  const [chosen] = shown([focus.node]);
  const related = shown(focus.related);
  if (chosen !== undefined) {
    context.globalAlpha = 0.4;
    clear(context, view);
    context.globalAlpha = 0.6;
    context.strokeStyle = context.fillStyle = INK;
    context.lineWidth = 1;
    context.beginPath();
    for (const index of focus.unlinked ? [] : related) {
      context.moveTo(x[chosen], y[chosen]);
      context.lineTo(x[index], y[index]);
    }
    context.stroke();
    context.globalAlpha = 1;
  }
  context.strokeStyle = context.fillStyle = INK;
  for (const index of [...related, ...shown([focus.node])]) {
    disc(context, x[index], y[index], index === chosen ? 5 : 3);
    context.fill();
  }
  const ringed = [...new Set([pointed, chosen])].filter((index) => index !== undefined);
  context.lineWidth = 1.5;
  for (const index of ringed) {
    disc(context, x[index], y[index], 9);
    context.stroke();
  }
  drawLabels(context, view, scene, [...ringed, ...(focus.node ? [] : shown(scene.labelled))]);
}

/** Earlier labels win over later ones that they would touch. */
function drawLabels(context, view, scene, indexes) {
  const taken = [];
  context.font = "500 12px Inter, sans-serif";
  context.textBaseline = "middle";
  for (const index of indexes.filter((each) => inSight(view, each))) {
    const name = scene.nodes[index];
    const text = name.length > LABEL_LETTERS ? `${name.slice(0, LABEL_LETTERS)}…` : name;
    const width = context.measureText(text).width + 12;
    const left = Math.min(Math.max(view.x[index] - width / 2, 4), view.width - width - 4);
    const top = view.y[index] - 32;
    const touches = (box) =>
      Math.abs(box.top - top) < 22 && box.left < left + width && left < box.right;
    if (taken.some(touches)) continue;
    taken.push({ left, top, right: left + width });
    context.beginPath();
    context.roundRect(left, top, width, 20, 6);
    context.fillStyle = "#1a303ce6";
    context.fill();
    context.fillStyle = INK;
    context.fillText(text, left + 6, top + 10.5);
    context.fillRect(view.x[index] - 0.5, top + 20, 1, 7);
  }
}

function disc(context, x, y, radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
}
