import doctest
import subprocess
import sys
from functools import partial
from itertools import combinations

import numpy as np
import pytest

import arraymetrics as am

from .. import data as d

Y, P = d.probability(np.random.default_rng(0), 80)


@pytest.fixture
def ax():
    """Axes that are drawn at the end of the test, which is when bad text would fail."""
    pytest.importorskip("matplotlib").use("agg")
    from matplotlib import pyplot

    figure, ax = pyplot.subplots(dpi=30)
    yield ax
    figure.canvas.draw()
    pyplot.close("all")


def texts(artists):
    return [x.get_text() for x in artists]


def test_importing_loads_no_extra():
    extras = "{'matplotlib', 'tqdm', 'jax', 'torch', 'cupy', 'scipy'}"
    code = f"import sys, arraymetrics as am; am.plot.report; assert not {extras} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        am.plot.roc_curve(Y, P)


@pytest.mark.parametrize("name", am.plot.__all__)
def test_example(ax, name):
    names = {**vars(am), **vars(am.plot), "arraymetrics": am, "np": np}
    test = doctest.DocTestParser().get_doctest(getattr(am.plot, name).__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted
    assert not failed


def test_the_confusion_matrix_has_truth_down_and_names_as_text(ax):
    y, p = ["b", "b", r"$\a$", "c"], ["b", r"$\a$", r"$\a$", "c"]
    assert am.plot.confusion_matrix(y, p, mask=[1, 1, 1, 0], ax=ax) is ax
    assert ax.images[0].get_array().tolist() == [[1, 0], [1, 1]]
    assert texts(ax.texts) == ["1", "0", "1", "1"]
    assert texts(ax.get_yticklabels()) == texts(ax.get_xticklabels()) == [r"\$\a\$", "b"]
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("True class", "Predicted class")


@pytest.mark.parametrize(
    ("options", "names"),
    [({}, "0 2"), ({"num_classes": 3}, "0 1 2"), ({"labels": [2, 0]}, "2 0")],
)
def test_classes_are_named_in_the_order_of_the_matrix(lib, ax, options, names):
    am.plot.confusion_matrix(lib.array([0, 2, 2]), lib.array([0, 0, 2]), ax=ax, **options)
    assert texts(ax.get_xticklabels()) == names.split()


def test_many_classes_get_a_colour_bar(ax):
    am.plot.confusion_matrix(np.arange(100), np.arange(100), ax=ax, normalize="true")
    assert (len(ax.texts), len(ax.figure.axes)) == (0, 2)


def test_curves_show_the_metrics(lib, ax):
    y, p = lib.array(Y), lib.array(P)
    am.plot.roc_curve(y, p, ax=ax, label="model")
    am.plot.precision_recall_curve(y, p, ax=ax)
    am.plot.calibration_curve(y, p, ax=ax)
    curves = (
        am.roc_curve(Y, P)[:2],
        am.precision_recall_curve(Y, P)[1::-1],
        am.calibration_curve(Y, P)[::-1],
    )
    for line, curve in zip(ax.lines[::2], curves, strict=True):
        np.testing.assert_allclose(line.get_data(), curve, atol=lib.tolerance)
    auc, precision = am.roc_auc_score(Y, P), am.average_precision_score(Y, P)
    assert texts(ax.get_legend().get_texts()) == [f"model (AUC {auc:.3f})", f"AP {precision:.3f}"]


def legend(ax):
    return texts(ax.get_legend().get_texts())


def drawn(ax):
    return [line for line in ax.lines if line.get_linestyle() == "-" and len(line.get_xdata())]


def classes(count, rows=400):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(rows) % count)
    return y, (rng.normal(size=(rows, count)) + np.eye(count)[y]).astype(np.float32)


CURVES = pytest.mark.parametrize(
    ("plot", "area", "metric"),
    [
        (am.plot.roc_curve, "AUC", am.roc_auc_score),
        (am.plot.precision_recall_curve, "AP", am.average_precision_score),
    ],
    ids=["roc", "precision-recall"],
)


