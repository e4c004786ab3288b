"""The regressions on every subset of some terms, as a binary tree that is walked in batches.

A node holds the triangular root of the columns still to be decided, and of y, after those it has
taken are projected out. Taking a column strikes out its row; leaving one rotates that row into the
rest. Most nodes are near the leaves, where triangles are tiny, so a subset costs a few operations.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array

# The size given to a subset whose columns are dependent.
DEPENDENT = 2**20
# A batch with more entries than this is halved, so that it stays in cache.
_BATCH_ENTRIES = 2**16


class Batch(NamedTuple):
    """A batch of nodes, along the last axis of every array."""

    # Each row of the triangle, from its diagonal on.
    rows: list[Array]
    # A bit for each term that was taken, and how many columns those have.
    codes: Array
    sizes: Array

    @staticmethod
    def root(upper: Array) -> "Batch":
        """For a triangle whose columns have length 1, the last being y."""
        upper = upper.copy()
        # Rotations only lengthen the diagonal, so none will divide by zero.
        upper[np.diag_indices_from(upper)] += 1e-100 * (abs(upper.diagonal()) < 1e-100)
        return Batch([row[i:, None] for i, row in enumerate(upper)], np.zeros(1, int), np.zeros(1, int))

    @property
    def unexplained(self) -> Array:
        """At the leaves: 1 − R²."""
        return np.asarray(self.rows[0][0] ** 2)

    def halves(self) -> list["Batch"]:
        """Two halves if this batch is too large, and otherwise nothing."""
        count = len(self.codes)
        if count == 1 or count * sum(map(len, self.rows)) <= _BATCH_ENTRIES:
            return []
        parts = slice(count // 2), slice(count // 2, None)
        return [Batch([row[:, p] for row in self.rows], self.codes[p], self.sizes[p]) for p in parts]


class Branch(NamedTuple):
    bit: int
    # For each of its columns, the length that is left of it if it depends on others.
    tolerances: Array


def _without_first(rows: list[Array]) -> list[Array]:
    """The triangles with their first column removed, by Givens rotations."""
    loose = rows[0][1:]
    result: list[Array] = []
    for row in rows[1:]:
        length = np.sqrt(row[0] * row[0] + loose[0] * loose[0])
        if len(row) == 1:
            return [*result, length[None]]
        cos, sin = row[0] / length, loose[0] / length
        result.append(cos * row + sin * loose)
        loose = cos * loose[1:] - sin * row[1:]
    return result


def _children(nodes: Batch, term: Branch) -> Batch:
    """Every node without the term, and then every node with it."""
    width, without, sizes = len(term.tolerances), nodes.rows, nodes.sizes + len(term.tolerances)
    for row, tolerance in zip(nodes.rows, term.tolerances, strict=False):
        without = _without_first(without)
        sizes[abs(row[0]) <= tolerance] = DEPENDENT
    return Batch(
        [np.concatenate(pair, axis=1) for pair in zip(without, nodes.rows[width:], strict=True)],
        np.concatenate([nodes.codes, nodes.codes | term.bit]),
        np.concatenate([nodes.sizes, sizes]),
    )


def leaves(nodes: Batch, terms: Sequence[Branch]) -> Iterator[Batch]:
    """Every subset below these nodes, in batches."""
    if not terms:
        yield nodes
        return
    for part in nodes.halves() or [nodes]:
        yield from leaves(_children(part, terms[0]), terms[1:])


class Average(NamedTuple):
    """For each node, a mixture over the subsets below it of v = (undecided weights, −shrinkage)."""

    probability: Array
    mean: Array
    # The covariance of v, and the mean of shrinkage × σ², both times the probability.
    scatter: Array
    noise: Array

    def part(self, at: slice) -> "Average":
        return Average(*(values[..., at] for values in self))


def average(nodes: Batch, terms: Sequence[Branch], at_leaves: Callable[[Batch], Average]) -> Average:
    """Back substitution is linear, so means and covariances can be carried up the tree."""
    if not terms:
        return at_leaves(nodes)
    if halves := nodes.halves():
        parts = [average(half, terms, at_leaves) for half in halves]
        return Average(*(np.concatenate(pair, axis=-1) for pair in zip(*parts, strict=True)))
    below, count = average(_children(nodes, terms[0]), terms[1:], at_leaves), len(nodes.codes)
    left, taken = below.part(slice(count)), below.part(slice(count, None))
    width, size = len(terms[0].tolerances), len(nodes.rows)
    mean, scatter = np.zeros((size, count)), np.zeros((size, size, count))
    mean[width:], scatter[width:, width:] = taken.mean, taken.scatter
    for j in reversed(range(width)):
        row, later = nodes.rows[j], slice(j + 1, None)
        inverse = np.where(abs(row[0]) > terms[0].tolerances[j], 1 / row[0], 0)
        slopes = -row[1:] * inverse
        mean[j] = np.einsum("in,in->n", slopes, mean[later])
        scatter[j, later] = scatter[later, j] = np.einsum("in,ikn->kn", slopes, scatter[later, later])
        scatter[j, j] = np.einsum("in,in->n", slopes, scatter[j, later]) + taken.noise * inverse**2
    probability = left.probability + taken.probability
    share = taken.probability / np.where(probability > 0, probability, 1)
    other = np.concatenate([np.zeros((width, count)), left.mean])
    gap = mean - other
    scatter[width:, width:] += left.scatter
    scatter += gap[:, None] * (gap * (left.probability * share))
    return Average(probability, share * mean + (1 - share) * other, scatter, left.noise + taken.noise)
