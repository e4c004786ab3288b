"""Noise whose spread depends on the inputs.

The log variance η(x) is a second regression. It is found by turns with the mean: squared residuals
are nearly gamma with mean exp η, and one scoring step for them is a Gaussian fit to working rows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis
from bayeslin.bases.intercept import Intercept
from bayeslin.bases.sum import Sum
from bayeslin.checking import settle
from bayeslin.data.block import Block, Input
from bayeslin.data.source import HeldSource, MappedSource, Source
from bayeslin.errors import InputError
from bayeslin.fitting import conditioning
from bayeslin.fitting.noise import VARIANCE, Noise, NoiseModel, Query
from bayeslin.fitting.passes import survey_of
from bayeslin.fitting.plan import choose_solver
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State
from bayeslin.posterior.errors import errors_of, fitted_values
from bayeslin.posterior.functions import function_at, moments_of
from bayeslin.priors.stated import Shrink

# The turns end when η moves by less than this, in root mean square.
_SETTLED = 0.04
# For Gaussian noise, the variance of a score from residuals' squares, their sizes and their logarithms.
_GAUSSIAN, _ABSOLUTE_GAUSSIAN, _LOG_GAUSSIAN = 2.0, 2 * math.pi - 4, math.pi**2 / 2
_QUIETEST_ROWS = 10
# Beyond three sds, a squared residual counts only by its logarithm.
_OUTLYING = 9.0
# How far η may lie from its mean, how far above its greatest fitted value, and what its doubt may add.
_WIDEST, _HEADROOM, _MOST_DOUBT = 14.0, 1.0, 1.0
# Doubt about η thickens a prediction's tails, but to no fewer than five degrees of freedom.
_MOST_TAIL_DOUBT = 0.4


@dataclass(frozen=True, eq=False)
class Varying(NoiseModel):
    """Noise with variance σ²·exp η(x), where η averages zero over the rows, so σ is the typical noise.

    Args:
        basis: The terms of η. They get an intercept, and the priors of `Shrink`.
        formula: Their text, if a formula gave them.

    >>> fit = bl.Model(bl.Spline(), noise=bl.Varying(bl.Spline())).fit(x, y)
    """

    basis: Basis
    formula: str | None = None
    # The posterior of η, up to the constant `centre`, and the range to which it is kept.
    fitted: State | None = field(default=None, kw_only=True, repr=False)
    centre: float = field(default=0.0, kw_only=True, repr=False)
    limits: tuple[float, float] = field(default=(-math.inf, math.inf), kw_only=True, repr=False)
    # Whether the turns are still going on.
    learning: bool = field(default=False, kw_only=True, repr=False, compare=False)
    # Under correlated noise: the highest log evidence of the turns so far, and the part that had it.
    best: tuple[float, Any] = field(default=(-math.inf, None), kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.basis, Basis):
            raise InputError(
                f"Varying needs a basis such as bl.Spline(), not {self.basis!r}. "
                "For a formula, use bl.fit(..., noise='~ s(x)')."
            )
        terms = Sum.of(self.basis)
        if all(term.inputs for term in terms.terms):
            terms = Sum((Intercept(), *terms.terms), ("Intercept", *terms.names))
        settle(self, basis=terms)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.basis.inputs

    def describe(self) -> str:
        text = self.formula or f"~ {' + '.join(Sum.of(self.basis).names)}"
        if self.fitted is None:
            return f"log variance {text}"
        low, high = (math.exp((limit - self.centre) / 2) for limit in self.limits)
        return f"log variance {text}, kept from {low:.2g} to {high:.2g} times this sd"

    @property
    def text(self) -> str | None:
        return self.formula

    @staticmethod
    def inputs_of(noise: Noise) -> tuple[Input, ...]:
        """What a noise's variance follows."""
        return present.inputs if (present := noise.part(VARIANCE)) else ()

    def added_to(self, noise: Noise) -> "Varying":
        """These terms, after any that an unfitted noise has in its log variance already."""
        present = noise.part(VARIANCE)
        if not isinstance(present, Varying):
            return self
        formula = present.formula and self.formula and f"{present.formula} +{self.formula.lstrip('~')}"
        return Varying(Sum.of(present.basis, *(t for t in Sum.of(self.basis).terms if t.inputs)), formula)

    def _log_variance(self, block: Block) -> tuple[Array, Array]:
        """The log of each row's expected variance over σ² (η's mode plus its variance), and that variance."""
        if self.fitted is None or not block.n_rows:
            return np.zeros(block.n_rows), np.zeros(block.n_rows)
        means, variances = _eta(self.fitted, block)
        return np.clip(means + variances, *self.limits) - self.centre, variances

    def reweighted(self, block: Block) -> Block:
        precision = np.exp(-self._log_variance(block)[0])
        return replace(block, weights=precision if block.weights is None else precision * block.weights)

    def observed(self, fit: State, block: Block, query: Query) -> Query:
        log_variance, doubt = self._log_variance(block)
        doubt = np.minimum(doubt, _MOST_TAIL_DOUBT) * (fit.setup.hyper in ("auto", "integrate"))
        # A t with 2/doubt degrees of freedom has this variance when its scale is smaller by 1 − doubt.
        variance = query.noise_variance * np.exp(log_variance) * (1 - doubt)
        return query._replace(noise_variance=variance, noise_doubt=query.noise_doubt + doubt)

    @property
    def doubt(self) -> float:
        """η's mean variance over the rows, less that of its level, which σ's own doubt covers."""
        if self.fitted is None:
            return 0.0
        weight = self.fitted.tally.statistics(self.fitted.setup).weight
        return min(self.fitted.noise_sd**2 * max(self.fitted.edf - 1, 0) / weight, _MOST_TAIL_DOUBT / 2)

    @property
    def log_occam(self) -> float:
        """The log evidence of η's working model, less that of a constant for the same residuals."""
        if self.fitted is None or not self.learning:
            return 0.0
        state, factor = self.fitted, self.fitted.factor
        misfit = factor.rss - float(factor.slopes[1].sum())
        constant = state.objective.level.value(misfit, 2 * math.log(state.noise_sd))
        weight = state.tally.statistics(state.setup).weight
        return float(
            state.log_evidence - constant - (state.tally.census.log_precisions - math.log(weight)) / 2
        )

    def placed(self, source: Source) -> Sequence[tuple[Self, float]]:
        """An η that has been learned already is kept, so that shards can share it."""
        if self.fitted is not None:
            return [(replace(self, learning=False), 1.0)]
        basis, first = Sum.of(self.basis), next(source.blocks(1))
        if None in first.numbers:
            basis = basis.each(lambda term: term.sized(first.numbers[None][:1]))
        survey = survey_of(basis, source)
        return [(replace(self, basis=basis.each(lambda term: term.cover(survey)), learning=True), 1.0)]

    @property
    def needs_turns(self) -> bool:
        return self.learning

    def unfitted(self, fit: State) -> Self:
        return type(self)(self.basis, self.formula)

    def finished(self) -> Self:
        return replace(self, learning=False, best=(-math.inf, None))

    def refined(self, fit: State, sample: Block, source: Source) -> tuple[Self, bool]:
        """One scoring step."""
        if not self.learning:
            return self, True
        best = self.best
        if self.fitted is not None and fit.setup.noise.is_correlated:
            # An innovation stands in for its row's residual. Where η changes much between strongly correlated
            # neighbours, that can lead downhill, so the turns end when the evidence falls.
            if (score := fit.log_score + self.log_occam) < best[0] - 2:
                return best[1], True
            best = (score, self) if score > best[0] else best
        own = _residuals(fit, sample)
        if self.fitted is None and fit.setup.noise.is_correlated:
            own = own._replace(ratios=_marginal_ratios(fit, sample))
        scoring = _Scoring.of(own, sample.counts, first=self.fitted is None)
        if alone := isinstance(source, HeldSource) and source.block is sample:
            rows: Source = HeldSource(scoring.rows(sample, own))
        else:
            rows = MappedSource(source, partial(_scored, fit, scoring))
        sd = math.sqrt(scoring.dispersion)
        if self.fitted is None:
            setup = Setup(Sum.of(self.basis), Shrink(), sd, "laplace")
            fitted = conditioning.fit(
                replace(setup, solver=choose_solver(setup, source.n_rows, hold_rows=False)), rows
            )
        else:
            start = None if alone else self.fitted.point_by_name
            fitted = conditioning.condition(
                replace(self.fitted.setup, noise_sd=sd), rows, start=start, climb=not alone
            )
        low, high, total, count = source.reduce(
            fitted.plan.prediction_rows, partial(_extent, fitted), _joined, True
        )
        centre, high, values = total / count, high + _HEADROOM, np.add(*_eta(fitted, sample))
        if alone:
            # Terms add up in the corners of the data, but no variance should exceed every squared residual.
            high = min(high, max(centre, float((own.eta + np.log(own.ratios / scoring.level)).max())))
            low = _floor(values, sample.counts)
        if rounding := _rounding(fit, sample):
            low = max(low, min(centre, math.log(rounding / scoring.level)))
        limits = min(max(low, centre - _WIDEST), high), min(high, centre + _WIDEST)
        change = np.clip(values, *limits) - centre - own.log_variance
        settled = self.fitted is not None and np.average(change**2, weights=sample.counts) < _SETTLED**2
        return replace(self, fitted=fitted, centre=centre, limits=limits, best=best), bool(settled)


