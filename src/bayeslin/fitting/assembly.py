"""From a setup and a tally to the prior's coordinates, and to the objective for the hyperparameters."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import EPSILON
from bayeslin.errors import InputError
from bayeslin.fitting.replay import Replay
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.tally import Tally
from bayeslin.hyper.hyperparameter import ABSOLUTE
from bayeslin.hyper.noise_level import NoiseLevel
from bayeslin.hyper.objective import Objective
from bayeslin.linalg.solver import Singular, Statistics, System
from bayeslin.priors.coordinates import ALIASED, Builder, Coordinates
from bayeslin.priors.defaults import add_defaults, with_strata
from bayeslin.priors.mapping import add_stated
from bayeslin.priors.scales import Purpose

# Plain terms are shrunk with fewer residual degrees of freedom than this, where flat priors leave no mean.
# So is the one effect of four rows, which then gains a finite sd and, sharing no scale, is still covered.
_LEAST_RESIDUAL_DOF, _LEAST_ROWS = 2, 5


class Assembly(NamedTuple):
    coordinates: Coordinates
    objective: Objective
    # Whether plain terms that would be flat are shrunk, for want of rows.
    too_few_rows: bool
    replay: Replay


def assemble(
    setup: Setup, tally: Tally, start: Mapping[str, float] | None = None, replay: Replay | None = None
) -> Assembly:
    """`start` gives by name any hyperparameters from which the search should start. May raise `Imprecise`.

    A `replay` of the same rows spares the making of another.
    """
    replay = replay or Replay.of(setup, tally)
    statistics, n_rows = tally.statistics(setup), tally.census.n_rows
    standard = statistics if tally.standard is None else tally.standard.shifted(statistics.origin)
    coordinates = _coordinates(setup, standard, n_rows, "evidence" if setup.for_evidence else "estimates")
    # So many columns that repeat each other would be needed to leave any residual, that none are looked for.
    too_few_rows = bool(coordinates.expendable.any()) and coordinates.n_flat > 2 * n_rows + 10
    if not too_few_rows:
        coordinates, system = _solvable(setup, coordinates, statistics, n_rows)
        # A stream keeps the prior that it began with.
        can_shrink = bool(coordinates.expendable.any()) and setup.held is None
        too_few_rows = can_shrink and n_rows < max(coordinates.n_flat + _LEAST_RESIDUAL_DOF, _LEAST_ROWS)
    if too_few_rows:
        shrunk = _coordinates(setup, standard, n_rows, "shrink")
        coordinates, system = _solvable(setup, shrunk, statistics, n_rows)

    given, of_noise = {**(start or {}), **(setup.held or {})}, setup.noise.hyperparameters()
    # A start that is given is known to be good, so no others are tried.
    of_noise = [replace(own, trials=()) if own.name in given else own for own in of_noise]
    hyperparameters, present = [*coordinates.hyperparameters, *of_noise], tuple(own.start for own in of_noise)

    @lru_cache(maxsize=16)
    def system_at(values: tuple[float, ...]) -> tuple[System, float]:
        if values == present:
            return system, tally.census.log_precisions / 2
        sums, log_precisions = replay.sums(setup.noise.last.at(values))
        return sums.system(coordinates.problem), log_precisions / 2

    point = np.array([given.get(own.name, own.start) for own in hyperparameters])
    held = [i for i, own in enumerate(hyperparameters) if own.name in (setup.held or ())]
    held += range(len(coordinates.hyperparameters), len(point)) if setup.held is not None else ()
    level = _noise_level(setup, coordinates, statistics, n_rows)
    if ABSOLUTE in hyperparameters:
        total = float(statistics.variances[-1]) * statistics.weight
        log_variance = math.log(level.estimate(total)) if level.known is None else level.known
        point[hyperparameters.index(ABSOLUTE)] = log_variance
    if ALIASED in hyperparameters and ALIASED.name not in given:
        point[hyperparameters.index(ALIASED)] = math.log(n_rows)
    objective = Objective(
        hyperparameters, system_at, level, point, held, coordinates.strata, setup.hyper != "maximise"
    )
    return Assembly(coordinates, objective, too_few_rows, replay)


def _coordinates(setup: Setup, standard: Statistics, n_rows: float, purpose: Purpose) -> Coordinates:
    builder = Builder(setup.basis, standard, n_rows)
    defaults = [i for i, prior in enumerate(setup.priors) if prior is None]
    scales = add_defaults(builder, {i: "shrink" if i in setup.shrunk else purpose for i in defaults})
    for prior, indices in setup.stated:
        add_stated(builder, prior, indices)
    return with_strata(builder.build(), scales)


def _solvable(
    setup: Setup, coordinates: Coordinates, statistics: Statistics, n_rows: float
) -> tuple[Coordinates, System]:
    """With a proper prior on each default coordinate that the rows cannot tell from the others."""
    while True:
        try:
            system = statistics.system(coordinates.problem)
            break
        except Singular as error:
            aliased = error.coordinates[coordinates.expendable[error.coordinates]]
            if not len(aliased):
                name = coordinate_name(setup, coordinates, int(error.coordinates[0]))
                raise InputError(
                    f"With a flat prior there is no posterior: in these rows '{name}' is constant, a "
                    "duplicate or a combination of other columns. Remove it, leave its prior at the default, "
                    "or add rows."
                ) from None
            coordinates = coordinates.without(aliased)
    if not len(coordinates.aliased):
        return coordinates, system
    point = np.full(len(coordinates.hyperparameters), math.log(n_rows))
    for coupling in coordinates.problem.couplings:
        point[coupling.entries] = 0
    local = np.array([term.sparsity.local for term in setup.basis.terms])
    coordinates = coordinates.evenly_shared(system.factor(point), local[coordinates.terms])
    return coordinates, statistics.system(coordinates.problem)


def coordinate_name(setup: Setup, coordinates: Coordinates, coordinate: int) -> str:
    """The name of a coordinate's column if it has one to itself, and otherwise that of its term."""
    index = int(coordinates.terms[coordinate])
    term, name, prior = setup.basis.terms[index], setup.basis.names[index], setup.priors[index]
    (own,) = (coordinates.terms == index).nonzero()
    columnwise = (
        prior.independent if prior else any(one.each and one.directions is None for one in term.components())
    )
    return term.column_names(name)[coordinate - int(own[0])] if columnwise and len(own) == term.size else name


