"""The rule that turns one metric's figures into a verdict."""

from math import isfinite
from typing import Literal, NamedTuple, Protocol, TypeAlias

from .intervals import Interval

Verdict: TypeAlias = Literal[
    "underfitting",
    "underfitting or noisy",
    "overfitting",
    "miscalibrated",
    "no better than baseline",
    "good fit",
    "inconclusive",
]

_FEWEST_ROWS = 30
# Shares of the room:
_WORTH_HAVING = 0.4  # A gain that must be ruled out before giving up.
_WORTH_DARING = 0.05  # What bolder values must gain.
_WORTH_FEARING = 0.25  # A gap that is too large to call a good fit, even if it may be noise.
_NEAR_PERFECT = 0.6
# Shares of the gain that is at stake:
_WORTH_MENDING = 0.1
_NEARLY_DOUBLE = 0.75

MEANINGS: dict[Verdict, str] = {
    "underfitting": "The model is too simple, or too constrained, to fit what there is to learn.",
    "underfitting or noisy": (
        "The model beats the baseline, but is far from perfect. Predictions alone cannot say "
        "whether a better model exists."
    ),
    "miscalibrated": "The model ranks the rows well, but its probabilities are off.",
    "overfitting": "The model does much better on its training rows than on new ones.",
    "no better than baseline": "On new rows, a constant, chance or the rival does as well.",
    "good fit": "The model fits well: it beats the baseline, and holds up on new rows.",
    "inconclusive": "There is too little data to tell.",
}
REMEDIES: dict[Verdict, tuple[str, ...]] = {
    "underfitting": (
        "Add capacity: a richer model, more features, or longer training.",
        "Weaken the regularisation.",
        "More data alone will not help.",
    ),
    "underfitting or noisy": (
        "Try a richer model, more features, or weaker regularisation.",
        "If none does better, the rest is noise. Pass the best score that you know as attainable=.",
    ),
    "miscalibrated": (
        "Recalibrate on held-out rows: temperature scaling, Platt scaling or isotonic regression.",
        "Class weights and resampling shift probabilities, and regularisation shrinks them.",
        "If only the order or the decisions matter, judge it by AUC or by a metric of labels.",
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
        "If a class is rare, judge by balanced accuracy or AUC, and not by accuracy.",
    ),
    "good fit": (),
    "inconclusive": ("Get more data, above all for the test split, or use cross-validation.",),
}


class Scores(NamedTuple):
    """One metric's line of a report. ``gain`` and ``gap`` are read in the metric's direction."""

    train: float | None
    validation: float | None
    test: Interval
    baseline: float
    perfect: float
    gain: Interval
    """How much better than the baseline the model is on the test rows."""
    gap: Interval | None
    """How much better the model is on the training rows, if any, than on the test rows."""
    higher_is_better: bool

    @property
    def room(self) -> float:
        """How much better than the baseline a perfect model is on the test rows."""
        return (self.perfect - self.baseline) * (1 if self.higher_is_better else -1)


class Limits(NamedTuple):
    underfit_below: float | None
    overfit_above: float
    attainable: float | None


class Witness(Protocol):
    """Further figures of the deciding metric. Most are only measured if the rule needs them."""

    has_rival: bool
    reads_values: bool

    def over_constant(self) -> tuple[Interval, float]:
        """The test gain over the constant to beat, and its score: the baseline's, as a rule."""

    def by_chance(self, gain: Interval) -> float:
        """The mean score of the model's test predictions, dealt out to the wrong rows."""

    def over_shuffled(self) -> Interval:
        """The gain over one such shuffle."""

    def from_boldness(self, least: float) -> Interval | None:
        """From going twice as far from the constant. None unless that gains over ``least``."""

    def from_calibration(self, least: float) -> Interval | None:
        """From recalibrating the probabilities. None unless that gains over ``least``."""

    def ranking(self) -> Interval | None:
        """The test AUC, if the metric reads probabilities."""

    def ranking_gap(self) -> float | None:
        """How much higher that AUC is on the training rows."""


def number(x: float) -> str:
    """Four significant digits, or a whole number where that reads better than an exponent."""
    return f"{x:,.0f}" if 1e4 <= abs(x) < 1e9 else f"{x + 0.0:#.4g}".removesuffix(".")


