"""What the parameters of a metric's function stand for, and the public function that has them."""

import inspect
from collections.abc import Callable, Mapping
from functools import update_wrapper
from inspect import Parameter
from typing import Any

from ..inputs.schema import CELLS, CLUSTERS, STANDARD
from ..inputs.task import NO_OPTIONS, InputOptions, input_options

OF_MEANING = InputOptions._fields
_OF_ROWS = ("sample_weight", "mask")
_OF_CLASSES = ("num_classes", "multilabel", "class_axis", "ignore_index")
_RESERVED = (*OF_MEANING, *_OF_ROWS, "groups", CLUSTERS, "state", "metric", CELLS)


class Signature:
    """Parameters without a default, before the ``*``, are data; so are the usual predictions."""

    def __init__(self, function: Callable[..., Any], aliases: Mapping[str, str]) -> None:
        self.original, usual_name = inspect.signature(function), {x: y for y, x in aliases.items()}
        self.data: dict[str, str] = {}
        """For each parameter, the argument of a set that it reads."""
        self.options: dict[str, Any] = {}
        """With their defaults."""
        self.meaning: list[str] = []
        """The options of the whole call that it wants to be told."""
        self.takes_logits = False
        """Whether it wants the logits too, if its scores are derived from those."""
        for name, parameter in self.original.parameters.items():
            is_positional = parameter.kind is Parameter.POSITIONAL_OR_KEYWORD
            is_required, column = parameter.default is Parameter.empty, usual_name.get(name, name)
            if not is_positional and parameter.kind is not Parameter.KEYWORD_ONLY:
                raise TypeError(f"{function.__name__} must name each parameter, without / or *args")
            if name in _RESERVED and is_required:
                raise TypeError(
                    f"{function.__name__} cannot take its data as {name}, which means the same to "
                    "every metric. Weights, masks and groups are applied for it"
                )
            if name in _OF_CLASSES:
                self.meaning.append(name)
            elif name == "logits" and not is_positional and not is_required:
                self.takes_logits = True
            elif name in _OF_ROWS:
                continue
            elif column in STANDARD or (is_positional and is_required):
                self.data[name] = column
            else:
                self.options[name] = parameter.default
        if not self.data:
            raise TypeError(f"{function.__name__} needs a positional parameter that names its data")

    def check(self, options: Mapping[str, Any]) -> None:
        for name, value in options.items():
            if self.original.parameters[name].annotation is bool and value not in (True, False):
                raise ValueError(f"{name} must be True or False, not {value!r}")
            if name == "labels" and not isinstance(value, tuple | None):
                raise ValueError(f"labels must be a list of classes, not {value!r}")


def public_function(
    function: Callable[..., Any],
    signature: Signature,
    score: Callable[..., Any],
    *,
    of_classes: bool,
) -> Callable[..., Any]:
    """It has the function's parameters, and those of every metric, and passes them to ``score``.

    It is compiled for them, because binding arguments by ``inspect`` would double a small call.
    """
    parameters, columns = dict(signature.original.parameters), set(signature.data.values())
    replaceable = [x for x, column in signature.data.items() if column in ("y_proba", "y_score")]
    is_whole = "mask" in parameters  # A function that lists one of them lists all that it wants.
    added = [*_OF_ROWS, *["logits"] * bool(replaceable and "logits" not in columns)]
    added += [*_OF_CLASSES, "pos_label", "labels"] * of_classes
    for name in _OF_ROWS if is_whole else added:
        parameters.setdefault(name, Parameter(name, Parameter.KEYWORD_ONLY, default=None))
    takes_logits = "logits" in parameters and "logits" not in signature.data
    if takes_logits and not is_whole:
        names = list(signature.data)
        for name in names[names.index(replaceable[0]) :]:
            parameters[name] = parameters[name].replace(default=None)

    data = signature.data | {x: x for x in (*["logits"] * takes_logits, *_OF_ROWS)}
    data = dict(sorted(data.items(), key=lambda item: item[1] != "y_true"))
    required = [name for name in data if parameters[name].default is Parameter.empty]
    meaning = [x for x in OF_MEANING if x in parameters and x not in signature.options]
    bare = [Parameter(x.name, x.kind) for x in parameters.values()]
    lines = [
        f"def public{inspect.Signature(bare)}:",
        f"_data = {{{', '.join(f'{data[name]!r}: {name}' for name in required)}}}",
        *(f"if {x} is not None: _data[{data[x]!r}] = {x}" for x in data if x not in required),
    ]
    if takes_logits:
        message = f"pass exactly one of these as the predictions: {replaceable[0]}, logits"
        lines.append(
            f"if ({replaceable[0]} is None) is (logits is None): raise TypeError({message!r})"
        )
    settled = f"_meaning({', '.join(f'{x}={x}' for x in meaning)})" if meaning else "_none"
    lines.append(
        f"return _score(_data, ({''.join(f'{x}, ' for x in signature.options)}), {settled})"
    )
    scope: dict[str, Any] = {"_score": score, "_meaning": input_options, "_none": NO_OPTIONS}
    exec(compile("\n    ".join(lines), f"{__file__} ({function.__name__})", "exec"), scope)

    public = update_wrapper(scope["public"], function)
    defaults = [x for x in parameters.values() if x.default is not Parameter.empty]
    made: Any = public
    made.__defaults__ = tuple(x.default for x in defaults if x.kind is not x.KEYWORD_ONLY)
    made.__kwdefaults__ = {x.name: x.default for x in defaults if x.kind is x.KEYWORD_ONLY}
    made.__signature__ = signature.original.replace(parameters=list(parameters.values()))
    return public
