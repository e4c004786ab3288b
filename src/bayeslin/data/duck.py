"""All use of DuckDB. It splits text into fields, and no column's type is left to its guess.

Columns are called c0, c1, … in SQL and paths are passed as values, so no text of a user's becomes SQL.
"""

import glob
import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.data.cells import Cells, Raw
from bayeslin.data.file import Scratch
from bayeslin.data.reading import Reading

if TYPE_CHECKING:
    from bayeslin.data.layout import Layout


class Irregular(Exception):
    """DuckDB's strict reader stopped before the end of the file."""


@cache
def _database(process: int) -> Any:
    """One for each process, since its threads do not survive a fork."""
    import duckdb

    no_downloads = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={**no_downloads, "temp_directory": ""})


def _cursor() -> Any:
    """A connection for one thread and one query."""
    connection = _database(os.getpid()).cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection


def sniff(text: str) -> tuple[str, str]:
    """The separator and the quote of a sample of a file."""
    import duckdb

    sample = Scratch()
    with open(sample.path, "w", encoding="utf-8") as stream:
        stream.write(text)
    query = "FROM sniff_csv(?, all_varchar = true, null_padding = true) SELECT Delimiter, Quote"
    try:
        with _cursor() as connection:
            separator, quote = connection.execute(query, [glob.escape(sample.path)]).fetchone()
    except duckdb.Error:
        # Reading the file then reports what is wrong, with its line.
        return ",", '"'
    return separator[0], "'" if quote == "'" else '"'


def read_csv(
    path: str, gzip: bool, layout: "Layout", positions: Sequence[int], rows: int, readings: Sequence[Reading]
) -> Iterator[tuple[int, list[Raw]]]:
    """Batches of the rows that are not blank. Given their readings, plain values come parsed."""
    import duckdb
    import pyarrow as pa

    columns = [f"c{at}" for at in range(len(layout.names))]
    filled = (
        "c0 = '' OR " * (len(columns) == 1) + f"c0 > '!' OR trim(concat({', '.join(columns)}), ' \t') <> ''"
    )
    casts = [_cast(f"c{at}", readings[i]) if readings else None for i, at in enumerate(positions)]
    # A value that is not plain comes as text, for the same parser that reads small files and frames.
    fields = [
        f"c{at}" if cast is None else f"{cast} AS v{i}, CASE WHEN v{i} IS NULL THEN c{at} END"
        for i, (at, cast) in enumerate(zip(positions, casts, strict=True))
    ]
    try:
        with _cursor() as connection:
            relation = connection.read_csv(
                glob.escape(path),  # DuckDB takes every path for a glob.
                auto_detect=False,
                header=False,
                skiprows=layout.lines,
                columns=dict.fromkeys(columns, "VARCHAR"),
                sep=layout.separator,
                quotechar=layout.quote,
                escapechar=layout.quote,
                compression="gzip" if gzip else "none",
                allow_quoted_nulls=False,
                hive_partitioning=False,
            )
            relation = relation.filter(filled).project(", ".join(fields) or "true")
            # DuckDB 1.5 renamed this method.
            stream = "to_arrow_reader" if hasattr(type(relation), "to_arrow_reader") else "fetch_arrow_reader"
            for batch in getattr(relation, stream)(rows):
                arrays = iter(batch.columns)
                yield batch.num_rows, [_cells(arrays, parsed=cast is not None) for cast in casts]
    # An error in mid-stream reaches us through Arrow.
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise Irregular from error


def _cells(arrays: Iterator[Any], parsed: bool) -> Cells:
    from bayeslin.data.arrow import arrow_raw

    values: Any = arrow_raw(next(arrays)) if parsed else None
    cells = Cells.of(arrow_raw(next(arrays)))
    return Cells(cells.codes, cells.texts, np.ma.filled(values, np.nan)) if parsed else cells


def _cast(column: str, reading: Reading) -> str | None:
    """SQL for the values on which DuckDB and our parsers agree, and NULL for the others."""
    if reading.kind == "date":
        plain = " OR ".join(f"{column} LIKE '____-__-__{time}'" for time in ("", " __:__:__", "T__:__:__"))
        return f"CASE WHEN {plain} THEN epoch_us(TRY_CAST({column} AS TIMESTAMP)) / 86400e6::DOUBLE END"
    if reading.kind == "text" or reading.spelling.decimal is None:
        return None
    # DuckDB would take 1_0 for 10, and +-1 for -1.
    plain = f"NOT contains({column}, '_') AND NOT contains({column}, '+-')"
    if reading.spelling.decimal == ",":
        plain, column = f"{plain} AND NOT contains({column}, '.')", f"replace({column}, ',', '.')"
    return f"CASE WHEN {plain} THEN TRY_CAST({column} AS DOUBLE) END"
