"""What the arguments mean. Each refusal is shown beside the option that it names as the way out."""

from functools import partial

import numpy as np
import pytest
import scipy.special
import sklearn.metrics

import arraymetrics as am

from . import data as d
from .backends import assert_close
from .cases import each_case
from .routes import assert_gives, assert_refuses, one_shot

P = 0.7 * np.eye(3) + 0.1
LOSS = -np.log(0.8)
BIRDS = ["wren", "ant", "moth"]
MACRO = partial(am.f1_score, average="macro")
OVR = partial(am.roc_auc_score, multi_class="ovr")

OF_COLUMNS = {
    "log loss": (am.log_loss, LOSS),
    "Brier": (am.brier_score_loss, 0.06),
    "top 1": (partial(am.top_k_accuracy_score, k=1), 1),
    "AUC": (OVR, 1),
    "binned AUC": (partial(OVR, bins=64), 1),
    "average precision": (am.average_precision_score, 1),
    "calibration": (am.calibration_error, 0.2),
    "accuracy": (am.accuracy_score, 1),
    "macro F1": (MACRO, 1),
}
each_metric_of_columns = pytest.mark.parametrize(
    ("function", "perfect"), OF_COLUMNS.values(), ids=OF_COLUMNS
)


def alone(function, **options):
    return am.MetricSet({"m": function}, **options)


# Which column is whose


@each_metric_of_columns
def test_classes_that_start_at_1_with_the_last_absent(lib, function, perfect):
    data = {"y_true": [1, 2, 1, 2], "y_proba": P[[0, 1, 0, 1]]}
    with pytest.raises(ValueError, match=r"2 classes.*scores for 3.*num_classes=3.*labels="):
        one_shot(lib, alone(function), data)
    assert_gives(lib, alone(function, labels=[1, 2, 3]), data, perfect)
    as_numbers = data | {"y_proba": P[[1, 2, 1, 2]]}
    assert_gives(lib, alone(function, num_classes=3), as_numbers, perfect)
    assert_gives(lib, alone(function), as_numbers, perfect, but=[one_shot])


@each_metric_of_columns
def test_padding_is_never_taken_for_a_class(lib, function, perfect):
    data = {"y_true": [0, 1, -100], "logits": np.log(P)}
    assert_refuses(lib, alone(function), data, "out of range.*mask= or ignore_index=")
    assert_gives(lib, alone(function, ignore_index=-100), data, perfect)
    assert_gives(lib, alone(function), data | {"mask": [1, 1, 0]}, perfect)
    data = {"y_true": [0, 1, -100], "y_proba": P}
    assert_refuses(lib, alone(function), data, "out of range", but=[one_shot])
    with pytest.raises(ValueError, match="2 classes"):
        one_shot(lib, alone(function, ignore_index=-100), data)


@each_metric_of_columns
@pytest.mark.parametrize("padding", [-100, 255])
def test_padding_does_not_fill_the_place_of_an_absent_class(function, perfect, padding):
    y = [0, 1, padding]
    with pytest.raises(ValueError, match=f"{padding} looks like padding"):
        alone(function)(y, y_proba=P)
    ignoring = alone(function, ignore_index=padding, num_classes=3)
    assert ignoring(y, y_proba=P)["m"] == pytest.approx(perfect)
    assert alone(function, labels=sorted(y))(sorted(y), y_proba=P)["m"] == pytest.approx(perfect)
    assert alone(function)([-1, 0, 1], y_proba=P)["m"] == pytest.approx(perfect)


@pytest.mark.parametrize("y", [[0, 0, -100], [1, 1, -100], [0, 0, -1]])
def test_padding_is_not_the_other_class_of_a_single_score(y):
    p = [0.25, 0.25, 0.9]
    with pytest.raises(ValueError, match="looks like padding"):
        am.brier_score_loss(y, p)
    assert am.brier_score_loss(y, p, ignore_index=y[2]) == (y[0] - 0.25) ** 2


def test_the_best_threshold_can_be_given_to_a_set():
    y, p = [0, 1, 0, 1], [0.1, 0.3, 0.6, 0.9]
    best = am.best_threshold(y, p)
    assert alone(am.f1_score, threshold=best.threshold)(y, y_proba=p)["m"] == best.value


