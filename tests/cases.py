"""The table of cases. A row runs against the references and through every law, on every backend."""

import inspect
import warnings
from fractions import Fraction
from functools import partial
from math import isinf, nan

import numpy as np
import pytest
import sklearn.calibration
import sklearn.metrics

import arraymetrics as am
from arraymetrics.core.metric import declaration_of

from . import data as d
from . import exact

ROWS = 96
_ARGUMENT = {
    "values": "y_pred",
    "labels": "y_pred",
    "clusters": "y_pred",
    "probabilities": "y_proba",
    "scores": "y_score",
}
_UNBOUNDED = ("error", "loss", "deviance", "perplexity", "dcg_score", "divergence", "crps")
_UNBOUNDED += ("interval_score", "noise_ratio")
_PEERS = (sklearn.metrics, sklearn.metrics.cluster, sklearn.calibration)


def in_scikit_learn(name):
    return next((getattr(module, name) for module in _PEERS if hasattr(module, name)), None)


class Case:
    def __init__(self, function, kind, **options):
        self.name, self.kind, self.options = function.__name__, kind, options
        self.function = partial(function, **options)
        third = [d.THIRD_COLUMN[kind]] if kind in d.THIRD_COLUMN else []
        self.metric = declaration_of(self.function).metric.beside(third)
        self.reads = self.metric.definition.reads
        self.argument = _ARGUMENT.get(self.reads) or self.metric.columns[0]
        self.names = ("y_true", self.argument, *third)
        self.weighs_queries = kind is d.flat_documents
        """Whether a weight belongs to a query, and so is the same in all the rows of one."""
        self.needs_whole_weights = "strategy" in options or "adjusted_mutual" in self.name
        self.result = self.metric.result
        self.num_classes = d.CLASS_COUNTS.get(kind) if self._needs_classes() else None
        self.bounded = not any(word in self.name for word in _UNBOUNDED) or self.name.startswith(
            ("calibration", "d2")
        )
        self.warning = None
        """How the warning starts that these options, or this kind of data, rightly bring."""
        if "bins" in options and self.name != "roc_auc_error_bound":
            self.warning = "With bins="
        elif self.name == "mean_absolute_percentage_error":
            self.warning = "y_true holds 0"

    def _needs_classes(self):
        """Whether a trace or a stream must be told the classes."""
        default = inspect.signature(self.function).parameters.get("average")
        binary = self.kind is d.binary and default and default.default in ("binary", "auto")
        plain = ("accuracy_score", "zero_one_loss", "hamming_loss", "class_likelihood_ratios")
        return not (binary or "labels" in self.options or self.name in plain)

    def __repr__(self):
        options = [f"{name}={value}" for name, value in self.options.items()]
        return "-".join([self.name, self.kind.__name__, *options]).replace(" ", "")

    def data(self, dtype, rows=ROWS, seed=0):
        arrays = self.kind(np.random.default_rng(seed), rows)
        arrays = (x.astype(dtype) if x.dtype.kind == "f" else x for x in arrays)
        return dict(zip(self.names, arrays, strict=True))

    def weighted(self, data, weights):
        """The data with these weights, or the nearest that the metric accepts."""
        if self.needs_whole_weights:
            weights = np.ceil(weights).astype(weights.dtype)
        if self.weighs_queries:
            _, first, query = np.unique(data["queries"], return_index=True, return_inverse=True)
            weights = weights[first][query]
        return data | {"sample_weight": weights}

    def copies(self, data):
        """The rows that whole weights stand for. Copies of a weighted query are other queries."""
        data = dict(data)
        return repeated(data, data.pop("sample_weight"), as_new_queries=self.weighs_queries)

    def __call__(self, data, **extra):
        data = dict(data)
        return self.function(data.pop("y_true"), data.pop(self.argument), **data, **extra)

    def traced(self, data):
        """Clusters that are not declared are found by sorting, which one kind of data tests."""
        is_declared = self.num_classes and self.kind is not d.more_clusters
        return self(data, **({"num_classes": self.num_classes} if is_declared else {}))

    def in_set(self, **sizes):
        return am.MetricSet({"m": self.function}, num_classes=self.num_classes, **sizes)

    def exact(self, data):
        data = {"sample_weight": np.ones(len(data["y_true"]))} | data
        columns = {name: _fractions(x.tolist()) for name, x in data.items()}
        first = [columns.pop(name) for name in ("y_true", self.argument, "sample_weight")]
        return _floats(exact.definition(self.name)(*first, **columns, **self.options))

    def scikit_learn(self, data):
        """Its value in float64, or NotImplemented if it lacks the metric or these arguments."""
        function = in_scikit_learn(self.name)
        data = {name: np.float64(x) if x.dtype.kind == "f" else x for name, x in data.items()}
        y, p = data.pop("y_true"), data.pop(self.argument)
        options = self.options | data
        if function is None or not options.keys() <= inspect.signature(function).parameters.keys():
            return NotImplemented
        if self.kind in (d.documents, d.relevant_column, d.quantiles):
            return NotImplemented
        if "sample_weight" in data and options.get("multi_class") == "ovo":
            return NotImplemented
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return function(y, p, **options)


