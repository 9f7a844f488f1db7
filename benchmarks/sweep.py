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
from .timing import ENGINES, count, duration, mean_ratio, on_each_engine, times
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
        ours = (*ENGINES, "eager JAX", "jitted JAX", "read")
        return {name: x for name, x in self.seconds.items() if name not in ours}

    @property
    def fastest(self):
        return min(self.peers, key=self.peers.get, default=None)

    def over(self, peer, engine="NumPy"):
        has_both = peer in self.seconds and engine in self.seconds
        return self.seconds[peer] / self.seconds[engine] if has_both else None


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


def measure(workload, rows, engines, form=_AS_IT_IS, *, with_jax=False):
    y, p, *upper = generate(workload.kind, rows, **form.shape)
    y, p, extra = form.change(y, p) if form.change else (y, p, {})
    if upper:  # Only an interval takes a third array.
        extra["upper"] = upper[0]
    options = workload.options
    if workload.metric == "metric_at_thresholds":
        options = {"metric_func": am.f1_score}
    function = partial(workload.function, **options)
    rivals = on_each_engine(partial(function, y, p, **extra), engines)
    rivals["read"] = read((y, p, *extra.values()))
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
    headings = ("Metric", "Rows", *ENGINES, "Read", "Fastest peer", "Its time")
    ratios = [f"{engine}'s ratio" for engine in ENGINES]
    row, done = timing.table(title, *headings, *ratios, "NumPy to scikit-learn", *more), []
    for cell in cells:
        done.append(cell)
        shown = {name: duration(x) for name, x in cell.seconds.items()}
        ratios = [*(cell.over(cell.fastest, x) for x in ENGINES), cell.over("scikit-learn")]
        row(
            cell.name,
            count(cell.rows) if cell.rows else "",
            *(shown.get(x, "") for x in (*ENGINES, "read")),
            cell.fastest or "",
            shown.get(cell.fastest, ""),
            *(times(x) if x else "" for x in ratios),
            *(shown.get(x, "") for x in more),
        )
    print(f"\n{summary(done)}")
    return done


def summary(cells):
    def mean(peer_of, engine):
        ratios = [x for cell in cells if (x := cell.over(peer_of(cell), engine))]
        return f"{mean_ratio(ratios)} over {len(ratios)} cells" if ratios else "none"

    return " ".join(
        f"{engine}, geometric means: to the fastest peer {mean(lambda x: x.fastest, engine)}; to "
        f"scikit-learn {mean(lambda _: 'scikit-learn', engine)}."
        for engine in ENGINES
        if cells and engine in cells[0].seconds
    )


def core(options):
    sizes = options.rows or ([10**3] if options.quick else [10**3, 10**5, 10**7])
    return table(
        "Seven common metrics",
        (measure(BY_NAME[n], rows, options.engines) for rows in sizes for n in CORE),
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
                    yield measure(workload, rows, options.engines, with_jax=not options.no_jax)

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
                        yield measure(
                            workload, rows, options.engines, form, with_jax=not options.no_jax
                        )

    return table("Other forms of input", cells(), *_jax_columns(options))


def worst(cells, engines, most=10):
    for engine in engines:
        timed = (cell for cell in cells if cell.fastest)
        ranked = sorted(timed, key=lambda cell: cell.over(cell.fastest, engine))
        table(f"The worst cells of {engine}", ranked[:most])
    print(f"\nAll cells. {summary(cells)}")


def save(cells, path):
    with open(path, "w") as file:
        json.dump([cell._asdict() for cell in cells], file)
    print(f"wrote {path}", file=sys.stderr)
