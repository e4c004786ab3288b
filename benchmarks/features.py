"""Every feature through every interface: python benchmarks/features.py [group ...]

The rows are correlated and skewed, with text levels. Each line gives the time on 1,000 rows and on
a large input, the growth from a tenth of that input, the floor, and peak memory at both sizes.
"""

import tempfile
import warnings
from functools import cache
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from harness import BAYESLIN, duration, hardware, header, megabytes, peak_bytes, process, row, run, seconds

import bayeslin as bl
from bayeslin.sklearn import BayesianRegressor

LARGE = 1_000_000
FORMULA = "y ~ s(x0) + s(x1) + x2 + x3 + g"
LINEAR = "y ~ " + " + ".join(f"x{i}" for i in range(12))
LINE = bl.Intercept() + bl.Linear()
FOLDER = tempfile.TemporaryDirectory()
SCRATCH = Path(FOLDER.name)


@cache
def frame(n):
    rng = np.random.default_rng(n)
    x = rng.normal(size=(n, 12)) + 2 * rng.normal(size=(n, 1)) + 5
    x[:, 1] = np.exp(x[:, 1] / 4)
    g, many = rng.integers(0, 6, n), rng.integers(0, n // 20, n)
    noise = (1 + 0.5 * np.tanh(x[:, 0] - 5)) * rng.normal(size=n)
    y = 40 + 2 * np.sin(x[:, 0]) + np.sqrt(x[:, 1]) + x[:, 2] / 2 + g / 3 + np.sin(many) + noise
    text = {"g": np.array(list("abcdef"))[g], "site": np.char.add("site ", many.astype(str))}
    return pd.DataFrame(x).add_prefix("x").assign(y=y, t=np.arange(n, dtype=float), **text)


def arrays(n):
    return np.ascontiguousarray(frame(n).iloc[:, :12]), frame(n).y.to_numpy()


@cache
def saved(n, suffix):
    path, table = SCRATCH / f"{n}.{suffix}", pa.Table.from_pandas(frame(n))
    (pq.write_table if suffix == "parquet" else pyarrow.csv.write_csv)(table, path)
    return path


def gram(width):
    """The bare BLAS call on as many dense columns."""

    def prepare(n):
        x = np.ones((min(n, 100_000), width))
        return lambda: [x.T @ x for _ in range(n // len(x))]

    return f"`X.T @ X`, {width} columns", prepare


def measure(name, prepare, floor, large=LARGE):
    """`prepare(n)` returns the work for n rows."""
    works = [prepare(n) for n in (1000, large // 10, large)]
    small, tenth, whole = (seconds(work, budget=0.4, most=30)[0] for work in works)
    least, _ = seconds(floor[1](large), budget=0.2)
    memory = f"{peak_bytes(works[1]) / 1e6:,.0f} → {megabytes(peak_bytes(works[2]))}"
    if name.startswith("`bayeslin"):
        memory = "not measured"  # The work is in another process.
    times = duration(small), f"{large:,}", duration(whole), f"{whole / tenth:.1f}×"
    row(name, *times, f"{floor[0]}: {duration(least)}", memory)


def fitting(formula, **options):
    return lambda n: lambda: bl.fit(formula, frame(n), **options)


def bases():
    for term, width in [
        ("poly(x0, 5)", 6),
        ("s(x1)", 20),
        ("s(x0, by=g)", 120),
        ("te(x0, x1)", 49),
        ("rbf(x0, bandwidth=1)", 50),
        ("season(x0, 6.28)", 12),
        ("x0 * g", 12),
        ("x0 + (1 | site)", 3),
        ("x0 + (1 | site) + (1 | g)", 4),
    ]:
        measure(f"`{term}`", fitting(f"y ~ {term}"), gram(width))
    measure("`rbf(x0, x1, bandwidth=0.2)`", fitting("y ~ rbf(x0, x1, bandwidth=0.2)"), gram(100))
    measure("`rbf(x0)`, bandwidth learned", fitting("y ~ rbf(x0)"), gram(50), 100_000)
    measure("`poly(x0)`, order learned", fitting("y ~ poly(x0)"), gram(11))

    def custom(n):
        x, y = arrays(n)
        return lambda: bl.Model(bl.Intercept() + bl.Custom(np.abs)).fit(x, y)

    measure("`Custom`", custom, gram(12))


def priors():
    for prior in [
        bl.Normal(0, sd=1),
        bl.Normal(),
        bl.Flat(),
        bl.NormalInverseGamma(0, 1, 2, 1),
        bl.GPrior(),
        bl.ARD(),
    ]:
        name = type(prior).__name__ + ("(sd=1)" if prior.absolute else "")
        measure(f"`{name}`", fitting(LINEAR, prior=prior), gram(12))
    measure('`hyper="integrate"`', fitting("y ~ s(x0)", hyper="integrate"), gram(20))
    measure("`log(y)`", fitting(LINEAR.replace("y", "log(y)")), gram(12))
    measure("varying noise", fitting("y ~ s(x0) + x2", noise="~ s(x0)"), gram(21))
    measure("AR(1) noise", fitting("y ~ s(x0) + x2", noise="ar1(t)"), gram(21))


def interfaces():
    def on_arrays(change, fit=bl.Model(LINE).fit):  # noqa: B008
        def prepare(n):
            x, y = change(arrays(n)[0]), arrays(n)[1]
            return lambda: fit(x, y)

        return prepare

    def on_table(make):
        def prepare(n):
            table = make(n)
            return lambda: bl.fit(FORMULA, table)

        return prepare

    measure("arrays", on_arrays(np.asarray), gram(12))
    measure("arrays, float32", on_arrays(lambda x: x.astype(np.float32)), gram(12))
    measure("arrays, Fortran order", on_arrays(np.asfortranarray), gram(12))
    measure("estimator", on_arrays(np.asarray, BayesianRegressor().fit), gram(12))
    measure("pandas", on_table(frame), gram(48))
    measure("Polars", on_table(lambda n: pl.from_pandas(frame(n))), gram(48))
    measure("Arrow", on_table(lambda n: pa.Table.from_pandas(frame(n))), gram(48))
    measure("Dask frame", on_table(lambda n: dd.from_pandas(frame(n), npartitions=4)), gram(48))
    columns = ["y", "x0", "x1", "x2", "x3", "g"]
    read_csv = "pandas' `read_csv`", lambda n: lambda: pd.read_csv(saved(n, "csv"), usecols=columns)
    read_parquet = (
        "Arrow's `read_table`",
        lambda n: lambda: pq.read_table(saved(n, "parquet"), columns=columns),
    )
    measure("CSV", on_table(lambda n: saved(n, "csv")), read_csv)
    measure("Parquet", on_table(lambda n: saved(n, "parquet")), read_parquet)
    model = SCRATCH / "model.npz"
    measure(
        "`bayeslin fit`", lambda n: process(BAYESLIN, "fit", saved(n, "csv"), FORMULA, "-o", model), read_csv
    )
    measure("`bayeslin predict`", lambda n: process(BAYESLIN, "predict", model, saved(n, "csv")), read_csv)


def uses():
    def using(work):
        def prepare(n):
            fit, other = bl.fit(FORMULA, frame(n)), bl.fit(LINEAR, frame(n))
            return lambda: work(fit, other, frame(n))

        return prepare

    path = SCRATCH / "saved.npz"
    for name, work in {
        "`update`": lambda fit, _, data: fit.update(data),
        "`predict`": lambda fit, _, data: fit.predict(data),
        "`predict`, intervals": lambda fit, _, data: fit.predict(data).interval(),
        "10 joint draws": lambda fit, _, data: fit.predict(data).sample(10, rng=0),
        "`log_density`": lambda fit, _, data: fit.log_density(data),
        "`compare`, averaged intervals": lambda a, b, data: (
            bl.compare({"a": a, "b": b}).predict(data).interval()
        ),
        "`sensitivity`": lambda fit, _, data: bl.sensitivity(fit),
        "`subsets` of 12": lambda fit, _, data: bl.subsets(LINEAR, data),
        "`loo`": lambda fit, _, data: bl.loo(fit, data).elpd,
        "`check`": lambda fit, _, data: bl.check(fit, data),
        "`auto`": lambda fit, _, data: bl.auto(data[["y", "x0", "x1", "x2", "g"]], "y", quiet=True),
        "`save` and `load`": lambda fit, _, data: (bl.save(fit, path), bl.load(path)),
        "`report`": lambda fit, _, data: bl.report(fit, data, SCRATCH / "report.html"),
    }.items():
        measure(name, using(work), gram(48))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(hardware())
    header("Feature", "1,000 rows", "Large", "Its time", "Growth", "Floor", "Peak memory")
    run([bases, priors, interfaces, uses])
