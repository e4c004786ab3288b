"""Zellner's prior with a prior on g itself, which lets the data choose how much to shrink."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import Array
from bayeslin.checking import positive_number, settle
from bayeslin.errors import InputError
from bayeslin.hyper.hyperparameter import Hyperparameter, inverse_gamma
from bayeslin.priors.stated import CoveredColumns, GPrior, Prior, Root


class MixedG(Prior):
    """w ~ N(0, gσ²(ΦᵀΦ)⁻¹), with g unknown."""

    searched = True

    @abstractmethod
    def log_density(self, log_g: Array, n_rows: float) -> Array:
        """The log density of log g."""

    @property
    @abstractmethod
    def tail(self) -> float:
        """How fast that falls, for each unit of log g, when g is large."""

    @property
    def tail_start(self) -> float:
        """The log of g/N from which it does."""
        return 0.0


@dataclass(frozen=True, eq=False)
class HyperG(MixedG):
    """The hyper-g prior, for `subsets`: p(g) ∝ (1 + g)^(−a/2), with a > 2.

    >>> found = bl.subsets("y ~ x + z", data, prior=bl.HyperG(a=3))
    """

    a: float = 3.0

    def __post_init__(self) -> None:
        settle(self, a=positive_number("a", self.a))
        if not 2 < self.a <= 100:
            raise InputError(f"a must be above 2 and at most 100, not {self.a:g}. The usual value is 3.")

    def log_density(self, log_g: Array, n_rows: float) -> Array:
        return np.asarray(math.log(self.tail) + log_g - self.a / 2 * np.logaddexp(0, log_g))

    @property
    def tail(self) -> float:
        return self.a / 2 - 1

    def roots(self, columns: CoveredColumns) -> Sequence[Root]:
        raise InputError("HyperG is a prior for bl.subsets. For a single fit, use ZellnerSiow or GPrior.")


@dataclass(frozen=True, eq=False)
class ZellnerSiow(MixedG):
    """g ~ InverseGamma(½, N·r²/2), so that standardised effects are Cauchy with scale `r`.

    >>> fit = bl.fit("y ~ x + z", data, prior=bl.ZellnerSiow(r=0.5))
    """

    r: float = 1.0

    def __post_init__(self) -> None:
        settle(self, r=positive_number("r", self.r))
        if not 1e-4 <= self.r <= 1e4:
            raise InputError(f"r must be from 0.0001 to 10,000, not {self.r:g}. The usual value is 1.")

    def log_density(self, log_g: Array, n_rows: float) -> Array:
        return np.asarray(inverse_gamma(self.r).log_density(math.log(n_rows) - log_g))

    @property
    def tail(self) -> float:
        return 0.5

    @property
    def tail_start(self) -> float:
        return 2 * math.log(max(self.r, 1))

    def roots(self, columns: CoveredColumns) -> Sequence[Root]:
        scale = Hyperparameter(columns.name, prior=inverse_gamma(self.r), unit=columns.mean_weight**-0.5)
        return [Root(root.matrix, scale) for root in GPrior().roots(columns)]
