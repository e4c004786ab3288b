"""Every feature through every interface: python benchmarks/features.py [group ...]

The rows are correlated and skewed, with text levels. Each line gives the time on 1,000 rows and on
a large input, the floor, and the large input's peak memory. growth.py shows how the times grow.
"""

import tempfile
import time
import warnings
from functools import cache, partial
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

# The second is for work that takes many passes, or another process.
LARGE, MEDIUM = 1_000_000, 100_000
FORMULA = "y ~ s(x0) + s(x1) + x2 + x3 + g"
USED = ["y", "x0", "x1", "x2", "x3", "g"]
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


@cache
def arrays(n):
    return np.ascontiguousarray(frame(n).iloc[:, :12]), frame(n).y.to_numpy()


@cache
def saved(n, suffix):
    path, table = SCRATCH / f"{n}.{suffix}", pa.Table.from_pandas(frame(n))
    (pq.write_table if suffix == "parquet" else pyarrow.csv.write_csv)(table, path)
    return path


READ_CSV = "pandas' `read_csv`", lambda n: partial(pd.read_csv, saved(n, "csv"), usecols=USED)
READ_PARQUET = "Arrow's `read_table`", lambda n: partial(pq.read_table, saved(n, "parquet"), columns=USED)


@cache
def gram(width):
    """The bare BLAS call on as many dense columns."""

    def prepare(n):
        x = np.ones((min(n, 100_000), width))
        return lambda: [x.T @ x for _ in range(n // len(x))]

    return f"`X.T @ X`, {width} columns", prepare


@cache
def floor_time(floor, n):
    return f"{floor[0]}: {duration(seconds(floor[1](n), budget=0.2, warm=False)[0])}"


def measure(name, prepare, floor, large=LARGE):
    """`prepare(n)` returns the work for n rows. Slow work on the large input runs once."""
    in_process = not name.startswith("`bayeslin")
    small, _ = seconds(prepare(1000), budget=0.05, most=30, warm=in_process, rest=0)
    work, times = prepare(large), []

    def timed():
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)

    memory = peak_bytes(timed)
    while sum(times) < 0.4 and len(times) < 3:
        timed()
    used = megabytes(memory) if in_process else "not measured"
    row(name, duration(small), f"{large:,}", duration(min(times)), floor_time(floor, large), used)


def command(*arguments):
    return lambda n: process(BAYESLIN, *(saved(n, "csv") if own is ... else own for own in arguments))


def fitting(formula, **options):
    return lambda n: partial(bl.fit, formula, frame(n), **options)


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
    measure("`gp(x0, x1, g, n=200)`", fitting("y ~ gp(x0, x1, g, n=200)"), gram(200), MEDIUM)
    measure("`rbf(x0)`, bandwidth learned", fitting("y ~ rbf(x0)"), gram(50), MEDIUM)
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
        bl.Shrink(),
        bl.NormalInverseGamma(0, 1, 2, 1),
        bl.GPrior(),
        bl.ARD(),
    ]:
        name = type(prior).__name__ + ("(sd=1)" if prior.absolute else "")
        measure(f"`{name}`", fitting(LINEAR, prior=prior), gram(12))
    measure('`hyper="integrate"`', fitting("y ~ s(x0)", hyper="integrate"), gram(20))
    measure("`log(y)`", fitting(LINEAR.replace("y", "log(y)")), gram(12))


