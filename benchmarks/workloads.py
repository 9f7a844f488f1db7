"""What is timed: a row for every metric, and the forms of input that each can be given."""

from dataclasses import dataclass, field
from functools import lru_cache

import ml_dtypes
import numpy as np

import arraymetrics as am


def values(rng, rows, outputs=None):
    y = rng.gamma(4, 1, (rows, outputs) if outputs else rows).astype(np.float32) + 0.1
    return y, y * rng.lognormal(0, 0.2, y.shape).astype(np.float32)


def amounts(rng, rows, noise=0.7):
    """Gamma-distributed about the prediction, as the targets of such models are."""
    p = rng.lognormal(0, 0.5, rows)
    return rng.gamma(noise**-2, p * noise**2).astype(np.float32) + 1e-3, p.astype(np.float32)


def binary(rng, rows):
    return classes(rng, rows, 2)


def classes(rng, rows, count=10):
    y = rng.integers(0, count, rows)
    y[:count] = np.arange(count)[:rows]
    return y, np.where(rng.random(rows) < 0.7, y, rng.integers(0, count, rows))


def probability(rng, rows, positives=0.5):
    y = (rng.random(rows) < positives).astype(np.int64)
    y[:2] = 0, 1
    return y, (1 / (1 + np.exp(-rng.normal(y - 0.5)))).astype(np.float32)


def class_probabilities(rng, rows, count=10):
    y, _ = classes(rng, rows, count)
    odds = rng.random((rows, count), np.float32) + 0.01
    odds[np.arange(rows), y] += 0.3
    return y, odds / odds.sum(1, keepdims=True)


def label_scores(rng, rows, count=10):
    y = (rng.random((rows, count), np.float32) < 0.3).astype(np.int8)
    return y, rng.random((rows, count), np.float32) + y * np.float32(0.3)


def indicators(rng, rows, count=10):
    y, scores = label_scores(rng, rows, count)
    return y, (scores > 0.7).astype(np.int8)


def judged_documents(rng, rows, count=10):
    """Grades of 1 to 3 for about 2% of the documents and at least one. No scores of a row tie."""
    y = rng.integers(1, 4, (rows, count)) * (rng.random((rows, count), np.float32) < 0.02)
    y[np.arange(rows), rng.integers(0, count, rows)] = 1
    ranks = (rng.standard_normal((rows, count), np.float32) + 0.5 * y).argsort().argsort()
    return y.astype(np.int32), ((ranks + rng.uniform(0.1, 0.9, y.shape)) / count).astype(np.float32)


def distributions(rng, rows, count=10):
    """A teacher's probabilities and a student's."""
    teacher = 2 * rng.standard_normal((rows, count), np.float32)
    odds = np.exp(teacher), np.exp(teacher + rng.standard_normal((rows, count), np.float32))
    return tuple(x / x.sum(1, keepdims=True) for x in odds)


def images(rng, rows, side=16):
    x = rng.random((rows, side, side, 3), np.float32)
    return x, (x + np.float32(0.1) * rng.standard_normal(x.shape, np.float32)).clip(0, 1)


def ensembles(rng, rows, count=10):
    y = rng.standard_normal(rows, np.float32)
    return y, y[:, None] / 2 + rng.standard_normal((rows, count), np.float32)


def intervals(rng, rows):
    y, p = values(rng, rows)
    return y, p * np.float32(0.7), p * np.float32(1.4)


def curve(rng, rows):
    return np.sort(rng.random(rows)), rng.random(rows)


@lru_cache(maxsize=2)
def generate(kind, rows, **shape):
    return kind(np.random.default_rng(0), rows, **shape)


@dataclass
class Workload:
    metric: str
    kind: object
    options: dict = field(default_factory=dict)
    note: str = ""

    @property
    def name(self):
        return f"{self.metric} {self.note}".strip()

    @property
    def function(self):
        return getattr(am, self.metric)


def _each(kind, metrics, note="", **options):
    return [Workload(metric, kind, options, note) for metric in metrics.split()]


