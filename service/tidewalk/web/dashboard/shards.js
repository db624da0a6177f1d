// What the page says about the shards of a network that has several.

import { amount, counted } from "./format.js";
import { Badge, Banner, linkTo, Message } from "./parts.js";
import { html } from "./vendor/libraries.js";

/** Whether there is something to show, which may be less than the whole network. */
export const runs = ({ phase, shards }) =>
  phase === "running" || shards.some((shard) => shard.phase === "running");

export function ShardChoice({ network, shard }) {
  if (!network.shards.length) return null;
  const choose = ({ target }) => (location.hash = linkTo(network, null, undefined, target.value));
  return html`
    <select aria-label="Shard" value=${shard ?? ""} onChange=${choose}>
      <option value="">All ${network.shards.length} shards</option>
      ${network.shards.map((each) => html`<option value=${each.shard}>Shard ${each.shard}: ${each.phase}</option>`)}
    </select>
  `;
}

export function MissingShards({ network }) {
  const missing = network.shards.filter(({ phase }) => phase !== "running" && phase !== "unknown");
  if (!missing.length || !runs(network)) return null;
  const title = `${counted(missing.length, "shard")} of ${network.shards.length} not running.`;
  const cause = network.reason ? ` In ${network.reason}.` : "";
  const text = `The others go on, and the picture may show only those.${cause}`;
  return html`<${Banner} tone=${network.phase} title=${title} text=${text} />`;
}

export function ShardTable({ network }) {
  if (!network.shards.length) return null;
  const row = ({ shard, phase, owner, events, rejected_in_all, lag, reason }) => html`
    <tr>
      <td><a href=${linkTo(network, null, false, String(shard))}>${shard}</a></td>
      <td><${Badge} state=${phase} /></td>
      <td>${owner}</td>
      ${[events, rejected_in_all, lag].map((count) => html`<td>${phase === "unknown" ? "–" : amount(count)}</td>`)}
      <td class="note">${reason && html`<${Message} text=${reason} />`}</td>
    </tr>
  `;
  const headings = ["Shard", "Phase", "Worker", "Events", "Rejected", "Behind", ""];
  return html`
    <div class="shards">
      <table><tr>${headings.map((text) => html`<th>${text}</th>`)}</tr>${network.shards.map(row)}</table>
    </div>
  `;
}
