import doctest
import subprocess
import sys
from functools import partial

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
    with pytest.raises(ImportError, match=r"arraymetrics\[plot\]"):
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


def test_residuals_leave_out_masked_rows(lib, ax):
    am.plot.residuals(lib.array([3, 0, 5]), lib.array([1, 9, 6]), mask=[1, 0, 1], ax=ax)
    assert ax.collections[0].get_offsets().tolist() == [[1, 2], [6, -1]]


def test_the_report_runs_from_baseline_to_perfect(ax):
    y = np.arange(100) % 2
    splits = {"train": (y, y), "validation": (y, 0 * y), "test": (y, y ^ (np.arange(100) < 20))}
    am.plot.report(am.evaluate(metrics=[am.accuracy_score, am.zero_one_loss], **splits), ax=ax)
    places = [line.get_xdata() for line in ax.lines[:3]]
    np.testing.assert_allclose(places, [[1, 1], [0, 0], [0.6, 0.6]])
    assert ax.get_title() == "Verdict: overfitting"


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