@CURVES
@pytest.mark.parametrize("form", ["ids", "one-hot", "multilabel"])
def test_each_class_has_a_curve_against_the_rest(lib, ax, plot, area, metric, form):
    y, z = classes(3)
    rows = {"sample_weight": np.arange(400) % 3, "mask": np.arange(400) > 30}
    table = np.eye(3, dtype=int)[y] | ((form == "multilabel") & (z[::-1] > 1))
    options = {"multilabel": False} if form == "one-hot" else {}
    plot(lib.array(y if form == "ids" else table), lib.array(z), ax=ax, **rows, **options)
    areas = [metric(table[:, at], z[:, at], **rows) for at in range(3)]
    assert legend(ax) == [f"{at} ({area} {x:.3f})" for at, x in enumerate(areas)]
    assert len(drawn(ax)) == 3


@CURVES
def test_of_fifty_classes_the_worst_are_named(ax, plot, area, metric):
    y, z = classes(50, rows=2000)  # Enough that no two classes tie.
    plot(y, z, ax=ax)
    areas = np.array([metric(y == at, z[:, at]) for at in range(50)])
    order = areas.argsort(stable=True)
    others = f"45 others ({area} {areas[order[5]]:.3f} to {areas.max():.3f})"
    assert legend(ax) == [*(f"{at} ({area} {areas[at]:.3f})" for at in order[:5]), others]
    assert len(drawn(ax)) == 50


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, [r"\$a\$", "_b", "c"]),
        ({"label": "_m"}, [r"_m: \$a\$", "_m: _b", "_m: c"]),
        ({"class_names": ["_x", r"$\y$", "z"]}, ["_x", r"\$\y\$", "z"]),
        ({"pos_label": "c", "drop_intermediate": False}, ["c"]),
        ({"ignore_index": "c", "labels": ["$a$", "_b", "c"]}, [r"\$a\$", "_b"]),
    ],
)
def test_the_curves_of_classes_are_named_by_text(ax, options, names):
    am.plot.roc_curve(["$a$", "_b", "c"], np.eye(3), ax=ax, **options)
    assert legend(ax) == [f"{name} (AUC 1.000)" for name in names]


def test_frames_name_the_curves(ax):
    frame = pytest.importorskip("pandas").DataFrame
    scores = frame(np.eye(3)[:, ::-1], columns=["c", "b", "a"])
    am.plot.roc_curve(["a", "b", "c"], scores, ax=ax)
    am.plot.roc_curve(frame(np.eye(3), columns=["a", "b", "c"]), scores, ax=ax)
    assert legend(ax) == ["a (AUC 1.000)", "b (AUC 1.000)", "c (AUC 1.000)"] * 2


def test_a_class_without_rows_has_no_curve(ax):
    am.plot.precision_recall_curve([0, 2], np.eye(3)[::2], num_classes=3, ax=ax)
    assert legend(ax) == ["0 (AP 1.000)", "2 (AP 1.000)", "1 (in no row, or in all)"]