@pytest.mark.parametrize("shape", [(4, 3), (4, 3, 2)])
def test_thresholds_of_a_table_say_to_flatten_it(shape):
    y = np.arange(np.prod(shape)).reshape(shape) % 2
    for tool in (am.best_threshold, partial(am.metric_at_thresholds, metric_func=am.f1_score)):
        if tool is am.best_threshold and y.ndim == 2:  # It reads a column for each label.
            assert tool(y, y / 2).threshold.tolist() == [0.5] * 3
        else:
            with pytest.raises(ValueError, match="flatten both"):
                tool(y, y / 2)
        assert tool(y.ravel(), y.ravel() / 2)


@each_metric_of_columns
def test_labels_that_are_not_sorted(lib, function, perfect):
    data = {"y_true": [7, 3, 5], "y_proba": P}
    assert_refuses(lib, alone(function, labels=[7, 3, 5]), data, r"not sorted.*labels=\[3, 5, 7\]")
    assert_gives(
        lib, alone(function, labels=[3, 5, 7]), data | {"y_proba": P[:, [1, 2, 0]]}, perfect
    )


@pytest.mark.parametrize(
    "function", [am.log_loss, am.brier_score_loss, OVR, am.top_k_accuracy_score, am.hinge_loss]
)
def test_functions_refuse_labels_that_are_not_sorted(function):
    with pytest.raises(ValueError, match="not sorted"):
        function(BIRDS, P, labels=BIRDS)
    with pytest.raises(ValueError, match=r"not sorted.*pos_label="):
        function(["b", "a"], [0.8, 0.1], labels=["b", "a"])


def test_labels_on_one_metric_name_the_columns_for_merged_and_kept_ones_alike(lib):
    metrics = am.MetricSet([partial(OVR, labels=[1, 2, 3]), am.log_loss, am.accuracy_score])
    assert_gives(lib, metrics, {"y_true": [1, 2, 3], "y_proba": P}, 1, LOSS, 1)
    with pytest.raises(ValueError, match="same throughout a set"):
        am.MetricSet([partial(OVR, labels=[1, 2, 3]), partial(am.log_loss, labels=[0, 1, 2])])


def test_the_sets_labels_declare_text_classes(lib):
    data = {"y_true": ["a", "b", "c", "c"], "y_pred": ["a", "b", "c", "a"]}
    with pytest.raises(ValueError, match="labels= to the MetricSet"):
        alone(am.matthews_corrcoef).update(None, **data)
    metrics = alone(am.matthews_corrcoef, labels=["c", "b", "a"])
    assert_gives(lib, metrics, data, sklearn.metrics.matthews_corrcoef(*data.values()))
    assert_refuses(lib, metrics, data | {"y_pred": list("abcd")}, "y_pred holds a label")


# Tables of truth


def test_one_hot_truth_beside_scores(lib):
    data = {"y_true": np.eye(3), "logits": np.eye(3) + 1}
    for function in (am.accuracy_score, MACRO):
        message = "one-hot in every row.*multilabel=False.*multilabel=True"
        assert_refuses(lib, alone(function), data, message)
        assert_refuses(lib, alone(function, num_classes=3), data, message)
        assert_gives(lib, alone(function, multilabel=False), data, 1)
    assert_gives(lib, alone(am.accuracy_score, multilabel=True), data, 0)
    late = {"y_true": np.eye(3) + np.eye(3, k=-2), "logits": np.eye(3) - 0.5}
    assert_gives(lib, alone(am.accuracy_score), late, 2 / 3)


@each_case(lambda case: case.kind in (d.multiclass, d.class_probabilities, d.class_scores))
def test_one_hot_rows_equal_their_classes(lib, case):
    data = case.data(lib.float)
    tables = {name: np.eye(d.CLASSES, dtype=int)[x] for name, x in data.items() if x.ndim == 1}
    for some in ({"y_true": tables["y_true"]}, tables):
        actual = case(lib.arrays(data | some), multilabel=False)
        assert_close(actual, case(data), lib.tolerance, bounded=case.bounded)


