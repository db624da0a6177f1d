// The details of one object: how it stands in the picture, its contacts, and whom it could have reached.

import { useQuestion } from "./api.js";
import { placeName } from "./coordinates.js";
import { byName, clock, counted, duration, instant, summed, whole } from "./format.js";
import { Chips, List, MORE, names, NodeLink, Steady } from "./lists.js";
import { Choice, Details, Tabs } from "./panel.js";
import { Figures } from "./parts.js";
import { momentOf } from "./space-moments.js";
import { SUMS, totalsUpTo } from "./space-overview.js";
import { html, useMemo, useState } from "./vendor/libraries.js";

const TABS = { standing: "Overview", contacts: "Contacts", reachable: "Could reach" };
const FIRST_COUNT = 10 * MORE;
const EXPOSURES = [0, 10, 60, 300, 900, 3600].map((seconds) => [
  seconds,
  seconds ? `After ${duration(seconds)} together` : "By any contact",
]);

/** All that is known of the chosen object, and the `focus` that marks it in the picture. */
export function useObject(network, node, shard, picture) {
  const [chosen, setChosen] = useState({ tab: "standing", exposure: 0, count: FIRST_COUNT, since: null });
  const { tab, exposure, count, since } = chosen;
  const described = useQuestion(network, "node", node && picture && { node, shard, settled: picture.settled });
  const tracing = tab === "reachable" && { since, min_exposure: exposure };
  const history = useQuestion(network, tab, node && tab !== "standing" && { node, shard, count, ...tracing });
  const pictured = useMemo(() => node && picture && standingIn(picture, node), [node, picture?.nodes]);
  const standing = pictured || described.answer;
  const focus = tracing
    ? { node, related: names(history.answer?.nodes), unlinked: true }
    : { node, related: pictured ? pictured.neighbours : standing?.time === picture?.time ? (standing?.neighbours ?? []) : [] };
  return { described, history, standing, focus, chosen, choose: (change) => setChosen({ ...chosen, ...change }) };
}

/** An object's standing is read off the picture, so that both are of one instant, unless that is a sample. */
function standingIn({ nodes, node_count, a, b, contact_count, component, component_size, time }, node) {
  if (nodes.length < node_count || a.length < contact_count) return null;
  const index = nodes.indexOf(node);
  const others = new Set(a.flatMap((end, at) => (end === index ? [b[at]] : b[at] === index ? [end] : [])));
  return {
    time,
    present: index >= 0,
    degree: others.size,
    triangles: a.filter((end, at) => others.has(end) && others.has(b[at])).length,
    component: component[index],
    component_size: component_size[index],
    neighbours: [...others].map((other) => nodes[other]).sort(byName),
    members: component[index] ? nodes.filter((_, at) => component[at] === component[index]).sort(byName) : [],
  };
}

