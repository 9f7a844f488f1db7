"""What holds for every metric, however its rows are cut, weighted, masked or grouped."""

import itertools
import warnings

import numpy as np
import pytest

import arraymetrics as am

from . import data as d
from .backends import JAX, assert_close, to_numpy
from .cases import CASES, ROWS, each_case, is_fixed, summarises
from .routes import assert_refuses


def rows_of(data, rows):
    return {name: x[rows] for name, x in data.items()}


def with_weights(case, data):
    weights = np.random.default_rng(2).integers(1, 9, len(data["y_true"]))
    return case.weighted(data, weights if case.needs_whole_weights else weights / 4)


def padded(data):
    """The rows, with masked rows of rubbish among them."""
    rows = len(data["y_true"])
    order = np.argsort(np.r_[np.arange(rows), np.arange(0, rows, 4)], kind="stable")
    result = {"mask": order < rows}
    for name, x in data.items():
        rubbish = np.resize(
            [np.nan, np.inf, -7] if x.dtype.kind == "f" else [-100, 10**6], x[::4].shape
        )
        result[name] = np.concatenate([x, rubbish.astype(x.dtype)])[order]
    return result


@each_case()
def test_any_split_and_merge_equals_one_shot(lib, case):
    data, metrics = with_weights(case, case.data(lib.float)), case.in_set()
    empty = metrics.init(**lib.arrays(data))
    cuts = itertools.pairwise([0, 1, 1, 30, 33, 70, ROWS])
    batches = [lib.arrays(rows_of(data, slice(*cut))) for cut in cuts]
    first, second = empty, None
    for batch in batches[:4]:
        first = metrics.update(first, **batch)
    for batch in batches[4:]:
        second = metrics.update(second, **batch)
    state = metrics.merge(metrics.merge(empty, first), metrics.merge(second, None))
    assert_close(metrics.compute(state)["m"], case(data), lib.tolerance, bounded=case.bounded)


@each_case(summarises)
def test_a_buffer_equals_one_shot_and_survives_saving(lib, case, tmp_path):
    data, metrics = case.data(lib.float), case.in_set(capacity=ROWS)
    first, second = (
        lib.arrays(padded(rows_of(data, half))) for half in (slice(50), slice(50, None))
    )
    metrics.save(metrics.update(None, **first), tmp_path / "state.npz")
    state = metrics.load(tmp_path / "state.npz", xp=None if lib.device else lib.xp)
    state = metrics.update(state, **second)
    assert_close(metrics.compute(state)["m"], case(data), lib.tolerance, bounded=case.bounded)


@each_case(summarises)
def test_integer_weights_equal_repeated_rows(lib, case):
    data, repeats = case.data(lib.float), np.random.default_rng(3).integers(0, 4, ROWS)
    repeats[:40] += 1
    data = case.weighted(data, repeats)
    actual, expected = case(lib.arrays(data)), case(case.copies(data))
    assert_close(actual, expected, lib.tolerance, bounded=case.bounded)


@each_case(lambda case: case.weighs_queries)
def test_a_row_has_the_weight_of_its_query_or_none(lib, case):
    data, keep = with_weights(case, case.data(lib.float)), np.arange(ROWS) % 3 > 0
    actual = case(lib.arrays(data | {"sample_weight": data["sample_weight"] * keep}))
    assert_close(actual, case(rows_of(data, keep)), lib.tolerance, bounded=case.bounded)
    differing = data | {"sample_weight": data["sample_weight"] + keep}
    assert_refuses(lib, case.in_set(), differing, "^sample_weight .*query")


@each_case(lambda case: case.name == "adjusted_mutual_info_score")
def test_the_information_by_chance_needs_whole_weights(lib, case):
    data = case.data(lib.float) | {"sample_weight": np.r_[1.5, np.ones(ROWS - 1)]}
    assert_refuses(lib, case.in_set(), data, "^sample_weight .*whole")


@each_case()
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_masked_equals_deleted(lib, case, weighted):
    data = with_weights(case, case.data(lib.float)) if weighted else case.data(lib.float)
    masked = padded(data)
    actual = case(lib.arrays(masked))
    actual = actual if summarises(case) else to_numpy(actual)[masked["mask"]]
    assert_close(actual, case(data), lib.tolerance, bounded=case.bounded)


def _grouped(case, dtype):
    """Three groups that are interleaved, and a fourth that is empty."""
    parts = [with_weights(case, case.data(dtype, seed=seed)) for seed in range(3)]
    data = {name: np.stack([part[name] for part in parts], 1) for name in parts[0]}
    data = {name: x.reshape(-1, *x.shape[2:]) for name, x in data.items()}
    return parts, padded(data | {"groups": np.arange(3 * ROWS) % 3})


def _check_groups(lib, case, values, parts):
    def group(value, number):
        if isinstance(value, tuple):
            return tuple(group(x, number) for x in value)
        return None if value is None else to_numpy(value)[number]

    for number, part in enumerate(parts):
        assert_close(group(values, number), case(part), lib.tolerance, bounded=case.bounded)
    empty = group(values, 3)
    assert np.isnan(empty[0] if isinstance(empty, tuple) else empty).all()


