"""Marginal means, their differences, and average slopes."""

from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from bayeslin.api.effects import linear_function
from bayeslin.api.model import Posterior
from bayeslin.api.summary import target_name
from bayeslin.arrays import Sparse
from bayeslin.checks.residuals import state_of
from bayeslin.data.block import Block
from bayeslin.errors import InputError
from bayeslin.linalg.design import selection
from bayeslin.priors.coordinates import ALIASED
from bayeslin.questions.averages import Averages, query_of
from bayeslin.questions.estimates import Estimates
from bayeslin.questions.population import FEW_VALUES, ColumnValues, Population, rows_to_average

MOST_PAIRS = 100_000


def means(
    fit: Posterior,
    data: Any,
    column: str | int,
    *,
    by: str | int | None = None,
    balanced: bool = False,
    at: Any = None,
    counts: Any = None,
) -> Estimates:
    """The function's average over the rows, with a column set to each of its values in every row.

    Pooled groups are at their population's mean, unless they are `column` or `by`. For log(y) ~ …, the
    results are geometric means of y.

    Args:
        fit: The fit.
        data: The rows to average over: the fitted ones, or any others.
        column: A column's name, or its position in an array.
        by: Another column. Each of its values gets its own averages, over the rows that have it.
        balanced: Whether to average over a grid instead, as emmeans does. Other factors' levels then count
            equally, and numbers are at their means.
        at: The values of `column`. By default all of them, or the quartiles of a number that has over 12.
        counts: How many rows each stands for, if that is not the column that the fit had.

    >>> fit = bl.fit("y ~ x * C(g)", data)
    >>> print(bl.means(fit, data, "g"))
    """
    return means_of(_averages(fit, data, column, by, balanced, at, counts, slope=False))


def contrasts(
    fit: Posterior,
    data: Any,
    column: str | int,
    *,
    by: str | int | None = None,
    balanced: bool = False,
    at: Any = None,
    counts: Any = None,
) -> Estimates:
    """Each of a factor's `means` less each earlier one, or the function's average slope along a number.

    For log(y) ~ …, the results are ratios: of two means, or for one unit more. A date's unit is a day.

    Args:
        fit, data, column, by, balanced, counts: As for `means`.
        at: The values of `column` to compare, in order. With these, a number too gives differences.

    >>> fit = bl.fit("y ~ x * C(g)", data)
    >>> print(bl.contrasts(fit, data, "g"))
    >>> low, high = bl.contrasts(fit, data, "x", by="g").interval(0.95)
    """
    return contrasts_of(_averages(fit, data, column, by, balanced, at, counts, slope=at is None))


def _averages(
    fit: Posterior, data: Any, column: Any, by: Any, balanced: bool, at: Any, counts: Any, slope: bool
) -> Averages:
    state = state_of(fit)
    population = Population.of(state, rows_to_average(state, data, by, counts))
    on = population.on(column)
    groups = None if by is None else _groups_of(population, by, balanced)
    if groups is not None and groups.on == on:
        raise InputError(f"by must be another column than {column!r}.")
    return Averages(
        population, population.axis(on, at), groups, balanced, slope and not population.is_factor(on)
    )


def _groups_of(population: Population, by: Any, balanced: bool) -> ColumnValues:
    """The values of `by`. Over the rows, those are the ones that some row has."""
    on = population.on(by)
    axis = population.axis(on)
    if balanced:
        return axis
    if on in population.levels:
        return population.present(axis)
    if len(population.distinct[on]) > FEW_VALUES:
        raise InputError(
            f"by={by!r} has over {FEW_VALUES} values, too many to split the rows by. Pass balanced=True to "
            "take it at its quartiles, or add a column of bands and name that."
        )
    return axis


def means_of(averages: Averages) -> Estimates:
    size = averages.n_groups * averages.n_values
    kind = "Geometric means of {}" if averages.population.state.setup.noise.is_logged else "Means of {}"
    return _estimates(averages, selection(np.arange(size), size), list(averages.axis.texts), kind, 1.0)


def contrasts_of(averages: Averages) -> Estimates:
    axis, n_groups, logged = averages.axis, averages.n_groups, averages.population.state.setup.noise.is_logged
    if averages.slope:
        kind = "Ratios of {} for one unit more" if logged else "Slopes of {}"
        found = _estimates(averages, selection(np.arange(n_groups), n_groups), [axis.name], kind, 0.0)
        if (found.estimate == found.null).all() and not found.scale.any():
            raise InputError(f"The function has no slope along {axis.name!r}. Give values to compare in at=.")
        return found
    if len(axis) < 2:
        raise InputError(f"{axis.name!r} has the one value {axis.texts[0]}, so there is nothing to compare.")
    if (count := n_groups * len(axis) * (len(axis) - 1) // 2) > MOST_PAIRS:
        raise InputError(
            f"The {len(axis):,} values of {axis.name!r} make {count:,} pairs, and the limit is "
            f"{MOST_PAIRS:,}. Name some of them with at=, or use means."
        )
    earlier, later = np.triu_indices(len(axis), 1)
    names = [
        f"{axis.texts[b]} {'/' if logged else '-'} {axis.texts[a]}"
        for a, b in zip(earlier.tolist(), later.tolist(), strict=True)
    ]
    starts, size = np.arange(n_groups)[:, None] * len(axis), n_groups * len(axis)
    matrix = selection((starts + later).ravel(), size) - selection((starts + earlier).ravel(), size)
    return _estimates(averages, matrix, names, "Ratios of {}" if logged else "Differences in {}", 0.0)


def _estimates(averages: Averages, matrix: Sparse, names: list[str], kind: str, constant: float) -> Estimates:
    """`matrix` times the averages.

    Args:
        names: Those of the results within one group of `by`.
        kind: What they are, with braces for the target.
        constant: What each has of the intercept.
    """
    state, axis, by = averages.population.state, averages.axis, averages.by
    terms = averages.by_term()
    ask = partial(query_of, state.setup.basis, terms, matrix, constant)
    outside = np.zeros(1, bool) if averages.slope else averages.population.outside(axis)
    beyond = abs(matrix) @ np.tile(outside, averages.n_groups) > 0
    entries = state.plan.row_entries + 2 * sum(rows.columns.nnz for rows in terms.values()) // matrix.shape[1]
    found = linear_function(state, Block({}, {}, matrix.shape[0]), ask, entries, beyond)
    over = "a balanced grid" if averages.balanced else "the rows"
    names = names if by is None else [f"{name} | {text}" for text in by.texts for name in names]
    undetermined = []
    if ALIASED in state.objective.hyperparameters:
        # The prior on what the rows cannot separate is many times wider than the target.
        population = averages.population
        step = population.column(axis.on).values(population.sample).std() if averages.slope else 1.0
        wide = (found.sd * step) ** 2 > state.row_statistics.variances[-1]
        undetermined = list(compress(names, wide))
    return Estimates(
        state.setup.noise.on_target_scale(found),
        names,
        f"{kind.format(target_name(state))}, averaged over {over}",
        axis.name if by is None else f"{axis.name} | {by.name}",
        float(state.setup.noise.is_logged and not constant),
        undetermined,
    )
