"""Scores fifty million rows on a local Dask cluster. No row leaves its worker."""

from functools import partial

import dask.array as da
from distributed import Client, LocalCluster

import arraymetrics as am

metrics = am.MetricSet(
    {
        "accuracy": am.accuracy_score,
        "log loss": am.log_loss,
        "AUC": partial(am.roc_auc_score, bins=4096),
        "AUC error at most": partial(am.roc_auc_error_bound, bins=4096),
    }
)

if __name__ == "__main__":
    rng = da.random.default_rng(0)
    probability = rng.random(50_000_000, chunks=2_000_000)
    happened = rng.random(50_000_000, chunks=2_000_000) < probability
    with (
        LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster),
    ):
        values = metrics(happened, y_proba=probability)
    for name, value in values.items():
        print(f"{name:>18} {value:.5f}")
    assert abs(values["AUC"] - 5 / 6) < 1e-3, "the AUC of calibrated uniform probabilities is 5/6"
