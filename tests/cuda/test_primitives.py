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


@each_length
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
@pytest.mark.parametrize("masked", [False, True])
def test_sorted_apart(lib, backend, rows, dtype, masked):
    """The keys are the backend's own, so what counts is how they compare."""
    rng = np.random.default_rng(rows)
    choices = [-np.inf, -2.5, -1e-42, -0.0, 0.0, 1e-42, 0.1, 3e38]
    x = rng.choice([0, 1, 255] if dtype == np.uint8 else choices, rows).astype(dtype)
    arrays = [x, rng.random(rows) < 0.3, rng.random(rows) < 0.8 if masked else None]
    *actual, counts = backend.sorted_apart(*(x if x is None else lib.array(x) for x in arrays))
    *expected, expected_counts = PORTABLE.sorted_apart(*arrays)
    assert to_numpy(counts).tolist() == expected_counts.tolist()
    sides = (map(to_numpy, actual), expected)
    ranks = [np.unique(np.concatenate([*keys]), return_inverse=True)[1] for keys in sides]
    np.testing.assert_array_equal(*ranks)


@pytest.mark.parametrize(
    "values",
    [
        np.array([True, True]),
        np.array([-128, 5, 0, 5], np.int8),
        np.array([2**64 - 1, 0, 0xA5C396E187D2B4F0], np.uint64),
        np.array([-(2**63), 2**40, 2**63 - 1]),
        np.array([-0.0, 0.0, 0.5, np.inf, np.nan], np.float32),
        np.arange(20_000) % 9001 * 1024,
    ],
    ids=["bool", "int8", "an empty slot's", "int64", "float32", "many"],
)
@pytest.mark.parametrize("bits", [4, 21])
def test_distinct(lib, backend, values, bits, monkeypatch):
    monkeypatch.setattr("arraymetrics.backends.cupy.distinct._MOST_BITS", bits)
    keep = np.arange(len(values)) != 1
    for mask in (None, keep, keep * 1.0, keep & False):
        on_device = [lib.array(values), lib.array(values[::-1])]
        found = backend.distinct_of_each(on_device, None if mask is None else lib.array(mask))
        for actual, x in zip(found, (values, values[::-1]), strict=True):
            np.testing.assert_array_equal(actual, PORTABLE.distinct(x, mask))


def test_totals_of_a_few_long_rows(twins):
    x = np.random.default_rng(0).random((2, 3, 20_001))
    twins("total", x, -1, tolerance=1e-15)
    twins("weighted_totals", (x[0] * 3).astype(int), x[1], tolerance=1e-15)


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
