"""Feeds batches to a set."""


def state_of(metrics, *batches, state=None):
    for batch in batches:
        state = metrics.update(state, **batch)
    return state


def streamed(metrics, *batches):
    return metrics.compute(state_of(metrics, *batches))


def cut(data, *edges):
    """The batches between these rows."""
    ends = zip((0, *edges), (*edges, None), strict=True)
    return [{name: x[start:stop] for name, x in data.items()} for start, stop in ends]