def _floor(values: Array, counts: Array | None) -> float:
    """The least log variance that several rows share. Too small a variance costs far more than too large."""
    order = np.argsort(values)
    rows = np.cumsum(np.ones(len(values)) if counts is None else counts[order])
    return float(values[order[np.searchsorted(rows, min(_QUIETEST_ROWS, rows[-1] / 10))]])


def _rounding(mean: State, block: Block) -> float:
    """For a target on a coarse grid, such as a rating, the variance of rounding to it, over σ²."""
    values = np.unique(mean.setup.noise.modelled(block))
    if not 2 <= len(values) <= mean.tally.census.n_rows / 4:
        return 0.0
    weight = 1.0 if block.weights is None else np.average(block.weights, weights=block.counts)
    return float(weight * (np.diff(values).min() / mean.noise_sd) ** 2 / 12)


def _eta(fitted: State, block: Block) -> tuple[Array, Array]:
    """η's mode at these rows, and its variance v. An inverse gamma's mean is about eᵛ times that."""
    parts = [
        moments_of(fitted, fitted.at_mode, function_at(fitted, rows))
        for rows in block.split(fitted.plan.prediction_rows)
    ]
    means, variances = map(np.concatenate, zip(*parts, strict=True))
    return means, np.minimum(variances * fitted.noise_sd**2, _MOST_DOUBT)


