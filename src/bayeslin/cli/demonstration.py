"""The demo: CO2 at Mauna Loa, as a trend, a yearly cycle that grows, and correlated noise."""

import numpy as np
from matplotlib.figure import Figure

import bayeslin as bl
from bayeslin.cli.console import emit, say
from bayeslin.cli.results import fit_result
from bayeslin.datasets import co2
from bayeslin.storage.atomic import replacing, require_writable

FORMULA = "co2 ~ s(date, k=60) + season(date, '1y', n=4) + date:season(date, '1y', n=4)"
NOISE = "ar1(date)"
PICTURE, REPORT = "bayeslin-demo.png", "bayeslin-demo.html"


def run() -> None:
    for path in (PICTURE, REPORT):
        require_writable(path)
    data = co2()
    fit = bl.fit(FORMULA, data, noise=NOISE)

    figure = Figure(figsize=(9, 7), layout="constrained")
    whole, close = figure.subplots(2, height_ratios=[3, 2])
    recent = data["date"] >= np.datetime64("1999-01-01")
    bl.plot(fit, data, ax=whole)
    bl.plot(fit, {name: column[recent] for name, column in data.items()}, ax=close)
    whole.set(title="Weekly CO₂ at Mauna Loa", xlabel="", ylabel="CO₂ (ppm)")
    close.set(title="The last three years", xlabel="", ylabel="CO₂ (ppm)")
    close.legend([], frameon=False)
    with replacing(PICTURE) as stream:
        figure.savefig(stream, format="png", dpi=160)
    bl.report(fit, data, REPORT)

    emit(fit_result(fit, as_json=False, checks=bl.check(fit, data)))
    say(f"\nWrote the picture {PICTURE} and the report {REPORT} in the current folder.")
