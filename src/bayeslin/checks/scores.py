"""Residuals in the form that the tests share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.checks.residuals import Residuals


class Signal(NamedTuple):
    """A test's result: the log probability of one so extreme by chance, and the size of the effect."""

    log_p: float = 0.0
    size: float = 0.0


def clearest(signals: Sequence[Signal]) -> Signal:
    """The clearest of several nested tests, with Bonferroni's correction."""
    log_p, size = min(signals, default=Signal())
    return Signal(log_p + math.log(len(signals) or 1), size)


@dataclass(frozen=True, eq=False)
class Scores:
    """Residuals over the noise's sd, whose covariance is I − H for the fit's rows and I + H for others."""

    residuals: Residuals
    values: Array

    @staticmethod
    def of(residuals: Residuals) -> "Scores":
        errors = residuals.errors
        if residuals.held_out:
            return Scores(residuals, residuals.standardised * np.sqrt(1 + residuals.leverage))
        return Scores(residuals, errors.values * np.sqrt(errors.precision) / residuals.state.noise_sd)

    @cached_property
    def mass(self) -> Array:
        """Counts, scaled to sum to the effective number of rows: copies of a row bring no new evidence."""
        counts = self.residuals.block.each_count
        return np.asarray(counts * (counts.sum() / (counts @ counts)))

    @cached_property
    def variances(self) -> Array:
        """The variance of each value if the model is right: 1 − leverage, or 1 + leverage if held out."""
        leverage = self.residuals.leverage
        if self.residuals.held_out:
            return np.asarray(1 + leverage)
        return np.asarray(np.maximum(1 - self.residuals.block.each_count * leverage, 0))

    @cached_property
    def usable(self) -> Array:
        """The rows whose residuals are mostly their own noise, and not the fit's error."""
        return np.asarray((self.variances > 0.1) & (self.variances < 1.3))

    @cached_property
    def standardised(self) -> Array:
        """Each value over its own sd."""
        sds = np.sqrt(np.maximum(self.variances, 1e-3))
        # The values of pseudo-observations are the rows' pulls on the fit, which do not show their sizes.
        if self.residuals.errors.are_pseudo:
            taken = Scores.of(self.residuals).values - self.values
            return np.asarray(self.residuals.standardised - taken / sds)
        return np.asarray(self.values / sds)

    @cached_property
    def squares(self) -> float:
        """The residual sum of squares, over σ²."""
        return float(self.mass @ (self.values**2 / np.maximum(self.variances, 1)))

    @cached_property
    def dof(self) -> float:
        """What `squares` is expected to be."""
        return float(self.mass @ np.minimum(self.variances, 1))

    def clipped(self) -> "Scores":
        """With wild values pulled in to three robust sds."""
        limit = 4.5 * float(np.median(abs(self.standardised))) * np.sqrt(np.maximum(self.variances, 1))
        return replace(self, values=np.clip(self.values, -limit, limit)) if limit.all() else self
