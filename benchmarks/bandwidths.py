"""How far the evidence at a learned bandwidth falls short of the best on a fine grid.

Run `python benchmarks/bandwidths.py [problems] [first seed]`. It fails if any is short by 0.1 nat.
"""

import sys

import numpy as np

import bayeslin as bl

TOLERANCE = 0.1
OPTIONS = {
    "default": {},
    "maximise": {"hyper": "maximise"},
    "textbook": {"hyper": "maximise", "prior": bl.Normal()},
}


def problem(seed):
    """Rows on [0, 1] and a number of centres. A trend with a ripple can be read in two ways."""
    rng = np.random.default_rng(seed)
    n_rows, n_centres = rng.choice([15, 30, 60, 150, 500]), int(rng.choice([10, 20, 50, 100]))
    x = rng.uniform(size=n_rows) if seed % 3 else np.linspace(0, 1, n_rows)
    slow, fast = (np.sin(rng.uniform(*band) * x + rng.uniform(0, 6)) for band in ((1, 8), (20, 80)))
    noise = 10 ** rng.uniform(-2, -0.2)
    curves = [
        slow,
        slow + noise * rng.uniform(0.5, 2.5) * fast,
        3 * x + rng.uniform(0.1, 1) * fast,
        np.exp(-(((x - rng.uniform()) / rng.uniform(0.02, 0.3)) ** 2)) + (x > 0.7),
        x + noise * rng.uniform(0.5, 2.5) * fast,
    ]
    return x, curves[seed % 5] + noise * rng.normal(size=n_rows), n_centres


def shortfall(seed, options, n_points=200):
    """How many nats the search missed, and how many distinct peaks the evidence has."""
    x, y, n = problem(seed)

    def fit(bandwidth):
        return bl.Model(bl.RBF(n, span=(0, 1), bandwidth=bandwidth), **options).fit(x, y)

    grid = np.array([fit(h).log_evidence for h in np.geomspace(0.2 / n, 20, n_points)])
    # A learned bandwidth is paid for in the evidence, so it is given back as a fixed one.
    found = fit(fit(None).hyperparameters["bandwidth"]).log_evidence
    return grid.max() - found, count_peaks(grid)


def count_peaks(heights, depth=0.5):
    """Those that stand this far above the valleys between them."""
    count, rising, extreme = 0, True, -np.inf
    for height in heights:
        if (height > extreme) == rising:
            extreme = height
        elif abs(height - extreme) > depth:
            count, rising, extreme = count + rising, not rising, height
    return count + rising


def main(n_problems=100, first=0):
    misses = 0
    for name, options in OPTIONS.items():
        gaps, peaks = np.array([shortfall(seed, options) for seed in range(first, first + n_problems)]).T
        misses += (gaps > TOLERANCE).sum()
        print(
            f"{name}: {(gaps <= TOLERANCE).sum()} of {n_problems} within {TOLERANCE} nat, "
            f"worst {gaps.max():.3f}; {(peaks > 1).sum()} have several peaks"
        )
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
