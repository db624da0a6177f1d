"""The limit on every centrality measure, lowered so that small engines reach it."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import make_mocked_request

from tidewalk import EvolvingGraph, ProximityNetwork
from tidewalk.settings.worker import Settings
from tidewalk.web import centrality
from tidewalk.web.api import Api


def three_in_a_row(kind):
    if kind == "graph":
        graph = EvolvingGraph(dimensions=4)
        graph.add_edges([("a", "b"), ("b", "c")])
        return graph
    space = ProximityNetwork(radius=50, max_gap=60, motion="hold")
    space.push(["a", "b", "c"], [0, 0, 0], x=[0, 40, 80], y=[0, 0, 0])
    space.advance(1)
    return space


async def ask_degree(kind, engine):
    async def ask(question):
        return question(engine)

    declared = {"radius": 50, "max_gap": 60} if kind == "space" else {}
    settings = Settings.model_validate({f"{kind}s": {"small": declared}})
    worker = SimpleNamespace(settings=settings, networks={"small": SimpleNamespace(ask=ask)})
    routes = {route.path: route.handler for route in Api(worker).routes()}
    request = make_mocked_request("GET", "/?measure=degree", match_info={"network": "small"})
    response = await routes[f"/api/{kind}s/{{network}}/centrality"](request)
    return response.status, json.loads(response.body)


@pytest.mark.parametrize("kind", ["graph", "space"])
def test_a_network_at_the_limit_is_measured_and_one_past_it_is_refused(kind, monkeypatch):
    engine = three_in_a_row(kind)
    monkeypatch.setattr(centrality, "MAX_SIZE", 5)
    status, answer = asyncio.run(ask_degree(kind, engine))
    assert (status, answer["nodes"][0]) == (200, {"node": "b", "value": 1})

    monkeypatch.setattr(centrality, "MAX_SIZE", 4)
    status, answer = asyncio.run(ask_degree(kind, engine))
    assert status == 422
    assert "limited to 4 nodes and edges, and this network has 5" in answer["error"]
