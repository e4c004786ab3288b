"""Held-out scores on the reference suite, for each table's own formula and for `auto`, against mgcv's.

    BAYESLIN_REFERENCE_DATA=folder python benchmarks/accuracy.py [table ...]

The folder holds suite/suite.json and the tables. Row i is in fold i mod 5, and scores are pooled over folds.
"""

import json
import os
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import bayeslin as bl
from bayeslin.text import format_table

FOLDS = 5


class Scores(NamedTuple):
    rows: int
    # Mean log density less mgcv's, and RMSE over mgcv's.
    gain: float
    rmse_ratio: float
    coverage: float


def cross_validate(fitter: Callable, data: pd.DataFrame, target: str, mgcv: dict) -> Scores:
    y, folds = data[target].to_numpy(float), np.arange(len(data)) % FOLDS
    errors, densities, covered = np.empty((3, len(data)))
    for fold in range(FOLDS):
        test = folds == fold
        prediction = fitter(data[~test]).predict(data[test])
        low, high = prediction.interval(0.95)
        errors[test], densities[test] = y[test] - prediction.mean, prediction.logpdf(y[test])
        covered[test] = (low <= y[test]) & (y[test] <= high)
    rmse = np.sqrt(np.mean(errors**2))
    return Scores(len(data), densities.mean() - mgcv["mean_log_density"], rmse / mgcv["rmse"], covered.mean())


def overall(scores: list[Scores]) -> Scores:
    """The mean gain, the geometric mean of the RMSE ratios, and coverage pooled over rows."""
    rows, gains, ratios, coverages = np.array(scores).T
    return Scores(int(rows.sum()), gains.mean(), np.exp(np.log(ratios).mean()), coverages @ rows / rows.sum())


def main() -> None:
    if "BAYESLIN_REFERENCE_DATA" not in os.environ:
        sys.exit("Set BAYESLIN_REFERENCE_DATA to the folder that holds suite/suite.json.")
    folder = Path(os.environ["BAYESLIN_REFERENCE_DATA"]) / "suite"
    results, times = {}, {}
    for table in json.loads((folder / "suite.json").read_text(encoding="utf-8"))["datasets"]:
        name, formula = table["name"], table["formula"]
        if name in (sys.argv[1:] or [name]):
            data, target = pd.read_csv(folder / f"{name}.csv"), formula.partition("~")[0].strip()
            fitters = partial(bl.fit, formula), partial(bl.auto, target=target, quiet=True)
            results[name] = [cross_validate(fitter, data, target, table["mgcv"]) for fitter in fitters]
            times[name] = min(timeit.repeat(partial(fitters[1], data), number=1, repeat=2))
    if not results:
        sys.exit(f"The suite has none of the tables {', '.join(sys.argv[1:])}.")
    results["all"] = [overall(list(scores)) for scores in zip(*results.values(), strict=True)]

    def cells(scores: Scores) -> list[str]:
        return [f"{scores.gain:+.3f}", f"{scores.rmse_ratio:.3f}", f"{scores.coverage:.1%}"]

    header = ["table", "rows", "formula: gain", "RMSE", "covered", "auto: gain", "RMSE", "covered"]
    print(format_table(header, [[k, f"{a.rows:,}", *cells(a), *cells(b)] for k, (a, b) in results.items()]))
    print(
        "Seconds for auto on all the rows:", ", ".join(f"{name} {time:.2f}" for name, time in times.items())
    )


if __name__ == "__main__":
    main()
