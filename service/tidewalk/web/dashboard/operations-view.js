import { amount, duration, instant, percent, whole } from "./format.js";
import { levels, rates } from "./history.js";
import { Losses } from "./losses.js";
import { Badge, Banner, Figures, linkTo } from "./parts.js";
import { runs, ShardTable } from "./shards.js";
import { Trend } from "./trend.js";
import { trouble } from "./trouble.js";
import { html } from "./vendor/libraries.js";

const LEAST_BRIDGED = 0.8;

export function OperationsView({ overview }) {
  return html`
    <div class="operations">
      ${overview.networks.map((network) => html`<${Health} key=${network.name} network=${network} now=${overview.time} />`)}
      <div class="pair">
        <${Workers} overview=${overview} />
        <${Rejects} networks=${overview.networks} now=${overview.time} />
      </div>
    </div>
  `;
}

function Health({ network, now }) {
  const { name, kind, phase, checkpoint_trouble } = network;
  const problem = !runs(network) && trouble(network);
  const live = runs(network);
  return html`
    <section class="card health">
      <div class="facts">
        <div class="heading">
          <h2><a href=${linkTo(network)}>${name}</a></h2>
          <${Badge} state=${phase} />
          <span class="note">${kind} · reads ${network.input_topic}</span>
        </div>
        ${network.owner && html`<${Figures} rows=${figures(network, now)} />`}
      </div>
      <${Trend} title="Events / s" card=${false} live=${live} series=${rates(network, (status) => status.events)} />
      <${Trend} title="Messages behind" card=${false} live=${live} series=${levels(network, (status) => status.lag)} />
      ${problem && html`<${Banner} tone=${phase} title="${problem.title}." text=${problem.text} />`}
      <${ShardTable} network=${network} />
      <${Losses} network=${network} />
      ${checkpoint_trouble && html`<${Banner} tone="advice" title="Checkpoints:" text=${checkpoint_trouble} />`}
    </section>
  `;
}

function figures(network, now) {
  const { engine } = network;
  const age = (time) => duration(time == null ? null : Math.max(now - time, 0));
  const published = Object.values(network.published).reduce((sum, count) => sum + count, 0);
  const rejected = network.reject_reasons.reduce((sum, { count }) => sum + count, 0);
  const lost = network.losses.reduce((sum, { pings }) => sum + (pings ?? 0), 0);
  const ofKind =
    network.kind === "space"
      ? [
          ["Present age", age(engine.now)],
          ["Clock age", age(network.clock)],
          ["Settled age", age(engine.swept_until)],
          ["Lateness", duration(engine.lateness)],
          ["Gaps bridged", percent(engine.bridged_share), engine.bridged_share < LEAST_BRIDGED],
          ["Lost pings", amount(lost), network.losses.length > 0],
        ]
      : [
          ["Changes waiting", amount(engine.pending_changes)],
          ["Waiting for", duration(network.stale_seconds)],
          ["Last refresh", engine.refreshes ? `${whole(1000 * engine.refresh_seconds)} ms` : "–"],
        ];
  return [
    ["Events", amount(network.events)],
    ["Published", amount(published)],
    ["Rejected", amount(rejected), rejected > 0],
    ["Checkpoint age", age(network.checkpoint_at), Boolean(network.checkpoint_trouble)],
    ...ofKind,
    ["Journal", `${amount(network.journal_bytes / 1e6)} MB`],
  ];
}

/** How long ago something was, with the time itself as a tooltip. */
const Ago = ({ time, now }) =>
  html`<time title=${instant(time)}>${duration(Math.max(Math.round(now - time), 0))} ago</time>`;

function Workers({ overview: { workers, redis_trouble, time } }) {
  const [own] = workers;
  const lost = workers.filter(({ state }) => state === "lost");
  const live = workers.filter(({ state }) => state !== "lost").sort((a, b) => a.name.localeCompare(b.name));
  const row = (worker) => {
    const owned = Object.entries(worker.networks)
      .map(([name, shards]) => (shards.length ? `${name} (${shards.join(", ")})` : name))
      .join(", ");
    const last = html`Last seen <${Ago} time=${worker.reported_at} now=${time} />${owned && `, running ${owned}`}`;
    return html`
      <tr>
        <td>${worker.name} ${worker === own && html`<span class="note">this\u00a0one</span>`}</td>
        <td><${Badge} state=${worker.state} /></td>
        <td>${worker.state === "lost" ? html`<span class="note">${last}</span>` : owned || "–"}</td>
      </tr>
    `;
  };
  return html`
    <section class="card workers">
      <h2>Workers</h2>
      <table><tr><th>Worker</th><th>State</th><th>Networks</th></tr>${[...live, ...lost].map(row)}</table>
      ${redis_trouble && html`<p class="note">Other workers report through Redis, so they may be missing here.</p>`}
    </section>
  `;
}

function Rejects({ networks, now }) {
  const rejecting = networks.filter(({ reject_reasons }) => reject_reasons.length);
  const unseen = networks.filter((each) => [each, ...each.shards].some(({ phase }) => phase === "unknown"));
  const row = ({ reason, count, first_at, last_at, latest }) => html`
    <tr>
      <td class="count">${whole(count)}</td>
      <td>
        ${reason}
        <div class="note">
          First <${Ago} time=${first_at} now=${now} />, last <${Ago} time=${last_at} now=${now} />
          ${latest.offset >= 0 && ` at partition ${latest.partition}, offset ${latest.offset}`}
          ${latest.reason !== reason && html`<br />${latest.reason}`}
        </div>
      </td>
    </tr>
  `;
  const table = ({ name, reject_reasons }) => html`
    <table key=${name}>
      <caption><strong>${name}</strong> <code>tidewalk tail ${name} rejected</code></caption>
      <tr><th class="count">Events</th><th>Reason</th></tr>
      ${reject_reasons.map(row)}
    </table>
  `;
  const note = unseen.length
    ? `Those of ${unseen.map(({ name }) => name).join(", ")} are not all known without Redis.`
    : !rejecting.length && "None. A message that cannot be used is counted here, with the reason.";
  return html`
    <section class="card rejects">
      <h2>Rejects by reason</h2>
      ${rejecting.map(table)} ${note && html`<p class="note">${note}</p>`}
    </section>
  `;
}
