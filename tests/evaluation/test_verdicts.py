"""Verdicts on models whose faults are known, and on tasks whose best possible score is."""

from collections import Counter
from functools import partial

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

import arraymetrics as am

from .test_evaluation import NO_BETTER, NOISY, fitted

evaluate = partial(am.evaluate, n_resamples=200)
MACRO_F1 = partial(am.f1_score, average="macro")


def splits(model, x, y, argument="y_pred"):
    train, _, test = am.split(len(y), validation=0, test=0.3, seed=0)
    model.fit(x[train], y[train])
    p = model.predict(x) if argument == "y_pred" else model.predict_proba(x)
    return {n: {"y_true": y[at], argument: p[at]} for n, at in (("train", train), ("test", test))}


def events(seed, rows, intercept, slope):
    """One feature, the outcomes, and their true log-odds."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 1))
    logits = intercept + slope * x[:, 0]
    return x, (rng.logistic(size=rows) < logits) * 1, logits


def halves(**data):
    return {
        split: {name: x[start::2] for name, x in data.items()}
        for start, split in enumerate(("train", "test"))
    }


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


@pytest.mark.parametrize("metric", [am.f1_score, MACRO_F1])
@pytest.mark.parametrize("strategy", ["constant", "uniform", "stratified"])
def test_always_yes_and_a_coin_are_no_better(metric, strategy):
    verdicts = Counter()
    for seed in range(10):
        model = DummyClassifier(strategy=strategy, constant=1, random_state=seed)
        data = splits(model, *events(seed, 2000, -1, 1)[:2])
        verdicts[evaluate(metrics=metric, **data).verdict] += 1
    assert verdicts[NO_BETTER] >= 9
    assert not verdicts["good fit"]


@pytest.mark.parametrize("seed", range(5))
def test_a_constant_quantile_is_no_better(seed):
    y = np.random.default_rng(seed).lognormal(size=1000)
    data = splits(DummyRegressor(strategy="quantile", quantile=0.9), y[:, None], y)
    assert evaluate(metrics=partial(am.mean_pinball_loss, alpha=0.9), **data).verdict == NO_BETTER


def test_a_forecast_must_beat_the_level_of_the_test_period():
    time = np.arange(1000)[:, None] / 1000
    noise = np.random.default_rng(0).normal(0, 0.01, 1000)

    def forecast(y):
        p = LinearRegression().fit(time[:800], y[:800]).predict(time)
        return evaluate(task="regression", train=(y[:800], p[:800]), test=(y[800:], p[800:]))

    report = forecast(time[:, 0] + 0.08 * (time[:, 0] >= 0.8) + noise)
    line = report.metrics["r2"]
    assert line.test.estimate == pytest.approx(-0.9, abs=0.1)
    assert line.gain.low > 0
    assert report.verdict == "overfitting"
    assert "differ from the training rows" in str(report)
    assert forecast(time[:, 0] + noise).verdict == "good fit"


@pytest.mark.parametrize("argument", ["y_pred", "y_proba"])
@pytest.mark.parametrize(
    ("model", "load", "verdicts"),
    [
        (DecisionTreeClassifier(max_depth=3), load_digits, [NOISY]),
        (DecisionTreeClassifier(), load_digits, ["overfitting"]),
        (DecisionTreeClassifier(), load_breast_cancer, ["overfitting"]),
        (RandomForestClassifier(50), load_digits, ["good fit", "miscalibrated"]),
        (RandomForestClassifier(50), load_breast_cancer, ["good fit", "miscalibrated"]),
    ],
    ids=lambda x: getattr(x, "__name__", str(x)),
)
def test_trees_and_forests(model, load, verdicts, argument):
    data = splits(model.set_params(random_state=0), *load(return_X_y=True), argument)
    assert evaluate(task="classification", **data).verdict in verdicts


@pytest.mark.parametrize("metric", [am.brier_score_loss, am.log_loss, am.roc_auc_score])
def test_the_true_probabilities_of_a_rare_event(metric):
    _, y, logits = events(0, 400_000, -4.9, 1.8)
    best = metric(y, sigmoid(logits))
    assert (y.mean(), am.roc_auc_score(y, logits)) == pytest.approx((0.03, 0.88), abs=0.01)
    _, y, logits = events(1, 20_000, -4.9, 1.8)
    run = partial(evaluate, metrics=metric, **halves(y_true=y, y_proba=sigmoid(logits)))
    assert run(attainable=best).verdict == "good fit"
    assert run().verdict == ("good fit" if metric is am.roc_auc_score else NOISY)


def test_thirty_events_are_enough_to_show_that_probabilities_are_useful():
    draws = (events(seed, 1000, -4.9, 1.8) for seed in range(10))
    reports = (evaluate(metrics=am.brier_score_loss, test=(y, sigmoid(z))) for _, y, z in draws)
    assert Counter(report.verdict for report in reports)[NOISY] >= 9


def test_class_weights_miscalibrate_but_give_useful_decisions():
    x, y, _ = events(0, 10_000, -3.2, 0.78)
    model = LogisticRegression(class_weight="balanced")
    report = evaluate(task="classification", **splits(model, x, y, "y_proba"))
    assert report.metrics["roc_auc"].test.estimate == pytest.approx(0.7, abs=0.03)
    assert report.verdict == "miscalibrated"
    report = evaluate(task="classification", **splits(model, x, y))
    assert list(report.metrics) == ["balanced_accuracy", "accuracy", "macro_f1"]
    assert report.metrics["accuracy"].gain.high < 0
    assert report.verdict == NOISY


@pytest.mark.parametrize("form", ["one score", "lesser class", "columns", "logits", "one-hot"])
@pytest.mark.parametrize(("scale", "verdict"), [(1, NOISY), (4, "miscalibrated")])
def test_rash_probabilities_in_any_form(lib, form, scale, verdict):
    _, y, logits = events(0, 3000, -1, 1.5)
    p, words = sigmoid(scale * logits), np.array(["no", "yes"])
    table = np.stack([1 - p, p], axis=1)
    data, options = {
        "one score": ({"y_proba": p}, {}),
        "lesser class": ({"y_true": words[y], "y_proba": 1 - p}, {"pos_label": "no"}),
        "columns": ({"y_proba": table}, {}),
        "logits": ({"logits": scale * logits}, {}),
        "one-hot": ({"y_true": np.eye(2)[y], "logits": np.log(table)}, {"multilabel": False}),
    }[form]
    test = {"y_true": y} | {n: x if x.dtype.kind == "U" else lib.array(x) for n, x in data.items()}
    assert evaluate(metrics=am.log_loss, test=test, **options).verdict == verdict


@pytest.mark.parametrize("best", [0.2, 0.5, 0.9])
@pytest.mark.parametrize(("features", "verdict"), [(4, "good fit"), (2, "underfitting")])
def test_the_attainable_score_tells_noise_from_underfitting(best, features, verdict):
    verdicts = Counter()
    for rng in map(np.random.default_rng, range(10)):
        x = rng.normal(size=(4000, 4))
        y = x.sum(1) + rng.normal(0, 2 * (1 / best - 1) ** 0.5, 4000)
        data = splits(LinearRegression(), x[:, :features], y)
        verdicts[evaluate(metrics=am.r2_score, attainable=best, **data).verdict] += 1
    assert verdicts[verdict] >= 9


def test_out_of_fold_predictions_need_no_training_rows():
    x, y, _ = events(0, 500, 0, 8)
    report = evaluate(
        task="classification", test=(y, cross_val_predict(LogisticRegression(), x, y))
    )
    line = report.metrics["accuracy"]
    assert (report.verdict, report.rows) == ("good fit", {"test": 500})
    assert (line.train, line.gap, report.to_dict()["metrics"]["accuracy"]["gap"]) == (None,) * 3
    assert line.baseline == am.baseline(am.accuracy_score, y, y)
    assert "gap" not in str(report) + report._repr_html_()


def test_a_rival_takes_the_place_of_the_constant():
    data = fitted(LinearRegression(), noise=0.5)
    y, p = data["test"].values()
    data["test"] |= {"mask": (mask := np.arange(500) > 9)}
    worse, better = np.where(mask, p / 2, np.nan), (p + y) / 2
    report = evaluate(**data, baseline=worse)
    assert report.metrics["r2"].baseline == pytest.approx(am.r2_score(y, worse, mask=mask))
    assert (report.verdict, list(report.rows)) == ("good fit", ["train", "test"])
    for rival in (p, better, {"y_pred": better}):
        assert evaluate(**data, baseline=rival).verdict == NO_BETTER


def test_a_poor_rival_excuses_nothing():
    y, p = np.random.default_rng(0).normal(size=(2, 500))
    assert evaluate(task="regression", test=(y, p), baseline=p + 9).verdict == NO_BETTER


def test_a_rival_may_give_another_kind_of_prediction():
    _, y, logits = events(0, 500, 0, 8)
    rival = {"y_proba": sigmoid(logits / 9)}
    report = evaluate(task="binary", test={"y_true": y, "logits": logits}, baseline=rival)
    assert report.metrics["brier"].baseline == pytest.approx(am.brier_score_loss(y, **rival))


def test_a_coin_for_each_patient_passes_only_if_clusters_are_ignored():
    patient, passed = np.arange(2000) // 50, Counter()
    for rng in map(np.random.default_rng, range(30)):
        y, p = rng.integers(2, size=(2, 40))[:, patient]
        for name, more in (("rows", {}), ("clusters", {"clusters": patient})):
            report = evaluate(test={"y_true": y, "y_pred": p, **more}, metrics=MACRO_F1)
            passed[name] += report.verdict not in (NO_BETTER, "inconclusive")
    assert passed["clusters"] <= 1 < 5 <= passed["rows"]


def test_clusters_widen_every_interval_of_a_report(lib):
    _, y, logits = events(0, 400, 0, 2)
    data = halves(y_true=y, logits=logits)
    patients = {"clusters": np.arange(200).repeat(9).astype(str)}
    copies = {
        split: {name: lib.array(x.repeat(9)) for name, x in rows.items()} | patients
        for split, rows in data.items()
    }
    once, often = (evaluate(metrics={"m": am.log_loss}, **x).metrics["m"] for x in (data, copies))
    for a, b in ((once.test, often.test), (once.gain, often.gain), (once.gap, often.gap)):
        assert b.standard_error == pytest.approx(a.standard_error, rel=0.2)


def test_a_sample_of_a_long_split_shows_its_faults():
    _, y, logits = events(0, 200_000, -1, 1.5)
    report = evaluate(metrics=am.log_loss, test={"y_true": y, "logits": logits + 1})
    assert report.verdict == "miscalibrated"


@pytest.mark.parametrize("options", [{"n_resamples": 5}, {"confidence": 0.999}])
def test_few_resamples_do_not_hide_a_gain(options):
    y = np.arange(40.0)
    assert evaluate(task="regression", test=(y, y), **options).verdict == "good fit"


def test_one_cluster_cannot_decide():
    y = np.arange(50.0)
    report = evaluate(task="regression", test={"y_true": y, "y_pred": y + 1, "clusters": y < 0})
    assert report.verdict == "inconclusive"
    assert "several clusters" in report.evidence[0]


def test_progress_runs_to_the_end_of_the_verdict(capsys):
    pytest.importorskip("tqdm")
    evaluate(**fitted(DecisionTreeClassifier(), probabilities=True), progress=True)
    assert "100%" in capsys.readouterr().err.split("\r")[-1]
