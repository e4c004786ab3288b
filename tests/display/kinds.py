"""One fit of every kind, for tests that must hold for all of them."""

from functools import cache

import numpy as np
from scipy import sparse

import bayeslin as bl

SCRIPT, MATHS, BROKEN_MATHS = "<script>alert(1)</script>", "$x_1$ [red]", r"_$\frac{$"


@cache
def table(n=160):
    rng = np.random.default_rng(0)
    data = {
        "x": rng.uniform(0, 10, n),
        "z": rng.normal(size=n),
        "w": rng.lognormal(0, 0.5, n),
        "g": rng.choice(["east", "north", "south"], n),
        "id": rng.integers(0, 40, n),
        "b": rng.random(n) < 0.4,
        "date": np.datetime64("2020-01-01") + 9 * np.arange(n),
        "same": np.full(n, 3.0),
    }
    signal = np.sin(data["x"]) * (1 + (data["g"] == "north")) + data["z"] + rng.normal(size=40)[data["id"]]
    return data | {"y": 20 + signal + data["b"] + np.arange(n) / 50 + 0.3 * rng.normal(size=n)}


FORMULAS = {
    "smooth": ("y ~ s(x) + z", {}),
    "season": ("y ~ s(date) + season(date, '1y')", {}),
    "growing season": ("y ~ date*season(date, '1y', n=1)", {}),
    "by": ("log(y) ~ g + s(x, by=g, k=8)", {}),
    "by boolean": ("y ~ b + s(x, by=b, k=8)", {}),
    "surface": ("y ~ s(x, k=8) + te(x, log(w), k=4) + g*b", {}),
    "groups": ("y ~ x + (x | id) + (1 | g:b)", {}),
    "sparse": ("y ~ poly(x, 3) + (1 | id)", {"solver": "sparse"}),
    "banded": ("y ~ rbf(x, n=120, bandwidth=0.1) + z", {"solver": "sparse"}),
    "crossed": ("y ~ s(x, k=6):z + (1 | id) + (1 | g)", {"solver": "sparse"}),
    "function": ("y ~ rbf(x, n=200, bandwidth=1) + z", {"solver": "function"}),
    "three-way": ("y ~ x*z*g + I(x**2) + I(z/w)", {"prior": bl.Flat()}),
    "levels": ("y ~ 0 + g", {"weights": "w"}),
    "integrated": ("y ~ s(x, k=8)", {"hyper": "integrate", "counts": "id"}),
    "varying": ("y ~ x", {"noise": "~ x"}),
    "correlated": ("y ~ date + C(month(date))", {"noise": "ar1(date)"}),
    "constant": ("y ~ 1", {}),
    "constant column": ("y ~ x*same", {}),
}
BASES = {
    "arrays": lambda: bl.Model(bl.Intercept() + bl.Linear() + bl.Spline(6, on=0)),
    "stated": lambda: bl.Model(bl.Polynomial(2, on=0), prior=bl.Normal([1, 0, 0], sd=5), noise_sd=2),
    "custom": lambda: bl.Model(bl.Intercept() + bl.Custom(np.sin)),
    "sparse array": lambda: bl.Model(bl.Intercept() + bl.Linear()),
}
KINDS = [*FORMULAS, *BASES]


@cache
def fitted(kind):
    """The fit, its data and its y."""
    data = table()
    if kind in FORMULAS:
        formula, options = FORMULAS[kind]
        return bl.fit(formula, data, **options), data, None
    x = np.column_stack([data["x"], data["z"]])
    if kind == "sparse array":
        x = sparse.random_array((len(x), 80), density=0.05, rng=np.random.default_rng(0), format="csr")
    return BASES[kind]().fit(x, data["y"]), x, data["y"]


@cache
def awkward():
    """A fit whose names and levels would do harm if they were taken as markup."""
    data = table()
    levels = np.where(data["b"], BROKEN_MATHS, "<img src=x onerror=alert(2)>" + "long" * 30)
    named = {MATHS: data["y"], SCRIPT: data["x"], "温度": data["z"], "g": levels}
    return bl.fit(f"`{MATHS}` ~ `{SCRIPT}`*g + 温度", named), named
