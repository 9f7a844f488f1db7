"""A parallel map whose result does not depend on how many threads ran it."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache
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


class _Offer:
    """Work that a helper may join in. Only one that has is waited for, so no call can starve."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work: Callable[[], None] | None = work
        self._busy = Lock()

    def take(self) -> None:
        with self._busy:
            if self._work is not None:
                self._work()

    def withdraw(self) -> None:
        with self._busy:
            self._work = None  # The offer may stay queued for long, and must not hold any arrays.


def parallel_map(
    function: Callable[[Item], Value], items: Sequence[Item], limit: int | None = None
) -> list[Value]:
    """``function`` of each item, in order, on at most ``limit`` threads, the caller's first."""
    threads = min(len(items), limit or len(items))
    if threads <= 1 or (threads := min(threads, thread_count())) == 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []
    pending = deque(range(len(items)))  # Unlike an iterator, safe without an interpreter lock.

    def work() -> None:
        try:
            with np.errstate(all="ignore"):
                while not errors and (position := _next(pending)) is not None:
                    results[position] = function(items[position])
        except BaseException as error:
            errors.append(error)

    jobs, offers = _helpers(threads - 1), [_Offer(work) for _ in range(threads - 1)]
    for offer in offers:
        jobs.put(offer.take)
    work()
    for offer in offers:
        offer.withdraw()
    if errors:
        raise errors[0]
    return results


def _next(pending: deque[int]) -> int | None:
    try:
        return pending.popleft()
    except IndexError:
        return None


def slices(stop: int, step: int, start: int = 0) -> list[slice]:
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]
