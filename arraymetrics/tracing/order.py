"""Named statistics that depend on the order of all the rows, and so need them kept."""

from ..statistics import order
from ..statistics.derived import value_of
from .expressions import Expression, Facts, high_and_low
from .summaries import Summary


def ranks(x: Expression) -> Expression:
    """Of an argument's values in each column. Tied ones share their mean rank."""
    rows, facts = x.rows, Facts(nonnegative=True, finite=False)
    rows.widen()
    return Expression(
        rows, f"ranks of {x.text}", x.width, lambda: order.ranks(rows, rows.exact(x.text)), facts
    )


def quantile(x: Expression, q: float) -> Summary:
    """Of each column; midway, where exactly that share of the weight lies below a gap."""
    return Summary(value_of(x.rows, order.quantile(x.rows, x.real, q)), x.width)


def minus_quantile(x: Expression, q: float) -> Expression:
    """An argument less its own quantile."""
    rows, (high, low_bits) = x.rows, high_and_low(x.rows, x.text)
    deviation = high - rows.of_own_group(order.quantile(rows, rows.exact(x.text), q))
    if low_bits is not None:  # That quantile was rounded to a float; find what is left of it.
        deviation = deviation + low_bits
        deviation = deviation - rows.of_own_group(order.quantile(rows, deviation, q))
    text = f"({x.text} - its {q} quantile)"
    return Expression(rows, text, x.width, lambda: deviation, Facts(rounded=True))
