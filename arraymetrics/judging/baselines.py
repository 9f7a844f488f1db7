"""The score of a constant prediction, which any model should beat."""

from typing import Any

from .._typing import ArrayLike
from ..backends.ambient import on_the_datas_device
from ..engine.metric import Metric, declaration_of
from ..engine.one_shot import delivered
from ..inputs.batch import Batch
from ..inputs.naming import renamed
from ..metrics.accuracy import hamming_loss
from .batches import kept_rows, on_one_backend, with_predictions
from .choice import Metrics, chosen
from .references import References, score_of, without_rounding

_TRAIN = {"y_true": "y_train", "sample_weight": "train_weight", "mask": "train_mask"}
_TEST = {"y_true": "y_test"}


@on_the_datas_device
def baseline(
    metric: Metrics,
    y_train: ArrayLike,
    y_test: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    train_weight: ArrayLike | None = None,
    train_mask: ArrayLike | None = None,
    num_classes: int | None = None,
) -> Any:
    """The score on ``y_test`` of a constant that was fitted on ``y_train``; for a set, a dict.

    The constant is the mean for metrics of values, the commonest class (the least, on a tie) for
    metrics of labels, and the classes' frequencies for metrics of probabilities and scores.
    ``sample_weight`` and ``mask`` belong to ``y_test``.

    >>> baseline(accuracy_score, [1, 1, 1, 0, 0], [0, 1, 0, 1, 1])
    0.6
    """
    metrics = chosen(metric, num_classes)
    declared = metrics.declared("which constant suits it").values()
    with renamed(**_TRAIN):
        data = {"y_true": y_train, "sample_weight": train_weight, "mask": train_mask}
        train, _ = kept_rows(data, metrics.num_classes)
    with renamed(**_TEST):
        data = {"y_true": y_test, "sample_weight": sample_weight, "mask": mask}
        test, _ = kept_rows(data, metrics.num_classes)
    train, test = on_one_backend({"y_train": train, "y_test": test}).values()
    if any(_truth_is_labels(x, train) for x in declared):
        _check_labels(train, _TRAIN)
        _check_labels(test, _TEST)
    references, values = References(train, test, ("y_train", "y_test")), []
    for x in declared:
        with renamed(**_TRAIN):
            constant = references.constant(x)
        with renamed(**_TEST, y_pred="the constant fitted on y_train"):
            values.append(without_rounding(x, score_of(x, constant), test.backend.bits))
    return metrics.shaped(delivered(test.home, values))


def _truth_is_labels(metric: Metric, batch: Batch) -> bool:
    """A table of truths beside scores may hold any degrees of relevance."""
    reads = metric.definition.reads
    return reads != "values" and not (reads == "scores" and batch.arrays["y_true"].ndim == 2)


def _check_labels(batch: Batch, aliases: dict[str, str]) -> None:
    """Scores the truth against itself, which raises for whatever is wrong with it."""
    against_itself = with_predictions(batch, y_pred=batch.arrays["y_true"])
    with renamed(**aliases):
        score_of(declaration_of(hamming_loss).metric, against_itself)
