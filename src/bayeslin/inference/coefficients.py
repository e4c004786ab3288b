"""The distribution of the public weights."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.errors import InputError
from bayeslin.inference.distribution import Distribution
from bayeslin.inference.functions import Draws, Query, mean_weights, spare_sd
from bayeslin.inference.predictive import distribution_of, marginals_of
from bayeslin.inference.state import Conditional, State
from bayeslin.linalg.blockmap import BlockMap, Tile, joined
from bayeslin.linalg.design import Compressed, Design, Full, compressed_rows
from bayeslin.linalg.factors import row_squares

MOST_COVARIANCE_COLUMNS = 10_000


class Readout:
    """Public weights are `matrix`·w, and those that hold the model's constant add their share of it."""

    def __init__(self, state: State) -> None:
        basis, owner = state.setup.basis, state.coordinates.owner
        self.state, self.baseline, self.shares = state, np.zeros(basis.width), np.zeros(basis.size)
        # The terms whose public weights have directions that the working ones lack.
        self.compacted: list[int] = []
        tiles: list[Tile] = []
        for i, (term, columns, public) in enumerate(
            zip(basis.terms, basis.columns, basis.public_columns, strict=True)
        ):
            own = term.readout() or BlockMap.of(np.ones(term.width))
            tiles += [tile.moved(public.start, columns.start) for tile in own.tiles]
            if (baseline := term.baseline()) is not None:
                self.baseline[columns] = baseline
            if owner is not None and owner.term == i:
                self.shares[public] = 1 if owner.weights is None else own.times(owner.weights)
            if term.compacted_ones() is not None:
                self.compacted.append(i)
        self.matrix = BlockMap((basis.size, basis.width), joined(tiles))

    def apply(self, weights: Array) -> Array:
        """For the weights of x, as a vector or as columns."""
        origin = self.state.coordinates.origin
        constant = (weights[0] + origin[-1]) + (self.baseline - origin[:-1]) @ weights[1:]
        return np.asarray(self.matrix.times(weights[1:]) + np.multiply.outer(self.shares, constant))

    def design(self, low: int, high: int) -> Design:
        """Some public weights, as rows."""
        rows, shares = self.matrix.rows(low, high), self.shares[low:high]
        if self.state.tally.solver == "dense":
            return Design([Full(rows.dense + np.outer(shares, self.baseline))], high - low, shares)
        values = rows.sparse() + compressed_rows(shares[:, None]) @ compressed_rows(self.baseline[None])
        return Design([Compressed(values)], high - low, shares)

    def overlaps(self, low: int, high: int) -> Iterator[tuple[int, slice, BlockMap]]:
        """Each compacted term among these weights: where it lies in them, and its rows of `matrix`."""
        for i in self.compacted:
            public = self.state.setup.basis.public_columns[i]
            a, b = max(low, public.start), min(high, public.stop)
            if a < b:
                yield i, slice(a - low, b - low), self.matrix.rows(a, b)


