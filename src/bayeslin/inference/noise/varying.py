"""Noise whose spread depends on the inputs.

The log variance η(x) is a second regression. It is found by turns with the mean: squared residuals
are nearly gamma with mean exp η, and one scoring step for them is a Gaussian fit to working rows.
"""

import math
import operator
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis
from bayeslin.bases.intercept import Intercept
from bayeslin.bases.sum import Sum
from bayeslin.checking import settle
from bayeslin.data.block import Block, Input, concatenate
from bayeslin.data.source import HeldSource, MappedSource, Source, read_all
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.inference import conditioning
from bayeslin.inference.functions import function_at, marginals
from bayeslin.inference.layout import block_rows, lay_out
from bayeslin.inference.noise.model import NoiseModel, Observation, Whitening
from bayeslin.inference.setup import Setup
from bayeslin.inference.state import State
from bayeslin.inference.tally import Tally, gather, response
from bayeslin.linalg.design import Design
from bayeslin.linalg.factors import Imprecise
from bayeslin.linalg.moments import Moments

# The turns are taken on this many rows at most, and then a few more on all of them.
_SAMPLE_ROWS, _FULL_TURNS = 30_000, 2
_MOST_TURNS, _SEARCHING_TURNS = 12, (1, 3, 7)
# The turns end when η moves by less than this, in root mean square.
_SETTLED = 0.04
# For Gaussian noise, the variance of a score from residuals' squares, their sizes and their logarithms.
_GAUSSIAN, _ABSOLUTE_GAUSSIAN, _LOG_GAUSSIAN = 2.0, 2 * math.pi - 4, math.pi**2 / 2
_QUIETEST_ROWS = 10
# A turn on the way needs fewer digits than the fit itself.
_MOST_AMPLIFICATION = 1e9
# Beyond three sds, a squared residual counts only by its logarithm.
_OUTLYING = 9.0
# How far η may lie from its mean, how far above its greatest fitted value, and what its doubt may add.
_WIDEST, _HEADROOM, _MOST_DOUBT = 14.0, 1.0, 1.0


@dataclass(frozen=True, eq=False)
class Varying(NoiseModel):
    """Noise with variance σ²·exp η(x), where η is a sum of `basis` under the default priors.

    η averages zero over the training rows, so that σ is the typical noise. `formula` is its text.
    """

    basis: Basis
    formula: str | None = None
    # The posterior of η, up to the constant `centre`, and the range to which it is kept.
    fitted: State | None = field(default=None, kw_only=True, repr=False)
    centre: float = field(default=0.0, kw_only=True, repr=False)
    limits: tuple[float, float] = field(default=(-math.inf, math.inf), kw_only=True, repr=False)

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

    def log_variance(self, block: Block) -> Array:
        """The log of each row's expected variance over σ²: η's mode, plus its own variance."""
        if self.fitted is None or not block.n_rows:
            return np.zeros(block.n_rows)
        means, doubts = _eta(self.fitted, block)
        return np.asarray(np.clip(means + doubts, *self.limits) - self.centre)

    def whiten(self, block: Block) -> Whitening:
        precision = np.exp(-self.log_variance(block))
        return Whitening(block, precision if block.weights is None else precision * block.weights)

    def observe(self, setup: Setup, block: Block, design: Design) -> Observation:
        return Observation(design, 0.0, np.exp(self.log_variance(block)))

    def learn(self, setup: Setup, source: Source) -> State:
        """An η that has been learned already is kept, so that shards can share it."""
        if self.fitted is not None:
            return conditioning.condition(setup, source)
        sample = _sample(source)
        held = HeldSource(sample)
        whole = held if source.n_rows <= _SAMPLE_ROWS else source
        quick = replace(setup, solver="dense", hyper="laplace" if setup.hyper == "integrate" else setup.hyper)

        # A sample may lack a rare level, which a flat prior could not do without.
        early = quick if whole is held else replace(quick, prior=None)
        mean = plain = conditioning.condition(replace(early, noise=None), held)
        noise, before = self._placed(whole, sample), np.zeros(sample.n_rows)
        for number in range(1, _MOST_TURNS):
            noise = noise._stepped(mean, sample, held)
            before, change = (now := noise.log_variance(sample)), now - before
            if number > 1 and np.average(change**2, weights=sample.counts) < _SETTLED**2:
                break
            # The mean's scales hardly move η, so they are searched for in a few turns only.
            scales = setup.held if number in _SEARCHING_TURNS else _scales(mean)
            mean = _reweighted(replace(early, noise=noise, held=scales), plain.tally, sample, now)
        for _ in range(0 if whole is held else _FULL_TURNS):
            noise = noise._stepped(conditioning.condition(replace(quick, noise=noise), whole), sample, whole)
        return conditioning.condition(replace(setup, noise=noise, occam=setup.occam + noise.occam), whole)

    @property
    def occam(self) -> float:
        """What η costs in log evidence: its working model's, less that of a constant for its residuals."""
        if self.fitted is None:
            return 0.0
        state = self.fitted
        objective, weight = state.machinery.objective, state.tally.statistics(state.setup).weight
        constant = objective.level.value(_misfit(state), 2 * math.log(state.noise_sd))
        return float(state.log_evidence - constant - (state.tally.census.log_weights - math.log(weight)) / 2)

    def _placed(self, source: Source, sample: Block) -> Self:
        survey = source.reduce(4 * block_rows(len(self.inputs)), Survey.fold, Survey.merge, threads=True)
        basis = Sum.of(self.basis)
        if None in sample.numbers:
            basis = basis.each(lambda term: term.sized(sample.numbers[None][:1]))
        return replace(self, basis=basis.each(lambda term: term.cover(survey)))

    def _stepped(self, mean: State, sample: Block, source: Source) -> Self:
        """η after one scoring step on the residuals of `mean`."""
        own = _residuals(mean, sample)
        scoring = _Scoring.of(own, sample.counts, first=self.fitted is None)
        if alone := isinstance(source, HeldSource) and source.block is sample:
            rows: Source = HeldSource(scoring.rows(sample, own))
        else:
            rows = MappedSource(source, partial(_scored, mean, scoring))
        sd = math.sqrt(scoring.dispersion)
        if self.fitted is None:
            fitted = conditioning.fit(Setup(Sum.of(self.basis), noise_sd=sd, solver="dense"), rows)
        else:
            fitted = conditioning.condition(replace(self.fitted.setup, noise_sd=sd), rows)
        size = block_rows(fitted.setup.basis.width)
        low, high, total, count = source.reduce(size, partial(_extent, fitted), _joined, threads=True)
        centre = total / count
        high += _HEADROOM
        if alone:
            # Terms add up in the corners of the data, but no variance should exceed every squared residual.
            high = min(high, max(centre, float((own.eta + np.log(own.ratios / scoring.level)).max())))
            low = _floor(np.add(*_eta(fitted, sample)), sample.counts)
        if rounding := _rounding(mean, sample):
            low = max(low, min(centre, math.log(rounding / scoring.level)))
        limits = min(max(low, centre - _WIDEST), high), min(high, centre + _WIDEST)
        return replace(self, fitted=fitted, centre=centre, limits=limits)


