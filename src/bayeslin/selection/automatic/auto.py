"""A model chosen by evidence, from a table and the name of its target."""

from typing import Any

from bayeslin.api.fit import fit
from bayeslin.api.model import Posterior
from bayeslin.api.rows import columns_of, paired
from bayeslin.data.expression import quote
from bayeslin.errors import InputError
from bayeslin.priors.stated import Shrink
from bayeslin.readers.tables import open_table
from bayeslin.selection.automatic.columns import listed, sample_of
from bayeslin.selection.automatic.search import search
from bayeslin.text import printable
from bayeslin.threads import serial_blas


def auto(
    data: Any, target: str, *, weights: Any = None, counts: Any = None, quiet: bool = False
) -> Posterior:
    """Fit the column `target` with the terms, scale and noise model that the evidence favours.

    Passing the formula to `fit`, with the noise model and `Shrink()`, gives the same posterior. The summary
    says which columns were left out.

    Args:
        data, weights, counts: As for `fit`.
        target: The name of the column to predict.
        quiet: Whether to leave the choice unprinted.

    >>> bl.auto(data, "y").formula
    """
    if not isinstance(target, str):
        raise InputError(f"target must be the name of a column, not a {type(target).__name__}.")
    table = open_table(data, expect=[name for name in (target, weights, counts) if isinstance(name, str)])
    table, sizes = paired(table, {"weights": weights, "counts": counts})
    weights, counts = sizes.values()
    sample = sample_of(table, table.resolve(target), weights, counts)
    with serial_blas():
        choice = search(sample)
    state = fit(
        choice.formula, table, prior=Shrink(), noise=choice.noise, weights=weights, counts=counts
    ).state

    used = set(map(quote, columns_of([on for on, _ in state.setup.inputs])))
    notes = list(sample.notes)
    if unused := [column.text for column in sample.columns if column.text not in used]:
        notes.append(f"Left out for want of evidence: {listed(unused)}.")
    if not quiet:
        lines = [choice.formula, *([f"noise: {choice.noise}"] if choice.noise else []), *notes]
        print("\n".join(map(printable, lines)))
    noise = f", with noise={choice.noise!r}" if choice.noise else ""
    shrunk = "It is shrunk for prediction, by prior=bl.Shrink(). To read effects, fit it without that."
    return Posterior(state.but(notes=(f"The evidence chose this formula{noise}.", shrunk, *notes)))
