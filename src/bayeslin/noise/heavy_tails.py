"""Student-t noise.

With r a row's residual over the scale s, the log likelihood has the slope ψ = r(ν + 1)/(ν + r²). About a
reference mean, each row is replaced by Huber's pseudo-observation: a Gaussian row with that slope and the
rows' average curvature. Turns move the reference to the fit. At rest it is the t's posterior mode, and its
standard errors are the sandwich ones.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.sum import Sum
from bayeslin.checking import positive_number, settle
from bayeslin.data.block import Block
from bayeslin.data.source import Source
from bayeslin.errors import InputError
from bayeslin.fitting.noise import TAILS, NoiseModel, Query
from bayeslin.fitting.state import State
from bayeslin.fitting.working_rows import WorkingRows
from bayeslin.hyper.scan import Scan
from bayeslin.linalg.design import Design
from bayeslin.posterior.distribution import log_t_density
from bayeslin.posterior.errors import errors_of

_DOF = "noise_dof"
# The range of a learned ν, in which a prediction has a variance. Its prior is uniform in 1/ν.
_FEWEST_DOF, _MOST_DOF = 2.5, 10_000.0
# Beyond this many scales, a row adds ever less curvature, so that gross outliers add no confidence.
_FAR = 3.5
# The summary counts the rows that have less than this weight.
_DISCOUNTED = 0.1
# The turns end when the mean and the scale are within this many of their sds of coming to rest.
_SETTLED = 0.1
# Squared residuals are summed in bins of this width in their logarithm, which start here.
_BIN, _FIRST_BIN, _N_BINS = 0.125, -60.0, 1000


class _Mean(NamedTuple):
    """A function: `Factor.coefficients` with their basis and origin."""

    basis: Sum
    coefficients: Array
    origin: Array

    @staticmethod
    def of(fit: State) -> "_Mean":
        return _Mean(fit.setup.basis, fit.factor.coefficients, fit.coordinates.origin)

    def at(self, design: Design) -> Array:
        return np.asarray(design.times(self.coefficients, self.origin[:-1]) + self.origin[-1])

    def minus(self, other: "_Mean") -> Array:
        """The coefficients of the difference, from this one's origin."""
        step, move = self.coefficients - other.coefficients, self.origin - other.origin
        step[0] -= move[:-1] @ other.coefficients[1:] - move[-1]
        return np.asarray(step)


class _Past(NamedTuple):
    """What the rows before an update have contributed."""

    n_rows: float = 0.0
    variance: float = 0.0
    curvature: float = 0.0
    tempering: float = 1.0
    n_discounted: float = 0.0