WORKLOADS = [
    *_each(
        values,
        """residuals mean_absolute_error mean_squared_error root_mean_squared_error max_error
        mean_squared_log_error root_mean_squared_log_error mean_absolute_percentage_error
        symmetric_mean_absolute_percentage_error huber_loss median_absolute_error r2_score
        mean_pinball_loss d2_pinball_score d2_absolute_error_score explained_variance_score
        pearson_corrcoef spearman_corrcoef""",
    ),
    *_each(values, "adjusted_r2_score", n_features=3),
    *_each(amounts, "mean_poisson_deviance mean_gamma_deviance"),
    *_each(amounts, "mean_tweedie_deviance d2_tweedie_score", power=1.5),
    *_each(
        binary,
        """confusion_counts precision_score recall_score f1_score jaccard_score specificity_score
        negative_predictive_value class_likelihood_ratios""",
    ),
    *_each(binary, "fbeta_score", beta=2.0),
    *_each(
        classes,
        """accuracy_score zero_one_loss hamming_loss balanced_accuracy_score matthews_corrcoef
        cohen_kappa_score confusion_matrix multilabel_confusion_matrix classification_report
        precision_recall_fscore_support""",
    ),
    *_each(classes, "f1_score", "macro", average="macro"),
    *_each(indicators, "f1_score", "multilabel", average="macro"),
    *_each(
        probability,
        """log_loss d2_log_loss_score brier_score_loss d2_brier_score calibration_error
        calibration_curve hinge_loss roc_auc_score roc_auc_error_bound average_precision_score
        roc_curve precision_recall_curve det_curve confusion_matrix_at_thresholds
        metric_at_thresholds""",
    ),
    *_each(class_probabilities, "perplexity top_k_accuracy_score"),
    *_each(class_probabilities, "log_loss", "multiclass"),
    *_each(class_probabilities, "roc_auc_score", "ovr", multi_class="ovr"),
    *_each(
        label_scores,
        """coverage_error label_ranking_loss label_ranking_average_precision_score dcg_score
        ndcg_score""",
    ),
    *_each(
        judged_documents,
        "mean_reciprocal_rank mean_average_precision precision_at_k recall_at_k hit_rate",
        k=5,
    ),
    *_each(distributions, "kl_divergence"),
    *_each(images, "peak_signal_noise_ratio structural_similarity", data_range=1.0),
    *_each(
        classes,
        """rand_score adjusted_rand_score fowlkes_mallows_score pair_confusion_matrix
        contingency_matrix mutual_info_score normalized_mutual_info_score
        adjusted_mutual_info_score homogeneity_score completeness_score v_measure_score
        homogeneity_completeness_v_measure""",
    ),
    *_each(values, "weighted_absolute_percentage_error"),
    *_each(values, "mean_absolute_scaled_error", y_train=np.arange(100.0) % 7),
    *_each(ensembles, "crps_score"),
    *_each(intervals, "interval_coverage interval_score"),
    *_each(curve, "auc"),
]
BY_NAME = {workload.name: workload for workload in WORKLOADS}
CORE = (
    "mean_squared_error",
    "r2_score",
    "accuracy_score",
    "f1_score",
    "f1_score macro",
    "log_loss",
    "roc_auc_score",
)
WIDTHS = {images: 16 * 16 * 3} | dict.fromkeys(
    (class_probabilities, label_scores, indicators, judged_documents, distributions, ensembles), 10
)


@dataclass
class Form:
    """A form of input that nothing was tuned on, and the workloads that are given it."""

    name: str
    workloads: tuple
    change: object = None
    shape: dict = field(default_factory=dict)
    width: int = 1


def _both(change):
    return lambda y, p: (change(y), change(p), {})


def _labels(change):
    return _both(lambda x: change(x) if x.dtype.kind == "i" else x)


def _floats(dtype):
    return _both(lambda x: x.astype(dtype) if x.dtype.kind == "f" else x)


def _series(library):
    return _both(lambda x: __import__(library).Series(x))


def _with(name, make):
    return lambda y, p: (y, p, {name: make(np.random.default_rng(1), len(y))})


def _sorted(y, p):
    order = p.argsort()
    return y[order], p[order], {}


_WORDS = np.array([f"class {k}" for k in range(10)])
_REGRESSION, _COUNTS, _AUC = CORE[:2], ("accuracy_score", "f1_score macro"), CORE[-1:]

FORMS = [
    Form("float64", (*_REGRESSION, *CORE[-2:]), _floats(np.float64)),
    Form("float16", (*_REGRESSION, *_AUC), _floats(np.float16)),
    Form("bfloat16", (*_REGRESSION, *_AUC), _floats(ml_dtypes.bfloat16)),
    Form("uint8 labels", _COUNTS, _labels(lambda x: x.astype(np.uint8))),
    Form("float64 logits", _AUC, lambda y, p: (y, np.log(p.astype(np.float64) / (1 - p)), {})),
    Form("int8 labels", CORE[2:], _labels(lambda x: x.astype(np.int8))),
    Form("boolean labels", ("f1_score", *CORE[-2:]), _labels(lambda x: x.astype(bool))),
    Form("strings", _COUNTS, _labels(_WORDS.take)),
    Form("pandas strings", _COUNTS, _labels(lambda x: __import__("pandas").Series(_WORDS[x]))),
    Form("lists", CORE, _both(np.ndarray.tolist)),
    Form("pandas", CORE, _series("pandas")),
    Form("polars", CORE, _series("polars")),
    Form(
        "weights",
        (*CORE, "median_absolute_error"),
        _with("sample_weight", lambda rng, n: rng.random(n)),
    ),
    Form("mask", CORE, _with("mask", lambda rng, n: rng.random(n) < 0.8)),
    Form("close fit", ("mean_poisson_deviance", "mean_gamma_deviance"), shape={"noise": 0.05}),
    Form("2 classes", _COUNTS, shape={"count": 2}),
    Form("1,000 classes", (*_COUNTS, "confusion_matrix"), shape={"count": 1000}),
    Form("50,000 classes", _COUNTS, shape={"count": 50_000}),
    Form(
        "1,000 columns",
        ("log_loss multiclass", "top_k_accuracy_score"),
        shape={"count": 1000},
        width=100,
    ),
    Form("1 output", _REGRESSION, shape={"outputs": 1}),
    Form("10 outputs", _REGRESSION, shape={"outputs": 10}, width=10),
    Form("1,000 outputs", _REGRESSION, shape={"outputs": 1000}, width=1000),
    Form("Fortran order", _REGRESSION, _both(np.asfortranarray), {"outputs": 100}, 100),
    Form("strided column", CORE[-2:], lambda y, p: (y, np.stack([1 - p, p], 1)[:, 1], {})),
    Form("heavy ties", (*_AUC, "average_precision_score"), lambda y, p: (y, p.round(2), {})),
    Form("sorted scores", _AUC, _sorted),
    Form("0.1% positives", (*CORE[-2:], "average_precision_score"), shape={"positives": 0.001}),
]
