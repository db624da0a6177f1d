"""The probes and metrics in states that a real worker would take an hour to reach.

tests/deploy has them on a real worker.
"""

import asyncio
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.tools import pod_of, rendered
from tidewalk.runtime.status import Status
from tidewalk.settings.worker import Settings
from tidewalk.web import operations
from tidewalk.web.metrics import METRICS

SETTINGS = Settings(graphs={"social": {}}, spaces={"fleet": {"radius": 50, "max_gap": 10}})
STUCK = {"step_seconds": 90, "waiting_seconds": 90}


def owning(name, **figures):
    status = Status(name=name, kind=SETTINGS.network(name).KIND, **{"phase": "running"} | figures)
    networks = {name: SimpleNamespace(status=status)}
    return SimpleNamespace(settings=SETTINGS, joined=True, networks=networks)


def get(worker, path):
    async def ask():
        app = web.Application()
        app.add_routes(operations.routes(worker))
        async with TestClient(TestServer(app)) as client, client.get(path) as answer:
            return answer.status, await answer.text()

    return asyncio.run(ask())


def samples(worker):
    families = text_string_to_metric_families(get(worker, "/metrics")[1])
    return {
        (
            each.name,
            *(each.labels[label] for label in sorted(each.labels) if label != "kind"),
        ): each.value
        for family in families
        for each in family.samples
    }


@pytest.mark.parametrize(
    ("name", "figures", "state", "healthz", "readyz"),
    [
        ("social", {}, "running", 200, 200),
        ("social", {"step_seconds": 1800}, "running", 200, 200),  # a first build
        ("social", {"step_seconds": 4000}, "overdue", 503, 503),
        ("fleet", {"step_seconds": 400}, "overdue", 503, 503),
        ("social", STUCK, "stuck", 503, 503),
        ("fleet", {"phase": "recovering"}, "recovering", 200, 503),
        ("fleet", {"phase": "recovering", "reason": "private"}, "failing", 503, 503),
        ("fleet", {"phase": "halted", "reason": "private"}, "halted", 503, 503),
    ],
)
def test_probes_and_metrics_name_the_state_and_no_reason(name, figures, state, healthz, readyz):
    worker = owning(name, **figures)
    for path, expected in (("/healthz", healthz), ("/readyz", readyz)):
        status, text = get(worker, path)
        assert status == expected
        assert f'"{name}": "{state}"' in text
        assert "private" not in text
        assert get(worker, f"{path}?allow={state}")[0] == 200
    lit = [key for key, value in samples(worker).items() if key[0] == "tidewalk_state" and value]
    assert lit == [("tidewalk_state", name, state)]


def test_a_worker_is_alive_at_once_and_ready_when_it_has_joined_even_without_a_network():
    worker = SimpleNamespace(settings=SETTINGS, joined=False, networks={})
    assert (get(worker, "/healthz")[0], get(worker, "/readyz")[0]) == (200, 503)
    worker.joined = True
    assert get(worker, "/readyz")[0] == 200


def test_allowing_an_unknown_state_is_refused_with_the_choices():
    status, text = get(owning("fleet"), "/healthz?allow=halt")
    assert status == 400
    assert "halted" in text


def test_the_chart_restarts_a_worker_for_a_stuck_network_only():
    (container,) = pod_of(rendered())["spec"]["containers"]
    path = container["livenessProbe"]["httpGet"]["path"]
    assert get(owning("social", **STUCK), path)[0] == 503
    for incurable in (
        {"phase": "halted"},
        {"phase": "recovering", "reason": "x"},
        {"step_seconds": 1e5},
    ):
        assert get(owning("social", **incurable), path)[0] == 200


def test_metrics_cover_only_what_is_owned_and_known():
    engine = {"open_contacts": 3, "triangles": 1, "clock": None}
    found = samples(owning("fleet", lag=7, published={"contacts": 5}, engine=engine))
    assert found["tidewalk_lag_messages", "fleet"] == 7
    assert found["tidewalk_published_total", "fleet", "contacts"] == 5
    assert found["tidewalk_space_contacts", "fleet"] == 3
    assert (found["tidewalk_owned", "fleet"], found["tidewalk_owned", "social"]) == (1, 0)
    assert [key for key in found if "social" in key] == [("tidewalk_owned", "social")]
    assert not [name for name, *_ in found if "graph" in name or "timestamp" in name]


def test_losses_are_counted_by_cause_from_zero():
    told = {"devices": [], "setting": None, "value": None, "message": ""}
    losses = [
        told | {"cause": "delayed", "pings": 7, "device_count": 2},
        told | {"cause": "apart", "pings": None, "device_count": 3},
    ]
    found = samples(owning("fleet", losses=losses, engine={"lateness": 2.5}))

    def by_cause(metric):
        return {key[1]: value for key, value in found.items() if key[0] == metric}

    none = dict.fromkeys(("wrong_clock", "watermark", "out_of_order", "future"), 0)
    assert by_cause("tidewalk_space_lost_pings_total") == none | {"delayed": 7}
    assert by_cause("tidewalk_space_isolated_objects") == {"slow": 0, "apart": 3}
    assert found["tidewalk_space_lateness_seconds", "fleet"] == 2.5
    # A zero before the engine is loaded would look like a counter's reset.
    recovering = samples(owning("fleet", phase="recovering"))
    assert not [name for name, *_ in recovering if "space" in name]


def test_the_manual_lists_the_metrics_as_declared():
    def row(metric):
        name = metric.full_name + (f"{{{metric.label}}}" if metric.label else "")
        return f"| `{name}` | {metric.meaning} |\n"

    table = "| metric | meaning |\n|---|---|\n" + "".join(map(row, METRICS))
    manual = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    assert f"{table}\n" in manual, f"docs/monitoring.md should have this table:\n{table}"
