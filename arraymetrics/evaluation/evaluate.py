"""Train against test against the baseline, with intervals and a verdict."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from math import isfinite
from numbers import Real
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from .._typing import ArrayLike
from ..backends.ambient import on_the_datas_device
from ..core.metric import Function
from ..inputs import checks
from ..inputs.batch import Batch
from ..inputs.naming import within
from ..inputs.schema import PREDICTIONS, STANDARD
from ..inputs.task import SOURCES, Reads, Task, frozen, input_options
from ..metrics.classification import accuracy_score, balanced_accuracy_score
from ..metrics.precision_recall import f1_score
from ..metrics.probability import brier_score_loss, log_loss
from ..metrics.ranking import roc_auc_score
from ..metrics.regression import mean_absolute_error, root_mean_squared_error
from ..metrics.variance import r2_score
from .alignment import aligned
from .batches import kept_rows, row_count, with_task
from .bootstrap import check_resampling
from .choice import Chosen, Metrics, chosen
from .evaluator import RIVAL, Evaluator, direction
from .reports import Report
from .resampling import Advance, Resampler, progress_bar
from .sources import seed_sequence
from .verdicts import Judge, Limits, Scores, number
from .witness import Witness

Data: TypeAlias = tuple[ArrayLike, ArrayLike] | Mapping[str, ArrayLike]
Problem: TypeAlias = Literal["regression", "classification", "binary", "multiclass", "multilabel"]

_DRAWS_OF_A_VERDICT = 6
_IMBALANCE = 2  # The commonest class has at least so many times the weight of the rarest.


@on_the_datas_device
def evaluate(
    *,
    train: Data | None = None,
    test: Data,
    validation: Data | None = None,
    task: Problem | None = None,
    metrics: Metrics | None = None,
    baseline: ArrayLike | Mapping[str, ArrayLike] | None = None,
    attainable: float | None = None,
    num_classes: int | None = None,
    labels: ArrayLike | None = None,
    multilabel: bool | None = None,
    pos_label: Any = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    threshold: ArrayLike | None = None,
    n_resamples: int = 1000,
    confidence: float = 0.95,
    underfit_below: float | None = None,
    overfit_above: float = 0.1,
    seed: int | None = 0,
    progress: bool = False,
) -> Report:
    """A report on a model: each split's scores, the baseline, intervals, and a verdict.

    Each split is ``(y_true, y_pred)`` or a dict of data arguments, such as ``{"y_true": y,
    "y_proba": p}``. It may also have ``sample_weight``, ``mask`` and ``clusters``. ``task`` chooses
    metrics that suit the predictions; or pass ``metrics``. The first metric decides the verdict.
    ``underfit_below`` and ``overfit_above`` are shares of the room from baseline to perfect score.
    The options from ``num_classes`` to ``threshold`` are those of a ``MetricSet``.

    Args:
        train: The training rows. Leave them out for out-of-fold predictions.
        test: The test rows.
        validation: The validation rows, if any.
        task: ``"regression"`` or ``"classification"``.
        metrics: In place of ``task``: a metric, a list or dict of them, or a ``MetricSet``.
        baseline: A rival's predictions for the test rows, in place of the best constant.
        attainable: The best score of the first metric that any model could reach, if it is known.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        labels: Every class, sorted, as the columns of the scores then are.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        pos_label: The positive class, which a single score is for.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        threshold: The probability from which a score predicts its label, or one for each label.
        n_resamples: How many resamples to draw.
        confidence: The level of the intervals.
        underfit_below: In place of ``attainable``: the least gain that is not underfitting.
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
    least = 0 if underfit_below is None else underfit_below
    for name, share in (("underfit_below", least), ("overfit_above", overfit_above)):
        checks.number(name, share, "a share from 0 to 1", lambda x: 0 <= x <= 1)
    if attainable is not None:
        checks.number("attainable", attainable := frozen(attainable), "a finite score", isfinite)
        if underfit_below is not None:
            raise ValueError("attainable= and underfit_below= both set the bar; pass one of them")
    multilabel = True if task == "multilabel" and multilabel is None else multilabel
    meaning = input_options(
        num_classes, multilabel, class_axis, ignore_index, pos_label, labels, threshold
    )
    picked = None
    if metrics is not None:
        picked = chosen(metrics, meaning).beside(test if isinstance(test, Mapping) else ())
        for name, metric in picked.declared("whether high or low is better").items():
            direction(name, metric)  # Before the data, which an unfit metric reads by other names.
    reads: frozenset[Reads] = frozenset(["values" if task == "regression" else "labels"])
    given = {"train": train, "validation": validation, "test": test, RIVAL: baseline}
    splits = _read(given, picked, picked.task if picked else Task(meaning, reads))
    picked = picked or chosen(_usual_metrics(task, splits), meaning)
    splits = {name: with_task(batch, picked.task) for name, batch in splits.items()}
    draws = len(picked.metrics) * (2 + ("train" in splits)) + _DRAWS_OF_A_VERDICT
    with _progress(progress, draws * n_resamples) as advance:
        resampler = Resampler(n_resamples, confidence, "auto", seed_sequence(seed), advance, False)
        try:
            splits = aligned(splits, list(picked.traced.values()), "test")
            evaluator = Evaluator(picked.traced, splits, resampler)
            scores = {name: evaluator.line(name) for name in picked.metrics}
        except ValueError as error:
            if "y_pred holds continuous" in str(error):
                error.args = (f"{error} Or pass the split as {{'y_true': y, 'y_proba': p}}.",)
            raise
        rows = {name: row_count(batch) for name, batch in splits.items() if name != RIVAL}
        name, limits = evaluator.deciding, Limits(underfit_below, overfit_above, attainable)
        _check_attainable(name, scores[name], attainable, RIVAL in splits)
        judge = Judge(name, scores[name], Witness(evaluator, scores[name]), limits)
        verdict = judge.verdict(min(rows["test"], rows.get("train", rows["test"])))
    return Report(
        metrics=scores,
        verdict=verdict,
        evidence=tuple(judge.evidence),
        notes=(*evaluator.notes, *_undefined_resamples(scores, n_resamples)),
        rows=rows,
        confidence=float(confidence),
        n_resamples=int(n_resamples),
        marks=judge.marks,
    )


