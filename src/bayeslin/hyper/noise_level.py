"""How σ enters the evidence: known, maximised, integrated out, or searched for with the scales."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

_LOG_TWO_PI = math.log(2 * math.pi)


@dataclass(frozen=True, slots=True)
class NoiseLevel:
    """The part of the log evidence that depends on σ and on the penalised sum of squares.

    `count` is N less the flat columns. `prior` is the shape and scale of σ²'s inverse gamma prior;
    (0, 0) stands for p(σ) = 1/σ, and None for no prior. `floor` is the sum of squares of rounding.
    """

    rule: Literal["given", "maximised", "integrated"]
    count: float
    prior: tuple[float, float] | None
    floor: float
    # log σ², if the user gave it.
    known: float | None = None

    def _log_constant(self) -> float:
        shape, scale = self.prior or (0, 0)
        return shape * math.log(scale) - math.lgamma(shape) if shape else -math.log(2)

    def value(self, rss: Any, log_variance: Any) -> Any:
        """`log_variance` is log σ², and matters only under the rule "given"."""
        half, (shape, scale) = self.count / 2, self.prior or (0, 0)
        total = rss / 2 + (self.floor / 2 + scale)
        if self.rule == "maximised":
            return -half * (np.log(total / half) + (_LOG_TWO_PI + 1))
        constant = (self._log_constant() if self.prior else 0) - half * _LOG_TWO_PI
        if self.rule == "integrated":
            return (constant + math.lgamma(shape + half)) - (shape + half) * np.log(total)
        with np.errstate(over="ignore"):
            return constant - (shape + half) * log_variance - total * np.exp(-log_variance)

    def slopes(self, rss: float, log_variance: float) -> tuple[float, float, float, float, float]:
        """The derivatives by rss (first, second), by log σ² (first, second), and by both."""
        shape, scale = self.prior or (0, 0)
        power, total = shape + self.count / 2, (rss + self.floor) / 2 + scale
        if self.rule != "given":
            return -power / total / 2, power / total / total / 4, 0.0, 0.0, 0.0
        precision = math.exp(-log_variance)
        return -precision / 2, 0.0, total * precision - power, -total * precision, precision / 2

    @property
    def dof(self) -> float:
        """The degrees of freedom of σ²'s posterior at one point."""
        return self.count + 2 * (self.prior or (0, 0))[0]

    def estimate(self, rss: float) -> float:
        """σ² for this sum of squares."""
        return (rss + self.floor + 2 * (self.prior or (0, 0))[1]) / self.dof


def residual_dof(n_rows: float, used: float, smoothed: bool) -> float:
    """The degrees of freedom with which σ is known, where the fit has `used` some.

    Those are the flat coordinates, for which the result is exact, or, for a fit that is `smoothed` by scales
    held at their mode, the effective degrees of freedom. Such a fit can come near to passing through every
    row only because its scales let it, so it keeps at least three.
    """
    return max(n_rows - used, min(n_rows - 1, 3.0)) if smoothed else n_rows - used
