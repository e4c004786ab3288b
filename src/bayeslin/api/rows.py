"""From what a caller passes to a source of rows for a model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.data.block import Input
from bayeslin.data.expression import Expression, quote
from bayeslin.data.source import ArraySource, Source, as_rows, per_row
from bayeslin.data.table import Kind, Table
from bayeslin.data.table_source import Reading, TableSource, calendar_columns
from bayeslin.errors import InputError
from bayeslin.fitting.setup import Setup
from bayeslin.readers.alignment import all_aligned, index_of, is_dask, is_instance, require_same_order
from bayeslin.readers.dask_frames import DaskTable
from bayeslin.readers.dask_pairing import is_series, with_columns
from bayeslin.readers.partitioned import PartitionedTable
from bayeslin.readers.tables import is_table, open_table


def columns_of(texts: Sequence[object]) -> list[str]:
    """The columns that these expressions read."""
    return list(
        dict.fromkeys(name for t in texts if isinstance(t, str) for name in Expression.parse(t).columns)
    )


def table_for(setup: Setup, data: Any) -> PartitionedTable:
    """The table that `data` is. A model of one column also takes that column's values alone."""
    names = columns_of([on for on, _ in setup.inputs])
    if is_instance(data, "pandas", "Series") and names and all(name in data.index for name in names):
        data = data.to_dict()
    if len(names) == 1 and not is_table(data) and np.ndim(data) < 2:
        data = {names[0]: data}
    return open_table(data, expect=names)


def zone_for(table: Table, kinds: Mapping[str, Kind], inputs: Sequence[Input]) -> str:
    """The time zone of a new model: that of its calendar functions' columns, or else of its first dates."""
    zones = {zone: name for name in calendar_columns(inputs) if (zone := table.zone(name))}
    if len(zones) > 1:
        listed = " and ".join(f"{name!r} is in {zone}" for zone, name in zones.items())
        raise InputError(f"A model's calendar has one time zone, but {listed}. Convert them to one.")
    for name in [*zones.values(), *(name for name, kind in kinds.items() if kind == "date")]:
        # Without a calendar, it does no harm that a column mixes zones.
        with suppress(InputError):
            if zone := table.zone(name):
                return zone
    return "UTC"


def _feature_names(x: Any) -> tuple[str, ...] | None:
    names = None if isinstance(x, np.ndarray) else getattr(x, "column_names", getattr(x, "columns", None))
    return tuple(names) if names is not None and all(isinstance(name, str) for name in names) else None


def require_features(setup: Setup, names: Sequence[str]) -> None:
    if missing := [name for name in setup.features or () if name not in names]:
        raise InputError(f"The model was fitted with the column {missing[0]!r}, which x lacks.")


def _array_of(setup: Setup, x: Any) -> Any:
    """A dense, sparse or Dask array, with a frame's columns in the order in which they were fitted."""
    names = _feature_names(x)
    if names is not None and setup.features is not None and setup.features != names:
        require_features(setup, names)
        positions = [names.index(name) for name in setup.features]
        x = x[list(setup.features)] if is_dask(x) else np.asarray(x)[:, positions]
    return x if is_dask(x) else as_rows(x)


def sized(setup: Setup, x: Any) -> tuple[Setup, Any]:
    """The setup knowing what x is made of, and x in a form that is quick to open again."""
    if setup.reading is not None:
        return setup, x
    if any(isinstance(on, str) for on, _ in setup.inputs):
        table = table_for(setup, x)
        kinds = {name: table.kind(name) for name in columns_of([on for on, _ in setup.inputs])}
        return replace(setup, reading=Reading(kinds, zone=zone_for(table, kinds, setup.inputs))), table
    features = setup.features or _feature_names(x)
    rows = _array_of(setup, x)
    if is_dask(rows):
        from bayeslin.readers.dask_arrays import as_dask_rows

        first = as_rows(as_dask_rows(rows)[:1].compute())
    else:
        first = rows[:1]
    if not first.shape[0]:
        raise InputError("x has no rows.")
    basis = setup.basis.each(lambda term: term.sized(first))
    # Labels are still needed, to pair y and the weights with the rows.
    return replace(setup, basis=basis, features=features), rows if index_of(x) is None else x


