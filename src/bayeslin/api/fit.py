"""Fitting a formula to a table."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bayeslin.api.gaps import Missing, with_fills
from bayeslin.api.levels import warn_of_similar_levels
from bayeslin.api.model import Model, Posterior
from bayeslin.api.options import make_setup
from bayeslin.api.rows import columns_of, zone_for
from bayeslin.data.expression import Expression, tokenize
from bayeslin.data.table import Table
from bayeslin.data.table_source import Reading
from bayeslin.errors import InputError
from bayeslin.fitting.noise import NoiseModel
from bayeslin.fitting.setup import Hyper, PriorChoice, Setup, Solver
from bayeslin.formula import parse
from bayeslin.noise.ar1 import AR1
from bayeslin.noise.heavy_tails import HeavyTails
from bayeslin.noise.log_scale import LogScale
from bayeslin.noise.varying import Varying
from bayeslin.readers.tables import open_table

_AR1 = re.compile(r"\s*~?\s*ar1\s*\((.*)\)\s*", re.IGNORECASE | re.DOTALL)


def fit(
    formula: str,
    data: Any,
    *,
    prior: PriorChoice = None,
    noise_sd: float | None = None,
    noise: str | NoiseModel | Sequence[str | NoiseModel] | None = None,
    weights: Any = None,
    counts: Any = None,
    missing: Missing = "drop",
    hyper: Hyper = "auto",
    solver: Solver = "auto",
) -> Posterior:
    """The posterior of a formula.

    Args:
        formula: Such as "y ~ s(x) + z + (1 | g)".
        data: A pandas, Polars, Arrow or Dask frame, a dict of columns, a path or glob, or a `File`.
        noise: "t" for noise with outliers, "~ s(x)" for noise that varies, "ar1(date)" or "ar1(date | g)" for
            noise that is correlated in time, or a list of such.
        weights: A column's name or an array. A row has variance σ²/weight.
        counts: The same. A row stands for this many copies of itself.
        missing: "drop" leaves out the rows that lack a predictor, and counts them. "keep" fits and predicts
            them, with an effect and a noise level for each column's gaps.
        prior, noise_sd, hyper, solver: As for `Model`.

    >>> fit = bl.fit("y ~ s(x) + z + (1 | g)", data)
    >>> low, high = fit.coef["z"].interval(0.95)
    """
    roles = [name for name in (weights, counts) if isinstance(name, str)]
    table = open_table(data, expect=[*parse(formula).columns, *roles])
    setup = formula_setup(formula, table, roles, prior, noise_sd, noise, missing, hyper, solver)
    posterior = Model.of(setup).fit(table, weights=weights, counts=counts)
    warn_of_similar_levels(posterior.state.setup)
    return posterior


def formula_setup(
    formula: str,
    table: Table,
    roles: Sequence[str] = (),
    prior: PriorChoice = None,
    noise_sd: float | None = None,
    noise: Any = None,
    missing: Missing = "drop",
    hyper: Hyper = "auto",
    solver: Solver = "auto",
) -> Setup:
    """The model that `fit` fits. `roles` are the columns of weights and counts, which `.` leaves out."""
    bound = parse(formula).bind(table, exclude=roles)
    if bound.target is None:
        raise InputError(f"The formula {formula!r} has no target. Write it before the ~, as in y ~ x.")
    given = [] if noise is None else noise if isinstance(noise, list | tuple) else [noise]
    exclude = [*roles, *columns_of([bound.target])]
    parts = [_noise_model(own, table, exclude) if isinstance(own, str) else own for own in given]
    setup = make_setup(
        bound.basis, prior, noise_sd, [*parts, *[LogScale()] * bound.log_target], hyper, solver
    )
    of_noise = columns_of([on for on, _ in setup.noise.inputs])
    kinds = {name: table.kind(name) for name in of_noise} | bound.kinds
    reading = Reading(
        kinds, bound.text, bound.target, bound.log_target, zone=zone_for(table, kinds, setup.inputs)
    )
    return with_fills(replace(setup, reading=reading), table, missing)


def _noise_model(text: str, table: Table, exclude: list[str]) -> NoiseModel:
    if text.strip() == "t":
        return HeavyTails()
    if match := _AR1.fullmatch(text):
        inner = match[1]
        bar = next(
            (token.start for token in tokenize(inner) if (token.kind, token.value) == ("symbol", "|")), None
        )
        if bar is None:
            return AR1(Expression.parse(inner).text)
        # The series are those of the finest grouping: a:b for a/b.
        groups = parse(f"~ (1 | {inner[bar + 1 :]})").bind(table).basis.terms[-1]
        by = tuple(on for on, _ in groups.inputs)
        return AR1(Expression.parse(inner[:bar]).text, by=by if len(by) > 1 else by[0])
    if not text.lstrip().startswith("~"):
        raise InputError(f"noise={text!r} is not 't', 'ar1(time)' or a formula such as '~ s(x)'.")
    bound = parse(text).bind(table, exclude=exclude)
    return Varying(bound.basis, formula=bound.text)
