import { questionUrl, useEarlierPicture, useOnce, usePicture, useQuestion } from "./api.js";
import { clock, counted, distance, instant, whole } from "./format.js";
import { MORE } from "./lists.js";
import { CROWDED } from "./notices.js";
import { Panel } from "./panel.js";
import { linkTo } from "./parts.js";
import { Search } from "./search.js";
import { runs, ShardChoice } from "./shards.js";
import { COUNTS, useCounts } from "./space-counts.js";
import { ObjectDetails, useObject } from "./space-details.js";
import { momentOf } from "./space-moments.js";
import { MOST_ENCOUNTERS, Overview } from "./space-overview.js";
import { SpaceScene } from "./space-scene.js";
import { Stage, useScene } from "./stage.js";
import { usePlayback } from "./timeline.js";
import { Trend } from "./trend.js";
import { html, useEffect, useState } from "./vendor/libraries.js";
import { ZONES } from "./zones.js";

const ENDED = "Every object has left. This is how they were at the last ping.";

export function SpaceView({ network, view, shard, node, settled, map }) {
  const asked = { shard, settled };
  const latest = usePicture(network, "picture", asked);
  const seriesOf = useCounts(network, asked, latest.picture);
  const playback = usePlayback(latest.picture, latest.picture?.since);
  const { stop } = playback;
  useEffect(() => playback.setStop(null), [settled]);
  const earlier = useEarlierPicture(network, stop && !stop.picture && { ...asked, time: stop.time });
  const paused = stop?.picture && { ...stop.picture, paused: true };
  const picture = paused ?? earlier.picture ?? latest.picture;
  const scene = useScene(view, () => new SpaceScene(map), stop?.picture ?? picture);
  const zones = useOnce(questionUrl(network, "zones"));
  useEffect(() => scene.setZones(zones), [zones]);

  const [chosen, setChosen] = useState({ tab: "ranking", measure: "degree" });
  const count = stop || chosen.tab === "encounters" ? MOST_ENCOUNTERS : MORE;
  const found = useQuestion(network, "encounters", picture?.min_duration != null && { shard, count });
  const encounters = found.answer?.encounters.filter(({ confirmed }) => confirmed <= picture.time);
  const object = useObject(network, node, shard, picture);

  const mark = (name) =>
    picture?.time != null && {
      time: picture.time,
      value: picture[name],
      name: `${momentOf(picture).name}, ${clock(picture.time)}`,
    };
  const trend = ([name, title]) =>
    html`<${Trend} title=${title} live=${runs(network) && Boolean(mark(name))} series=${seriesOf(name)} mark=${mark(name)} />`;
  return html`
    <div class="network">
      <${Stage} network=${network} scene=${scene} picture=${picture} failure=${earlier.failure ?? latest.failure}
        playback=${playback} focus=${object.focus} caption=${picture && caption(picture)}
        notes=${picture && notes(picture, encounters?.[0])} legend=${legend(zones)}
        credit=${picture?.geographic && map.map_tiles && (map.map_attribution ?? `Map: ${new URL(map.map_tiles).host}`)} />
      <${Panel} network=${network} node=${node}>
        <${ShardChoice} network=${network} shard=${shard} />
        <${InstantSwitch} network=${network} node=${node} settled=${settled} />
        <${Search} network=${network} nodes=${picture?.nodes} noun="an object" question="node" />
        ${
          node
            ? html`<${ObjectDetails} key=${node} network=${network} node=${node} picture=${picture} object=${object} />`
            : html`<${Overview} network=${network} asked=${asked} picture=${picture} colourOf=${scene.colourOf}
              encounters=${{ ...found, shown: encounters }} chosen=${chosen} onChoose=${setChosen} />`
        }
      <//>
      <div class="trends">${Object.entries(COUNTS).map(trend)}</div>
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

const caption = (picture) => html`
  ${counted(picture.node_count, "object")} · contact within ${distance(picture.radius)}${" · "}
  <time>${momentOf(picture).name}, ${instant(picture.time)}</time>
`;

function notes(picture, encounter) {
  const note = (kind, text) => text && html`<p class="note ${kind}">${text}</p>`;
  const met = encounter && `Latest encounter: ${encounter.a} and ${encounter.b}, ${clock(encounter.confirmed, picture.time)}`;
  return [
    note("warning", picture.crowded && CROWDED),
    note("sampled", sampling(picture)),
    note("ended", picture.moment === "last" && ENDED),
    note("encounter id", met),
  ];
}

function sampling({ nodes, node_count, a, contact_count }) {
  if (nodes.length < node_count) {
    return `A sample: the ${whole(nodes.length)} objects nearest the middle. Figures count them all.`;
  }
  return (
    a.length < contact_count && `A sample: ${whole(a.length)} of ${whole(contact_count)} contacts.`
  );
}

function legend(zones) {
  const keys = Object.entries(ZONES)
    .filter(([kind]) => zones?.[kind].length)
    .map(([, { colour, name }]) => html`<span class="zone" style=${{ color: colour }}>${name}</span>`);
  return [...keys, html`<span class="key">Lines are contacts, and colours the largest components.</span>`];
}
