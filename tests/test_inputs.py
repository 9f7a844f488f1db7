"""Input as people have it gives the result of the clean array, or an error that names the cause."""

import pickle
import warnings
from functools import partial

import numpy as np
import pytest
import scipy.sparse
import sklearn.exceptions
import sklearn.metrics
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate

import arraymetrics as am

from . import data as d
from .backends import assert_close
from .cases import CASES, each_case

rng = np.random.default_rng(0)
Y, P = d.multiclass(rng, 200)
BINARY, SCORE = d.probability(rng, 200)
WORDS = np.array(["ant", "bee", "cat", "dog"])
MACRO = partial(am.f1_score, average="macro")


def pandas(x, dtype=None):
    import pandas as pd

    return pd.Series(x, index=np.arange(len(x))[::-1]).astype(dtype or x.dtype)


def polars(x, dtype=None):
    import polars as pl

    series = pl.Series(x)
    return (
        series.cast(pl.Enum(WORDS[::-1]) if dtype == "Enum" else getattr(pl, dtype))
        if dtype
        else series
    )


LABEL_FORMS = {
    "list": lambda y: y.tolist(),
    "tuple": lambda y: tuple(y),
    "column": lambda y: y[:, None],
    "objects": lambda y: y.astype(object),
    "negative": lambda y: y - 2,
    "uint8": lambda y: (y + 252).astype(np.uint8),
    "big-endian": lambda y: y.astype(">i4"),
    "float": lambda y: y.astype(np.float32),
    "sparse": lambda y: y * 10**9,
    "beyond float64": lambda y: y + 2**62,
    "beyond int64": lambda y: y.astype(np.uint64) + np.uint64(2**63 - 2),
    "beyond uint64": lambda y: [int(x) + 10**30 for x in y],
    "strings": lambda y: WORDS[y],
    "bytes": lambda y: WORDS[y].astype("S"),
    "variable-width strings": lambda y: WORDS[y].astype("T"),
    "list of strings": lambda y: WORDS[y].tolist(),
    **{
        f"pandas {t}": partial(pandas, dtype=t)
        for t in ("int64", "Int64", "category", "int8[pyarrow]", "object")
    },
    **{
        f"pandas text {t}": lambda y, t=t: pandas(WORDS[y], t)
        for t in ("str", "string[python]", "string[pyarrow]", "category", "object")
    },
    "pandas frame": lambda y: pandas(WORDS[y], "str").to_frame(),
    "polars": polars,
    **{
        f"polars {t}": lambda y, t=t: polars(WORDS[y], t) for t in ("String", "Categorical", "Enum")
    },
    "arrow": lambda y: __import__("pyarrow").array(WORDS[y]),
}


@pytest.mark.parametrize("form", LABEL_FORMS.values(), ids=LABEL_FORMS)
@pytest.mark.parametrize("copies", [1, 40])
def test_forms_of_labels(form, copies):
    y, p, binary, score = (np.tile(x, copies) for x in (Y, P, BINARY, SCORE))
    for function in (am.accuracy_score, MACRO, am.confusion_matrix, am.matthews_corrcoef):
        assert_close(function(form(y), form(p)), function(y, p), 1e-12)
    for function in (am.roc_auc_score, am.log_loss):
        assert_close(function(form(binary * 3), score), function(binary, score), 1e-12)
    classes, probabilities = d.class_probabilities(np.random.default_rng(0), 50)
    assert_close(
        am.log_loss(form(classes), probabilities), am.log_loss(classes, probabilities), 1e-12
    )


def _strided(x):
    return np.repeat(x, 2, 0)[::-1].copy()[::-2]


def _read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def _frame(library, x):
    if x.ndim == 1:
        return __import__(library).Series(x)
    frame = __import__(library).DataFrame(x)
    return (
        frame.astype("Int64" if x.dtype.kind == "i" else "Float64")
        if library == "pandas"
        else frame
    )


LAYOUTS = {
    "list": np.ndarray.tolist,
    "strided": _strided,
    "Fortran": np.asfortranarray,
    "read-only": _read_only,
    "unpickled": lambda x: pickle.loads(pickle.dumps(x)),
    "unmasked": np.ma.array,
    "pandas": partial(_frame, "pandas"),
    "polars": partial(_frame, "polars"),
}


