"""Reading and writing files, side by side with the fastest peers.

python benchmarks/files.py [csv] [untidy_csv] [command_line] [streaming] [parquet]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from harness import BAYESLIN, duration, hardware, header, megabytes, process, row, run, seconds

import bayeslin as bl

FOLDER = tempfile.TemporaryDirectory()
SCRATCH = Path(FOLDER.name)
COPY = """
import sys, polars as pl
rows = pl.read_csv(sys.argv[1])
added = {name: pl.col("y") / (3 + i) for i, name in enumerate(["mean", "sd", "low", "high"])}
rows.with_columns(**added).write_csv(sys.argv[2])
"""
# A child's own peak, which `resource` would confuse with that of its parent.
PEAK = """
import re, sys, bayeslin as bl
bl.fit(sys.argv[1], sys.argv[2])
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""


def report(work, ours, peer, theirs, most, memory=""):
    row(work, duration(ours), peer, duration(theirs), f"{ours / theirs:.2f}×", f"at most {most}×", memory)


def process_peak(formula, path):
    return megabytes(1024 * int(subprocess.check_output([sys.executable, "-c", PEAK, formula, path])))


def table(n_rows, n_inputs, seed=0):
    x = np.random.default_rng(seed).standard_normal((n_inputs + 1, n_rows))
    x[-1] += x[:-1].sum(axis=0)
    return pl.DataFrame(dict(zip([*(f"x{i}" for i in range(n_inputs)), "y"], x, strict=True)))


def csv():
    path = SCRATCH / "table.csv"
    for n_rows, n_inputs, formulas in [
        (10**6, 5, ["y ~ .", "y ~ s(x0) + s(x1) + x2 + x3 + x4"]),
        (10**4, 1000, ["y ~ ."]),
        (5 * 10**4, 1000, ["y ~ ."]),
    ]:
        table(n_rows, n_inputs).write_csv(path)
        for formula in formulas:
            ours, _ = seconds(lambda: bl.fit(formula, path))
            theirs, _ = seconds(lambda: bl.fit(formula, pl.read_csv(path)))
            work = f"`{formula}`, CSV of {n_rows:,} × {n_inputs + 1:,}"
            report(work, ours, "Polars' `read_csv`, then a fit", theirs, 2)


def untidy_csv():
    """As R writes on Windows: quoted levels, NA for a gap, and two characters at the end of a line."""
    path, rng = SCRATCH / "table.csv", np.random.default_rng(1)
    rows = table(10**6, 4).with_columns(
        g=rng.choice(["north", "south", "east", "west"], 10**6),
        x0=pl.when(pl.Series(rng.random(10**6) > 0.01)).then("x0"),
    )
    rows.write_csv(path, quote_style="non_numeric", null_value="NA", line_terminator="\r\n")
    ours, _ = seconds(lambda: bl.fit("y ~ .", path))
    theirs, _ = seconds(lambda: bl.fit("y ~ .", pl.read_csv(path, null_values="NA")))
    report(
        "`y ~ .`, CSV of 1,000,000 × 6 with quotes and NA", ours, "Polars' `read_csv`, then a fit", theirs, 2
    )


def command_line():
    path, model, output = (SCRATCH / name for name in ("table.csv", "model.npz", "out.csv"))
    table(10**6, 5).write_csv(path)
    theirs, _ = seconds(process(sys.executable, "-c", COPY, path, output), budget=4)
    for name, *arguments in [
        ("fit", path, "y ~ s(x0) + x1 + x2 + x3 + x4", "-o", model),
        ("predict", model, path, "-o", output),
    ]:
        ours, _ = seconds(process(BAYESLIN, name, *arguments), budget=4)
        report(f"`bayeslin {name}`, 10⁶ × 6", ours, "Polars copies it, adding four columns", theirs, 2.5)


def streaming():
    """The peak memory of a whole process, on files of 1 GB. Linux only."""
    path = SCRATCH / "large.csv"
    for n_rows, n_inputs, formula in [
        (10**6, 5, "y ~ s(x0) + x1 + x2 + x3 + x4"),
        (6000, 1000, "y ~ x0 + x1"),
    ]:
        with path.open("wb") as stream:
            for seed in range(9):
                table(n_rows, n_inputs, seed).write_csv(stream, include_header=not seed)
        peak = process_peak(formula, path)
        row(f"`{formula}`, CSV of {9 * n_rows:,} × {n_inputs + 1:,}", *[""] * 4, "300 MB", peak)
    path.unlink()


def parquet():
    """Writes 9 GB to the temporary folder. Random numbers do not compress, which makes reading quickest."""
    path, parts = SCRATCH / "large.parquet", (table(10**6, 10, seed).to_arrow() for seed in range(100))
    with pq.ParquetWriter(path, table(1, 10).to_arrow().schema) as writer:
        for part in parts:
            writer.write_table(part)
    pa.default_memory_pool().release_unused()
    ours, _ = seconds(lambda: bl.fit("y ~ .", path), budget=0)
    memory = process_peak("y ~ .", path)
    for reader, read in {
        "DuckDB": lambda: duckdb.read_parquet(str(path)).aggregate("sum(columns(*))").fetchall(),
        "Polars": lambda: pl.scan_parquet(path).sum().collect(engine="streaming"),
        "Arrow": lambda: sum(map(len, pq.ParquetFile(path, pre_buffer=False).iter_batches(2**17))),
    }.items():
        report("Parquet, 10⁸ × 11", ours, f"reading it with {reader}", seconds(read, budget=0)[0], 2, memory)
    formula = "y ~ s(x0) + x1 + x2 + x3 + x4"
    row(f"`{formula}`, the same Parquet", *[""] * 4, "300 MB", process_peak(formula, path))
    path.unlink()


if __name__ == "__main__":
    print(hardware())
    header("Work", "bayeslin", "Peer", "Its time", "Ratio", "Goal", "Our peak memory")
    run([csv, untidy_csv, command_line, streaming, parquet])