@dataclass(frozen=True, eq=False, repr=False)
class Coefficients(Distribution):
    """A distribution with one entry for each weight. `coef["x"]` and `coef[2:5]` are those of some."""

    readout: Readout
    span: range

    @property
    def _state(self) -> State:
        return self.readout.state

    def __len__(self) -> int:
        return len(self.span)

    def __getitem__(self, key: str | int | slice) -> "Coefficients":
        if isinstance(key, str):
            if key not in self.names:
                raise InputError(f"There is no coefficient {key!r}. The first are {self.names[:10]}.")
            key = self.names.index(key)
        span = self.span[key] if isinstance(key, slice) else range(self.span[key], self.span[key] + 1)
        if span.step != 1:
            raise InputError("Coefficients can be sliced only in steps of one.")
        return Coefficients(self.readout, span)

    @cached_property
    def names(self) -> list[str]:
        basis, (low, high) = self._state.setup.basis, (self.span.start, self.span.stop)
        return [
            name
            for term, title, public in zip(basis.terms, basis.names, basis.public_columns, strict=True)
            if public.start < high and low < public.stop
            for name in term.column_names(title)[max(low - public.start, 0) : high - public.start]
        ]

    @cached_property
    def mean(self) -> Array:
        return self.readout.apply(mean_weights(self._state))[self.span.start : self.span.stop]

    @cached_property
    def _spread(self) -> Distribution:
        state, conditionals = self._state, list(self._state.conditionals())
        step = {"dense": 2**22 // (state.setup.basis.width + 64), "function": 1024, "sparse": 2**16}[
            state.tally.solver
        ]
        parts = []
        for low in range(self.span.start, max(self.span.stop, self.span.start + 1), step):
            high = min(low + step, self.span.stop)
            part = marginals_of(state, conditionals, Query(self.readout.design(low, high)))
            for term, where, rows in self.readout.overlaps(low, high):
                unseen = np.concatenate([np.maximum(1 - row_squares(tile.values), 0) for tile in rows.tiles])
                sds = [c.noise_sd * spare_sd(state, c.factor.log_penalties, term) for c in conditionals]
                part.scales[:, where] = np.sqrt(part.scales[:, where] ** 2 + np.outer(np.square(sds), unseen))
            parts.append(part)
        return distribution_of(state, parts, self.draw)

    @property
    def sd(self) -> Array:
        return self._spread.sd

    @property
    def scale(self) -> Array:
        return self._spread.scale

    @property
    def dof(self) -> Array:
        return self._spread.dof

    @property
    def extrapolated(self) -> Array:
        return np.zeros(len(self), bool)

    def _quantile(self, q: Array) -> Array:
        return self._spread._quantile(q)

    def _cdf(self, y: Array) -> Array:
        return self._spread._cdf(y)

    def _logpdf(self, y: Array) -> Array:
        return self._spread._logpdf(y)

    @cached_property
    def cov(self) -> Array:
        """The covariance matrix, whose diagonal is `sd` squared."""
        if len(self) > MOST_COVARIANCE_COLUMNS:
            raise InputError(
                f"The covariance of {len(self):,} coefficients would take {8e-9 * len(self) ** 2:,.0f} GB. "
                "Use coef.sd for their spreads, coef.sample(n) for joint draws, or coef[a:b].cov for a block."
            )
        state, design = self._state, self.readout.design(self.span.start, self.span.stop)
        total = np.zeros((len(self), len(self)))
        for weight, conditional in zip(state.weights, state.conditionals(), strict=True):
            shift = (
                self.readout.apply(conditional.factor.weights)[self.span.start : self.span.stop] - self.mean
            )
            total += weight * (self._conditional_cov(conditional, design) + np.outer(shift, shift))
        return total

    def _conditional_cov(self, conditional: Conditional, design: Design) -> Array:
        factor, noise_sd, dof = conditional
        covariance = factor.covariance(design)
        for term, where, rows in self.readout.overlaps(self.span.start, self.span.stop):
            seen = rows.sparse()
            unseen = np.eye(seen.shape[0]) - (seen @ seen.T).toarray()
            covariance[where, where] += spare_sd(self._state, factor.log_penalties, term) ** 2 * unseen
        if dof <= 2:
            return np.where(covariance == 0, 0, np.copysign(math.inf, covariance))
        return np.asarray(covariance * noise_sd**2 / (1 - 2 / dof))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        basis, draws = self._state.setup.basis, Draws.of(self._state, count, rng)
        values = self.readout.apply(draws.weights)
        for term, where, rows in self.readout.overlaps(0, basis.size):
            normals = draws.normals(term, "unseen", (rows.shape[0],)).T
            values[where] += (normals - rows.times(rows.transposed().times(normals))) * draws.spare_sds[term]
        return values[self.span.start : self.span.stop].T
