"""The log posterior density of the hyperparameters: the log evidence at a point, plus its log hyperprior."""

import copy
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayeslin.arrays import Array
from bayeslin.hyper.hyperparameter import ABSOLUTE, Hyperparameter, Hyperprior, Strata
from bayeslin.hyper.noise_level import NoiseLevel
from bayeslin.linalg.factors import Imprecise
from bayeslin.linalg.solver import Factor, Profile, System

# The step in θ of central differences, whose error is then about a millionth of a derivative.
STEP = 2e-3
# The same beside a random walk, whose stiff prior leaves a long series' objective about six decimals.
_WALK_STEP = 4e-2


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The objective at one point."""

    point: Array
    factor: Factor
    value: float
    # By entry: the value and the gradient a step below, and the same a step above. Filled as they are needed.
    beside: dict[int, list[tuple[float, Array]]] = field(default_factory=dict)


class Objective:
    """The first entries of a point set the penalty, and any others the noise.

    Args:
        hyperparameters: In the order of the point.
        system_at: For the noise's entries of a point, the system of the rows that they give, and half the
            sum of those rows' log precisions.
        level: How σ enters. If it is unknown beside an absolute prior, it is the point's entry for that
            prior.
        start: The point from which a search starts.
        held: The entries that have been learned, but which the search must leave as they are.
        use_priors: False for plain type-II maximum likelihood.
    """

    def __init__(
        self,
        hyperparameters: Sequence[Hyperparameter],
        system_at: Callable[[tuple[float, ...]], tuple[System, float]],
        level: NoiseLevel,
        start: Array,
        held: Collection[int] = (),
        strata: Strata | None = None,
        use_priors: bool = True,
    ) -> None:
        self.hyperparameters, self.level, self.start = hyperparameters, level, start
        self._system_at, self._strata, self.use_priors = system_at, strata, use_priors
        self.has_walks = any(own.of_walk for own in hyperparameters)
        self.n_penalty = sum(own.kind != "noise" for own in hyperparameters)
        self.absolute = hyperparameters.index(ABSOLUTE) if ABSOLUTE in hyperparameters else None
        learns_noise = [self.absolute] if self.absolute is not None and level.known is None else []
        with_prior = [i for i, own in enumerate(hyperparameters) if own.prior]
        self.learned = np.array(sorted(with_prior + learns_noise), int)
        self.free = np.array([i for i in self.learned if i not in held], int)
        self._with_prior = np.array(with_prior if use_priors else [], int)
        self._priors = Hyperprior.stacked([own.prior for own in hyperparameters if own.prior and use_priors])
        centres = [start[i] if own is ABSOLUTE else own.start for i, own in enumerate(hyperparameters)]
        limits = np.array([own.limits for own in hyperparameters]).reshape(-1, 2)
        self.lowest, self.highest = limits.T + centres

    def holding_noise(self) -> "Objective":
        """The same objective, for a search that leaves the noise's entries as they are."""
        other = copy.copy(self)
        other.free = self.free[self.free < self.n_penalty]
        return other

    def system(self, point: Array) -> System:
        return self._system_at(tuple(point[self.n_penalty :].tolist()))[0]

    def at(self, point: Array) -> Evaluation:
        """May raise `Imprecise`."""
        system, log_precisions = self._system_at(tuple(point[self.n_penalty :].tolist()))
        factor = system.factor(point[: self.n_penalty])
        value = self.level.value(factor.rss, self.log_variance(point)) - factor.log_det / 2
        return Evaluation(point, factor, float(value + log_precisions + self.log_priors(point).sum()))

    def within_reach(self, point: Array, centre: Array) -> Evaluation | None:
        """None if the digits run out, or an entry that has moved from `centre` is beyond its limits."""
        if (((point < self.lowest) | (point > self.highest)) & (point != centre)).any():
            return None
        try:
            return self.at(point)
        except Imprecise:
            return None

    def log_variance(self, point: Array) -> float:
        """log σ², where it is not integrated out."""
        return (self.level.known or 0.0) if self.absolute is None else float(point[self.absolute])

    def noise_variance(self, at: Evaluation) -> float:
        if self.level.rule == "given":
            return math.exp(self.log_variance(at.point))
        return self.level.estimate(at.factor.rss)

    def log_priors(self, point: Array) -> Array:
        """Each entry's log hyperprior density; zero if it has none."""
        result = np.zeros(len(point))
        if len(self._with_prior):
            measured = self._strata.measured(point) if self._strata else point
            result[self._with_prior] = self._priors.log_density(measured[self._with_prior])
        return result

    def _measured_slopes(self, point: Array) -> Array:
        """The first and second derivatives of each entry's log hyperprior, where that is taken."""
        slopes = np.zeros((2, len(point)))
        measured = self._strata.measured(point) if self._strata else point
        slopes[:, self._with_prior] = self._priors.slopes(measured[self._with_prior])
        return slopes

    def prior_gradient(self, point: Array) -> Array:
        first: Array = self._measured_slopes(point)[0]
        return self._strata.gradient(point, first) if self._strata else first

    def _prior_hessian(self, point: Array) -> Array:
        first, second = self._measured_slopes(point)
        return self._strata.hessian(point, first, second) if self._strata else np.diag(second)

    def along(self, entry: int, point: Array, profile: Profile, values: Array) -> Array:
        """The objective as one scale takes these values, without what the other entries add to it."""
        log_det, rss = profile(values)
        log_variance = values if entry == self.absolute else self.log_variance(point)
        total = self.level.value(rss, log_variance) - log_det / 2
        prior = self.hyperparameters[entry].prior
        return np.asarray(total + prior.log_density(values) if prior and self.use_priors else total)

    def _penalty_gradient(self, at: Evaluation) -> Array:
        log_det, rss = at.factor.slopes
        by_rss, _, by_variance, _, _ = self.level.slopes(at.factor.rss, self.log_variance(at.point))
        gradient = by_rss * rss - log_det / 2 + self.prior_gradient(at.point)[: self.n_penalty]
        if self.absolute is not None:
            gradient[self.absolute] += by_variance
        return np.asarray(gradient)

    def moved(self, point: Array, entry: int, step: float) -> Evaluation:
        return self.at(point + step * (np.arange(len(point)) == entry))

    def _step(self, entry: int) -> float:
        """The penalty's entries take one difference, of an exact gradient, so theirs can be shorter."""
        step = _WALK_STEP if self.has_walks else STEP
        return step / 4 if entry < self.n_penalty else step

    def _beside(self, at: Evaluation, entry: int) -> list[tuple[float, Array]]:
        if entry not in at.beside:
            sides = (self.moved(at.point, entry, side * self._step(entry)) for side in (-1, 1))
            at.beside[entry] = [(side.value, self._penalty_gradient(side)) for side in sides]
        return at.beside[entry]

    def gradient(self, at: Evaluation, entries: Array) -> Array:
        """By these entries: analytic for the penalty's, and by differences for the noise's."""
        gradient = np.zeros(len(at.point))
        gradient[: self.n_penalty] = self._penalty_gradient(at)
        for entry in entries[entries >= self.n_penalty].tolist():
            (below, _), (above, _) = self._beside(at, entry)
            gradient[entry] = (above - below) / (2 * self._step(entry))
        return gradient[entries]

    def hessian(self, at: Evaluation, entries: Array, effort: int = 2) -> tuple[Array, bool]:
        """The Hessian among these entries, and whether it is exact.

        With an `effort` of 0 the penalty's part is estimated by average information. With 1 it is exact where
        the solver has a cheap way, and with 2 the rest comes from differences of the gradient.
        """
        size, factor, own = self.n_penalty, at.factor, entries[entries < self.n_penalty]
        by_rss, second, _, by_variance, mixed = self.level.slopes(factor.rss, self.log_variance(at.point))
        (log_det, rss), hessian = factor.slopes, np.zeros((len(at.point), len(at.point)))
        if effort and len(own) and (curvatures := factor.curvatures()):
            hessian[:size, :size], own = by_rss * curvatures[1] - curvatures[0] / 2, own[~curvatures[2][own]]
        if len(own) and effort < 2:
            hessian[own, :size] = rows = by_rss * factor.average_information(own)
            hessian[:size, own] = rows.T
            # The information is that about variances. In their logarithms, a slope adds to the curvature.
            are_scales = factor.problem.sizes[own] > 0
            hessian[own, own] -= np.maximum(by_rss * rss - log_det / 2, 0)[own] * are_scales
        hessian[:size, :size] += second * rss[:, None] * rss
        hessian += self._prior_hessian(at.point)
        if (i := self.absolute) is not None:
            hessian[i, :size] += mixed * rss
            hessian[:size, i] += mixed * rss
            hessian[i, i] += by_variance

        noise = entries[entries >= size].tolist()
        for entry in own.tolist() * (effort == 2) + noise:
            (below, down), (above, up) = self._beside(at, entry)
            hessian[entry, :size] = hessian[:size, entry] = (up - down) / (2 * self._step(entry))
            if entry >= size:
                hessian[entry, entry] = (above + below - 2 * at.value) / self._step(entry) ** 2
        for i, j in itertools.combinations(noise, 2):
            step = self._step(i)
            corner = self.moved(at.point + step * (np.arange(len(at.point)) == i), j, step).value
            (above_i, _), (above_j, _) = at.beside[i][1], at.beside[j][1]
            hessian[i, j] = hessian[j, i] = (corner - above_i - above_j + at.value) / step**2
        return hessian[entries[:, None], entries], effort == 2 or not len(own)
