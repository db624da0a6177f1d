// The statuses of the last minutes, as series for the charts.

import { get } from "./api.js";
import { runs } from "./shards.js";

const KEPT_SECONDS = 300;
const RATE_SECONDS = 5; // rates are means over this long, since a step's counts come in lumps
const BREAK_SECONDS = 10;

const statuses = new Map();
let rememberedAt = 0;

/** Notes the latest statuses. For the time before, or a break, it asks the worker, then calls `onMore`. */
export function remember(networks, onMore) {
  if (!networks.length) return;
  for (const network of networks.filter(runs)) add(network.name, [network]);
  if (Date.now() - rememberedAt > 1000 * RATE_SECONDS) catchUp(networks).then(onMore);
  rememberedAt = Date.now();
}

async function catchUp(networks) {
  const { answer = [] } = await get("dashboard/statuses.json");
  for (const { name } of networks) add(name, answer.filter((each) => each.name === name));
}

function add(name, more) {
  const byTime = new Map([...(statuses.get(name) ?? []), ...more].map((each) => [each.reported_at, each]));
  const seen = [...byTime.values()].sort((one, other) => one.reported_at - other.reported_at);
  statuses.set(name, seen.filter((each) => each.reported_at > seen.at(-1).reported_at - KEPT_SECONDS));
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