@each_case()
def test_layouts_give_one_result_and_are_never_modified(case):
    data = case.data(np.float64)
    before, expected = pickle.dumps(data), case(data)
    for layout, form in LAYOUTS.items():
        if data["y_true"].ndim > 2 and layout in ("pandas", "polars"):
            continue  # No frame has three axes.
        assert_close(case({name: form(x) for name, x in data.items()}), expected, 1e-12)
    assert pickle.dumps(data) == before


@pytest.mark.parametrize("width", [2, 40, 3000])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("weighted", [False, True])
def test_column_totals_in_any_layout(width, order, weighted):
    rows = 600_001 // width
    y, p = (np.asarray(x, np.float32, order) for x in d.values(rng, rows, (width,)))
    weights = rng.random(rows, np.float32) if weighted else None
    for name in ("mean_absolute_error", "mean_squared_error", "r2_score"):
        options = {"sample_weight": weights, "multioutput": "raw_values"}
        expected = getattr(sklearn.metrics, name)(np.float64(y), np.float64(p), **options)
        assert_close(getattr(am, name)(y, p, **options), expected, 1e-6)
    expected = np.average((y > 3) & (p > 3), 0, weights) * (
        weights.sum(dtype=float) if weighted else rows
    )
    assert_close(am.confusion_counts(y > 3, p > 3, sample_weight=weights).tp, expected, 1e-6)


@each_case(lambda case: case.reads not in ("labels", "clusters"))
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_scored_exactly(case, dtype):
    dtype = getattr(__import__("ml_dtypes"), dtype, dtype)
    data = case.data(dtype)
    wide = {name: x.astype(np.float64) if x.dtype == dtype else x for name, x in data.items()}
    assert_close(case(data), case(wide), 1e-6, bounded=case.bounded)
    mixed = wide | {case.argument: data[case.argument]}
    assert_close(case(mixed), case(wide), 1e-6, bounded=case.bounded)


@each_case(
    lambda case: case.kind in (d.binary, d.multilabel, d.probability, d.score, d.label_scores)
)
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_dtypes_of_binary_labels(lib, case, dtype):
    data = case.data(lib.float)
    cast = {name: x.astype(dtype) if x.dtype.kind == "i" else x for name, x in data.items()}
    assert_close(case(lib.arrays(cast)), case(data), lib.tolerance, bounded=case.bounded)


@each_case(lambda case: case.kind in (d.multilabel, d.label_scores))
def test_sparse_indicators(case):
    large = case.name in ("f1_score", "hamming_loss", "multilabel_confusion_matrix")
    copies = 5000 if large else 1  # Large ones are made dense a block at a time.
    data = {name: np.tile(x, (copies, 1)) for name, x in case.data(np.float64).items()}
    sparse = {
        name: scipy.sparse.csc_array(x) if x.dtype.kind == "i" else x for name, x in data.items()
    }
    for extra in ({}, {"mask": np.arange(len(data["y_true"])) % 3 > 0}):
        assert_close(case(sparse | extra), case(data | extra), 1e-12)


def test_host_data_moves_to_the_device(lib):
    weights = rng.random(200).round(1)
    actual = am.log_loss(WORDS[BINARY], lib.array(SCORE), sample_weight=weights.tolist())
    assert lib.owns(actual)
    assert_close(actual, am.log_loss(BINARY, SCORE, sample_weight=weights), lib.tolerance)


def test_sparse_and_negative_labels_on_a_device(lib):
    table = np.array([-5, 0, 7, 10**9])
    for function in (MACRO, am.confusion_matrix):
        assert_close(
            function(lib.array(table[Y]), lib.array(table[P])), function(Y, P), lib.tolerance
        )
        for way in lib.ways(partial(function, labels=table)):
            assert_close(
                way(lib.array(table[Y]), lib.array(table[P])), function(Y, P), lib.tolerance
            )


def test_a_class_that_the_sample_misses_is_still_found():
    y = np.zeros(50_000, int)
    y[::2], y[7] = 1, 5
    assert am.confusion_matrix(y, y).diagonal().tolist() == [24_999, 25_000, 1]
    assert am.confusion_matrix(y.astype(str), y.astype(str))[2].tolist() == [0, 0, 1]
    with pytest.raises(ValueError, match="3 classes, 0, 1, 5"):
        am.f1_score(y, y)


