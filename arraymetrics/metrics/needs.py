"""What the metrics of counts ask of the arguments, given their options."""

from typing import Any

from ..inputs.task import Known, Needs


def of_counts(labels: Any = None, pos_label: Any = None, average: Any = None, **_: Any) -> Needs:
    if average == "binary" or (average == "auto" and labels is None):
        return Needs("labels", Known.TWO, None, pos_label)
    return Needs("labels", Known.ALL if labels is None else Known.NOTHING, labels)
