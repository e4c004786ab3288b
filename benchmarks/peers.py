"""bayeslin beside its peers, in one run: python benchmarks/peers.py [group ...]

Needs river, and R with mgcv and BMS. The last column but one is the root mean square difference
between the two answers, over the sd of y.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import (
    BAYESLIN,
    difference,
    duration,
    hardware,
    header,
    megabytes,
    peak_bytes,
    process,
    row,
    rscript,
    run,
    seconds,
)
from scipy import sparse
from scipy.sparse.linalg import splu
from sklearn import gaussian_process, linear_model

import bayeslin as bl

# Like BayesianRidge, this learns one scale for all the slopes.
LINE = bl.Model(bl.Intercept() + bl.Linear(), bl.Shrink())
FOLDER = tempfile.TemporaryDirectory()
SCRATCH = Path(FOLDER.name)


def report(work, ours, peer, theirs, goal, apart="", memory=None):
    """`goal` is the least ratio of the peer's time to ours; below 1, the peer is a floor."""
    ratio = theirs / ours
    shown = f"{ratio:.3g}× faster" if ratio >= 1 else f"{1 / ratio:.3g}× as long"
    wanted = "" if not goal else f"{goal:g}×" if goal >= 1 else f"at most {1 / goal:g}×"
    verdict = wanted + ("" if ratio >= goal else " **missed**")
    used = "" if memory is None else megabytes(peak_bytes(memory))
    row(work, duration(ours), peer, duration(theirs), shown, verdict, apart, used)


def linear_rows(n, k):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, k))
    return x, x @ rng.normal(size=k) + rng.normal(size=n)


def dense():
    for n, k, goal in [(100, 5, 0), (10**6, 20, 10), (200_000, 200, 10), (10_000, 2000, 5), (500, 5000, 30)]:
        x, y = linear_rows(n, k)
        ours, fit = seconds(lambda: LINE.fit(x, y), most=2000)
        theirs, peer = seconds(lambda: linear_model.BayesianRidge().fit(x, y), most=2000, warm=n == 100)
        apart = difference(fit.predict_mean(x[:500]), peer.predict(x[:500]), y.std())
        report(f"fit, {n:,} × {k:,}", ours, "BayesianRidge", theirs, goal, apart, lambda: LINE.fit(x, y))
        if k in (5, 2000):
            # The coefficients are read out on first use.
            read, _ = seconds(lambda: LINE.fit(x, y).coef.mean, most=2000)
            report("the same, and reading `coef.mean`", read, "BayesianRidge", theirs, int(k == 5))
        if k == 5:
            plain = bl.Model(LINE.basis)
            read, _ = seconds(lambda: plain.fit(x, y).coef.mean, most=2000)
            report("the same, under the default prior", read, "BayesianRidge", theirs, 1)
        if k == 200:
            report(f"fit, {n:,} × {k:,}", ours, "`X.T @ X`", seconds(lambda: x.T @ x)[0], 0.5)


def predictions():
    for n, k in [(200_000, 200), (150_000, 230)]:
        x, y = linear_rows(n, k)
        fit, peer = LINE.fit(x, y), linear_model.BayesianRidge().fit(x, y)
        ours, sd = seconds(lambda: fit.predict(x).sd)
        theirs, (_, peer_sd) = seconds(lambda: peer.predict(x, return_std=True))
        apart = difference(sd, peer_sd, y.std())
        report(f"mean and sd, {n:,} × {k}", ours, "BayesianRidge", theirs, 2, apart, lambda: fit.predict(x))


def doors():
    import polars as pl

    from bayeslin.sklearn import BayesianRegressor

    for n, k in [(10**6, 20), (200_000, 200)]:
        x, y = linear_rows(n, k)
        floor, _ = seconds(lambda: LINE.fit(x, y))
        frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
        polars = pl.from_pandas(frame)
        for door, work in [
            ("estimator", lambda: BayesianRegressor().fit(x, y)),
            ("pandas", lambda: bl.fit("y ~ .", frame, prior=bl.Shrink())),
            ("Polars", lambda: bl.fit("y ~ .", polars, prior=bl.Shrink())),
        ]:
            report(f"{door}, {n:,} × {k}", seconds(work)[0], "our arrays", floor, 1 / 1.5, memory=work)


