"""Gives several splits of one data set the same outputs and classes, whichever each one lacks."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from ..core.metric import Metric
from ..core.plan import label_arguments
from ..inputs.batch import Batch, with_outputs
from ..inputs.discovery import labels_in
from ..inputs.naming import within
from ..inputs.schema import QUERIES
from ..inputs.task import OF_CLASSES, Known
from .batches import on_one_backend


def has_classes(metric: Metric) -> bool:
    """Whether its truth holds classes, and not values, clusters or a flat list's relevance."""
    needs = metric.needs[0]
    is_flat_list = QUERIES in metric.columns and needs.classes is Known.NOTHING
    return needs.reads in OF_CLASSES and not is_flat_list


def ranks_lists(metric: Metric) -> bool:
    """Whether each row is a list of documents, which may be of any length."""
    return metric.needs[0].table and QUERIES in metric.definition.optional


def aligned(
    splits: Mapping[str, Batch], metrics: Sequence[Metric], leader: str
) -> dict[str, Batch]:
    """The batches on one backend, with their outputs in the order of the ``leader``."""
    splits = on_one_backend(splits)
    widths = {name: sum(x.arrays["y_true"].shape[1:]) or 1 for name, x in splits.items()}
    for name, width in widths.items():
        if width != widths[leader] and not all(map(ranks_lists, metrics)):
            raise ValueError(
                f"{name} has {width} outputs, but {leader} has {widths[leader]}; they must be of "
                "the same task"
            )
    outputs = splits[leader].schema.metadata.outputs
    splits = {name: with_outputs(x, outputs, leader, name) for name, x in splits.items()}
    if not any(map(has_classes, metrics)) or splits[leader].schema.columns[0].shape:
        return splits
    return _with_all_classes(splits, tuple(metrics))


def _with_all_classes(splits: Mapping[str, Batch], metrics: tuple[Metric, ...]) -> dict[str, Batch]:
    found: dict[str, dict[str, Sequence[int]]] = {}
    for split, (arrays, schema, backend, _) in splits.items():
        arguments = label_arguments(metrics, schema)
        with within(split):
            found[split] = dict(zip(arguments, labels_in(backend, arrays, arguments), strict=True))
    if any(batch.schema.names is not None for batch in splits.values()):
        splits = _with_shared_names(splits, found)
    union = tuple(
        tuple(sorted(set().union(*(x.get(argument, ()) for x in found.values()))))
        for argument in ("y_true", "y_pred")
    )
    return {
        split: batch._replace(schema=batch.schema._replace(found=union, partial=True))
        for split, batch in splits.items()
    }


def _with_shared_names(
    splits: Mapping[str, Batch], found: dict[str, dict[str, Sequence[int]]]
) -> dict[str, Batch]:
    """Each split has numbered its own text labels. This renumbers them, and what was ``found``."""

    def spelled(split: str, codes: Sequence[int]) -> list[Any]:
        own = splits[split].schema.names
        return [code if own is None else own[code] for code in codes]

    owners = {x: n for n in splits for codes in found[n].values() for x in spelled(n, codes)}
    examples = {
        isinstance(x, Real) or type(x): f"{split} holds {x!r}" for x, split in owners.items()
    }
    if len(examples) > 1:
        kinds = " and ".join(examples.values())
        raise ValueError(f"the labels mix text and numbers: {kinds}. Convert them to one type")
    names = tuple(sorted(owners))
    position, result = {name: code for code, name in enumerate(names)}, {}
    for split, (arrays, schema, backend, output_backend) in splits.items():
        xp, arrays = backend.xp, dict(arrays)
        for argument, codes in found[split].items():
            found[split][argument] = [position[x] for x in spelled(split, codes)]
            old, new = (backend.asarray(x, backend.index) for x in (codes, found[split][argument]))
            place = xp.searchsorted(old, xp.astype(arrays[argument], backend.index))
            arrays[argument] = backend.lookup(new, place)
        columns = tuple(
            x._replace(dtype=backend.dtype_name(arrays[x.name])) for x in schema.columns
        )
        result[split] = Batch(
            arrays, schema._replace(columns=columns, names=names), backend, output_backend
        )
    return result
