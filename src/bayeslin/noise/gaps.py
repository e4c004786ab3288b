"""The extra noise of rows that lack a predictor."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block, Input
from bayeslin.data.compiler import gap_of
from bayeslin.data.source import Source
from bayeslin.errors import InputError
from bayeslin.fitting.noise import GAPS, Noise, NoiseModel, Query
from bayeslin.fitting.state import State
from bayeslin.posterior.errors import errors_of
from bayeslin.posterior.gaps import effect_of

# The variance that a column's effect would explain counts for as much as this many rows that lack it.
_PRIOR_ROWS = 4
# A squared residual counts for at most this, so that an outlier is not taken for a gap's doing.
_OUTLYING = 16.0
# Those of a Student-t with 2.5 degrees of freedom.
_MOST_DOUBT = 0.8
# The turns end when no row's variance changes by more than this share.
_SETTLED = 0.05


@dataclass(frozen=True, eq=False)
class GapNoise(NoiseModel):
    """What a missing value would have explained is left in the noise.

    A row's variance is σ² times 1 plus the `ratios` of the `columns` that it lacks.
    """

    columns: tuple[str, ...]
    ratios: Array
    # For each column, 2/dof of the variance of the rows that lack it.
    doubts: tuple[float, ...] = field(default=(), kw_only=True, repr=False, compare=False)
    # Whether the ratios are yet to be learned, and what that has cost in log evidence.
    learning: bool = field(default=False, kw_only=True, repr=False, compare=False)
    cost: float = field(default=0.0, kw_only=True, repr=False, compare=False)

    stage = GAPS

    def __post_init__(self) -> None:
        matched = self.ratios.shape == (len(self.columns),) and len(self.doubts) <= len(self.columns)
        if not matched or min([0, *self.ratios, *self.doubts]) < 0:
            raise InputError("Each column with gaps needs a variance that is not negative.")

    @staticmethod
    def within(noise: Noise) -> "GapNoise":
        """That of this noise, which has no columns if the noise has no such part."""
        return next((part for part in noise.parts if isinstance(part, GapNoise)), GapNoise((), np.empty(0)))

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(Input(gap_of(column)) for column in self.columns)

    def describe(self) -> str:
        ratio, column = max(zip(self.ratios.tolist(), self.columns, strict=True))
        return f"wider in rows with gaps, such as {math.sqrt(1 + ratio):.3g} times for {column}"

    def _gaps(self, block: Block) -> Array:
        return block.matrix(tuple(on for on, _ in self.inputs))

    def reweighted(self, block: Block) -> Block:
        weights = 1.0 if block.weights is None else block.weights
        return replace(block, weights=weights / (1 + self._gaps(block) @ self.ratios))

    def observed(self, fit: State, block: Block, query: Query) -> Query:
        gaps, known = self._gaps(block), len(self.doubts)
        variances = 1 + gaps @ self.ratios
        doubt = gaps[:, :known] @ (self.doubts * (1 + self.ratios[:known]) ** 2) / variances**2
        # The tails must leave a variance.
        room = np.maximum(_MOST_DOUBT - 2 / fit.at_mode.dof - query.noise_doubt, 0)
        return query._replace(
            noise_variance=query.noise_variance * variances,
            noise_doubt=query.noise_doubt + np.minimum(doubt, room),
        )

    @property
    def needs_turns(self) -> bool:
        return self.learning

    def unfitted(self, fit: State) -> None:
        """Each fit adds its own, for the gaps that it meets."""

    def finished(self) -> Self:
        return replace(self, learning=False, cost=0.0)

    @property
    def log_occam(self) -> float:
        return self.cost

    def refined(self, fit: State, sample: Block, source: Source) -> tuple[Self, bool]:
        """One scoring step: a weighted regression of the squared residuals on the gaps."""
        if not self.learning or fit.at_rounding_level:
            return self, True
        design = np.column_stack([np.ones(sample.n_rows), self._gaps(sample)])
        variances = design @ np.append(1, self.ratios)
        squares, freedom = errors_of(fit, fit.at_mode, sample).studentised()
        squares = np.minimum(squares / fit.noise_sd**2, _OUTLYING) * variances
        weighted = design.T * (freedom * sample.each_count / variances**2)
        expected = np.array([1, *(effect_of(fit, column)[1] for column in self.columns)])
        prior = _PRIOR_ROWS / np.append(1, 1 + np.maximum(expected[1:], self.ratios)) ** 2
        information = weighted @ design
        # The rows' own degrees of freedom. One or two residuals, small by chance, must not decide.
        squared = (1 + np.append(0, self.ratios)) ** 2
        dof = np.maximum(information.diagonal() * squared, 1)
        prior[1:] = np.maximum(prior, _PRIOR_ROWS / dof**2 / squared)[1:]
        information += np.diag(prior)
        found = np.linalg.solve(information, weighted @ squares + prior * expected)
        ratios = np.maximum(found[1:], 0) / max(found[0], 0.05)
        cost = float(np.log(prior / information.diagonal())[1:].sum()) / 2
        settled = abs(np.log((1 + ratios) / (1 + self.ratios))).max() < _SETTLED
        doubts = 2 / (information.diagonal() * squared)[1:]
        return replace(self, ratios=ratios, doubts=tuple(doubts.tolist()), cost=cost), bool(settled)
