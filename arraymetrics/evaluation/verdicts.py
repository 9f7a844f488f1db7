"""The rule that turns one metric's figures into a verdict."""

from math import isfinite
from typing import Literal, NamedTuple, Protocol, TypeAlias

from .intervals import Interval

Verdict: TypeAlias = Literal[
    "underfitting", "overfitting", "no better than baseline", "good fit", "inconclusive"
]

_FEWEST_ROWS = 30
_WORTH_HAVING = 0.4  # A gain, as a share of the room, that must be ruled out before giving up.
_WORTH_DARING = 0.05  # On rows that it separates, any sound classifier gains a little by boldness.
_WORTH_FEARING = 0.25  # A gap that is too large to call a good fit, even if it may be noise.

MEANINGS: dict[Verdict, str] = {
    "underfitting": "The model is too simple, or too constrained, to fit even its training rows.",
    "overfitting": "The model does much better on its training rows than on new ones.",
    "no better than baseline": "A constant prediction does as well on new rows.",
    "good fit": "The model fits well: it beats the baseline, and holds up on new rows.",
    "inconclusive": "There is too little data to tell.",
}
REMEDIES: dict[Verdict, tuple[str, ...]] = {
    "underfitting": (
        "Add capacity: a richer model, more features, or longer training.",
        "Weaken the regularisation.",
        "More data alone will not help. If no model does better, the targets are mostly noise.",
    ),
    "overfitting": (
        "Strengthen the regularisation: an L1 or L2 penalty, pruning, or early stopping.",
        "Reduce capacity: a smaller model, or fewer features.",
        "Train on more data, and check that both splits come from the same source.",
    ),
    "no better than baseline": (
        "Check that features, labels and predictions are in the same order.",
        "Look for features that say something about the target.",
        "If they do, add capacity or weaken the regularisation.",
    ),
    "good fit": (),
    "inconclusive": ("Get more data, above all for the test split, or use cross-validation.",),
}


class Scores(NamedTuple):
    """One metric's line of a report. ``gain`` and ``gap`` are read in the metric's direction."""

    train: float
    validation: float | None
    test: Interval
    baseline: float
    perfect: float
    gain: Interval
    """How much better than the baseline the model is on the test rows."""
    gap: Interval
    """How much better the model is on the training rows than on the test rows."""
    higher_is_better: bool

    @property
    def room(self) -> float:
        """How much better than the baseline a perfect model is on the test rows."""
        return (self.perfect - self.baseline) * (1 if self.higher_is_better else -1)


class Witness(Protocol):
    """Further paired gains, which are only measured if the rule comes to need them."""

    def train_gain(self) -> tuple[Interval, float]:
        """Over the baseline on the training rows, and the room there."""

    def over_shuffled(self) -> Interval:
        """Over the model's own test predictions, dealt out to the wrong rows."""

    def from_boldness(self) -> Interval | None:
        """On the training rows, from doubling each prediction's distance from the baseline."""


def number(x: float) -> str:
    """Four significant digits, or a whole number where that reads better than an exponent."""
    return f"{x:,.0f}" if 1e4 <= abs(x) < 1e9 else f"{x + 0.0:#.4g}".removesuffix(".")


def span(x: Interval) -> str:
    return f"[{number(x.low)}, {number(x.high)}]"


def judge(
    name: str,
    scores: Scores,
    rows: int,
    ask: Witness,
    underfit_below: float,
    overfit_above: float,
) -> tuple[Verdict, list[str]]:
    """The verdict and its evidence. ``rows`` is the size of the smaller of train and test."""
    gain, gap, room = scores.gain, scores.gap, scores.room
    if rows < _FEWEST_ROWS:
        return "inconclusive", [f"A split has {rows} rows; intervals need at least {_FEWEST_ROWS}."]
    if not all(map(isfinite, (*gain[:3], *gap[:3], room))):
        return "inconclusive", [f"{name} is undefined for the model, or for the baseline."]
    if room <= 1e-9 * max(abs(scores.baseline), abs(scores.perfect)):
        return "inconclusive", [f"The baseline's {name} is perfect, so no model can beat it."]

    def told(x: Interval, whole: float = room) -> str:
        return f"{number(x.estimate)} {span(x)}, or {x.estimate / whole:.0%} of the room"

    evidence = [
        f"Judged by {name}. The room between the baseline and a perfect score is {number(room)}.",
        f"The gain over the baseline on the test rows is {told(gain)}.",
        f"The gap between train and test is {told(gap)}.",
    ]
    beats_baseline = gain.low > 0
    if gap.estimate > overfit_above * room and gap.low > overfit_above * room / 2:
        if beats_baseline:
            return "overfitting", evidence
        if ask.over_shuffled().low > 0:
            found = "The test predictions beat a shuffle of themselves, so there is signal to fit."
            return "overfitting", [*evidence, found]
        evidence.append("The test predictions do no better than a shuffle of themselves.")
    if not beats_baseline:
        if gain.high > _WORTH_HAVING * room:
            return "inconclusive", [*evidence, "The gain could be nothing, or could be large."]
        return "no better than baseline", evidence
    train_gain, train_room = ask.train_gain()
    if train_room > 0 and train_gain.high < underfit_below * train_room:
        evidence.append(f"Even on the training rows, the gain is {told(train_gain, train_room)}.")
        return "underfitting" if train_gain.low > 0 else "no better than baseline", evidence
    if (bolder := ask.from_boldness()) is not None and bolder.low > _WORTH_DARING * train_room:
        found = (
            "The predictions stay too close to the baseline: going twice as far would gain "
            f"{number(bolder.estimate)} {span(bolder)} on the training rows."
        )
        return "underfitting", [*evidence, found]
    if gap.estimate > max(_WORTH_FEARING, overfit_above) * room:
        return "inconclusive", [*evidence, "The gap is large, but could be noise."]
    return "good fit", evidence
