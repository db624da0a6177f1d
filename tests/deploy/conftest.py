from types import SimpleNamespace

import pytest

from tests.site import Site


@pytest.fixture(scope="package")
def live(servers, tmp_path_factory):
    """One worker, behind a token, with a graph, a space, and a graph that has halted."""
    with Site(tmp_path_factory.mktemp("live"), servers.kafka, servers.redis) as site:
        site.configure(http_token="a-token-for-these-tests")
        graph, space = site.graph(expire_after="1d"), site.space()
        halted = site.graph("full", max_nodes=2)
        worker = site.start()
        for name in (graph, space, halted):
            site.wait_status(name, phase="running")
        site.send(halted, [[{"source": 1, "target": 2}, {"source": 3, "target": 4}]])
        site.wait_status(halted, phase="halted")
        yield SimpleNamespace(site=site, worker=worker, graph=graph, space=space, halted=halted)
