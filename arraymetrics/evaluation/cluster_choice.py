"""Chooses whole clusters that hold a given number of rows, and their share of each class."""

from itertools import accumulate

import numpy as np

from .._typing import Array

_WINDOW = 64
"""How many chosen clusters, and how many others, a search may exchange at a time."""
_ROUNDS = 50
_FEW = 14
"""Of so many clusters, every choice is tried."""


class Clusters:
    """A sparse table of how many rows each cluster has of each class, sorted by both."""

    def __init__(self, cluster: Array, label: Array, count: Array) -> None:
        self.cluster, self.label, self.count = cluster, label, count
        self.starts = np.flatnonzero(np.diff(cluster, prepend=-1, append=-1))
        self.sizes = np.add.reduceat(count, self.starts[:-1])
        self.class_sizes = np.bincount(label, count)

    def __len__(self) -> int:
        return len(self.sizes)

    def without(self, taken: Array) -> "Clusters":
        left = np.repeat(~taken, np.diff(self.starts))
        return Clusters(self.cluster[left], self.label[left], self.count[left])

    def cells(self, clusters: Array) -> tuple[Array, Array, Array]:
        """Of some clusters' entries: the position in ``clusters``, the class and the count."""
        lengths = self.starts[clusters + 1] - self.starts[clusters]
        owner = np.repeat(np.arange(len(clusters)), lengths)
        at = (self.starts[clusters + 1] - lengths.cumsum())[owner] + np.arange(len(owner))
        return owner, self.label[at], self.count[at]


def tabulated(rng: "np.random.Generator", ids: Array, classes: Array | None) -> Clusters:
    """From each row's cluster and class. The classes are numbered afresh, from the rarest."""
    if classes is None:
        sizes = np.bincount(ids)
        return Clusters(np.arange(len(sizes)), np.zeros_like(sizes), sizes)
    sizes = np.bincount(classes)
    rarity = np.lexsort((rng.random(len(sizes)), sizes)).argsort()
    cells, counts = np.unique(ids * np.int64(len(sizes)) + rarity[classes], return_counts=True)
    return Clusters(*np.divmod(cells, len(sizes)), counts)


def chosen(rng: "np.random.Generator", clusters: Clusters, rows: int) -> Array:
    """A flag for each of two or more clusters. At least one is chosen, and at least one is not."""
    order = rng.permutation(len(clusters))
    taken = _class_by_class(rng, clusters, order, rows)
    if taken.all() or not taken.any():
        taken[order[clusters.sizes[order].argmin()]] ^= True
    if np.count_nonzero(clusters.class_sizes) > 1:
        _balance(rng, clusters, taken, rows)
    return taken


def _class_by_class(
    rng: "np.random.Generator", clusters: Clusters, order: Array, rows: int
) -> Array:
    """Each class in turn, from the rarest, fills its share from the clusters not yet decided."""
    first, totals = clusters.starts[:-1], clusters.class_sizes
    rarest = clusters.label[first]
    order = order[rarest[order].argsort(stable=True)]
    strata = np.split(order, np.bincount(rarest, minlength=len(totals)).cumsum()[:-1])
    taken, held = np.zeros(len(clusters), bool), np.zeros(len(totals), np.int64)
    left = totals.sum()
    for label, members in enumerate(strata):
        if len(members):
            wanted = round(rows * (totals[label] / left)) - int(held[label])
            picked = members[_nearest_sum(rng, clusters.count[first[members]], wanted)]
            taken[picked] = True
            np.add.at(held, *clusters.cells(picked)[1:])
        rows, left = rows - held[label], left - totals[label]
    return taken


