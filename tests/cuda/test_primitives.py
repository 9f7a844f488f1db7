"""Each primitive of the CuPy backend against its portable twin."""

import numpy as np
import pytest

from arraymetrics.backends import Backend, backend_of

from ..backends import CUDA, to_numpy

pytestmark = pytest.mark.backends(*CUDA)
each_length = pytest.mark.parametrize("rows", [1, 255, 256, 257, 3000])

PORTABLE = Backend(np, "cpu")


@pytest.fixture
def backend(lib):
    return backend_of({"x": lib.array([0])})


@pytest.fixture
def twins(lib, backend):
    def check(name, *args, tolerance=0):
        moved = [lib.array(x) if isinstance(x, np.ndarray) else x for x in args]
        actual, expected = to_numpy(getattr(backend, name)(*moved)), getattr(PORTABLE, name)(*args)
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(actual, expected, tolerance)

    return check


@each_length
def test_scans_and_moves(twins, rows, monkeypatch):
    monkeypatch.setattr("arraymetrics.backends.cupy.LONGEST_SCAN", 1000)
    rng = np.random.default_rng(rows)
    flags, x = rng.random(rows) < 0.3, rng.normal(size=rows)
    twins("prefix_sums", flags)
    twins("prefix_sums", rng.integers(-(2**50), 2**50, rows))
    twins("positions", flags)
    twins("positions", np.zeros(rows, bool))
    twins("unsort", x, rng.permutation(rows))
    twins("power_of_two_above", np.abs(x))
    for table in (flags, x, x.astype(np.float32), x.astype(np.float16)):
        twins("lookup", table, rng.integers(-3, rows + 3, 2 * rows))


@each_length
@pytest.mark.parametrize("size", [1, 7, 500])
def test_scatters(twins, rows, size):
    rng = np.random.default_rng(rows)
    index, x = rng.integers(0, size, rows), rng.normal(size=rows)
    twins("scatter_add", index, rng.integers(-9, 9, rows), size)
    twins("scatter_add", index, np.abs(x), size, tolerance=1e-15)
    twins("scatter_max", index, x, size, 0)
    twins("scatter_max", index, x - 1, size, -np.inf)


@pytest.mark.parametrize("rows", [1, 257, 3000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("carry", ["nothing", "flags", "weights"])
@pytest.mark.parametrize(
    ("count", "descending"), [(None, False), (None, True), (5, False), (2**31, True)]
)
def test_sort(lib, backend, rows, dtype, carry, count, descending):
    """With so many segments, neither two flags nor a row's number fit in a key."""
    rng = np.random.default_rng(rows)
    x = rng.choice([-np.inf, -2.5, -1e-42, -0.0, 0.0, 1e-42, 0.1, 3e38], rows).astype(dtype)
    flags = tuple(rng.random((2, rows)) < 0.5)
    carried = {"nothing": (), "flags": flags, "weights": (flags[0], rng.random(rows))}[carry]
    segments = None if count is None else rng.choice([0, 1, count - 1], rows)
    on_device = lib.array(x), tuple(map(lib.array, carried)), count and lib.array(segments)
    actual = backend.sort(*on_device, count or 1, descending=descending)
    expected = PORTABLE.sort(x, carried, segments, count or 1, descending=descending)

    def rows_of(ordered):
        arrays = [ordered.values, *([] if count is None else [ordered.segments]), *ordered.carried]
        return list(zip(*(to_numpy(x).tolist() for x in arrays), strict=True))

    keys = slice(1 if count is None else 2)
    assert [row[keys] for row in rows_of(actual)] == [row[keys] for row in rows_of(expected)]
    assert sorted(rows_of(actual)) == sorted(rows_of(expected))


def test_a_term_that_no_kernel_knows_runs_on_the_portable_path(lib, backend):
    from arraymetrics.backends.cupy.expressions import expressible
    from arraymetrics.graph.program import Program, Reduction
    from arraymetrics.graph.terms import REAL, Graph, elementwise

    unknown = elementwise("reciprocal", Graph().column("y_true", "float64", ()), dtype=REAL)
    assert not expressible(unknown)
    x = np.linspace(1, 2, 300)
    program = Program([Reduction("add", unknown * 2, None, ())])
    (total,), _ = backend.run(program, {"y_true": lib.array(x)})
    assert float(total) == pytest.approx((2 / x).sum(), 1e-14)