def test_multilabel_truth_is_no_distribution(lib):
    y, p = np.array([[1, 1, 0], [0, 0, 0], [0, 1, 0]]), np.full((3, 3), 0.25) + np.eye(3) / 2
    bce = -np.mean(y * np.log(p) + (1 - y) * np.log1p(-p))
    for given in ({"y_proba": p}, {"logits": scipy.special.logit(p)}):
        for function, expected in (
            (am.log_loss, bce),
            (am.brier_score_loss, np.mean((y - p) ** 2)),
        ):
            assert_refuses(lib, alone(function), {"y_true": y, **given}, "multilabel=True")
            assert_gives(lib, alone(function, multilabel=True), {"y_true": y, **given}, expected)


def test_a_set_does_not_read_one_table_in_two_ways(lib):
    functions, data = [am.accuracy_score, am.log_loss], {"y_true": np.eye(3), "y_proba": P}
    assert_refuses(lib, am.MetricSet(functions), data, "multilabel=True or multilabel=False")
    assert_gives(lib, am.MetricSet(functions, multilabel=False), data, 1, LOSS)
    bce = (LOSS - 2 * np.log(0.9)) / 3
    assert_gives(lib, am.MetricSet(functions, multilabel=True), data, 1, bce)


def test_ruled_out_classes_of_soft_labels(lib):
    data = {"y_true": [[0.5, 0.5, 0]] * 2, "logits": [[1, 1, -np.inf]] * 2}
    assert_gives(lib, alone(am.log_loss), data, np.log(2))
    data = {"y_true": [[1, 0]] * 2, "logits": [[0, -np.inf]] * 2}
    assert_gives(lib, alone(am.log_loss, multilabel=True), data, np.log(2) / 2)


def test_two_columns_beside_two_declared_classes(lib):
    y, p = np.eye(2), np.array([[0.8, 0.4], [0.4, 0.8]])
    assert_refuses(
        lib, alone(am.accuracy_score, num_classes=2), {"y_true": y, "y_proba": p}, "one-hot"
    )
    as_ids = {"y_true": y[..., None], "y_proba": p}
    assert_gives(lib, alone(am.log_loss, num_classes=2), as_ids, -np.log(0.48) / 2)


def test_one_hot_labels_are_not_taken_for_ids():
    y, p = np.eye(5, dtype=int)[[[0, 1, 2, 3], [0, 1, 2, 4]]]
    with pytest.raises(ValueError, match="multilabel=False"):
        am.accuracy_score(y, p, num_classes=5)
    assert am.accuracy_score(y, p, num_classes=5, multilabel=False) == 0.75
    assert am.accuracy_score(y[..., None], p[..., None], num_classes=5) == 0.9


def test_a_single_label_stays_a_label(lib):
    data = {"y_true": [[1], [0], [1], [0]], "y_pred": [[1], [0], [0], [0]]}
    assert_gives(lib, alone(MACRO, multilabel=True), data, 2 / 3)


def test_masks_of_pixels(lib):
    y = np.random.default_rng(0).integers(0, 2, (2, 32, 32))
    p = y.copy()
    p[:, :8, :4] ^= 1
    for function in (am.accuracy_score, am.hamming_loss, MACRO):
        message = r"shape \(\d, 32, 32\).*num_classes=.*multilabel=True"
        assert_refuses(lib, alone(function), {"y_true": y, "y_pred": p}, message)
    assert_refuses(lib, alone(am.roc_auc_score), {"y_true": y, "y_score": p}, "num_classes=")
    assert_gives(lib, alone(am.accuracy_score, num_classes=2), {"y_true": y, "y_pred": p}, 31 / 32)
    assert_gives(lib, alone(am.accuracy_score, multilabel=True), {"y_true": y, "y_pred": p}, 0.75)


# The axis of classes, and labels to ignore