@dataclass(frozen=True, eq=False)
class HeavyTails(NoiseModel):
    """Student-t noise with the scale σ, under which outliers lose their pull. In `bl.fit`, it is noise="t".

    Args:
        dof: The degrees of freedom, over 2. If left out, they are learned as the hyperparameter "noise_dof".

    >>> fit = bl.Model(bl.Intercept() + bl.Linear(), noise=bl.HeavyTails()).fit(x, y)
    """

    dof: float | None = None
    # The mean of ψ′, and the factor on all weights under which the working rows' σ is the t's scale.
    curvature: float = field(default=1.0, kw_only=True, repr=False)
    tempering: float = field(default=1.0, kw_only=True, repr=False)
    # The residual degrees of freedom behind those, and how many rows have been discounted.
    count: float = field(default=0.0, kw_only=True, repr=False)
    n_discounted: float = field(default=0.0, kw_only=True, repr=False)
    # The rest is not saved. Without a reference mean, as in the first turn, rows are taken as Gaussian.
    reference: _Mean | float | None = field(default=None, kw_only=True, repr=False)
    scale: float = field(default=0.0, kw_only=True, repr=False)
    learning: bool = field(default=False, kw_only=True, repr=False)
    # While the scale is still falling fast, turns reweight the real rows, which is the surer step from afar.
    rough: bool = field(default=False, kw_only=True, repr=False)
    edf: float = field(default=0.0, kw_only=True, repr=False)
    # The log posterior density of log ν, if that is being learned.
    scan: Scan | None = field(default=None, kw_only=True, repr=False)
    past: _Past = field(default=_Past(), kw_only=True, repr=False)

    stage = TAILS

    def __post_init__(self) -> None:
        for name in ("curvature", "tempering"):
            positive_number(name, getattr(self, name))
        if self.dof is not None:
            settle(self, dof=positive_number("dof", self.dof))
            if self.dof <= 2:
                raise InputError(f"dof must be over 2, for the noise to have a variance, not {self.dof:g}.")

    def describe(self) -> str:
        text = "Student-t" + f" with {self.dof or 0:.3g} degrees of freedom" * bool(self.dof)
        count = round(self.n_discounted)
        return text + f", {count:,} row{'s' * (count != 1)} discounted to under a tenth" * bool(count)

    @property
    def text(self) -> str | None:
        return None if self.dof else "t"

    @property
    def tail_doubt(self) -> float:
        return 2 / self.dof if self.dof else 0.0

    @property
    def doubt(self) -> float:
        """The sandwich's variance is less sure than a Gaussian's σ², by about this in simulations."""
        return min(8 * self.tail_doubt**2 / max(self.count, 1), 0.2)

    def observed(self, fit: State, block: Block, query: Query) -> Query:
        # Doubt about σ thickens the tails further, but must leave a variance.
        most = max(2 / _FEWEST_DOF, self.tail_doubt) - 2 / fit.at_mode.dof
        return query._replace(noise_doubt=np.minimum(query.noise_doubt + self.tail_doubt, max(most, 0)))

    # Working rows

    def whitened(self, block: Block, size: int, given_others: bool) -> Iterator[WorkingRows]:
        for rows in super().whitened(block, size, given_others):
            if self.reference is None or self.dof is None:
                yield rows
                continue
            expanded, weights = None, 1.0 if rows.precision is None else rows.precision
            if isinstance(self.reference, _Mean):
                expanded = self.reference.basis, self.reference.basis.rows(rows.block)
                means = self.reference.at(expanded[1])
            else:
                means = np.array([self.reference])
            squares = weights * ((rows.y - means) / self.scale) ** 2
            pulls, shares = _pulls(squares, self.dof)
            stretch, discount = pulls / (self.curvature * shares), self.tempering * self.curvature * shares
            stretch, discount = (np.ones(len(pulls)), pulls) if self.rough else (stretch, discount)
            gaussian = (np.log(discount / (2 * math.pi)) - discount * stretch**2 * squares) / 2
            y = means + stretch * (rows.y - means)
            yield rows._replace(
                y=y,
                precision=weights * discount,
                log_excess=log_t_density(squares, 1, self.dof) - gaussian,
                shift=rows.y - y,
                discount=discount,
                expanded=expanded,
            )

    def about(self, fit: State) -> Self:
        return self if self.learning else replace(self, reference=_Mean.of(fit), scale=fit.noise_sd)

    def expecting(self, block: Block, forecast: Callable[[], tuple[float, float, float]]) -> Self:
        """The reference is the highest mode of the function at this row, given the row."""
        (mean, variance, scale), dof = forecast(), self.dof or _MOST_DOF
        root = (1.0 if block.weights is None else math.sqrt(block.weights[0])) / scale
        miss, variance = (block.target[0] - mean) * root, max(variance * root**2, 1e-12)
        # The residual r at a mode solves r + variance·ψ(r) = miss, which is a cubic.
        found = np.roots([1, -miss, dof + variance * (dof + 1), -miss * dof]).real
        best = found[np.argmax(log_t_density(found**2, 1, dof) - (miss - found) ** 2 / (2 * variance))]
        return replace(self, reference=float(block.target[0] - best / root), scale=scale)

    # Learning

    def placed(self, source: Source) -> Sequence[tuple[Self, float]]:
        return [(replace(self.frozen(), learning=True), 1.0)]

    def frozen(self) -> Self:
        return type(self)(self.dof)

    def unfitted(self, fit: State) -> Self:
        return type(self)(None if _DOF in fit.chosen else self.dof)

    def resumed(self, fit: State) -> Self:
        past = _Past(self.count, fit.noise_sd**2, self.curvature, self.tempering, self.n_discounted)
        return replace(self.frozen(), learning=True, past=past)

    def finished(self) -> Self:
        return replace(self, learning=False, rough=False)

    @property
    def needs_turns(self) -> bool:
        return self.learning

    @property
    def chosen(self) -> Mapping[str, Scan]:
        return {} if self.scan is None else {_DOF: self.scan}

    @property
    def log_occam(self) -> float:
        """What ν costs, and how much wider the peak in σ and the coefficients is than the working rows'."""
        wider = (math.log1p(1.5 * self.tail_doubt) + self.edf * math.log(self.tempering)) / 2
        if self.scan is None:
            return wider
        log_range = math.log(math.log(_MOST_DOF / _FEWEST_DOF))
        return wider + self.scan.log_occam + log_range + float(_log_prior(np.array(self.scan.best)))

    def refined(self, fit: State, sample: Block, source: Source) -> tuple[Self, bool]:
        """ν and the scale from leave-one-out residuals, and the reference moved to the fit."""
        past, unit = self.past, fit.noise_sd**2
        bins, leverage = source.reduce(fit.plan.prediction_rows, partial(_binned, fit), _joined, True)
        studentised, raw = map(_Squares.of, bins)
        learns, known = self.dof is None or self.scan is not None, fit.setup.noise_sd is not None
        if (fit.at_rounding_level and self.reference is None) or not studentised.counts.any():
            return replace(self, dof=self.dof or _MOST_DOF), True
        scan = studentised.scan(known) if learns else None
        dof = scan.best if scan else self.dof or _MOST_DOF
        ratio = studentised.variances(np.array([dof]), past.n_rows, past.variance / unit)[0]
        ratio = max(ratio, _least_variance(fit, sample) / unit) if not past.n_rows else ratio
        rough = bool(4 * unit * ratio < (self.scale**2 or (math.inf if known else unit)))
        if known and not (rough := rough and ratio > 4):
            ratio = 1.0

        squares, count = raw.values / ratio, float(studentised.counts.sum())
        pulls, shares = _pulls(squares, dof)
        # Few rows can have any mean slope, even a negative one, so it is kept near its expectation.
        slopes = raw.counts @ (pulls * (dof - squares) / (dof + squares)) + past.n_rows * past.curvature
        curvature = max(slopes / (raw.counts @ shares + past.n_rows), 0.75 * (dof + 1) / (dof + 3))
        scatter = raw.counts @ (pulls**2 * squares / shares) / curvature + past.n_rows / past.tempering
        reference = _Mean.of(fit)
        scale, settled = math.sqrt(unit * ratio), False
        if isinstance(self.reference, _Mean) and not self.rough:
            step, rescaled = reference.minus(self.reference), math.log(scale / self.scale) ** 2 * count
            # Where no row has much leverage, each step leaves little to go, and the last is yet to come.
            left = max(_distance(fit, step), rescaled) * min(max(10 * leverage, 0.02), 1) ** 2
            settled = left < _SETTLED**2 or fit.at_rounding_level
            # A row with much leverage and a small residual curves more than the average, and would overshoot.
            excess = max((dof + 1) / dof / curvature - 1, 0) * min(5 * leverage, 1)
            reference = reference._replace(coefficients=reference.coefficients - step * excess / (2 + excess))
        after = replace(
            self,
            dof=dof,
            curvature=float(curvature),
            tempering=1.0 if known else float((count + past.n_rows) / max(scatter, 1e-3 * count)),
            count=count + past.n_rows,
            n_discounted=float(raw.counts @ (dof / (dof + squares) < _DISCOUNTED)) + past.n_discounted,
            reference=reference,
            scale=scale,
            rough=rough,
            edf=fit.edf,
            scan=scan,
        )
        return after, bool(settled and not rough)


