"""How far each row lies from the fit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block
from bayeslin.fitting.state import Conditional, State
from bayeslin.fitting.working_rows import WorkingRows
from bayeslin.posterior.functions import function_at, mean_of, moments_of, working_query


class Errors(NamedTuple):
    """For each working row: its residual, and in units of σ² its precision and the fit's variance there."""

    values: Array
    precision: Array
    variance: Array
    # Under heavy tails: the real residual less the working one, and the working precision over the row's own.
    shift: Array | float = 0.0
    discount: Array | float = 1.0
    # 2/ν for the Student-t that the real residuals follow; 0 if they are Gaussian.
    tail_doubt: float = 0.0

    @property
    def are_pseudo(self) -> bool:
        """Whether the working rows are pseudo-observations, whose residuals are the real rows' pulls."""
        return isinstance(self.shift, np.ndarray)

    def studentised(self) -> tuple[Array, Array]:
        """Each row's squared leave-one-out miss over its variance in units of σ², and 1 − leverage."""
        freedom = np.maximum(1 - self.variance * self.precision, 1e-6)
        misses = self.values / freedom + self.shift
        return misses**2 / (self.discount / self.precision + self.variance / freedom), freedom


def working_rows(
    state: State, conditional: Conditional, block: Block, given_others: bool = False
) -> Iterator[WorkingRows]:
    """The working rows of the fit's own rows or of others, where a row without a weight has the usual one."""
    if block.weights is None and state.new_weight != 1:
        block = replace(block, weights=np.full(block.n_rows, state.new_weight))
    return conditional.noise.working_rows(block, state.plan.prediction_rows, given_others)


def errors_of(state: State, conditional: Conditional, block: Block, given_others: bool = False) -> Errors:
    """In the order of the block. Correlated rows are each taken given those before it, or `given_others`."""
    result, n_filled = np.ones((5, block.n_rows)), 3
    for rows in working_rows(state, conditional, block, given_others):
        means, variances = moments_of(state, conditional, working_query(state, rows))
        found = [rows.y - means, 1.0 if rows.precision is None else rows.precision, variances]
        found += [own for own in (rows.shift, rows.discount) if own is not None]
        n_filled = len(found)
        result[:n_filled, rows.positions] = np.broadcast_arrays(*found)
    return Errors(*result[:n_filled])._replace(tail_doubt=conditional.noise.tail_doubt)


def fitted_values(state: State, block: Block) -> Array:
    """The function at the mode of the hyperparameters."""
    parts = block.split(state.plan.prediction_rows)
    return np.concatenate(
        [mean_of(state, state.factor.coefficients, function_at(state, rows)) for rows in parts]
    )
