"""The distribution of the public coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Unseen, same
from bayeslin.bases.categorical import Categorical
from bayeslin.bases.rbf import compacted_ones
from bayeslin.caching import cached_property
from bayeslin.errors import InputError
from bayeslin.fitting.noise import Query
from bayeslin.fitting.state import State
from bayeslin.linalg.blockmap import BlockMap, Tile, joined
from bayeslin.linalg.design import Compressed, Design, Full, compressed_rows, selection
from bayeslin.linalg.factors import row_squares
from bayeslin.posterior.distribution import Delegating, Distribution
from bayeslin.posterior.draws import Draws
from bayeslin.posterior.functions import mean_coefficients
from bayeslin.posterior.marginals import distribution_of, joint_covariance, marginals_of

MOST_COVARIANCE_COLUMNS = 10_000


class Readout:
    """Public coefficients are `matrix`·w, and those that hold the model's constant add their share of it.

    A factor with contrasts reports differences from its first level. Whatever that level has in the working
    coefficients belongs to the constant, through `baseline`, or in a product to the term without the factor.
    """

    def __init__(self, state: State) -> None:
        basis, constant = state.setup.basis, state.coordinates.constant
        self.state, self.baseline, self.shares = state, np.zeros(basis.width), np.zeros(basis.size)
        # The terms whose public coefficients have directions that the working ones lack.
        self.compacted = [i for i, term in enumerate(basis.terms) if compacted_ones(term) is not None]
        readouts = [term.readout() or BlockMap.of(np.ones(term.width)) for term in basis.terms]
        tiles: list[Tile] = []
        for i, term in enumerate(basis.terms):
            columns, public = basis.columns[i], basis.public_columns[i]
            tiles += [tile.moved(public.start, columns.start) for tile in readouts[i].tiles]
            if isinstance(term, Categorical) and term.contrasts:
                self.baseline[columns.start] = 1
            if (levels := term.by_level()) and getattr(levels.factor, "contrasts", False):
                for j in (j for j, other in enumerate(basis.terms) if same(other, levels.inner)):
                    first = readouts[j].sparse() @ selection(levels.positions[0], term.width)
                    tiles.append(Tile(basis.public_columns[j].start, columns.start, first))
            if constant is not None and constant.term == i:
                self.shares[public] = (
                    1 if constant.coefficients is None else readouts[i].times(constant.coefficients)
                )
        self.matrix = BlockMap((basis.size, basis.width), joined(tiles))

    def apply(self, coefficients: Array) -> Array:
        """For the coefficients of x, as a vector or as columns."""
        origin = self.state.coordinates.origin
        constant = (coefficients[0] + origin[-1]) + (self.baseline - origin[:-1]) @ coefficients[1:]
        return np.asarray(self.matrix.times(coefficients[1:]) + np.multiply.outer(self.shares, constant))

    def design(self, low: int, high: int) -> Design:
        """Some public coefficients, as rows."""
        rows, shares = self.matrix.rows(low, high), self.shares[low:high]
        if rows.shape[0] * rows.shape[1] <= 2**22 and self.state.plan.row_entries == rows.shape[1]:
            rows.dense[shares != 0] += np.outer(shares[shares != 0], self.baseline)
            return Design([Full(rows.dense)], high - low, shares)
        values = rows.sparse() + compressed_rows(shares[:, None]) @ compressed_rows(self.baseline[None])
        return Design([Compressed(values)], high - low, shares)

    def overlaps(self, low: int, high: int) -> Iterator[tuple[int, slice, BlockMap]]:
        """Each compacted term among these coefficients: where it lies in them, and its rows of `matrix`."""
        for i in self.compacted:
            public = self.state.setup.basis.public_columns[i]
            a, b = max(low, public.start), min(high, public.stop)
            if a < b:
                yield i, slice(a - low, b - low), self.matrix.rows(a, b)

    def query(self, low: int, high: int) -> Query:
        """`design`, with the variance that a compacted term leaves out as one unseen feature a row."""
        unseen = []
        for term, where, rows in self.overlaps(low, high):
            lacking = np.concatenate([np.maximum(1 - row_squares(tile.values), 0) for tile in rows.tiles])
            entries = np.sqrt(lacking), (np.arange(where.start, where.stop), np.arange(len(lacking)))
            features = compressed_rows(entries, shape=(high - low, len(lacking)))
            unseen.append((term, Unseen(features, [], np.zeros(len(lacking), int))))
        return Query(self.design(low, high), unseen)


@dataclass(frozen=True, eq=False, repr=False)
class Coefficients(Delegating):
    """A distribution with one entry for each coefficient. `coef["x"]` and `coef[2:5]` are those of some."""

    readout: Readout
    span: range

    @property
    def _state(self) -> State:
        return self.readout.state

    def __len__(self) -> int:
        return len(self.span)

    def __getitem__(self, key: str | int | slice) -> "Coefficients":
        if isinstance(key, str):
            key = self._position(key)
        span = self.span[key] if isinstance(key, slice) else range(self.span[key], self.span[key] + 1)
        if span.step != 1:
            raise InputError("Coefficients can be sliced only in steps of one.")
        return Coefficients(self.readout, span)

    def _position(self, name: str) -> int:
        """The early names are tried first, since naming every level of a large group is slow."""
        columns = self._state.setup.basis.public_columns
        large = next((own.start for own in columns if own.stop - own.start > 1000), self.span.stop)
        for some in (self[: max(large - self.span.start, 0)], self)[large >= self.span.stop :]:
            if name in some.names:
                return some.names.index(name)
        raise InputError(f"There is no coefficient {name!r}. The first are {self.names[:10]}.")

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
        return self.readout.apply(mean_coefficients(self._state))[self.span.start : self.span.stop]

    @property
    def extrapolated(self) -> Array:
        return np.zeros(len(self), bool)

    @cached_property
    def inner(self) -> Distribution:
        state, conditionals, parts = self._state, list(self._state.conditionals()), []
        step = min(2**16, max(1024, 2**22 // state.plan.row_entries if state.plan.row_entries else 1))
        for low in range(self.span.start, max(self.span.stop, self.span.start + 1), step):
            query = self.readout.query(low, min(low + step, self.span.stop))
            # Those features stand for a variance alone: the prior mean lies within the working columns.
            offset = -sum(
                state.coordinates.unseen[term].mean * own.features.sum(axis=1) for term, own in query.unseen
            )
            parts.append(marginals_of(state, conditionals, query._replace(offset=offset)))
        return distribution_of(state, parts, self.extrapolated, self.draw)

    @cached_property
    def cov(self) -> Array:
        """The covariance matrix, whose diagonal is `sd` squared."""
        if len(self) > MOST_COVARIANCE_COLUMNS:
            raise InputError(
                f"The covariance of {len(self):,} coefficients would take {8e-9 * len(self) ** 2:,.0f} GB. "
                "Use coef.sd for their spreads, coef.sample(n) for joint draws, or coef[a:b].cov for a block."
            )
        low, high, unseen = self.span.start, self.span.stop, []
        for term, where, rows in self.readout.overlaps(low, high):
            seen, features = rows.sparse(), np.zeros((len(self), rows.shape[0]))
            values, vectors = np.linalg.eigh(np.eye(rows.shape[0]) - (seen @ seen.T).toarray())
            features[where] = vectors * np.sqrt(values.clip(0))
            unseen.append((term, Unseen(compressed_rows(features), [], np.zeros(rows.shape[0], int))))
        return joint_covariance(self._state, Query(self.readout.design(low, high), unseen))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.of_draws(Draws.of(self._state, count, rng))

    def of_draws(self, draws: Draws) -> Array:
        """These coefficients of drawn functions, of shape (draws, coefficients)."""
        values = self.readout.apply(draws.coefficients)
        for term, where, rows in self.readout.overlaps(0, len(values)):
            prior = self._state.coordinates.unseen[term]
            normals = draws.normals(term, "lacking", (rows.shape[0],)).T
            sds = prior.sds[0] * np.exp(-draws.points[draws.picks, prior.scales[0]] / 2) * draws.noise_sds
            values[where] += (normals - rows.times(rows.transposed().times(normals))) * sds
        return values[self.span.start : self.span.stop].T
