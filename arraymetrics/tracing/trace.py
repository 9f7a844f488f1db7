"""Runs a metric's function on symbolic arrays."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from ..statistics.rows import Rows
from ..statistics.values import Formula
from .arguments import argument
from .errors import TracingError, from_another_library
from .summaries import Summary, compiled


def traced(
    rows: Rows,
    function: Callable[..., Any],
    data: Mapping[str, str],
    reads: Collection[str],
    *,
    checked: bool,
) -> Formula:
    """Declares its statistics in ``rows``, and gives the formula over them.

    ``data`` says which argument each of the function's parameters reads.
    """
    arguments = {x: argument(rows, name, reads, checked=checked) for x, name in data.items()}
    try:
        result = function(**arguments)
    except TypeError as error:
        if isinstance(error, TracingError) or "Expression" not in str(error):
            raise
        raise from_another_library(error) from error
    if callable(result):  # A named statistic has made the whole formula.
        return result
    for leaf in _leaves(result):
        if not isinstance(leaf, Summary):
            code = getattr(function, "func", function).__code__
            found = "a value for each row" if hasattr(leaf, "rows") else repr(leaf)
            raise TracingError(
                f"{code.co_filename}, line {code.co_firstlineno}, in {code.co_name}: it returns "
                f"{found}, not a statistic of the rows. Return a reduction, such as "
                "xp.mean(x, axis=0), or a tuple or dict of them"
            )
    return compiled(result)


def deferred(formula: Formula) -> Any:
    """Stands for what a formula over named statistics will give, once the rows are reduced."""
    return formula


def _leaves(result: Any) -> Iterator[Any]:
    if isinstance(result, tuple | dict) and result:
        for item in result.values() if isinstance(result, dict) else result:
            yield from _leaves(item)
    else:
        yield result
