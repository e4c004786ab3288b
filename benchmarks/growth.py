"""How each feature's time grows with its size: python benchmarks/growth.py [group ...]

Each line gives the processor time at a size and at ten times it in one dimension, with all else held.
*Needed* is the growth of the algebra's leading term, as docs/costs.md gives it. A line is marked if it grows
over twice as fast, which leaves room for caches and for a few more steps of the search.
"""

import time
import warnings
from functools import cache

import numpy as np
import pandas as pd
from harness import duration, hardware, header, row, run, seconds
from scipy.signal import lfilter

import bayeslin as bl

LINEAR, QUADRATIC, CUBIC = 10, 100, 1000
MODEL = "y ~ s(x0) + x1 * g"


@cache
def table(rows=5000, columns=3, levels=5, groups=50, correlation=0.0):
    """Correlated columns x0, x1, …; a factor g; groups h and k that cross; and a time t."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) / 2
    g, (h, k) = rng.integers(0, levels, rows), rng.integers(0, groups, (2, rows))
    curves = np.sin(x[:, 0] * (1 + g % 3) / 2) + np.tanh(x) @ rng.normal(size=columns) / columns**0.5
    noise = lfilter([0.5], [1, -correlation], rng.normal(size=rows))
    y = 10 + curves + np.cos(g) + np.sin(h) + np.cos(3 * h) * x[:, 1] / 3 + np.cos(k) / 2 + noise
    text = np.char.add("level ", g.astype(str))
    return pd.DataFrame(x).add_prefix("x").assign(y=y, g=text, h=h, k=k, t=np.arange(rows, dtype=float))


def terms(pattern, count):
    return "y ~ " + " + ".join(pattern.format(i) for i in range(count))


def measure(name, dimension, size, prepare, needed=LINEAR):
    """`prepare(size)` returns the work."""
    prepare(size)()
    small, large = (
        seconds(prepare(n), budget=0.2, most=5, warm=False, clock=time.process_time, rest=0)[0]
        for n in (size, 10 * size)
    )
    verdict = f"{needed}×" + " **exceeded**" * (large / small > 2 * needed)
    row(name, dimension, f"{size:,}", duration(small), duration(large), f"{large / small:.1f}×", verdict)


def fitting(formula, dimension, sizes=(), **options):
    """A fit, its evidence and some intervals. `formula` may be a function of the size."""

    def prepare(size):
        data = table(
            **{**dict(sizes), dimension: size}, correlation=0.5 * ("ar1" in options.get("noise", ""))
        )

        def work():
            fit = bl.fit(formula(size) if callable(formula) else formula, data, **options)
            return fit.log_evidence, fit.predict(data[:100]).interval()

        return work

    return prepare


def asking(question, dimension, formula=MODEL, **sizes):
    def prepare(size):
        data = table(**{**sizes, dimension: size})
        fit = bl.fit(formula(size) if callable(formula) else formula, data)
        return lambda: question(fit, data)

    return prepare


def keeping_gaps(size):
    data = table(size).assign(x1=lambda own: own.x1.mask(own.t % 5 == 0))
    return lambda: bl.fit(MODEL, data, missing="keep").predict(data[:100]).interval()


def choosing(data):
    return lambda: bl.auto(data, "y", exclude=["h", "k", "t"], quiet=True)


QUESTIONS = {
    "`predict`": lambda fit, data: fit.predict(data).interval(),
    "`predict`, `noise=False`": lambda fit, data: fit.predict(data, noise=False).interval(),
    "10 joint draws": lambda fit, data: fit.predict(data).sample(10, rng=0),
    "`update`": lambda fit, data: fit.update(data),
    "`log_density`": lambda fit, data: fit.log_density(data),
    "`explain`": lambda fit, data: [share.sd for share in fit.explain(data).values()],
    "`derivative`": lambda fit, data: fit.derivative(data, "x0").sd,
    "`means`": lambda fit, data: bl.means(fit, data, "g").interval(),
    "`contrasts`": lambda fit, data: bl.contrasts(fit, data, "x1", by="g").interval(),
    "`loo`": lambda fit, data: bl.loo(fit, data).elpd,
    "`check`": bl.check,
}
OF_THE_FIT = {
    # A fit keeps its evidence, so each run takes a new one.
    "`summary`": lambda fit, data: str(fit.update(data[:1])),
    "`anova`": lambda fit, _: bl.anova(fit),
    "`sensitivity`": lambda fit, _: bl.sensitivity(fit),
}


def rows():
    for term in [
        "x0 + x1 + g",
        "poly(x0)",
        "s(x0)",
        "s(x0, by=g)",
        "te(x0, x1)",
        "season(t, 365.25)",
        "rbf(x0)",
        "rbf(x0, x1, bandwidth=0.2)",
        "x1 + (x1 | h) + (1 | k)",
    ]:
        measure(f"`{term}`", "rows", 20_000 if term == "rbf(x0)" else 100_000, fitting(f"y ~ {term}", "rows"))
    for noise in ("t", "~ s(x0)", "ar1(t)", "ar1(t | h)"):
        measure(f'`noise="{noise}"`', "rows", 20_000, fitting("y ~ s(x0) + x1", "rows", noise=noise))
    for term in ("gp(x0, x1, n=200)", "trend(t, damping=36)", "season(t, 24, n=3, drift=TRUE)"):
        measure(f"`{term}`", "rows", 5000, fitting(f"y ~ {term}", "rows"))
    measure('`missing="keep"`', "rows", 20_000, keeping_gaps)
    measure("`auto`", "rows", 10_000, lambda size: choosing(table(size)))
    for name, question in QUESTIONS.items():
        measure(name, "rows", 20_000, asking(question, "rows"))


def columns():
    slopes = lambda count: terms("x{}", count)  # noqa: E731
    for prior in (None, bl.Shrink(), bl.ARD()):
        name = f"`{type(prior).__name__}`" if prior else "slopes"
        measure(name, "columns", 40, fitting(slopes, "columns", prior=prior), CUBIC)
    for noise in ("t", "~ x0", "ar1(t)"):
        measure(f'`noise="{noise}"`', "columns", 20, fitting(slopes, "columns", noise=noise), CUBIC)
    measure(
        "`gp`",
        "columns",
        3,
        fitting(lambda count: f"y ~ gp({terms('x{}', count)[4:].replace(' +', ',')}, n=200)", "columns"),
    )
    measure("`auto`", "columns", 5, lambda size: choosing(table(1000, size)), CUBIC)
    measure("`s(x0, k=…)`", "columns", 40, lambda k: fitting(f"y ~ s(x0, k={k})", "rows")(5000), CUBIC)
    for name, question in QUESTIONS.items():
        measure(
            name, "columns", 10, asking(question, "columns", lambda count: slopes(count) + " + g"), QUADRATIC
        )
    for name, question in OF_THE_FIT.items():
        needed = CUBIC * (10 if name == "`anova`" else 1)
        measure(name, "columns", 10, asking(question, "columns", slopes), needed)


def smooths():
    formula = lambda count: terms("s(x{}, k=10)", count) + " + g"  # noqa: E731
    measure("smooths", "smooths", 3, fitting(formula, "columns"), CUBIC)
    for noise in ("t", "ar1(t)"):
        measure(f'`noise="{noise}"`', "smooths", 2, fitting(formula, "columns", noise=noise), CUBIC)
    for name, question in QUESTIONS.items():
        measure(name, "smooths", 2, asking(question, "columns", formula), QUADRATIC)


def levels():
    many = {"rows": 50_000}
    for term in ("x1 + g", "x1 * g"):
        measure(f"`{term}`", "levels", 300, fitting(f"y ~ {term}", "levels", many))
    measure("`s(x0, by=g)`", "`by=` levels", 10, fitting("y ~ s(x0, by=g)", "levels", many))
    measure("`s(x0, by=g)`", "`by=` levels", 50, fitting("y ~ s(x0, by=g)", "levels", many), CUBIC)
    for name, question in (QUESTIONS | OF_THE_FIT).items():
        measure(name, "levels", 300, asking(question, "levels", rows=30_000))


def groups():
    many = {"rows": 100_000}
    for term in ("(1 | h)", "(x1 | h)", "(x1 || h)", "s(x0) + (1 | g/h)"):
        measure(f"`{term}`", "groups", 1000, fitting(f"y ~ x1 + {term}", "groups", many))
    measure(
        "`(1 | h) + (1 | k)`", "groups", 100, fitting("y ~ x1 + (1 | h) + (1 | k)", "groups", many), CUBIC
    )
    pooled = "trend(floor(t/1000), damping=36)"
    measure(
        "`(trend(t) | h)`",
        "groups",
        30,
        fitting(f"y ~ {pooled} + ({pooled} | h)", "groups", {"rows": 30_000}),
    )
    for noise in ("t", "~ (1 | h)", "ar1(t | h)"):
        measure(
            f'`noise="{noise}"`',
            "groups",
            300,
            fitting("y ~ x1 + (1 | h)", "groups", {"rows": 30_000}, noise=noise),
        )
    for name, question in (QUESTIONS | OF_THE_FIT).items():
        measure(name, "groups", 300, asking(question, "groups", MODEL + " + (1 | h)", rows=30_000))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(hardware())
    header("Feature", "Dimension", "Size", "Time", "At ten times", "Growth", "Needed")
    run([rows, columns, smooths, levels, groups])