def _sample(source: Source) -> Block:
    """All the rows or, if they are many, about `_SAMPLE_ROWS` of them."""
    if source.n_rows <= _SAMPLE_ROWS:
        return read_all(source)
    rng, share = np.random.default_rng(0), _SAMPLE_ROWS / source.n_rows
    parts, n_rows = [], 0
    for block in source.blocks(2**15):
        # The first few are always kept, in case nearly all the rest have a missing value.
        first = np.arange(n_rows, n_rows := n_rows + block.n_rows) < 100
        parts.append(block.take(first | (rng.random(block.n_rows) < share)))
    return concatenate(parts)


def _floor(values: Array, counts: Array | None) -> float:
    """The least log variance that several rows share. Too small a variance costs far more than too large."""
    order = np.argsort(values)
    rows = np.cumsum(np.ones(len(values)) if counts is None else counts[order])
    return float(values[order[np.searchsorted(rows, min(_QUIETEST_ROWS, rows[-1] / 10))]])


def _rounding(mean: State, block: Block) -> float:
    """For a target on a coarse grid, such as a rating, the variance of rounding to it, over σ²."""
    values = np.unique(response(mean.setup, block))
    if not 2 <= len(values) <= mean.tally.census.n_rows / 4:
        return 0.0
    weight = 1.0 if block.weights is None else np.average(block.weights, weights=block.counts)
    return float(weight * (np.diff(values).min() / mean.noise_sd) ** 2 / 12)


def _scales(state: State) -> dict[str, float]:
    pairs = zip(state.coordinates.scales, state.mode.tolist(), strict=True)
    return {scale.name: value for scale, value in pairs if scale.kind == "learned"}


def _reweighted(setup: Setup, plain: Tally, block: Block, log_variance: Array) -> State:
    """What `condition` gives, but without summing the plain rows again where the digits allow."""
    precision = np.exp(-log_variance) * (1 if block.weights is None else block.weights)
    tally = gather(
        setup, HeldSource(replace(block, weights=precision)), lay_out(setup, "dense", block.n_rows)
    )
    assert isinstance(plain.sums, Moments)
    with suppress(Imprecise):
        state = State.infer(setup, replace(tally, standard=plain.sums))
        if state.factor.amplification() < _MOST_AMPLIFICATION:
            return state
    return conditioning.condition(setup, HeldSource(block))


