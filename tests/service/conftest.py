import pytest

from tests.registry import running_registry


@pytest.fixture
def registry():
    with running_registry() as server:
        yield server
