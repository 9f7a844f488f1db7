"""Whole jobs as people run them, each beside its peers and a read of its bytes.

Each peer gets its own form of the input, made outside the timing.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import torch
from torch.nn import functional

import arraymetrics as am

from . import families, timing, workloads
from .families import IGNORED, OURS, in_order
from .sweep import Cell, read, table
from .workloads import generate

MACRO_F1 = partial(am.f1_score, average="macro")
_PEERS_RESAMPLES = 20  # Its time is scaled up, since all of them take a minute.


def _logits(rng, rows, count):
    y, logits = rng.integers(0, count, rows), rng.standard_normal((rows, count), np.float32)
    y[:count] = np.arange(count)[:rows]
    logits[np.arange(rows), y] += 4
    return torch.from_numpy(y), torch.from_numpy(logits)


def language_model(dtype, quick):
    y, logits = generate(_logits, 8 if quick else 2048, count=500 if quick else 50_257)
    logits, metrics = logits.to(dtype), am.MetricSet([am.perplexity, am.accuracy_score])

    def in_torch():  # In bfloat16 itself, the perplexity would be off by several percent.
        loss = functional.cross_entropy(logits.float(), y)
        return loss.exp(), (logits.argmax(1) == y).float().mean()

    ours = partial(metrics, y, logits=logits)
    return [logits.view(torch.uint8)], {OURS: lambda: in_order(metrics, ours()), "torch": in_torch}


def image_classifier(quick):
    import torchmetrics.functional.classification as tc

    classes = 20 if quick else 1000
    y, logits = generate(_logits, 50 * classes, count=classes)
    top_five = partial(am.top_k_accuracy_score, k=5)
    metrics = am.MetricSet(
        [am.accuracy_score, top_five, am.log_loss, MACRO_F1, am.calibration_error]
    )

    def in_torch():
        log_p, top = logits.log_softmax(1), logits.topk(5).indices
        hits = top == y[:, None]
        confidence = log_p.gather(1, top[:, :1])[:, 0].exp()
        return (
            hits[:, 0].float().mean(),
            hits.any(1).float().mean(),
            functional.nll_loss(log_p, y),
            tc.multiclass_f1_score(top[:, 0], y, classes, validate_args=False),
            tc.binary_calibration_error(confidence, hits[:, 0], validate_args=False),
        )

    ours = partial(metrics, y, logits=logits)
    return [logits], {OURS: lambda: in_order(metrics, ours()), "torch": in_torch}


def _masks(rng, images, side):
    """Patches of 19 classes, some of them void, and predictions with a tenth of pixels wrong."""
    patches = rng.choice([*range(19), IGNORED], (images, 16, 16)).astype(np.uint8)
    y = patches.repeat(side // 16, axis=1).repeat(side // 16, axis=2)
    guesses = rng.integers(0, 19, y.shape, np.uint8)
    return y, np.where((rng.random(y.shape, np.float32) < 0.1) | (y == IGNORED), guesses, y)


def segmentation(quick):
    import torchmetrics.functional.classification as tc

    y, p = generate(_masks, 2 if quick else 16, side=32 if quick else 1024)
    options = {"num_classes": 19, "ignore_index": IGNORED}

    def by_bincount():
        kept = y != IGNORED
        matrix = np.bincount(y[kept].astype(np.intp) * 19 + p[kept], minlength=361).reshape(19, 19)
        return np.mean(matrix.diagonal() / (matrix.sum(0) + matrix.sum(1) - matrix.diagonal()))

    tensors = torch.from_numpy(p), torch.from_numpy(y)
    return [y, p], {
        OURS: partial(am.jaccard_score, y, p, average="macro", **options),
        "bincount": by_bincount,
        "torchmetrics": partial(
            tc.multiclass_jaccard_index, *tensors, validate_args=False, **options
        ),
    }


def _clicks(rng, rows):
    """Fifty impressions for each user, in no order. The users' ids are 63-bit hashes."""
    y, score = workloads.probability(rng, rows, positives=0.3)
    return y, score, rng.choice(rng.integers(0, 2**63, rows // 50), rows)


def click_through(quick):
    import polars as pl

    y, score, users = generate(_clicks, 1000 if quick else 10**7)
    frame, metrics = (
        pl.DataFrame({"y": y, "p": score, "user": users}),
        am.MetricSet([am.roc_auc_score]),
    )
    positives, negatives = pl.col("y").sum(), (1 - pl.col("y")).sum()
    wins = (pl.col("p").rank() * pl.col("y")).sum() - positives * (positives + 1) / 2

    def by_ranks():
        areas = frame.group_by("user").agg(auc=wins / (positives * negatives))
        return areas["auc"].drop_nans().mean()

    def ours():
        return np.nanmean(metrics(y, y_score=score, groups=users)["roc_auc_score"])

    return [y, score, users], {OURS: ours, "polars": by_ranks}


def retrieval(quick):
    return families.judged_lists(quick), families.retrieval(quick)[1]


def report(quick):
    """Three metrics, each with an interval from 1,000 resamples."""
    from rapidstats import Bootstrap

    y, p = generate(workloads.probability, 300 if quick else 10**5)
    metrics = am.MetricSet([am.roc_auc_score, am.average_precision_score, am.brier_score_loss])
    resamples = _PEERS_RESAMPLES if quick else 1000
    peer = Bootstrap(_PEERS_RESAMPLES, seed=0)

    def ours():
        intervals = am.bootstrap(metrics, y, y_proba=p, n_resamples=resamples, seed=0)
        return tuple(x.estimate for x in in_order(metrics, intervals))

    def theirs():
        return tuple(f(y, p)[1] for f in (peer.roc_auc, peer.average_precision, peer.brier_loss))

    return [y, p], {OURS: ours, "rapidstats": theirs}


def small_batches(quick):
    """An epoch's accuracy, macro F1 and loss, from 200 batches of 256 rows of 10 logits."""
    import torchmetrics
    import torchmetrics.classification as tc

    y, logits = generate(_logits, 256 * (2 if quick else 200), count=10)
    batches = list(zip(y.split(256), logits.split(256), strict=True))
    metrics = am.MetricSet([am.accuracy_score, MACRO_F1, am.log_loss], num_classes=10)
    labels = torchmetrics.MetricCollection(
        tc.MulticlassAccuracy(10, average="micro", validate_args=False),
        tc.MulticlassF1Score(10, validate_args=False),
    )
    loss = torchmetrics.MeanMetric(nan_strategy="disable")

    def ours():
        state = None
        for y, logits in batches:
            state = metrics.update(state, y, logits=logits)
        return in_order(metrics, metrics.compute(state))

    def theirs():
        labels.reset()
        loss.reset()
        for y, logits in batches:
            labels.update(logits, y)
            loss.update(functional.cross_entropy(logits, y))
        return *labels.compute().values(), loss.compute()

    return [y, logits], {OURS: ours, "torchmetrics": theirs}


_FIRST_VALUE = {
    OURS: "import arraymetrics as am; print(am.roc_auc_score(y, p))",
    "scikit-learn": "from sklearn.metrics import roc_auc_score; print(roc_auc_score(y, p))",
    "rapidstats": "from rapidstats.metrics import roc_auc; print(roc_auc(y, p))",
    "scors": "import scors; print(scors.roc_auc(y, p))",
}


def fresh_process(quick):
    """From starting Python to an AUC, with bytecode already on disk."""
    bytecode = tempfile.TemporaryDirectory()

    def run(script):
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode.name}
        data = "import numpy as np; p = np.sin(np.arange(1000.0)); y = np.arange(1000) % 3 == 0"
        return float(subprocess.check_output([sys.executable, "-c", f"{data}; {script}"], env=env))

    names = [OURS, "scors"] if quick else _FIRST_VALUE
    return [np.zeros(1000)], {
        name: families.compiled(partial(run, _FIRST_VALUE[name])) for name in names
    }


JOBS = {
    "perplexity and accuracy of 2,048 x 50,257 float32 logits": partial(
        language_model, torch.float32
    ),
    "the same in bfloat16": partial(language_model, torch.bfloat16),
    "five metrics of 50,000 x 1,000 logits": image_classifier,
    "mIoU of 1.7e7 uint8 pixels, some void": segmentation,
    "AUC of 1e7 rows by 2e5 users with hashed ids": click_through,
    "NDCG@10, MRR and recall@100 of 2,000 x 1,000": retrieval,
    "three intervals from 1e5 rows": report,
    "a stream of 200 batches of 256 x 10 logits": small_batches,
    "a fresh process, to its first AUC": fresh_process,
}


def _measure(name, options):
    arrays, rivals = JOBS[name](options.quick)
    ours = {"NumPy": rivals.pop(OURS)}
    seconds, values = timing.race(ours | rivals | {"read": read(arrays)}, budget=1.5)
    for rival in rivals:
        tolerance = 0.05 if JOBS[name] is report else 2e-3  # The peer gives the resamples' mean.
        assert timing.agree(values["NumPy"], values[rival], tolerance), f"{name}: {values}"
    if JOBS[name] is report and not options.quick:
        seconds["rapidstats"] *= 1000 / _PEERS_RESAMPLES
    return Cell(name, 0, seconds)


def jobs(options):
    table("Whole jobs", (_measure(name, options) for name in JOBS if options.only in name))
    generate.cache_clear()
