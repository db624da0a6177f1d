import pytest

from tests.runtime.rig import Rig


@pytest.fixture
def rig():
    return Rig()
