"""Each tuned primitive against the portable one, which runs here on plain NumPy."""

import numpy as np
import pytest

from arraymetrics.backends import Backend, backend_of

from .backends import assert_close, to_numpy

PORTABLE = Backend(np, "cpu")
SIZES = [1, 2, 700, 5000, 140_001]


@pytest.fixture
def backend(lib):
    return backend_of({"x": lib.array([0])})


def _crowded(rng, rows):
    """Neighbours in the last bits, and an outlier that leaves a sort key no room for those bits."""
    x = 1 + rng.integers(0, 5000, rows) * 2.0**-52
    x[0] = -1e300
    return x


VALUES = {
    "probabilities": lambda rng, rows: rng.random(rows, np.float32),
    "logits": lambda rng, rows: rng.normal(size=rows),
    "every magnitude": lambda rng, rows: np.float32(
        rng.choice([-1, 1], rows) * 2 ** rng.uniform(-120, 120, rows)
    ),
    "ties and zeros": lambda rng, rows: rng.choice([-np.inf, -1.0, -0.0, 0.0, 2.0, np.inf], rows),
    "constant": lambda rng, rows: np.full(rows, -3.0),
    "crowded": _crowded,
    "integers": lambda rng, rows: rng.integers(-(2**31), 2**31, rows, np.int32),
    "long integers": lambda rng, rows: rng.integers(-(2**63), 2**63, rows),
    "unsigned": lambda rng, rows: rng.integers(0, 2**32, rows, np.uint32),
}


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("rows", [700, 140_001])
@pytest.mark.parametrize("segmented", [False, True])
@pytest.mark.parametrize(
    "flags", [False, True], ids=["rising, with row numbers", "falling, with flags"]
)
def test_sort(lib, backend, kind, rows, segmented, flags):
    lacking = ["crowded", "long integers"] * (backend.bits == 32)
    if kind in lacking or (kind == "unsigned" and lib.name.startswith("torch")):
        pytest.skip("this backend lacks the dtype")
    rng = np.random.default_rng(0)
    values = to_numpy(lib.array(VALUES[kind](rng, rows)))
    carried = rng.random(rows) < 0.5 if flags else np.arange(rows)
    segments = rng.integers(0, 300, rows) if segmented else None
    given = None if segments is None else lib.array(segments)
    actual = backend.sort(lib.array(values), (lib.array(carried),), given, 300, descending=flags)
    expected = PORTABLE.sort(values, (carried,), segments, 300, descending=flags)
    assert (to_numpy(actual.values) == expected.values).all()
    assert segments is None or (to_numpy(actual.segments) == expected.segments).all()
    changes = expected.values[1:] != expected.values[:-1]
    run = np.r_[
        0, (changes if segments is None else changes | (np.diff(expected.segments) != 0)).cumsum()
    ]
    assert (
        np.bincount(run, to_numpy(actual.carried[0])) == np.bincount(run, expected.carried[0])
    ).all()


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize("size", [1, 50, 3000])
def test_scatters(lib, backend, rows, size):
    rng = np.random.default_rng(0)
    index = rng.integers(0, size, rows)
    x = (rng.random(rows) * 10.0 ** (index % 20 - 10)).astype(lib.float)  # Bins of unlike scales.
    for values in (x, index % 7):
        expected = PORTABLE.scatter_add(index, values.astype(values.dtype.kind + "8"), size)
        assert_close(expected, np.bincount(index, values, size), 1e-11, bounded=False)
        actual = backend.scatter_add(lib.array(index), lib.array(values), size)
        assert_close(actual, expected, lib.tolerance, bounded=False)
    actual = backend.scatter_max(lib.array(index), lib.array(-x), size, -np.inf)
    assert_close(actual, PORTABLE.scatter_max(index, -x, size, -np.inf), 0)


