"""The commands that start from a model file: predict, update and show."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np

from bayeslin.api.frames import summary_columns
from bayeslin.api.levels import warn_of_similar_levels
from bayeslin.api.model import Posterior
from bayeslin.api.rows import columns_of
from bayeslin.arrays import Array
from bayeslin.cli.console import emit, emit_after_saving, printable_lines, say
from bayeslin.cli.files import check_outputs, data_file, opened
from bayeslin.cli.options import FileOptions, RowOptions
from bayeslin.cli.results import fit_result
from bayeslin.data.table import Table
from bayeslin.errors import InputError
from bayeslin.readers.output import csv_text
from bayeslin.readers.partitioned import PartitionedTable
from bayeslin.storage import load, save
from bayeslin.storage.atomic import checked_path, is_special, replacing


def show(model: str, as_json: bool) -> None:
    emit(fit_result(load(model), as_json))


def predict(
    model: str, paths: Sequence[str], output: str | None, level: float, noise: bool, files: FileOptions
) -> None:
    if not 0 < level < 1:
        raise InputError(f"--level must be between 0 and 1, such as 0.95, not {level:g}.")
    output, counts = None if output == "-" else output, Counter[str]()

    def predictions(rows: Table) -> dict[str, Array]:
        found = fit.predict(rows, noise=noise)
        counts.update(missing=int(np.isnan(found.mean).sum()), outside=int(found.extrapolated.sum()))
        counts.update(rows=len(found.mean))
        return summary_columns(found, level)

    with model_and_table(model, paths, files, output) as (fit, table):
        _write(csv_text(table, predictions), output)
    n_rows = counts["rows"]
    if counts["missing"]:
        say(f"No prediction for {counts['missing']:,} of {n_rows:,} rows: an input is missing.")
    if counts["outside"]:
        say(f"Extrapolated for {counts['outside']:,} of {n_rows:,} rows: beyond the fitted range or levels.")
    if output is not None:
        say(f"Wrote the predictions to {output}")


def update(
    model: str,
    paths: Sequence[str],
    output: str | None,
    as_json: bool,
    scheduler: str | None,
    rows: RowOptions,
    files: FileOptions,
) -> None:
    file, output = data_file(paths, files), model if output is None else output
    if not os.path.exists(checked_path(model)):
        raise InputError(f"There is no model file {model!r}. Make one with `bayeslin fit -o`.")
    check_outputs([output], file)
    # The model is read under the lock, so that each update starts from the result of the one before.
    with nullcontext() if is_special(output) else _locked(output):
        old = _load_for_tables(model)
        with opened(file, _columns(old, with_target=True), scheduler) as table:
            new = old.update(table, **rows._asdict())
        warn_of_similar_levels(new.state.setup)
        result = fit_result(new, as_json)
        save(new, output)
    say(f"Saved the model to {output}, with its rows up from {old.n_rows:,.10g} to {new.n_rows:,.10g}")
    emit_after_saving(result)


@contextmanager
def model_and_table(
    model: str, paths: Sequence[str], files: FileOptions, output: str | None = None, with_target: bool = False
) -> Iterator[tuple[Posterior, PartitionedTable]]:
    """A saved fit and a table of rows for it, once it is known that no output would overwrite either."""
    file = data_file(paths, files)
    check_outputs([output], file, model)
    fit = _load_for_tables(model)
    with opened(file, _columns(fit, with_target), None) as table:
        yield fit, table


def _load_for_tables(model: str) -> Posterior:
    fit = load(model)
    if fit.state.setup.reading is None:
        raise InputError(
            f"The model in {model!r} was fitted to arrays, so it names no columns to read. "
            "Open it in Python with bl.load, or fit a formula."
        )
    return fit


def _columns(fit: Posterior, with_target: bool) -> list[str]:
    setup = fit.state.setup
    target = setup.reading.target if with_target and setup.reading else None
    return columns_of([target, *(on for on, _ in setup.inputs)])


@contextmanager
def _locked(path: str) -> Iterator[None]:
    """The lock is a file of its own, since saving replaces the model's. The system frees it on a kill."""
    from filelock import FileLock, Timeout

    folder, name = os.path.split(os.path.realpath(checked_path(path)))
    # The lock file stays behind, empty, and whoever may update the model next must be able to open it.
    lock = FileLock(os.path.join(folder, f".{name[:60]}.lock"), mode=0o666)
    try:
        held = lock.acquire(timeout=1)
    except Timeout:
        say(f"Waiting for another update of {path}")
        held = lock.acquire()
    with held:
        yield


def _write(parts: Iterable[bytes], output: str | None) -> None:
    """CSV is UTF-8 whatever the locale, so that no value changes and bayeslin can read it back."""
    if output is None and sys.stdout.isatty():
        # Text from the data must not steer the terminal.
        sys.stdout.writelines(printable_lines(part.decode()) for part in parts)
        return
    with nullcontext(sys.stdout.buffer) if output is None else replacing(output) as stream:
        stream.writelines(parts)
        stream.flush()
