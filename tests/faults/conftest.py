import pytest

from scripts import brokers
from tests.faults.load import Load
from tests.site import Site

# Checkpoints and trimming come as often as they may, so that faults meet them.
EAGER = {"checkpoint_seconds": 0, "journal_bytes": 50_000}


def load_on(site, space=None, burst=3, **options):
    site.configure(**EAGER)
    name = site.space(history=0, triangles=True, **space or {})
    return Load(site, [site.graph()], [name], burst=burst, **options)


@pytest.fixture
def load(site):
    return load_on(site)


@pytest.fixture
def own_redis(local_programs, tmp_path):
    with brokers.Redis(tmp_path / "redis") as redis:
        yield redis


@pytest.fixture
def load_on_own_redis(servers, own_redis, tmp_path):
    with Site(tmp_path, servers.kafka, own_redis.address) as site:
        # A journal is trimmed when it has grown by twice the state, so that must stay small.
        yield load_on(site, {"max_delay": 15}, size=40, ids=120, tick_seconds=0.015, burst=10)
