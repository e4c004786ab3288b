"""Well-specified models of many shapes."""

import numpy as np

import bayeslin as bl

SIZES = (8, 15, 30, 60, 150, 500, 1500, 5000)


def ar1_noise(rng, times, correlation):
    covariance = correlation ** np.diff(times)
    noise = rng.normal(size=len(times))
    for i, link in enumerate(covariance, 1):
        noise[i] = link * noise[i - 1] + np.sqrt(1 - link**2) * noise[i]
    return noise


def shapes(rng, n):
    """By name: a formula, its rows, and the options of the fit."""
    x, z, e = rng.uniform(0, 1, n), rng.normal(size=n), rng.normal(size=n)
    g, pairs, tied = rng.integers(0, max(2, n // 12), n), np.arange(n) // 2, rng.integers(0, 5, n) * 1.0
    w, c, skewed = rng.lognormal(0, 1, n), rng.integers(1, 6, n), rng.lognormal(0, 1, n)
    t = np.sort(rng.choice(n + n // 4, n, replace=False))
    date, effects = np.datetime64("2020-01-01") + t, rng.normal(size=n)
    many = {f"x{j}": rng.normal(size=n) + z for j in range(min(n // 2, 30))}
    sine = np.sin(2 * np.pi * x)
    cells, tallies = np.unique([tied, np.round(2 * (tied + e)) / 2], axis=1, return_counts=True)
    return {
        "line": ("y ~ x", {"x": x, "y": 1 + 2 * x + 0.3 * e}, {}),
        "flat": ("y ~ x + z", {"x": x, "z": z, "y": 9 + x - z + e}, {"prior": bl.Flat()}),
        "known": ("y ~ x", {"x": x, "y": x + 0.3 * e}, {"prior": bl.Normal(sd=10), "noise_sd": 0.3}),
        "skewed": ("y ~ x", {"x": skewed, "y": 5 + skewed + e}, {}),
        "cubic": ("y ~ poly(x, 3)", {"x": x, "y": 8 * (x - 0.4) ** 3 + 0.1 * e}, {}),
        "smooth": ("y ~ s(x)", {"x": x, "y": sine + 0.2 * e}, {}),
        "smooths": ("y ~ s(x) + s(z)", {"x": x, "z": z, "y": sine + z**2 / 2 + 0.5 * e}, {}),
        "groups": ("y ~ x + (1 | g)", {"x": x, "g": g, "y": x + effects[g] + 0.5 * e}, {}),
        "pairs": ("y ~ x + (1 | g)", {"x": x, "g": pairs, "y": x + 2 * effects[pairs] + 0.5 * e}, {}),
        "levels": ("y ~ C(g) * x", {"x": x, "g": g % 3, "y": x * (g % 3) + 0.5 * e}, {}),
        "many": ("y ~ .", {**many, "y": sum(v * rng.normal() for v in many.values()) + e}, {}),
        "tied": ("y ~ x", {"x": tied[np.argsort(e)], "y": tied[np.argsort(e)] + np.sort(e)}, {}),
        "weights": ("y ~ x", {"x": x, "w": w, "y": x + e / np.sqrt(w)}, {"weights": "w"}),
        "copies": ("y ~ x", {"x": x, "c": c, "y": x + e}, {"counts": "c"}),
        "tallies": ("y ~ x", {"x": cells[0], "c": tallies, "y": cells[1]}, {"counts": "c"}),
        "dated": ("y ~ x", {"x": x, "date": date, "y": x + e}, {}),
        "log": ("log(y) ~ x", {"x": x, "y": np.exp(2 * x + 0.5 * e)}, {}),
        "ar1": ("y ~ x + t", {"x": x, "t": t, "y": x + t / n + ar1_noise(rng, t, 0.7)}, {"noise": "ar1(t)"}),
        "varying": ("y ~ s(x)", {"x": x, "y": sine + 0.1 * np.exp(2 * x) * e}, {"noise": "~ s(x)"}),
        "idle groups": ("y ~ x", {"x": x, "g": g, "pair": pairs, "k": tied, "y": x + e}, {}),
        "panel": (
            "y ~ t + (1 | g)",
            {"t": np.arange(n) % 4, "g": np.arange(n) // 4, "y": effects[np.arange(n) // 4] + e},
            {},
        ),
        "skewed smooth": ("y ~ s(x)", {"x": skewed, "y": np.log1p(skewed) + 0.2 * e}, {}),
        "rounded": ("y ~ x", {"x": np.round(10 * x), "y": np.round(20 + np.round(10 * x) + 3 * e)}, {}),
        "t": ("y ~ x", {"x": x, "y": x + rng.standard_t(3, n)}, {"noise": "t"}),
        "held out": ("y ~ s(x)", {"x": x, "y": sine + 0.2 * e}, {}),
    }


def alarms(seeds, sizes=SIZES):
    """The shape, the size and the kinds of finding of each simulation."""
    for seed in seeds:
        n = sizes[seed % len(sizes)]
        for i, name in enumerate(shapes(np.random.default_rng(0), 8)):
            rng = np.random.default_rng([seed, i])
            formula, data, options = shapes(rng, n)[name]
            fit = bl.fit(formula, data, **options)
            data = shapes(rng, n)[name][1] if name == "held out" else data
            yield name, n, [finding.kind for finding in bl.check(fit, data).findings]
