"""Dataframes are read by the names of their columns, and never against their index."""

from functools import partial

import numpy as np
import pytest

import arraymetrics as am

from .routes import assert_gives, assert_refuses
from .test_meaning import BIRDS, LOSS, P, alone, each_metric_of_columns

pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
pytestmark = pytest.mark.backends("numpy")

KAPPA = partial(am.cohen_kappa_score, weights="quadratic")


def frame(library, x, names):
    columns = dict(zip(names, np.transpose(x), strict=True))
    if library is pd:
        return pd.DataFrame(columns)
    columns = {str(name): x for name, x in columns.items()}
    return pl.DataFrame(columns) if library is pl else pa.table(columns)


each_library = pytest.mark.parametrize("library", [pd, pl, pa], ids=lambda x: x.__name__)


@each_library
@each_metric_of_columns
@pytest.mark.parametrize("classes", [BIRDS, [7, 3, 5], [2, 0, 1]], ids=str)
def test_scores_are_matched_to_classes_by_name(lib, library, function, perfect, classes):
    data = {"y_true": classes[:2] * 2, "y_proba": frame(library, P[[0, 1, 0, 1]], classes)}
    assert_gives(lib, alone(function), data, perfect)
    assert_gives(lib, alone(function, labels=classes), data, perfect)


def test_names_that_are_not_the_classes():
    assert am.log_loss(BIRDS, pd.DataFrame(P, columns=BIRDS), labels=BIRDS) == pytest.approx(LOSS)
    for names in (None, ["p1", "p2", "p3"], [10, 20, 30], ["0", "1", "2"]):
        assert am.log_loss([1, 2, 3], pd.DataFrame(P, columns=names)) == pytest.approx(LOSS)
        with pytest.raises(ValueError, match="2 classes"):
            am.log_loss([1, 2], pd.DataFrame(P[:2], columns=names))
    with pytest.raises(ValueError, match="out of range"):
        am.log_loss(BIRDS, pd.DataFrame(P, columns=["wren", "ant", "Moth"]))
    with pytest.raises(ValueError, match="but labels is"):
        am.log_loss(BIRDS, pd.DataFrame(P, columns=BIRDS), labels=["ant", "bee", "wren"])
    with pytest.raises(ValueError, match="same class"):
        am.log_loss(["a", "b"], pd.DataFrame(P[:2], columns=["a", "b", "a"]))
    flags = frame(pl, [[0.8, 0.2], [0.2, 0.8]], ["true", "false"])
    assert am.log_loss([True, False], flags) == pytest.approx(LOSS)


def test_a_stream_remembers_the_classes_of_its_columns():
    metrics = alone(am.log_loss)
    state = metrics.update(None, [1], y_proba=frame(pd, P[:1], [1, 2, 3]))
    state = metrics.update(state, [3], y_proba=frame(pd, P[:1], [3, 2, 1]))
    assert metrics.compute(state)["m"] == pytest.approx(LOSS)
    for other in (P[:1], frame(pd, P[:1], [1, 2, 4])):
        with pytest.raises(ValueError, match="Name them alike in every batch"):
            metrics.update(state, [1], y_proba=other)


Y = np.array([[1.0, 10], [2, 20], [4, 30], [3, 50]])


@each_library
def test_outputs_are_matched_by_name(lib, library):
    y, p = frame(library, Y, "ab"), frame(library, Y[:, ::-1] + [2, 1], "ba")
    raw = partial(am.mean_absolute_error, multioutput="raw_values")
    assert_gives(lib, alone(raw), {"y_true": y, "y_pred": p}, [1, 2])
    mask = frame(library, [[True, False]] * 4, "ba")
    assert am.mean_absolute_error(y, p, mask=mask) == 2
    assert am.mean_absolute_error(y, frame(library, Y, ["a_hat", "b_hat"])) == 0
    assert_refuses(lib, alone(raw), {"y_true": y, "y_pred": frame(library, Y, "bc")}, "to_numpy")
    assert am.baseline(raw, y, frame(library, Y[:, ::-1], "ba")).tolist() == [12.5, 1]


@pytest.mark.parametrize("function", [am.mean_absolute_error, am.median_absolute_error])
def test_batches_with_their_outputs_in_another_order(function):
    metrics = alone(partial(function, multioutput="raw_values"))
    first = metrics.update(metrics.init(Y, Y), frame(pd, Y, "ab"), Y + np.array([1, 2]))
    swapped = frame(pd, Y[:, ::-1], "ba"), Y[:, ::-1] + [2, 1]
    assert metrics.compute(metrics.update(first, *swapped))["m"].tolist() == [1, 2]
    with pytest.raises(ValueError, match="Name them alike"):
        metrics.merge(first, metrics.update(None, *swapped))


def test_dask_frames_are_matched_too():
    import dask.dataframe

    y = dask.dataframe.from_pandas(frame(pd, Y, "ab"), npartitions=2)
    assert am.mean_absolute_error(y, y[["b", "a"]]) == 0


