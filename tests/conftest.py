import asyncio
import gc
import inspect
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# numba reads this on import. Workers that the tests start inherit it.
os.environ["NUMBA_BOUNDSCHECK"] = "1"

pytest_plugins = ["tests.servers"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],  # on a busy machine anything is
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("TIDEWALK_DATA"):
        pytest.skip("TIDEWALK_DATA does not name the folder of public data sets")
    return Path(os.environ["TIDEWALK_DATA"])


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spare each garbage collection from searching all that the tests import."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="Run the fault tests at full length.")


@pytest.fixture(scope="session")
def long_run(request):
    return request.config.getoption("--long")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run each `async def` test in an event loop of its own."""
    if not inspect.iscoroutinefunction(test := pyfuncitem.obj):
        return None
    asyncio.run(test(*(pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters)))
    return True
