import pytest
from hypothesis import HealthCheck, settings

from .backends import NAMES, Library

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=12,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

LIBRARY = pytest.StashKey[Library]()


def pytest_addoption(parser):
    parser.addoption("--backend", choices=NAMES, default="numpy", help="the library under test")
    parser.addoption(
        "--compile-all", action="store_true", help="compile every emulated kernel for sm_90 too"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "backends(*names): run only with these, without the fixture")
    config.stash[LIBRARY] = Library(config.getoption("backend"))
    if config.getoption("compile_all"):
        from .cuda.stand_in import machine

        machine.compiles = True


def pytest_collection_modifyitems(config, items):
    """A test runs on every backend if it uses ``lib``, and otherwise on NumPy, unless marked."""
    kept, dropped = [], []
    for item in items:
        marker = item.get_closest_marker("backends")
        names = marker.args if marker else NAMES if "lib" in item.fixturenames else ["numpy"]
        (kept if config.getoption("backend") in names else dropped).append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


@pytest.fixture(scope="session")
def lib(request):
    return request.config.stash[LIBRARY]
