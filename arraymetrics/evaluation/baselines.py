"""The score of the best constant prediction, which any model should beat."""

from typing import Any

from .._typing import ArrayLike
from ..backends.ambient import on_the_datas_device
from ..core.metric import Metric, declaration_of
from ..core.one_shot import delivered
from ..inputs.batch import Batch
from ..inputs.naming import renamed
from ..inputs.task import input_options
from ..metrics.classification import hamming_loss
from .alignment import aligned, has_classes
from .batches import kept_rows, with_predictions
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
    labels: ArrayLike | None = None,
    multilabel: bool | None = None,
    pos_label: Any = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    **columns: ArrayLike,
) -> Any:
    """The score on ``y_test`` of the best constant for ``y_train``; for a set, a dict.

    The constant is the one that the metric scores best on ``y_train``: the mean for squared error,
    the median for absolute error, the commonest class for accuracy, always "yes" for F1, and the
    classes' frequencies for log loss. It is searched for, so this holds for your own metrics too.
    ``sample_weight`` and ``mask`` belong to ``y_test``. The options from ``num_classes`` on are
    those of a ``MetricSet``.

    Args:
        metric: A metric, a list or dict of them, or a ``MetricSet``.
        y_train: The truth that the constant is fitted on.
        y_test: The truth that it is scored on.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        train_weight: As ``sample_weight``, for ``y_train``.
        train_mask: As ``mask``, for ``y_train``.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        labels: Every class, sorted, as the columns of the scores then are.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        pos_label: The positive class, which a single score is for.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        **columns: Data that metrics of your own read, by name.

    >>> baseline(accuracy_score, [1, 1, 1, 0, 0], [0, 1, 0, 1, 1])
    0.6
    """
    meaning = input_options(num_classes, multilabel, class_axis, ignore_index, pos_label, labels)
    metrics = chosen(metric, meaning).beside(columns)
    declared = metrics.declared("which constant suits it").values()
    for name, x in metrics.traced.items():
        if len(x.definition.all_reads) > 1 or x.definition.reads == "columns":
            raise ValueError(
                f"{name} does not read one kind of prediction, so no constant suits it"
            )
    with renamed(**_TRAIN):
        data = {"y_true": y_train, "sample_weight": train_weight, "mask": train_mask}
        train, _ = kept_rows(data, metrics.task)
    with renamed(**_TEST):
        data = {"y_true": y_test, "sample_weight": sample_weight, "mask": mask}
        test, _ = metrics.rows(data | columns)
    if any(_truth_is_labels(x, train) for x in declared):
        _check_labels(train, _TRAIN)
        _check_labels(test, _TEST)
    train, test = aligned({"y_train": train, "y_test": test}, list(declared), "y_test").values()
    references, values = References(train, test, ("y_train", "y_test")), []
    for x in declared:
        with renamed(**_TRAIN):
            constant = references.constant(x)
        with renamed(**_TEST, y_pred="the constant fitted on y_train"):
            values.append(without_rounding(x, score_of(x, constant), test.backend.bits))
    results = delivered(test.output_backend, values)
    return metrics.shaped(dict(zip(metrics.metrics, results, strict=True)))


def _truth_is_labels(metric: Metric, batch: Batch) -> bool:
    """A table of truths may also hold degrees of relevance, or soft labels."""
    reads = metric.definition.reads
    return reads == "labels" or (has_classes(metric) and batch.arrays["y_true"].ndim == 1)


def _check_labels(batch: Batch, aliases: dict[str, str]) -> None:
    """Scores the truth against itself, which raises for whatever is wrong with it."""
    against_itself = with_predictions(batch, y_pred=batch.arrays["y_true"])
    with renamed(**aliases):
        score_of(declaration_of(hamming_loss).metric, against_itself)
