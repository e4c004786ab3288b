"""Fitting a formula to a table."""

import re
from dataclasses import replace
from typing import Any

from bayeslin.api.levels import warn_of_similar_levels
from bayeslin.api.model import Model
from bayeslin.api.options import make_setup
from bayeslin.api.posterior import Posterior
from bayeslin.api.rows import columns_of, zone_for
from bayeslin.data.expression import Expression
from bayeslin.data.table import Table
from bayeslin.data.table_source import Reading
from bayeslin.errors import InputError
from bayeslin.formula import parse
from bayeslin.inference.noise.model import NoiseModel
from bayeslin.inference.setup import Hyper, PriorChoice, Solver
from bayeslin.readers.tables import open_table

_AR1 = re.compile(r"\s*~?\s*ar1\s*\((.*)\)\s*", re.IGNORECASE | re.DOTALL)


def fit(
    formula: str,
    data: Any,
    *,
    prior: PriorChoice = None,
    noise_sd: float | None = None,
    noise: str | NoiseModel | None = None,
    weights: Any = None,
    counts: Any = None,
    hyper: Hyper = "laplace",
    solver: Solver = "auto",
) -> Posterior:
    """The posterior of a formula such as "y ~ s(x) + g".

    `data` is a pandas, Polars, Arrow or Dask frame, a dict of columns, a path or glob, or a `File`.
    Rows with a missing value are left out, and counted. `weights` and `counts` are column names or
    arrays. `noise` is "~ s(x)" for noise that varies, or "ar1(date)" for noise correlated in time.
    The other options are `Model`'s.
    """
    parsed = parse(formula)
    roles = [name for name in (weights, counts) if isinstance(name, str)]
    table = open_table(data, expect=[*parsed.columns, *roles])
    bound = parsed.bind(table, exclude=roles)
    if bound.target is None:
        raise InputError(f"The formula {formula!r} has no target. Write it before the ~, as in y ~ x.")
    if isinstance(noise, str):
        noise = _noise_model(noise, table, [*roles, *columns_of([bound.target])])
    setup = make_setup(bound.basis, prior, noise_sd, noise, hyper, solver)
    extra = columns_of([on for on, _ in setup.noise.inputs]) if setup.noise else []
    kinds = {**{name: table.kind(name) for name in extra}, **bound.kinds}
    reading = Reading(
        kinds, bound.text, bound.target, bound.log_target, zone=zone_for(table, kinds, setup.inputs)
    )
    posterior = Model.of(replace(setup, reading=reading)).fit(table, weights=weights, counts=counts)
    warn_of_similar_levels(posterior.state.setup)
    return posterior


def _noise_model(text: str, table: Table, exclude: list[str]) -> NoiseModel:
    if match := _AR1.fullmatch(text):
        from bayeslin.inference.noise.ar1 import AR1

        return AR1(Expression.parse(match[1]).text)
    from bayeslin.inference.noise.varying import Varying

    if not text.lstrip().startswith("~"):
        raise InputError(f"noise={text!r} is neither a formula such as '~ s(x)' nor 'ar1(time)'.")
    bound = parse(text).bind(table, exclude=exclude)
    return Varying(bound.basis, formula=bound.text)
