"""A model and its tally, with the hyperparameters found: all that a posterior is."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.errors import InputError
from bayeslin.inference.coordinates import Builder, Coordinates
from bayeslin.inference.defaults import add_defaults
from bayeslin.inference.objective import Objective
from bayeslin.inference.quadrature import integrate
from bayeslin.inference.search import find_mode, log_width
from bayeslin.inference.setup import Setup
from bayeslin.inference.stated import add_stated
from bayeslin.inference.tally import Tally
from bayeslin.linalg.solver import Factor, Singular, System
from bayeslin.threads import serial_blas

# Matrices of these sizes wake BLAS's threads, and gain nothing by them.
_SMALL_WIDTHS = range(48, 400)


class Conditional(NamedTuple):
    """The posterior at given scales: Student-t, with scale matrix noise_sd²·A⁻¹."""

    factor: Factor
    noise_sd: float
    dof: float


class Machinery(NamedTuple):
    """What follows from a setup and a tally, ready for any hyperparameters."""

    coordinates: Coordinates
    system: System
    objective: Objective


def assemble(setup: Setup, tally: Tally) -> Machinery:
    statistics, n_rows = tally.statistics(setup), tally.census.n_rows
    standard = statistics if tally.standard is None else tally.standard.shifted(statistics.origin)
    builder = Builder(setup.basis, standard, n_rows)
    add_defaults(builder, [i for i, prior in enumerate(setup.priors) if prior is None])
    for prior, indices in setup.stated:
        add_stated(builder, prior, indices)
    coordinates = builder.build()
    objective = Objective(setup, coordinates, statistics, n_rows)
    try:
        return Machinery(coordinates, statistics.system(coordinates.problem), objective)
    except Singular as error:
        raise _no_posterior(setup, coordinates, error) from None


def _no_posterior(setup: Setup, coordinates: Coordinates, error: Singular) -> InputError:
    index = int(coordinates.terms[error.coordinate])
    term, name = setup.basis.terms[index], setup.basis.names[index]
    (own,) = (coordinates.terms == index).nonzero()
    if len(own) == term.size and getattr(setup.priors[index], "independent", False):
        name = term.column_names(name)[error.coordinate - int(own[0])]
    return InputError(
        f"With a flat prior there is no posterior: in these rows '{name}' is constant, a duplicate or a "
        "combination of other columns. Remove it, give it a proper prior such as the default, or add rows."
    )


@dataclass(frozen=True, eq=False)
class State:
    """The fields are plain data, and the rest is derived from them when it is first needed."""

    setup: Setup
    tally: Tally
    # log λ for each group, at the mode.
    mode: Array
    log_evidence: float
    # With hyper="integrate": the points of the quadrature, and their weights.
    points: Array | None = None
    point_weights: Array | None = None

    @staticmethod
    def infer(setup: Setup, tally: Tally) -> "State":
        """Search for the hyperparameters. May raise Imprecise."""
        with serial_blas(setup.basis.width in _SMALL_WIDTHS):
            return State._searched(setup, tally)

    @staticmethod
    def _searched(setup: Setup, tally: Tally) -> "State":
        machinery = coordinates, system, objective = assemble(setup, tally)
        try:
            mode = find_mode(system, objective)
        except Singular as error:
            raise _no_posterior(setup, coordinates, error) from None
        value, points, weights = mode.value, None, None
        if setup.hyper == "integrate" and objective.free:
            value, points, weights = integrate(system, objective, mode)
        elif objective.paid:
            value += log_width(mode.precision)
        census = tally.census
        value += census.log_weights / 2 + coordinates.log_density + setup.occam
        if setup.log_target:
            # This scores g·log y, with g the geometric mean, which has the units of y.
            value -= (census.n_rows - coordinates.n_flat) * census.log_targets / census.n_rows
        state = State(setup, tally, mode.point, float(value), points, weights)
        known = {"amplification": 1.0} if mode.factor is None else {"factor": mode.factor}
        vars(state).update(known, machinery=machinery)
        return state

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def machinery(self) -> Machinery:
        return assemble(self.setup, self.tally)

    @property
    def coordinates(self) -> Coordinates:
        return self.machinery.coordinates

    @cached_property
    def factor(self) -> Factor:
        """The factor at the mode."""
        return self.machinery.system.factor(self.mode)

    @cached_property
    def amplification(self) -> float:
        """See `Factor.amplification`."""
        return self.factor.amplification()

    @property
    def noise_sd(self) -> float:
        if self.setup.noise_sd is not None:
            return self.setup.noise_sd
        return math.sqrt(self.machinery.objective.noise_variance(self.factor))

    @cached_property
    def edf(self) -> float:
        return self.coordinates.n_flat - float(self.factor.slopes()[0].sum())

    @property
    def at_rounding_level(self) -> bool:
        """Whether the rows lie on the fit as closely as the arithmetic can tell."""
        level = self.machinery.objective.level
        return self.setup.noise_sd is None and self.noise_sd**2 * level.count < 1e5 * level.floor

    @property
    def new_weight(self) -> float:
        """The weight of a new row that has none: a learned σ belongs to the weights' own scale."""
        census, sums = self.tally.census, self.tally.standard or self.tally.sums
        if self.setup.noise_sd is not None or self.setup.noise_prior or not census.n_rows:
            return 1.0
        return (sums or self.tally.statistics(self.setup)).weight / census.n_rows

    def _conditional(self, factor: Factor) -> Conditional:
        objective, n_rows = self.machinery.objective, self.tally.census.n_rows
        level = objective.level
        if self.setup.noise_sd is not None or not objective.paid:
            dof = math.inf
        elif (objective.free or self.setup.held) and self.points is None:
            dof = max(n_rows - self.edf, min(n_rows - 1, 3)) + 2 * (level.prior or (0, 0))[0]
        else:
            dof = level.count + 2 * (level.prior or (0, 0))[0] if level.rule == "integrated" else math.inf
        return Conditional(factor, self.setup.noise_sd or math.sqrt(objective.noise_variance(factor)), dof)

    @cached_property
    def at_mode(self) -> Conditional:
        return self._conditional(self.factor)

    @property
    def weights(self) -> Array:
        """The probability of each of `conditionals`."""
        return np.ones(1) if self.point_weights is None else self.point_weights

    def conditional(self, index: int) -> Conditional:
        if self.points is None:
            return self.at_mode
        return self._conditional(self.machinery.system.factor(self.points[index]))

    def conditionals(self) -> Iterator[Conditional]:
        """The posterior is a mixture of these: one, unless the hyperparameters were integrated."""
        return map(self.conditional, range(len(self.weights)))

    def scale_sds(self) -> dict[str, float]:
        """Each learned scale at the mode, as a prior sd in the data's units."""
        sds = self.noise_sd * np.exp(-self.mode / 2)
        pairs = zip(self.coordinates.scales, sds.tolist(), strict=True)
        return {scale.name: scale.unit * sd for scale, sd in pairs if scale.kind == "learned"}
