"""Retrieval, soft labels, segmentation, images, clustering and forecasts.

Each peer gets its own form of the input, made outside the timing. A peer is imported only by the
cells that time it, and ``--quick`` leaves out those that Numba would first have to compile.
"""

from functools import partial

import jax
import numpy as np
import torch
from torch.nn import functional

import arraymetrics as am

from . import timing, workloads
from .timing import duration, times
from .workloads import generate

OURS = "Ours"
IGNORED = 255


def compiled(call):
    """The race gives no second turn to a rival whose first took seconds, as compiling can."""
    call()
    return call


def _jitted(function, *arrays):
    function, arrays = jax.jit(function), jax.tree.map(jax.numpy.asarray, arrays)
    return compiled(lambda: jax.block_until_ready(function(*arrays)))


def in_order(metrics, values):
    return tuple(values[name] for name in metrics.metrics)


# Retrieval

RANKING = am.MetricSet(
    {
        "ndcg@10": partial(am.ndcg_score, k=10),
        "mrr": am.mean_reciprocal_rank,
        "recall@100": partial(am.recall_at_k, k=100),
    }
)


def _rank(y, scores, **queries):
    return in_order(RANKING, RANKING(y, y_score=scores, **queries))


def judged_lists(quick):
    queries, documents = (20, 120) if quick else (2000, 1000)
    return generate(workloads.judged_documents, queries, count=documents)


def retrieval(quick, flat=False):
    import pytrec_eval

    y, scores = judged_lists(quick)
    judged = {f"q{q}": {f"d{d}": int(x[d]) for d in np.flatnonzero(x)} for q, x in enumerate(y)}
    names = [f"d{d}" for d in range(y.shape[1])]
    run = {f"q{q}": dict(zip(names, x, strict=True)) for q, x in enumerate(scores.tolist())}
    evaluator = pytrec_eval.RelevanceEvaluator(judged, {"ndcg_cut.10", "recip_rank", "recall.100"})

    def trec():
        each = evaluator.evaluate(run).values()
        measures = ("ndcg_cut_10", "recip_rank", "recall_100")
        return tuple(np.mean([query[name] for query in each]) for name in measures)

    queries = np.repeat(np.arange(len(y)), y.shape[1])
    ours = partial(_rank, y.ravel(), scores.ravel(), queries=queries)
    rivals = {OURS: ours if flat else partial(_rank, y, scores), "pytrec_eval": trec}
    if not quick:
        import ranx

        # A Run is sorted as it is made, so ranx's time includes no ranking.
        call = partial(ranx.evaluate, ranx.Qrels(judged), ranx.Run(run), list(RANKING.metrics))
        rivals["ranx"] = compiled(lambda: in_order(RANKING, call(save_results_in_run=False)))
    return y.shape, rivals


def jitted_retrieval(quick):
    import rax

    def theirs(y, scores):
        return (
            rax.ndcg_metric(scores, y, topn=10, gain_fn=lambda relevance: relevance),
            rax.mrr_metric(scores, y),
            rax.recall_metric(scores, y, topn=100),
        )

    y, scores = judged_lists(quick)
    return y.shape, {
        OURS: _jitted(_rank, y, scores),
        "rax": _jitted(theirs, y.astype(np.float32), scores),
    }


# Soft labels


def _torch_brier(y, p):
    return functional.mse_loss(p, y, reduction="sum") / len(y)


def _torch_divergence(y, log_p):
    return functional.kl_div(log_p, y, reduction="batchmean")


def soft_labels(metric, argument, theirs, quick):
    rows, classes = (100, 10) if quick else (20_000, 1000)
    y, p = generate(workloads.distributions, rows, count=classes)
    scores = np.log(p) if argument == "logits" else p
    return y.shape, {
        OURS: partial(metric, y, **{argument: scores}),
        "torch": partial(theirs, torch.from_numpy(y), torch.from_numpy(scores)),
    }


# Segmentation


