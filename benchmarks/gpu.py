"""Times CuPy and JAX input on a GPU beside other libraries, and prints Markdown.

A peer that is not installed is left out, and named. With --quick, NumPy takes CuPy's place and
everything runs on the CPU at a tiny size, which shows only that it runs.
"""

import argparse
import os
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

import arraymetrics as am

if __package__:
    from . import timing
else:  # Run as a script, which puts this folder on the path.
    import timing

CLASSES = 10
VOCABULARY = 1000
OURS, JAX, TORCH = "arraymetrics", "arraymetrics, JAX", "arraymetrics, torch"
PLAIN = "plain expression"
SIX = [
    am.mean_absolute_error,
    am.mean_squared_error,
    am.root_mean_squared_error,
    am.mean_absolute_percentage_error,
    am.max_error,
    am.r2_score,
]


class Workload(NamedTuple):
    data: str
    function: Callable
    plain: Callable
    """Given ``xp``, the truth and the predictions."""
    torchmetrics: Callable
    """Given ``torchmetrics.functional``, the truth and the predictions."""
    namesake: Callable | None
    """Given the ``metrics`` module of scikit-learn or cuML, the truth and the predictions."""
    target: str | None


def plain_matrix(xp, y, p):
    return xp.bincount(y * CLASSES + p, minlength=CLASSES**2).reshape(CLASSES, CLASSES)


def plain_f1(xp, y, p):
    matrix = plain_matrix(xp, y, p)
    return (2 * matrix.diagonal() / (matrix.sum(0) + matrix.sum(1))).mean()


def plain_auc(xp, y, score):
    """It ignores ties, so does less than the others."""
    ordered = y[score.argsort()]
    positives = ordered.sum()
    return (xp.cumsum(1 - ordered) * ordered).sum() / (positives * (len(y) - positives))


def plain_cross_entropy(xp, y, z):
    z = z - z.max(1, keepdims=True)
    return (xp.log(xp.exp(z).sum(1)) - z[xp.arange(len(y)), y]).mean()


def torch_log_loss(tm, y, p):
    """torchmetrics has none."""
    return import_module("torch").nn.functional.binary_cross_entropy(p, y.float())


UNCHECKED = {"validate_args": False}
WORKLOADS = {
    "MSE": Workload(
        "values",
        am.mean_squared_error,
        lambda xp, y, p: ((y - p) ** 2).mean(),
        lambda tm, y, p: tm.mean_squared_error(p, y),
        lambda m, y, p: m.mean_squared_error(y, p),
        "pass",
    ),
    "R2": Workload(
        "values",
        am.r2_score,
        lambda xp, y, p: 1 - ((y - p) ** 2).sum() / ((y - y.mean()) ** 2).sum(),
        lambda tm, y, p: tm.r2_score(p, y),
        lambda m, y, p: m.r2_score(y, p),
        "pass",
    ),
    "accuracy": Workload(
        "labels",
        am.accuracy_score,
        lambda xp, y, p: (y == p).mean(),
        lambda tm, y, p: tm.classification.multiclass_accuracy(p, y, CLASSES, "micro", **UNCHECKED),
        lambda m, y, p: m.accuracy_score(y, p),
        "pass",
    ),
    "macro F1": Workload(
        "labels",
        partial(am.f1_score, average="macro"),
        plain_f1,
        lambda tm, y, p: tm.classification.multiclass_f1_score(p, y, CLASSES, **UNCHECKED),
        lambda m, y, p: m.f1_score(y, p, average="macro"),
        "pass",
    ),
    "confusion matrix": Workload(
        "labels",
        am.confusion_matrix,
        plain_matrix,
        lambda tm, y, p: tm.classification.multiclass_confusion_matrix(p, y, CLASSES, **UNCHECKED),
        lambda m, y, p: m.confusion_matrix(y, p),
        "pass",
    ),
    "log loss": Workload(
        "probabilities",
        am.log_loss,
        lambda xp, y, p: -xp.log(xp.where(y == 1, p, 1 - p)).mean(),
        torch_log_loss,
        lambda m, y, p: m.log_loss(y, p),
        "pass",
    ),
    f"log loss of {VOCABULARY} logits": Workload(
        "logits",
        lambda y, z: am.log_loss(y, logits=z),
        plain_cross_entropy,
        lambda tm, y, z: tm.text.perplexity(z[None], y[None]).log(),
        None,
        None,
    ),
    "ROC AUC": Workload(
        "probabilities",
        am.roc_auc_score,
        plain_auc,
        lambda tm, y, p: tm.classification.binary_auroc(p, y, **UNCHECKED),
        lambda m, y, p: m.roc_auc_score(y, p),
        "sort",
    ),
}


