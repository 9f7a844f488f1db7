"""How often intervals cover the true value, and how often ``compare`` finds a difference in none.

python -m benchmarks.coverage [--runs 1000] [--only "auc|clusters"] [--cells] [--quick]
"""

import argparse
import re
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from typing import NamedTuple

import numpy as np

import arraymetrics as am

SIZES = (30, 100, 300, 1000)
OF_LABELS = {
    "accuracy": am.accuracy_score,
    "precision": am.precision_score,
    "recall": am.recall_score,
    "F1": am.f1_score,
    "MCC": am.matthews_corrcoef,
}
OF_SCORES = {
    "AUC": am.roc_auc_score,
    "average precision": am.average_precision_score,
    "log loss": am.log_loss,
}
OF_VALUES = {"MAE": am.mean_absolute_error, "R2": am.r2_score}
METRICS = OF_LABELS | OF_SCORES | OF_VALUES
CLUSTER_ROWS = 25


def classifiers(prevalence, separation, rng, rows, clustered):
    """Two equally good models. Each gives the true probability for its own normal score."""
    y = (rng.random(rows) < prevalence) * 1
    shared, own = rng.normal(size=rows), rng.normal(size=(2, rows))
    if clustered:  # Half of each model's noise is the same in all the rows of a cluster.
        shared = (2 * y - 1) * rng.normal(size=(2, rows // CLUSTER_ROWS)).repeat(CLUSTER_ROWS, 1)
    scores = (shared + own) / 2**0.5 + separation * (y - 0.5)
    return y, 1 / (1 + (1 / prevalence - 1) * np.exp(-separation * scores))


def regressors(noise, scale, rng, rows, clustered):
    draw = {
        "normal": rng.standard_normal,
        "Laplace": lambda shape: rng.laplace(size=shape) / 2**0.5,
        "log-normal": lambda shape: rng.lognormal(size=shape) * rng.choice([-0.37, 0.37], shape),
    }[noise]
    y, errors = rng.normal(size=rows), draw((2, rows))
    if clustered:
        errors = (errors + draw((2, rows // CLUSTER_ROWS)).repeat(CLUSTER_ROWS, 1)) / 2**0.5
    return y, y + scale * errors


POPULATIONS = {
    "even classes, 31% errors": partial(classifiers, 0.5, 1),
    "even classes, 3% errors": partial(classifiers, 0.5, 3.76),
    "even classes, 0.5% errors": partial(classifiers, 0.5, 5.15),
    "10% positives, AUC 0.86": partial(classifiers, 0.1, 1.5),
    "3% positives, AUC 0.98": partial(classifiers, 0.03, 3),
    "normal errors, R2 0.36": partial(regressors, "normal", 0.8),
    "normal errors, R2 0.96": partial(regressors, "normal", 0.2),
    "Laplace errors": partial(regressors, "Laplace", 0.5),
    "log-normal errors": partial(regressors, "log-normal", 0.5),
}
HEAVY_TAILS = "log-normal errors"


class Cell(NamedTuple):
    metric: str
    population: str
    rows: int
    clustered: bool = False

    def __str__(self):
        rows = f"{self.rows // CLUSTER_ROWS} clusters" if self.clustered else f"{self.rows} rows"
        return f"{self.metric}; {self.population}; {rows}"

    def sample(self, rng):
        y, predictions = POPULATIONS[self.population](rng, self.rows, self.clustered)
        return y, (predictions > 0.5) * 1 if self.metric in OF_LABELS else predictions


class Outcome(NamedTuple):
    covered: float
    covered_by_percentiles: float
    widening: float
    """The mean width, over that of the percentile interval."""
    rejected: float


def cells():
    for metric in METRICS:
        fitting = [
            n for n, x in POPULATIONS.items() if (x.func is regressors) == (metric in OF_VALUES)
        ]
        yield from (Cell(metric, name, rows) for name in fitting for rows in SIZES)
        yield from (Cell(metric, name, 1000, clustered=True) for name in fitting[:2])


@cache
def truth(metric, population, clustered):
    y, (first, _) = Cell(metric, population, 4_000_000, clustered).sample(np.random.default_rng(1))
    return METRICS[metric](y, first)


def simulate(runs, cell):
    """Samples on which the metric has no value, such as AUC without a positive, are drawn again."""
    warnings.simplefilter("ignore")
    rng, metric, found = np.random.default_rng(0), METRICS[cell.metric], []
    wanted = truth(cell.metric, cell.population, cell.clustered)
    clusters = np.arange(cell.rows) // CLUSTER_ROWS if cell.clustered else None
    while len(found) < runs:
        y, (a, b) = cell.sample(rng)
        if y.min() == y.max():
            continue
        options = {"clusters": clusters, "seed": len(found)}
        ours, plain = (
            am.bootstrap(metric, y, a, method=x, **options) for x in ("auto", "percentile")
        )
        covered = [x.low <= wanted <= x.high for x in (ours, plain)]
        widths = [np.nan_to_num(x.high - x.low) for x in (ours, plain)]
        found.append([*covered, *widths, am.compare(metric, y, a, b, **options).p_value < 0.05])
    covered, plainly, width, plain_width, rejected = np.mean(found, axis=0)
    return Outcome(covered, plainly, width / plain_width, rejected)


def summary(name, outcomes):
    covered, plainly, widening, rejected = np.transpose(outcomes)
    widest = f"{widening[plainly >= 0.92].max() - 1:.0%}" if (plainly >= 0.92).any() else ""
    shares = covered.mean(), covered.min(), plainly.mean(), plainly.min()
    entries = [
        name,
        str(len(outcomes)),
        *(f"{x:.1%}" for x in shares),
        widest,
        f"{rejected.max():.1%}",
    ]
    return f"| {' | '.join(entries)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="samples for each cell")
    parser.add_argument("--only", default="", help="a pattern that the cells' names must match")
    parser.add_argument("--cells", action="store_true", help="print each cell")
    parser.add_argument("--quick", action="store_true", help="only show that it runs")
    options = parser.parse_args()
    chosen = [x for x in cells() if re.search(options.only, str(x), re.IGNORECASE)]
    chosen, runs = (chosen[::40], 3) if options.quick else (chosen, options.runs)
    by_line = defaultdict(list)
    with ProcessPoolExecutor() as pool:
        for cell, outcome in zip(chosen, pool.map(partial(simulate, runs), chosen), strict=True):
            if options.cells:
                print(f"{cell!s:65}", *(f"{x:.3f}" for x in outcome), flush=True)
            line = "Heavy tails" if cell.population == HEAVY_TAILS else cell.metric
            by_line["40 clusters of 25 rows" if cell.clustered else line].append(outcome)
    print("| | Cells | Covered | At worst | Percentile | At worst | Wider by | False alarms |")
    print("|---" * 8 + "|")
    for name in sorted(by_line, key=lambda name: name not in METRICS):
        print(summary(name, by_line[name]))


if __name__ == "__main__":
    main()