def _nearest_sum(rng: "np.random.Generator", sizes: Array, wanted: int) -> Array:
    """Flags for sizes that sum to about ``wanted``: the first ones, but for a few exchanges."""
    taken, others = np.zeros(len(sizes), bool), np.flatnonzero(sizes <= wanted)
    while True:
        fitting = others[: sizes[others].cumsum().searchsorted(wanted, "right")]
        taken[fitting], wanted = True, wanted - int(sizes[fitting].sum())
        others = others[len(fitting) :]
        others = others[sizes[others] <= wanted]
        # Filling the last gap with whatever fits would favour the small clusters.
        if len(others) <= _WINDOW or wanted <= sizes[others[: _WINDOW // 2]].sum():
            break
    if wanted > 0:
        near = [np.flatnonzero(taken)[-_WINDOW:], np.flatnonzero(~taken)[:_WINDOW]]
        window = rng.permutation(np.union1d(np.concatenate(near), others[:_WINDOW]))
        wanted += int(sizes[window] @ taken[window])
        taken[window] = _subset_sum(sizes[window].tolist(), taken[window].tolist(), wanted)
    return taken


def _subset_sum(sizes: list[int], flags: list[bool], wanted: int) -> list[bool]:
    """An exact search, which keeps each flag in turn unless that rules out the nearest sum."""
    # Bit s of sums[i] says whether some of sizes[i:] sum to s.
    useful = (2 << 2 * wanted) - 1
    sums = [*accumulate(sizes[::-1], lambda bits, x: (bits | bits << x) & useful, initial=1)][::-1]
    below, above = (sums[0] & ((2 << wanted) - 1)).bit_length() - 1, sums[0] >> wanted
    excess = (above & -above).bit_length() - 1
    goal = wanted + excess if 0 <= excess < wanted - below else below
    for at, size in enumerate(sizes):
        rest = goal - size * flags[at]
        flags[at] ^= rest < 0 or not sums[at + 1] >> rest & 1
        goal -= size * flags[at]
    return flags


def _balance(rng: "np.random.Generator", clusters: Clusters, taken: Array, rows: int) -> None:
    """Exchanges clusters, in place, to lower the chi-squared distance from the wanted counts."""
    totals, share = clusters.class_sizes, rows / clusters.class_sizes.sum()
    held = np.bincount(*clusters.cells(np.flatnonzero(taken))[1:], minlength=len(totals))
    # The last entry is for the size, which counts twice as much as all the classes together.
    errors = np.append(held - share * totals, held.sum() - rows)
    scales = np.append(np.maximum(totals, 1), totals.sum() / (2 * len(totals))) ** -0.5
    for _ in range(_ROUNDS):
        sides = np.flatnonzero(taken), np.flatnonzero(~taken)
        window = np.concatenate([rng.choice(x, min(len(x), _WINDOW), replace=False) for x in sides])
        owner, label, count = clusters.cells(window)
        labels, column = np.unique(label, return_inverse=True)
        table, labels = np.zeros((len(window), len(labels) + 1)), np.append(labels, -1)
        table[owner, column], table[:, -1] = count, clusters.sizes[window]
        flags = _exchanged(table * scales[labels], errors[labels] * scales[labels], taken[window])
        if (flags == taken[window]).all():
            return
        errors[labels] += (flags.astype(int) - taken[window]) @ table
        taken[window] = flags


def _exchanged(table: Array, errors: Array, taken: Array) -> Array:
    """The flags, changed so as to shorten the vector of errors; of many, one or two at a time."""
    # Not by BLAS, whose rounding would make the split depend on the machine.
    products, slopes = np.einsum("ik,jk->ij", table, table), np.einsum("ik,k->i", table, errors)
    signs, least_gain = np.where(taken, -1, 1), 1e-9 * products.max()
    if len(taken) <= _FEW:
        steps = (np.arange(1, 2 ** len(taken) - 1)[:, None] >> np.arange(len(taken)) & 1) - taken
        change = (steps * (2 * slopes + np.einsum("si,ij->sj", steps, products))).sum(1)
        return taken ^ (steps[change.argmin()] != 0) if change.min() < -least_gain else taken
    while True:
        alone = 2 * signs * slopes + products.diagonal()
        change = alone[:, None] + alone + 2 * np.outer(signs, signs) * products
        moved = signs[:, None] + signs
        np.fill_diagonal(change, alone)
        np.fill_diagonal(moved, signs)
        count = np.count_nonzero(signs < 0) + moved
        change[(count < 1) | (count >= len(signs))] = 0
        best = np.unravel_index(change.argmin(), change.shape)
        if change[best] > -least_gain:
            return signs < 0
        for at in set(best):
            slopes += signs[at] * products[at]
            signs[at] *= -1
