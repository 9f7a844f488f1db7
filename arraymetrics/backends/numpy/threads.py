"""A parallel map whose result does not depend on how many threads ran it."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Value = TypeVar("Value")

SETTING = "ARRAYMETRICS_NUM_THREADS"


def thread_count() -> int:
    """The cores that this process may use, or fewer if the environment says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if setting := os.environ.get(SETTING):
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"{SETTING} must be a positive integer, not {setting!r}")
    else:
        setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    wanted = int(setting) if setting.isdecimal() else 0
    return min(wanted or cores or 1, cores or 1)


@cache
def _helpers(count: int) -> SimpleQueue[Callable[[], None]]:
    """A queue of jobs that this many threads wait on.

    An executor's futures would add a sixth to the time of a call on a million rows.
    """
    jobs = SimpleQueue() if count == 1 else _helpers(count - 1)

    def serve() -> None:
        while True:
            jobs.get()()

    Thread(target=serve, name=f"arraymetrics-{count}", daemon=True).start()
    return jobs


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)  # Threads do not survive a fork.


def parallel_map(
    function: Callable[[Item], Value], items: Sequence[Item], limit: int | None = None
) -> list[Value]:
    """``function`` of each item, in order, on at most ``limit`` threads, the caller's first."""
    threads = min(len(items), limit or len(items))
    if threads <= 1 or (threads := min(threads, thread_count())) == 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []
    pending = iter(range(len(items)))

    def work(busy: AbstractContextManager[Any]) -> None:
        with busy, np.errstate(all="ignore"):
            try:
                while not errors and (position := next(pending, None)) is not None:
                    results[position] = function(items[position])
            except BaseException as error:
                errors.append(error)

    own, *others = [Lock() for _ in range(threads)]
    jobs = _helpers(threads - 1)
    for busy in others:
        jobs.put(partial(work, busy))
    work(own)
    # A helper that has not started is not waited for, so concurrent and nested calls cannot starve.
    for busy in others:
        with busy:
            pass
    if errors:
        raise errors[0]
    return results


def slices(stop: int, step: int, start: int = 0) -> list[slice]:
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]
