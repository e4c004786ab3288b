"""A model chosen by evidence, from a table and the name of its target."""

from collections.abc import Sequence
from typing import Any

from bayeslin.api.fit import formula_setup
from bayeslin.api.gaps import Missing, checked_missing
from bayeslin.api.levels import warn_of_similar_levels
from bayeslin.api.model import Posterior
from bayeslin.api.rows import columns_of, paired, remembering, training_rows
from bayeslin.data.expression import quote
from bayeslin.data.source import Source
from bayeslin.data.table import Table
from bayeslin.errors import InputError
from bayeslin.fitting.setup import Setup
from bayeslin.posterior.rivals import after_search
from bayeslin.priors.stated import Shrink
from bayeslin.readers.tables import open_table
from bayeslin.selection.automatic.columns import listed, sample_of
from bayeslin.selection.automatic.search import Specification, search
from bayeslin.selection.automatic.series import search_series
from bayeslin.selection.automatic.stacking import stacked
from bayeslin.selection.automatic.terms import search_dof
from bayeslin.text import printable
from bayeslin.threads import serial_blas

_SHRUNK = (
    "Its coefficients are shrunk for prediction, by prior=bl.Shrink(). To read effects, fit it without that."
)


def auto(
    data: Any,
    target: str,
    *,
    keep: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    missing: Missing = "keep",
    weights: Any = None,
    counts: Any = None,
    quiet: bool = False,
) -> Posterior:
    """Fit the column `target` with the terms, scale and noise model that the evidence favours.

    The result is the fit of one formula, which is printed. Its predictions are mixed with those of any rival
    models of the same columns that predict some rows better. The summary names those, and what was left out.

    Args:
        data, weights, counts: As for `fit`.
        target: The name of the column to predict.
        keep: Columns that the model must use, whatever the evidence.
        exclude: Columns that it must not use, such as those that are not known until the target is.
        missing: As for `fit`, but rows with gaps are kept by default.
        quiet: Whether to leave the choice unprinted.

    >>> bl.auto(data, "y", exclude="z").formula
    """
    if not isinstance(target, str):
        raise InputError(f"target must be the name of a column, not a {type(target).__name__}.")
    table = open_table(data, expect=[name for name in (target, weights, counts) if isinstance(name, str)])
    table, sizes = paired(table, {"weights": weights, "counts": counts})
    weights, counts = sizes.values()
    named = _names("keep", keep, table), _names("exclude", exclude, table)
    sample = sample_of(
        table, table.resolve(target), weights, counts, *named, checked_missing(missing) == "keep"
    )

    def prepared(choice: Specification) -> tuple[Setup, Source]:
        setup = formula_setup(choice.formula, table, prior=Shrink(), noise=choice.noise, missing=missing)
        setup = remembering(setup, None, weights, counts)
        return setup, training_rows(setup, table, None, weights, counts)

    with serial_blas():
        choice = search_series(sample, missing) or search(sample)
    choice, state = stacked(choice, prepared)
    warn_of_similar_levels(state.setup)

    used = set(map(quote, columns_of([on for on, _ in state.setup.inputs])))
    notes = list(sample.notes)
    if unused := [own.text for own in sample.columns if own.text not in used and not own.marks_gaps]:
        notes.append(f"Left out for want of evidence: {listed(unused)}.")
    if not quiet:
        lines = [choice.formula, *([f"noise: {choice.noise}"] if choice.noise else []), *notes]
        print("\n".join(map(printable, lines)))
    noise = f", with noise={choice.noise!r}" if choice.noise else ""
    state = state.but(notes=(f"The evidence chose this formula{noise}.", _SHRUNK, *notes))
    return Posterior(after_search(state, search_dof(len(sample.columns), len(unused))))


def _names(option: str, given: Any, table: Table) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not hasattr(names, "__iter__") or not all(isinstance(name, str) for name in names):
        raise InputError(f"{option} must be a column's name or a list of names, not {given!r}.")
    return [table.resolve(name) for name in names]
