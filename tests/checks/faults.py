"""Seeded tables with one planted fault each, and a program that follows a finding's remedy."""

from typing import NamedTuple

import numpy as np

import bayeslin as bl
from tests.checks.right_models import ar1_noise

SIZES = (100, 200, 400, 1000)


class Planted(NamedTuple):
    # The kinds of finding that name the fault, and words that the finding must have.
    kinds: str
    words: str
    formula: str
    columns: dict
    options: dict = {}  # noqa: RUF012


def planted(rng, n):
    """By name: the fault, the model that misses it, and the rows. Each table has an idle group and date."""
    x, z, e = rng.uniform(0, 1, n), rng.normal(size=n), rng.normal(size=n)
    step, size = np.arange(n), rng.uniform(1, 2)
    g, t, effects = step // 10, step % 10, rng.normal(size=n)
    site, level = np.char.add("s", rng.integers(0, 12, n).astype(str)), rng.integers(0, 3, n)
    line, wave = 1 + 2 * x + z, np.sin(2 * np.pi * x)
    few, row = step % 25 == 7, rng.integers(n)
    series = ar1_noise(rng, step, 0.7)
    typo = np.where(step == row, 100 * (x + 0.2), x)
    jumps = np.isin(step, rng.choice(n, 3, replace=False)) * rng.choice([-1, 1], n) * 8 * size
    tables = {
        "curve": ("curve", "s(x", "y ~ x + z", {"y": z + size * wave + 0.5 * e}),
        "trend": ("curve", "s(date", "y ~ x", {"y": x + 3 * size * (step / n) ** 2 + 0.7 * e}),
        "season": ("curve", "'1w'", "y ~ x", {"y": x + size * np.sin(2 * np.pi * step / 7) + 0.7 * e}),
        "too few splines": ("basis", "k=", "y ~ s(x, k=6)", {"y": np.sin(25 * x) + 0.3 * e}),
        "product": ("interaction", "x × z", "y ~ x + z", {"y": line + 3 * size * x * z + e}),
        "slopes by level": (
            *("interaction", "z:", "y ~ z + C(level)"),
            {"level": level, "y": z * level * size + e},
        ),
        "slopes by group": (
            *("interaction", "(z | g)", "y ~ z + (1 | g)"),
            {"g": g, "y": z + effects[g] + size * effects[-1 - g] * z + 0.7 * e},
        ),
        "ar1": ("correlation", "ar1(date)", "y ~ x + z", {"y": line + series}),
        "ar1 within groups": (
            *("correlation", "ar1(t | g)", "y ~ t + (1 | g)"),
            {"g": g, "t": t, "y": t / 5 + effects[g] + ar1_noise(rng, t + 1000 * g, 0.8)},
        ),
        "groups, unused text": (
            *("groups", "(1 | site)", "y ~ x + z"),
            {"y": line + size * effects[np.unique(site, return_inverse=True)[1]] + e},
        ),
        "groups, unused numbers": (
            *("groups", "(1 | id)", "y ~ x + z"),
            {"id": (ids := rng.permutation(n) // 4), "y": line + size * effects[ids] + e},
        ),
        "spread": ("spread", "~ s(x)", "y ~ x + z", {"y": line + np.exp(2 * size * (x - 0.5)) * e}),
        "spread by level": (
            *("spread", "level", "y ~ x + C(level)"),
            {"level": level, "y": x + (1 + 2 * size * (level == 1)) * e},
        ),
        "log": ("transform", "log(y)", "y ~ x + z", {"y": np.exp(line / 2 + 0.3 * e)}),
        "outliers": ("outliers", "outlier", "y ~ x + z", {"y": line + e + jumps}),
        "outliers like a curve": (
            *("outliers", "outlier", "y ~ x"),
            {"y": 3 * x + 0.3 * e + (abs(x - 0.8) < 0.08) * rng.uniform(4, 8, n) * size},
        ),
        "tails": ("tails outliers", "outlier", "y ~ x + z", {"y": line + rng.standard_t(2, n)}),
        "code in y": ("code", "-200", "y ~ x + z", {"y": np.where(few, -200, line + e)}),
        "code in x": ("code", "999", "y ~ x + z", {"x": np.where(few, 999, x), "y": line + 0.5 * e}),
        "code in s(x)": ("code", "-200", "y ~ s(x)", {"x": np.where(few, -200, x), "y": wave + 0.3 * e}),
        "far x": ("leverage", f"row {row + 1} ", "y ~ x + z", {"x": typo, "y": line + 0.5 * e}),
        "far x in s(x)": ("leverage", f"row {row + 1} ", "y ~ s(x)", {"x": typo, "y": wave + 0.3 * e}),
        "wrong noise_sd": ("calibration", "noise_sd", "y ~ x + z", {"y": line + e}, {"noise_sd": 0.5}),
        "0/1": ("target", "logistic", "y ~ x + z", {"y": 1.0 * (z + e > 0.5)}),
        "small counts": ("target", "Poisson", "y ~ x + z", {"y": rng.poisson(size * np.exp(z / 2))}),
        "many zeros": ("target", "zeros", "y ~ x + z", {"y": np.maximum(z + e + 1, 0)}),
    }
    common = {"x": x, "z": z, "site": site, "date": np.datetime64("2020-01-01") + step}
    return {name: Planted(*own[:3], common | own[3], *own[4:]) for name, own in tables.items()}


def followed(refit, columns):
    """The fit that a remedy asks for, and its rows."""
    kept = {name: np.delete(values, refit.without) for name, values in columns.items()}
    return bl.fit(refit.formula, kept, noise=refit.noise), kept


def outcome(name, seed):
    """Whether the first finding names the fault, and whether nothing is found once its remedy is followed.

    The second is None where the remedy is another kind of model.
    """
    fault = planted(np.random.default_rng([seed, *name.encode()]), SIZES[seed % len(SIZES)])[name]
    findings = bl.check(bl.fit(fault.formula, fault.columns, **fault.options), fault.columns).findings
    first = findings[0] if findings else None
    named = first is not None and first.kind in fault.kinds.split() and fault.words in first.text
    if fault.kinds == "target":
        return named, None
    return named, bool(first and first.refit and bl.check(*followed(first.refit, fault.columns)).ok)


NAMES = list(planted(np.random.default_rng(0), 100))
