"""Bad values. A pass over the rows notes the worst as an error code, which is explained here."""

from collections.abc import Sequence
from enum import IntEnum

ARGUMENTS = (
    "y_true",
    "y_pred",
    "y_proba",
    "y_score",
    "logits",
    "sample_weight",
    "mask",
    "groups",
)


class Cause(IntEnum):
    """Of several causes the highest is reported. Saved states hold these numbers."""

    TOO_SMALL = 2
    TOO_LARGE = 4
    HUGE_GAIN = 5
    EXTREME_WEIGHTS = 6
    CROSSED = 7
    QUERY_WEIGHTS = 8
    FRACTIONAL_WEIGHTS = 9
    UNKNOWN_LABEL = 10
    THIRD_LABEL = 20
    ALL_ONE_HOT = 25
    NOT_DISTRIBUTION = 30
    NOT_NORMALISED = 40
    NOT_INDICATOR = 50
    NEGATIVE = 60
    NOT_POSITIVE = 70
    MINUS_ONE_OR_LESS = 80
    NOT_PROBABILITY = 90
    UNKNOWN_GROUP = 100
    UNKNOWN_CLUSTER = 101
    NOT_BOOLEAN = 110
    NOT_WHOLE = 120
    TOO_LONG = 125
    NOT_FINITE = 130
    TEXT_AND_NUMBERS = 140

    def at(self, argument: str) -> int:
        return self * 8 + 7 - ARGUMENTS.index(argument)


_MESSAGES = {
    Cause.TOO_SMALL: (
        "or the predictions are so near 0 that their squares vanish in floating point. Multiply "
        "both by a large number"
    ),
    Cause.TOO_LARGE: (
        "and the predictions are too large to add up in floating point. Divide both by a large "
        "number"
    ),
    Cause.HUGE_GAIN: (
        "holds a relevance whose exponential gain is too large for floating point. Use small "
        "grades, or gain='linear'"
    ),
    Cause.EXTREME_WEIGHTS: (
        "is too large or too small to compute with in floating point. Divide the weights by the "
        "largest of them"
    ),
    Cause.CROSSED: (
        "is above upper in some rows. Check the order of the two; if quantiles cross, sort them"
    ),
    Cause.QUERY_WEIGHTS: (
        "differs between the rows of one query, but this metric weights whole queries. Repeat each "
        "query's weight in all its rows"
    ),
    Cause.FRACTIONAL_WEIGHTS: (
        "gives a cluster a size that is not a whole number, for which chance has no level. Pass "
        "counts, or use normalized_mutual_info_score"
    ),
    Cause.UNKNOWN_LABEL: (
        "holds a label that is out of range: not one of the classes given by num_classes=, by "
        "labels=, by the numbers or names of the scores' columns or, for two classes, by 0 and 1. "
        "Name every class with labels= or num_classes=, and leave out padding with mask= or "
        "ignore_index="
    ),
    Cause.THIRD_LABEL: (
        "or the predictions hold more than one label besides the positive one, so the task is not "
        "binary. Set pos_label= to one of two labels, leave out padding with ignore_index=, or "
        "choose an average= and give num_classes="
    ),
    Cause.ALL_ONE_HOT: (
        "is one-hot in every row, so it is not clear how scores become labels. Pass "
        "multilabel=False to predict the class with the highest score, or multilabel=True to "
        "decide each label on its own"
    ),
    Cause.NOT_DISTRIBUTION: (
        "has rows that are not one-hot, nor any other distribution over the classes. For "
        "independent yes-or-no labels pass multilabel=True; for class ids of this shape, "
        "num_classes=. Leave out rows of padding with mask="
    ),
    Cause.NOT_NORMALISED: (
        "has rows that do not sum to 1. Multiclass ROC AUC needs probabilities: apply a softmax, "
        "or pass logits="
    ),
    Cause.NOT_INDICATOR: (
        "has several entries in each row, which means multilabel, but holds values other than 0 "
        "and 1. For class ids of this shape pass num_classes=, and for distributions "
        "multilabel=False; leave out padding with ignore_index=; turn scores into labels with a "
        "threshold"
    ),
    Cause.NEGATIVE: "holds negative values, for which this metric is undefined. Clip or mask them",
    Cause.NOT_POSITIVE: (
        "holds zero or negative values, but this metric needs it strictly positive. Clip or mask "
        "them"
    ),
    Cause.MINUS_ONE_OR_LESS: (
        "holds values of -1 or less, where log(1 + x) does not exist. Clip or mask them"
    ),
    Cause.NOT_PROBABILITY: (
        "holds values outside [0, 1], so they are not probabilities. Pass logits as logits=, or "
        "apply a sigmoid or softmax"
    ),
    Cause.UNKNOWN_GROUP: "holds an id outside range(num_groups). Raise num_groups=, or use mask=",
    Cause.UNKNOWN_CLUSTER: (
        "holds an id outside range(num_clusters). Pass ids % num_clusters, or use mask="
    ),
    Cause.TOO_LONG: (
        "holds integers beyond the 32 bits that its device computes in. Pass labels and keys as "
        "small ids, and subtract an offset from values; or move the arguments to the CPU"
    ),
    Cause.NOT_BOOLEAN: (
        "holds values other than 0 and 1. Pass booleans, and give weights as sample_weight="
    ),
    Cause.NOT_WHOLE: (
        "holds continuous values, such as scores or probabilities, where class labels are needed. "
        "Apply a threshold or argmax first; pass very large labels as integers. Soft labels need "
        "a row for each distribution, or for yes-or-no labels a column each and multilabel=True"
    ),
    Cause.NOT_FINITE: (
        "holds missing or non-finite values (NaN, None or infinity). Repair those rows, or leave "
        "them out with mask="
    ),
    Cause.TEXT_AND_NUMBERS: (
        "held text in some batches and numbers in others. Convert the labels to one type"
    ),
}


_MOST_COLUMNS = 2048  # Every code of a usual argument is less.


def code_for(cause: Cause, argument: str, columns: Sequence[str]) -> int:
    """Of one of the usual arguments, or of the named ``columns``."""
    if argument in columns:
        return cause * _MOST_COLUMNS + columns.index(argument)
    return cause.at(argument)


def cause_of(error_code: int) -> Cause:
    return Cause(error_code // _MOST_COLUMNS or error_code // 8)


def error_for(error_code: int, columns: Sequence[str] = ()) -> ValueError:
    is_named, column = divmod(error_code, _MOST_COLUMNS)
    argument = columns[column] if is_named else ARGUMENTS[7 - error_code % 8]
    cause = cause_of(error_code)
    argument = "clusters" if cause is Cause.UNKNOWN_CLUSTER else argument
    return ValueError(f"{argument} {_MESSAGES[cause]}.")
