"""One HTML file, with nothing to fetch, that tells a colleague what a fit found."""

import base64
import io
import os
import warnings
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bayeslin import __version__
from bayeslin.api.effects import centres
from bayeslin.api.model import Posterior
from bayeslin.api.summary import Summary, target_name
from bayeslin.checks.findings import Checks, check
from bayeslin.checks.literal import Unwritable, literal
from bayeslin.display import style, wording
from bayeslin.display.answers import answers, evidence
from bayeslin.display.curves import draw_fit
from bayeslin.display.diagnostics import DIAGNOSTICS
from bayeslin.display.effects import MOST_PANELS, draw_panel, panel_height
from bayeslin.display.panels import largest, panels_of
from bayeslin.display.reproduction import file_of, recipe
from bayeslin.display.sample import Sample
from bayeslin.errors import InputError
from bayeslin.fitting.setup import Setup
from bayeslin.storage.atomic import PathName, checked_path, replacing
from bayeslin.text import TextTable, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_FINDINGS = 6
# How many entries of the design may be averaged: about a second's worth.
_MOST_AVERAGED = 2**20
# Figures' widths in inches, such that their text comes out at one size: for the page, a half and a third.
_WIDE, _NARROW, _SMALL = 8.6, 4.3, 3.2
_DEFAULT_PRIORS = {
    "flat": "Flat: any value is as likely as any other.",
    "smooth": "A curve whose smoothness is learned from the data.",
    "random walk": "It wanders through time, by amounts that are learned from the data.",
    "pooled": "Groups vary about their population, by an amount that is learned from the data.",
    "offset": "Its coefficient is fixed at 1.",
    "shrunk": "Centred on no effect, with a learned scale that all plain effects share.",
}
_HYPER = {
    "auto": "Every interval includes the doubt about the learned scales.",
    "laplace": "Learned scales are set to their most probable values, and the log evidence pays for them.",
    "maximise": "Learned scales are set to maximise the evidence, which does not pay for them.",
    "integrate": "The results are averaged over all plausible values of the learned scales.",
}


Size = tuple[float, float]


class Picture(NamedTuple):
    """Images as data URIs: `narrow` is for a phone, if `source` would be too small to read there."""

    source: str
    narrow: str | None
    description: str


def report(
    fit: Posterior, data: Any, path: PathName, y: Any = None, *, weights: Any = None, counts: Any = None
) -> Path:
    """Write the finding, the effects, the checks, the priors and the code for a fit to `path`.

    Args:
        fit: The fit.
        data: The fitted rows: a table, or x for a model of arrays.
        path: The HTML file to write.
        y: The target, for a model of arrays. It may also come before `path`.
        weights, counts: As they were given to the fit, if they were arrays.

    >>> bl.report(bl.fit("y ~ s(x) + z", data), data, "fit.html")
    """
    if isinstance(y, str | os.PathLike) and not isinstance(path, str | os.PathLike):
        path, y = y, path
    name, file = checked_path(path), file_of(data)
    if file is not None and os.path.exists(name) and any(os.path.samefile(name, own) for own in file.paths):
        raise InputError(
            f"{name!r} is the data itself, which the report would overwrite. Choose another name."
        )
    # One File, so that a pipe is read only once.
    page = _page(fit, data if file is None else file, y, weights, counts)
    with replacing(name) as stream:
        stream.write(page.encode())
    return Path(name)


def _page(fit: Posterior, data: Any, y: Any, weights: Any, counts: Any) -> str:
    from jinja2 import Environment, StrictUndefined

    sample = Sample.of(fit, data, y, weights, counts, _MOST_AVERAGED)
    summary, setup = fit.summary(), fit.state.setup
    every = panels_of(sample, centres(fit.state))
    panels = largest(every, MOST_PANELS)
    ranked = sorted(panels, key=lambda panel: -panel.size)
    terms, note = evidence(fit, data, y, weights, counts)
    try:
        checks, unchecked = check(fit, data, y, weights=weights, counts=counts), ""
    except InputError as error:
        checks, unchecked = Checks([]), str(error)
    # With a single variable, the picture of the fit is that of its one effect.
    repeated = len(every) == 1 and len(sample.predictors) == 1 and not every[0].period
    advice, code = recipe(fit.state, data, y, weights, counts)
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["text"] = printable
    return environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8")).render(
        target=target_name(fit.state),
        model=style.shown(summary.model, 600),
        summary=summary,
        overview=wording.overview(sample),
        findings=wording.findings(ranked[:_MOST_FINDINGS]),
        answers=list(answers(sample, panels)),
        evidence=terms,
        evidence_note=note,
        several=len(every) > 1,
        main=_picture(partial(draw_fit, sample), (_WIDE, 4.4), (_NARROW, 3.8)),
        effects=[
            _picture(partial(draw_panel, p), (_NARROW, panel_height(p))) for p in panels if not repeated
        ],
        n_effects=len(every),
        problems=[finding.text for finding in checks.findings],
        check_notes=checks.notes,
        unchecked=unchecked,
        diagnostics=[_picture(partial(draw, sample), (_SMALL, 2.9), (_NARROW, 3.0)) for draw in DIAGNOSTICS],
        sampled=sample.label if sample.block.n_rows < sample.total else None,
        averaged=f"{sample.averaged.n_rows:,}" if sample.averaged.n_rows < sample.total else None,
        priors=_priors(setup, summary),
        noise_prior=_noise_prior(setup),
        hyper=_HYPER[setup.hyper] if set(summary.hyperparameters) - {"noise_sd"} else "",
        advice=advice,
        code=code,
        version=__version__,
    )


def _picture(draw: Callable[["Axes"], str], size: Size, on_phone: Size | None = None) -> Picture:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    description = draw(style.axes(figure.add_subplot()))

    def encoded(size: Size) -> str:
        figure.set_size_inches(size)
        image = io.BytesIO()
        # Text is left to the browser, which has fonts for every script.
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": "bayeslin"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            figure.savefig(image, format="svg", dpi=180, metadata={"Date": None})
        return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()

    return Picture(encoded(size), on_phone and encoded(on_phone), description)


def _priors(setup: Setup, summary: Summary) -> TextTable:
    terms = summary.tables()["terms"]
    rows = [list(row) for row in terms.rows]
    for row, prior in zip(rows, setup.priors, strict=False):
        try:
            stated = prior is not None and bool(row[-1])
            row[-1] = style.shown(literal(prior), 200) if stated else _DEFAULT_PRIORS.get(row[-1], "")
        except Unwritable:
            row[-1] += ", as stated"
    return terms._replace(rows=rows)


def _noise_prior(setup: Setup) -> str:
    if setup.noise_sd is not None:
        return f"The noise sd was given as {setup.noise_sd:g}."
    if setup.noise_prior is not None:
        return "The noise variance has an inverse-gamma prior, with shape {:g} and scale {:g}.".format(
            *setup.noise_prior
        )
    return "The noise level is learned, with no order of magnitude preferred."
