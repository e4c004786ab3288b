"""The summary of a fit, as data and as text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslin.bases.basis import is_pooled
from bayeslin.bases.wandering import wandering_factor
from bayeslin.data.expression import Expression
from bayeslin.fitting.state import State
from bayeslin.posterior.coefficients import Coefficients
from bayeslin.posterior.hyperparameters import MOST_LISTED, distribution_of, values_of
from bayeslin.posterior.notes import notes_of
from bayeslin.priors.scales import SHARED
from bayeslin.text import Paragraph, Printed, TextTable

# A term with more columns than this is summed up in one line; so are all terms past this many lines.
_MOST_COLUMNS, _MOST_LINES = 30, 60


class CoefficientRow(NamedTuple):
    name: str
    mean: float
    sd: float
    low: float
    high: float


class TermRow(NamedTuple):
    name: str
    columns: int
    edf: float
    # The learned prior sd in the data's units, or None if the prior is stated or flat.
    scale: float | None
    prior: str


class HyperparameterRow(NamedTuple):
    name: str
    # The most probable value.
    estimate: float
    low: float
    high: float


@dataclass(frozen=True, repr=False)
class Summary(Printed):
    """Intervals are central and hold 95%. Smooths and pooled groups list no coefficients."""

    model: str
    coefficients: Sequence[CoefficientRow]
    terms: Sequence[TermRow]
    noise_sd: float
    noise: str
    # The share of the modelled target's variance that the function accounts for; NaN if there is none.
    r_squared: float
    log_evidence: float
    edf: float
    n_rows: float
    n_dropped: int
    solver: str
    hyper: str
    hyperparameters: dict[str, float]
    # Those of the noise and of the groups, with intervals. Other scales are among the terms.
    hyperparameter_intervals: Sequence[HyperparameterRow]
    notes: Sequence[str]

    def tables(self) -> dict[str, TextTable]:
        """The coefficients, the terms and the hyperparameters as text, each if it has any rows."""
        coefficients = [[name, *numbers_text(*values)] for name, *values in self.coefficients]
        terms = [
            [name, f"{columns:,}", f"{edf:.2f}", "" if scale is None else f"{scale:.3g}", prior]
            for name, columns, edf, scale, prior in self.terms[:_MOST_LINES]
        ]
        if len(self.terms) > _MOST_LINES:
            terms.append([f"… and {len(self.terms) - _MOST_LINES:,} more", "", "", "", ""])
        spreads = [
            [name, *(f"{value:.4g}" for value in values)] for name, *values in self.hyperparameter_intervals
        ]
        tables = {
            "coefficients": TextTable(["Coefficient", "mean", "sd", "2.5%", "97.5%"], coefficients, (0,)),
            "terms": TextTable(["Term", "columns", "edf", "prior scale", "prior"], terms, (0, 4)),
            "hyperparameters": TextTable(["Hyperparameter", "estimate", "2.5%", "97.5%"], spreads, (0,)),
        }
        return {name: table for name, table in tables.items() if table.rows}

    def facts(self) -> dict[str, str]:
        """What holds for the whole fit, as text by label."""
        dropped = f", {self.n_dropped:,} dropped for missing values" if self.n_dropped else ""
        return {
            "Noise sd": f"{self.noise_sd:.5g} ({self.noise})",
            "R²": "undefined" if math.isnan(self.r_squared) else f"{round(self.r_squared, 4) + 0:.4f}",
            "Log evidence": f"{self.log_evidence:.2f}" + " (maximised)" * (self.hyper == "maximise"),
            "Total edf": f"{self.edf:.2f}",
            "Rows": f"{self.n_rows:,.10g} used{dropped}",
            "Solver": self.solver,
        }

    def paragraphs(self) -> list[Paragraph]:
        facts = [[label, text] for label, text in self.facts().items()]
        return [self.model, *self.tables().values(), TextTable((), facts, (0, 1)), self.notes]


def numbers_text(mean: float, sd: float, low: float, high: float) -> list[str]:
    """Five digits, or as many more as it takes to tell the ends of the interval apart."""
    ratio = abs(mean) / (high - low) if high > low else 0
    digits = min(int(math.log10(ratio)) + 3, 12) if 1e3 < ratio < 1e10 else 5
    return [f"{mean:.{digits}g}", f"{sd:.5g}", f"{low:.{digits}g}", f"{high:.{digits}g}"]


def summarise(state: State, coef: Coefficients) -> Summary:
    setup, basis, census, values = state.setup, state.setup.basis, state.tally.census, values_of(state)
    edfs = np.bincount(state.coordinates.terms, state.factor.edf, len(basis.terms))
    terms, unlisted = [], 0
    shown: list[range] = []
    for i, (name, term, prior) in enumerate(zip(basis.names, basis.terms, setup.priors, strict=True)):
        penalised = any(component.role == "penalised" for component in term.components())
        if prior is not None:
            kind = type(prior).__name__
            scale = values.get(name, values.get("all terms")) if prior.searched else None
        elif term.is_offset:
            kind, scale = "offset", None
        elif wandering_factor(term):
            kind, scale = "random walk", None
        elif penalised:
            kind, scale = "pooled" if is_pooled(term) else "smooth", values.get(name)
        elif term.inputs and (i in setup.shrunk or state.assembly.too_few_rows):
            kind, scale = "shrunk", values.get(SHARED)
        else:
            kind, scale = "flat", None
        terms.append(TermRow(name, term.size, float(edfs[i]), scale, kind))
        if not (term.is_offset or (penalised and (prior is None or term.size > 12))):
            count = max(0, min(term.size, _MOST_COLUMNS, _MOST_LINES - sum(map(len, shown))))
            shown.append(range(basis.size)[basis.public_columns[i]][:count])
            unlisted += term.size - count

    coefficients: list[CoefficientRow] = []
    for span in _runs(shown):
        part = coef[span.start : span.stop]
        columns = (own.tolist() for own in (part.mean, part.sd, *part.interval(0.95)))
        coefficients += map(CoefficientRow, part.names, *columns)

    notes = notes_of(state)
    if unlisted:
        notes.append(f"{unlisted:,} more coefficients are in fit.coef.")
    if any(math.isinf(row.sd) for row in coefficients):
        notes.append("With so few rows the tails are heavy and the sd infinite; the intervals still hold.")
    n_rows, formula = census.n_rows, setup.formula
    return Summary(
        formula or " + ".join(basis.names),
        coefficients,
        terms,
        state.noise_sd,
        "; ".join(filter(None, ["known" if setup.noise_sd else "learned", setup.noise.describe()])),
        r_squared(state),
        state.log_evidence,
        state.edf,
        int(n_rows) if n_rows.is_integer() else n_rows,
        census.n_dropped,
        state.plan.solver,
        setup.hyper,
        values,
        _intervals(state, values),
        notes,
    )


def name_of(expression: str) -> str:
    return Expression.parse(expression).name or expression


def target_name(state: State, modelled: bool = False) -> str:
    """What the target is called; with `modelled`, on the scale on which it is fitted."""
    reading = state.setup.reading
    name = name_of(reading.target) if reading and reading.target else "y"
    return f"log({name})" if modelled and state.setup.noise.is_logged else name


def r_squared(state: State) -> float:
    """1 − RSS/TSS, with the rows' own weights, and with the total measured from the mean."""
    factor, statistics = state.factor, state.row_statistics
    if (plain := state.tally.standard) is None:
        rss = factor.rss - factor.penalty.of(factor.mean)
    else:
        # The factor's residuals are those of the working rows, which the noise has reweighted or mixed.
        rss = plain.shifted(state.coordinates.origin).sum_of_squares(np.append(factor.coefficients, -1))
    total = float(statistics.variances[-1]) * statistics.weight
    return 1 - max(float(rss), 0) / total if total > 0 else math.nan


def _intervals(state: State, values: dict[str, float]) -> list[HyperparameterRow]:
    """For all but the scales of terms that are not groups, whose sizes mean little to a reader."""
    if state.at_rounding_level:
        return []
    basis, coordinates = state.setup.basis, state.coordinates
    pooled = np.array([is_pooled(term) for term in basis.terms])[coordinates.terms]
    of_groups = set(np.unique(coordinates.problem.scale_index[pooled]).tolist())
    others = {own.name for own in coordinates.reported if own.entries[0] not in of_groups} | set(state.chosen)
    names = [name for name in values if name not in others][:MOST_LISTED]
    return [
        HyperparameterRow(name, values[name], *np.ravel(distribution_of(state, name).interval(0.95)).tolist())
        for name in names
    ]


def _runs(spans: Sequence[range]) -> list[range]:
    """The same positions, with neighbouring ranges joined."""
    runs: list[range] = []
    for span in filter(None, spans):
        if runs and runs[-1].stop == span.start:
            runs[-1] = range(runs[-1].start, span.stop)
        else:
            runs.append(span)
    return runs