@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.parametrize("keeps_axis", [False, True])
def test_channels_first(lib, size, keeps_axis):
    rng = np.random.default_rng(0)
    y, z = (
        rng.integers(0, 3, (2, size, size)),
        rng.normal(size=(2, 3, size, size)).astype(lib.float),
    )
    functions = [am.accuracy_score, am.log_loss, OVR]
    expected = am.MetricSet(functions)(y.ravel(), logits=np.moveaxis(z, 1, -1).reshape(-1, 3))
    data = {"y_true": y[:, None] if keeps_axis else y, "logits": z}
    assert_refuses(lib, am.MetricSet(functions), data, "class_axis=1")
    assert_gives(lib, am.MetricSet(functions, class_axis=1), data, *expected.values())
    last = {"y_true": y, "logits": np.moveaxis(z, 1, -1)}
    assert_gives(lib, am.MetricSet(functions, class_axis=-1), last, *expected.values())


def test_multilabel_images(lib):
    rng = np.random.default_rng(0)
    y, p = rng.integers(0, 2, (2, 3, 4, 5)), rng.random((2, 3, 4, 5)).astype(lib.float)
    data, flat = (
        {"y_true": y, "y_proba": p},
        (np.moveaxis(x, 1, -1).reshape(-1, 3) for x in (y, p > 0.5)),
    )
    assert_refuses(lib, alone(MACRO, multilabel=True), data, "class_axis=1")
    assert_gives(lib, alone(MACRO, multilabel=True, class_axis=1), data, MACRO(*flat))


@pytest.mark.parametrize("average", ["micro", "macro", "weighted"])
@pytest.mark.parametrize("function", ["precision_score", "f1_score", "jaccard_score"])
@pytest.mark.parametrize("declared", [{"num_classes": 4}, {"labels": [0, 1, 2, 3]}], ids=str)
def test_an_ignored_class_stays_out_of_averages(lib, function, average, declared):
    y, p = d.multiclass(np.random.default_rng(0), 60)
    expected = getattr(sklearn.metrics, function)(
        y[y != 2], p[y != 2], average=average, labels=[0, 1, 3]
    )
    function = partial(getattr(am, function), average=average)
    assert_gives(
        lib, alone(function, ignore_index=2, **declared), {"y_true": y, "y_pred": p}, expected
    )
    assert_close(function(lib.array(y), lib.array(p), ignore_index=2), expected, lib.tolerance)
    words = np.array(["B", "I", "O", "X"])
    assert_close(function(words[y], words[p], ignore_index="O"), expected, 1e-12)


@each_case(
    lambda case: case.reads not in ("values", "columns") and case.data(float)["y_true"].ndim == 1
)
def test_ignored_equals_deleted(lib, case):
    data = case.data(lib.float)
    padded = {name: np.concatenate([x, x[:9]]) for name, x in data.items()}
    padded["y_true"][-9:] = -100
    actual = case(lib.arrays(padded), ignore_index=-100)
    assert_close(actual, case(data), lib.tolerance, bounded=case.bounded)


def test_ignoring_in_odd_places(lib):
    bytes_ = {"y_true": np.uint8([156, 255, 1, 1]), "y_pred": np.uint8([0, 0, 1, 1])}
    assert_gives(lib, alone(am.accuracy_score, ignore_index=-100), bytes_, 1 / 2)
    assert_gives(lib, alone(am.accuracy_score, ignore_index=255), bytes_, 2 / 3)
    cells = {
        "y_true": [[1, -1], [0, 1], [1, 1]],
        "y_pred": [[1, 1], [1, 1], [0, 0]],
        "mask": [1, 1, 0],
    }
    assert_gives(lib, alone(am.hamming_loss, ignore_index=-1), cells, 1 / 3)
    assert_refuses(lib, alone(am.hamming_loss, ignore_index=0), cells, "table of labels")
    one_hot = {"y_true": np.eye(3), "y_proba": P[[1, 1, 2]]}
    assert_gives(lib, alone(am.log_loss, ignore_index=0, multilabel=False), one_hot, LOSS)
    assert_gives(
        lib,
        alone(partial(OVR, labels=[0, 1, 2]), ignore_index=0),
        {"y_true": [0, 1, 2], "y_proba": P},
        1,
    )


