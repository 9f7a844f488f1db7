"""The same calls in other libraries. Each gets its own kind of array, made outside the timing."""

import inspect
from functools import partial

import numkong
import numpy as np
import polars as pl
import polars_ds as pds
import rapidstats.metrics as rs
import scipy.stats
import scors
import sklearn.calibration
import sklearn.metrics
import torch
import torchmetrics.functional as tm
import torchmetrics.functional.classification as tc

_TORCH = {
    "mean_absolute_error": tm.mean_absolute_error,
    "mean_squared_error": tm.mean_squared_error,
    "root_mean_squared_error": partial(tm.mean_squared_error, squared=False),
    "mean_squared_log_error": tm.mean_squared_log_error,
    "mean_absolute_percentage_error": tm.mean_absolute_percentage_error,
    "symmetric_mean_absolute_percentage_error": tm.symmetric_mean_absolute_percentage_error,
    "weighted_absolute_percentage_error": tm.weighted_mean_absolute_percentage_error,
    "kl_divergence": lambda p, y: tm.kl_divergence(y, p),
    "peak_signal_noise_ratio": partial(
        tm.image.peak_signal_noise_ratio, data_range=1.0, dim=(1, 2, 3)
    ),
    "r2_score": tm.r2_score,
    "adjusted_r2_score": partial(tm.r2_score, adjusted=3),
    "explained_variance_score": tm.explained_variance,
    "pearson_corrcoef": tm.pearson_corrcoef,
    "spearman_corrcoef": tm.spearman_corrcoef,
    "mean_poisson_deviance": partial(tm.tweedie_deviance_score, power=1),
    "mean_gamma_deviance": partial(tm.tweedie_deviance_score, power=2),
    "mean_tweedie_deviance": partial(tm.tweedie_deviance_score, power=1.5),
}
_TORCH_BINARY = {
    "precision_score": tc.binary_precision,
    "recall_score": tc.binary_recall,
    "f1_score": tc.binary_f1_score,
    "fbeta_score": partial(tc.binary_fbeta_score, beta=2.0),
    "jaccard_score": tc.binary_jaccard_index,
    "specificity_score": tc.binary_specificity,
    "negative_predictive_value": tc.binary_negative_predictive_value,
    "confusion_counts": lambda *args, **options: tuple(tc.binary_stat_scores(*args, **options)[:4]),
    "calibration_error": tc.binary_calibration_error,
    "roc_auc_score": tc.binary_auroc,
    "average_precision_score": tc.binary_average_precision,
}
_TORCH_CLASSES = {
    "accuracy_score": partial(tc.multiclass_accuracy, average="micro"),
    "hamming_loss": partial(tc.multiclass_hamming_distance, average="micro"),
    "balanced_accuracy_score": tc.multiclass_accuracy,
    "matthews_corrcoef": tc.multiclass_matthews_corrcoef,
    "cohen_kappa_score": tc.multiclass_cohen_kappa,
    "confusion_matrix": tc.multiclass_confusion_matrix,
    "f1_score macro": tc.multiclass_f1_score,
    "f1_score multilabel": tc.multilabel_f1_score,
    "top_k_accuracy_score": partial(tc.multiclass_accuracy, average="micro", top_k=2),
    "roc_auc_score ovr": tc.multiclass_auroc,
}
_RAPIDSTATS = {
    "mean_squared_error": rs.mean_squared_error,
    "root_mean_squared_error": rs.root_mean_squared_error,
    "r2_score": rs.r2,
    "brier_score_loss": rs.brier_loss,
    "roc_auc_score": rs.roc_auc,
    "average_precision_score": rs.average_precision,
    "precision_score": lambda y, p: rs.confusion_matrix(y, p).precision,
    "recall_score": lambda y, p: rs.confusion_matrix(y, p).tpr,
    "f1_score": lambda y, p, sample_weight=None: rs.confusion_matrix(y, p, 1, sample_weight).fbeta,
}
_POLARS = {
    "mean_absolute_error": pds.query_l1,
    "mean_squared_error": pds.query_l2,
    "max_error": pds.query_l_inf,
    "mean_absolute_percentage_error": pds.query_mape,
    "huber_loss": partial(pds.query_hubor_loss, delta=1.0),
    "r2_score": pds.query_r2,
    "log_loss": pds.query_log_loss,
    "roc_auc_score": pds.query_roc_auc,
}
_NUMKONG = {
    "mean_squared_error": lambda y, p: numkong.sqeuclidean(y, p) / len(y),
    "root_mean_squared_error": lambda y, p: (numkong.sqeuclidean(y, p) / len(y)) ** 0.5,
}
_SCORS = {"roc_auc_score": scors.roc_auc, "average_precision_score": scors.average_precision}
_SCIKIT_MODULES = {
    "calibration_curve": sklearn.calibration,
    "contingency_matrix": sklearn.metrics.cluster,
}
_SCIPY = {"pearson_corrcoef": scipy.stats.pearsonr, "spearman_corrcoef": scipy.stats.spearmanr}


