"""The prior, as coordinates in which it is independent. See `linalg.solver` for the notation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.bases.sum import Sum
from bayeslin.inference.scales import Scale
from bayeslin.linalg.blockmap import BlockMap, Tile, joined
from bayeslin.linalg.solver import FLAT, Problem, Statistics

_ONE = np.ones((1, 1))


class Spare(NamedTuple):
    """The prior of a term's weights that no row has touched: mean, and sd `unit` on its group's scale."""

    group: int
    unit: float
    mean: float = 0.0


class Owner(NamedTuple):
    """The term that holds the model's constant, and its weights for f = 1 unless it is the intercept."""

    term: int
    weights: Array | None


@dataclass(frozen=True, eq=False)
class Coordinates:
    problem: Problem
    scales: Sequence[Scale]
    # The statistics' origin: the working columns', then the target's.
    origin: Array
    # The term that each coordinate counts towards.
    terms: Array
    spares: dict[int, Spare]
    owner: Owner | None
    # The log density of the flat coordinates, where the public weights have density 1.
    log_density: float

    n_flat: int


class Builder:
    """Collects coordinates, prior by prior. Rows are those of x: the constant, then the working columns."""

    def __init__(self, basis: Sum, statistics: Statistics, n_rows: float) -> None:
        self.basis, self.statistics, self.n_rows = basis, statistics, n_rows
        self.mean_weight = statistics.weight / n_rows if n_rows else 1.0
        self.start = np.zeros(1 + basis.width)
        # Parts of the prior mean that are given in coordinates: the first of them, and the values.
        self.centres: list[tuple[int, Array]] = []
        self.spares: dict[int, Spare] = {}
        self.log_density = 0.0
        self.owner = next((Owner(i, None) for i, term in enumerate(basis.terms) if not term.inputs), None)
        # Whether the constant is flat, so that no other prior can tell one level from another.
        self.absorbs = False
        self.size = 0
        self.scales: dict[Scale, int] = {}
        self._tiles: list[Tile] = []
        self._runs: list[tuple[int, int, int]] = []

    def first_row(self, term: int) -> int:
        return 1 + int(self.basis.columns[term].start) if self.basis.terms[term].inputs else 0

    def group(self, scale: Scale | None) -> int:
        return FLAT if scale is None else self.scales.setdefault(scale, len(self.scales))

    def add(
        self, tiles: Sequence[Tile], count: int, scale: Scale | Sequence[Scale] | None, term: int
    ) -> None:
        """`count` more coordinates, given by tiles whose columns are numbered from zero."""
        if count:
            self._tiles += [tile.moved(0, self.size) for tile in tiles if tile.values.size]
            if scale is None or isinstance(scale, Scale):
                self._runs.append((count, self.group(scale), term))
            else:
                self._runs += [(1, self.group(own), term) for own in scale]
            self.size += count

    def add_flat_constant(self, owner: Owner) -> None:
        self.owner, self.absorbs = owner, True
        self.add([Tile(0, 0, _ONE)], 1, None, owner.term)

    def means(self, columns: slice | Array) -> Array:
        return np.asarray(self.statistics.origin[columns] + self.statistics.offsets[columns])

    def squares(self, columns: slice) -> Array:
        return np.asarray(self.statistics.variances[columns] + self.means(columns) ** 2)

    def constant(self, columns: slice) -> Array:
        """Which working columns vary by no more than rounding."""
        statistics = self.statistics
        noise = np.hypot(
            64 * EPSILON * statistics.origin[columns], 16 * EPSILON**0.5 * statistics.offsets[columns]
        )
        return np.asarray(statistics.variances[columns] <= noise * noise)

    def variances(self, columns: slice) -> Array:
        """How much each working column can matter: about its mean if the model has a constant. Never zero."""
        variances = self.statistics.variances[columns]
        plain = self.constant(columns) if self.owner else np.True_
        if not np.count_nonzero(plain):
            return variances
        variances = np.where(plain, self.squares(columns), variances)
        return np.where(variances > 0, variances, 1)

    def spread(self, columns: Array) -> Array:
        """A root of the covariance of working columns, in the same sense."""
        centred = self.statistics.spread(columns)
        return centred if self.owner else np.vstack([centred, self.means(columns)])

    def build(self) -> Coordinates:
        origin = self.statistics.origin
        transform = BlockMap((len(self.start), self.size), joined(self._tiles))
        if not self.absorbs:
            # x holds φ − origin, so the constant must put back what was subtracted.
            shift = np.concatenate([[0], origin[:-1]])
            transform = BlockMap(
                transform.shape, [*transform.tiles, Tile(0, 0, transform.after(shift)[None])]
            )
            self.start[0] += shift @ self.start - origin[-1]
        runs = np.array(self._runs, int).reshape(-1, 3).T
        groups, terms = runs[1:].repeat(runs[0], axis=1)
        start, split = self.start, None
        if self.centres:
            centre = np.zeros(self.size)
            for first, values in self.centres:
                centre[first : first + len(values)] = values
            start, split = start + transform.times(centre), (start, centre)
        problem = Problem(transform, start, groups, len(self.scales), split)
        n_flat = sum([count for count, group, _ in self._runs if group == FLAT])
        return Coordinates(
            problem, list(self.scales), origin, terms, self.spares, self.owner, self.log_density, n_flat
        )