def test_ignoring_in_the_other_functions():
    assert am.log_loss([0, 1, 2], P, ignore_index=0, num_classes=3) == pytest.approx(LOSS)
    with pytest.raises(ValueError, match="2 classes"):  # They could be 1, 2 and an absent 3.
        am.log_loss([1, 2], P[:2], ignore_index=0)
    with pytest.raises(ValueError, match="Pass ignore_index='255'"):
        am.accuracy_score(["0", "255"], ["0", "0"], ignore_index=255)
    assert am.accuracy_score(["0", "255"], ["0", "0"], ignore_index="255") == 1
    assert am.accuracy_score(["a", -100, "b"], ["a", "a", "a"], ignore_index=-100) == 0.5
    assert am.balanced_accuracy_score([0, 1, 1, 2], [0, 0, 1, 2], ignore_index=0) == 0.75
    report = am.classification_report([0, 1, 1, 2], [0, 0, 1, 2], ignore_index=0, output_dict=True)
    assert list(report) == ["1", "2", "micro avg", "macro avg", "weighted avg"]
    y, score = [0, 1, -1], [0.2, 0.6, 0.9]
    assert am.best_threshold(y, score, ignore_index=-1)[:2] == (0.6, 1)
    assert am.metric_at_thresholds(y, score, am.f1_score, ignore_index=-1)[0].tolist() == [1, 2 / 3]
    ignoring = partial(am.f1_score, ignore_index=-1)
    assert am.best_threshold(y, score, metric=ignoring, pos_label=1)[:2] == (0.6, 1)
    assert am.metric_at_thresholds(y, score, ignoring)[0].tolist() == [1, 2 / 3]
    with pytest.raises(ValueError, match="labels in y_true are numbers"):
        am.accuracy_score([0, 255], [0, 0], ignore_index="255")
    with pytest.raises(ValueError, match="to the set itself"):
        am.MetricSet([partial(MACRO, ignore_index=0), am.accuracy_score])


# The positive class


FRAUD = {"y_true": ["fraud", "ok"], "y_proba": [0.9, 0.1]}


def test_a_metric_that_names_the_lesser_class(lib):
    recall = partial(am.recall_score, pos_label="fraud")
    assert_refuses(lib, alone(recall), FRAUD, "set's pos_label=")
    assert_gives(lib, alone(recall, pos_label="fraud"), FRAUD, 1)
    functions = [am.recall_score, am.accuracy_score, am.log_loss, am.brier_score_loss]
    assert_gives(lib, am.MetricSet(functions, pos_label="fraud"), FRAUD, 1, 1, -np.log(0.9), 0.01)
    of_the_other = partial(am.precision_score, pos_label="ok")
    assert_gives(lib, alone(of_the_other, pos_label="fraud"), FRAUD, 1)
    assert_refuses(
        lib, alone(am.matthews_corrcoef, pos_label="fraud"), FRAUD, "labels=", but=[one_shot]
    )
    assert_gives(
        lib, alone(am.matthews_corrcoef, pos_label="fraud", labels=["fraud", "ok"]), FRAUD, 1
    )


@pytest.mark.parametrize(
    "functions",
    [
        [am.f1_score],
        [am.f1_score, am.log_loss],
        [am.average_precision_score, am.roc_auc_score],
        [partial(am.brier_score_loss, pos_label=1), am.accuracy_score],
    ],
)
def test_classes_1_and_2(lib, functions):
    data = {"y_true": [1, 2, 1, 2], "y_proba": [0.75, 0.25, 0.75, 0.25]}
    assert_refuses(lib, am.MetricSet(functions), data, "pos_label=|out of range")
    expected = am.MetricSet(functions)([1, 0, 1, 0], y_proba=data["y_proba"]).values()
    assert_gives(lib, am.MetricSet(functions, pos_label=1), data, *expected)


def test_given_labels_do_not_excuse_a_score_for_the_other_class():
    functions = [partial(am.recall_score, pos_label="fraud"), am.roc_auc_score]
    with pytest.raises(ValueError, match="set's pos_label="):
        am.MetricSet(functions)(**FRAUD, y_pred=FRAUD["y_true"])
    values = am.MetricSet(functions, pos_label="fraud")(**FRAUD, y_pred=FRAUD["y_true"])
    assert list(values.values()) == [1, 1]