def log_bayes_factor(squares: Array, counts: Array) -> float:
    """For Student-t noise against Gaussian, given squared residuals that have one scale."""
    scan = _Squares.of(_Squares.bins(squares, counts)).scan(known_scale=False)
    logs = scan.scores - (scan.scores[-1] - _log_prior(scan.values[-1]))
    return float(logs.max() + scan.log_occam + math.log(math.log(_MOST_DOF / _FEWEST_DOF)))


def _pulls(squares: Array, dof: float) -> tuple[Array, Array]:
    """ψ/r, and each row's share of the average curvature."""
    pulls = (dof + 1) / (dof + squares)
    return pulls, np.minimum(pulls * (dof + _FAR**2) / (dof + 1), 1)


def _log_prior(dof: Array) -> Array:
    """The density of log ν."""
    return np.asarray(-np.log(dof * (1 / _FEWEST_DOF - 1 / _MOST_DOF)))


def _binned(fit: State, blocks: Iterator[Block]) -> tuple[Array, float]:
    """The binned squares of the studentised and of the raw residuals, and the greatest leverage."""
    found, unit = (np.zeros((2, 2, _N_BINS)), 0.0), fit.noise_sd**2
    for block in (block for block in blocks if block.n_rows):
        errors = errors_of(fit, fit.at_mode, block)
        counts = block.each_count
        squares, freedom = errors.studentised()
        raw = (errors.values + errors.shift) ** 2 * errors.precision / errors.discount
        bins = [_Squares.bins(squares / unit, counts * freedom), _Squares.bins(raw / unit, counts)]
        found = _joined(found, (np.array(bins), 1 - freedom.min()))
    return found