def test_curves_of_tokens_and_of_masked_cells(ax):
    y, z = classes(3)
    y[::7], table = -100, z[::-1] > 0
    cells = np.arange(1200).reshape(400, 3) % 5 > 0
    tokens = y.reshape(20, 20), z.reshape(20, 20, 3).swapaxes(1, 2)
    am.plot.roc_curve(*tokens, class_axis=1, ignore_index=-100, ax=ax)
    am.plot.roc_curve(table, np.where(cells, z, np.nan), mask=cells, ax=ax)
    areas = [am.roc_auc_score(y == at, z[:, at], mask=y >= 0) for at in range(3)]
    areas += [am.roc_auc_score(table[:, at], z[:, at], mask=cells[:, at]) for at in range(3)]
    assert [x[-6:-1] for x in legend(ax)] == [f"{x:.3f}" for x in areas]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"class_names": ["a"]}, "class_names has 1 names, but there are 3"),
        ({"y_true": [0, 1, 1]}, "y_true has 2 classes"),
        ({"y_true": [0, 1, 7], "num_classes": 3}, "y_true"),
        ({"y_score": np.eye(3) * np.nan}, "y_score"),
        ({"mask": [1, 0, 0], "num_classes": 3}, "no curve to draw"),
        ({"pos_label": 5}, "pos_label=5 is not one of"),
        ({"y_true": np.eye(3), "pos_label": 1}, "multilabel"),
        ({"y_true": [0, 1, 1], "y_score": [1, 2, 3], "class_names": ["a"]}, "label="),
    ],
)
def test_bad_input_for_curves(ax, changes, message):
    with pytest.raises(ValueError, match=message):
        am.plot.roc_curve(**{"y_true": [0, 1, 2], "y_score": np.eye(3)} | changes, ax=ax)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["n=3", "n=1", "n=2"]),
        ({"mask": [0, 1, 1, 0, 1, 1]}, ["n=2", "n=2"]),
        ({"sample_weight": [0.5, 1, 1, 2000, 1, 1]}, ["weight=2.5", "weight=2,000", "weight=2"]),
        ({"strategy": "quantile", "n_bins": 2}, ["n=3", "n=3"]),
        ({"counts": False}, []),
    ],
)
def test_the_calibration_plot_counts_each_bin(lib, ax, options, expected):
    y, p = lib.array([0, 0, 1, 1, 1, 1]), lib.array([0.1, 0.1, 0.1, 0.5, 0.9, 0.9])
    am.plot.calibration_curve(y, p, ax=ax, **options)
    assert texts(ax.texts) == expected


def test_bins_are_counted_for_logits_of_classes(ax):
    y, z = classes(3)
    am.plot.calibration_curve(np.array(list("abc"))[y], logits=z, n_bins=1, ax=ax)
    assert texts(ax.texts) == ["n=400"]


def overlap(labels):
    labels[0].figure.canvas.draw()
    boxes = [x.get_window_extent() for x in labels]
    return any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_crowded_counts_do_not_overlap(ax):
    ax.figure.set_dpi(100)
    am.plot.calibration_curve(*d.probability(np.random.default_rng(0), 50_000), n_bins=80, ax=ax)
    assert not overlap(ax.texts)


@pytest.mark.parametrize(("count", "named"), [(20, 20), (50, 50), (300, 100)])
def test_many_classes_have_readable_axes(ax, count, named):
    y = [f"class {at}" for at in range(count)]
    new = am.plot.confusion_matrix(y, y)
    assert len(new.get_xticklabels()) == len(new.get_yticklabels()) >= 0.7 * named
    assert count > 50 or len(new.get_xticklabels()) == count
    assert not overlap(new.get_yticklabels())
    assert not overlap(new.get_xticklabels())


def test_residuals_leave_out_masked_rows(lib, ax):
    am.plot.residuals(lib.array([3, 0, 5]), lib.array([1, 9, 6]), mask=[1, 0, 1], ax=ax)
    assert ax.collections[0].get_offsets().tolist() == [[1, 2], [6, -1]]


def test_bias_says_when_it_includes_noise(lib, ax):
    results = [am.bias_variance([0], lib.array([[2 + x], [2 - x]])) for x in (1, 2)]
    am.plot.bias_variance(lib.array([1, 2]), results, ax=ax)
    drawn = {line.get_label(): list(line.get_ydata()) for line in ax.lines}
    assert drawn == {"total": [5, 8], "bias² + noise": [4, 4], "variance": [1, 4]}
    with pytest.raises(ValueError, match="complexity has shape"):
        am.plot.bias_variance([1], results, ax=ax)


@pytest.mark.parametrize(
    "function", ["roc_curve", "precision_recall_curve", "calibration_curve", "residuals"]
)
def test_a_label_may_start_with_an_underscore(function):
    plot = partial(getattr(am.plot, function), [0, 1, 1], [0.2, 0.6, 0.9])
    ax = plot(label="_old")
    ax.plot([0, 1], label="mine")
    texts = [x.get_text() for x in plot(label="new", ax=ax).get_legend().get_texts()]
    assert [x.split()[0] for x in texts] == ["_old", "mine", "new"]
