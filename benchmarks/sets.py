"""What sharing a pass saves, how cost grows with the rows, and what importing costs."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

import arraymetrics as am

from . import timing, workloads
from .timing import count, duration, times
from .workloads import BY_NAME, CORE, generate

REGRESSION = [
    am.mean_absolute_error,
    am.mean_squared_error,
    am.root_mean_squared_error,
    am.r2_score,
    am.max_error,
    am.mean_absolute_percentage_error,
]
MACRO_F1 = partial(am.f1_score, average="macro")
LABELS = [
    am.accuracy_score,
    am.balanced_accuracy_score,
    am.matthews_corrcoef,
    am.cohen_kappa_score,
    am.confusion_matrix,
    MACRO_F1,
    partial(am.precision_score, average="macro"),
    partial(am.recall_score, average="macro"),
]
RANKS = [am.roc_auc_score, am.average_precision_score]


def sets(options):
    row = timing.table(
        "Sets", "Set", "Rows", "One call", "Stream of 10", "Compared with", "Its time", "Cost"
    )
    for name, kind, argument, metrics, against, others in (
        ("six regression metrics", workloads.values, "y_pred", REGRESSION, "six calls", REGRESSION),
        ("eight label metrics", workloads.classes, "y_pred", LABELS, "macro F1", [MACRO_F1]),
        ("AUC and average precision", workloads.probability, "y_score", RANKS, "AUC", RANKS[:1]),
    ):
        for rows in options.rows or ([10**3] if options.quick else [10**4, 10**6, 10**7]):
            seconds = _time_set(metrics, kind, argument, others, rows)
            ours, stream, theirs = map(duration, seconds.values())
            row(
                name,
                count(rows),
                ours,
                stream,
                against,
                theirs,
                times(seconds["set"] / seconds["others"]),
            )


def _time_set(metrics, kind, argument, others, rows):
    y, p = generate(kind, rows)
    once = am.MetricSet(metrics)
    streamed = am.MetricSet(metrics, num_classes=10 if kind is workloads.classes else None)

    def stream():
        state = None
        for start in range(0, rows, rows // 10):
            batch = slice(start, start + rows // 10)
            state = streamed.update(state, y[batch], **{argument: p[batch]})
        return streamed.compute(state)

    seconds, values = timing.race(
        {
            "set": lambda: once(y, **{argument: p}),
            "stream": stream,
            "others": lambda: [f(y, p) for f in others],
        }
    )
    assert timing.agree(tuple(values["set"].values()), tuple(values["stream"].values()), 1e-6)
    return seconds


def growth(options):
    small, large = (10**4, 10**5) if options.quick else (10**7, 10**8)
    headings = (
        f"{what} at {count(rows)}" for what in ("Time", "Extra memory") for rows in (small, large)
    )
    row = timing.table("Growth", "Metric", *headings)
    for workload in map(BY_NAME.get, CORE):
        seconds, peaks = [], []
        for rows in (small, large):
            call = partial(workload.function, *generate(workload.kind, rows), **workload.options)
            seconds.append(duration(timing.race({"ours": call})[0]["ours"]))
            tracemalloc.start()
            call()
            peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
            tracemalloc.stop()
        row(workload.name, *seconds, *peaks)
    generate.cache_clear()


def imports(options):
    script = (
        "import time, numpy, array_api_compat; start = time.perf_counter(); import arraymetrics; "
        "print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as cache:  # With bytecode, as an installed package has.
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        command = [sys.executable, "-c", script]
        runs = [float(subprocess.check_output(command, env=env)) for _ in range(7)]
    print(f"\n`import arraymetrics` adds {duration(min(runs))} to NumPy and array-api-compat.")