BAM = """
suppressMessages(library(mgcv)); a <- commandArgs(TRUE)
d <- as.data.frame(matrix(readBin(a[1], "double", 5 * as.numeric(a[2])), ncol=5, byrow=TRUE))
f <- V5 ~ s(V1, bs="ps", k=20) + s(V2, bs="ps", k=20) + s(V3, bs="ps", k=20) + s(V4, bs="ps", k=20)
best <- Inf
for (i in 1:as.numeric(a[3])) {
  start <- Sys.time(); m <- bam(f, data=d, discrete=TRUE, nthreads=2)
  best <- min(best, as.numeric(Sys.time() - start, units="secs"))
}
cat(best, fitted(m)[1:500])
"""


def splines():
    formula = "y ~ s(a, k=20) + s(b, k=20) + s(c, k=20) + s(d, k=20)"
    for n, goal, repeats in [(1000, 2, 20), (10**5, 5, 5), (10**6, 20, 2)]:
        rng = np.random.default_rng(0)
        a, b, c, d = rng.uniform(size=(4, n))
        y = np.sin(6 * a) + np.exp(2 * b) + 10 * c**3 * (1 - c) + d + 0.5 * rng.normal(size=n)
        frame = pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "y": y})
        ours, fit = seconds(lambda: bl.fit(formula, frame))
        frame.to_numpy().tofile(SCRATCH / "rows.bin")
        theirs, *fitted = rscript(BAM, SCRATCH / "rows.bin", n, repeats)
        apart = difference(fit.predict_mean(frame[:500]), fitted, y.std())
        report(
            f"four smooths, {n:,} rows",
            ours,
            "mgcv `bam`",
            theirs,
            goal,
            apart,
            lambda: bl.fit(formula, frame),
        )


BMS = """
suppressMessages(library(BMS)); d <- read.csv(commandArgs(TRUE)[1])
time <- min(replicate(2, system.time(
  m <<- bms(d, g="UIP", mprior="uniform", mcmc="enumerate", user.int=FALSE))[["elapsed"]]))
cat(time, coef(m, order.by.pip=FALSE)[, "PIP"])
"""


def selection():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=2000)
    y = np.sin(20 * x) + 0.3 * rng.normal(size=2000)
    ours, fit = seconds(lambda: bl.Model(bl.RBF(100, span=(0, 1))).fit(x, y))
    kernels = gaussian_process.kernels
    process_ = gaussian_process.GaussianProcessRegressor(1.0 * kernels.RBF(0.1) + kernels.WhiteKernel(0.1))
    theirs, peer = seconds(lambda: process_.fit(x[:, None], y), warm=False)
    apart = difference(fit.predict_mean(x), peer.predict(x[:, None]), y.std())
    report("100 RBFs, all learned, 2,000 rows", ours, "GaussianProcessRegressor", theirs, 50, apart)

    x = rng.normal(size=(47, 15)) + rng.normal(size=(47, 1))
    frame = pd.DataFrame({"y": x[:, :4].sum(axis=1) + 2 * rng.normal(size=47)}).join(
        pd.DataFrame(x).add_prefix("x")
    )
    frame.to_csv(SCRATCH / "subsets.csv", index=False)
    ours, found = seconds(lambda: bl.subsets("y ~ .", frame, prior=bl.GPrior(47)).inclusion)
    theirs, *inclusion = rscript(BMS, SCRATCH / "subsets.csv")
    report("2¹⁵ subsets", ours, "BMS", theirs, 100, difference(list(found.values()), inclusion, 1))

    x = rng.normal(size=(5000, 500))
    y = x[:, :25] @ rng.normal(size=25) + rng.normal(size=5000)
    ours, fit = seconds(lambda: bl.Model(LINE.basis, bl.ARD()).fit(x, y))
    theirs, peer = seconds(lambda: linear_model.ARDRegression().fit(x, y))
    report(
        "ARD, 5,000 × 500",
        ours,
        "ARDRegression",
        theirs,
        3,
        difference(fit.predict_mean(x), peer.predict(x), y.std()),
    )


def sparse_mean(x, y, n, bandwidth):
    """The posterior mean alone, by SciPy's sparse product and LU."""
    columns = np.clip(np.rint(x * (n - 1)).astype(int), 6, n - 7)[:, None] + np.arange(-6, 7)
    values = np.exp(-(((x[:, None] - columns / (n - 1)) / bandwidth) ** 2))
    phi = sparse.csr_array((values.ravel(), columns.ravel(), 13 * np.arange(len(x) + 1)), shape=(len(x), n))
    return phi @ splu((phi.T @ phi + 0.01 * sparse.eye_array(n)).tocsc()).solve(phi.T @ y)


