"""Residuals, row by row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtr

from bayeslin.api.model import Posterior
from bayeslin.api.rows import training_rows
from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.checks import deletion
from bayeslin.checks.deletion import RowPredictions
from bayeslin.data.block import Block
from bayeslin.data.source import read_all
from bayeslin.errors import InputError
from bayeslin.fitting.state import State
from bayeslin.fitting.tally import Census
from bayeslin.posterior.errors import Errors, errors_of, fitted_values


@dataclass(frozen=True, eq=False, repr=False)
class Residuals:
    """One entry for each complete row, on the scale on which y is modelled, at the hyperparameters' mode.

    Under AR(1) noise, all but `fitted` and `raw` describe each row given the one before it.
    """

    state: State
    block: Block
    errors: Errors
    # Whether the fit has not seen these rows.
    held_out: bool

    @cached_property
    def fitted(self) -> Array:
        return fitted_values(self.state, self.block)

    @cached_property
    def raw(self) -> Array:
        return np.asarray(self.state.setup.noise.modelled(self.block) - self.fitted)

    @cached_property
    def leverage(self) -> Array:
        """The fit's variance at the row over its noise's; for its own rows, the hat matrix's diagonal."""
        return np.asarray(self.errors.precision * self.errors.variance)

    @cached_property
    def standardised(self) -> Array:
        """Each residual over its own sd; zero for a row that the fit must pass through.

        Under Student-t noise, it is the standard normal with the same tail probability.
        """
        if self.errors.are_pseudo:
            misses, scales, dof = self.forecast
            tails = stdtr(dof, -abs(misses) / scales).clip(1e-300)
            return np.asarray(np.nan_to_num(-np.sign(misses) * ndtri(tails)))
        room = 1 + self.leverage if self.held_out else deletion.slack(self.errors, self.block)
        room = np.where(room < deletion.LEAST_SLACK, np.inf, room)
        return np.asarray(self.errors.values * np.sqrt(self.errors.precision / room) / self.state.noise_sd)

    @cached_property
    def weights(self) -> Array:
        """What Student-t noise leaves of each row's pull: 1 on the fit, near 0 for an outlier; else 1."""
        squares = (self.raw / self.state.noise_sd) ** 2 * self.errors.precision / self.errors.discount
        return np.asarray(1 / (1 + squares * self.errors.tail_doubt / 2))

    @cached_property
    def forecast(self) -> RowPredictions:
        if self.held_out:
            return deletion.held_out(self.state.at_mode, self.errors)
        return deletion.left_out(self.state, self.state.at_mode, self.errors, self.block)

    @cached_property
    def pit(self) -> Array:
        """The probability of a lower y given the other rows: uniform if all is well, NaN at leverage 1."""
        misses, scales, dof = self.forecast
        return np.asarray(stdtr(dof, misses / scales))

    def __repr__(self) -> str:
        return f"<Residuals of {self.block.n_rows:,} {'held-out ' * self.held_out}rows>"


def residuals(
    fit: Posterior, data: Any, y: Any = None, *, weights: Any = None, counts: Any = None
) -> Residuals:
    """The residuals of the fit's own rows, or of any others, which count as held out.

    Args:
        fit: The fit.
        data, y: A table, or x and y for a model of arrays.
        weights, counts: As they were given to the fit, if they were arrays.

    >>> bl.residuals(bl.fit("y ~ s(x) + z", data), data).standardised
    """
    state = state_of(fit)
    block = read_all(training_rows(state.setup, data, y, weights, counts))
    return residuals_of(state, block, state.tally.census.has_same_targets(Census.of(state.setup, block)))


def state_of(fit: Any) -> State:
    """The state behind a public function's first argument, which is checked to be a fit."""
    if not isinstance(fit, Posterior):
        raise InputError(
            f"The first argument must be a fit, such as bl.fit returns, not a {type(fit).__name__}."
        )
    return fit.state


def residuals_of(state: State, block: Block, same_targets: bool, whole: bool = True) -> Residuals:
    """`whole` is false if the block is only a sample of the rows that `same_targets` speaks of."""
    if not block.n_rows:
        raise InputError("There is no complete row to take residuals of.")
    errors = errors_of(state, state.at_mode, block)
    own = same_targets and not (whole and deletion.difference(state, block, errors))
    return Residuals(state, block, errors, not own)
