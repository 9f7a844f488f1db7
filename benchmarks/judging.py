"""Times the judging tools beside their peers: ``python -m benchmarks.judging``.

SciPy's bootstrap is timed on fewer resamples, and scaled.
"""

import argparse
import warnings
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
import polars
import polars_ds
import rapidstats
import scipy.stats
import sklearn.metrics as sk
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import train_test_split

import arraymetrics as am

from . import timing


class Rival(NamedTuple):
    call: Any
    scale: float = 1
    """How many times more work the whole task is. Fewer resamples also agree less closely."""


class Contest(NamedTuple):
    name: str
    ours: Any
    peers: dict[str, Rival]
    tolerance: float = 1e-6
    target: float | None = None


def data(rows):
    rng = np.random.default_rng(0)
    y, values = rng.integers(0, 2, rows), rng.normal(0, 2, rows)
    scores = 1 / (1 + np.exp(0.5 - rng.normal(y)))
    return y, scores, (scores > 0.5) * 1, values, values + rng.normal(size=rows)


def scipy_bootstrap(function, arrays, resamples, share):
    """SciPy on one in ``share`` of the resamples."""
    fewer = max(resamples // share, 2)
    options = {"n_resamples": fewer, "batch": 10, "rng": 0, "paired": True, "method": "percentile"}

    def call():
        return tuple(scipy.stats.bootstrap(arrays, function, **options).confidence_interval)

    return Rival(call, resamples / fewer)


def intervals(rows, resamples):
    y, scores, labels, values, predicted = data(rows)
    rapid = rapidstats.Bootstrap(iterations=resamples, seed=0)
    noise = 10 / (rows * resamples) ** 0.5  # Of an end of an interval, with room to spare.

    def bootstrap(name, metric, arrays, theirs, terms=None, target=None):
        """If the metric is the mean of ``terms``, SciPy gets those and a vectorised statistic."""
        if terms is None:
            by_scipy = scipy_bootstrap(getattr(sk, metric.__name__), arrays, resamples, 100)
        else:
            by_scipy = scipy_bootstrap(np.mean, (terms,), resamples, 10)
        return Contest(
            f"bootstrap, {name}",
            lambda: am.bootstrap(metric, *arrays, n_resamples=resamples)[1:3],
            {"rapidstats": Rival(lambda: theirs(*arrays)[::2]), "SciPy": by_scipy},
            noise,
            target if (rows, resamples) == (10**5, 1000) else None,
        )

    def cell(field):
        return lambda *arrays: getattr(rapid.confusion_matrix(*arrays), field)

    hard, real, squares = (y, labels), (values, predicted), (values - predicted) ** 2
    yield bootstrap("AUC", am.roc_auc_score, (y, scores), rapid.roc_auc, target=8)
    yield bootstrap("accuracy", am.accuracy_score, hard, cell("acc"), y == labels, target=50)
    yield bootstrap("F1", am.f1_score, hard, cell("fbeta"), target=50)
    yield bootstrap("MCC", am.matthews_corrcoef, hard, cell("mcc"), target=50)
    yield bootstrap("MSE", am.mean_squared_error, real, rapid.mean_squared_error, squares, target=1)
    yield bootstrap("R2", am.r2_score, real, rapid.r2)

    def difference(y, a, b):
        return sk.roc_auc_score(y, a) - sk.roc_auc_score(y, b)

    other = scores + 0.1 * values
    yield Contest(
        "compare, AUC",
        lambda: am.compare(am.roc_auc_score, y, scores, other, n_resamples=resamples)[1:3],
        {"SciPy": scipy_bootstrap(difference, (y, scores, other), resamples, 100)},
        noise,
    )
    for task, split in (("regression", real), ("classification", {"y_true": y, "y_proba": scores})):
        ours = partial(am.evaluate, task=task, train=split, test=split, n_resamples=resamples)
        yield Contest(f"evaluate, {task}", ours, {})


def slices(rows):
    y, scores, *_ = data(rows)
    groups = np.random.default_rng(1).integers(0, min(1000, rows // 100), rows)
    metrics = am.MetricSet([am.roc_auc_score])
    for kind, keys in (("integer", groups), ("text", groups.astype(str))):
        frame = polars.DataFrame({"y": y, "score": scores, "key": keys})
        frame = frame.with_columns(polars.col("y").cast(polars.UInt32))

        def theirs(frame=frame):
            areas = frame.group_by("key").agg(polars_ds.query_roc_auc("y", "score").alias("auc"))
            return areas.sort("key")["auc"].to_numpy()

        def ours(frame=frame):
            return metrics(frame["y"], y_score=frame["score"], groups=frame["key"])["roc_auc_score"]

        name, target = f"AUC by {groups.max() + 1:,} {kind} keys", 5 if rows == 10**6 else None
        yield Contest(name, ours, {"polars-ds": Rival(theirs)}, target=target)


def tools(rows):
    y, scores, _, values, predicted = data(rows)
    features = np.zeros((rows, 1))
    for name, metric, dummy, train, test in [
        ("accuracy", am.accuracy_score, DummyClassifier(), y, y[::-1]),
        ("R2", am.r2_score, DummyRegressor(), predicted, values),
    ]:
        theirs = Rival(lambda d=dummy, a=train, b=test: d.fit(features, a).score(features, b))
        ours = partial(am.baseline, metric, train, test)
        yield Contest(f"baseline, {name}", ours, {"scikit-learn": theirs})

    def best_f1():
        precision, recall, _ = sk.precision_recall_curve(y, scores)
        return np.nanmax(2 * precision * recall / (precision + recall))

    def ours():
        return am.best_threshold(y, scores).value

    yield Contest("best_threshold, F1", ours, {"scikit-learn curve": Rival(best_f1)})

    def two_splits():
        rest, test = train_test_split(np.arange(rows), test_size=0.2, stratify=y, random_state=0)
        parts = *train_test_split(rest, test_size=0.25, stratify=y[rest], random_state=0), test
        return tuple(y[part].mean() for part in parts)

    def one_split():
        return tuple(y[part].mean() for part in am.split(rows, stratify=y))

    yield Contest("split, stratified", one_split, {"scikit-learn": Rival(two_splits)}, 10 / rows)
    models = predicted + np.random.default_rng(1).normal(size=(20, rows))

    def plain():
        return np.mean((models.mean(0) - values) ** 2), models.var(0).mean()

    def decomposed():
        result = am.bias_variance(values, models)
        return result.bias_squared, result.variance

    yield Contest("bias_variance, 20 models", decomposed, {"plain NumPy": Rival(plain)})


def penalties(rows):
    host = list(np.random.default_rng(0).normal(size=(10, rows // 10)).astype(np.float32))
    plain = Rival(lambda: sum(np.abs(w).sum() for w in host))
    yield Contest("l1_penalty, NumPy", partial(am.l1_penalty, host), {"plain NumPy": plain}, 1e-5)
    params, radius = jax.device_put(host), rows / 10

    def jitted(function):
        compiled = jax.jit(function)
        return lambda: jax.block_until_ready(compiled(params))

    l1, l2 = partial(optax.tree.norm, ord=1), partial(optax.tree.norm, squared=True)
    for ours, theirs in [
        (am.l1_penalty, l1),
        (am.l2_penalty, l2),
        (am.elastic_net_penalty, lambda tree: (l1(tree) + l2(tree)) / 2),
    ]:
        peers = {"Optax": Rival(jitted(jax.value_and_grad(theirs)))}
        name = f"{ours.__name__} and gradient, jit"
        yield Contest(name, jitted(jax.value_and_grad(ours)), peers, 1e-4)
    theirs = jitted(partial(optax.projections.projection_l1_ball, scale=radius))
    ours = jitted(partial(am.project_l1_ball, radius=radius))
    yield Contest("project_l1_ball, jit", ours, {"Optax": Rival(theirs)}, 1e-4)


def run(contest, rows, row, quick):
    calls = {"ours": contest.ours} | {name: peer.call for name, peer in contest.peers.items()}
    best, values = timing.race(calls, rounds=1 if quick else 5)
    seconds = {name: best[name] * peer.scale for name, peer in contest.peers.items()}
    for name, peer in contest.peers.items():
        if not timing.agree(values["ours"], values[name], contest.tolerance * peer.scale**0.5):
            raise SystemExit(f"{contest.name}: {values['ours']}, but {name} gives {values[name]}")
    peers = [
        f"{name} {timing.duration(x)}{'' if contest.peers[name].scale == 1 else ' (scaled)'}"
        for name, x in seconds.items()
    ]
    ratio = timing.times(min(seconds.values()) / best["ours"]) if seconds else ""
    target = f"{contest.target}x" if contest.target else ""
    ours = timing.duration(best["ours"])
    row(contest.name, timing.count(rows), ours, ", ".join(peers), ratio, target)


def interval_costs(rows, quick):
    """What an interval costs, in calls of its metric."""
    row = timing.table("Intervals", "metric", "rows", "dtype", "one call", "interval", "calls")
    y, scores, _, values, predicted = data(rows)
    for dtype in ("float32", "float64"):
        real, ranked = (values.astype(dtype), predicted.astype(dtype)), (y, scores.astype(dtype))
        for metric, arrays in [
            (am.mean_squared_error, real),
            (am.r2_score, real),
            (am.roc_auc_score, ranked),
        ]:
            calls = {"one": partial(metric, *arrays), "all": partial(am.bootstrap, metric, *arrays)}
            best, _ = timing.race(calls, rounds=1 if quick else 5)
            times, ratio = map(timing.duration, best.values()), f"{best['all'] / best['one']:.0f}"
            row(metric.__name__, timing.count(rows), dtype, *times, ratio)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small inputs only, as a check")
    parser.add_argument("--only", default="", help="only the rows whose name has this text")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    resampled = partial(intervals, resamples=100 if options.quick else 1000)
    row = timing.table("Judging", "task", "rows", "ours", "peers", "ratio to the faster", "target")
    for suite, large in ((resampled, 10**5), (slices, 10**6), (tools, 10**6), (penalties, 10**6)):
        for rows in (1000,) if options.quick else (1000, large):
            for contest in suite(rows):
                if options.only in contest.name:
                    run(contest, rows, row, options.quick)
    if options.only in "interval":
        interval_costs(1000 if options.quick else 10**6, options.quick)


if __name__ == "__main__":
    main()
