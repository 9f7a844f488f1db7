"""The largest sizes that are accepted. Each is checked before anything of that size is made."""

MOST_CLASSES = 5_000_000
FEW_CLASSES = 2**16
"""Beyond, the metrics of clusterings sort the rows, and need no list of the classes."""
MOST_MATRIX_CLASSES = 8192
MOST_GROUPS = 20_000_000
MOST_BINS = 2**20
MOST_TABLE_ENTRIES = 100_000_000
"""Of one statistic: the product of its groups, classes, outputs and bins."""
MOST_KEPT_ENTRIES = 2_000_000_000
"""Of one column of kept rows: ``capacity`` times its width."""


def check_classes(count: int) -> None:
    if count > MOST_CLASSES:
        raise ValueError(
            f"there are more classes than the limit of {MOST_CLASSES:,}. Choose some with labels=, "
            "or lower num_classes="
        )


def check_groups(count: int) -> None:
    if count > MOST_GROUPS:
        raise ValueError(
            f"there are more groups than the limit of {MOST_GROUPS:,}. Score some at a time with "
            "mask=, or lower num_groups="
        )
