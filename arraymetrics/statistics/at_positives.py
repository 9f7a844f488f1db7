"""An unweighted ranking, from the scores of the positives and of the negatives sorted apart.

Each positive is a step of its own, and a binary search counts the rows that reach its score. All
the heights are then terms of one program.
"""

from collections.abc import Sequence

from .._typing import Array
from ..backends import Backend
from ..backends.base import Columns
from ..graph import symbolic
from ..graph.program import Program, Reduction
from ..graph.terms import INDEX, REAL, Graph
from .all_rows import Segmented
from .areas import Height, StoredSteps
from .values import nonzero


class AtPositives:
    def __init__(self, heights: Sequence[Height]) -> None:
        graph = Graph()
        tp, fp, fp_above = (graph.column(x, INDEX, ()).astype(REAL) for x in _SEARCHES)
        steps = StoredSteps(1.0, tp, fp, fp_above, graph.parameter("negatives", REAL, ()))
        terms = (function(symbolic, steps, *options) for function, options in heights)
        self._program = Program([Reduction("add", x, None, ()) for x in terms])

    def means(self, backend: Backend, piece: Segmented) -> list[Array]:
        """How many positives there are, how many negatives, and each mean height."""
        scores, is_positive = piece.arrays
        *sides, counts = backend.sorted_apart(scores, is_positive, piece.weight)

        def reaching(table: int, side: str) -> Array:
            if not (sides[0].shape[0] and sides[table].shape[0]):
                return backend.zeros(sides[0].shape, backend.index)
            return backend.xp.searchsorted(sides[table], sides[0], side=side)

        columns = {name: reaching(*_SEARCHES[name]) for name in self._program.columns}
        return backend.fused(AtPositives._means, self, columns, counts)

    def _means(self, backend: Backend, columns: Columns, counts: Array) -> list[Array]:
        xp, positives, negatives = backend.xp, counts[0], counts[1]
        totals, _ = backend.run(self._program, {**columns, "negatives": nonzero(xp, negatives)})
        return [positives, negatives, *(x / nonzero(xp, positives) for x in totals)]


_SEARCHES = {"tp": (0, "right"), "fp": (1, "right"), "fp_above": (1, "left")}
"""For each count: whether it is of the positives or of the negatives, and how ties are taken."""
