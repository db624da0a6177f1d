import { usePicture, useQuestion } from "./api.js";
import { counted, distance, duration, instant, whole } from "./format.js";
import { levels } from "./history.js";
import { Chips, Details, Figures, Leaders, Search } from "./parts.js";
import { SpaceScene } from "./space-scene.js";
import { Stage } from "./stage.js";
import { Trend } from "./trend.js";
import { html } from "./vendor/libraries.js";

const MEASURES = {
  degree: ["Degree", whole, "Objects in contact with it now."],
  triangles: ["Triangles", whole, "Triangles that it is part of now."],
  contacts: ["Contacts so far", whole, "Contacts that it has had."],
  contact_seconds: ["Time in contact", duration, "Its contacts' durations, added up."],
  triangle_seconds: ["Time in triangles", duration, "Its triangles' durations, added up."],
  connected_seconds: ["Time connected", duration, "Time in one component with each other object."],
};
const TRENDS = {
  objects: "Objects",
  open_contacts: "Contacts",
  triangles: "Triangles",
  components: "Components",
};

export function SpaceView({ network, node }) {
  const { picture, failure } = usePicture(network);
  const { answer: standing, error } = useQuestion(network, "node", { node });
  const focus = { node, related: standing?.neighbours ?? [] };
  const trend = ([figure, title]) => html`
    <${Trend} title=${title} live=${network.phase === "running"}
      series=${levels(network, (status) => status.engine[figure])} />
  `;
  return html`
    <div class="network">
      <${Stage} network=${network} picture=${picture} failure=${failure} focus=${focus} inMetres
        newScene=${() => new SpaceScene()}
        caption=${picture && caption(picture)} sampled=${picture && sampling(picture)}
        legend="Lines are contacts, and colours components." />
      <aside class="panel">
        <${Search} network=${network} nodes=${picture?.nodes} noun="an object" />
        ${
          node
            ? html`<${Details} network=${network} node=${node} error=${error}>
              ${standing && html`<${Standing} network=${network} standing=${standing} />`}
            <//>`
            : html`<${Leaders} network=${network} leaders=${picture?.leaders} measures=${MEASURES} />`
        }
      </aside>
      <div class="trends">${Object.entries(TRENDS).map(trend)}</div>
    </div>
  `;
}

const caption = ({ node_count, radius, time }) =>
  `${counted(node_count, "object")} · contact within ${distance(radius)} · ${instant(time)}`;

function sampling({ nodes, node_count, a, contact_count }) {
  if (nodes.length < node_count) {
    return `A sample: the ${whole(nodes.length)} objects nearest the middle. Figures count them all.`;
  }
  return (
    a.length < contact_count && `A sample: ${whole(a.length)} of ${whole(contact_count)} contacts.`
  );
}

function Standing({ network, standing }) {
  const { degree, triangles, component, component_size, neighbours, members } = standing;
  const rows = [
    ["Degree", whole(degree)],
    ["Triangles", whole(triangles)],
    ["Component", component ? `#${component}` : "alone"],
    ["In contact", duration(standing.contact_seconds)],
    ["In triangles", duration(standing.triangle_seconds)],
    ["Connected", duration(standing.connected_seconds)],
  ];
  return html`
    <${Figures} rows=${rows} />
    <${Chips} network=${network} title="In contact now" nodes=${neighbours} />
    ${component && html`<${Chips} network=${network} title="Its component" nodes=${members} total=${component_size} />`}
  `;
}
