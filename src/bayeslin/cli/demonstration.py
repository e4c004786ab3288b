"""The demo: a trend, a yearly cycle and correlated noise for CO2 at Mauna Loa."""

import bayeslin as bl
from bayeslin.cli.console import emit, say
from bayeslin.cli.results import fit_result
from bayeslin.datasets import co2
from bayeslin.storage.atomic import replacing, require_writable

FORMULA, NOISE = "co2 ~ s(date) + season(date, '1y')", "ar1(date)"
PICTURE, REPORT = "bayeslin-demo.png", "bayeslin-demo.html"


def run() -> None:
    from matplotlib.figure import Figure

    for path in (PICTURE, REPORT):
        require_writable(path)
    data = co2()
    fit = bl.fit(FORMULA, data, noise=NOISE)
    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.add_subplot()
    bl.plot(fit, data, ax=axes)
    axes.set(title="Weekly CO₂ at Mauna Loa", xlabel="", ylabel="CO₂ (ppm)")
    with replacing(PICTURE) as stream:
        figure.savefig(stream, format="png", dpi=160)
    bl.report(fit, data, REPORT)
    emit(fit_result(fit, as_json=False, checks=bl.check(fit, data)))
    say(f"\nWrote the picture {PICTURE} and the report {REPORT} in the current folder.")
