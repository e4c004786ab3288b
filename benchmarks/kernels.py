"""`gp()` and `auto` against scikit-learn's exact Gaussian process, on 2,000 rows of four test functions.

Errors are against the function itself, without its noise, at 4,000 new rows.
"""

import warnings

import numpy as np
from harness import duration, header, row, seconds
from sklearn import datasets
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayeslin as bl

ROWS, NEW = 2000, 4000


def arm(n, random_state):
    """How far the tip of a plane arm of eight equal links is from a point."""
    angles = np.random.default_rng(random_state).uniform(-np.pi / 2, np.pi / 2, (n, 8))
    tip = np.exp(1j * angles.cumsum(axis=1)).mean(axis=1)
    return angles, abs(tip - (0.1 + 0.1j))


# Each with the sd of its noise.
FUNCTIONS = {
    "Friedman 1": (datasets.make_friedman1, 1),
    "Friedman 2": (datasets.make_friedman2, 125),
    "Friedman 3": (datasets.make_friedman3, 0.1),
    "Eight-joint arm": (arm, 0.02),
}


def main():
    warnings.simplefilter("ignore")
    header(
        "Function", "Exact: RMSE", "time", "`gp()`: RMSE ÷ exact", "speed", "`auto`: RMSE ÷ exact", "speed"
    )
    for name, (make, noise) in FUNCTIONS.items():
        x, truth = make(ROWS + NEW, random_state=1)
        y = truth[:ROWS] + noise * np.random.default_rng(2).standard_normal(ROWS)
        train, new = ({f"x{i}": own for i, own in enumerate(part.T)} for part in (x[:ROWS], x[ROWS:]))
        kernel = kernels.ConstantKernel() * kernels.Matern(
            np.full(x.shape[1], 3.0), nu=2.5
        ) + kernels.WhiteKernel(0.1)
        exact = make_pipeline(StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True))
        theirs, _ = seconds(lambda: exact.fit(x[:ROWS], y), most=1, warm=False)
        least = np.sqrt(np.mean((exact.predict(x[ROWS:]) - truth[ROWS:]) ** 2))
        cells = []
        for work in (
            lambda: bl.fit(f"y ~ gp({', '.join(train)})", {**train, "y": y}),
            lambda: bl.auto({**train, "y": y}, "y", quiet=True),
        ):
            ours, fit = seconds(work, most=1, warm=False)
            error = np.sqrt(np.mean((fit.predict_mean(new) - truth[ROWS:]) ** 2))
            cells += [f"{error / least:.3f}", f"{theirs / ours:.0f}×"]
        row(name, f"{least:.3g}", duration(theirs), *cells)


if __name__ == "__main__":
    main()