def _misfit(state: State) -> float:
    """The residual sum of squares, without the penalty."""
    return state.factor.rss - float(state.factor.slopes()[1].sum())


def _eta(fitted: State, block: Block) -> tuple[Array, Array]:
    """η's mode at these rows, and its variance v. An inverse gamma's mean is about eᵛ times that."""
    means, variances = marginals(fitted, fitted.at_mode, function_at(fitted, block))
    return means, np.minimum(variances * fitted.noise_sd**2, _MOST_DOUBT)


_Extent = tuple[float, float, float, float]


def _extent(fitted: State, blocks: Iterator[Block]) -> _Extent:
    """The least, the greatest and the total of the log variances, and the number of rows."""
    found = math.inf, -math.inf, 0.0, 0.0
    for block in blocks:
        if block.n_rows:
            means, doubts = _eta(fitted, block)
            counts = np.ones(block.n_rows) if block.counts is None else block.counts
            values = means + doubts
            found = _joined(found, (values.min(), values.max(), values @ counts, counts.sum()))
    return found


def _joined(a: _Extent, b: _Extent) -> _Extent:
    return float(min(a[0], b[0])), float(max(a[1], b[1])), float(a[2] + b[2]), float(a[3] + b[3])


class _Residuals(NamedTuple):
    # η's mean, each squared residual over what that makes of it, and one less the leverage.
    eta: Array
    ratios: Array
    freedom: Array


def _residuals(mean: State, block: Block) -> _Residuals:
    size = block_rows(mean.setup.basis.width)
    parts = HeldSource(block).reduce(size, partial(_residual_parts, mean), operator.add, threads=True)
    return _Residuals(*map(np.concatenate, zip(*parts, strict=True)))


def _residual_parts(mean: State, pieces: Iterator[Block]) -> list[tuple[Array, Array, Array]]:
    noise, parts = mean.setup.noise, []
    for piece in pieces:
        eta = doubts = np.zeros(piece.n_rows)
        if isinstance(noise, Varying) and noise.fitted is not None:
            eta, doubts = _eta(noise.fitted, piece)
            eta = np.clip(eta + doubts, *noise.limits) - doubts - noise.centre
        precision = np.exp(-eta) * (1 if piece.weights is None else piece.weights)
        values, variances = marginals(mean, mean.at_mode, function_at(mean, piece))
        freedom = np.maximum(1 - variances * precision * np.exp(-doubts), 1e-6)
        ratios = precision * ((response(mean.setup, piece) - values) / mean.noise_sd) ** 2 / freedom
        # Rounding errors say nothing about the noise.
        parts.append((eta, np.ones(piece.n_rows) if mean.at_rounding_level else ratios + 1e-12, freedom))
    return parts


class _Scoring(NamedTuple):
    """Turns residuals into rows whose Gaussian fit, with variance `dispersion`, is the next η."""

    level: float
    dispersion: float
    # The first step fits logarithms, which is less efficient but cannot overshoot.
    first: bool

    @staticmethod
    def of(residuals: _Residuals, counts: Array | None, first: bool) -> "_Scoring":
        weights = residuals.freedom * (1 if counts is None else counts)
        level = float(np.average(residuals.ratios, weights=weights))
        for _ in range(20):
            level *= float(np.average(_tempered(residuals.ratios / level), weights=weights))
        if first:
            return _Scoring(level, _LOG_GAUSSIAN, first)
        scatter = float(np.average((_tempered(residuals.ratios / level) - 1) ** 2, weights=weights))
        return _Scoring(level, max(scatter, _GAUSSIAN), first)

    def rows(self, block: Block, residuals: _Residuals) -> Block:
        ratios = residuals.ratios / self.level
        scores = np.log(ratios + 1e-3) if self.first else _tempered(ratios) - 1
        return replace(block, y=residuals.eta + scores, weights=residuals.freedom)


def _tempered(ratios: Array) -> Array:
    return np.asarray(np.minimum(ratios, _OUTLYING) + _OUTLYING * np.log(np.maximum(ratios / _OUTLYING, 1)))


def working_rows(mean: State, block: Block) -> tuple[Block, float]:
    """Rows in which to look for terms of the log variance, and the sd of their noise.

    They score absolute residuals, which show quiet regions and resist outliers better than squares do.
    """
    eta, ratios, freedom = _residuals(mean, block)
    weights = freedom * (1 if block.counts is None else block.counts)
    sizes = np.sqrt(ratios)
    scores = 2 * (sizes / np.average(sizes, weights=weights) - 1)
    dispersion = max(float(np.average(scores**2, weights=weights)), _ABSOLUTE_GAUSSIAN)
    return replace(block, y=eta + scores, weights=freedom), math.sqrt(dispersion)


def _scored(mean: State, scoring: _Scoring, block: Block) -> Block:
    return scoring.rows(block, _residuals(mean, block)) if block.n_rows else block