def noises():
    formula, basis = "y ~ s(x0) + x2", bl.Intercept() + bl.Spline(on=0) + bl.Linear(on=1)
    for text, noise in {
        "t": bl.HeavyTails(),
        "~ s(x0)": bl.Varying(bl.Spline(on=0)),
        "ar1(t)": bl.AR1(on=2),
        "ar1(t | g)": bl.AR1(on=2, by=3),
    }.items():

        def on_arrays(n):
            x = frame(n)[["x0", "x2", "t"]].assign(g=pd.factorize(frame(n).g)[0]).to_numpy()
            return lambda: bl.Model(basis, noise=noise).fit(x, arrays(n)[1])

        def estimator(n):
            x = frame(n)[["x0", "x2", "t", "g"]]
            return lambda: BayesianRegressor(formula=formula, noise=text).fit(x, arrays(n)[1])

        name = f'`noise="{text}"`'
        measure(f"{name}, pandas", fitting(formula, noise=text), gram(21))
        measure(f"{name}, arrays", on_arrays, gram(21), MEDIUM)
        measure(f"{name}, estimator", estimator, gram(21), MEDIUM)
        measure(
            f"{name}, CSV", lambda n: partial(bl.fit, formula, saved(n, "csv"), noise=text), READ_CSV, MEDIUM
        )
        measure(f"`bayeslin fit`, {name}", command("fit", ..., formula, "--noise", text), READ_CSV, MEDIUM)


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
    measure("CSV", on_table(lambda n: saved(n, "csv")), READ_CSV)
    measure("Parquet", on_table(lambda n: saved(n, "parquet")), READ_PARQUET)


def commands():
    model = SCRATCH / "model.npz"
    measure("`bayeslin fit`", command("fit", ..., FORMULA, "-o", model), READ_CSV)
    measure("`bayeslin predict`", command("predict", model, ...), READ_CSV)
    for arguments in [
        ("means", model, ..., "g"),
        ("contrasts", model, ..., "x0"),
        ("explain", model, ...),
        ("anova", model),
        ("compare", ..., FORMULA, LINEAR),
        ("update", model, ...),
    ]:
        measure(f"`bayeslin {arguments[0]}`", command(*arguments), READ_CSV, MEDIUM)


@cache
def fitted(formula, n):
    return bl.fit(formula, frame(n))


def questions():
    model = bl.Model(bl.Intercept() + bl.Spline(on=0) + bl.Spline(on=1) + bl.Linear(on=(2, 3)))
    on_arrays = cache(lambda n: model.fit(*arrays(n)))
    for name, ask in {
        "`predict`": lambda fit, rows, _: fit.predict(rows).interval(),
        "`predict`, `noise=False`": lambda fit, rows, _: fit.predict(rows, noise=False).interval(),
        "`means`": lambda fit, rows, column: bl.means(fit, rows, column, at=[3, 5, 7]).interval(),
        "`contrasts`": lambda fit, rows, column: bl.contrasts(fit, rows, column).interval(),
        "`derivative`": lambda fit, rows, column: fit.derivative(rows, column).sd,
        "`explain`": lambda fit, rows, _: [share.sd for share in fit.explain(rows).values()],
    }.items():
        measure(f"{name}, pandas", lambda n: partial(ask, fitted(FORMULA, n), frame(n), "x0"), gram(48))
        measure(f"{name}, arrays", lambda n: partial(ask, on_arrays(n), arrays(n)[0], 0), gram(48), MEDIUM)
        measure(
            f"{name}, CSV",
            lambda n: partial(ask, fitted(FORMULA, n), saved(n, "csv"), "x0"),
            READ_CSV,
            MEDIUM,
        )

    def estimator(n):
        return partial(BayesianRegressor().fit(*arrays(n)).predict, arrays(n)[0], return_std=True)

    measure("`predict`, estimator", estimator, gram(12))


def uses():
    def using(work):
        return lambda n: partial(work, fitted(FORMULA, n), fitted(LINEAR, n), frame(n))

    path = SCRATCH / "saved.npz"
    for name, work in {
        "`update`": lambda fit, _, data: fit.update(data),
        "a simultaneous band, 200 rows": lambda fit, _, data: fit.predict(data[:200]).interval(
            simultaneous=True
        ),
        "`anova`": lambda fit, _, data: bl.anova(fit),
        "`residuals`": lambda fit, _, data: bl.residuals(fit, data),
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
        measure(name, using(work), gram(48), MEDIUM if name in ("`auto`", "`report`") else LARGE)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(hardware())
    # So that no line pays for loading the compiled loops.
    fitted(FORMULA, LARGE)
    header("Feature", "1,000 rows", "Large", "Its time", "Floor", "Peak memory")
    run([bases, priors, noises, interfaces, commands, questions, uses])