@each_case(is_fixed)
def test_groups_equal_separate_calls(lib, case):
    parts, data = _grouped(case, lib.float)
    metrics = case.in_set(num_groups=4)
    _check_groups(lib, case, metrics(**lib.arrays(data))["m"], parts)
    state = None
    for half in (slice(7), slice(7, None)):
        state = metrics.update(state, **lib.arrays(rows_of(data, half)))
    _check_groups(lib, case, metrics.compute(state)["m"], parts)


@pytest.mark.parametrize(
    "kind", sorted({case.kind for case in CASES}, key=lambda kind: kind.__name__)
)
def test_a_set_equals_separate_calls(lib, kind):
    cases = [case for case in CASES if case.kind is kind]
    for case in (case for case in cases if case.warning):
        warnings.filterwarnings("ignore", case.warning)
    data = {name: x for case in cases for name, x in case.data(lib.float).items()}
    values = am.MetricSet({repr(case): case.function for case in cases})(**lib.arrays(data))
    for case in cases:
        assert_close(
            values[repr(case)], case(case.data(lib.float)), lib.tolerance, bounded=case.bounded
        )


@each_case(is_fixed)
def test_an_empty_state_gives_nan(lib, case):
    metrics = case.in_set()
    value = metrics.compute(metrics.init(**lib.arrays(case.data(lib.float))))["m"]
    value = to_numpy(value[0] if isinstance(value, tuple) else value)
    assert np.isnan(value).all() if value.dtype.kind == "f" else not value.any()


@each_case()
@pytest.mark.parametrize("where", [0, 1], ids=["truth", "prediction"])
def test_nan_is_an_error_that_names_its_argument(lib, case, where):
    _check_nan_is_refused(lib, case, case.names[where])


@each_case(lambda case: len(case.names) > 2)
def test_nan_in_a_third_column_is_an_error_too(lib, case):
    _check_nan_is_refused(lib, case, case.names[2])


def _check_nan_is_refused(lib, case, name):
    data = case.data(lib.float)
    data[name] = data[name].astype(lib.float)
    data[name].reshape(-1)[17] = np.nan
    with pytest.raises(
        ValueError, match=f"^{case.metric.definition.aliases.get(name, name)} .*NaN"
    ):
        case(lib.arrays(data))
    metrics = case.in_set()
    state = metrics.update(None, **lib.arrays(data))
    with pytest.raises(ValueError, match=f"^{name} .*NaN"):
        metrics.compute(state)


@each_case(lambda case: case.result in ("fixed", "per row"))
@pytest.mark.backends(*JAX)
def test_jit_and_vmap_equal_eager(lib, case):
    import jax

    parts = [case.data(lib.float, seed=seed) for seed in range(2)]
    stacked = {name: np.stack([part[name] for part in parts]) for name in parts[0]}
    values = jax.jit(jax.vmap(case.traced))(stacked)
    for number, part in enumerate(parts):
        actual = jax.tree.map(lambda x, number=number: np.asarray(x)[number], values)
        assert_close(actual, case(part), lib.tolerance, bounded=case.bounded)


@each_case(is_fixed)
@pytest.mark.backends("jax32")
def test_traced_weights_equal_repeats_and_masked_equals_deleted(lib, case):
    import jax

    data, repeats = case.data(lib.float), np.random.default_rng(3).integers(1, 4, ROWS)
    data = case.weighted(data, repeats)
    actual, expected = jax.jit(case.traced)(padded(data)), case(case.copies(data))
    assert_close(actual, expected, lib.tolerance, bounded=case.bounded)


@each_case(is_fixed)
@pytest.mark.backends("jax32")
def test_a_grouped_scan_equals_eager(lib, case):
    """With weights and a mask, and NaN or -1 once the mask lets the rubbish in."""
    import jax

    parts, data = _grouped(case, lib.float)
    metrics = case.in_set(num_groups=4, capacity=4 * ROWS)

    @jax.jit
    def epoch(batches):
        state = metrics.init(**jax.tree.map(lambda x: x[0], batches))
        state, _ = jax.lax.scan(lambda s, batch: (metrics.update(s, **batch), None), state, batches)
        return metrics.compute(state)["m"]

    batches = {name: x.reshape(4, -1, *x.shape[1:]) for name, x in data.items()}
    _check_groups(lib, case, epoch(batches), parts)
    for value in jax.tree.leaves(epoch(batches | {"mask": np.ones_like(batches["mask"])})):
        assert np.isnan(value).all()


@each_case(lambda case: case.result in ("curve", "report"))
@pytest.mark.backends("jax32")
def test_a_length_that_depends_on_the_data_cannot_be_traced(lib, case):
    import jax

    with pytest.raises(ValueError, match="depends on the data"):
        jax.jit(case.traced)(case.data(lib.float))


@each_case(
    lambda case: (
        case.kind in (d.outputs, d.label_scores, d.multilabel, d.label_probabilities)
        and case.metric.definition.cellwise
    )
)
def test_a_mask_of_cells_that_is_alike_along_rows_equals_a_mask_of_rows(lib, case):
    data = padded(case.data(lib.float))
    cells = data | {"mask": np.repeat(data["mask"][:, None], 3, 1)}
    assert_close(case(lib.arrays(cells)), case(data), lib.tolerance, bounded=case.bounded)
