"""A model and its tally, with the hyperparameters found: all that a posterior is."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayeslin.arrays import Array
from bayeslin.bases.sum import Sum
from bayeslin.caching import cached_property
from bayeslin.fitting.assembly import Assembly, assemble
from bayeslin.fitting.noise import Noise
from bayeslin.fitting.plan import Plan, make_plan, rows_in, solver_of
from bayeslin.fitting.replay import Replay
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.tally import Tally
from bayeslin.hyper.integration import Doubt, Nodes, covariance_of, integrate, log_volume
from bayeslin.hyper.noise_level import residual_dof
from bayeslin.hyper.objective import STEP, Evaluation, Objective
from bayeslin.hyper.scan import Scan
from bayeslin.hyper.search import SETTLED, find_mode
from bayeslin.linalg.factors import Imprecise
from bayeslin.linalg.solver import Factor, Statistics
from bayeslin.priors.coordinates import ALIASED, Coordinates
from bayeslin.priors.scales import is_plain_scale, plain_scale_name
from bayeslin.threads import serial_blas

# Matrices of these sizes wake BLAS's threads, and gain nothing by them.
SMALL_WIDTHS = range(48, 400)
# An effect that the rows cannot separate from others has a prior sd of this many sds of y.
_ALIASED_SD = 10.0


class Conditional(NamedTuple):
    """The posterior at one point: Student-t, with the scale matrix noise_sd²·A⁻¹."""

    point: Array
    factor: Factor
    noise_sd: float
    dof: float
    noise: Noise


class Rivals(NamedTuple):
    """Other models, whose predictions are mixed with a fit's. The arrays begin with the fit's entry."""

    states: "tuple[State, ...]"
    shares: Array
    # For a model of log y, the most variance of log y at which it keeps its whole share; otherwise 0.
    limits: Array


@dataclass(frozen=True, eq=False)
class State:
    """The fields are plain data, and the rest is derived from them when it is first needed."""

    setup: Setup
    tally: Tally
    # The hyperparameters' most probable point, and whether the search for it came to rest.
    mode: Array
    converged: bool = True
    # With hyper="integrate": the points that are averaged over.
    nodes: Nodes | None = None
    # The orders and bandwidths that the evidence chose, by name.
    chosen: Mapping[str, Scan] = field(default_factory=dict)
    # What those choices and the noise's turns cost in log evidence. An update leaves it as it is.
    log_occam: float = 0.0
    # The log evidence, where it is known already.
    known_evidence: float | None = field(default=None, compare=False)
    # Sentences for the summary about how the model was chosen.
    notes: tuple[str, ...] = ()
    # For a model that was searched for: its rivals, and the degrees of freedom that the search has spent.
    rivals: Rivals | None = None
    search_dof: float = 0.0
    # The basis as it was written, if the evidence then chose any of its orders or bandwidths.
    unchosen: Sum | None = None

    @staticmethod
    def infer(
        setup: Setup,
        tally: Tally,
        start: Mapping[str, float] | None = None,
        climb: bool = False,
        hold_noise: bool = False,
        replay: Replay | None = None,
        settled: float = SETTLED,
    ) -> "State":
        """Search for the hyperparameters. May raise `Imprecise`.

        Args:
            start: Values by name from which to start.
            climb: Whether those are so near the best mode that no other need be looked for.
            hold_noise: Whether the noise's hyperparameters stay as they are.
            replay: One for the rows that the noise holds, if it has been made already.
            settled: How many nats below the top the search may stop.
        """
        with serial_blas(setup.basis.width in SMALL_WIDTHS):
            assembly = assemble(setup, tally, start, replay)
            objective = assembly.objective
            searched = objective.holding_noise() if hold_noise else objective
            best, converged = find_mode(searched, climb, settled)
            evidence, nodes = 0.0, None
            if setup.hyper == "integrate" and len(objective.free):
                evidence, nodes = integrate(objective, best)
        if len(values := best.point[objective.n_penalty :]) and not hold_noise and setup.held is None:
            setup = replace(setup, noise=setup.noise.at(values.tolist()))
            tally = assembly.replay.tally(setup.noise.last)
        state = State(setup, tally, best.point, converged, nodes)
        # What the search has worked out already need not be derived again.
        vars(state).update(assembly=assembly, best=best)
        if nodes is not None:
            vars(state).update(_log_integral=evidence)
        return state._widened() if ALIASED in objective.hyperparameters and setup.held is None else state

    def _widened(self) -> "State":
        """With a wide prior on what the rows cannot separate. Nothing that the search saw depends on it."""
        statistics, n_rows = self.tally.statistics(self.setup), self.tally.census.n_rows
        spread = float(statistics.variances[-1]) * statistics.weight / n_rows
        penalty = self.noise_sd**2 / max(spread, self.noise_sd**2) / _ALIASED_SD**2
        # The penalty must still outweigh the rounding of the statistics.
        least = n_rows * (1e-20 if statistics.precise else 1e-10)
        aliased = np.array([own is ALIASED for own in self.objective.hyperparameters])
        mode = np.where(aliased, math.log(max(penalty, least)), self.mode)
        nodes = self.nodes and self.nodes._replace(points=np.where(aliased, mode, self.nodes.points))
        state = replace(self, mode=mode, nodes=nodes)
        vars(state).update(assembly=self.assembly, _searched=self.factor)
        return state

    def but(self, **changes: Any) -> "State":
        """With other values for fields on which the posterior does not depend."""
        state = replace(self, **changes)
        vars(state).update({**vars(self), **changes})
        vars(state).pop("for_evidence", None)
        return state

    def __getstate__(self) -> dict[str, object]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    # The posterior at the mode

    @cached_property
    def assembly(self) -> Assembly:
        return assemble(self.setup, self.tally)

    @property
    def coordinates(self) -> Coordinates:
        return self.assembly.coordinates

    @property
    def objective(self) -> Objective:
        return self.assembly.objective

    @cached_property
    def plan(self) -> Plan:
        return make_plan(self.setup, solver_of(self.tally), rows_in([self.tally]))

    @cached_property
    def best(self) -> Evaluation:
        return self.objective.at(self.mode)

    @property
    def factor(self) -> Factor:
        return self.best.factor

    @property
    def amplification(self) -> float:
        """`Factor.amplification`, as the search met it."""
        factor: Factor = vars(self).get("_searched") or self.factor
        return factor.amplification()

    @property
    def point_by_name(self) -> dict[str, float]:
        names = (own.name for own in self.objective.hyperparameters)
        return dict(zip(names, self.mode.tolist(), strict=True))

    @property
    def noise_sd(self) -> float:
        return self.setup.noise_sd or math.sqrt(self.objective.noise_variance(self.best))

    @cached_property
    def edf(self) -> float:
        return float(self.factor.edf.sum())

    @property
    def at_rounding_level(self) -> bool:
        """Whether the rows lie on the fit as closely as the arithmetic can tell."""
        level = self.objective.level
        return self.setup.noise_sd is None and self.noise_sd**2 * level.count < 1e5 * level.floor

    @property
    def row_statistics(self) -> Statistics:
        """Those of the rows with their own weights, before the noise has reweighted or mixed them."""
        return self.tally.standard or self.tally.statistics(self.setup)

    @cached_property
    def new_weight(self) -> float:
        """The weight of a new row that has none: a learned σ belongs to the weights' own scale."""
        if self.setup.noise_sd is not None or self.setup.noise_prior or not self.tally.census.n_rows:
            return 1.0
        return self.row_statistics.weight / self.tally.census.n_rows

    # The posterior over the hyperparameters

    def dof(self, averaged: bool) -> float:
        """The degrees of freedom at one point, which may be `averaged` over with others or stand alone."""
        level, n_rows = self.objective.level, self.tally.census.n_rows
        if level.known is not None or level.prior is None or (averaged and level.rule == "given"):
            return math.inf
        smoothed = len(self.objective.learned) > 0 and not averaged
        used = self.edf if smoothed else n_rows - level.count
        return residual_dof(n_rows, used, smoothed) + 2 * level.prior[0]

    def conditional(self, point: Array, averaged: bool = True) -> Conditional:
        at, noise = self.best, self.setup.noise
        if point is not self.mode:
            at, noise = self.objective.at(point), noise.at(point[self.objective.n_penalty :].tolist())
        noise_sd = self.setup.noise_sd or math.sqrt(self.objective.noise_variance(at))
        return Conditional(point, at.factor, noise_sd, self.dof(averaged), noise.about(self))

    @cached_property
    def at_mode(self) -> Conditional:
        return self.conditional(self.mode, averaged=False)

    @property
    def probabilities(self) -> Array:
        """The probability of each of `conditionals`."""
        return np.ones(1) if self.nodes is None else self.nodes.probabilities

    def conditionals(self) -> Iterator[Conditional]:
        """The posterior is a mixture of these: only the mode, unless the hyperparameters were integrated."""
        return iter([self.at_mode]) if self.nodes is None else map(self.conditional, self.nodes.points)

    @cached_property
    def doubt(self) -> Doubt | None:
        """With hyper="auto", the uncertainty about the mode, if any of it matters."""
        if self.setup.hyper != "auto" or not len(self.objective.learned) or self.at_rounding_level:
            return None
        with serial_blas(self.setup.basis.width in SMALL_WIDTHS and len(self.objective.learned) > 1):
            doubt = Doubt.of(self.objective, self.best)
        return doubt if len(doubt.entries) else None

    @cached_property
    def _beside(self) -> dict[int, tuple[Conditional, ...]]:
        return {}

    def beside(self, entry: int) -> tuple[Conditional, ...]:
        """The posterior a small step below `at_mean_scales` in one entry, and the same above."""
        if entry not in self._beside:
            point, move = self.at_mean_scales.point, STEP * (np.arange(len(self.mode)) == entry)
            self._beside[entry] = self.conditional(point - move), self.conditional(point + move)
        return self._beside[entry]

    @cached_property
    def mode_covariance(self) -> Array:
        """The covariance of the learned entries, by Laplace's approximation."""
        return covariance_of(self.objective.hessian(self.best, self.objective.learned)[0])

    @cached_property
    def noise_slopes(self) -> Array:
        """The gradient of log σ² by the point."""
        objective, slopes = self.objective, np.zeros(len(self.mode))
        if objective.level.rule == "given":
            return np.asarray(1.0 * (np.arange(len(slopes)) == objective.absolute))
        slopes[: objective.n_penalty] = self.factor.slopes[1] / (objective.level.dof * self.noise_sd**2)
        for entry in range(objective.n_penalty, len(slopes)):
            below, above = self.beside(entry)
            slopes[entry] = math.log(above.noise_sd / below.noise_sd) / STEP
        return slopes

    @cached_property
    def at_mean_scales(self) -> Conditional:
        """The posterior with each doubtful scale's variance at its mean, which lies above its mode."""
        if self.doubt is None:
            return self.at_mode
        return self.conditional(self.doubt.mean_point(self.objective, self.mode))

    # The evidence

    @cached_property
    def for_evidence(self) -> "State":
        """The same rows under the prior that gives the evidence; this state, if its own prior serves."""
        if not self.coordinates.for_estimates or self.setup.held is not None:
            return self
        start, coordinates = self.point_by_name, self.coordinates
        # Each plain scale starts wide enough for the largest effect of its term.
        sizes = np.zeros(len(self.setup.basis.terms))
        effects = (self.factor.mean / self.noise_sd) ** 2 * coordinates.expendable
        np.maximum.at(sizes, coordinates.terms, effects)
        start |= dict(zip(map(plain_scale_name, self.setup.basis.names), -np.log(sizes + 0.1), strict=True))
        setup = replace(self.setup, for_evidence=True)
        try:
            return State.infer(setup, self.tally, start, replay=self.assembly.replay)
        except Imprecise:
            return State.infer(setup, self.tally.rooted(), start)

    @cached_property
    def _log_integral(self) -> float:
        """The log of the objective's integral over the point, or with hyper="maximise" its maximum."""
        objective = self.objective
        if not (objective.use_priors and len(objective.free)):
            return self.best.value
        hessian = objective.hessian(self.best, objective.free)[0]
        # A plain scale's λ is nearly gamma, for which Laplace's method has the error of Stirling's formula.
        plain = list(map(is_plain_scale, objective.hyperparameters))
        a = np.maximum(-hessian.diagonal()[np.array(plain)[objective.free]], 0.5)
        error = np.sum(special.gammaln(a) - (a - 0.5) * np.log(a) + a - math.log(2 * math.pi) / 2)
        return self.best.value + log_volume(hessian) + float(error)

    @property
    def log_score(self) -> float:
        """The log evidence under this state's own prior. Flat terms leave an arbitrary constant in it."""
        coordinates, census = self.coordinates, self.tally.census
        # For a model of log y this scores g·log y, with g the geometric mean, which has the units of y.
        n_improper = coordinates.n_flat - int(coordinates.expendable.sum())
        jacobians = (1 - n_improper / (census.n_rows or 1)) * census.log_jacobians
        # A stream's scales are given, and no longer have a prior.
        held = np.delete(self.objective.log_priors(self.mode), self.objective.free).sum()
        return float(self._log_integral - held + coordinates.log_density - jacobians + self.log_occam)

    @property
    def log_evidence(self) -> float:
        if self.known_evidence is not None:
            return self.known_evidence
        own = self.for_evidence
        return self.log_score if own is self else own.log_score + self.log_occam