@contextmanager
def _progress(wanted: bool, total: int) -> Iterator[Advance]:
    """A verdict seldom takes all of its share of the total, so the bar is filled at the end."""
    done: list[int] = []
    with progress_bar(wanted, total) as advance:

        def counted(resamples: int) -> None:
            done.append(min(resamples, total - sum(done)))
            advance(done[-1])

        yield counted
        advance(total - sum(done))


def _check_attainable(name: str, x: Scores, attainable: float | None, has_rival: bool) -> None:
    """Catches a score of another metric, such as an AUC where the Brier loss decides."""
    if attainable is None:
        return
    lacking = (x.perfect - attainable) * (1 if x.higher_is_better else -1)
    if lacking < -1e-6 * x.room or (lacking > 2 * x.room > 0 and not has_rival):
        raise ValueError(
            f"attainable={attainable} must be a score of {name}, which decides the verdict, but "
            f"that runs from {number(x.baseline)} for the baseline to {number(x.perfect)}. To "
            "judge by another metric, put it first in metrics="
        )


def _read(given: Mapping[str, Any], metrics: Chosen | None, task: Task) -> dict[str, Batch]:
    splits: dict[str, Batch] = {}
    for name, data in given.items():
        if data is None and name != "test":
            continue
        with within(name):
            data = _rival(data, given["test"], metrics) if name == RIVAL else data
            arguments = _arguments(data, metrics)
            splits[name], _ = metrics.rows(arguments) if metrics else kept_rows(arguments, task)
    return splits


def _rival(predictions: Any, test: Data, metrics: Chosen | None) -> Mapping[str, ArrayLike]:
    """The test rows with a rival's predictions. Unnamed, those are of the model's own kind."""
    given = {name: x for name, x in _arguments(test, metrics).items() if x is not None}
    own = {name: given.pop(name) for name in PREDICTIONS if name in given}
    if not isinstance(predictions, Mapping):
        if len(set(map(id, own.values()))) > 1:
            raise ValueError(f"name the rival's predictions in a dict, as {' or '.join(own)}")
        if isinstance(predictions, Real) or getattr(predictions, "ndim", 1) == 0:
            raise ValueError("pass a rival's prediction for each test row, not a single number")
        return given | dict.fromkeys(own, predictions)
    if others := predictions.keys() - PREDICTIONS:
        raise ValueError(f"pass only the rival's predictions; {min(others)} comes from test")
    return given | dict(predictions)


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
    given = [batch.arrays.keys() for batch in splits.values()]
    has = {reads for reads, sources in SOURCES.items() if all(x & set(sources) for x in given)}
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
    elif not multilabel and "labels" in has and _is_imbalanced(splits.get("train", splits["test"])):
        # By accuracy, hardly any decision beats never predicting a rare class.
        usual["balanced_accuracy"] = balanced_accuracy_score
    if "labels" in has or "scores" not in has:
        usual |= dict(reversed(labels.items())) if multilabel else labels
    if "scores" in has:
        usual["roc_auc"] = partial(roc_auc_score, multi_class="ovr")
    return usual


def _is_imbalanced(batch: Batch) -> bool:
    y, weights = (batch.arrays.get(name) for name in ("y_true", "sample_weight"))
    y = batch.backend.to_host(y)
    classes = y.argmax(1) if y.ndim == 2 else np.searchsorted(np.unique(y), y)
    totals = np.bincount(classes, None if weights is None else batch.backend.to_host(weights))
    return bool(totals.max() >= _IMBALANCE * totals[totals > 0].min(initial=totals.max()))


def _undefined_resamples(scores: Mapping[str, Scores], n_resamples: int) -> list[str]:
    return [
        f"{name} is undefined on {x.test.n_undefined} of {n_resamples} resamples of test, which "
        "its interval leaves out."
        for name, x in scores.items()
        if x.test.n_undefined
    ]
