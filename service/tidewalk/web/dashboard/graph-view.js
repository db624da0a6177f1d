import { usePicture, useQuestion } from "./api.js";
import { cosine, counted, share, whole } from "./format.js";
import { GraphScene } from "./graph-scene.js";
import { levels, rates } from "./history.js";
import { Chips, Details, Leaders, Ranking, Search } from "./parts.js";
import { runs, ShardChoice } from "./shards.js";
import { Stage } from "./stage.js";
import { Trend } from "./trend.js";
import { html } from "./vendor/libraries.js";

const MEASURES = {
  pagerank: ["PageRank", share, "Its share of a random walk's time."],
  degree: ["Degree", whole, "The number of its edges."],
};
const TRENDS = [
  ["Edges", levels, (status) => status.engine.edges],
  ["Walks repaired / s", rates, (status) => status.engine.repaired_walks],
  ["Refreshes / min", rates, (status) => 60 * status.engine.refreshes],
  ["Vectors sent / s", rates, (status) => status.published.embeddings ?? 0],
];

const names = (scores) => scores?.map(({ node }) => node) ?? [];

export function GraphView({ network, view, shard, node }) {
  const { picture, failure } = usePicture(network, shard);
  const { answer: similar, error } = useQuestion(network, "similar", { node, count: 8 });
  const { answer: linked } = useQuestion(network, "neighbours", { node, count: 24 });
  const focus = { node, related: names(similar?.nodes) };
  const sampled =
    picture?.nodes.length < picture?.node_count &&
    `A sample: ${whole(picture.nodes.length)} of ${whole(picture.node_count)} vectors. Search finds any node.`;
  const trend = ([title, kind, read]) =>
    html`<${Trend} title=${title} live=${runs(network)} series=${kind(network, read)} />`;
  return html`
    <div class="network">
      <${Stage} network=${network} view=${view} picture=${picture} failure=${failure} focus=${focus} sampled=${sampled}
        newScene=${(aspect) => new GraphScene(aspect)} caption=${caption(network)}
        legend="Similar vectors lie together, joined by lines. Size is PageRank." />
      <aside class="panel">
        <${ShardChoice} network=${network} shard=${shard} />
        <${Search} network=${network} nodes=${picture?.nodes} noun="a node" />
        ${
          node
            ? html`<${Details} network=${network} node=${node} error=${error}>
              ${
                similar &&
                html`<div class="similar">
                <h3>Most similar<span class="note">by cosine</span></h3>
                <${Ranking} network=${network} scores=${similar.nodes} format=${cosine} />
              </div>`
              }
              ${linked && html`<${Chips} network=${network} title="Edges to" nodes=${names(linked.nodes)} total=${linked.total} />`}
            <//>`
            : html`<${Leaders} network=${network} leaders=${picture?.leaders} measures=${MEASURES} />`
        }
      </aside>
      <div class="trends">${TRENDS.map(trend)}</div>
    </div>
  `;
}

function caption({ engine, follows }) {
  const source = follows ? [`learnt from who travels together in ${follows}`] : [];
  return [counted(engine.nodes, "node"), `refresh ${whole(engine.refreshes)}`, ...source].join(
    " · ",
  );
}
