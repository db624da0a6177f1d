// What a space's panel shows while no object is chosen: a ranking, its components or its encounters.

import { OWN } from "./component-colours.js";
import { byName, clock, counted, distance, duration, instant, summed, whole } from "./format.js";
import { CENTRALITIES, Leaders } from "./leaders.js";
import { List, NodeLink, Ranking, Steady } from "./lists.js";
import { Tabs } from "./panel.js";
import { momentOf } from "./space-moments.js";
import { html } from "./vendor/libraries.js";

export const MOST_ENCOUNTERS = 1000;
const TABS = { ranking: "Ranking", components: "Components", encounters: "Encounters" };
const UNSETTLED = "Totals are settled results, and nothing is settled yet.";
const ONLY_LATEST = "Totals are kept only for the latest instant.";

/** Each adds up what went on side by side, so it has a unit of its own, and can exceed the time passed. */
export const SUMS = {
  contact_seconds: ["Contact time", "contact", "The durations of all its contacts, added up."],
  triangle_seconds: ["Triangle time", "triangle", "The durations of all its triangles, added up."],
  connected_seconds: ["Component time", "partner", "Its time in one component with each other object, added up."],
};

export const totalsUpTo = (time) => (time == null ? UNSETTLED : `Totals up to ${instant(time)}, the settled instant.`);

function measures(picture) {
  const [{ when }, settledTime] = [momentOf(picture), picture?.settled_time];
  const total = (label, format, meaning) => ({
    label,
    format,
    meaning: `${meaning} ${totalsUpTo(settledTime)}`,
    whenEmpty: picture?.moment === "earlier" ? ONLY_LATEST : settledTime == null ? UNSETTLED : undefined,
  });
  const sums = Object.entries(SUMS).map(([name, [label, noun, meaning]]) => [
    name,
    total(label, (seconds) => summed(seconds, noun), meaning),
  ]);
  const ofInstant = (label, meaning, noun) => ({
    label,
    format: whole,
    meaning: `${meaning} ${when}.`,
    whenEmpty: `There is no ${noun} ${when}.`,
  });
  // Once the objects have left, the engine has no network to work these out on.
  const central = Object.entries(CENTRALITIES).map(([name, measure]) => [
    name,
    picture?.moment === "last" ? { label: measure.label, whenEmpty: "This needs objects that are still present." } : measure,
  ]);
  return {
    degree: ofInstant("Degree", "Objects in contact with it", "contact"),
    triangles: ofInstant("Triangles", "Triangles that it is part of", "triangle"),
    contacts: total("Contacts so far", whole, "Contacts that it has had."),
    ...Object.fromEntries([...sums, ...central]),
  };
}

/** `chosen` is `{tab, measure}`, which outlasts the details of an object. */
export function Overview({ network, asked, picture, colourOf, encounters, chosen, onChoose }) {
  const views = {
    ranking: () => html`
      <${Leaders} network=${network} leaders=${picture?.leaders} measures=${measures(picture)} asked=${asked}
        measure=${chosen.measure} onMeasure=${(measure) => onChoose({ ...chosen, measure })} />
    `,
    components: () => html`
      <h2 tabindex="-1">Components by size</h2>
      ${picture && html`<${Components} network=${network} picture=${picture} colourOf=${colourOf} />`}
    `,
    encounters: () => html`
      <h2 tabindex="-1">Latest encounters</h2>
      ${picture && html`<${Encounters} network=${network} picture=${picture} ...${encounters} />`}
    `,
  };
  return html`
    <section class="card ${chosen.tab === "ranking" ? "leaders" : chosen.tab}">
      <${Tabs} tabs=${TABS} chosen=${chosen.tab} onChoose=${(tab) => onChoose({ ...chosen, tab })} />
      ${views[chosen.tab]()}
    </section>
  `;
}

function Components({ network, picture, colourOf }) {
  const { nodes, component, component_size, component_count, settled } = picture;
  // A component goes by the name of its first member.
  const firsts = new Map();
  component.forEach((label, index) => {
    if (label && !(firsts.has(label) && byName(nodes[firsts.get(label)], nodes[index]) < 0)) firsts.set(label, index);
  });
  const scores = [...firsts]
    .map(([label, index]) => ({
      node: nodes[index],
      value: component_size[index],
      label: `${nodes[index]} and ${whole(component_size[index] - 1)} more${settled ? ` (#${label})` : ""}`,
      colour: colourOf.get(label),
    }))
    .sort((one, other) => other.value - one.value || byName(one.node, other.node));
  const sampled = scores.length < component_count ? ` These are the ${whole(scores.length)} in the picture.` : "";
  const pale = scores.length > OWN.length ? ` The ${OWN.length} largest have a colour each.` : "";
  return html`
    <${Steady} subject=${`${settled} ${!scores.length}`}>
      <p class="note">${counted(component_count, "component")} ${momentOf(picture).when}.${sampled}${pale}</p>
      <${Ranking} network=${network} scores=${scores} format=${whole} />
    <//>
  `;
}

function Encounters({ network, picture: { time, min_duration }, answer, shown, error }) {
  if (min_duration == null) {
    return html`<p class="note">
      Give this space a <code>min_duration</code>, and each contact that lasts so long shows here as it happens.
    </p>`;
  }
  function row({ a, b, start, confirmed, end, seconds, min_distance }) {
    const closest = min_distance == null ? "" : ` · closest ${distance(Number(min_distance.toPrecision(2)))}`;
    const over = end != null && end <= time;
    return html`
      <li key=${JSON.stringify([a, b, confirmed])}>
        <span class="who"><${NodeLink} network=${network} node=${a} /> and <${NodeLink} network=${network} node=${b} /></span>
        <time class="note">${clock(confirmed, time)}</time>
        <span class="note ${over ? "" : "open"}">${over ? `${duration(seconds)} in contact${closest}` : `going on since ${clock(start, time)}`}</span>
      </li>
    `;
  }
  const cut = answer?.encounters.length === MOST_ENCOUNTERS ? ` Only the latest ${whole(MOST_ENCOUNTERS)} are kept.` : "";
  const meaning = `Pairs that have had ${duration(min_duration)} in contact, and when they reached it.${cut}`;
  return html`
    <${Steady} subject=${String(!shown?.length)}>
      <p class="note">${error ?? (shown?.length === 0 && !cut ? `No pair has had ${duration(min_duration)} in contact yet.` : meaning)}</p>
      <${List} kind="rows" items=${shown ?? []} row=${row} first=${20} />
    <//>
  `;
}
