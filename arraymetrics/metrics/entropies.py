"""Cross-entropy and relative entropy of each row, written so that small values keep their digits.

The truth is a flag or a column number for each row, or a probability for each class or label. If
the columns are not ``exclusive`` classes, each is a binary problem with a value of its own.
"""

from math import inf, log1p

from array_api_compat import array_namespace

from .._typing import Array
from ..tracing.hints import in_float64, may_be_infinite, with_shortcut
from .truth import pick, replace

EPSILON = 2.0**-52
_LEAST_LOSS = -log1p(-EPSILON)


def surprise(p: Array) -> Array:
    """``-log(p)``, with ``p`` clipped to ``[EPSILON, 1 - EPSILON]``."""
    xp = array_namespace(p)
    return xp.clip(-xp.log(xp.clip(p, EPSILON)), _LEAST_LOSS)


def surprise_beside(p: Array, complement: Array) -> Array:
    """As ``surprise``, where ``p`` may be the rounded ``1 - complement``."""
    xp = array_namespace(p, complement)
    if_likely = xp.clip(-xp.log1p(-xp.clip(complement, max=0.75)), _LEAST_LOSS)
    return xp.where(complement < 0.5, if_likely, surprise(p))


def cross_entropy(truth: Array, p: Array, *, exclusive: bool) -> Array:
    xp = array_namespace(truth, p)
    if exclusive:
        return xp.sum(truth * surprise(p), axis=-1) if truth.ndim > 1 else surprise(pick(p, truth))
    if truth.ndim > 1:
        return truth * surprise(p) + (1.0 - truth) * surprise_beside(1.0 - p, p)
    negative = xp.astype(~truth, p.dtype)
    own = xp.abs(negative - p)
    rounding = negative * (p - (1.0 - own))  # What 1 - p lost: much of the loss, if p is tiny.
    return xp.clip(rounding - xp.log(xp.clip(own, EPSILON)), _LEAST_LOSS)


def cross_entropy_of_logits(truth: Array, z: Array, *, exclusive: bool) -> Array:
    """Nothing is clipped, so a true class with a logit of minus infinity gives infinity."""
    xp = array_namespace(truth, z)
    if exclusive:
        loss = _of_distribution(truth, z) if truth.ndim > 1 else _of_class(truth, z)
    elif truth.ndim > 1:
        loss = _of_labels(truth, z)
    else:
        loss = xp.logaddexp(z * (1.0 - 2.0 * xp.astype(truth, z.dtype)), 0.0)
    return may_be_infinite(loss)


def relative_entropy(truth: Array, scores: Array, *, exclusive: bool) -> Array:
    xp, p = array_namespace(truth, scores), scores
    in_float64(p)  # Terms of both signs cancel.
    if exclusive and truth.ndim == 1:
        return may_be_infinite(-xp.log(pick(p, truth)))
    if not exclusive:
        y = xp.astype(truth, p.dtype)
        return may_be_infinite(_part(y, p, y - p) + _part(1.0 - y, 1.0 - p, p - y))

    def textbook() -> tuple[Array, Array]:
        absent = xp.astype(truth == 0, p.dtype)
        ratios = (truth + absent) / (p + absent)
        return xp.sum(truth * xp.log(ratios), axis=-1), xp.sum(truth, axis=-1)

    return may_be_infinite(with_shortcut(xp.sum(_part(truth, p, truth - p), axis=-1), textbook))


def relative_entropy_of_logits(truth: Array, scores: Array, *, exclusive: bool) -> Array:
    xp, loss = (
        array_namespace(truth, scores),
        cross_entropy_of_logits(truth, scores, exclusive=exclusive),
    )
    if truth.ndim == 1:
        return loss
    in_float64(scores)  # The entropy cancels most of the loss.
    if not exclusive:
        return may_be_infinite(loss + _minus_entropy(truth) + _minus_entropy(1.0 - truth))
    minus_entropy = xp.sum(_minus_entropy(truth), axis=-1)

    def textbook() -> tuple[Array, Array]:
        loss, scale = _textbook(truth, scores)
        return loss + minus_entropy, scale

    return may_be_infinite(with_shortcut(loss + minus_entropy, textbook))


def _part(y: Array, p: Array, gap: Array) -> Array:
    """``y * log(y / p)``. Near 1 the ratio has been rounded, but the ``gap`` is exact."""
    xp = array_namespace(y, p)
    is_present = y > 0
    p = xp.where(is_present, p, 1.0)  # Or a NaN that is not selected would spoil the gradient.
    is_near = xp.abs(gap) < p / 2
    far = xp.log(xp.where(is_present, y, 1.0)) - xp.log(p)
    return y * xp.where(
        is_near, xp.log1p(xp.where(is_near, gap, 0.0) / xp.where(is_near, p, 1.0)), far
    )


def _minus_entropy(y: Array) -> Array:
    xp = array_namespace(y)
    return y * xp.log(y + xp.astype(y == 0, y.dtype))


def _of_class(column: Array, z: Array) -> Array:
    """The other classes are summed alone, so that a confident row's tiny loss keeps its digits."""
    xp = array_namespace(z)
    top = xp.max(z, axis=-1)
    own = pick(z, column) - top
    others = xp.sum(replace(xp.exp(z - top[:, None]), column, 0.0), axis=-1)
    return xp.log1p(others + xp.expm1(own)) - own


def _of_distribution(shares: Array, z: Array) -> Array:
    exact = array_namespace(shares, z).sum(_times(shares, _minus_log_softmax(z)), axis=-1)
    return with_shortcut(exact, lambda: _textbook(shares, z))


def _textbook(shares: Array, z: Array) -> tuple[Array, Array]:
    """The cross-entropy, to within a few roundings of 1; and that 1."""
    xp = array_namespace(shares, z)
    shifted, total = z - xp.max(z, axis=-1)[:, None], xp.sum(shares, axis=-1)
    normaliser = xp.log(xp.sum(xp.exp(shifted), axis=-1))
    return total * normaliser - xp.sum(shares * shifted, axis=-1), total


def _of_labels(shares: Array, z: Array) -> Array:
    xp = array_namespace(shares, z)
    present, absent = xp.logaddexp(-z, 0.0), xp.logaddexp(z, 0.0)

    def of_finite_logits() -> tuple[Array, Array]:
        loss = z * (xp.astype(z >= 0, z.dtype) - shares) + xp.log1p(xp.exp(-xp.abs(z)))
        return loss, loss

    return with_shortcut(_times(shares, present) + _times(1.0 - shares, absent), of_finite_logits)


def _minus_log_softmax(z: Array) -> Array:
    xp = array_namespace(z)
    top = xp.argmax(z, axis=-1)
    behind = pick(z, top)[:, None] - z
    return behind + xp.log1p(xp.sum(replace(xp.exp(-behind), top, 0.0), axis=-1))[:, None]


def _times(share: Array, loss: Array) -> Array:
    """An infinite loss for a class that has no share of the truth is none."""
    return share * array_namespace(loss).where((share == 0.0) & (loss == inf), 0.0, loss)