export function ObjectDetails({ network, node, picture, object }) {
  const { described, history, standing, chosen, choose } = object;
  const known = picture && described.status !== 404 && (described.answer || standing?.present);
  const View = { standing: Standing, contacts: Contacts, reachable: Reachable }[chosen.tab];
  const subject = JSON.stringify([chosen, picture?.settled, !described.answer, !history.answer]);
  return html`
    <${Details} network=${network} node=${node} error=${described.error ?? history.error}>
      ${known && html`<${Tabs} tabs=${TABS} chosen=${chosen.tab} onChoose=${(tab) => choose({ tab })} />`}
      ${known && chosen.tab === "reachable" && html`<${TraceChoices} picture=${picture} chosen=${chosen} choose=${choose} />`}
      ${
        known &&
        html`<${Steady} subject=${subject}>
          <${View} network=${network} node=${node} picture=${picture} standing=${standing} totals=${described.answer}
            answer=${history.answer} onMore=${(count) => choose({ count: Math.max(count, FIRST_COUNT) })} />
        <//>`
      }
    <//>
  `;
}

function Standing({ network, node, picture, standing, totals }) {
  const { present, degree, triangles, component, component_size, neighbours, members, time } = standing;
  const when = time === picture.time ? momentOf(picture).when : `at ${clock(time, picture.time)}`;
  const sums = Object.entries(SUMS).map(([name, [label, noun]]) => [label, summed(totals?.[name], noun)]);
  const totalled =
    totals &&
    html`<div class="totals">
      <h3>Added up over its partners</h3>
      ${totals.settled_time !== null && html`<${Figures} rows=${sums} />`}
      <p class="note">${totalsUpTo(totals.settled_time)}</p>
    </div>`;
  if (!present) {
    const heard = totals?.last_ping != null && totals.last_ping <= time;
    return html`
      <p class="absent"><strong>Not present ${when}.</strong> ${heard && `Its last ping was at ${instant(totals.last_ping)}.`}</p>
      ${totalled}
    `;
  }
  // Only a settled component has an id. In the present, its number is a passing label.
  const named = picture.settled ? `#${component}` : `of ${whole(component_size)}`;
  const rows = [
    ["Degree", whole(degree)],
    ["Triangles", whole(triangles)],
    ["Component", component ? named : "alone"],
  ];
  const index = picture.nodes.indexOf(node);
  const place = index < 0 ? "Outside the sample that is drawn" : placeName([picture.x[index], picture.y[index]], picture.geographic);
  return html`
    <${Figures} rows=${rows} />
    <p class="note position">${place}</p>
    <${Chips} network=${network} title="In contact ${when}" nodes=${neighbours} />
    ${Boolean(component) && html`<${Chips} network=${network} title="Its component" nodes=${members} total=${component_size} />`}
    ${totalled}
  `;
}

const covered = ({ since, until, truncated }) =>
  `from ${clock(since, until)} to ${clock(until)} UTC.${truncated ? " Earlier contacts are no longer kept." : ""}`;

function Contacts({ network, answer, onMore }) {
  if (!answer) return null;
  const { contacts, total, window } = answer;
  const row = ({ node, start, end, seconds }) => html`
    <li key=${`${start} ${node}`}>
      <span class="who"><${NodeLink} network=${network} node=${node} /></span>
      <time class="note">${clock(start, window.until)}</time>
      <span class="note ${end === null ? "open" : ""}">${duration(seconds)}${end === null && " so far"}</span>
    </li>
  `;
  return html`
    <p class="note">${counted(total, "contact")} ${covered(window)}</p>
    <${List} kind="rows" items=${contacts} row=${row} total=${total} onMore=${onMore} />
  `;
}

/** To trace from an earlier instant, go back to it and choose it here. */
function TraceChoices({ picture: { time }, chosen: { since, exposure }, choose }) {
  const starts = [...new Set([since, Math.floor(time)])].filter((each) => each !== null);
  const options = [["", "From the earliest kept"], ...starts.map((each) => [each, `From ${clock(each, time)}`])];
  return html`
    <div class="choices">
      <${Choice} label="Trace from" options=${options} chosen=${since ?? ""}
        onChoose=${(value) => choose({ since: value === "" ? null : Number(value) })} />
      <${Choice} label="Least exposure" options=${EXPOSURES} chosen=${exposure}
        onChoose=${(value) => choose({ exposure: Number(value) })} />
    </div>
  `;
}

function Reachable({ network, answer, onMore }) {
  if (!answer) return html`<p class="note">Tracing…</p>`;
  const { nodes, total, window } = answer;
  const row = ({ node, time, via, hops, direct_seconds }) => html`
    <li key=${node}>
      <span class="who"><${NodeLink} network=${network} node=${node} /></span>
      <time class="note">${clock(time, window.until)}</time>
      <span class="note">${hops === 1 ? `directly, ${duration(direct_seconds)} together` : `via ${via}, ${hops} hops`}</span>
    </li>
  `;
  return html`
    <p class="note">It could have reached ${counted(total, "object")}, along contacts ${covered(window)}</p>
    <${List} kind="rows" items=${nodes} row=${row} total=${total} onMore=${onMore} />
  `;
}
