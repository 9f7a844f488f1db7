"""``groups=`` of several columns."""

import numpy as np
import pytest

import arraymetrics as am
from arraymetrics.inputs.groups import group_ids

METRICS = am.MetricSet({"mae": am.mean_absolute_error})
Y, P = np.random.default_rng(0).normal(size=(2, 60))
REGION, AGE = np.resize(["west", "east", "north"], 60), np.resize([70, -5, 70, 10**12, 70, 70], 60)
COLUMNS = {"region": REGION, "age": AGE}


def check(groups, names=("region", "age"), columns=(REGION, AGE), mask=None, kept=None):
    result = METRICS(Y, P, groups=groups, mask=mask)
    kept = np.ones(60, bool) if kept is None else kept
    keys = list(zip(*(x.tolist() for x in columns), strict=True))
    assert result["groups"].dtype.names == names
    assert result["groups"].tolist() == sorted({keys[at] for at in np.flatnonzero(kept)})
    for key, value in zip(result["groups"].tolist(), result["mae"], strict=True):
        rows = kept & [x == key for x in keys]
        assert value == pytest.approx(np.abs(Y - P)[rows].mean(), rel=1e-12)


def test_dicts_tuples_and_structured_arrays():
    check(COLUMNS)
    check({"region": REGION.tolist(), "age": AGE.tolist()})
    check({"region": REGION}, ("region",), (REGION,))
    check(np.rec.fromarrays([REGION, AGE], names="region,age"))
    check((REGION, AGE), ("group_0", "group_1"))
    check([REGION.tolist(), AGE], ("group_0", "group_1"))


@pytest.mark.parametrize("package", ["pandas", "polars", "pyarrow"])
def test_frames_and_their_columns(package):
    module = pytest.importorskip(package)
    make = module.table if package == "pyarrow" else module.DataFrame
    days = np.resize(np.array(["2026-03-01", "2025-01-01"], "datetime64[us]"), 60)
    columns = COLUMNS | {"day": days, "paid": Y > 0}
    frame = make(columns)
    check(frame, tuple(columns), columns.values())
    names = ("group_0", "group_1") if package == "pyarrow" else ("region", "age")
    check((frame["region"], frame["age"]), names)
    check((frame["age"], frame["age"]), ("group_0", "group_1"), (AGE, AGE))


def test_only_the_combinations_of_kept_rows_are_groups():
    kept = (REGION != "east") | (AGE != 70)
    check(COLUMNS, mask=kept, kept=kept)
    check({"region": np.where(kept, REGION, None), "age": AGE}, mask=kept, kept=kept)
    check({"region": REGION, "age": np.ma.array(AGE, mask=~kept)}, kept=kept)


def test_columns_and_masks_on_a_device(lib):
    small, kept = AGE % 100, REGION != "east"
    groups = {"region": REGION, "age": lib.array(small)}
    result = METRICS(lib.array(Y), lib.array(P), groups=groups, mask=lib.array(kept))
    assert result["groups"].tolist() == sorted(set(zip(REGION[kept], small[kept], strict=True)))
    assert lib.owns(result["mae"])


@pytest.mark.backends("jax32")
def test_traced_columns_are_refused(lib):
    with pytest.raises(ValueError, match=r"groups\['a'\] is traced"):
        lib.ways(lambda x: METRICS(x, x, groups={"a": x, "b": x}))[1](lib.array([1, 2]))


def test_many_columns_of_many_keys_do_not_overflow():
    columns = np.random.default_rng(0).integers(0, 2**40, (7, 3000))
    ids, keys = group_ids(tuple(columns), None)
    assert keys[ids].tolist() == list(zip(*columns.tolist(), strict=True))
    assert keys.tolist() == sorted(keys.tolist())


def test_long_columns():
    a, b = np.arange(2**20 + 7) % 200, np.arange(2**20 + 7) % 3
    ids, keys = group_ids({"a": a, "b": b}, None)
    assert (keys["a"][ids] == a).all()
    assert (keys["b"][ids] == b).all()


def test_a_table_is_still_a_key_for_each_row_of_rows():
    metrics, y = am.MetricSet([am.accuracy_score], num_classes=2), np.eye(2, 3, dtype=int)
    table = np.array([["a", "b", "b"], ["b", "b", "c"]])
    for groups in (table, table.tolist(), list(table)):
        assert metrics(y, y, groups=groups)["groups"].tolist() == ["a", "b", "c"]
    assert metrics(y, y, groups={"x": table, "y": y})["groups"].size == 4
    assert len(METRICS([1, 2], [1, 2], groups=list(table[:, :2]))["groups"].dtype) == 2
    with pytest.raises(ValueError, match="could be columns or the lines of one table"):
        metrics(y[:, :2], y[:, :2], groups=list(table[:, :2]))


def test_indexes_in_different_orders_are_refused():
    series = pytest.importorskip("pandas").Series
    with pytest.raises(ValueError, match=r"groups\['a'\] and groups\['b'\] have the same index"):
        METRICS(Y, P, groups={"a": series(AGE), "b": series(AGE)[::-1]})
    with pytest.raises(ValueError, match=r"y_true and groups\['b'\] have the same index"):
        METRICS(series(Y), P, groups={"a": AGE, "b": series(AGE)[::-1]})


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({}, "at least one"),
        ({1: AGE, "1": AGE}, "each its own name"),
        ({"a": AGE, "b": AGE[1:]}, r"groups\['b'\] has shape \(59,\)"),
        ({"a": AGE[1:], "b": AGE[1:]}, "groups"),
        ({"a": AGE, "b": [None, *REGION[1:].tolist()]}, "groups holds missing"),
        ({"a": np.where(Y > 0, np.nan, 1), "b": AGE}, "groups holds missing"),
        ({"a": AGE, "b": [1, *REGION[1:].tolist()]}, r"groups\['b'\] mixes keys"),
        ({"a": AGE, "b": [None] * 60}, r"groups\['b'\] has no key"),
    ],
)
def test_bad_input(groups, message):
    with pytest.raises(ValueError, match=message):
        METRICS(Y, P, groups=groups)
