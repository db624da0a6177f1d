// Colours that stay with a component from one picture to the next.
// A picture of the present numbers its components afresh, so they are matched by their members.

import { COLOURS } from "./paint.js";

export class ComponentColours {
  #componentOf = new Map(); // by node, in the last picture
  #colourOf = new Map(); // by component, in the last picture

  /** Returns a map from each of the picture's components to an index in COLOURS. */
  assign({ nodes, component }) {
    const colourOf = new Map();
    const sizes = new Map();
    for (const label of component) if (label) sizes.set(label, (sizes.get(label) ?? 0) + 1);
    const uses = COLOURS.map(() => 0); // objects of each colour
    const give = (label, colour) => {
      colourOf.set(label, colour);
      uses[colour] += sizes.get(label);
    };
    // In a merger the largest part gives its colour, and in a split the largest part keeps it.
    for (const { label, earlier } of this.#overlaps(nodes, component)) {
      if (colourOf.has(label) || !this.#colourOf.has(earlier)) continue;
      give(label, this.#colourOf.get(earlier));
      this.#colourOf.delete(earlier);
    }
    for (const [label] of [...sizes].sort(([, one], [, other]) => other - one)) {
      if (!colourOf.has(label)) give(label, uses.indexOf(Math.min(...uses)));
    }
    this.#componentOf = new Map(nodes.map((node, index) => [node, component[index]]));
    this.#colourOf = new Map(colourOf);
    return colourOf;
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