def peers(workload, y, p, extra):
    """Calls, by library, that take these arguments. Peers have no mask, so they delete the rows."""
    name, options = workload.name, workload.options
    keep, weights = extra.get("mask"), {k: x for k, x in extra.items() if k == "sample_weight"}
    plain = isinstance(y, np.ndarray) and y.dtype.kind != "U" and not weights
    numeric = np.asarray(y[:1]).dtype.kind in "biuf"
    is_half = isinstance(p, np.ndarray) and p.dtype.name.endswith("float16")
    calls = {}

    def add(library, function, y=y, p=p, keep=keep, **keywords):
        if keep is None:
            calls[library] = lambda: function(y, p, **keywords)
        else:
            calls[library] = lambda: function(y[keep], p[keep], **keywords)

    module = _SCIKIT_MODULES.get(name, sklearn.metrics)
    if name == "metric_at_thresholds":
        add("scikit-learn", module.metric_at_thresholds, metric_func=module.f1_score)
    elif hasattr(module, workload.metric) and not (is_half and p.dtype != np.float16):
        add("scikit-learn", getattr(module, workload.metric), **options, **weights)
    if name in _SCIPY:
        add("SciPy", lambda y, p: _SCIPY[name](y, p).statistic)
    one_column = np.ndim(y[:1]) == 1
    if name in _NUMKONG and plain and one_column:
        add("numkong", _NUMKONG[name])
    if is_half:  # Of the others, only torch takes both kinds.
        if function := _torchmetrics(name, y, p):
            add("torchmetrics", lambda y, p: function(_widened(p), _widened(y)), _half(y), _half(p))
        return calls
    if name in _SCORS and plain and p.flags.c_contiguous:
        add("scors", _SCORS[name], y.astype(np.uint8))
    rapid = _RAPIDSTATS.get(name) if numeric and one_column and not isinstance(y, list) else None
    if rapid and weights.keys() <= inspect.signature(rapid).parameters.keys():
        add("rapidstats", rapid, **weights)
    if name in _POLARS and one_column and (plain or isinstance(y, pl.Series)):
        frame = pl.DataFrame({"y": y, "p": p} | ({} if keep is None else {"keep": keep}))
        frame = frame.cast({pl.Boolean: pl.UInt8}) if keep is None else frame
        query = _POLARS[name]("y", "p")
        calls["polars-ds"] = lambda: (
            (frame if keep is None else frame.filter("keep")).select(query).item()
        )
    if plain and (p.ndim == 1 or p.flags.c_contiguous) and (function := _torchmetrics(name, y, p)):
        tensors = (None if x is None else torch.from_numpy(x) for x in (y, p, keep))
        add("torchmetrics", lambda y, p: function(p, y), *tensors)
    return calls


def _half(x):
    bits = torch.from_numpy(x.view(f"i{x.itemsize}"))
    return bits.view(getattr(torch, x.dtype.name))


def _widened(x):
    return x.float() if x.is_floating_point() else x


def _torchmetrics(name, y, p):
    if name in _TORCH_BINARY:
        return partial(_TORCH_BINARY[name], validate_args=False)
    if name in _TORCH_CLASSES:
        count = p.shape[1] if p.ndim == 2 else int(y.max()) + 1
        if count > 10_000 and name != "accuracy_score":
            return None  # It would fill a matrix of all pairs of classes.
        return lambda p, y: _TORCH_CLASSES[name](p, y, count, validate_args=False)
    if name == "perplexity":
        return lambda p, y: tm.text.perplexity(p.log()[None], y[None])
    return _TORCH.get(name)
