"""A parallel map whose result does not depend on how many threads ran it."""

import os
from collections.abc import Callable, Sequence
from functools import cache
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
def _pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor  # Slow to import, and small calls skip it.

    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="arraymetrics")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # Threads do not survive a fork.


def parallel_map(
    function: Callable[[Item], Value], items: Sequence[Item], limit: int | None = None
) -> list[Value]:
    """``function`` of each item, in order, on at most ``limit`` threads."""
    threads = min(len(items), limit or len(items))
    if threads <= 1 or (threads := min(threads, thread_count())) == 1:
        return [function(item) for item in items]
    results: dict[int, Value] = {}
    pending = list(enumerate(items))[::-1]

    @np.errstate(all="ignore")
    def work() -> None:
        while True:
            try:
                position, item = pending.pop()
            except IndexError:
                return
            results[position] = function(item)

    # The caller works too and never waits for a helper that has not started, so neither
    # concurrent nor nested calls can starve.
    helpers = [_pool().submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        pending.clear()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[position] for position in range(len(items))]


def slices(stop: int, step: int, start: int = 0) -> list[slice]:
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]
