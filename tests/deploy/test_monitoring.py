"""A real Prometheus, with the shipped settings and rules, scrapes a real worker."""

import json
import re
import shutil
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from scripts.brokers import Server, free_port
from tests.deploy.tools import ROOT, RULES, pod_of, program, rendered, run
from tidewalk.web.metrics import METRICS

DASHBOARD = json.loads((ROOT / "deploy/grafana/tidewalk.json").read_text())
PANEL_QUERIES = [each["expr"] for panel in DASHBOARD["panels"] for each in panel.get("targets", [])]
ALERTS = yaml.safe_load((ROOT / RULES).read_text())["groups"][0]["rules"]


def get(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        with urlopen(Request(url, headers=headers), timeout=30) as answer:
            return answer.status, answer.read().decode()
    except HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.read().decode()


@pytest.fixture(scope="module")
def page(live):
    """/metrics, once both running networks have had input and left a checkpoint."""
    site = live.site
    site.send(live.graph, [{"source": "x", "target": "y"}] * 2)
    # Long ago, so that the examples' pings are not late if they come after these.
    ping = {"lat": 10, "lon": 10, "time": 1_700_000_000}
    site.send(live.space, [ping | {"id": "x"}, {"watermark": ping["time"]}])
    for name in (live.graph, live.space):
        site.wait(lambda name=name: site.status(name)["checkpoint_at"])
    site.wait(lambda: site.status(live.graph)["published"])
    site.wait(lambda: "swept_until" in site.status(live.space)["engine"])
    return get(f"{live.worker.url}/metrics", site.settings["http_token"])[1]


@pytest.fixture(scope="module")
def prometheus(live, page, tmp_path_factory):
    """Calls its API."""
    folder, port = tmp_path_factory.mktemp("prometheus"), free_port()
    settings = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())
    settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    (job,) = settings["scrape_configs"]
    job["static_configs"] = [{"targets": [live.worker.url.removeprefix("http://")]}]
    job["authorization"]["credentials_file"] = "token"
    (folder / "token").write_text(live.site.settings["http_token"])
    (folder / "prometheus.yml").write_text(yaml.dump(settings))
    shutil.copy(ROOT / RULES, folder)
    run("promtool", "check", "config", "prometheus.yml", cwd=folder)

    def call(path, **parameters):
        status, text = get(f"http://127.0.0.1:{port}/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, f"{parameters}: {text}"
        return json.loads(text)["data"]

    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    flags += [f"--web.listen-address=127.0.0.1:{port}"]
    with Server(folder, port, [program("prometheus"), *flags]):
        live.site.wait(lambda: get(f"http://127.0.0.1:{port}/-/ready")[0] == 200)
        live.site.wait(lambda: call("query", query="sum_over_time(up[1m]) >= 2")["result"], 60)
        yield call


def test_a_halted_network_fails_the_probes_but_none_of_the_charts(live):
    states = {live.graph: "running", live.space: "running", live.halted: "halted"}
    for path in ("/healthz", "/readyz"):
        status, text = get(live.worker.url + path)
        assert (status, json.loads(text)["networks"]) == (503, states)
    (container,) = pod_of(rendered())["spec"]["containers"]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert get(live.worker.url + container[probe]["httpGet"]["path"])[0] == 200


def test_metrics_need_the_token(live):
    for token in (None, "not-the-token-of-this-worker"):
        assert get(f"{live.worker.url}/metrics", token)[0] == 401


def test_a_worker_gives_every_declared_metric_in_good_style(page, tmp_path):
    names = {
        each.name for family in text_string_to_metric_families(page) for each in family.samples
    }
    assert {metric.full_name for metric in METRICS} <= names
    (tmp_path / "page").write_text(page)
    run("sh", "-c", f"'{program('promtool')}' check metrics <page", cwd=tmp_path)


def test_every_query_of_the_dashboard_has_an_answer(live, prometheus):
    for query in PANEL_QUERIES:
        query = query.replace("$network", ".+").replace("$__rate_interval", "1m")
        assert prometheus("query", query=query)["result"], query
    variable = DASHBOARD["templating"]["list"][1]["query"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable).groups()
    choices = prometheus(f"label/{label}/values", **{"match[]": metric})
    assert set(choices) == {live.graph, live.space, live.halted}


def test_every_selector_in_the_rules_and_the_dashboard_matches_a_series(prometheus):
    queries = " ".join([*PANEL_QUERIES, *(alert["expr"] for alert in ALERTS)])
    selectors = set(re.findall(r"\b(?:tidewalk_\w+|process_\w+|up\b)(?:\{.*?\})?", queries))
    assert len(selectors) > len(ALERTS)
    for selector in selectors:
        assert prometheus("query", query=selector.replace("$network", ".+"))["result"], selector


def test_every_rule_runs_and_only_the_halt_alerts(live, prometheus):
    live.site.wait(lambda: prometheus("query", query='ALERTS{alertstate="firing"}')["result"], 60)
    (group,) = prometheus("rules")["groups"]
    assert [rule["health"] for rule in group["rules"]] == ["ok"] * len(ALERTS)
    (alert,) = (each for each in prometheus("alerts")["alerts"] if each["state"] == "firing")
    assert alert["labels"]["alertname"] == "TidewalkNetworkHalted"
    assert alert["annotations"]["summary"].startswith(f"{live.halted} is halted")