@pytest.mark.parametrize("labels", [[0, 1], [-1, 1], [False, True]], ids=str)
def test_a_score_is_for_class_1_of_the_usual_pairs(lib, labels):
    data = {"y_true": [*labels, *labels], "y_proba": [0.2, 0.9, 0.6, 0.9]}
    functions = {
        "of 1": am.recall_score,
        "of the other": partial(am.recall_score, pos_label=labels[0]),
        "accuracy": am.accuracy_score,
    }
    assert_gives(lib, am.MetricSet(functions), data, 1, 0.5, 0.75)
    assert_gives(lib, alone(am.accuracy_score), data, 0.75)
    assert_gives(lib, alone(am.accuracy_score, pos_label=labels[0]), data, 0.25)


def test_padding_of_minus_1_is_not_a_negative(lib):
    data = {"y_true": [0, 1, -1, 1], "y_proba": [0.2, 0.9, 0.6, 0.9]}
    assert_refuses(lib, alone(am.accuracy_score), data, "not two|not binary")
    assert_gives(lib, alone(am.accuracy_score, ignore_index=-1), data, 1)


@each_case(lambda case: case.kind in (d.probability, d.score) and "pos_label" not in case.options)
def test_pos_label_says_whose_the_score_is(case):
    data = case.data(np.float64)
    words = data | {"y_true": np.array(["ok", "fraud"])[data["y_true"]]}
    assert_close(case(words, pos_label="fraud"), case(data), 1e-12, bounded=case.bounded)


@pytest.mark.parametrize(
    "function", [am.brier_score_loss, am.d2_brier_score, am.calibration_error, am.calibration_curve]
)
def test_text_needs_a_positive_class(lib, function):
    with pytest.raises(ValueError, match="Name it with pos_label="):
        function(*FRAUD.values())
    assert_refuses(lib, alone(function), FRAUD, "pos_label=")


@pytest.mark.parametrize("column", [0, 1])
def test_calibration_of_one_class_among_columns(lib, column):
    y, p = d.two_probabilities(np.random.default_rng(0), 50)
    expected = am.calibration_error(y == column, p[:, column])
    assert expected != am.calibration_error(y, p)
    function = partial(am.calibration_error, pos_label=column)
    assert_gives(lib, alone(function), {"y_true": y, "y_proba": p}, expected)


@pytest.mark.parametrize("threshold", [0.25, (0.25, 0.5, 0.875)], ids=str)
def test_thresholds(lib, threshold):
    y, p = d.label_probabilities(np.random.default_rng(0), 60)
    p = (np.round(p * 8) / 8).clip(1 / 16, 15 / 16)
    expected = MACRO(y, p >= np.array(threshold))
    assert_gives(lib, alone(MACRO, threshold=threshold), {"y_true": y, "y_proba": p}, expected)
    z = scipy.special.logit(p + 1e-3)
    assert_gives(lib, alone(MACRO, threshold=threshold), {"y_true": y, "logits": z}, expected)
    assert_refuses(
        lib, alone(MACRO, threshold=threshold), {"y_true": [0, 1, 2], "logits": P}, "single score"
    )


# Order and type of labels


def test_declared_classes_keep_their_distances(lib):
    data = {"y_true": [0, 1, 4, 4, 0, 1], "y_pred": [1, 1, 4, 1, 0, 4]}
    kappa = partial(am.cohen_kappa_score, weights="quadratic")
    assert_gives(lib, alone(kappa, num_classes=5), data, 40 / 97)
    assert_gives(lib, alone(kappa, labels=range(5)), data, 40 / 97)
    assert kappa(*data.values()) == pytest.approx(4 / 7)


