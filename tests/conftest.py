"""Which tests run on which array library.

``--backend NAME`` runs all the tests that apply to one library. So does naming some tests, by path
or with ``-k``; the library is then NumPy. Plain ``pytest`` runs a fixed sample on every library.
``--share`` takes a fixed part of the tests that a library has in common with NumPy.
"""

import os
from collections import defaultdict
from contextlib import nullcontext
from functools import cache
from hashlib import sha256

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

BACKEND = pytest.StashKey[str]()

SAMPLED = {
    "jax32-device": 0.004,
    "jax64-device": 0.002,
    "cuda-emulated": 0.005,
    "jax32": 0.008,
    "jax64": 0.008,
    "torch32-device": 0.01,
    "torch-device": 0.04,
    "torch": 0.04,
    "strict": 0.04,
    "numpy": 0.12,
}
"""The share of its tests that each library runs in the sample. Those that compile are slow."""

library = cache(Library)


def pytest_addoption(parser):
    parser.addoption("--backend", choices=NAMES, help="the library under test")
    parser.addoption(
        "--share", type=float, default=1.0, help="of the tests; each library has its own"
    )
    parser.addoption("--gpu", action="store_true", help="put a -device library on a CUDA device")
    parser.addoption(
        "--compile-all", action="store_true", help="compile every emulated kernel for sm_90 too"
    )


def is_sample(config):
    is_chosen = config.getoption("keyword") or config.getoption("file_or_dir")
    return not (config.getoption("backend") or is_chosen)


def pytest_configure(config):
    config.addinivalue_line("markers", "backends(*names): run only with these, without the fixture")
    config.addinivalue_line("markers", "strictly: under JAX's strict settings, as every case is")
    config.addinivalue_line("markers", "slow: takes seconds, so is never in the sample")
    Library.on_gpu = config.getoption("gpu")
    if is_sample(config):
        os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    for name in SAMPLED if is_sample(config) else [config.getoption("backend") or "numpy"]:
        library(name)
    if config.getoption("compile_all"):
        from .cuda.stand_in import machine

        machine.compiles = True


def backends_of(item):
    """A test runs on every backend if it uses ``lib``, and otherwise on NumPy, unless marked."""
    marker = item.get_closest_marker("backends")
    return marker.args if marker else NAMES if "lib" in item.fixturenames else ["numpy"]


def luck(*words):
    return int.from_bytes(sha256(" ".join(words).encode()).digest()[:4]) / 2**32


def sample(items):
    """A share of each library's tests, and at least one case of each function that NumPy runs."""
    by_function = defaultdict(list)
    for item in (x for x in items if not x.get_closest_marker("slow")):
        names = [name for name in SAMPLED if name in backends_of(item)]
        if name := next((x for x in names if luck(item.nodeid, x) < SAMPLED[x]), None):
            item.stash[BACKEND] = name
        if "numpy" in names:
            by_function[item.function].append(item)
    for alike in by_function.values():
        if not any(BACKEND in item.stash for item in alike):
            alike[0].stash[BACKEND] = "numpy"


def shared_out(items, name, share):
    """A case is taken with all its tests, which reuse what it has compiled.

    What only this library can test is always taken, unless it too runs over the table of cases.
    """
    for item in items:
        case = item.callspec.params.get("case") if hasattr(item, "callspec") else None
        is_own = case is None and "numpy" not in backends_of(item)
        if is_own or luck(repr(case or item.nodeid), name) < share:
            yield item


def pytest_collection_modifyitems(config, items):
    if is_sample(config):
        sample(items)
    else:
        name = config.getoption("backend") or "numpy"
        applying = [item for item in items if name in backends_of(item)]
        for item in shared_out(applying, name, config.getoption("share")):
            item.stash[BACKEND] = name
    config.hook.pytest_deselected(items=[item for item in items if BACKEND not in item.stash])
    items[:] = [item for item in items if BACKEND in item.stash]
    if is_sample(config) and (idle := SAMPLED.keys() - {item.stash[BACKEND] for item in items}):
        raise pytest.UsageError(f"the sample has no test for {sorted(idle)}")


@pytest.fixture(autouse=True)
def active_library(request):
    name = request.node.stash[BACKEND]
    request.node.add_report_section("setup", "library", f"Run it again with --backend {name}")
    is_strict = "case" in request.fixturenames or request.node.get_closest_marker("strictly")
    with library(name).active(), library(name).strictly() if is_strict else nullcontext():
        yield library(name)


@pytest.fixture
def lib(active_library):
    return active_library
