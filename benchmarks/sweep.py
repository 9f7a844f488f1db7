"""Every metric beside its fastest peer and a plain read of its bytes, on NumPy and on JAX."""

import json
import sys
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

import arraymetrics as am
from arraymetrics.backends import NUMPY
from arraymetrics.core.metric import declaration_of

from . import timing
from .peers import peers
from .timing import count, duration, mean_ratio, times
from .workloads import BY_NAME, CORE, FORMS, WIDTHS, WORKLOADS, Form, classes, generate

MOST_ELEMENTS = 2 * 10**7
_AS_IT_IS = Form("", ())
# scikit-learn loops in Python over the rows of these, or over thresholds. It is timed on so many.
_SCALED = {
    "label_ranking_loss": 10**4,
    "label_ranking_average_precision_score": 10**3,
    "dcg_score": 10**4,
    "ndcg_score": 10**4,
    "metric_at_thresholds": 10**2,
}


class Cell(NamedTuple):
    name: str
    rows: int
    seconds: dict

    @property
    def peers(self):
        ours = ("NumPy", "eager JAX", "jitted JAX", "read")
        return {name: x for name, x in self.seconds.items() if name not in ours}

    @property
    def fastest(self):
        return min(self.peers, key=self.peers.get, default=None)

    def over(self, peer):
        return self.seconds[peer] / self.seconds["NumPy"] if peer in self.seconds else None


def read(arrays):
    """The maximum of the bytes, on the same threads: about the least that reading them can cost."""
    words = [np.asarray(x).ravel("K") for x in arrays]
    words = [(x.astype(str) if x.dtype.hasobject else x).view(np.uint8) for x in words]
    blocks = [x[start : start + 2**21] for x in words for start in range(0, len(x), 2**21)]
    return lambda: (
        NUMPY.map(np.ndarray.max, blocks) if len(blocks) > 2 else [x.max() for x in blocks]
    )


def _on_jax(workload, function, y, p, extra):
    counted = {"num_classes": int(y.max()) + 1} if workload.kind is classes else {}
    y, p, extra = jax.tree.map(jax.numpy.asarray, (y, p, extra))
    calls = {"eager JAX": lambda: jax.block_until_ready(function(y, p, **extra))}
    if workload.metric == "auc" or (
        workload.metric != "metric_at_thresholds"
        and declaration_of(function).metric.result in ("fixed", "per row")
    ):
        jitted = jax.jit(partial(function, **counted))
        calls["jitted JAX"] = lambda: jax.block_until_ready(jitted(y, p, **extra))
    return calls


def measure(workload, rows, form=_AS_IT_IS, *, with_jax=False):
    y, p, *upper = generate(workload.kind, rows, **form.shape)
    y, p, extra = form.change(y, p) if form.change else (y, p, {})
    if upper:  # Only an interval takes a third array.
        extra["upper"] = upper[0]
    options = workload.options
    if workload.metric == "metric_at_thresholds":
        options = {"metric_func": am.f1_score}
    function = partial(workload.function, **options)
    rivals = {"NumPy": partial(function, y, p, **extra), "read": read((y, p, *extra.values()))}
    share = min(_SCALED.get(workload.metric, rows) / rows, 1)
    head = (y, p) if share == 1 else (y[: round(share * rows)], p[: round(share * rows)])
    others = peers(workload, *head, extra)
    rivals |= others
    if with_jax and isinstance(y, np.ndarray) and y.dtype.kind != "U":
        rivals |= _on_jax(workload, function, y, p, extra)
    seconds, values = timing.race(rivals)
    for name in rivals.keys() - {"NumPy", "read"}:
        ours = function(*head, **extra) if name in others else values["NumPy"]
        seconds[name] /= share if name in others else 1
        if name in others and "float16" in form.name and not timing.agree(ours, values[name], 1e-5):
            del seconds[name]  # It has computed in 16 bits.
        elif not timing.agree(ours, values[name]):
            raise AssertionError(f"{workload.name}: {ours} but {name} {values[name]}")
    return Cell(", ".join(filter(None, (workload.name, form.name))), rows, seconds)


def table(title, cells, *more):
    """Prints each cell as it is measured, and then the means."""
    headings = ("Metric", "Rows", "Ours", "Read", "Fastest peer", "Its time", "Ratio")
    row, done = timing.table(title, *headings, "To scikit-learn", *more), []
    for cell in cells:
        done.append(cell)
        ours, read, theirs, *others = (
            duration(cell.seconds[x]) if x in cell.seconds else ""
            for x in ("NumPy", "read", cell.fastest, *more)
        )
        ratios = (times(x) if x else "" for x in map(cell.over, (cell.fastest, "scikit-learn")))
        rows = count(cell.rows) if cell.rows else ""
        row(cell.name, rows, ours, read, cell.fastest or "", theirs, *ratios, *others)
    print(f"\n{summary(done)}")
    return done


def summary(cells):
    fastest = [cell.over(cell.fastest) for cell in cells if cell.fastest]
    scikit = [cell.over("scikit-learn") for cell in cells if "scikit-learn" in cell.seconds]
    return (
        f"Geometric means: {mean_ratio(fastest or [1])} the fastest peer over {len(fastest)} "
        f"cells, {mean_ratio(scikit or [1])} scikit-learn over {len(scikit)}."
    )


def core(options):
    sizes = options.rows or ([10**3] if options.quick else [10**3, 10**5, 10**7])
    return table(
        "Seven common metrics", (measure(BY_NAME[n], rows) for rows in sizes for n in CORE)
    )


def _sizes(options, *more):
    usual = [10**2] if options.quick else sorted([10**2, 10**4, 10**6, 10**7, *more])
    return options.rows or usual


def _jax_columns(options):
    return () if options.no_jax else ("eager JAX", "jitted JAX")


def catalogue(options):
    def cells():
        for rows in _sizes(options, 10**3):
            for workload in WORKLOADS:
                if (
                    options.only in workload.name
                    and rows * WIDTHS.get(workload.kind, 1) <= MOST_ELEMENTS
                ):
                    yield measure(workload, rows, with_jax=not options.no_jax)

    return table("Every metric", cells(), *_jax_columns(options))


def forms(options):
    def cells():
        for elements in _sizes(options):
            for form in FORMS:
                for workload in map(BY_NAME.get, form.workloads):
                    rows = elements // (form.width * WIDTHS.get(workload.kind, 1))
                    # Every class must occur for scikit-learn, and Python objects are slow to make.
                    possible = rows >= max(form.shape.get("count", 0), 10)
                    heavy = elements > 10**6 and ("string" in form.name or form.name == "lists")
                    if possible and not heavy and options.only in f"{workload.name}, {form.name}":
                        yield measure(workload, rows, form, with_jax=not options.no_jax)

    return table("Other forms of input", cells(), *_jax_columns(options))


def worst(cells, most=15):
    """The cells furthest from their target: 2x from a million rows up, and 1x below."""
    ranked = sorted(
        (cell for cell in cells if cell.fastest),
        key=lambda cell: cell.over(cell.fastest) / (2 if cell.rows >= 10**6 else 1),
    )
    table("The worst cells", ranked[:most])
    print(f"\nAll cells. {summary(cells)}")


def save(cells, path):
    with open(path, "w") as file:
        json.dump([cell._asdict() for cell in cells], file)
    print(f"wrote {path}", file=sys.stderr)
