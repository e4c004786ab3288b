"""Reading a table back as plain lists."""

import math

import pytest

from bayeslin.data.table import Request
from bayeslin.readers import csv_file
from bayeslin.readers.partitioned import PartitionedTable
from bayeslin.readers.tables import open_table


def values_of(chunks):
    """The rows of a single requested column, with None where missing."""
    values = []
    for chunk in chunks:
        for numbers in chunk.numbers.values():
            values += [None if math.isnan(value) else value for value in numbers.tolist()]
        for labels in chunk.labels.values():
            values += [None if code < 0 else str(labels.levels[code]) for code in labels.codes]
    return values


def read(data, name, kind=None, rows=1000):
    table = open_table(data, expect=[name])
    return values_of(table.chunks([Request(name, kind or table.kind(name))], rows))


@pytest.fixture(params=["in memory", "streamed"])
def write(request, tmp_path, monkeypatch):
    """Writes a file, which is then read in one block and kept, or streamed in many."""
    if request.param == "streamed":
        monkeypatch.setattr(PartitionedTable, "kept_cells", 0)

    def write(content, name="data.csv"):
        if request.param == "streamed":
            monkeypatch.setattr(csv_file, "BLOCK_BYTES", max(64, len(content) // 7))
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
