// What to say, and what to do, when a network has nothing to show.

import { counted, instant } from "./format.js";
import { Badge, linkTo, Message } from "./parts.js";
import { runs } from "./shards.js";
import { sentence, trouble } from "./trouble.js";
import { html } from "./vendor/libraries.js";

export const CROWDED = "The present has too many contacts to work out, so this is the settled instant.";

/** Why a space that has had pings shows no object. */
function absence({ settled, moment, crowded, time } = {}) {
  if (moment === "earlier") return { title: "No object was present", text: `That instant is ${instant(time)}.` };
  if (!settled) {
    const text =
      "An object is present for `max_gap` after its latest ping, if that ping passes the rules.";
    return { title: "No object is present", text };
  }
  const why = crowded ? `${CROWDED} ` : "";
  if (time !== null) {
    const text = `${why}That instant is ${instant(time)}. Choose Now for the latest objects, or go back in time.`;
    return { title: "No object is present at the settled instant", text };
  }
  const text =
    `${why}Results are settled up to \`max_delay + max_gap\` behind the pings, so that devices ` +
    "that are late still count. A watermark settles them sooner.";
  return { title: "Nothing is settled yet", text };
}

function emptiness({ name, kind, follows, input_topic, events, rejected, reject_reasons, engine }, picture) {
  if (follows && !engine.edges) {
    const text = `Its edges are the contacts of ${follows}, which has had none yet.`;
    return { title: "Waiting for contacts", text };
  }
  if (engine.edges) {
    return {
      title: "Learning the first vectors",
      text: "They appear when the first refresh ends.",
    };
  }
  if (engine.known_objects) return absence(picture);
  const [noun, example] =
    kind === "graph"
      ? ["edges", '{"source": "a", "target": "b"}']
      : ["pings", '{"id": "bus-7", "time": 1700000000, "lat": 43.7, "lon": -79.4}'];
  const refused = reject_reasons.reduce((sum, { count }) => sum + count, 0);
  const refusals = refused ? `${counted(refused, "event")} rejected so far; Operations says why. ` : "";
  return {
    title: `No ${noun} ${events > rejected ? "at present" : "yet"}`,
    text: `${refusals}Send messages like this to \`${input_topic}\`, or replay a file.`,
    samples: [example, `tidewalk replay ${noun}.csv --to ${name}`],
  };
}

export function Notice({ network, picture, failure }) {
  const empty = picture ? !picture.nodes.length : !network.engine.objects && !network.engine.edges;
  const failed = failure && { title: "No picture", text: sentence(failure) };
  const stopped = runs(network) ? undefined : trouble(network);
  // A shard that is chosen may fail while the others run.
  const lacking = empty ? emptiness(network, picture) : failed;
  const notice = stopped ?? (network.shards.length && failed ? failed : lacking);
  if (!notice && picture) return null;
  const waiting = { title: "Drawing", text: "The picture comes when the step in hand ends." };
  const { title, text, samples = [] } = notice || waiting;
  return html`
    <div class="notice ${notice ? "" : "late"}" role="status">
      <div>
        <${Badge} state=${network.phase} />
        <h2>${title}</h2>
        <p><${Message} text=${text} /></p>
        ${samples.map((sample) => html`<pre>${sample}</pre>`)}
      </div>
    </div>
  `;
}

export const UnknownNetwork = ({ name, networks }) => html`
  <section class="card unknown" role="alert">
    <h2>There is no network named “${name}”</h2>
    <p class="note">This worker's settings have these:</p>
    <div class="chips">${networks.map((each) => html`<a href=${linkTo(each)}>${each.name}</a>`)}</div>
  </section>
`;
