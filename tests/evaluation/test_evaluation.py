import json
import runpy
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import arraymetrics as am

from .. import data as d
from ..cases import each_case
from .devices import on_device
from .test_resampling import is_scalar

NO_BETTER, NOISY = "no better than baseline", "underfitting or noisy"


def fitted(model, seed=0, *, rows=1000, noise=2, shuffled=False, probabilities=False):
    """The splits of a linear problem whose noise is by default as strong as its signal."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4))
    y = x.sum(1) + rng.normal(0, noise, rows)
    y = (y > 0) * 1 if hasattr(model, "predict_proba") else y
    y, half = rng.permutation(y) if shuffled else y, rows // 2
    model.fit(x[:half], y[:half])
    name, p = ("y_proba", model.predict_proba(x)) if probabilities else ("y_pred", model.predict(x))
    parts = {"train": slice(half), "test": slice(half, None)}
    splits = {split: {"y_true": y[at], name: p[at]} for split, at in parts.items()}
    return splits | {"task": "regression" if y.dtype.kind == "f" else "classification"}


@pytest.mark.parametrize(
    ("model", "options", "verdict"),
    [
        (DecisionTreeRegressor(random_state=0), {}, "overfitting"),
        (DecisionTreeClassifier(random_state=0), {}, "overfitting"),
        (DecisionTreeClassifier(random_state=0), {"probabilities": True}, "overfitting"),
        (Ridge(alpha=1e3), {}, "underfitting"),
        (Ridge(alpha=1e8), {}, "underfitting"),
        (LogisticRegression(C=1e-4), {"probabilities": True}, "underfitting"),
        (LogisticRegression(C=3e-3), {"probabilities": True}, "miscalibrated"),
        (LinearRegression(), {}, NOISY),
        (LogisticRegression(), {}, NOISY),
        (LogisticRegression(), {"probabilities": True}, NOISY),
        (LinearRegression(), {"noise": 0.5}, "good fit"),
        (LogisticRegression(), {"noise": 0.5}, "good fit"),
        (LogisticRegression(), {"noise": 0.5, "probabilities": True}, "good fit"),
        (LinearRegression(), {"shuffled": True}, NO_BETTER),
        (LogisticRegression(), {"shuffled": True}, NO_BETTER),
        (LogisticRegression(), {"shuffled": True, "probabilities": True}, NO_BETTER),
        (DecisionTreeRegressor(random_state=0), {"shuffled": True}, NO_BETTER),
        (DecisionTreeClassifier(random_state=0), {"shuffled": True}, NO_BETTER),
        (LinearRegression(), {"rows": 40}, "inconclusive"),
    ],
    ids=str,
)
def test_verdicts_on_real_models(model, options, verdict):
    reports = [am.evaluate(**fitted(model, seed, **options), n_resamples=200) for seed in range(10)]
    assert Counter(report.verdict for report in reports)[verdict] >= 9


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits, load_iris, load_wine])
def test_a_classifier_that_nearly_separates_its_rows_is_not_timid(load):
    x, y = load(return_X_y=True)
    train, _, test = am.split(len(y), validation=0, test=0.3, stratify=y)
    p = LogisticRegression().fit(scale(x)[train], y[train]).predict_proba(scale(x))
    train, test = ({"y_true": y[rows], "y_proba": p[rows]} for rows in (train, test))
    assert am.evaluate(metrics=am.brier_score_loss, train=train, test=test).verdict == "good fit"


def test_noise_is_not_called_overfitting():
    rng, reports = np.random.default_rng(0), []
    for _ in range(200):
        train, test = d.values(rng, 40), d.values(rng, 40)
        reports.append(am.evaluate(metrics=am.r2_score, train=train, test=test, n_resamples=200))
    assert np.mean([x.metrics["r2_score"].gap.estimate > 0.1 for x in reports]) > 0.1
    assert np.mean([x.verdict == "overfitting" for x in reports]) <= 0.025


def test_the_figures_are_read_in_each_metrics_direction(lib):
    rng = np.random.default_rng(0)
    y = rng.normal(0, 2, (3, 100)).astype(lib.float)
    p = (y + rng.normal(0, [[0.1], [0.5], [1]], y.shape)).astype(lib.float)
    train, validation, test = ((on_device(lib, a), b) for a, b in zip(y, p, strict=True))
    metrics = {"r2": am.r2_score, "mae": am.mean_absolute_error}
    report = am.evaluate(metrics=metrics, train=train, validation=validation, test=test)
    assert report.verdict == "overfitting"
    for (name, metric), sign in zip(metrics.items(), (1, -1), strict=True):
        x, values = report.metrics[name], list(map(metric, y, p))
        constant = am.baseline(metric, y[0], y[2])
        actual = x.train, x.validation, x.test.estimate, x.baseline, x.gain.estimate, x.gap.estimate
        differences = sign * (values[2] - constant), sign * (values[0] - values[2])
        assert actual == pytest.approx((*values, constant, *differences), abs=2 * lib.tolerance)
        assert (x.higher_is_better, x.perfect) == (sign > 0, sign > 0)
        assert all(0 < i.low < i.estimate < i.high for i in (x.test, x.gain, x.gap))


@each_case(lambda case: is_scalar(case) and case.options.get("normalize") is not False)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_metric_can_judge(case):
    train, test = (case.data(np.float64, seed=seed) for seed in range(2))
    judge = partial(am.evaluate, metrics={"m": case.function}, train=train, test=test)
    if case.reads == "columns":
        with pytest.raises(ValueError, match="no baseline"):
            judge()
        return
    if "max_error" in case.name or "calibration" in case.name:
        with pytest.raises(ValueError, match=r"no valid interval.*another metric first"):
            judge()
        first = am.r2_score if case.reads == "values" else am.brier_score_loss
        judge = partial(judge, metrics={"first": first, "m": case.function})
        assert "no valid interval" in str(judge(n_resamples=20))
    x = judge(n_resamples=20).metrics["m"]
    assert (x.train, x.test.estimate) == pytest.approx((case(train), case(test)))
    assert (x.perfect - x.test.estimate) * (1 if x.higher_is_better else -1) >= 0


@pytest.mark.parametrize(
    ("kind", "argument", "names"),
    [
        (d.binary, "y_pred", "accuracy macro_f1"),
        (d.score, "y_score", "roc_auc"),
        (d.score, "logits", "brier log_loss accuracy macro_f1 roc_auc"),
        (d.class_scores, "logits", "brier log_loss accuracy macro_f1 roc_auc"),
        (d.probability, "y_proba", "brier log_loss accuracy macro_f1 roc_auc"),
        (d.label_scores, "logits", "macro_f1 accuracy roc_auc"),
    ],
)
def test_a_task_suits_its_metrics_to_the_predictions(lib, kind, argument, names):
    y, p = kind(np.random.default_rng(0), 200)
    data = lib.arrays({"y_true": y, argument: p})
    report = am.evaluate(task="classification", train=data, test=data, n_resamples=50)
    assert list(report.metrics) == names.split()
    assert all(x.gap.estimate == 0 < x.gain.estimate for x in report.metrics.values())


def test_text_labels_weights_and_masks():
    y, p = d.class_probabilities(np.random.default_rng(0), 100)
    data = {"y_true": y, "y_proba": p, "sample_weight": 1 + y}
    padded = {name: np.concatenate([x, x[:1]]) for name, x in data.items()}
    padded |= {"y_true": [*np.array(list("abcd"))[y].tolist(), None], "mask": np.arange(101) < 100}
    run = partial(am.evaluate, task="classification", n_resamples=50)
    assert str(run(train=padded, test=padded)) == str(run(train=data, test=data))


def test_the_baseline_itself_is_no_better():
    y = np.random.default_rng(0).normal(1, 1, (2, 200))
    constant = np.full(200, y[0].mean())
    report = am.evaluate(task="regression", train=(y[0], constant), test=(y[1], constant))
    assert report.verdict == NO_BETTER


def test_the_limits_can_be_moved():
    run = partial(am.evaluate, **fitted(LinearRegression()), n_resamples=100)
    assert run(underfit_below=0.8).verdict == "underfitting"
    assert run(underfit_below=0.2).verdict == "good fit"
    run = partial(am.evaluate, **fitted(DecisionTreeRegressor(max_depth=4)), n_resamples=100)
    assert (run().verdict, run(overfit_above=0.9).verdict) == ("overfitting", NOISY)


def test_what_is_undefined_is_noted_and_is_null_in_json():
    y, scores = d.score(np.random.default_rng(0), 50)
    report = am.evaluate(metrics=am.roc_auc_score, train=(y, scores), test=(0 * y, scores))
    assert report.verdict == "inconclusive"
    assert "undefined on 1000 of 1000" in str(report)
    plain = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert plain == report.to_dict()
    assert plain["metrics"]["roc_auc_score"]["test"]["estimate"] is None


def test_it_prints_a_table_and_keeps_names_as_text():
    splits = fitted(DecisionTreeRegressor(random_state=0))
    name = "<script>a & b</script>"
    report = am.evaluate(**splits, metrics={name: am.r2_score, "mae": am.mean_absolute_error})
    table = str(report).splitlines()[:4]
    assert len(set(map(len, table))) == 1
    assert table[2].startswith(name)
    for text in (str(report), report._repr_html_()):
        assert all(x in text for x in ("overfitting", "regularisation", "capacity", "more data"))
    assert "<script" not in report._repr_html_()
    assert report._repr_html_().count("&lt;script&gt;a &amp; b") == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task": None}, "pass task="),
        ({"task": "ranking"}, "task must be one of"),
        ({"train": [1, 2, 3]}, r"in train: a split is \(y_true, y_pred\)"),
        ({"train": {"y_true": [0, 1]}}, "in train: the predictions are missing"),
        ({"test": {"y_true": [0], "y_pred": [0], "weights": [1]}}, "in test: 'weights' is not"),
        ({"validation": ([0, 1], [0, np.nan])}, "in validation: y_pred holds missing"),
        ({"test": ([0, 1], [0.2, 0.9])}, "in test: y_pred holds continuous.*'y_proba'"),
        ({"metrics": [am.confusion_matrix]}, "neither a high nor a low"),
        ({"metrics": partial(am.accuracy_score, normalize=False)}, "drop normalize=False"),
        ({"metrics": lambda y, p: 0}, "not an arraymetrics metric"),
        ({"overfit_above": 10}, "overfit_above"),
        ({"underfit_below": ""}, "underfit_below"),
        ({"attainable": np.nan}, "attainable must be a finite score"),
        ({"attainable": 1.5}, "must be a score of accuracy"),
        ({"attainable": 0.9, "underfit_below": 0.2}, "pass one of them"),
        ({"baseline": 0.5}, "in baseline: pass a rival's prediction for each test row"),
        ({"baseline": [0, 1, 1]}, "in baseline: .*shape"),
        ({"baseline": {"y_true": [1, 0], "y_pred": [0, 1]}}, "y_true comes from test"),
    ],
)
def test_bad_input(changes, message):
    arguments = {"task": "classification", "train": ([0, 1], [0, 1]), "test": ([0, 1], [0, 1])}
    with pytest.raises((TypeError, ValueError), match=message):
        am.evaluate(**arguments | changes)


def test_the_example_judges_a_classifier_and_a_regressor(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "report.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.count("Verdict: ") == 2
    assert "roc_auc" in printed
    assert "rmse" in printed
