// The statuses and pictures seen since the page was opened, as series for the charts.

import { runs } from "./shards.js";

const KEPT_SECONDS = 300;
const RATE_SECONDS = 4; // rates are means over this long, since a step's counts come in lumps
const BREAK_SECONDS = 10;

const statuses = new Map();
const counts = new Map();

export function remember(networks) {
  for (const network of networks) {
    const seen = statuses.get(network.name) ?? [];
    if (!runs(network) || network.reported_at <= seen.at(-1)?.reported_at) continue;
    const recent = seen.filter((each) => each.reported_at > network.reported_at - KEPT_SECONDS);
    statuses.set(network.name, [...recent, network]);
  }
}

/**
 * Notes the counts `names` of a picture that has just come, and is kept for `pause` seconds.
 * Returns `[times, values]` for each. The present and the settled instant are kept apart.
 */
export function rememberCounts(view, picture, pause, names) {
  if (!picture) return names.map(() => [[], []]);
  const key = `${picture.settled} ${view}`;
  const at = Date.now() / 1000;
  const seen = (counts.get(key) ?? []).filter((each) => each.at > at - KEPT_SECONDS);
  const due = seen.at(-1)?.due;
  if (at - due > BREAK_SECONDS) seen.push({ at: due, values: names.map(() => null) });
  const values = names.map((name) => (picture.time === null ? null : picture[name]));
  counts.set(key, seen);
  seen.push({ at, due: at + pause, values });
  return names.map((_, index) => [seen.map(({ at }) => at), seen.map(({ values }) => values[index])]);
}

/** `[times, values]` of `read(status)`. */
export function levels(network, read) {
  return series(network, (status) => read(status) ?? null);
}

/** `[times, values]` of how fast the counter `read(status)` grows, per second. */
export function rates(network, read) {
  return series(network, (status, seen) => {
    const start = seen.find((each) => each.reported_at >= status.reported_at - RATE_SECONDS);
    const sameSpell = start.owner === status.owner && start.recoveries === status.recoveries;
    const rate = (read(status) - read(start)) / (status.reported_at - start.reported_at);
    return sameSpell && rate >= 0 ? rate : null;
  });
}

function series(network, valueOf) {
  const seen = statuses.get(network.name) ?? [];
  const follows = (status, index) =>
    index === 0 || status.reported_at - seen[index - 1].reported_at < BREAK_SECONDS;
  return [
    seen.map((status) => status.reported_at),
    seen.map((status, index) => (follows(status, index) ? valueOf(status, seen) : null)),
  ];
}