def _label_maps(rng, images, classes, side):
    """Square patches of one class, of which 5% are void, and logits that mostly favour it."""
    patches = rng.integers(0, classes, (images, 16, 16))
    y = patches.repeat(side // 16, axis=1).repeat(side // 16, axis=2)
    logits = rng.standard_normal((images, classes, side, side), np.float32)
    logits += np.float32(3) * (y[:, None] == np.arange(classes)[:, None, None])
    void = (rng.random(patches.shape) < 0.05).repeat(side // 16, axis=1).repeat(side // 16, axis=2)
    return np.where(void, IGNORED, y), logits


def segmentation(quick, each_image=False):
    import torchmetrics.functional.classification as tc

    images, classes, side = (2, 5, 16) if quick else (8, 21, 512)
    y, logits = generate(_label_maps, images, classes=classes, side=side)
    metrics = am.MetricSet(
        [partial(am.jaccard_score, average="macro"), partial(am.f1_score, average="macro")],
        class_axis=1,
        ignore_index=IGNORED,
        num_groups=images if each_image else None,
    )
    groups = np.arange(images) if each_image else None
    options = {"num_classes": classes, "ignore_index": IGNORED, "validate_args": False}

    def pooled(y, p):
        scores = (tc.multiclass_jaccard_index, tc.multiclass_f1_score)
        return tuple(score(p, y, **options) for score in scores)

    def theirs(y, logits):
        # The functions of torchmetrics.segmentation can't ignore pixels, so each image is a call.
        p = logits.argmax(1)
        return tuple(zip(*map(pooled, y, p), strict=True)) if each_image else pooled(y, p)

    return logits.shape, {
        OURS: lambda: in_order(metrics, metrics(y, logits=logits, groups=groups)),
        "torchmetrics": partial(theirs, torch.from_numpy(y), torch.from_numpy(logits)),
    }


# Images


def _images(quick, metric, of_one_image, in_jax, in_torch):
    images, side = (2, 32) if quick else (16, 256)
    x, y = generate(workloads.images, images, side=side)
    tensors = (torch.from_numpy(np.moveaxis(z, -1, 1).copy()) for z in (x, y))
    return x.shape, {
        OURS: partial(metric, x, y, data_range=1.0),
        "scikit-image": lambda: np.mean(list(map(partial(of_one_image, data_range=1.0), x, y))),
        "jitted dm-pix": _jitted(lambda x, y: in_jax(x, y).mean(), x, y),
        "torchmetrics": partial(in_torch, *tensors, data_range=1.0),
    }


def psnr(quick):
    import dm_pix
    import skimage.metrics
    from torchmetrics.functional import image

    return _images(
        quick,
        am.peak_signal_noise_ratio,
        skimage.metrics.peak_signal_noise_ratio,
        dm_pix.psnr,
        partial(image.peak_signal_noise_ratio, dim=(1, 2, 3)),
    )


def ssim(quick):
    import dm_pix
    import skimage.metrics
    from torchmetrics.functional import image

    def in_torch(x, y, data_range):
        """Its own mean includes a border of windows that reach into reflected pixels."""
        _, windows = image.structural_similarity_index_measure(
            x, y, data_range=data_range, return_full_image=True
        )
        return windows[..., 5:-5, 5:-5].mean()

    as_published = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": -1}
    of_one_image = partial(skimage.metrics.structural_similarity, **as_published)
    return _images(quick, am.structural_similarity, of_one_image, dm_pix.ssim, in_torch)


# Clustering and forecasts


def clustering(name, quick):
    import sklearn.metrics

    rows, clusters = (1000, 10) if quick else (10**6, 100)
    y, p = generate(workloads.classes, rows, count=clusters)
    return f"{timing.count(rows)} rows, {clusters} clusters", {
        OURS: partial(getattr(am, name), y, p),
        "scikit-learn": partial(getattr(sklearn.metrics, name), y, p),
    }


def crps(quick):
    import scoringrules

    y, members = generate(workloads.ensembles, 100 if quick else 10**5, count=50)

    def theirs(backend):
        return scoringrules.crps_ensemble(y, members, backend=backend).mean()

    rivals = {OURS: partial(am.crps_score, y, members), "scoringrules": partial(theirs, "numpy")}
    if not quick:
        rivals["scoringrules, Numba"] = compiled(partial(theirs, "numba"))
    return members.shape, rivals


FAMILIES = {
    "retrieval": {
        "NDCG@10, MRR and recall@100, padded": retrieval,
        "NDCG@10, MRR and recall@100, flat": partial(retrieval, flat=True),
        "NDCG@10, MRR and recall@100, jitted": jitted_retrieval,
    },
    "soft labels": {
        "log loss of logits": partial(
            soft_labels, am.log_loss, "logits", lambda y, z: functional.cross_entropy(z, y)
        ),
        "Brier score": partial(soft_labels, am.brier_score_loss, "y_proba", _torch_brier),
        "KL of logits": partial(
            soft_labels,
            am.kl_divergence,
            "logits",
            lambda y, z: _torch_divergence(y, z.log_softmax(-1)),
        ),
        "KL of probabilities": partial(
            soft_labels, am.kl_divergence, "y_proba", lambda y, p: _torch_divergence(y, p.log())
        ),
    },
    "segmentation": {
        "mIoU and Dice, pooled": segmentation,
        "mIoU and Dice, per image": partial(segmentation, each_image=True),
    },
    "images": {"PSNR": psnr, "SSIM": ssim},
    "clustering": {
        "adjusted Rand": partial(clustering, "adjusted_rand_score"),
        "NMI": partial(clustering, "normalized_mutual_info_score"),
        "V-measure": partial(clustering, "v_measure_score"),
        "AMI": partial(clustering, "adjusted_mutual_info_score"),
    },
    "forecasts": {"CRPS": crps},
}


def _measure(job, quick):
    size, rivals = job(quick)
    seconds, values = timing.race(rivals)
    ours = values.pop(OURS)
    wrong = [
        f"{peer} gives {np.asarray(value)}, and we give {np.asarray(ours)}"
        for peer, value in values.items()
        if not timing.agree(ours, value, 1e-4)
    ]
    return size if isinstance(size, str) else " x ".join(f"{n:,}" for n in size), seconds, wrong


def _print(family, cells):
    names = list(dict.fromkeys(name for _, seconds, _ in cells.values() for name in seconds))
    row = timing.table(family.capitalize(), "Job", "Size", *names, "Ratio to the fastest", "Values")
    for job, (size, seconds, wrong) in cells.items():
        fastest = min(x for name, x in seconds.items() if name != OURS)
        durations = (duration(seconds[name]) if name in seconds else "" for name in names)
        row(job, size, *durations, times(fastest / seconds[OURS]), "DIFFER" if wrong else "agree")
    for job, (_, _, wrong) in cells.items():
        for message in wrong:
            print(f"\n{job}: {message}")


def families(options):
    """``--only`` takes parts of a family's or a job's name, in any case, with ``|`` between."""
    wanted, differ = options.only.lower().split("|"), False
    for family, jobs in FAMILIES.items():
        cells = {
            name: _measure(job, options.quick)
            for name, job in jobs.items()
            if any(text in f"{family}: {name}".lower() for text in wanted)
            and not (options.no_jax and job is jitted_retrieval)
        }
        if cells:
            _print(family, cells)
            differ |= any(wrong for _, _, wrong in cells.values())
    generate.cache_clear()
    assert not differ, "a peer's value differs from ours"
