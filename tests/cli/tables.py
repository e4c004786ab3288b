"""The rows that the command line's tests use."""

import csv

from tests.storage.samples.make import table

FORMULA = "y ~ s(x, k=8) + g"
ROWS, MORE = table(60, 0), table(20, 60)


def write(path, columns, **dialect):
    with open(path, "w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, **dialect).writerows([columns, *zip(*columns.values(), strict=True)])
