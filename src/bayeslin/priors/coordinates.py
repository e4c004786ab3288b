"""The prior, as the coordinates of a `Problem`, with the hyperparameters that set its penalty."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import EPSILON, Array, Sparse
from bayeslin.bases.basis import Unseen
from bayeslin.bases.sum import Sum
from bayeslin.hyper.hyperparameter import Hyperparameter, Reported, Strata
from bayeslin.linalg.blockmap import BlockMap, Tile, joined
from bayeslin.linalg.design import compressed_rows
from bayeslin.linalg.problem import FLAT, Coupling, Problem
from bayeslin.linalg.solver import Factor, Statistics

# The scale of the plain effects that the rows cannot tell from others. See `Coordinates.without`.
ALIASED = Hyperparameter("inseparable terms")


class UnseenPrior(NamedTuple):
    """The prior of a term's coefficients that no row has touched. Its arrays are by `Unseen.components`."""

    # The entry of the point that is each one's scale τ, and its sd over τσ.
    scales: Array
    sds: Array
    mean: float = 0.0
    # For correlated effects: their coupling, and in `sds` the matrix from its coordinates to the
    # coefficients.
    coupling: Coupling | None = None

    def standardised(self, unseen: Unseen, point: Array) -> Sparse:
        """The features for coefficients that are independent with sd σ."""
        if self.coupling is None:
            sds = self.sds * np.exp(-point[self.scales] / 2)
            return compressed_rows(unseen.features * sds[unseen.components])
        from scipy.sparse import eye_array, kron

        root = self.sds @ self.coupling.covariance_root(point[self.coupling.entries])
        return compressed_rows(unseen.features @ kron(eye_array(len(unseen.keys) // len(root)), root))

    def variances(self, unseen: Unseen, point: Array) -> Array:
        """What the features add to each row's variance, over σ²."""
        if self.coupling is not None:
            return np.asarray(self.standardised(unseen, point).power(2).sum(axis=1))
        return np.asarray(
            unseen.features.power(2) @ (self.sds**2 * np.exp(-point[self.scales]))[unseen.components]
        )


class Constant(NamedTuple):
    """The term that holds the model's constant, and its coefficients for f = 1 unless it is the intercept."""

    term: int
    coefficients: Array | None


@dataclass(frozen=True, eq=False)
class Coordinates:
    problem: Problem
    hyperparameters: Sequence[Hyperparameter]
    reported: Sequence[Reported]
    strata: Strata | None
    # The statistics' origin: the working columns', then the target's.
    origin: Array
    # The term that each coordinate counts towards.
    terms: Array
    # By term.
    unseen: dict[int, UnseenPrior]
    constant: Constant | None
    # The log density of the flat coordinates, where the public coefficients have density 1.
    log_density: float
    # Whether some of it is a prior for estimates only, which cannot serve for the evidence.
    for_estimates: bool
    # For some aliased coordinates, all those that take part in a combination that is zero in every row.
    inseparable: dict[int, Array] = field(default_factory=dict)

    @property
    def n_flat(self) -> int:
        return len(self.terms) - int(self.problem.sizes.sum())

    @property
    def expendable(self) -> Array:
        """Which coordinates are plain effects that are flat by default."""
        sds = self.problem.expendable
        return (
            np.zeros(len(self.terms), bool) if sds is None else (sds > 0) & (self.problem.scale_index == FLAT)
        )

    def without(self, aliased: Array) -> "Coordinates":
        """With a proper prior on these flat coordinates, which the others can stand in for.

        The rows then leave that prior as it is, and nothing that they can determine depends on it.
        """
        hyperparameters = list(dict.fromkeys([*self.hyperparameters, ALIASED]))
        scale_index = self.problem.scale_index.copy()
        scale_index[aliased] = len(hyperparameters) - 1
        problem = replace(self.problem, scale_index=scale_index, n_hyperparameters=len(hyperparameters))
        return replace(self, problem=problem, hyperparameters=hyperparameters)

    @property
    def aliased(self) -> Array:
        """The positions of the coordinates that were given up by `without`."""
        entry = [*self.hyperparameters, ALIASED].index(ALIASED)
        return np.flatnonzero(self.problem.scale_index == entry)

    def evenly_shared(self, factor: Factor, sparse: Array) -> "Coordinates":
        """With an effect that several columns could hold shared among them, whatever their order.

        The aliased coordinates become directions that the rows cannot see, and the flat ones orthogonal to
        those. That mixes the columns, so `sparse` coordinates are left out of it. `factor` is one of this
        problem's.
        """
        problem, aliased, size = self.problem, self.aliased, len(sparse)
        if sparse[aliased].any() or len(aliased) * size > 2**24:
            aliased = aliased[np.argsort(sparse[aliased], kind="stable")][: max(1, min(2**24 // size, 100))]
        # For a direction n that the rows cannot see, An = Pn, which is zero but at n's aliased coordinate.
        units = 1.0 * (np.arange(size)[:, None] == aliased)
        null = factor.solve(units) * factor.penalty.diagonal[aliased]
        null = null * ((abs(null) > 1e-7) & (problem.scale_index == FLAT)[:, None]) + units
        inseparable = {at: np.flatnonzero(own) for at, own in zip(aliased.tolist(), null.T, strict=True)}
        mixed = ~null[sparse].any(axis=0)
        # In these units each coordinate's effect has about the sd 1 over the rows.
        assert problem.expendable is not None
        axes, upper = np.linalg.qr(null[:, mixed] * problem.expendable[:, None])
        null = problem.transform.times(null[:, mixed] @ np.linalg.inv(upper))
        shares = axes.T * problem.expendable * self.expendable
        moves = null * problem.expendable.max() - problem.transform.times(units[:, mixed])
        tiles = [
            Tile(0, at, -null @ shares[:, [at]])
            for at in np.flatnonzero((abs(shares) > 1e-12).any(axis=0)).tolist()
        ]
        tiles += [Tile(0, at, own[:, None]) for at, own in zip(aliased[mixed].tolist(), moves.T, strict=True)]
        transform = BlockMap(problem.transform.shape, [*problem.transform.tiles, *tiles])
        return replace(self, problem=replace(problem, transform=transform), inseparable=inseparable)


class Builder:
    """Collects coordinates, prior by prior. A tile's rows are the constant and the working columns."""

    def __init__(self, basis: Sum, statistics: Statistics, n_rows: float) -> None:
        self.basis, self.statistics, self.n_rows = basis, statistics, n_rows
        self.mean_weight = statistics.weight / n_rows if n_rows else 1.0
        # Priors that are relative to σ are relative to the noise of a row of the mean weight.
        self.unit = self.mean_weight**-0.5
        self.start = np.zeros(1 + basis.width)
        self.start[[self.first_row(i) for i, term in enumerate(basis.terms) if term.is_offset]] = 1
        # Parts of the prior mean that are given in coordinates: the first of them, and the values.
        self.centres: list[tuple[int, Array]] = []
        self.unseen: dict[int, UnseenPrior] = {}
        self.couplings: list[Coupling] = []
        self.reported: list[Reported] = []
        self.log_density, self.for_estimates, self.size = 0.0, False, 0
        self.constant = next(
            (Constant(i, None) for i, term in enumerate(basis.terms) if not term.inputs), None
        )
        self._constant_is_flat = False
        self._entries: dict[Hyperparameter, int] = {}
        self._tiles: list[Tile] = []
        self._runs: list[tuple[Array, int, float]] = []

    def first_row(self, term: int) -> int:
        return 1 + int(self.basis.columns[term].start) if self.basis.terms[term].inputs else 0

    def entry(self, hyperparameter: Hyperparameter | None) -> int:
        """Its place in the point."""
        if hyperparameter is None:
            return FLAT
        if hyperparameter not in self._entries:
            self._entries[hyperparameter] = at = len(self._entries)
            if hyperparameter.unit is not None:
                self.reported.append(
                    Reported(hyperparameter.name, "sd", [at], partial(_sd, hyperparameter.unit))
                )
        return self._entries[hyperparameter]

    def add(
        self, tiles: Sequence[Tile], scales: Array | Sequence[int], term: int, expendable: float = 0.0
    ) -> None:
        """A coordinate for each of `scales`, which are entries of the point. Tiles' columns start at zero."""
        self._tiles += [tile.moved(0, self.size) for tile in tiles if 0 not in tile.values.shape]
        self._runs.append((np.asarray(scales, int), term, expendable))
        self.size += len(scales)
        self.for_estimates |= expendable > 0 and len(scales) > 0

    def add_flat_constant(self, constant: Constant) -> None:
        self.constant, self._constant_is_flat = constant, True
        self.add([Tile(0, 0, np.ones((1, 1)))], [FLAT], constant.term)

    def means(self, columns: slice | Array) -> Array:
        return np.asarray(self.statistics.origin[columns] + self.statistics.offsets[columns])

    def squares(self, columns: slice) -> Array:
        """Mean squares about zero."""
        return np.asarray(self.statistics.variances[columns] + self.means(columns) ** 2)

    def moments_by_level(self, columns: Array) -> Array:
        """For each row of `columns`, the matrix of their mean products about zero."""
        means = self.means(columns)
        covariances = self.statistics.covariances(columns[:, :, None], columns[:, None, :])
        return np.asarray(covariances + means[:, :, None] * means[:, None, :])

    def unvarying(self, columns: slice) -> Array:
        """Which working columns vary by no more than rounding."""
        statistics = self.statistics
        rounding = np.hypot(
            64 * EPSILON * statistics.origin[columns], 16 * EPSILON**0.5 * statistics.offsets[columns]
        )
        return np.asarray(statistics.variances[columns] <= rounding**2)

    def variances(self, columns: slice) -> Array:
        """How much each working column can matter: about its mean if the model has a constant. Never zero."""
        about_zero = self.unvarying(columns) if self.constant else True
        variances = np.where(about_zero, self.squares(columns), self.statistics.variances[columns])
        return np.where(variances > 0, variances, 1)

    def spread(self, columns: Array) -> Array:
        """A root of the covariance of working columns, in the same sense."""
        centred = self.statistics.spread(columns)
        return centred if self.constant else np.vstack([centred, self.means(columns)])

    def build(self) -> Coordinates:
        origin = self.statistics.origin
        transform = BlockMap((len(self.start), self.size), joined(self._tiles))
        if not self._constant_is_flat:
            # x holds φ − origin, so the constant must put back what was subtracted.
            shift = np.concatenate([[0], origin[:-1]])
            transform = BlockMap(
                transform.shape, [*transform.tiles, Tile(0, 0, transform.after(shift)[None])]
            )
            self.start[0] += shift @ self.start - origin[-1]
        start, split = self.start, None
        if self.centres:
            centre = np.zeros(self.size)
            for first, values in self.centres:
                centre[first : first + len(values)] = values
            start, split = start + transform.times(centre), (start, centre)
        scales, terms, sds = zip((np.empty(0, int), 0, 0.0), *self._runs, strict=True)
        counts = list(map(len, scales))
        expendable = np.repeat(sds, counts) if any(sds) else None
        problem = Problem(
            transform, start, np.concatenate(scales), len(self._entries), self.couplings, expendable, split
        )
        return Coordinates(
            problem,
            list(self._entries),
            self.reported,
            None,
            origin,
            np.repeat(terms, counts),
            self.unseen,
            self.constant,
            self.log_density,
            self.for_estimates,
        )


def _sd(unit: float, log_penalty: Array) -> float:
    return float(unit * np.exp(-log_penalty[0] / 2))