MISSING = {
    "None": lambda: [0, None, 1],
    "NaN": lambda: [0, np.nan, 1],
    "None in text": lambda: ["0", None, "1"],
    "NaN in text": lambda: ["0", np.nan, "1"],
    "pandas Int64": lambda: pandas(np.array([0, None, 1]), "Int64"),
    "pandas boolean": lambda: pandas(np.array([False, None, True]), "boolean"),
    "pandas category": lambda: pandas(np.array([0, None, 1]), "category"),
    "pandas text": lambda: pandas(np.array(["0", None, "1"]), "string"),
    "pandas Arrow": lambda: pandas(np.array([0, None, 1]), "int64[pyarrow]"),
    "polars": lambda: polars([0, None, 1]),
    "polars boolean": lambda: polars([False, None, True]),
    "polars text": lambda: polars(["0", None, "1"]),
}


@pytest.mark.parametrize("make", MISSING.values(), ids=MISSING)
def test_missing_values_are_an_error_unless_masked(make):
    with pytest.raises(ValueError, match=r"y_true holds missing.*mask="):
        am.roc_auc_score(make(), [0.1, 0.5, 0.9])
    assert am.roc_auc_score(make(), [0.1, 0.5, 0.9], mask=[1, 0, 1]) == 1
    assert MACRO(make(), make(), mask=[True, False, True]) == 1


def test_padding_of_another_type_may_be_masked():
    assert am.accuracy_score(["a", -100, "b"], ["a", "b", "a"], mask=[1, 0, 1]) == 0.5


def test_masked_arrays_combine_with_each_other_and_with_the_mask():
    y, p = np.ma.masked_equal([9, 1, 1, 1, 1], 9), np.ma.masked_invalid([0, np.nan, 5, 2, 4])
    assert am.mean_absolute_error(y, p, mask=[1, 1, 0, 1, 1]) == 2
    cells = np.ma.masked_invalid([[1, np.nan], [3, 8]])
    assert am.mean_absolute_error(cells, np.zeros((2, 2)), multioutput="raw_values").tolist() == [
        2,
        8,
    ]
    assert am.log_loss(
        [0, 1], np.ma.masked_invalid([[0.5, 0.5], [np.nan, 1]]), num_classes=2
    ) == np.log(2)


