"""Every metric from its definition, in exact fractions, with no thought for speed.

A definition takes the truth, the predictions and the weights, and any other columns by name. All
are nested lists of ``Fraction``; only an infinity stays a float.
"""

from . import clustering, forecasts, images, labels, probabilities, ranking, regression, retrieval

_FAMILIES = (regression, labels, probabilities, ranking, retrieval, clustering, images, forecasts)


def definition(name):
    (function,) = {getattr(family, name) for family in _FAMILIES if hasattr(family, name)}
    return function
