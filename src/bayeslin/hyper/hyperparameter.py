"""Hyperparameters: the few numbers that set the coefficients' prior and the shape of the noise.

Each is worked on as an unbounded number θ. For a *scale* τ, which is a prior sd relative to σ, that is
θ = log λ = −2 log τ. A *point* is a vector with a θ for each hyperparameter of a model.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from bayeslin.arrays import Array
from bayeslin.caching import cached_property

# Where b is this large, b times a BetaPrime(a, b) is Gamma(a) to rounding.
_LARGEST_SHAPE = 1e30


@dataclass(frozen=True)
class Hyperprior:
    """The prior under which u = exp(stretch·θ + shift) is BetaPrime(a, b) or, if b is infinite, Gamma(a).

    Its log density rises with slope a far below its mode, and falls with slope b far above. The fields may
    be arrays, for several hyperparameters at once.
    """

    a: Any
    b: Any
    shift: Any = 0.0
    stretch: Any = 1.0

    @staticmethod
    def stacked(priors: Sequence["Hyperprior"]) -> "Hyperprior":
        """One whose fields are arrays, with an entry for each of these."""
        fields = [(own.a, own.b, own.shift, own.stretch) for own in priors]
        return Hyperprior(*np.array(fields, float).reshape(-1, 4).T)

    @cached_property
    def _beta_prime(self) -> tuple[Any, Any, Any]:
        """a + b, the shift, and the log of the normalising constant, of the same prior as a BetaPrime."""
        b = np.minimum(self.b, _LARGEST_SHAPE)
        shift = self.shift - (b == _LARGEST_SHAPE) * math.log(_LARGEST_SHAPE)
        return self.a + b, shift, special.betaln(self.a, b) - np.log(self.stretch)

    def log_density(self, theta: Any) -> Any:
        total, shift, constant = self._beta_prime
        v = self.stretch * theta + shift
        return self.a * v - total * np.logaddexp(0, v) - constant

    def slopes(self, theta: Any) -> tuple[Any, Any]:
        """The first and second derivatives of `log_density`."""
        total, shift, _ = self._beta_prime
        v = self.stretch * theta + shift
        pull = total * special.expit(v)
        return self.stretch * (self.a - pull), -(self.stretch**2) * pull * special.expit(-v)


def half_cauchy(typical: float = 1.0) -> Hyperprior:
    """τ ~ half-Cauchy(typical), which lets a term vanish."""
    return Hyperprior(0.5, 0.5, 2 * math.log(typical))


def inverse_gamma(typical: float) -> Hyperprior:
    """τ² ~ InverseGamma(½, typical²/2), under which the coefficients are Cauchy with the scale typical·σ."""
    return Hyperprior(0.5, math.inf, math.log(typical**2 / 2))


def reference(typical: float) -> Hyperprior:
    """Flat in τ below `typical`, and nearly flat in log τ above, where it gives the classical t test.

    The slope of 0.05 that is left keeps the posterior proper where the rows say nothing of τ.
    """
    return Hyperprior(0.05, 0.5, 2 * math.log(typical))


@dataclass(frozen=True, eq=False)
class Hyperparameter:
    """One entry of the point.

    Its `kind` says what a change in it invalidates: the penalty for a "scale" or a "correlation", and the
    statistics of the rows for a parameter of the "noise". The kind "absolute" is the scale of priors that are
    stated in the data's units: their λ is σ², so it is searched for whenever σ is unknown.
    """

    name: str
    kind: Literal["scale", "correlation", "noise", "absolute"] = "scale"
    # None if it is not learned, and stays at `start`.
    prior: Hyperprior | None = None
    start: float = 0.0
    # How far below and above `start` it is searched for.
    limits: tuple[float, float] = (-140.0, 60.0)
    # For a scale: unit·τσ is the sd that is reported. None if it is not reported as one.
    unit: float | None = None
    # For one that has no profile to scan: values that are tried first, so as to start on the highest peak.
    trials: tuple[float, ...] = ()
    # Whether it is a random walk's scale. A scan of its profile would cost the cube of the knots.
    of_walk: bool = False


# The scales of priors whose sds are stated in the data's units, and as multiples of σ.
ABSOLUTE, RELATIVE = Hyperparameter("σ", "absolute"), Hyperparameter("stated multiples of σ")


class Reported(NamedTuple):
    """A function of the point that users are shown, such as a group's sd in the data's units."""

    name: str
    # An sd is reported times σ. The kinds differ too in the range that they can take.
    kind: Literal["sd", "positive", "correlation", "share"]
    # The entries of the point on which it depends, and the function of those.
    entries: Sequence[int]
    value: Callable[[Array], float]

    def at(self, point: Array, noise_sd: float) -> float:
        return float(self.value(point[list(self.entries)]) * (noise_sd if self.kind == "sd" else 1))


@dataclass(frozen=True)
class Strata:
    """Measures each plain effect's prior against the variance of the stratum in which the effect lies.

    shares[t, g] is how much of the effect with the scale `plain[t]` lies between the levels of the groups
    with the scale `groups[g]`. The effect's hyperprior holds for τ²/(1 + Σ h), with h = share/(λ + 1 − share)
    for each group's λ. That divisor is 1 for an effect within groups, and 1 + τ² of the groups for one
    between.
    """

    plain: Array
    groups: Array
    shares: Array

    def _ratios(self, point: Array) -> tuple[Array, Array]:
        """h, and minus its derivative by log λ over h."""
        penalties = np.exp(point[self.groups])
        return self.shares / (penalties + (1 - self.shares)), penalties / (penalties + (1 - self.shares))

    def measured(self, point: Array) -> Array:
        """The point at which the hyperpriors are taken."""
        result = point.copy()
        result[self.plain] += np.log1p(self._ratios(point)[0].sum(axis=1))
        return result

    def _jacobian(self, point: Array) -> tuple[Array, Array]:
        """The derivatives of the plain entries of `measured` by the groups', and the second of `_ratios`."""
        ratios, rates = self._ratios(point)
        return -ratios * rates / (1 + ratios.sum(axis=1, keepdims=True)), rates

    def gradient(self, point: Array, first: Array) -> Array:
        """A gradient by `measured`, as that by the point."""
        result = first.copy()
        result[self.groups] += first[self.plain] @ self._jacobian(point)[0]
        return result

    def hessian(self, point: Array, first: Array, second: Array) -> Array:
        """The Hessian by the point, from the gradient and the diagonal Hessian by `measured`."""
        (slopes, rates), pulls, bends = self._jacobian(point), first[self.plain], second[self.plain]
        hessian, plain, groups = np.diag(second), self.plain[:, None], self.groups
        hessian[plain, groups] = hessian[groups, plain] = bends[:, None] * slopes
        hessian[groups[:, None], groups] += (slopes.T * (bends - pulls)) @ slopes
        hessian[groups, groups] += pulls @ (slopes * (1 - 2 * rates))
        return hessian