ERRORS = {
    "y_pred holds continuous values.*threshold": lambda: am.accuracy_score([0, 1], [0.2, 0.7]),
    "y_pred holds continuous": lambda: MACRO(np.ones(5000), rng.random(5000)),
    "y_pred has shape .* argmax": lambda: am.accuracy_score([0, 1], [[0.2, 0.8], [0.7, 0.3]]),
    "y_proba holds values outside.*logits=": lambda: am.log_loss([0, 1], [-1.2, 3.0]),
    r"y_pred has shape \(2,\), but y_true has shape \(3,\)": lambda: am.r2_score([1, 2, 3], [1, 2]),
    r"y_pred has shape \(1,\)": lambda: am.r2_score([1, 2, 3], [1]),
    r"y_pred has shape \(1, 2\)": lambda: am.r2_score([1, 2], [[1, 2]]),
    r"sample_weight has shape \(1,\)": lambda: am.r2_score([1, 2], [1, 2], sample_weight=[1]),
    r"mask has shape \(3,\)": lambda: am.r2_score([1, 2], [1, 2], mask=[1, 1, 1]),
    "mask holds values other than 0 and 1": lambda: am.r2_score([1, 2], [1, 2], mask=[1, 2]),
    "sample_weight holds negative": lambda: am.r2_score([1, 2], [1, 2], sample_weight=[1, -1]),
    "sample_weight holds missing": lambda: MACRO([1, 2], [1, 2], sample_weight=[1, np.inf]),
    "sample_weight is zero": lambda: am.r2_score([1, 2], [1, 2], sample_weight=[0, 0]),
    "mask keeps no row": lambda: am.roc_auc_score([0, 1], [1, 2], mask=[0, 0]),
    "keeps no row": lambda: MACRO([0, 1], [1, 2], mask=[0, 0]),
    "y_true is empty": lambda: am.accuracy_score([], []),
    "y_true must be an array": lambda: am.accuracy_score(1, 1),
    "y_true has rows of different lengths": lambda: am.r2_score([[1], [1, 2]], [1, 2]),
    "y_true must hold numbers": lambda: am.r2_score(["a", "b"], ["a", "b"]),
    "y_score must hold numbers": lambda: am.roc_auc_score([0, 1], ["a", "b"]),
    "mix text and numbers": lambda: am.accuracy_score(["0", "1"], [0, 1]),
    "pos_label has 1.*like 'a'": lambda: am.f1_score(["a", "b"], ["a", "b"]),
    "pos_label='c' is not one of": lambda: am.f1_score(["a", "b"], ["a", "b"], pos_label="c"),
    "3 classes.*average": lambda: am.f1_score([0, 1, 2], [0, 1, 1]),
    "average must be one of": lambda: am.f1_score([0, 1], [0, 1], average="mean"),
    "y_pred holds a label that is out of range": lambda: MACRO([0, 1], [0, 3], num_classes=3),
    "y_true holds a label that is out of range": lambda: am.accuracy_score(
        [-100], [0], num_classes=3
    ),
    "y_true has several entries in each row.*num_classes": lambda: am.accuracy_score(
        [[0, 2]], [[0, 1]]
    ),
    "y_true has 4 classes.*scores for 3": lambda: am.log_loss([0, 1, 2, 3], np.full((4, 3), 1 / 3)),
    "y_true has one class": lambda: am.log_loss(["a", "a"], [0.1, 0.2]),
    "multi_class": lambda: am.roc_auc_score([0, 1, 2], np.eye(3)),
    "y_score has rows that do not sum to 1": lambda: am.roc_auc_score(
        [0, 1, 2], 2 * np.eye(3), multi_class="ovr"
    ),
    "pos_label=": lambda: am.roc_curve([1, 2], [0.1, 0.2]),
    "y_pred holds zero or negative": lambda: am.mean_poisson_deviance([1, 2], [0, 2]),
    "y_true holds values of -1 or less": lambda: am.mean_squared_log_error([-1, 2], [0, 2]),
    "pred_decision holds missing": lambda: am.hinge_loss([0, 1], [np.nan, 1]),
    "none of labels occurs": lambda: am.confusion_matrix([0, 1], [0, 1], labels=[5]),
    "each class once": lambda: am.confusion_matrix([0, 1], [0, 1], labels=[0, 0]),
    "num_classes must be a positive integer": lambda: MACRO([0], [0], num_classes=0),
    "x both rises and falls": lambda: am.auc([0, 2, 1], [1, 1, 1]),
    "x or y holds NaN": lambda: am.auc([0, 1], [np.nan, 1]),
}


@pytest.mark.parametrize(("message", "call"), ERRORS.items(), ids=ERRORS)
def test_errors_name_the_cause(message, call):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("bad", [np.array([1j, 2]), np.array([1, 2], "M8[D]"), {1, 2}, None])
def test_wrong_types(bad):
    with pytest.raises(TypeError, match="y_true must"):
        am.mean_absolute_error(bad, [1, 2])


@pytest.mark.backends("strict")
def test_two_libraries_or_devices_are_an_error(lib):
    class Other:
        def __array_namespace__(self):
            return np

    with pytest.raises(
        TypeError, match=r"y_true is a array_api_strict array but y_pred is a tests"
    ):
        am.r2_score(lib.array([1.0]), Other())
    with pytest.raises(ValueError, match=r"device1.*CPU_DEVICE"):
        am.r2_score(lib.array([1.0]), lib.xp.asarray([1.0]))


def test_scikit_learns_filters_and_scorers_work():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sklearn.exceptions.UndefinedMetricWarning)
        assert am.precision_score([0, 1], [0, 0]) == 0
    x, y = load_iris(return_X_y=True)
    scores = [
        cross_validate(
            LogisticRegression(max_iter=500),
            x,
            WORDS[y],
            n_jobs=2,
            error_score="raise",
            scoring={
                "f1": make(module.f1_score, average="macro"),
                "loss": make(
                    module.log_loss, response_method="predict_proba", greater_is_better=False
                ),
            },
        )
        for module in (am, sklearn.metrics)
        for make in [sklearn.metrics.make_scorer]
    ]
    for name in ("test_f1", "test_loss"):
        assert_close(scores[0][name], scores[1][name], 1e-12)


def test_functions_and_sets_can_be_pickled():
    metrics = am.MetricSet(
        {repr(case): case.function for case in CASES if case.kind is d.multiclass}, num_classes=4
    )
    copy, state = pickle.loads(pickle.dumps((metrics, metrics.update(None, Y, P))))
    assert_close(copy.compute(state), metrics(Y, P), 1e-12)
