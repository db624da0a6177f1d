// A space's counts through its own time: the worker's from the pings that it has kept, and after
// those the counts of each picture that has come since.

import { usePicture } from "./api.js";
import { useMemo, useRef } from "./vendor/libraries.js";

const KEPT_PICTURES = 600;

export const COUNTS = {
  node_count: "Objects",
  contact_count: "Contacts",
  triangle_count: "Triangles",
  component_count: "Components",
};

/** Returns a function from a name in COUNTS to its `[times, values]`. */
export function useCounts(network, { shard }, latest) {
  const settled = Boolean(latest?.settled);
  const { picture: past } = usePicture(network, "counts", latest && { shard, settled });
  const seen = useRef([]);
  const instants = useMemo(() => {
    if (latest?.time == null) return [];
    const { time } = latest;
    const counts = Object.fromEntries(Object.keys(COUNTS).map((name) => [name, latest[name]]));
    const before = seen.current.filter((each) => each.settled === settled && each.time < time);
    seen.current = [...before.slice(-KEPT_PICTURES), { time, settled, ...counts }];
    const earlier = past?.instants.filter((each) => each.time < time) ?? [];
    return [...earlier, ...seen.current.filter((each) => !(each.time <= earlier.at(-1)?.time))];
  }, [latest, past]);
  return (name) => [instants.map(({ time }) => time), instants.map((each) => each[name])];
}
