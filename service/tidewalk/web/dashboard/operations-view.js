import { amount, duration, percent, whole } from "./format.js";
import { levels, rates } from "./history.js";
import { Losses } from "./losses.js";
import { Badge, Banner, Figures, linkTo } from "./parts.js";
import { runs, ShardTable } from "./shards.js";
import { Trend } from "./trend.js";
import { trouble } from "./trouble.js";
import { html } from "./vendor/libraries.js";

const REJECTS_EACH = 5;
const LEAST_BRIDGED = 0.8;

export function OperationsView({ overview }) {
  return html`
    <div class="operations">
      ${overview.networks.map((network) => html`<${Health} key=${network.name} network=${network} now=${overview.time} />`)}
      <div class="pair">
        <${Workers} overview=${overview} />
        <${Rejects} networks=${overview.networks} />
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
    ["Rejected", amount(network.rejected), network.rejected > 0],
    ["Checkpoint age", age(network.checkpoint_at), Boolean(network.checkpoint_trouble)],
    ...ofKind,
    ["Journal", `${amount(network.journal_bytes / 1e6)} MB`],
  ];
}

function Workers({ overview }) {
  const parts = ({ name, shards }) => shards.map((each) => ({ ...each, name: `${name} (${each.shard})` }));
  const owned = overview.networks
    .flatMap((network) => (network.shards.length ? parts(network) : [network]))
    .filter(({ owner }) => owner);
  const owners = [...new Set([overview.worker, ...owned.map(({ owner }) => owner)])].sort();
  const row = (worker) => html`
    <tr>
      <td>${worker} ${worker === overview.worker && html`<span class="note">this one</span>`}</td>
      <td>${
        owned
          .filter(({ owner }) => owner === worker)
          .map(({ name }) => name)
          .join(", ") || "nothing"
      }</td>
    </tr>
  `;
  return html`
    <section class="card workers">
      <h2>Who owns what</h2>
      <table><tr><th>Worker</th><th>Networks</th></tr>${owners.map(row)}</table>
    </section>
  `;
}

function Rejects({ networks }) {
  const rows = networks.flatMap(({ name, latest_rejects }) =>
    latest_rejects
      .slice(-REJECTS_EACH)
      .reverse()
      .map(
        ({ reason, partition, offset }) =>
          html`<tr><td>${name}</td><td>${reason}</td><td class="note">${partition} : ${offset}</td></tr>`,
      ),
  );
  return html`
    <section class="card rejects">
      <h2>Latest rejects</h2>
      ${rows.length > 0 && html`<table><tr><th>Network</th><th>Reason</th><th>Partition : offset</th></tr>${rows}</table>`}
      <p class="note">
        ${
          rows.length
            ? html`<code>tidewalk tail NETWORK rejected</code> prints them, with the original messages.`
            : "None. A message that cannot be used shows here, with the reason."
        }
      </p>
    </section>
  `;
}