def remembering(setup: Setup, y: Any, weights: Any, counts: Any) -> Setup:
    """The setup, knowing which of these are columns, so that later tables need not be told."""
    named = {
        role: quote(v)
        for role, v in (("target", y), ("weights", weights), ("counts", counts))
        if isinstance(v, str)
    }
    if setup.reading is None or not named:
        return setup
    return replace(setup, reading=replace(setup.reading, **named))  # type: ignore[arg-type]


def training_rows(setup: Setup, x: Any, y: Any = None, weights: Any = None, counts: Any = None) -> Source:
    """Rows with their target."""
    if y is None and (setup.reading is None or setup.reading.target is None):
        raise InputError("This model has no formula, so it needs y as well as x.")
    if setup.reading is None:
        return _array_rows(setup, x, y, weights, counts)
    known = {"y": setup.reading.target, "weights": setup.reading.weights, "counts": setup.reading.counts}
    return _table_rows(setup, table_for(setup, x), known, y=y, weights=weights, counts=counts)


def input_rows(setup: Setup, x: Any, weights: Any = None, noise: bool = False) -> Source:
    """Rows to predict for. A table's weights column is used for new observations if it is there."""
    if setup.reading is None:
        return _array_rows(setup, x, None, weights, None)
    table, column = table_for(setup, x), setup.reading.weights if noise else None
    try:
        table.resolve(columns_of([column])[0]) if column else None
    except InputError:
        column = None
    return _table_rows(setup, table, {"weights": column}, weights=weights)


def _array_rows(setup: Setup, x: Any, y: Any, weights: Any, counts: Any) -> Source:
    widths = set(filter(None, [term.n_inputs for term in setup.basis.terms]))
    rows = _array_of(setup, x)
    if is_dask(rows):
        from bayeslin.readers.dask_arrays import DaskArraySource

        spread = DaskArraySource.of(rows, setup.inputs, y, weights, counts)
        source: Source = spread
        shape = spread.shape
    else:
        y, weights, counts = all_aligned({"y": y, "weights": weights, "counts": counts}, index_of(x)).values()
        if rows.ndim == 1 and widths == {len(rows)} and np.size(y) == 1:
            rows = rows[None]
        source, shape = ArraySource.of(rows, setup.inputs, y, weights, counts), rows.shape
    if widths - {shape[1] if len(shape) > 1 else 1}:
        raise InputError(
            f"x has the shape {shape}, but the model reads {max(widths)} of its columns. Give x the "
            f"shape (rows, {max(widths)}), or have each basis pick its column with on=0, on=1, …"
        )
    return source


def paired(table: PartitionedTable, passed: Mapping[str, Any]) -> tuple[PartitionedTable, dict[str, Any]]:
    """The table, and y, weights or counts for its rows: each a column's name, or values in row order."""
    if not isinstance(table, DaskTable):
        return table, all_aligned(passed, table.index)
    if series := {role: values for role, values in passed.items() if is_series(values)}:
        table = DaskTable(with_columns(table.frame, {f"({role})": values for role, values in series.items()}))
    arrays = {role: values for role, values in passed.items() if role not in series and np.ndim(values)}
    if arrays:
        require_same_order({"the frame": table.frame, **arrays})
    return table, {**passed, **{role: f"({role})" for role in series}}


def _table_rows(setup: Setup, table: PartitionedTable, known: dict[str, str | None], **passed: Any) -> Source:
    roles, given = {}, {}
    table, passed = paired(table, passed)
    for role, value in passed.items():
        if isinstance(value, str):
            roles[role] = quote(value)
        elif (values := per_row(role, value, None)) is not None:
            given[role] = values
        elif column := known.get(role):
            roles[role] = column
    assert setup.reading is not None
    return TableSource(table, setup.inputs, setup.reading, roles, given)
