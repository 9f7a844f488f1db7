"""Random options, dtypes, sizes and routes, against scikit-learn in float64.

Sizes lie on both sides of each one at which some backend changes its way of working.
"""

import warnings
from functools import partial

import numpy as np
import pytest
import sklearn.metrics

import arraymetrics as am

from . import data as d
from .backends import assert_close
from .routes import routes

ELEMENTS = [256, 1024, 2048, 4096, 8192, 2**15, 2**16, 2**17, 2**18]
CLASSES = [3, 4, 5, 16, 17, 32, 33, 256, 257]
OUTPUTS = [2, 3, 32, 33, 63, 64]

MEANS = ["micro", "macro", "weighted", None]
EACH_OUTPUT = ["uniform_average", "raw_values"]
RATIO = {"average": MEANS, "zero_division": [0, 1]}


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def values(rng, elements):
    shape = pick(rng, [(), (), (pick(rng, OUTPUTS),)])
    return *d.values(rng, max(elements // np.prod(shape, dtype=int), 8), shape), None


def amounts(rng, elements):
    return *d.amounts(rng, elements), None


def two_classes(rng, elements):
    return *d.binary(rng, elements), None


def classes(rng, elements):
    count = pick(rng, [x for x in CLASSES if 2 * x < elements])
    return *d.multiclass(rng, elements, count), count


def labels(rng, elements):
    y = rng.integers(0, 2, (max(elements // (width := pick(rng, OUTPUTS)), 8), width))
    return y, y ^ (rng.random(y.shape) < 0.1), None


def probability(rng, elements):
    y, p = d.probability(rng, elements)
    return y, (p.round(2) if rng.random() < 0.5 else p).clip(0.01, 0.99), None


def class_probabilities(rng, elements):
    count = pick(rng, CLASSES[:7])
    return *d.class_probabilities(rng, max(elements // count, 4 * count), count), None


METRICS = [
    ("mean_squared_error", values, {"multioutput": EACH_OUTPUT}),
    ("root_mean_squared_error", values, {"multioutput": EACH_OUTPUT}),
    ("median_absolute_error", values, {"multioutput": EACH_OUTPUT}),
    ("mean_pinball_loss", values, {"multioutput": EACH_OUTPUT, "alpha": [0.1, 0.5, 0.9]}),
    ("r2_score", values, {"multioutput": [*EACH_OUTPUT, "variance_weighted"]}),
    ("explained_variance_score", values, {"multioutput": [*EACH_OUTPUT, "variance_weighted"]}),
    ("mean_squared_log_error", amounts, {}),
    ("d2_tweedie_score", amounts, {"power": [0, 1, 1.5, 2, 3]}),
    ("f1_score", two_classes, {"pos_label": [0, 1]}),
    ("f1_score", classes, RATIO),
    ("precision_score", classes, RATIO | {"labels": [None, [2, 0]]}),
    ("recall_score", labels, RATIO | {"average": [*MEANS, "samples"]}),
    ("jaccard_score", labels, RATIO),
    ("hamming_loss", labels, {}),
    ("accuracy_score", classes, {"normalize": [True, False]}),
    ("balanced_accuracy_score", classes, {"adjusted": [True, False]}),
    ("matthews_corrcoef", classes, {}),
    ("cohen_kappa_score", classes, {"weights": [None, "linear", "quadratic"]}),
    ("confusion_matrix", classes, {"normalize": [None, "true", "all"]}),
    ("log_loss", probability, {"normalize": [True, False]}),
    ("log_loss", class_probabilities, {}),
    ("brier_score_loss", class_probabilities, {}),
    ("top_k_accuracy_score", class_probabilities, {"k": [1, 2]}),
    ("roc_auc_score", probability, {"max_fpr": [None, 0.3]}),
    ("roc_auc_score", class_probabilities, {"multi_class": ["ovr"], "average": MEANS}),
    ("average_precision_score", probability, {"pos_label": [0, 1]}),
]


def in_some_dtype(rng, lib, x):
    if x.dtype.kind == "f":
        halves = [] if lib.name == "strict" else [np.float16]
        return x.astype(pick(rng, [*halves, np.float32, lib.float]))
    holding = [t for t in (np.int8, np.uint8, np.int16) if x.max() <= np.iinfo(t).max]
    return x.astype(
        pick(rng, [*holding, np.int32, np.int64, np.float32, *[bool] * int(x.max() == 1)])
    )


@pytest.mark.parametrize("seed", range(len(METRICS) * 6))
def test_against_scikit_learn(lib, seed):
    rng, (name, kind, choices) = np.random.default_rng(seed), METRICS[seed % len(METRICS)]
    options = {option: pick(rng, x) for option, x in choices.items()}
    most = 5 if lib.name == "cuda-emulated" else None  # It runs one thread at a time.
    y, p, num_classes = kind(rng, pick(rng, ELEMENTS[:most]) + rng.integers(-1, 2))
    y, p = (in_some_dtype(rng, lib, x) for x in (y, p))
    is_score = kind in (probability, class_probabilities)
    data = {"y_true": y, "y_proba" if is_score else "y_pred": p}
    if rng.random() < 0.5:
        data["sample_weight"] = (rng.integers(1, 17, len(y)) / 4).astype(
            pick(rng, ["f4", lib.float])
        )

    wide = [x.astype(np.float64) for x in data.values()]
    with warnings.catch_warnings(action="ignore"):
        function = partial(getattr(sklearn.metrics, name), **options)
        expected = function(*wide[:2], sample_weight=wide[2] if len(wide) > 2 else None)
    is_narrow = any(x.dtype.kind == "f" and x.itemsize < 8 for x in data.values())
    if rng.random() < 0.5:
        places = rng.integers(0, len(y), len(y) // pick(rng, [1, 10]))
        data = {key: np.insert(x, places, 99, 0) for key, x in data.items()}
        data["mask"] = np.insert(np.ones(len(y), bool), places, False)

    metrics = am.MetricSet([partial(getattr(am, name), **options)], num_classes=num_classes)
    actual = pick(rng, routes(lib, data))(lib, metrics, data)[name]
    # scikit-learn's own running sums drift by 1e-11 over so many rows.
    tolerance = 1e-6 if is_narrow or lib.bits == 32 else 1e-10
    assert_close(actual, expected, tolerance, bounded="error" not in name and "loss" not in name)
