// The page: its header, and the view that the address names.

import { useOnce, usePoll } from "./api.js";
import { GraphView } from "./graph-view.js";
import { remember } from "./history.js";
import { Losses } from "./losses.js";
import { UnknownNetwork } from "./notices.js";
import { OperationsView } from "./operations-view.js";
import { Badge, Banner, linkTo } from "./parts.js";
import { ServiceBanners } from "./service-banners.js";
import { MissingShards } from "./shards.js";
import { SpaceView } from "./space-view.js";
import { html, render, useEffect, useMemo, useState } from "./vendor/libraries.js";

const VIEWS = { space: SpaceView, graph: GraphView };
const DISCONNECTED =
  "The worker does not answer, so nothing here is current. Check that `tidewalk serve` or " +
  "`tidewalk demo` still runs at this address. The page reconnects by itself.";

function useAddress() {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => addEventListener("hashchange", () => setHash(location.hash)), []);
  return new URLSearchParams(hash.slice(1));
}

function Page() {
  const address = useAddress();
  const {
    answer: overview,
    error,
    status,
  } = usePoll("api/networks", () => 1000, { impatient: true });
  const map = useOnce("dashboard/map.json");
  const [, redraw] = useState();
  const networks = useMemo(() => {
    remember(overview?.networks ?? [], () => redraw({}));
    return Object.keys(VIEWS).flatMap(
      (kind) => overview?.networks.filter((each) => each.kind === kind) ?? [],
    );
  }, [overview]);
  const operations = address.has("operations");
  const named = address.get("network") || networks[0]?.name;
  const network = operations ? undefined : networks.find(({ name }) => name === named);
  const shard = address.get("shard");
  const view = `${network?.name} ${shard}`; // each has a scene and charts of its own
  const title = `${operations ? "Operations" : named} · tidewalk`;
  useEffect(() => void (overview && (document.title = title)), [title, !overview]);
  const tab = (each) => html`
    <a href=${linkTo(each)} aria-current=${each === network ? "page" : null}>
      <span class="dot ${error ? "unowned" : each.phase}" title=${each.phase} />${each.name}<small>${each.kind}</small>
    </a>
  `;
  return html`
    <header>
      <a class="brand" href="#"><img src="dashboard/logo.svg" alt="" width="28" height="28" />tidewalk</a>
      <nav>
        ${networks.map(tab)}
        ${overview && html`<a href="#operations" aria-current=${operations ? "page" : null}>Operations</a>`}
      </nav>
      <a class="api" href="openapi.json">API</a>
      <${Badge} state=${error ? "disconnected" : overview ? "live" : "connecting"} />
    </header>
    ${error && html`<${Banner} tone="disconnected" title="Disconnected." text=${status ? error : DISCONNECTED} />`}
    ${overview && !error && html`<${ServiceBanners} overview=${overview} />`}
    ${network && html`<${MissingShards} network=${network} />`}
    ${network && html`<${Losses} network=${network} />`}
    <main class=${error ? "stale" : ""}>
      ${
        network
          ? map && html`<${VIEWS[network.kind]} key=${view} view=${view} network=${network} shard=${shard}
              node=${address.get("node")} settled=${address.has("settled")} map=${map} />`
          : overview && !operations && html`<${UnknownNetwork} name=${named} networks=${networks} />`
      }
      ${overview && operations && html`<${OperationsView} overview=${{ ...overview, networks }} />`}
    </main>
  `;
}

render(html`<${Page} />`, document.body);
