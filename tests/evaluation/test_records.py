"""Results as plain data: ``to_records``, and ``flatten`` of groups."""

import json
from collections import namedtuple
from datetime import date
from functools import partial

import numpy as np
import pytest

import arraymetrics as am

from .. import data as d

Y, P = d.probability(np.random.default_rng(0), 100)
Grouped = namedtuple("Grouped", "estimate low high n_undefined groups rows")
KEYS = np.array([("north", 1), ("south", 2)], [("region", "U5"), ("tier", int)])
TABLE = np.array([[0.5, 0.25, 0.75], [0.125, np.nan, 1]])
GROUPED = Grouped(TABLE, TABLE - 1, TABLE + 1, np.array([0, 3]), KEYS, np.array([40, 60]))


def records(result):
    """Checks what holds for every result."""
    found = am.to_records(result)
    assert len({tuple(x) for x in found}) == 1
    assert {type(x) for row in found for x in row.values()} <= {str, int, float, bool, type(None)}
    json.dumps(found)
    return found


def test_values_of_every_shape(lib):
    metrics = {
        "accuracy": am.accuracy_score,
        "recall": partial(am.recall_score, average=None),
        "matrix": am.confusion_matrix,
        "counts": am.confusion_counts,
        "all": am.precision_recall_fscore_support,
        "text": am.classification_report,
        "dict": partial(am.classification_report, output_dict=True),
    }
    found = records(am.MetricSet(metrics)(lib.array([0, 0, 1, 1]), lib.array([0, 1, 1, 1])))
    assert found[0] == {"metric": "accuracy", "index": None, "index_2": None, "value": 0.75}
    values = {(x["metric"], x["index"], x["index_2"]): x["value"] for x in found}
    assert len(values) == len(found)
    assert values["recall", 0, None] == values["all/1", 0, None] == 0.5
    assert (values["matrix", 0, 1], values["matrix", 1, 0]) == (1, 0)
    assert values["counts/tp", None, None] == values["dict/1/support", None, None] == 2


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["b", "a"], "a"),
        ([True, False], False),
        ([b"b", b"a"], "a"),
        ([2**70, 5], 5),
        (np.array(["2026-03-01", "2025-01-31"], "datetime64[D]"), "2025-01-31"),
        ([date(2026, 3, 1), date(2025, 1, 31)], "2025-01-31"),
    ],
)
def test_keys_become_plain_values(keys, expected):
    for groups, column in ((keys, "group"), ({"key": keys}, "key")):
        first = records(am.MetricSet([am.max_error])([1, 2], [1, 5], groups=groups))[0]
        assert first == {"metric": "max_error", column: expected, "rows": 1, "value": 3}


def test_a_groups_rows_are_those_that_count():
    metrics = am.MetricSet([am.accuracy_score], ignore_index=9)
    data = {"y_true": [0, 9, 1, 1, 0], "y_pred": [0] * 5, "sample_weight": [2.5] * 5}
    values = metrics(**data, mask=[True, True, True, True, False], groups=list("aabbb"))
    assert values.rows.tolist() == [x["rows"] for x in records(values)] == [1, 2]


def test_intervals_of_groups_and_classes(lib):
    found = records({"f1": GROUPED._replace(low=lib.array(TABLE - 1))})
    assert len(found) == 6
    assert list(found[3].items()) == [
        *{"metric": "f1", "region": "south", "tier": 2, "rows": 60, "index": 0}.items(),
        *{"estimate": 0.125, "low": -0.875, "high": 1.125, "n_undefined": 3}.items(),
    ]
    assert np.isnan(found[4]["estimate"])


def test_single_results_keep_their_fields():
    interval = am.bootstrap(am.roc_auc_score, Y, P, n_resamples=200)
    versus = am.compare(am.roc_auc_score, Y, P, P.round(1), n_resamples=200)
    for result in (interval, versus, am.best_threshold(Y, P)):
        assert records(result) == [result._asdict()]
        assert records({"m": result}) == [{"metric": "m", **result._asdict()}]
    parts = am.bias_variance([0], [[1], [3]])
    assert records(parts) == [vars(parts)]


def test_a_threshold_for_each_label():
    chosen = am.best_threshold(np.stack([Y, 1 - Y], 1), np.stack([P, 1 - P], 1))
    assert [(x["index"], x["threshold"]) for x in records(chosen)] == [*enumerate(chosen.threshold)]


def test_a_report_has_a_record_for_each_metric():
    report = am.evaluate(task="regression", train=(Y, P), test=(Y, P), n_resamples=200)
    for record, (name, x) in zip(records(report), report.metrics.items(), strict=True):
        expected = {"metric": name, "train": x.train, "validation": None, "test": x.test.estimate}
        expected |= {"test_low": x.test.low, "gain_high": x.gain.high, "gap": x.gap.estimate}
        assert record.items() >= expected.items()
    report.metrics.update({n: x._replace(train=None, gap=None) for n, x in report.metrics.items()})
    assert {(x["train"], x["gap"]) for x in records(report)} == {(None, None)}


def test_a_metric_may_be_called_groups_or_rows():
    assert [x["metric"] for x in records({"groups": 1.0, "rows": 2.0})] == ["groups", "rows"]
    values = {"groups": np.array(["a"]), "rows": np.array([0.5])}
    assert records(values) == [{"metric": "rows", "group": "a", "value": 0.5}]


@pytest.mark.parametrize("package", ["pandas", "polars"])
def test_records_make_a_frame(package):
    metrics = am.MetricSet({"a": am.accuracy_score, "f1": partial(am.f1_score, average=None)})
    values = metrics(Y, Y, groups={"site": ["x", "y"] * 50, "day": np.arange(100) // 50})
    frame = pytest.importorskip(package).DataFrame(am.to_records(values))
    assert list(frame.columns) == ["metric", "site", "day", "rows", "index", "value"]
    assert len(frame) == 4 + 4 * 2


def test_bad_input():
    with pytest.raises(TypeError, match="Name a lone value"):
        am.to_records(0.5)
    with pytest.raises(ValueError, match="column called 'value'"):
        am.to_records(am.MetricSet([am.max_error])([1], [1], groups={"value": [1]}))
    with pytest.raises(ValueError, match="loss has the shapes"):
        am.to_records({"groups": KEYS, "loss": 0.5})


def test_flatten_names_groups_of_several_columns():
    values = {"groups": KEYS, "mae": np.array([1, 2])}
    assert am.flatten(values) == {"mae/region=north,tier=1": 1, "mae/region=south,tier=2": 2}


def test_flatten_takes_grouped_intervals():
    flat = am.flatten({"f1": GROUPED})
    assert flat["f1/high/region=south,tier=2/0"] == 1.125
    assert flat["f1/rows/region=north,tier=1"] == 40
    assert am.flatten(GROUPED._replace(groups=np.array(["a", "b"])))["n_undefined/b"] == 3
