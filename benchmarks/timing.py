"""Times rivals in turns, so that a busy moment hurts them all, and prints Markdown."""

import time
from statistics import geometric_mean

import numpy as np

BURST = 0.02
"""Seconds for which one rival is called repeatedly before the next has its turn."""


def race(rivals, rounds=5, budget=0.5):
    """Each rival's best time for one call, and its value. A slow rival gets fewer rounds."""
    values, best, spent = {}, {}, dict.fromkeys(rivals, 0.0)
    for name, call in rivals.items():
        start = time.perf_counter()
        values[name] = call()
        best[name] = spent[name] = time.perf_counter() - start
    for turn in range(rounds):
        for name, call in rivals.items():
            # The first call may have compiled, so all but the very slowest get a second.
            if spent[name] < (budget if turn else 4 * budget):
                _await_idle_threads()
                calls, start = 0, time.perf_counter()
                while not calls or time.perf_counter() - start < BURST:
                    call()
                    calls += 1
                elapsed = time.perf_counter() - start
                best[name], spent[name] = min(best[name], elapsed / calls), spent[name] + elapsed
    return best, values


def _await_idle_threads():
    """OpenMP and OpenBLAS workers spin for 10 to 100 ms, on a core that the next rival needs."""
    for _ in range(40 if BURST else 0):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def agree(ours, theirs, tolerance=2e-3):
    """Loosely: several peers add up in float32."""
    if isinstance(ours, tuple):
        return all(agree(a, b, tolerance) for a, b in zip(ours, theirs, strict=True))
    if ours is None or isinstance(ours, str):
        return ours == theirs
    return np.allclose(np.asarray(ours), np.asarray(theirs), tolerance, tolerance, equal_nan=True)


def duration(seconds):
    scale, unit = next((s, u) for s, u in ((1, "s"), (1e-3, "ms"), (0, "µs")) if seconds >= s)
    return f"{float(f'{seconds / (scale or 1e-6):.3g}'):g} {unit}"


def times(ratio):
    return f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.1f}x" if ratio >= 2 else f"{ratio:.2f}x"


def count(rows):
    return f"{rows:.0e}".replace("e+0", "e")


def mean_ratio(ratios):
    return times(geometric_mean(ratios))


def table(title, *headings):
    """Prints the head of a table, and returns a function that prints a row."""

    def row(*cells):
        print(f"| {' | '.join(map(str, cells))} |", flush=True)

    print(f"\n### {title}\n")
    row(*headings)
    print("|---" * len(headings) + "|")
    return row
