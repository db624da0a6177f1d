// A colour of its own for each of the largest components, which stays from one picture to the next.
// A picture of the present numbers its components afresh, so they are matched by their members.

import { COLOURS } from "./paint.js";

export const ALONE = "#9fb3be";
export const SMALLER = "#c8e6f5";
const DEEPER = ["#f2545b", "#7f7bff", "#2fd04a", "#e84fd0", "#1f8fe8", "#d99a1c", "#f3f0a8"];
export const OWN = [...COLOURS.filter((colour) => colour !== SMALLER), ...DEEPER];

export class ComponentColours {
  #componentOf = new Map(); // by node, in the last picture
  #colourOf = new Map(); // by component, in the last picture

  /** Returns a map from each of the picture's components to its colour. */
  assign({ nodes, component, component_size }) {
    const sizes = new Map(component.map((label, index) => [label, component_size[index]]));
    sizes.delete(0);
    // In a merger the largest part gives its colour, and in a split the largest part keeps it.
    const inherited = new Map();
    for (const { label, earlier } of this.#overlaps(nodes, component)) {
      if (inherited.has(label) || !this.#colourOf.has(earlier)) continue;
      inherited.set(label, this.#colourOf.get(earlier));
      this.#colourOf.delete(earlier);
    }
    const largest = [...sizes.keys()]
      .sort((one, other) => sizes.get(other) - sizes.get(one) || inherited.has(other) - inherited.has(one))
      .slice(0, OWN.length);
    const free = OWN.filter((colour) => !largest.some((label) => inherited.get(label) === colour));
    this.#colourOf = new Map(largest.map((label) => [label, inherited.get(label) ?? free.shift()]));
    this.#componentOf = new Map(nodes.map((node, index) => [node, component[index]]));
    return new Map([...sizes.keys()].map((label) => [label, this.#colourOf.get(label) ?? SMALLER]));
  }

  /** Each component with each earlier one that shares members with it, most members first. */
  #overlaps(nodes, component) {
    const overlaps = new Map();
    component.forEach((label, index) => {
      const earlier = label && this.#componentOf.get(nodes[index]);
      if (!earlier) return;
      const key = `${label} ${earlier}`;
      if (!overlaps.has(key)) overlaps.set(key, { label, earlier, members: 0 });
      overlaps.get(key).members++;
    });
    return [...overlaps.values()].sort((one, other) => other.members - one.members);
  }
}