@pytest.mark.parametrize("function", [am.accuracy_score, am.roc_auc_score])
def test_a_stream_of_numbers_and_then_text(function):
    metrics = alone(function)
    numbers, text = (metrics.update(None, y, y, y_score=[0.1, 0.9]) for y in ([0, 1], ["a", "b"]))
    for state in (
        metrics.update(numbers, ["a", "b"], ["a", "b"], y_score=[0.1, 0.9]),
        metrics.update(text, [0, 1], [0, 1], y_score=[0.1, 0.9]),
        metrics.merge(numbers, text),
    ):
        with pytest.raises(ValueError, match="text in some batches and numbers in others"):
            metrics.compute(state)


NO_ROWS = {
    "lists": {"y_true": [], "y_pred": [], "y_score": []},
    "arrays": {"y_true": np.zeros(0), "y_pred": np.zeros(0), "y_score": np.zeros(0)},
    "text": {"y_true": np.zeros(0, str), "y_pred": np.zeros(0, str), "y_score": np.zeros(0)},
    **{
        repr(x): {"y_true": [x], "y_pred": [x], "y_score": [np.nan], "mask": [False]}
        for x in ("pad", -100, None)
    },
}


@pytest.mark.parametrize("nothing", NO_ROWS.values(), ids=NO_ROWS)
@pytest.mark.parametrize(
    "functions", [[am.accuracy_score, am.roc_auc_score], [partial(am.f1_score, pos_label="b")]]
)
def test_a_batch_without_rows_adds_nothing(nothing, functions):
    metrics, state = am.MetricSet(functions), None
    rows = {"y_true": ["a", "b"], "y_pred": ["b", "b"], "y_score": [0.1, 0.9]}
    for batch in (nothing, rows, nothing):
        state = metrics.update(state, **batch)
    assert metrics.compute(state) == metrics(**rows)
    assert metrics.compute(metrics.merge(metrics.update(None, **nothing), state)) == metrics(**rows)


@pytest.mark.parametrize("odd", [np.complex128(1j), np.complex64(1), 1j, np.datetime64(1, "ns")])
def test_a_list_of_floats_holds_nothing_else(odd):
    with pytest.raises((TypeError, ValueError), match="y_true"):
        am.mean_absolute_error([0.0, odd], [0.0, 0.0])


@pytest.mark.parametrize("items", [[1.0, 2**53 + 1], [2**53 + 1, 1.0], [np.float32(1), 2**60 + 1]])
def test_a_list_never_rounds_an_integer(items):
    for function in (am.accuracy_score, am.mean_absolute_error):
        with pytest.raises(ValueError, match="y_true mixes floats with integers"):
            function(items, [1.0, 2**53])
    assert am.mean_absolute_error([1e300, 2**53], [1e300, 2**53]) == 0


# Refusals that would be needless


@pytest.mark.parametrize("capacity", [None, 200])
@pytest.mark.parametrize("form", ["bfloat16", "its float32 copy", "three decimals"])
def test_rounded_probabilities(lib, form, capacity):
    rng = np.random.default_rng(0)
    y, p = np.arange(200) % 10, scipy.special.softmax(rng.normal(0, 2, (200, 10)), 1)
    coarse = (np.float32(p).view(np.uint32) + 0x8000 & 0xFFFF0000).view(np.float32)
    p = np.float32(p.round(3)) if form == "three decimals" else coarse
    metrics = am.MetricSet([OVR, am.log_loss], capacity=capacity)
    expected = (
        am.roc_auc_score(np.eye(10)[y], p),
        -np.log(np.float64(p[range(200), y]).clip(2**-52)).mean(),
    )
    if form != "bfloat16":
        assert_gives(lib, metrics, {"y_true": y, "y_proba": p}, *expected, tolerance=1e-6)
    elif lib.is_jax or lib.name.startswith("torch"):
        state = metrics.update(None, lib.array(y), y_proba=lib.xp.asarray(p, dtype=lib.xp.bfloat16))
        assert_close(tuple(metrics.compute(state).values()), expected, 1e-6)
    assert_refuses(lib, alone(OVR), {"y_true": y, "y_score": p * 1.02}, "do not sum to 1")


