"""Runs the benchmarks, and prints their tables as Markdown."""

import argparse
import inspect
import warnings

import arraymetrics as am

from . import families, jobs, loops, sets, sweep
from .workloads import WORKLOADS

SUITES = {
    "core": sweep.core,
    "jobs": jobs.jobs,
    "catalogue": sweep.catalogue,
    "forms": sweep.forms,
    "families": families.families,
    "sets": sets.sets,
    "growth": sets.growth,
    "imports": sets.imports,
    "loops": loops.loops,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of: {', '.join(SUITES)}; by default all")
parser.add_argument("--quick", action="store_true", help="tiny inputs, to see that it all runs")
parser.add_argument("--rows", nargs="+", type=lambda text: int(float(text)), help="other sizes")
parser.add_argument(
    "--only", default="", help="only the cells whose name has this text; in families, a|b is either"
)
parser.add_argument("--no-jax", action="store_true", help="time only NumPy and the peers")
parser.add_argument("--save", metavar="FILE", help="write the cells' times as JSON")
options = parser.parse_args()

functions = (getattr(am, name) for name in am.__all__)
metrics = {f.__name__ for f in functions if inspect.isfunction(f) and ".metrics." in f.__module__}
if missing := metrics - {workload.metric for workload in WORKLOADS}:
    parser.error(f"these metrics have no row in benchmarks/workloads.py: {sorted(missing)}")
if unknown := set(options.suites) - SUITES.keys():
    parser.error(f"there is no suite called {unknown.pop()}")

warnings.simplefilter("ignore")
if options.quick:
    sweep.timing.BURST = 0
cells = [cell for name in options.suites or SUITES for cell in SUITES[name](options) or ()]
if len(cells) > 30:
    sweep.worst(cells)
if options.save:
    sweep.save(cells, options.save)