@pytest.mark.parametrize("index", [[0, 1, 2, 3], list("abcd"), [0, 0, 1, 2]], ids=str)
def test_an_index_in_another_order(index):
    y = pd.Series([1.0, 2, 4, 8], index)
    other = y[::-1]
    for call in (
        lambda: am.mean_absolute_error(y, other),
        lambda: am.mean_absolute_error(y.to_frame(), other.to_frame()),
        lambda: am.mean_absolute_error(y, y, sample_weight=other),
        lambda: am.mean_absolute_error(y, y, mask=other > 1),
        lambda: alone(am.max_error)(y, y, groups=other),
        lambda: alone(am.max_error).update(None, y, other),
        lambda: am.bootstrap(am.mean_absolute_error, y, other),
        lambda: am.compare(am.mean_absolute_error, y.to_numpy(), y, other),
        lambda: am.bias_variance(y, [y, other]),
    ):
        with pytest.raises(ValueError, match=r"same index in different orders.*\.loc.*to_numpy"):
            call()
    assert am.mean_absolute_error(y, other.to_numpy()) == 4.5
    if y.index.is_unique:
        assert am.mean_absolute_error(y, other.loc[y.index]) == 0
    assert am.mean_absolute_error(y, pd.Series(y.to_numpy(), [5, 6, 7, 8])) == 0


LEVELS = ["low", "mid", "high"]
ORDERED = {
    "pandas": lambda x, levels: pd.Series(pd.Categorical(x, levels, ordered=True)),
    "a bare categorical": lambda x, levels: pd.Categorical(x, levels, ordered=True),
    "a frame": lambda x, levels: pd.DataFrame({"y": pd.Categorical(x, levels, ordered=True)}),
    "polars": lambda x, levels: pl.Series(x, dtype=pl.Enum(levels)),
    "arrow": lambda x, levels: pa.array(pd.Categorical(x, levels, ordered=True)),
}


@pytest.mark.parametrize("ordered", ORDERED.values(), ids=ORDERED)
def test_ordered_categories_set_the_distances(lib, ordered):
    y, p = (np.take(LEVELS, x).tolist() for x in ([0, 0, 1, 1, 2, 2], [0, 1, 1, 2, 2, 2]))
    data = {"y_true": ordered(y, LEVELS), "y_pred": ordered(p, LEVELS)}
    assert_gives(lib, alone(KAPPA), data, 0.75)
    assert KAPPA(y, data["y_pred"]) == 0.75
    assert am.bootstrap(KAPPA, *(ordered(x * 9, LEVELS) for x in (y, p))).estimate == pytest.approx(
        0.75
    )
    wider = ["low", "mid", "absent", "high"]
    assert KAPPA(ordered(y, wider), p) == pytest.approx(KAPPA(y, p, labels=wider))
    with pytest.raises(ValueError, match="Give the order with labels="):
        KAPPA(data["y_true"], ordered(p, wider))
    assert KAPPA(data["y_true"], ordered(p, wider), labels=LEVELS) == 0.75


def test_bins_from_cut_are_ordered():
    y, p = (pd.cut(x, [0, 1, 2, 3, 4, 5]) for x in ([1, 2, 5, 5, 1, 2], [2, 2, 5, 2, 1, 5]))
    assert KAPPA(y, p) == pytest.approx(40 / 97)


@each_library
def test_a_score_that_is_named_after_its_class(library):
    y, score = ["fraud", "ok"], frame(library, [[0.9], [0.1]], ["fraud"])
    with pytest.raises(ValueError, match="Pass pos_label='fraud'"):
        am.roc_auc_score(y, score)
    assert am.roc_auc_score(y, score, pos_label="fraud") == 1
    assert am.roc_auc_score(y, frame(library, [[0.1], [0.9]], ["ok"])) == 1
    with pytest.raises(ValueError, match="named 'fraud'"):
        am.log_loss(y, pd.Series([0.9, 0.1], name="fraud"), pos_label="ok")


def test_scores_beside_ordered_categories():
    grades = ["low", "medium", "high"]
    y = pd.Series(pd.Categorical(grades, grades, ordered=True))
    with pytest.raises(ValueError, match=r"ordered categories.*labels=\['high', 'low', 'medium'\]"):
        am.log_loss(y, P)
    assert am.log_loss(y, P[:, [2, 0, 1]], labels=sorted(grades)) == pytest.approx(LOSS)
    assert am.log_loss(y, pd.DataFrame(P, columns=grades)) == pytest.approx(LOSS)
    y = pd.Series(pd.Categorical(["low", "high"], ["low", "high"], ordered=True))
    with pytest.raises(ValueError, match="pos_label="):
        am.roc_auc_score(y, [0.1, 0.9])
    assert am.roc_auc_score(y, [0.1, 0.9], pos_label="high") == 1


def test_numbers_as_text_find_their_columns():
    scores = pd.DataFrame(P, columns=[1, 2, 10])
    assert am.log_loss(["1", "2", "10"], scores) == pytest.approx(LOSS)


def test_names_that_cannot_be_followed_are_refused():
    with pytest.raises(ValueError, match="Transpose"):
        am.log_loss(BIRDS, pd.DataFrame(P, index=BIRDS), class_axis=0)
    with pytest.raises(ValueError, match="paired with the labels by position"):
        alone(am.hamming_loss, threshold=pd.Series({"b": 0.2, "a": 0.7}))


def test_the_tools_match_the_models_by_name():
    y = pd.DataFrame({"a": [1.0, 2.0, 3.0], "b": [10.0, 20.0, 30.0]})
    swapped = y[["b", "a"]]
    assert am.bias_variance(y, [swapped, y], y_noiseless=swapped).total == 0
    assert am.compare(am.mean_absolute_error, y, y, swapped).difference == 0
    with pytest.raises(ValueError, match="different orders"):
        am.compare(am.mean_absolute_error, y.to_numpy(), y, swapped)
    with pytest.raises(ValueError, match="different orders"):
        am.bias_variance(y.to_numpy(), [y, swapped])
    with pytest.raises(ValueError, match="same index in different orders"):
        am.bias_variance(y.a, pd.DataFrame([y.a[::-1]] * 2))
    assert am.bias_variance(y.a, pd.DataFrame([y.a] * 2)).total == 0
