// The statuses seen since the page was opened, as series for the charts.

const KEPT_SECONDS = 300;
const RATE_SECONDS = 4; // rates are means over this long, since a step's counts come in lumps
const BREAK_SECONDS = 10;

const statuses = new Map();

export function remember(networks) {
  for (const network of networks) {
    const seen = statuses.get(network.name) ?? [];
    if (network.phase !== "running" || network.reported_at <= seen.at(-1)?.reported_at) continue;
    const recent = seen.filter((each) => each.reported_at > network.reported_at - KEPT_SECONDS);
    statuses.set(network.name, [...recent, network]);
  }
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