def _noise_level(setup: Setup, coordinates: Coordinates, statistics: Statistics, n_rows: float) -> NoiseLevel:
    count, use_prior = n_rows - coordinates.n_flat, setup.hyper != "maximise"
    if setup.noise_sd is not None:
        return NoiseLevel("given", count, None, 0.0, 2 * math.log(setup.noise_sd))
    if (count <= 0 or n_rows <= 1) and not (setup.noise_prior and use_prior and count >= 0):
        raise InputError(
            f"The noise cannot be learned from {n_rows:g} row{'s' * (n_rows != 1)}, with flat priors on "
            f"{coordinates.n_flat} of the coefficients. Give noise_sd=, a NormalInverseGamma prior, "
            "or more rows."
        )
    variance, mean = float(statistics.variances[-1]), float(statistics.origin[-1] + statistics.offsets[-1])
    # With a scale to learn the floor is higher, so that the prior still outweighs the factor's rounding.
    searched = any(own.prior and own.name not in (setup.held or ()) for own in coordinates.hyperparameters)
    rounding = (EPSILON * mean) ** 2 + variance * (statistics.resolution if searched else EPSILON**2)
    floor = max(rounding if mean or variance else EPSILON**2, 1e-280) * statistics.weight
    prior = (setup.noise_prior or (0.0, 0.0)) if use_prior else None
    if ABSOLUTE in coordinates.hyperparameters:
        return NoiseLevel("given", count, prior, floor)
    return NoiseLevel("integrated" if use_prior else "maximised", count, prior, floor)
