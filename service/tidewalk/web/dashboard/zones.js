// A space's zones: within `include` pings count, and within `exclude` they do not.

export const ZONES = {
  include: { colour: "#4fd69c", wash: 0.06, name: "Included" },
  exclude: { colour: "#ff8069", wash: 0.16, name: "Excluded" },
};

/** `[kind, path]` for each kind that the space has. `zones` has their rings. */
export function zonePaths(zones, projection) {
  const kinds = Object.keys(ZONES).filter((kind) => zones?.[kind].length);
  return kinds.map((kind) => {
    const path = new Path2D();
    for (const [first, ...rest] of zones[kind]) {
      path.moveTo(...projection.project(first));
      for (const corner of rest) path.lineTo(...projection.project(corner));
      path.closePath();
    }
    return [kind, path];
  });
}

export function drawZones(context, { transform: { x, y, k } }, paths) {
  context.save();
  context.transform(k, 0, 0, k, x, y);
  context.lineWidth = 1.25 / k;
  for (const [kind, path] of paths) {
    context.fillStyle = context.strokeStyle = ZONES[kind].colour;
    context.globalAlpha = ZONES[kind].wash;
    context.fill(path, "evenodd");
    context.globalAlpha = 0.7;
    context.stroke(path);
  }
  context.restore();
}
