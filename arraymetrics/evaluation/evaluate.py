"""Train against test against the baseline, with intervals and a verdict."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

from .._typing import ArrayLike
from ..backends.ambient import on_the_datas_device
from ..core.metric import Function
from ..inputs import checks
from ..inputs.batch import Batch
from ..inputs.naming import within
from ..inputs.schema import PREDICTIONS, STANDARD
from ..inputs.task import SOURCES, Reads, Task, input_options
from ..metrics.classification import accuracy_score
from ..metrics.precision_recall import f1_score
from ..metrics.probability import brier_score_loss, log_loss
from ..metrics.ranking import roc_auc_score
from ..metrics.regression import mean_absolute_error, root_mean_squared_error
from ..metrics.variance import r2_score
from .alignment import aligned
from .batches import kept_rows, row_count, with_task
from .bootstrap import check_resampling
from .choice import Chosen, Metrics, chosen
from .evaluator import Evaluator, direction
from .reports import Report
from .verdicts import Scores, judge

Data: TypeAlias = tuple[ArrayLike, ArrayLike] | Mapping[str, ArrayLike]
Problem: TypeAlias = Literal["regression", "classification", "binary", "multiclass", "multilabel"]


@on_the_datas_device
def evaluate(
    *,
    train: Data,
    test: Data,
    validation: Data | None = None,
    task: Problem | None = None,
    metrics: Metrics | None = None,
    num_classes: int | None = None,
    labels: ArrayLike | None = None,
    multilabel: bool | None = None,
    pos_label: Any = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    threshold: ArrayLike | None = None,
    n_resamples: int = 1000,
    confidence: float = 0.95,
    underfit_below: float = 0.2,
    overfit_above: float = 0.1,
    seed: int | None = 0,
    progress: bool = False,
) -> Report:
    """A report on a model: each split's scores, the baseline, intervals, and a verdict.

    Each split is ``(y_true, y_pred)`` or a dict of data arguments, such as ``{"y_true": y,
    "y_proba": p}``. ``task`` chooses metrics that suit the predictions; or pass ``metrics``. The
    first metric decides the verdict. ``underfit_below`` bounds its training gain, and
    ``overfit_above`` its train-test gap, as shares of the room between baseline and perfect score.
    The options from ``num_classes`` to ``threshold`` are those of a ``MetricSet``.

    Args:
        train: The training rows.
        test: The test rows.
        validation: The validation rows, if any.
        task: ``"regression"`` or ``"classification"``.
        metrics: In place of ``task``: a metric, a list or dict of them, or a ``MetricSet``.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        labels: Every class, sorted, as the columns of the scores then are.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        pos_label: The positive class, which a single score is for.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        threshold: The probability from which a score predicts its label, or one for each label.
        n_resamples: How many resamples to draw.
        confidence: The level of the intervals.
        underfit_below: The least training gain of a model that is not underfitted.
        overfit_above: The largest train-test gap of a model that is not overfitted.
        seed: Fixes the random draws. With None they differ each time.
        progress: Whether to show a progress bar, which needs tqdm.

    Returns:
        A ``Report``, which prints as a table.

    >>> y = np.arange(200) % 2
    >>> noisy = np.where(np.arange(200) < 60, 1 - y, y)
    >>> report = evaluate(task="classification", train=(y, y), test=(y, noisy))
    >>> report.verdict, report.metrics["accuracy"].test.estimate
    ('overfitting', 0.7)
    """
    if task is None and metrics is None:
        raise TypeError("pass task='regression' or task='classification', or pass metrics=")
    checks.one_of("task", task, (*get_args(Problem), None))
    check_resampling(n_resamples, confidence)
    for name, share in (("underfit_below", underfit_below), ("overfit_above", overfit_above)):
        checks.number(name, share, "a share from 0 to 1", lambda x: 0 <= x <= 1)
    given = {"train": train, "validation": validation, "test": test}
    if validation is None:
        del given["validation"]
    multilabel = True if task == "multilabel" and multilabel is None else multilabel
    meaning = input_options(
        num_classes, multilabel, class_axis, ignore_index, pos_label, labels, threshold
    )
    picked = (
        None
        if metrics is None
        else chosen(metrics, meaning).beside(test if isinstance(test, Mapping) else ())
    )
    for name, metric in picked.traced.items() if picked else ():
        direction(name, metric)  # Before the data, of which an unfit metric may read other names.
    reads: frozenset[Reads] = frozenset(["values" if task == "regression" else "labels"])
    splits = _read(given, picked, picked.task if picked else Task(meaning, reads))
    picked = picked or chosen(_usual_metrics(task, splits), meaning)
    splits = {name: with_task(batch, picked.task) for name, batch in splits.items()}
    try:
        splits = aligned(splits, list(picked.traced.values()), "test")
        evaluator = Evaluator(picked, splits, n_resamples, confidence, seed)
    except ValueError as error:
        if "y_pred holds continuous" in str(error):
            error.args = (f"{error} Or pass the split as {{'y_true': y, 'y_proba': p}}.",)
        raise
    scores = evaluator.scores(progress)
    rows = {name: row_count(batch) for name, batch in splits.items()}
    name, fewest = evaluator.deciding, min(rows["train"], rows["test"])
    verdict, evidence = judge(name, scores[name], fewest, evaluator, underfit_below, overfit_above)
    return Report(
        metrics=scores,
        verdict=verdict,
        evidence=tuple(evidence),
        notes=(*evaluator.warnings(), *_undefined_resamples(scores, n_resamples)),
        rows=rows,
        confidence=float(confidence),
        n_resamples=int(n_resamples),
    )


def _read(given: Mapping[str, Data | None], metrics: Chosen | None, task: Task) -> dict[str, Batch]:
    splits = {}
    for name, data in given.items():
        with within(name):
            arguments = _arguments(data, metrics)
            splits[name], _ = metrics.rows(arguments) if metrics else kept_rows(arguments, task)
    return splits


def _arguments(data: Data | None, metrics: Chosen | None) -> Mapping[str, ArrayLike]:
    if isinstance(data, Mapping):
        known = (
            *STANDARD,
            *(name for x in (metrics.traced.values() if metrics else ()) for name in x.inputs),
        )
        for name in (name for name in data if name not in known or name == "groups"):
            raise ValueError(f"{name!r} is not a data argument; use {', '.join(known[:7])}")
        if all(data.get(name) is None for name in PREDICTIONS):
            raise ValueError(f"the predictions are missing; pass one of {', '.join(PREDICTIONS)}")
        return data
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise TypeError("a split is (y_true, y_pred), or a dict such as {'y_true': y, 'logits': z}")
    y_true, predictions = data
    named = {"y_pred": predictions} if metrics is None else metrics.named_predictions(predictions)
    return {"y_true": y_true, **named}


def _usual_metrics(task: Problem | None, splits: Mapping[str, Batch]) -> dict[str, Function]:
    if task == "regression":
        return {"r2": r2_score, "rmse": root_mean_squared_error, "mae": mean_absolute_error}
    given = set.intersection(*(set(batch.arrays) for batch in splits.values()))
    has = {reads for reads, sources in SOURCES.items() if given.intersection(sources)}
    declared = splits["test"].schema.task.options.multilabel
    multilabel = splits["test"].arrays["y_true"].ndim == 2 and declared is not False
    if multilabel and task in ("binary", "multiclass"):
        raise ValueError(
            f"y_true has several entries in each row, but task={task!r}. If they are one-hot, pass "
            "multilabel=False"
        )
    # The macro average needs no positive class, so it suits any labels and any number of them.
    macro_f1 = partial(f1_score, average="macro")
    labels: dict[str, Function] = {"accuracy": accuracy_score, "macro_f1": macro_f1}
    usual: dict[str, Function] = {}
    if "probabilities" in has and not multilabel:
        # First, because it notices timid or rash probabilities, and one row cannot ruin it.
        usual.update(brier=brier_score_loss, log_loss=log_loss)
    if "labels" in has or "scores" not in has:
        usual |= dict(reversed(labels.items())) if multilabel else labels
    if "scores" in has:
        usual["roc_auc"] = partial(roc_auc_score, multi_class="ovr")
    return usual


def _undefined_resamples(scores: Mapping[str, Scores], n_resamples: int) -> list[str]:
    return [
        f"{name} is undefined on {x.test.n_undefined} of {n_resamples} resamples of test, which "
        "its interval leaves out."
        for name, x in scores.items()
        if x.test.n_undefined
    ]