_Extent = tuple[float, float, float, float]


def _extent(fitted: State, blocks: Iterator[Block]) -> _Extent:
    """The least, the greatest and the total of the log variances, and the number of rows."""
    found = math.inf, -math.inf, 0.0, 0.0
    for block in blocks:
        if block.n_rows:
            counts = block.each_count
            values = np.add(*_eta(fitted, block))
            found = _joined(found, (values.min(), values.max(), float(values @ counts), counts.sum()))
    return found


def _joined(a: _Extent, b: _Extent) -> _Extent:
    return float(min(a[0], b[0])), float(max(a[1], b[1])), float(a[2] + b[2]), float(a[3] + b[3])


class _SquaredResiduals(NamedTuple):
    # η's mode, each squared residual over what that makes of it, and one less the leverage.
    eta: Array
    ratios: Array
    freedom: Array
    # The log variance that the fit gave each row.
    log_variance: Array
    # By how much a scoring step must be lengthened, as heavy tails leave less information: (ν + 3)/ν.
    gain: float


def _residuals(mean: State, block: Block) -> _SquaredResiduals:
    part, errors = mean.setup.noise.part(VARIANCE), errors_of(mean, mean.at_mode, block)
    log_variance, variances = (
        part._log_variance(block) if isinstance(part, Varying) else np.zeros((2, block.n_rows))
    )
    squares, freedom = errors.studentised()
    ratios, tails = squares * np.exp(variances) / mean.noise_sd**2, mean.setup.noise.tail_doubt / 2
    # Under Student-t noise, the score for a log variance is that of a square times the row's weight.
    ratios *= (1 + tails) / (1 + tails * ratios)
    # Rounding errors say nothing about the noise.
    ratios = np.ones(block.n_rows) if mean.at_rounding_level else ratios + 1e-12
    return _SquaredResiduals(log_variance - variances, ratios, freedom, log_variance, 1 + 3 * tails)


def _marginal_ratios(mean: State, block: Block) -> Array:
    """The squared residuals over σ², taken one by one. They show η's outline, whatever the correlation."""
    squares = (mean.setup.noise.modelled(block) - fitted_values(mean, block)) ** 2 / mean.noise_sd**2
    return np.asarray(squares * (1 if block.weights is None else block.weights) + 1e-12)


class _Scoring(NamedTuple):
    """Turns residuals into rows whose Gaussian fit, with variance `dispersion`, is the next η."""

    level: float
    dispersion: float
    # The first step fits logarithms, which is less efficient but cannot overshoot.
    first: bool

    @staticmethod
    def of(residuals: _SquaredResiduals, counts: Array | None, first: bool) -> "_Scoring":
        weights = residuals.freedom * (1 if counts is None else counts)
        level = float(np.average(residuals.ratios, weights=weights))
        for _ in range(20):
            level *= float(np.average(_tempered(residuals.ratios / level), weights=weights))
        if first:
            return _Scoring(level, _LOG_GAUSSIAN, first)
        scatter = float(np.average((_tempered(residuals.ratios / level) - 1) ** 2, weights=weights))
        return _Scoring(level, max(scatter * residuals.gain, _GAUSSIAN) * residuals.gain, first)

    def rows(self, block: Block, residuals: _SquaredResiduals) -> Block:
        ratios = residuals.ratios / self.level
        scores = np.log(ratios + 1e-3) if self.first else (_tempered(ratios) - 1) * residuals.gain
        return replace(block, y=residuals.eta + scores, weights=residuals.freedom)


def _tempered(ratios: Array) -> Array:
    return np.asarray(np.minimum(ratios, _OUTLYING) + _OUTLYING * np.log(np.maximum(ratios / _OUTLYING, 1)))


def variance_scores(mean: State, block: Block) -> tuple[Block, float]:
    """Rows in which to look for terms of the log variance, and the sd of their noise.

    They score absolute residuals, which show quiet regions and resist outliers better than squares do.
    """
    eta, ratios, freedom, *_ = _residuals(mean, block)
    weights = freedom * (1 if block.counts is None else block.counts)
    sizes = np.sqrt(ratios)
    scores = 2 * (sizes / np.average(sizes, weights=weights) - 1)
    dispersion = max(float(np.average(scores**2, weights=weights)), _ABSOLUTE_GAUSSIAN)
    return replace(block, y=eta + scores, weights=freedom), math.sqrt(dispersion)


def _scored(mean: State, scoring: _Scoring, block: Block) -> Block:
    return scoring.rows(block, _residuals(mean, block)) if block.n_rows else block
