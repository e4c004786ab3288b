"""The connection to DuckDB, which parses text files."""

import glob
import os
from functools import cache
from typing import Any

from bayeslin.data.file import Scratch


@cache
def _database(process: int) -> Any:
    """One for each process, since its threads do not survive a fork."""
    import duckdb

    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={**settings, "temp_directory": ""})


def cursor() -> Any:
    """A connection for one thread and one query."""
    connection = _database(os.getpid()).cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection


def literally(path: str) -> str:
    """DuckDB takes every path for a glob."""
    return glob.escape(path)


def sniff(text: str) -> tuple[str, str]:
    """The separator and the quote of a sample of a file."""
    import duckdb

    sample = Scratch()
    with open(sample.path, "w", encoding="utf-8") as stream:
        stream.write(text)
    query = "FROM sniff_csv(?, all_varchar = true, null_padding = true) SELECT Delimiter, Quote"
    try:
        with cursor() as connection:
            separator, quote = connection.execute(query, [literally(sample.path)]).fetchone()
    except duckdb.Error:
        # Reading the file then reports what is wrong, with its line.
        return ",", '"'
    return separator[0], "'" if quote == "'" else '"'
