// From a space's coordinates to metres on the screen's plane, with y downwards, and back.
//
// A projection has `project([x, y])`, `invert(point)`, and `stretch(point)`, which is the length
// in that plane of one metre on the ground there. Longitudes stay within 180° of the centre's.

import { geoAzimuthalEquidistant } from "./vendor/libraries.js";

const EARTH_METRES = 6371009;
const RADIANS = Math.PI / 180;
const MERCATOR_LIMIT = 85.0511;

/** The same longitude, within 180° of `centre`. */
export const near = (lon, centre) => lon - 360 * Math.round((lon - centre) / 360);

const flip = ([x, y]) => [x, -y];
export const PLANE = { geographic: false, project: flip, invert: flip, stretch: () => 1 };

/** A projection about the objects' own middle needs no care at the poles or the antimeridian. */
export function azimuthal(centre) {
  const rotation = centre.map((degrees) => -degrees);
  const project = geoAzimuthalEquidistant().rotate(rotation).scale(EARTH_METRES);
  function invert(point) {
    const [lon, lat] = project.invert(point);
    return [near(lon, centre[0]), lat];
  }
  return { geographic: true, centre, project, invert, stretch: () => 1 };
}

/** That of map tiles, true to scale at the centre. `world` is the square that the tiles divide. */
export function mercator(centre) {
  const clamped = (lat) => Math.min(Math.max(lat, -MERCATOR_LIMIT), MERCATOR_LIMIT);
  const northing = (lat) => Math.asinh(Math.tan(clamped(lat) * RADIANS));
  const radius = EARTH_METRES * Math.cos(clamped(centre[1]) * RADIANS);
  const equator = radius * northing(centre[1]);
  return {
    geographic: true,
    centre,
    project: ([lon, lat]) => [radius * RADIANS * near(lon - centre[0], 0), equator - radius * northing(lat)],
    invert: ([x, y]) => [centre[0] + x / radius / RADIANS, Math.atan(Math.sinh((equator - y) / radius)) / RADIANS],
    stretch: ([, y]) => (radius / EARTH_METRES) * Math.cosh((equator - y) / radius),
    world: {
      corner: [radius * RADIANS * (-180 - centre[0]), equator - radius * Math.PI],
      size: 2 * Math.PI * radius,
    },
  };
}