def host_data(kind, rows):
    """Floats are float32 and labels int64. There are as many logits in all as other rows."""
    rng = np.random.default_rng(0)
    if kind == "values":
        y = rng.standard_normal(rows, np.float32) + 10
        return y, y + rng.standard_normal(rows, np.float32) / 2
    if kind == "labels":
        y = rng.integers(0, CLASSES, rows)
        return y, np.where(rng.random(rows, np.float32) < 0.7, y, rng.integers(0, CLASSES, rows))
    if kind == "probabilities":
        p = rng.random(rows, np.float32) * 0.98 + 0.01
        return (rng.random(rows, np.float32) < p).astype(np.int64), p
    rows = max(rows // VOCABULARY, 2)
    return rng.integers(0, VOCABULARY, rows), rng.standard_normal((rows, VOCABULARY), np.float32)


def uses_the_gpu(peer):
    if peer == "jax":
        return import_module("jax").default_backend() != "cpu"
    return peer != "torchmetrics" or import_module("torch").cuda.is_available()


class Bench:
    """The libraries that are there, and a clock that waits for the device."""

    def __init__(self, quick):
        self.quick, self.xp = quick, np if quick else import_module("cupy")
        names = ["jax", "torchmetrics", "sklearn", *([] if quick else ["cuml"])]
        self.peers = {name for name in names if find_spec(name) and (quick or uses_the_gpu(name))}
        self.missing = [name for name in names if name not in self.peers]

    def machine(self):
        if self.quick:
            return "the CPU, with NumPy in place of CuPy. These times mean nothing"
        card = self.xp.cuda.runtime.getDeviceProperties(self.xp.cuda.Device().id)["name"].decode()
        return f"{card}, CuPy {self.xp.__version__}"

    def seconds(self, calls):
        """The best time of each named call, until the device has finished its work."""
        return timing.race({name: partial(self._finish, call) for name, call in calls.items()})[0]

    def _finish(self, call):
        call()
        if not self.quick:
            self.xp.cuda.Device().synchronize()  # For the streams of every library.

    def rivals(self, workload, host):
        """Each library's name and call, on arrays of its own that are already on the device."""
        y, p = map(self.xp.asarray, host)
        yield OURS, partial(workload.function, y, p)
        yield PLAIN, partial(workload.plain, self.xp, y, p)
        if "jax" in self.peers:
            import jax

            # Only a trace is told the classes, since it cannot find them.
            declared = {"num_classes": CLASSES} if workload.data == "labels" else {}
            compiled, arrays = jax.jit(partial(workload.function, **declared)), jax.device_put(host)
            yield JAX, lambda: jax.block_until_ready(compiled(*arrays))
        if "torchmetrics" in self.peers:
            import torch
            import torchmetrics.functional as tm

            tensors = [torch.as_tensor(x, device="cpu" if self.quick else "cuda") for x in host]
            yield TORCH, partial(workload.function, *tensors)
            yield "torchmetrics", partial(workload.torchmetrics, tm, *tensors)
        if workload.namesake and "sklearn" in self.peers:
            import sklearn.metrics

            sklearn.set_config(array_api_dispatch=True)
            yield "scikit-learn", partial(workload.namesake, sklearn.metrics, y, p)
        if workload.namesake and "cuml" in self.peers:
            import cuml.metrics

            yield "cuML", partial(workload.namesake, cuml.metrics, y, p)

    def race(self, workload, host):
        """The time of each rival that runs, and notes on those that fail or disagree."""
        calls, notes, expected = {}, [], None
        for name, call in self.rivals(workload, host):
            try:
                value = on_the_host(call())
            except Exception as error:
                if name in (OURS, JAX, TORCH) or self.quick:
                    raise
                notes.append(f"{name} raises {type(error).__name__}")
                continue
            expected = value if name == OURS else expected
            if not np.allclose(value, expected, rtol=5e-3):  # Several peers add up in float32.
                if self.quick:
                    raise AssertionError(f"{name} gives {value}, not {expected}")
                notes.append(f"{name} gives another value")
            calls[name] = call
        return self.seconds(calls), notes


def on_the_host(value):
    return np.asarray(value.tolist() if hasattr(value, "tolist") else value, float)


def one_shot(bench, rows, targets):
    source = bench.xp.ones(2 * rows, np.float32)
    copy = partial(bench.xp.copyto, bench.xp.empty_like(source), source)
    bandwidth = 2 * source.nbytes / bench.seconds({"copy": copy})["copy"]
    print(f"\nA device-to-device copy reads and writes {bandwidth / 1e9:,.0f} GB/s in all.")
    names = [OURS, JAX, TORCH, PLAIN, "torchmetrics", "scikit-learn", "cuML"]
    row = timing.table(f"One call on {rows:,} rows", "Metric", *names, "Notes")
    for title, workload in WORKLOADS.items():
        host = host_data(workload.data, rows)
        times, notes = bench.race(workload, host)
        cells = (timing.duration(times[name]) if name in times else "" for name in names)
        row(title, *cells, "; ".join(notes))
        if workload.target == "pass":
            share = sum(x.nbytes for x in host) / times[OURS] / bandwidth
            targets.append((f"{title}: share of the copy's bandwidth", share, ">=", 0.7))
        if workload.target:
            peers = (t for name, t in times.items() if name not in (OURS, JAX, TORCH))
            lead = min(peers) / times[OURS]
            targets.append((f"{title}: times as fast as the fastest peer", lead, ">=", 2))


def sets(bench, rows, targets):
    y, p = map(bench.xp.asarray, host_data("values", rows))
    functions = {"six": SIX, "one": [am.mean_squared_error]}
    calls = {name: partial(am.MetricSet(some), y, p) for name, some in functions.items()}
    six, one = bench.seconds(calls).values()
    targets.append(("Six regression metrics: cost over that of MSE", six / one, "<=", 1.3))


def epoch(metrics, count, y, p):
    state = None
    for _ in range(count):
        state = metrics.update(state, y, p)


def updates(bench, targets):
    rows, count = 10_000, 3 if bench.quick else 1000
    streams = {
        "MSE": (am.MetricSet([am.mean_squared_error]), "values"),
        "six regression metrics": (am.MetricSet(SIX), "values"),
        "macro F1": (am.MetricSet([WORKLOADS["macro F1"].function], num_classes=CLASSES), "labels"),
    }
    for title, (metrics, kind) in streams.items():
        y, p = map(bench.xp.asarray, host_data(kind, rows))
        each = bench.seconds({title: partial(epoch, metrics, count, y, p)})[title] / count * 1e6
        targets.append((f"Update of {title} with {rows:,} rows, in µs", each, "<=", 50))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="on the CPU, to see that it all runs")
    parser.add_argument("--rows", type=lambda text: int(float(text)), help="1e8 by default")
    options = parser.parse_args()
    os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn needs it to take CuPy arrays.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if options.quick:
        os.environ["JAX_PLATFORMS"], timing.BURST = "cpu", 0
    warnings.simplefilter("ignore")

    bench, targets = Bench(options.quick), []
    rows = options.rows or (5000 if options.quick else 10**8)
    print(f"On {bench.machine()}.")
    if bench.missing:
        print(f"Not installed, or not for this device: {', '.join(bench.missing)}.")
    one_shot(bench, rows, targets)
    sets(bench, rows, targets)
    updates(bench, targets)
    row = timing.table("Targets", "Measure", "Value", "Target", "Met")
    for title, value, relation, bound in targets:
        met = value >= bound if relation == ">=" else value <= bound
        verdict = "" if options.quick else "yes" if met else "no"
        row(title, f"{value:.3g}", f"{relation} {bound}", verdict)


if __name__ == "__main__":
    main()
