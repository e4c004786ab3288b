"""The log evidence as a function of the hyperparameters, plus their log prior."""

import math
from typing import Any

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.caching import cached_property
from bayeslin.errors import InputError
from bayeslin.inference.coordinates import Coordinates
from bayeslin.inference.noise_level import NoiseLevel
from bayeslin.inference.scales import ABSOLUTE, hyperprior_slopes, log_hyperprior
from bayeslin.inference.setup import Setup
from bayeslin.linalg.solver import Factor, Statistics

# How far log λ may go from where its search starts.
LOWEST, HIGHEST = -140.0, 60.0


class Objective:
    """A point is a log λ for every group. That of the absolute priors is log σ², since their λ is σ²."""

    def __init__(self, setup: Setup, coordinates: Coordinates, statistics: Statistics, n_rows: float) -> None:
        self.scales = scales = coordinates.scales
        self.paid = setup.hyper != "maximise"
        self.noise_group = scales.index(ABSOLUTE) if ABSOLUTE in scales else None
        self.start = np.zeros(len(scales))
        self.free = [g for g, s in enumerate(scales) if s.kind == "learned" and s.name not in setup.held]
        self._learned = self.free.copy()
        for g, scale in enumerate(scales if setup.held else ()):
            self.start[g] = setup.held.get(scale.name, 0)

        count = n_rows - coordinates.n_flat
        self._known = None if setup.noise_sd is None else 2 * math.log(setup.noise_sd)
        if self._known is not None:
            self.level = NoiseLevel("given", count, None, 0.0)
            if self.noise_group is not None:
                self.start[self.noise_group] = self._known
            return
        if (count <= 0 or n_rows <= 1) and not (setup.noise_prior and self.paid and count >= 0):
            raise InputError(
                f"The noise cannot be learned from {n_rows:g} row{'s' * (n_rows != 1)}, with flat priors on "
                f"{coordinates.n_flat} of the weights. Give noise_sd=, a NormalInverseGamma prior, "
                "or more rows."
            )
        variance, mean = (
            float(statistics.variances[-1]),
            float(statistics.origin[-1] + statistics.offsets[-1]),
        )
        # With a scale to learn the floor is higher, so that the prior still outweighs the factor's rounding.
        rounding = (EPSILON * mean) ** 2 + variance * (statistics.resolution if self.free else EPSILON**2)
        prior = (setup.noise_prior or (0.0, 0.0)) if self.paid else None
        floor = max(rounding if mean or variance else EPSILON**2, 1e-280) * statistics.weight
        if self.noise_group is None:
            self.level = NoiseLevel("integrated" if self.paid else "maximised", count, prior, floor)
        else:
            self.level = NoiseLevel("given", count, prior, floor)
            self.free.append(self.noise_group)
            self.start[self.noise_group] = math.log(self.level.estimate(variance * statistics.weight))

    def log_variance(self, point: Array) -> float:
        return (self._known or 0.0) if self.noise_group is None else float(point[self.noise_group])

    def noise_variance(self, factor: Factor) -> float:
        if self.level.rule == "given":
            return math.exp(self.log_variance(factor.log_penalties))
        return self.level.estimate(factor.rss)

    @cached_property
    def _families(self) -> list[tuple[Array, Array, bool]]:
        """The learned groups by kind of hyperprior, with their shifts."""
        found = []
        for light in (False, True):
            groups = [g for g in self._learned if self.scales[g].light == light]
            if groups and self.paid:
                found.append((np.array(groups), np.array([self.scales[g].shift for g in groups]), light))
        return found

    def value(self, factor: Factor) -> float:
        point = factor.log_penalties
        total = self.level.value(factor.rss, self.log_variance(point)) - factor.log_det / 2
        return float(total + sum(log_hyperprior(point[g] + v, light).sum() for g, v, light in self._families))

    def prior_slopes(self, point: Array) -> tuple[Array, Array]:
        first, second = np.zeros((2, len(point)))
        for groups, shifts, light in self._families:
            first[groups], second[groups] = hyperprior_slopes(point[groups] + shifts, light)
        return first, second

    def gradient(self, factor: Factor) -> Array:
        """By the free groups' log λ."""
        log_det, rss = factor.slopes()
        by_rss, _, by_noise, _, _ = self.level.slopes(factor.rss, self.log_variance(factor.log_penalties))
        gradient = by_rss * rss - log_det / 2 + self.prior_slopes(factor.log_penalties)[0]
        if self.noise_group is not None:
            gradient[self.noise_group] += by_noise
        return np.asarray(gradient[self.free])

    def hessian(self, factor: Factor) -> Array | None:
        """None if the solver has no cheap way to it."""
        curvatures = factor.curvatures()
        if curvatures is None:
            return None
        rss = factor.slopes()[1]
        first, second, _, by_noise, mixed = self.level.slopes(
            factor.rss, self.log_variance(factor.log_penalties)
        )
        hessian = first * curvatures[1] + np.outer(second * rss, rss) - curvatures[0] / 2
        hessian[np.diag_indices(len(rss))] += self.prior_slopes(factor.log_penalties)[1]
        if (g := self.noise_group) is not None:
            hessian[g] += mixed * rss
            hessian[:, g] += mixed * rss
            hessian[g, g] += by_noise
        return np.asarray(hessian[self.free][:, self.free])

    def own_curvatures(self, factor: Factor) -> Array:
        """Nearly the Hessian's diagonal, where each group is one coordinate, at the gradient's cost."""
        log_det, rss = factor.slopes()
        by_rss = self.level.slopes(factor.rss, self.log_variance(factor.log_penalties))[0]
        own = log_det * (1 + log_det) / 2 - by_rss * rss * (1 + 2 * log_det)
        return np.asarray((own + self.prior_slopes(factor.log_penalties)[1])[self.free])

    def along(self, group: int, point: Array, rho: Any, log_det: Any, rss: Any) -> Any:
        """`value` with one group moved to `rho`, without the other groups' hyperpriors."""
        if group == self.noise_group:
            return self.level.value(rss, rho) - log_det / 2
        total, scale = self.level.value(rss, self.log_variance(point)) - log_det / 2, self.scales[group]
        return total + log_hyperprior(rho + scale.shift, scale.light) if self.paid else total

    def slopes_along(
        self,
        group: int,
        point: Array,
        rho: float,
        log_det: tuple[float, float],
        rss: tuple[float, float, float],
    ) -> tuple[float, float]:
        """The derivatives of `along`, from those of log_det and from rss with its own."""
        is_noise = group == self.noise_group
        first, second, *noise = self.level.slopes(rss[0], rho if is_noise else self.log_variance(point))
        slope = first * rss[1] - log_det[0] / 2
        bend = first * rss[2] + second * rss[1] * rss[1] - log_det[1] / 2
        if is_noise:
            return slope + noise[0], bend + noise[1] + 2 * noise[2] * rss[1]
        scale = self.scales[group]
        prior = hyperprior_slopes(rho + scale.shift, scale.light) if self.paid else (0, 0)
        return slope + float(prior[0]), bend + float(prior[1])