def span(x: Interval) -> str:
    return f"[{number(x.low)}, {number(x.high)}]"


class Judge:
    """Applies the rule, and keeps what it found on the way."""

    def __init__(self, name: str, scores: Scores, ask: Witness, limits: Limits) -> None:
        self._name, self._scores, self._ask, self._limits = name, scores, ask, limits
        self._sign = 1 if scores.higher_is_better else -1
        self.evidence: list[str] = []
        self.marks: dict[str, float] = {}
        """Scores that the evidence holds the model against, beside the baseline."""

    def verdict(self, rows: int) -> Verdict:
        """``rows`` is the size of the smaller of train and test."""
        scores, gap = self._scores, self._scores.gap
        if obstacle := self._obstacle(rows):
            self.evidence.append(obstacle)
            return "inconclusive"
        self._describe()
        gain, room = self._against_constant()
        if self._ask.has_rival and not scores.gain.low > 0:
            return self._unproven(scores.gain.high, room)
        if not (room > 0 and isfinite(gain.low)):
            return "no better than baseline"
        luck = self._luck(gain) if gain.low > 0 else 0.0
        is_better, limit = gain.low > luck, self._limits.overfit_above * room
        if gap and gap.estimate > limit and self._ranks_alike():
            gap = None
        if (
            gap
            and gap.estimate > limit
            and gap.low > limit / 2
            and (is_better or self._has_signal())
        ):
            return "overfitting"
        if is_better and self._is_timid(gain, room):
            return "underfitting"
        if self._is_miscalibrated(gain):
            return "miscalibrated"
        if not is_better and (verdict := self._if_unproven(gain, luck, room)):
            return verdict
        if gap and gap.estimate > max(_WORTH_FEARING * room, limit):
            self.evidence.append("The gap is large, but could be noise.")
            return "inconclusive"
        return self._of_level(gain, room)

    def _obstacle(self, rows: int) -> str:
        name, x = self._name, self._scores
        if rows < _FEWEST_ROWS:
            return f"A split has {rows} rows; intervals need at least {_FEWEST_ROWS}."
        if isfinite(x.test.estimate) and not isfinite(x.test.low) and not x.test.n_undefined:
            return f"{name} has no interval. That takes several clusters, or queries."
        if not all(map(isfinite, (*x.gain[:3], *(x.gap or ())[:3], x.baseline))):
            return f"{name} is undefined for the model, or for the baseline."
        if not isfinite(x.perfect):
            is_given = self._limits.attainable is not None
            return "" if is_given else f"A perfect {name} is not finite. Pass attainable=."
        if x.room <= 1e-9 * max(abs(x.baseline), abs(x.perfect)):
            return f"The baseline's {name} is perfect, so no model can beat it."
        return ""

    def _describe(self) -> None:
        """Shares are of the line's own room, which is also the scale of the plot."""
        x, whose = self._scores, "rival" if self._ask.has_rival else "baseline"

        def told(part: Interval) -> str:
            share = f", or {part.estimate / x.room:z.0%} of the room" if isfinite(x.room) else ""
            return f"{number(part.estimate)} {span(part)}{share}"

        self.evidence += [
            f"Judged by {self._name}. The room between the {whose} and a perfect score is "
            f"{number(x.room)}.",
            f"The gain over the {whose} on the test rows is {told(x.gain)}.",
            f"The gap between train and test is {told(x.gap)}."
            if x.gap
            else "Without train=, overfitting cannot be seen.",
        ]

    def _against_constant(self) -> tuple[Interval, float]:
        """The gain and the room that the rule goes by."""
        x, (gain, constant) = self._scores, self._ask.over_constant()
        if gain is not x.gain:
            self.marks["best constant for test"] = constant
            why = "" if self._ask.has_rival else "The test rows differ from the training rows. "
            self.evidence.append(
                f"{why}The best constant for the test rows scores {number(constant)}, and the gain "
                f"over that is {number(gain.estimate)} {span(gain)}."
            )
        top = x.perfect if isfinite(x.perfect) else self._limits.attainable or 0.0
        return gain, self._sign * (top - constant)

    def _luck(self, gain: Interval) -> float:
        """How much of the gain the same predictions would have for any rows."""
        chance = self._ask.by_chance(gain)
        luck = gain.estimate - self._sign * (self._scores.test.estimate - chance)
        if luck >= gain.low:
            self.marks["shuffled predictions"] = chance
            self.evidence.append(
                f"Shuffled, the same predictions score {number(chance)}, so the gain may be chance."
            )
        return luck if luck > 0 else 0.0

    def _unproven(self, most: float, room: float) -> Verdict:
        if most > _WORTH_HAVING * room:
            self.evidence.append("The gain could be nothing, or could be large.")
            return "inconclusive"
        return "no better than baseline"

    def _if_unproven(self, gain: Interval, luck: float, room: float) -> Verdict | None:
        """With few events, the AUC of probabilities shows a gain long before their loss does."""
        auc, most = self._ask.ranking(), gain.high - luck
        if auc is None or not isfinite(auc.low):
            return self._unproven(most, room)
        if auc.low > 0.5:
            self.evidence.append(
                f"It ranks the rows: its AUC is {number(auc.estimate)} {span(auc)}."
            )
            if gain.high > luck:
                return None if gain.estimate > luck else "inconclusive"
        return self._unproven(min(most, (2 * auc.high - 1) * room), room)

    def _ranks_alike(self) -> bool:
        """A forest is surer of its training rows, without ranking new ones any worse."""
        gap = self._ask.ranking_gap()
        if gap is None or not gap < self._limits.overfit_above / 3:
            return False
        self.evidence.append(f"It ranks new rows about as well: the gap in AUC is {number(gap)}.")
        return True

    def _has_signal(self) -> bool:
        found = self._ask.over_shuffled().low > 0
        self.evidence.append(
            "The test predictions beat a shuffle of themselves, so there is signal to fit."
            if found
            else "The test predictions do no better than a shuffle of themselves."
        )
        return found

    def _is_timid(self, gain: Interval, room: float) -> bool:
        """Probabilities that are only somewhat timid count as miscalibrated."""
        least = _NEARLY_DOUBLE * gain.estimate
        least = min(least, _WORTH_DARING * room) if self._ask.reads_values else least
        bolder = self._ask.from_boldness(least)
        if bolder is None or not bolder.low > least / 2:
            return False
        self.evidence.append(
            "The predictions stay too close to a constant: going twice as far would gain "
            f"{number(bolder.estimate)} {span(bolder)}."
        )
        return True

    def _is_miscalibrated(self, gain: Interval) -> bool:
        mended = self._ask.from_calibration(_WORTH_MENDING * max(gain.estimate, 0))
        if mended is None or not mended.low > 0:
            return False
        auc = self._ask.ranking()
        if auc is None or not auc.low > 0.5:
            return False
        self.evidence.append(
            f"It ranks the rows, with an AUC of {number(auc.estimate)}, and recalibrating its "
            f"probabilities would gain {number(mended.estimate)} {span(mended)}."
        )
        return True

    def _of_level(self, gain: Interval, room: float) -> Verdict:
        """For a model with no other fault: whether its score is high enough."""
        x, sign, (share, _, attainable) = self._scores, self._sign, self._limits
        if attainable is None:
            lacking = (_NEAR_PERFECT if share is None else share) * room - gain.estimate
            if lacking <= 0:
                return "good fit"
            self.marks["needed for a good fit"] = needed = x.test.estimate + sign * lacking
            self.evidence.append(f"A good fit needs a test score of {number(needed)}, or better.")
            return "underfitting or noisy" if share is None else "underfitting"
        self.marks["attainable"], lacking = attainable, sign * (attainable - x.test.estimate)
        is_in_reach = x.test.low <= attainable <= x.test.high
        if is_in_reach or lacking <= _WORTH_MENDING * (gain.estimate + lacking):
            self.evidence.append(f"It is not clearly short of the attainable {number(attainable)}.")
            return "good fit"
        self.evidence.append(
            f"It is {number(lacking)} short of the attainable {number(attainable)}."
        )
        fits_train = x.gap is not None and x.gap.low > 0 and x.gap.estimate >= lacking
        return "overfitting" if fits_train else "underfitting"
