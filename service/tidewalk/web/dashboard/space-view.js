import { usePicture, useQuestion } from "./api.js";
import { counted, distance, duration, instant, whole } from "./format.js";
import { rememberCounts } from "./history.js";
import { CROWDED } from "./notices.js";
import { Chips, Details, Figures, Leaders, linkTo, Search } from "./parts.js";
import { runs, ShardChoice } from "./shards.js";
import { SpaceScene } from "./space-scene.js";
import { Stage } from "./stage.js";
import { Trend } from "./trend.js";
import { html, useMemo } from "./vendor/libraries.js";

const COUNTS = {
  node_count: "Objects",
  contact_count: "Contacts",
  triangle_count: "Triangles",
  component_count: "Components",
};
const UNSETTLED = "Totals are settled results, and nothing is settled yet.";

const when = (settled) => (settled ? "at the settled instant" : "now");
const totalsUpTo = (time) => (time == null ? UNSETTLED : `Totals up to ${instant(time)}, the settled instant.`);

function measures({ settled, settled_time } = {}) {
  const total = (label, format, meaning) => [
    label,
    format,
    `${meaning} ${totalsUpTo(settled_time)}`,
    settled_time == null ? UNSETTLED : undefined,
  ];
  return {
    degree: ["Degree", whole, `Objects in contact with it ${when(settled)}.`],
    triangles: ["Triangles", whole, `Triangles that it is part of ${when(settled)}.`],
    contacts: total("Contacts so far", whole, "Contacts that it has had."),
    contact_seconds: total("Time in contact", duration, "Its contacts' durations, added up."),
    triangle_seconds: total("Time in triangles", duration, "Its triangles' durations, added up."),
    connected_seconds: total(
      "Time connected",
      duration,
      "Time in one component with each other object.",
    ),
  };
}

export function SpaceView({ network, view, shard, node, settled }) {
  const { picture, pause, failure } = usePicture(network, shard, { settled });
  const { answer: standing, error } = useQuestion(network, "node", {
    node,
    settled: picture?.settled ?? settled,
  });
  const focus = { node, related: standing?.neighbours ?? [] };
  const series = useMemo(
    () => rememberCounts(view, picture, pause, Object.keys(COUNTS)),
    [picture],
  );
  const trend = (title, index) =>
    html`<${Trend} title=${title} live=${runs(network)} series=${series[index]} />`;
  return html`
    <div class="network">
      <${Stage} network=${network} view=${view} picture=${picture} failure=${failure} focus=${focus} inMetres
        newScene=${() => new SpaceScene()}
        caption=${picture && caption(picture)} sampled=${picture && sampling(picture)}
        warning=${picture?.crowded && CROWDED}
        legend="Lines are contacts, and colours components." />
      <aside class="panel">
        <${ShardChoice} network=${network} shard=${shard} />
        <${InstantSwitch} network=${network} node=${node} settled=${settled} />
        <${Search} network=${network} nodes=${picture?.nodes} noun="an object" />
        ${
          node
            ? html`<${Details} network=${network} node=${node} error=${error}>
              ${standing && html`<${Standing} network=${network} standing=${standing} />`}
            <//>`
            : html`<${Leaders} network=${network} leaders=${picture?.leaders} measures=${measures(picture)} />`
        }
      </aside>
      <div class="trends">${Object.values(COUNTS).map(trend)}</div>
    </div>
  `;
}

const InstantSwitch = ({ network, node, settled }) => html`
  <div class="switch" role="group" aria-label="The instant to show">
    <a href=${linkTo(network, node, false)} aria-current=${settled ? null : "true"}
      title="Each object carried forward from its last pings. Late pings can change it.">Now</a>
    <a href=${linkTo(network, node, true)} aria-current=${settled ? "true" : null}
      title="The latest instant that no ping can change.">Settled</a>
  </div>
`;

const caption = ({ node_count, radius, settled, time }) =>
  `${counted(node_count, "object")} · contact within ${distance(radius)} · ` +
  `${settled ? "settled" : "now"}, ${instant(time)}`;

function sampling({ nodes, node_count, a, contact_count }) {
  if (nodes.length < node_count) {
    return `A sample: the ${whole(nodes.length)} objects nearest the middle. Figures count them all.`;
  }
  return (
    a.length < contact_count && `A sample: ${whole(a.length)} of ${whole(contact_count)} contacts.`
  );
}

function Standing({ network, standing }) {
  const { degree, triangles, component, component_size, neighbours, members, settled } = standing;
  // Only a settled component has an id. In the present, its number is a passing label.
  const named = settled ? `#${component}` : `of ${whole(component_size)}`;
  const rows = [
    ["Degree", whole(degree)],
    ["Triangles", whole(triangles)],
    ["Component", component ? named : "alone"],
  ];
  const totals = [
    ["In contact", duration(standing.contact_seconds)],
    ["In triangles", duration(standing.triangle_seconds)],
    ["Connected", duration(standing.connected_seconds)],
  ];
  return html`
    <${Figures} rows=${rows} />
    ${standing.settled_time !== null && html`<${Figures} rows=${totals} />`}
    <p class="note">${totalsUpTo(standing.settled_time)}</p>
    <${Chips} network=${network} title="In contact ${when(settled)}" nodes=${neighbours} />
    ${component && html`<${Chips} network=${network} title="Its component" nodes=${members} total=${component_size} />`}
  `;
}