def _joined(a: tuple[Array, float], b: tuple[Array, float]) -> tuple[Array, float]:
    return a[0] + b[0], max(a[1], b[1])


def _least_variance(fit: State, block: Block) -> float:
    """If most rows share one target the scale would vanish, so it is kept to that of rounding the others."""
    places = np.unique(block.target, return_inverse=True)[1]
    counts = np.bincount(places, block.counts)
    if len(counts) < 2 or 2 * counts.max() <= counts.sum():
        return 0.0
    others = errors_of(fit, fit.at_mode, block.take(places != counts.argmax()))
    return float(np.median(others.studentised()[0])) / 12


def _distance(fit: State, step: Array) -> float:
    """The mean square of a change in the coefficients, in their posterior sds."""
    sums = fit.tally.statistics(fit.setup)
    spread = step[1:] @ sums.covariance_times(step[1:, None])[:, 0]
    squares = sums.weight * (spread + (step[0] + sums.offsets[:-1] @ step[1:]) ** 2)
    return float(squares / fit.noise_sd**2 / max(fit.edf, 1))


class _Squares(NamedTuple):
    """Squared residuals over σ², in narrow bins: the mean of each, and its number of rows."""

    values: Array
    counts: Array

    @staticmethod
    def bins(squares: Array, counts: Array) -> Array:
        """Totals that add over blocks."""
        places = ((np.log(squares + 1e-300) - _FIRST_BIN) / _BIN).clip(0, _N_BINS - 1).astype(np.intp)
        return np.array([np.bincount(places, own, _N_BINS) for own in (squares * counts, counts)])

    @staticmethod
    def of(bins: Array) -> "_Squares":
        totals, counts = bins[:, bins[1] > 0]
        return _Squares(totals / counts, counts)

    def variances(self, dofs: Array, n_past: float = 0.0, past: float = 0.0) -> Array:
        """The most likely squared scale for each ν, given also `n_past` rows of the variance `past`."""
        total, column = self.counts.sum(), dofs[:, None]
        typical = max(self.values[np.searchsorted(self.counts.cumsum(), total / 2)], 1e-20)
        found = np.full(len(dofs), past if n_past else typical)
        for _ in range(50):
            shares = self.values / (column * found[:, None] + self.values)
            pull, slope = ((column + 1) * own @ self.counts for own in (shares, shares * (1 - shares)))
            held = n_past * past / found
            step = np.clip((pull + held - total - n_past) / (slope + held + 1e-300), -1, 1)
            found, before = np.maximum(found * np.exp(step), 1e-22 * (past if n_past else 1)), found
            if abs(np.log(found / before)).max() < 1e-8:
                break
        return found

    def scan(self, known_scale: bool) -> Scan:
        """The log posterior density of log ν. Its grid is finer about the top."""

        def density(dofs: Array) -> Array:
            variances = np.ones(len(dofs)) if known_scale else self.variances(dofs)
            logs = log_t_density(self.values / variances[:, None], 1, dofs[:, None])
            return np.asarray((logs - np.log(variances)[:, None] / 2) @ self.counts + _log_prior(dofs))

        dofs = np.geomspace(_FEWEST_DOF, _MOST_DOF, 30)
        best = int(density(dofs).argmax())
        dofs = np.union1d(dofs, np.geomspace(dofs[max(best - 2, 0)], dofs[min(best + 2, 29)], 62)[1:-1])
        dofs = dofs[np.diff(np.log(dofs), prepend=0) > 1e-6]
        return Scan(dofs, density(dofs), True)
