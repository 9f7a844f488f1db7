"""Model-evaluation metrics, written once, for NumPy, JAX and CuPy."""

from . import formulas, plot, testing
from ._warnings import UndefinedMetricWarning
from .core.column_metrics import max_of, mean_of, min_of, std_of, sum_of
from .core.decorator import metric
from .core.flatten import flatten
from .core.state import State
from .evaluation.baselines import baseline
from .evaluation.bias_variance import BiasVariance, bias_variance
from .evaluation.bootstrap import bootstrap, compare
from .evaluation.evaluate import evaluate
from .evaluation.intervals import Comparison, GroupedComparison, GroupedInterval, Interval
from .evaluation.records import to_records
from .evaluation.reports import Report
from .evaluation.splits import Split, split
from .evaluation.thresholds import Threshold, best_threshold
from .metric_set import MetricSet
from .metrics.calibration import calibration_curve, calibration_error
from .metrics.classification import (
    accuracy_score,
    balanced_accuracy_score,
    cohen_kappa_score,
    hamming_loss,
    matthews_corrcoef,
    zero_one_loss,
)
from .metrics.clustering import (
    adjusted_rand_score,
    contingency_matrix,
    fowlkes_mallows_score,
    pair_confusion_matrix,
    rand_score,
)
from .metrics.confusion import (
    class_likelihood_ratios,
    confusion_counts,
    confusion_matrix,
    multilabel_confusion_matrix,
)
from .metrics.curves import (
    confusion_matrix_at_thresholds,
    det_curve,
    precision_recall_curve,
    roc_curve,
)
from .metrics.deviance import (
    d2_tweedie_score,
    mean_gamma_deviance,
    mean_poisson_deviance,
    mean_tweedie_deviance,
)
from .metrics.forecasts import (
    crps_score,
    interval_coverage,
    interval_score,
    mean_absolute_scaled_error,
    weighted_absolute_percentage_error,
)
from .metrics.images import peak_signal_noise_ratio, structural_similarity
from .metrics.information import (
    adjusted_mutual_info_score,
    completeness_score,
    homogeneity_completeness_v_measure,
    homogeneity_score,
    mutual_info_score,
    normalized_mutual_info_score,
    v_measure_score,
)
from .metrics.label_ranking import (
    coverage_error,
    label_ranking_average_precision_score,
    label_ranking_loss,
)
from .metrics.margins import hinge_loss, top_k_accuracy_score
from .metrics.precision_recall import (
    f1_score,
    fbeta_score,
    jaccard_score,
    negative_predictive_value,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
    specificity_score,
)
from .metrics.probability import (
    brier_score_loss,
    d2_brier_score,
    d2_log_loss_score,
    kl_divergence,
    log_loss,
    perplexity,
)
from .metrics.quantiles import (
    d2_absolute_error_score,
    d2_pinball_score,
    mean_pinball_loss,
    median_absolute_error,
)
from .metrics.ranking import average_precision_score, roc_auc_error_bound, roc_auc_score
from .metrics.regression import (
    huber_loss,
    max_error,
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_squared_error,
    mean_squared_log_error,
    residuals,
    root_mean_squared_error,
    root_mean_squared_log_error,
    symmetric_mean_absolute_percentage_error,
)
from .metrics.report import classification_report
from .metrics.retrieval import (
    dcg_score,
    hit_rate,
    mean_average_precision,
    mean_reciprocal_rank,
    ndcg_score,
    precision_at_k,
    recall_at_k,
)
from .metrics.thresholds import metric_at_thresholds
from .metrics.trapezoid import auc
from .metrics.variance import (
    adjusted_r2_score,
    explained_variance_score,
    pearson_corrcoef,
    r2_score,
    spearman_corrcoef,
)
from .penalties import elastic_net_penalty, l1_penalty, l2_penalty, project_l1_ball
from .statistics.counts import ConfusionCounts

__version__ = "0.1.0"

__all__ = [
    "BiasVariance",
    "Comparison",
    "ConfusionCounts",
    "GroupedComparison",
    "GroupedInterval",
    "Interval",
    "MetricSet",
    "Report",
    "Split",
    "State",
    "Threshold",
    "UndefinedMetricWarning",
    "accuracy_score",
    "adjusted_mutual_info_score",
    "adjusted_r2_score",
    "adjusted_rand_score",
    "auc",
    "average_precision_score",
    "balanced_accuracy_score",
    "baseline",
    "best_threshold",
    "bias_variance",
    "bootstrap",
    "brier_score_loss",
    "calibration_curve",
    "calibration_error",
    "class_likelihood_ratios",
    "classification_report",
    "cohen_kappa_score",
    "compare",
    "completeness_score",
    "confusion_counts",
    "confusion_matrix",
    "confusion_matrix_at_thresholds",
    "contingency_matrix",
    "coverage_error",
    "crps_score",
    "d2_absolute_error_score",
    "d2_brier_score",
    "d2_log_loss_score",
    "d2_pinball_score",
    "d2_tweedie_score",
    "dcg_score",
    "det_curve",
    "elastic_net_penalty",
    "evaluate",
    "explained_variance_score",
    "f1_score",
    "fbeta_score",
    "flatten",
    "formulas",
    "fowlkes_mallows_score",
    "hamming_loss",
    "hinge_loss",
    "hit_rate",
    "homogeneity_completeness_v_measure",
    "homogeneity_score",
    "huber_loss",
    "interval_coverage",
    "interval_score",
    "jaccard_score",
    "kl_divergence",
    "l1_penalty",
    "l2_penalty",
    "label_ranking_average_precision_score",
    "label_ranking_loss",
    "log_loss",
    "matthews_corrcoef",
    "max_error",
    "max_of",
    "mean_absolute_error",
    "mean_absolute_percentage_error",
    "mean_absolute_scaled_error",
    "mean_average_precision",
    "mean_gamma_deviance",
    "mean_of",
    "mean_pinball_loss",
    "mean_poisson_deviance",
    "mean_reciprocal_rank",
    "mean_squared_error",
    "mean_squared_log_error",
    "mean_tweedie_deviance",
    "median_absolute_error",
    "metric",
    "metric_at_thresholds",
    "min_of",
    "multilabel_confusion_matrix",
    "mutual_info_score",
    "ndcg_score",
    "negative_predictive_value",
    "normalized_mutual_info_score",
    "pair_confusion_matrix",
    "peak_signal_noise_ratio",
    "pearson_corrcoef",
    "perplexity",
    "plot",
    "precision_at_k",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "project_l1_ball",
    "r2_score",
    "rand_score",
    "recall_at_k",
    "recall_score",
    "residuals",
    "roc_auc_error_bound",
    "roc_auc_score",
    "roc_curve",
    "root_mean_squared_error",
    "root_mean_squared_log_error",
    "spearman_corrcoef",
    "specificity_score",
    "split",
    "std_of",
    "structural_similarity",
    "sum_of",
    "symmetric_mean_absolute_percentage_error",
    "testing",
    "to_records",
    "top_k_accuracy_score",
    "v_measure_score",
    "weighted_absolute_percentage_error",
    "zero_one_loss",
]
