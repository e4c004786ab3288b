"""The demo: CO2 at Mauna Loa, with the model that `auto` chooses and its forecast."""

import numpy as np
from matplotlib.figure import Figure

import bayeslin as bl
from bayeslin.cli.console import emit, say
from bayeslin.cli.results import fit_result
from bayeslin.datasets import co2
from bayeslin.display.style import COLOURS
from bayeslin.storage.atomic import replacing, require_writable

PICTURE, REPORT = "bayeslin-demo.png", "bayeslin-demo.html"


def run() -> None:
    for path in (PICTURE, REPORT):
        require_writable(path)
    data = co2()
    fit = bl.auto(data, "co2", quiet=True)

    figure = Figure(figsize=(9, 7), layout="constrained")
    whole, close = figure.subplots(2, height_ratios=[3, 2])
    recent = data["date"] >= np.datetime64("1999-01-01")
    bl.plot(fit, data, ax=whole)
    dates = np.arange("1999", "2006", 7, dtype="M8[D]")
    forecast = fit.predict({"date": dates})
    close.fill_between(dates, *forecast.interval(0.95), color=COLOURS[0], alpha=0.2, linewidth=0)
    close.plot(data["date"][recent], data["co2"][recent], ".", color="#333333", markersize=3)
    close.plot(dates, forecast.mean, color=COLOURS[0], linewidth=1.2)
    whole.set(title="Weekly CO₂ at Mauna Loa", xlabel="", ylabel="CO₂ (ppm)")
    close.set(title="The last three years, and a forecast", xlabel="", ylabel="CO₂ (ppm)")
    close.spines[["top", "right"]].set_visible(False)
    with replacing(PICTURE) as stream:
        figure.savefig(stream, format="png", dpi=160)
    bl.report(fit, data, REPORT)

    emit(fit_result(fit, as_json=False, checks=bl.check(fit, data)))
    say(f"\nWrote the picture {PICTURE} and the report {REPORT} in the current folder.")
