"""Reconciles the options of a set with those of its metrics."""

from collections.abc import Iterable, Mapping
from functools import partial

from ..inputs.task import InputOptions
from .column_metrics import with_own_column
from .metric import Declaration, Function, Metric, declaration_of, unwrapped


def by_name(functions: Mapping[str, Function] | Iterable[Function]) -> dict[str, Function]:
    """In a list, each metric is named after its function."""
    named = dict(functions) if isinstance(functions, Mapping) else {}
    for function in () if isinstance(functions, Mapping) else functions:
        name = getattr(unwrapped(function), "__name__", repr(function))
        if name in named:
            raise ValueError(f"two metrics are called {name}; pass a dict that names each")
        named[name] = function
    if not named:
        raise ValueError("a MetricSet needs at least one metric")
    return named


def declared_together(
    functions: Mapping[str, Function], given: InputOptions
) -> tuple[dict[str, Metric], InputOptions]:
    """The metrics by name, and the options that hold for all, for a set that is given these."""
    declarations = {name: declaration_of(function) for name, function in functions.items()}
    options = _agreed(given, declarations)
    metrics = {}
    for name, (metric, _) in declarations.items():
        metric = with_own_column(metric, name)
        if options.pos_label is not None and _takes_pos_label(functions[name], metric):
            metric = declaration_of(partial(functions[name], pos_label=options.pos_label)).metric
        metrics[name] = metric
    return metrics, options


def agreed(first: InputOptions, second: InputOptions) -> InputOptions:
    """The options that either gives."""
    own, others = first.given(), second.given()
    for name in own.keys() & others.keys():
        if own[name] != others[name]:
            raise ValueError(
                f"{name} must be the same throughout a set, but it is {own[name]!r} and "
                f"{others[name]!r}"
            )
    return InputOptions(**own | others)


def _agreed(given: InputOptions, declarations: Mapping[str, Declaration]) -> InputOptions:
    options = given
    for declaration in declarations.values():
        options = agreed(options, declaration.options)
    for name, declaration in declarations.items():
        ignored = declaration.options.ignore_index
        if given.ignore_index is None and ignored != options.ignore_index:
            raise ValueError(
                f"ignore_index leaves rows out for every metric of a set, but {name} does not ask "
                "for that. Pass ignore_index= to the set itself"
            )
    return options


def _takes_pos_label(function: Function, metric: Metric) -> bool:
    """Whether it has a positive class, and has left that at its default."""
    options = metric.named_options
    if "pos_label" not in options or "pos_label" in getattr(function, "keywords", ()):
        return False
    has_positive = metric.definition.reads != "labels" or metric.needs[0].pos_label is not None
    return has_positive and options["pos_label"] in (None, 1)