def repeated(data, counts, *, as_new_queries=False):
    """Each row as often as its count says: in its own query, or each copy in a query of copies."""
    rows = np.repeat(np.arange(len(counts)), counts)
    result = {name: x[rows] for name, x in data.items()}
    if as_new_queries:
        copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
        result["queries"] = result["queries"] + copy * (np.ptp(data["queries"]) + 1)
    return result


def _fractions(x):
    if isinstance(x, list):
        return [_fractions(item) for item in x]
    return x if isinf(x) else Fraction(x)


def _floats(x):
    if isinstance(x, dict):
        return {key: _floats(value) for key, value in x.items()}
    if isinstance(x, tuple):
        return tuple(map(_floats, x))
    return None if x is None else np.array(x, np.float64)


CASES = [
    Case(am.residuals, d.values),
    Case(am.residuals, d.outputs),
    Case(am.mean_absolute_error, d.values),
    Case(am.mean_absolute_error, d.outputs, multioutput=(1, 2, 5)),
    Case(am.mean_squared_error, d.values),
    Case(am.mean_squared_error, d.tallies, multioutput="raw_values"),
    Case(am.mean_squared_error, d.outputs, multioutput="raw_values"),
    Case(am.root_mean_squared_error, d.outputs),
    Case(am.mean_squared_log_error, d.tallies),
    Case(am.root_mean_squared_log_error, d.amounts),
    Case(am.mean_absolute_percentage_error, d.tied_values),
    Case(am.symmetric_mean_absolute_percentage_error, d.tied_values),
    Case(am.huber_loss, d.outputs, delta=0.75),
    Case(am.max_error, d.values),
    Case(am.median_absolute_error, d.values),
    Case(am.median_absolute_error, d.outputs, multioutput="raw_values"),
    Case(am.mean_pinball_loss, d.outputs, alpha=0.9),
    Case(am.mean_pinball_loss, d.quantiles, alpha=(0.1, 0.5, 0.75), multioutput="raw_values"),
    Case(am.d2_pinball_score, d.outputs, alpha=0.25),
    Case(am.d2_absolute_error_score, d.tied_values),
    Case(am.r2_score, d.values),
    Case(am.r2_score, d.tallies),
    Case(am.r2_score, d.outputs, multioutput="variance_weighted"),
    Case(am.adjusted_r2_score, d.values, n_features=2),
    Case(am.explained_variance_score, d.outputs, multioutput="raw_values"),
    Case(am.pearson_corrcoef, d.values),
    Case(am.spearman_corrcoef, d.tied_values),
    Case(am.spearman_corrcoef, d.outputs, multioutput="raw_values"),
    Case(am.mean_tweedie_deviance, d.tallies, power=1.5),
    Case(am.mean_tweedie_deviance, d.tallies, power=-1),
    Case(am.mean_tweedie_deviance, d.amounts, power=3),
    Case(am.mean_poisson_deviance, d.tallies),
    Case(am.mean_gamma_deviance, d.amounts),
    Case(am.d2_tweedie_score, d.tallies, power=1),
    Case(am.d2_tweedie_score, d.amounts, power=2),
    Case(am.d2_tweedie_score, d.values),
    Case(am.accuracy_score, d.multiclass),
    Case(am.accuracy_score, d.multilabel, normalize=False),
    Case(am.zero_one_loss, d.multilabel),
    Case(am.hamming_loss, d.multiclass),
    Case(am.hamming_loss, d.multilabel),
    Case(am.balanced_accuracy_score, d.multiclass, adjusted=True),
    Case(am.matthews_corrcoef, d.binary),
    Case(am.matthews_corrcoef, d.many_classes),
    Case(am.cohen_kappa_score, d.many_classes),
    Case(am.cohen_kappa_score, d.multiclass, labels=[3, 0, 1]),
    Case(am.cohen_kappa_score, d.multiclass, weights="quadratic"),
    Case(am.cohen_kappa_score, d.multiclass, weights="linear", labels=[2, 0, 1]),
    Case(am.class_likelihood_ratios, d.binary),
    Case(am.class_likelihood_ratios, d.binary, labels=[1, 0]),
    Case(am.confusion_counts, d.binary),
    Case(am.confusion_counts, d.multiclass, average=None),
    Case(am.confusion_counts, d.multilabel, average="micro"),
    Case(am.confusion_matrix, d.multiclass),
    Case(am.confusion_matrix, d.multiclass, labels=[2, 7, 0], normalize="true"),
    Case(am.confusion_matrix, d.binary, normalize="pred"),
    Case(am.confusion_matrix, d.binary, normalize="all"),
    Case(am.multilabel_confusion_matrix, d.many_classes),
    Case(am.multilabel_confusion_matrix, d.multilabel, labels=[2, 0]),
    Case(am.multilabel_confusion_matrix, d.multilabel, samplewise=True),
    Case(am.precision_score, d.binary, zero_division=0),
    Case(am.precision_score, d.multiclass, average="macro", labels=[1, 9, 2], zero_division=nan),
    Case(am.precision_score, d.multilabel, average="samples", zero_division=nan),
    Case(am.recall_score, d.binary, pos_label=0),
    Case(am.recall_score, d.multiclass, average=None, labels=[3, 9, 0], zero_division=1),
    Case(am.f1_score, d.binary),
    Case(am.f1_score, d.multiclass, average="macro"),
    Case(am.f1_score, d.many_classes, average="weighted"),
    Case(am.f1_score, d.multiclass, average="micro", labels=[1, 2]),
    Case(am.f1_score, d.multilabel, average="macro"),
    Case(am.f1_score, d.multilabel, average="samples", labels=[0, 2], zero_division=1),
    Case(am.fbeta_score, d.multilabel, beta=0.5, average="weighted"),
    Case(am.jaccard_score, d.multilabel, average="micro"),
    Case(am.jaccard_score, d.multiclass, average=None),
    Case(am.specificity_score, d.binary),
    Case(am.specificity_score, d.multiclass, average="macro"),
    Case(am.negative_predictive_value, d.many_classes, average="weighted"),
    Case(am.negative_predictive_value, d.multilabel, average="samples", zero_division=0),
    Case(am.precision_recall_fscore_support, d.multiclass, zero_division=0),
    Case(am.precision_recall_fscore_support, d.binary, average="binary", zero_division=0),
    Case(am.classification_report, d.multiclass, output_dict=True, zero_division=0),
    Case(am.log_loss, d.probability),
    Case(am.log_loss, d.class_probabilities, normalize=False),
    Case(am.log_loss, d.one_hot),
    Case(am.log_loss, d.soft_labels, multilabel=False),
    Case(am.log_loss, d.label_probabilities, multilabel=True),
    Case(am.d2_log_loss_score, d.label_probabilities, multilabel=True),
    Case(am.d2_log_loss_score, d.soft_labels, multilabel=False),
    Case(am.brier_score_loss, d.label_probabilities, multilabel=True),
    Case(am.d2_brier_score, d.soft_labels, multilabel=False),
    Case(am.d2_brier_score, d.label_probabilities, multilabel=True),
    Case(am.kl_divergence, d.soft_labels),
    Case(am.kl_divergence, d.probability),
    Case(am.perplexity, d.class_probabilities),
    Case(am.d2_log_loss_score, d.probability),
    Case(am.d2_log_loss_score, d.class_probabilities),
    Case(am.brier_score_loss, d.probability, pos_label=0),
    Case(am.brier_score_loss, d.two_probabilities),
    Case(am.brier_score_loss, d.class_probabilities, scale_by_half=True),
    Case(am.d2_brier_score, d.probability),
    Case(am.d2_brier_score, d.one_hot),
    Case(am.calibration_error, d.probability),
    Case(am.calibration_error, d.class_probabilities, n_bins=8, norm="l2"),
    Case(am.calibration_error, d.probability, n_bins=10, norm="max"),
    Case(am.calibration_curve, d.probability),
    Case(am.calibration_curve, d.probability, strategy="quantile", n_bins=4),
    Case(am.hinge_loss, d.score),
    Case(am.hinge_loss, d.class_scores),
    Case(am.top_k_accuracy_score, d.class_scores),
    Case(am.top_k_accuracy_score, d.score, k=1),
    Case(am.top_k_accuracy_score, d.probability, k=1, normalize=False),
    Case(am.roc_auc_score, d.score),
    Case(am.roc_auc_score, d.score, max_fpr=0.3),
    Case(am.roc_auc_score, d.score, bins=1),
    Case(am.roc_auc_score, d.class_probabilities, multi_class="ovr"),
    Case(am.roc_auc_score, d.class_probabilities, multi_class="ovr", average="micro"),
    Case(am.roc_auc_score, d.class_probabilities, multi_class="ovo"),
    Case(am.roc_auc_score, d.class_probabilities, multi_class="ovo", average="weighted"),
    Case(am.roc_auc_score, d.label_scores, average="weighted"),
    Case(am.roc_auc_score, d.label_scores, average=None, max_fpr=0.5),
    Case(am.roc_auc_score, d.mixed_label_scores, average="samples"),
    Case(am.roc_auc_score, d.clicks),
    Case(am.roc_auc_error_bound, d.label_scores, bins=1),
    Case(am.average_precision_score, d.score),
    Case(am.average_precision_score, d.probability, pos_label=0),
    Case(am.average_precision_score, d.class_scores, average="weighted"),
    Case(am.average_precision_score, d.label_scores, average="micro"),
    Case(am.average_precision_score, d.mixed_label_scores, average="samples"),
    Case(am.confusion_matrix_at_thresholds, d.score),
    Case(am.roc_curve, d.probability, drop_intermediate=True),
    Case(am.roc_curve, d.score, drop_intermediate=False, pos_label=0),
    Case(am.precision_recall_curve, d.score),
    Case(am.precision_recall_curve, d.probability, drop_intermediate=True),
    Case(am.det_curve, d.score),
    Case(am.det_curve, d.probability, drop_intermediate=True),
    Case(am.coverage_error, d.label_scores),
    Case(am.label_ranking_loss, d.label_scores),
    Case(am.label_ranking_average_precision_score, d.label_scores),
    Case(am.dcg_score, d.relevance, log_base=10),
    Case(am.ndcg_score, d.relevance, k=3),
    Case(am.ndcg_score, d.documents, k=2, gain="exponential", no_relevant="skip"),
    Case(am.ndcg_score, d.flat_documents, k=3),
    Case(am.mean_reciprocal_rank, d.documents),
    Case(am.mean_reciprocal_rank, d.relevant_column, k=2),
    Case(am.mean_reciprocal_rank, d.flat_documents, no_relevant="skip"),
    Case(am.mean_average_precision, d.documents, k=5),
    Case(am.mean_average_precision, d.flat_documents),
    Case(am.precision_at_k, d.documents),
    Case(am.precision_at_k, d.flat_documents, k=4),
    Case(am.recall_at_k, d.documents, k=2, no_relevant="skip"),
    Case(am.hit_rate, d.documents, k=2),
    Case(am.rand_score, d.clusters),
    Case(am.adjusted_rand_score, d.more_clusters),
    Case(am.fowlkes_mallows_score, d.more_clusters),
    Case(am.pair_confusion_matrix, d.more_clusters),
    Case(am.contingency_matrix, d.clusters),
    Case(am.mutual_info_score, d.clusters),
    Case(am.normalized_mutual_info_score, d.more_clusters, average_method="geometric"),
    Case(am.adjusted_mutual_info_score, d.clusters),
    Case(am.adjusted_mutual_info_score, d.more_clusters, average_method="max"),
    Case(am.homogeneity_score, d.more_clusters),
    Case(am.completeness_score, d.more_clusters),
    Case(am.v_measure_score, d.clusters),
    Case(am.homogeneity_completeness_v_measure, d.more_clusters, beta=2),
    Case(am.peak_signal_noise_ratio, d.grey_images, data_range=2, channel_axis=None),
    Case(am.structural_similarity, d.grey_images, data_range=2, channel_axis=None),
    Case(am.structural_similarity, d.colour_images, data_range=255),
    Case(am.weighted_absolute_percentage_error, d.outputs, multioutput=(1, 2, 5)),
    Case(am.mean_absolute_scaled_error, d.values, y_train=(1, 4, 2, 8, 5), seasonality=2),
    Case(am.mean_absolute_scaled_error, d.scaled_values),
    Case(am.crps_score, d.ensembles),
    Case(am.crps_score, d.ensembles, fair=True),
    Case(am.interval_coverage, d.intervals),
    Case(am.interval_score, d.intervals, alpha=0.2),
]


def each_case(test=lambda case: True):
    def expecting(case):
        return [pytest.mark.filterwarnings(f"ignore:{case.warning}")] if case.warning else []

    cases = [pytest.param(x, marks=expecting(x), id=repr(x)) for x in CASES if test(x)]
    return pytest.mark.parametrize("case", cases)


def summarises(case):
    return case.result != "per row"


def counts_pairs(case):
    return case.name.endswith(("rand_score", "fowlkes_mallows_score", "pair_confusion_matrix"))


def is_fixed(case):
    return case.result == "fixed"
