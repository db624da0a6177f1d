import { usePicture, useQuestion } from "./api.js";
import { clock, cosine, counted, instant, precise, share, whole } from "./format.js";
import { GraphScene } from "./graph-scene.js";
import { levels, rates } from "./history.js";
import { CENTRALITIES, Leaders } from "./leaders.js";
import { Chips, FIRST_CHIPS, MORE, names, Ranking, Steady } from "./lists.js";
import { Details, Panel } from "./panel.js";
import { Search } from "./search.js";
import { runs, ShardChoice } from "./shards.js";
import { Stage, useScene } from "./stage.js";
import { usePlayback } from "./timeline.js";
import { Trend } from "./trend.js";
import { html, useMemo, useRef, useState } from "./vendor/libraries.js";

const MEASURES = {
  pagerank: { label: "PageRank", format: share, meaning: "Its share of a random walk's time." },
  degree: { label: "Degree", format: whole, meaning: "The number of its edges." },
  moved: {
    label: "Moved most",
    format: precise,
    meaning: "How far its vector has turned lately, as a cosine distance.",
    whenEmpty: "No vector has moved lately.",
    question: "moved-most",
  },
  ...CENTRALITIES,
};
const TRENDS = [
  ["Edges", levels, (status) => status.engine.edges],
  ["Walks repaired / s", rates, (status) => status.engine.repaired_walks],
  ["Refreshes / min", rates, (status) => 60 * status.engine.refreshes],
  ["Vectors sent / s", rates, (status) => status.published.embeddings ?? 0],
];
const FIRST_SIMILAR = 8;
const FIRST_LIKELY = 5;
const KEPT = { pictures: 300, nodes: 300000 };

/** The pictures that this view has been sent. A worker keeps no earlier vectors. */
function useKept(latest) {
  const kept = useRef([]);
  useMemo(() => {
    const most = latest && Math.min(KEPT.pictures, Math.ceil(KEPT.nodes / latest.nodes.length));
    if (latest?.nodes.length) kept.current = [...kept.current, latest].slice(-most);
  }, [latest]);
  return kept.current;
}

export function GraphView({ network, view, shard, node }) {
  const { picture: latest, failure } = usePicture(network, "picture", { shard });
  const kept = useKept(latest);
  const playback = usePlayback(kept.at(-1), kept[0]?.time);
  const { stop } = playback;
  const picture = stop ? (stop.picture ?? kept.findLast(({ time }) => time <= stop.time) ?? kept[0]) : latest;
  const scene = useScene(view, () => new GraphScene(), picture);
  const [measure, setMeasure] = useState("pagerank");
  const similar = useQuestion(network, "similar", node && { node, count: MORE });
  const focus = { node, related: names(similar.answer?.nodes).slice(0, FIRST_SIMILAR) };
  const notes =
    picture?.nodes.length < picture?.node_count &&
    html`<p class="note sampled">
      A sample: ${whole(picture.nodes.length)} of ${whole(picture.node_count)} vectors. Search finds any node.
    </p>`;
  const name = [stop && clock(picture.time), shard && "all shards"].filter(Boolean).join(", ");
  const mark = { time: stop ? picture.time : Infinity, name };
  const trend = ([title, kind, read]) =>
    html`<${Trend} title=${title} live=${runs(network)} series=${kind(network, read)} mark=${mark} />`;
  return html`
    <div class="network">
      <${Stage} network=${network} scene=${scene} picture=${picture} failure=${failure} playback=${playback}
        focus=${focus} caption=${picture && caption(network, picture, stop)} notes=${notes}
        legend="Similar vectors lie together, joined by lines. Size is PageRank." />
      <${Panel} network=${network} node=${node}>
        <${ShardChoice} network=${network} shard=${shard} />
        <${Search} network=${network} nodes=${picture?.nodes} noun="a node" question="neighbours" />
        ${
          node
            ? html`<${NodeDetails} key=${node} network=${network} node=${node} similar=${similar} stopped=${stop} />`
            : html`<section class="card leaders">
              <${Leaders} network=${network} leaders=${picture?.leaders} measures=${MEASURES}
                measure=${measure} onMeasure=${setMeasure} asked=${{ shard }} />
            </section>`
        }
      <//>
      <div class="trends">${TRENDS.map(trend)}</div>
    </div>
  `;
}

function caption({ follows }, { node_count, time }, stop) {
  const source = follows && `learnt from who travels together in ${follows}`;
  const when = html`<time>${stop ? "earlier" : "now"}, ${instant(time)}</time>`;
  return [counted(node_count, "node"), source && ` · ${source}`, " · ", when];
}

function NodeDetails({ network, node, similar, stopped }) {
  const [count, setCount] = useState(FIRST_CHIPS + MORE);
  const { answer: likely } = useQuestion(network, "likely-links", { node, count: MORE });
  const { answer: linked } = useQuestion(network, "neighbours", { node, count });
  const ranked = (kind, title, note, answer, first) =>
    answer &&
    html`<div class=${kind}>
      <h3>${title}<span class="note">${note}</span></h3>
      <${Ranking} network=${network} scores=${answer.nodes} format=${cosine} first=${first} />
    </div>`;
  return html`
    <${Details} network=${network} node=${node} error=${similar.error}>
      ${stopped && html`<p class="note">These lists are of the present, not of the picture.</p>`}
      <${Steady} subject=${[similar.answer, likely, linked].map(Boolean).join()}>
        ${ranked("similar", "Most similar", "by cosine", similar.answer, FIRST_SIMILAR)}
        ${ranked("likely", "Likely links", "edges that it may gain, by score", likely, FIRST_LIKELY)}
        ${linked && html`<${Chips} network=${network} title="Edges to" nodes=${names(linked.nodes)} total=${linked.total} onMore=${setCount} />`}
      <//>
    <//>
  `;
}
