// What to call the instant of a space's picture.

const MOMENTS = {
  now: { name: "now", when: "now" },
  settled: { name: "settled", when: "at the settled instant" },
  last: { name: "last ping", when: "at the last ping" },
  earlier: { name: "earlier", when: "at this instant" },
};
const PAUSED = { name: "paused", when: "at this instant" };

export const momentOf = (picture) => (picture?.paused ? PAUSED : MOMENTS[picture?.moment ?? "now"]);
