"""How often a 95% simultaneous band holds the whole true curve: python benchmarks/bands.py [runs]"""

import sys

import numpy as np
from harness import header, row

import bayeslin as bl

# The formula, the true curve on (0, 1), and the number of rows. The noise has sd 0.3.
DESIGNS = {
    "line": ("y ~ x", lambda x: 2 * x, 20),
    "line, as a smooth": ("y ~ s(x)", lambda x: 2 * x, 100),
    "sine, few rows": ("y ~ s(x)", lambda x: np.sin(2 * np.pi * x), 30),
    "sine": ("y ~ s(x)", lambda x: np.sin(2 * np.pi * x), 200),
    "bump": ("y ~ s(x)", lambda x: 2 * np.exp(-(((x - 0.5) / 0.1) ** 2)), 200),
}


def covered(formula, curve, n_rows, seed):
    """Whether the pointwise intervals hold the curve at all of 100 points, and whether the band does."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n_rows)
    fit, grid = (
        bl.fit(formula, {"x": x, "y": curve(x) + 0.3 * rng.normal(size=n_rows)}),
        np.linspace(0, 1, 100),
    )
    function, truth = fit.predict({"x": grid}, noise=False), curve(grid)
    bands = function.interval(0.95), function.interval(0.95, simultaneous=True)
    return [((low <= truth) & (truth <= high)).all() for low, high in bands]


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    header("Curve", "Rows", "Pointwise", "Simultaneous")
    for name, design in DESIGNS.items():
        shares = np.mean([covered(*design, seed) for seed in range(runs)], axis=0)
        row(name, design[2], *(f"{share:.1%}" for share in shares))
