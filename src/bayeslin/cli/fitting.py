"""The commands that fit formulas to a table: fit and compare."""

import os
from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import bayeslin as bl
from bayeslin.cli.console import emit, say
from bayeslin.cli.files import check_outputs, data_file, opened
from bayeslin.cli.options import FileOptions, ModelOptions, RowOptions
from bayeslin.cli.priors import parse_priors
from bayeslin.cli.results import comparison_result, fit_result
from bayeslin.data.table import Table
from bayeslin.errors import InputError
from bayeslin.formula import parse

if TYPE_CHECKING:
    from bayeslin.checks.findings import Checks


def fit(
    words: Sequence[str],
    target: str | None,
    columns: dict[str, Any],
    output: str | None,
    report: str | None,
    check: bool,
    as_json: bool,
    scheduler: str | None,
    model: ModelOptions,
    rows: RowOptions,
    files: FileOptions,
) -> None:
    paths, formulas = _split(words)
    if len(formulas) + (target is not None) != 1:
        raise InputError(
            'After the data, give either one formula in quotes, such as "y ~ s(x)", or --target y.'
        )
    options = _keywords(model)
    if target is None and columns:
        raise InputError(f"--{next(iter(columns))} goes with --target. A formula names its own columns.")
    if target is not None and (fixed := [name for name in options if name != "missing"]):
        name = fixed[0].replace("_", "-")
        raise InputError(f"--target chooses the whole model, so it cannot take --{name}. Write a formula.")
    file = data_file(paths, files)
    check_outputs([output, report], file)
    with opened(file, _columns(formulas, target, *rows), scheduler) as table:
        if target is None:
            posterior = bl.fit(formulas[0], table, **options, **rows._asdict())
        else:
            posterior = bl.auto(table, target, quiet=True, **columns, **options, **rows._asdict())
        if output is not None:
            bl.save(posterior, output)
            say(f"Saved the model to {output}")
        result = fit_result(posterior, as_json, _checks(posterior, table) if check else None)
        if report is not None:
            # Given the files themselves, the report can say how to fit them again.
            bl.report(posterior, file if scheduler is None else table, report)
            say(f"Wrote the report to {report}")
    emit(result)


def compare(
    words: Sequence[str],
    model_prior: Sequence[float] | None,
    as_json: bool,
    scheduler: str | None,
    model: ModelOptions,
    rows: RowOptions,
    files: FileOptions,
) -> None:
    paths, formulas = _split(words)
    if len(set(formulas)) < max(len(formulas), 2):
        raise InputError('After the data, give two or more different formulas, such as "y ~ x" "y ~ s(x)".')
    options, file = _keywords(model), data_file(paths, files)
    check_outputs([], file)
    with opened(file, _columns(formulas, *rows), scheduler) as table:
        fits = {formula: bl.fit(formula, table, **options, **rows._asdict()) for formula in formulas}
    emit(comparison_result(bl.compare(fits, prior=model_prior or None), as_json))


def _split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The data, and the formulas after it. A glob that the shell has expanded arrives as several files."""
    paths = [words[0], *takewhile(os.path.isfile, words[1:])]
    formulas = list(words[len(paths) :])
    if strays := [word for word in formulas if "~" not in word]:
        raise InputError(
            f'{strays[0]!r} is neither a file nor a formula. Put a formula in quotes: "y ~ s(x)".'
        )
    return paths, formulas


def _columns(formulas: Sequence[str], *names: str | None) -> list[str]:
    """The columns that the data must have, by which its header is told from titles."""
    named = [name for formula in formulas for name in parse(formula).columns]
    return list(dict.fromkeys([*named, *filter(None, names)]))


def _keywords(model: ModelOptions) -> dict[str, Any]:
    given = {**model._asdict(), "prior": parse_priors(model.prior or [])}
    return {name: value for name, value in given.items() if value is not None}


def _checks(posterior: bl.Posterior, table: Table) -> "Checks | None":
    """A fit that cannot be checked is still a fit."""
    try:
        return bl.check(posterior, table)
    except InputError as error:
        say(f"The model was not checked: {error}")
        return None