def million():
    def bumps(n, bandwidth):
        rng = np.random.default_rng(0)
        x = rng.uniform(size=n)
        y = np.sin(20 * x) + 0.1 * rng.normal(size=n)
        model = bl.Model(bl.RBF(n, span=(0, 1), bandwidth=bandwidth), bl.Normal(0, sd=1), 0.1)
        return x, y, lambda: model.fit(x, y).predict(x[: n // 10])

    x, y, _ = bumps(10**6, 1e-6)
    theirs, mean = seconds(lambda: sparse_mean(x, y, 10**6, 1e-6), warm=False)
    times = {}
    for bandwidth in (1e-6, 3e-6, 7e-6, 1e-5, 1e-4, 1e-2, 0.05, 0.25, 1):
        work = bumps(10**6, bandwidth)[2]
        times[bandwidth], prediction = seconds(work, warm=bandwidth == 1e-6, budget=1)
        apart = difference(prediction.mean, mean[: 10**5], y.std()) if bandwidth == 1e-6 else ""
        name = f"10⁶ RBFs and rows, bandwidth {bandwidth:g}"
        report(name, times[bandwidth], "`splu`, 1e-06", theirs, 3 if bandwidth == 1e-6 else 2, apart, work)
    tenth, _ = seconds(bumps(10**5, 1e-5)[2])
    report("10⁶ RBFs and rows, bandwidth 1e-06", times[1e-6], "a tenth of it", tenth, 1 / 12)


def groups():
    def work(levels):
        rng = np.random.default_rng(0)
        x, g = rng.normal(size=10**6), rng.integers(0, levels, 10**6)
        frame = pd.DataFrame({"x": x, "g": g, "y": x + rng.normal(size=levels)[g] + rng.normal(size=10**6)})
        return lambda: bl.fit("y ~ x + (1 | g)", frame)

    many = work(10**5)
    report("10⁵ levels, 10⁶ rows", seconds(many)[0], "100 levels", seconds(work(100))[0], 1 / 5, memory=many)


def online():
    from river import linear_model as river

    for k, goal in [(10, 5), (90, 10), (100, 10)]:
        x, y = linear_rows(2000, k)
        rows, dicts, targets = list(x), [dict(enumerate(one)) for one in x.tolist()], y.tolist()

        def ours():
            stream = bl.Model(bl.Linear(), bl.Normal(0, sd=1), 1.0).online()
            for one, target in zip(rows, targets, strict=True):
                sd = stream.predict(one).sd
                stream.learn(one, target)
            return sd[0]

        def theirs():
            model = river.BayesianLinearRegression()
            for one, target in zip(dicts, targets, strict=True):
                prediction = model.predict_dist_one(one)
                model.learn_one(one, target)
            return prediction.sigma

        (a, sd), (b, peer_sd) = seconds(ours), seconds(theirs)
        report(
            f"predict and learn a row, K = {k}",
            a / 2000,
            "river",
            b / 2000,
            goal,
            difference(sd, peer_sd, y.std()),
        )


def command_line():
    rng = np.random.default_rng(0)
    x, path = np.sort(rng.uniform(2, 58, 133)), SCRATCH / "small.csv"
    pd.DataFrame({"x": x, "y": 50 * np.sin(x / 6) + 20 * rng.normal(size=133)}).round(1).to_csv(
        path, index=False
    )
    in_r = f"library(mgcv); summary(gam(y ~ s(x), data=read.csv('{path}'), method='REML'))"
    ours, theirs = process(BAYESLIN, "fit", path, "y ~ s(x)"), process("Rscript", "-e", in_r)
    report("`bayeslin fit`, 133 rows", seconds(ours, 3)[0], "Rscript and mgcv", seconds(theirs, 3)[0], 1.5)
    numpy = seconds(process(sys.executable, "-c", "import numpy"))[0]
    report("`bayeslin --help`", seconds(process(BAYESLIN, "--help"))[0], "importing NumPy", numpy, 0.5)


def main(groups):
    warnings.simplefilter("ignore")
    print(hardware())
    header("Work", "bayeslin", "Peer", "Its time", "Ratio", "Goal", "Answers differ by", "Our peak memory")
    run(groups)


if __name__ == "__main__":
    main([dense, predictions, doors, splines, selection, million, groups, online, command_line])