@each_case(
    lambda case: case.kind in (d.score, d.label_scores, d.clicks) and "hinge" not in case.name
)
def test_minus_infinity_is_the_lowest_score(lib, case):
    data = case.data(lib.float)
    is_low = data["y_score"] < -0.7
    low, lowest = (data | {"y_score": np.where(is_low, x, data["y_score"])} for x in (-99, -np.inf))
    actual, expected = case(lib.arrays(lowest)), case(low)
    if case.result == "curve":
        expected = (*expected[:-1], np.where(expected[-1] == -99, -np.inf, expected[-1]))
    assert_close(actual, expected, lib.tolerance, bounded=case.bounded)


@each_case(lambda case: case.kind is d.relevance)
def test_minus_infinity_is_a_document_that_was_not_retrieved(lib, case):
    """It gains nothing, but still belongs to the ideal order."""
    data = case.data(lib.float)
    is_low = data["y_score"] < 1
    low, lost = (data | {"y_score": np.where(is_low, x, data["y_score"])} for x in (-99, -np.inf))
    assert case.exact(lost) < case.exact(low)
    assert_close(case(lib.arrays(lost)), case.exact(lost), lib.tolerance, bounded=case.bounded)


def test_num_classes_is_any_integer(lib):
    y = lib.array([0, 1, 2])
    with pytest.raises(ValueError, match="num_classes must be a positive integer"):
        MACRO(y, y, num_classes=3.0)
    for count in (3, np.int64(3), lib.xp.max(y) + 1):
        assert_close(MACRO(y, y, num_classes=count), 1, 0)
        assert_close(alone(MACRO, num_classes=count, capacity=count)(y, y)["m"], 1, 0)


def test_rankings_of_one_column(lib):
    data = {"y_true": [[1], [0], [1], [1]], "y_score": [[0.3], [0.2], [0.1], [0.5]]}
    functions = [am.ndcg_score, am.dcg_score, am.label_ranking_average_precision_score]
    functions += [am.coverage_error, am.label_ranking_loss]
    assert_gives(lib, am.MetricSet(functions), data, 0.75, 0.75, 1, 0.75, 0)


@pytest.mark.parametrize("options", [{}, {"num_classes": 2}, {"labels": [0, 1]}], ids=str)
def test_one_against_one_of_two_classes(lib, options):
    y, p = d.two_probabilities(np.random.default_rng(0), 50)
    function = partial(am.roc_auc_score, multi_class="ovo", average=None, **options)
    for score in (p, p[:, 1]):
        assert_gives(
            lib, alone(function), {"y_true": y, "y_score": score}, am.roc_auc_score(y, p[:, 1])
        )


MESSAGES = {
    "several quantiles": lambda: am.mean_pinball_loss(np.ones(4), np.ones((4, 3))),
    "pass class_axis=1": lambda: am.log_loss(np.ones((2, 5), int), logits=np.ones((2, 3, 5))),
    "pass class_axis=0": lambda: am.log_loss([0, 1, 2, 0], logits=np.ones((3, 4))),
    "unexpected keyword argument 'avrage'": lambda: alone(partial(am.f1_score, avrage="macro")),
    "required keyword-only argument: 'beta'": lambda: alone(am.fbeta_score),
    r"shape \(2, 2, 2\)": lambda: am.confusion_matrix(np.ones((2, 2, 2)), np.ones((2, 2, 2))),
    "is one-hot, pass multilabel=False": lambda: am.accuracy_score(np.eye(3), [0, 1, 2]),
    "suits two classes, but num_classes is 10": lambda: am.log_loss(
        np.ones((2, 3), int), logits=np.ones((2, 3)), num_classes=10
    ),
    "multilabel must be True, False or None": lambda: MACRO([0], [0], multilabel="no"),
    "class_axis is 3": lambda: am.log_loss([0], logits=[[0, 1]], class_axis=3),
    "ignore_index must be one label": lambda: MACRO([0], [0], ignore_index=[0, 1]),
    "threshold must be a probability": lambda: alone(MACRO, threshold=2),
}


@pytest.mark.parametrize(("message", "call"), MESSAGES.items(), ids=MESSAGES)
def test_messages(message, call):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_one_hot_truth_with_declared_classes():
    assert am.log_loss(np.eye(10), logits=np.zeros((10, 10)), num_classes=10) == pytest.approx(
        np.log(10)
    )