@pytest.mark.parametrize("rows", SIZES)
def test_the_others(lib, backend, rows):
    rng = np.random.default_rng(0)
    x, order = rng.lognormal(0, 9, rows).astype(lib.float), rng.permutation(rows)
    flags, labels = np.append(rng.random(rows - 1) < 0.3, True), rng.integers(-3, 9, rows)
    for name, *args in (
        ("prefix_sums", flags),
        ("lookup", x, order - 2),
        ("float_bits", x),
        ("unsort", x, order),
        ("extremes", labels),
        ("largest", x, 0),
        ("neighbours", x, rows // 2),
        ("neighbours", x, rows - 1),
        ("distinct", labels, flags),
        ("distinct", abs(labels), None),
        ("append", x, np.array(rows // 2), x[::-1], flags),
    ):
        moved = [lib.array(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        assert_close(getattr(backend, name)(*moved), getattr(PORTABLE, name)(*args), 0)
    found = to_numpy(backend.positions(lib.array(flags)))
    assert (np.pad(found, (0, rows - len(found)), "edge") == PORTABLE.positions(flags)).all()
    scale = to_numpy(backend.power_of_two_above(lib.array(x)))
    assert ((np.frexp(scale)[0] == 0.5) & (x <= scale) & (scale <= 2 * x)).all()


@pytest.mark.parametrize("count", [1, 8, 4000])
def test_sort_rows(lib, backend, count):
    x = np.random.default_rng(0).permutation(8000).astype(lib.float) - 4000
    actual = backend.sort_rows(lib.array(x), (lib.array(x % 3 == 0),), count)
    assert_close(tuple(actual), tuple(PORTABLE.sort_rows(x, (x % 3 == 0,), count)), 0)


def _table(lib, kind, width):
    if kind in ("crowded", "long integers") and lib.bits == 32:
        pytest.skip("this backend lacks the dtype")
    return to_numpy(lib.array(VALUES[kind](np.random.default_rng(0), 9 * width).reshape(9, width)))


def _check_columns(columns, shape, width):
    """Each row has distinct columns of the table."""
    assert columns.shape == shape
    assert ((columns >= 0) & (columns < width)).all()
    assert (np.diff(np.sort(columns)) > 0).all()


@pytest.mark.parametrize("kind", [kind for kind in VALUES if kind != "unsigned"])
@pytest.mark.parametrize(("width", "count"), [(1, 1), (7, 7), (7, 3), (300, 1), (300, 70)])
def test_top(lib, backend, kind, width, count):
    x = _table(lib, kind, width)
    expected, columns = PORTABLE.top_values(x, count), to_numpy(backend.top(lib.array(x), count))
    assert (expected == np.sort(x)[:, ::-1][:, :count]).all()
    _check_columns(columns, expected.shape, width)
    assert (np.take_along_axis(x, columns, 1) == expected).all()
    assert (to_numpy(backend.top_values(lib.array(x), count)) == expected).all()


@pytest.mark.parametrize("kind", ["logits", "ties and zeros"])
@pytest.mark.parametrize("count", [1, 5, 30])
def test_nan_spoils_the_top_of_no_other_row(lib, backend, kind, count):
    """Where NaN ranks is left open, because it is refused later. Its row still gets columns."""
    x = _table(lib, kind, 40).copy()
    x[0, 3] = x[4, ::2] = x[8] = np.nan
    clean, columns = ~np.isnan(x).any(1), to_numpy(backend.top(lib.array(x), count))
    _check_columns(columns, (9, count), 40)
    values = to_numpy(backend.top_values(lib.array(x), count))
    for actual in (np.take_along_axis(x, columns, 1), values):
        assert (actual[clean] == PORTABLE.top_values(x[clean], count)).all()


TAPS = (1 / 16, 2 / 16, 8 / 16, 4 / 16, 1 / 16)  # Lopsided, so that a flipped window shows.


@pytest.mark.parametrize("shape", [(5, 5), (2, 20, 21), (2, 3, 41, 7)], ids=str)
@pytest.mark.parametrize("level", [0, 1000])
def test_local_moments(lib, backend, shape, level):
    """Far from zero, a mean square less a squared mean would lose the variance."""
    x = (level + np.random.default_rng(0).random(shape)).astype(lib.float)
    windows = np.lib.stride_tricks.sliding_window_view(np.float64(x), (5, 5), (-2, -1))
    mean = np.einsum("...ij,i,j", windows, TAPS, TAPS)
    variance = np.einsum("...ij,i,j", (windows - mean[..., None, None]) ** 2, TAPS, TAPS)
    expected = PORTABLE.local_moments(np.float64(x), TAPS)
    assert_close(expected, (mean, variance), 1e-12, bounded=False)
    assert_close(backend.local_moments(lib.array(x), TAPS), expected, lib.tolerance, bounded=False)


@pytest.mark.parametrize("corner", [0, 11])
def test_nan_spoils_its_windows_and_no_other_image(lib, backend, corner):
    x = np.random.default_rng(0).random((2, 12, 12)).astype(lib.float)
    x[0, corner, corner] = np.nan
    both = backend.local_moments(lib.array(x), TAPS), PORTABLE.local_moments(np.float64(x), TAPS)
    for actual, expected in zip(*both, strict=True):
        assert np.isnan(to_numpy(actual)[np.isnan(expected)]).tolist() == [True]
        assert_close(to_numpy(actual)[1], expected[1], lib.tolerance, bounded=False)


@pytest.mark.parametrize("shape", [(1,), (700,), (3, 50)], ids=str)
@pytest.mark.parametrize("mean", [0, 0.1, 3])
def test_repeated(lib, backend, shape, mean):
    counts = np.random.default_rng(0).poisson(mean, shape)
    expected = PORTABLE.repeated(counts)
    assert (np.bincount(expected, minlength=counts.size) == counts.ravel()).all()
    assert_close(backend.repeated(lib.array(counts)), expected, 0)


@pytest.mark.parametrize("rows", [1, 2, 700])
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_count_positions(lib, backend, rows, share):
    """The last flag is always set, as it is for the ends of runs."""
    flags = np.append(np.random.default_rng(0).random(rows - 1) < share, True)
    assert PORTABLE.count_positions(PORTABLE.positions(flags)) == flags.sum()
    assert backend.count_positions(backend.positions(lib.array(flags))) == flags.sum()


def test_computed_on_host(lib, backend):
    def function(x, counts):
        assert type(x) is type(counts) is np.ndarray
        return np.float64(x) @ counts

    def call(x, counts):
        return backend_of({"x": x}).computed_on_host(function, (2,), x, counts)

    x, counts = np.array([[0.5, 1, 2], [np.nan, 0, 1]], lib.float), np.arange(3)
    for way in lib.ways(call):
        actual = way(lib.array(x), lib.array(counts))
        assert_close(actual, PORTABLE.computed_on_host(function, (2,), x, counts), 0)
        assert to_numpy(actual).dtype == lib.float


@pytest.mark.parametrize("distinct", [1, 3, 1000, 10**6])
def test_spans_keep_ties_together(backend, lib, distinct):
    ordered = np.sort(np.random.default_rng(0).integers(0, distinct, 400_000))
    spans = backend.spans(lib.array(ordered))
    assert (np.concatenate([ordered[span] for span in spans]) == ordered).all()
    assert all(ordered[span.start - 1] != ordered[span.start] for span in spans[1:])


@pytest.mark.parametrize("size", [1, 50, 3000])
def test_totals_of_sorted_bins(lib, backend, size):
    rng = np.random.default_rng(size)
    index = np.sort(rng.integers(0, size, 2000) // 3 * 2)  # Some bins are empty, the last too.
    x = rng.random(2000).astype(lib.float)
    actual = backend.scatter_add_sorted(lib.array(index), lib.array(x), size)
    assert_close(actual, np.bincount(index, x, size), lib.tolerance, bounded=False)
