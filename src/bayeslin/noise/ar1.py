"""Noise that is correlated in time."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from bayeslin.arrays import Array, Sparse
from bayeslin.bases.basis import checked_on
from bayeslin.checking import finite_array, settle
from bayeslin.data.block import Block, Input, On, concatenate, describe
from bayeslin.data.source import Source, read_all
from bayeslin.errors import InputError
from bayeslin.fitting.noise import CORRELATION, Noise, NoiseModel, Query
from bayeslin.fitting.replay import Replay
from bayeslin.fitting.state import State
from bayeslin.fitting.working_rows import WorkingRows
from bayeslin.hyper.hyperparameter import Hyperparameter, Hyperprior, Reported
from bayeslin.linalg.chain import Chain, Operator, recurrence, scaled
from bayeslin.noise.nugget import mode_for_residuals, rough_log_factor
from bayeslin.noise.series_sums import SeriesSums, run

# The prior probability that some of the noise is independent. Its share is then uniform.
_NUGGET_PROBABILITY = 0.25
# ρ is searched for through θ = log (1 + ρ)/(1 − ρ), or log ρ/(1 − ρ) if it cannot be negative. Toward 1 the
# prior is nearly flat in θ, as a short series cannot rule out a long memory.
_CORRELATION_PRIOR, _WIDEST_THETA = Hyperprior(0.5, 0.2), 16.0


class _Merged(NamedTuple):
    """Fitted rows followed by new ones, sorted by series and time."""

    order: Array
    series: Array
    times: Array
    # How many fitted rows there are. In `order`, the new rows are numbered from there.
    n_fitted: int


def _gaps(series: Array, times: Array) -> Array:
    """Each sorted row's time since the one before it, which is infinite where a series starts."""
    gaps = np.full(len(times), np.inf)
    np.subtract(times[1:], times[:-1], out=gaps[1:], where=series[1:] == series[:-1])
    return gaps


@dataclass(frozen=True, eq=False)
class AR1(NoiseModel):
    """Noise of sd σ whose correlation at two times Δ apart is (1 − nugget)·correlation^(Δ/step).

    The step is the median gap. The fit keeps its rows, whose residuals inform predictions near them.

    Args:
        on: The time: a column's position in an array, or its name in a table.
        correlation: Learned if left out. It can be negative only if every gap is a whole number of steps.
        by: One or more columns of levels, if there are several independent series.
        nugget: The share of the variance that is independent from row to row. If the correlation is learned,
            or times repeat, it is learned too where the evidence calls for any. Otherwise it is 0.

    >>> fit = bl.Model(bl.Intercept() + bl.Linear(), noise=bl.AR1()).fit(x, y)
    """

    on: On = None
    correlation: float | None = None
    by: On | tuple[On, ...] = field(default=None, kw_only=True)
    nugget: float | None = field(default=None, kw_only=True)
    step: float | None = field(default=None, kw_only=True, repr=False)
    # Which of "correlation" and "nugget" are learned, and whether the first may be negative.
    learns: tuple[str, ...] = field(default=(), kw_only=True, repr=False)
    signed: bool = field(default=False, kw_only=True, repr=False)
    # Whether the nugget was given. One of 0 may also be what the evidence chose.
    nugget_stated: bool = field(default=False, kw_only=True, repr=False)
    # The fitted rows, in order. Files of format 1 have only the last, so theirs are not `complete`.
    history: Block | None = field(default=None, kw_only=True, repr=False)
    complete: bool = field(default=True, kw_only=True, repr=False)

    stage = CORRELATION

    def __post_init__(self) -> None:
        settle(self, on=checked_on(self.on), by=checked_on(self.by, several=True))
        for name, low in (("correlation", "strictly between -1"), ("nugget", "between 0")):
            if (given := getattr(self, name)) is not None:
                value = finite_array(name, given, (0,)).item()
                if not abs(value) < 1 or (name == "nugget" and value < 0):
                    raise InputError(f"{name} must lie {low} and 1, not {value}.")
                settle(self, **{name: value})

    @property
    def _groups(self) -> tuple[On, ...]:
        return () if self.by is None else self.by if isinstance(self.by, tuple) else (self.by,)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return Input(self.on), *(Input(on, levels=True) for on in self._groups)

    def describe(self) -> str:
        text = f"AR(1) in {describe(self.on)}" + "".join(f" within {describe(on)}" for on in self._groups)
        if self.step is not None:
            text += f", correlation {self.correlation:.3f} over a step of {self.step:.4g}"
        return text + f", {self.nugget or 0:.0%} independent" * bool(self.nugget)

    @staticmethod
    def as_learned(noise: Noise) -> "AR1 | None":
        """The positive correlation that this fitted noise has, if any, stated to three digits."""
        part = noise.part(CORRELATION)
        if not (isinstance(part, AR1) and (part.correlation or 0) > 0):
            return None
        correlation, nugget = (min(round(own or 0, 3), 0.999) for own in (part.correlation, part.nugget))
        return AR1(part.on, correlation, by=part.by, nugget=nugget or None)

    @property
    def text(self) -> str | None:
        series = f" | {':'.join(map(str, self._groups))}" if self._groups else ""
        return f"ar1({self.on}{series})" if self.correlation is None and self.nugget is None else None

    def _merged(self, block: Block, with_history: bool = True) -> _Merged:
        if (values := block.numbers[self.on]).ndim > 1 and values.shape[1] > 1:
            raise InputError(
                f"AR1 needs one column of times, but x has {values.shape[1]}. Pick it with on=0, on=1, …"
            )
        blocks = [self.history, block] if self.history is not None and with_history else [block]
        keys = [Block({}, {on: own.labels[on] for on in self._groups}, own.n_rows) for own in blocks]
        times = np.concatenate([own.vector(self.on) for own in blocks])
        series = np.zeros(len(times), np.int64)
        for labels in (concatenate(keys) if keys[1:] else keys[0]).labels.values():
            series = series * len(labels.levels) + labels.codes
        if keys[1:] and self._groups:
            # Numbered as they first appear, the fitted series keep their order among new levels.
            _, firsts, places = np.unique(series, return_index=True, return_inverse=True)
            series = firsts[places]
        n_fitted, steps = len(times) - block.n_rows, np.diff(series)
        if ((steps > 0) | ((steps == 0) & (times[1:] >= times[:-1]))).all():
            return _Merged(np.arange(len(times)), series, times, n_fitted)
        order = np.lexsort((times, series))
        return _Merged(order, series[order], times[order], n_fitted)

    def over(self, gaps: Array) -> Array:
        """The process's correlation across these gaps of time."""
        steps, correlation = gaps / (self.step or 1), self.correlation or 0.0
        signs = np.cos(np.pi * np.nan_to_num(steps, posinf=0)) if correlation < 0 else 1
        return np.asarray(abs(correlation) ** steps * signs)

    def chain(self, gaps: Array) -> Chain:
        return Chain.of(self.over(gaps), self.nugget or 0.0)

    def _require_distinct(self, series: Array, times: Array) -> None:
        if not self.nugget and (tied := _gaps(series, times) == 0).any():
            raise InputError(
                f"{describe(self.on)} has the value {times[tied.argmax()]:.10g} more than once in a series "
                "(a date counts days from 1970), which this AR(1) noise cannot have, as none of it is "
                "independent. Refit on all the rows, or give bl.AR1 a nugget=."
            )

    # Learning

    def placed(self, source: Source) -> Sequence[tuple[Self, float]]:
        _, series, times, _ = self._merged(read_all(source), with_history=False)
        gaps = np.sort(_gaps(series, times))
        positive = gaps[gaps.searchsorted(0, "right") : gaps.searchsorted(np.inf)]
        middle = positive[(len(positive) - 1) // 2 : len(positive) // 2 + 1]
        step = self.step or (float(middle.mean()) if len(positive) else 1.0)
        steps = np.unique(positive) / step
        signed = bool((abs(steps - steps.round()) <= 1e-6).all())
        if (self.correlation or 0) < 0 and not signed:
            raise InputError("A negative correlation needs gaps that are whole numbers of one step.")
        learns = ("correlation",) if self.correlation is None else ()
        correlation = 0.5 if self.correlation is None else self.correlation
        plain = replace(
            self, correlation=correlation, nugget=self.nugget or 0.0, step=step, signed=signed, learns=learns
        )
        plain = replace(plain, nugget_stated=self.nugget is not None)
        mixed = replace(plain, nugget=0.3, learns=(*learns, "nugget"))
        if self.nugget is None and not gaps.all():
            return [(mixed, 1.0)]
        if self.nugget is None and learns:
            return [(plain, 1 - _NUGGET_PROBABILITY), (mixed, _NUGGET_PROBABILITY)]
        return [(plain, 1.0)]

    def ruled_out(self, fit: State) -> float | None:
        return rough_log_factor(fit)

    def start_after(self, fit: State) -> Mapping[str, float]:
        return mode_for_residuals(fit, self)

    def _value(self, name: str, theta: Sequence[float] | Array) -> float:
        is_signed = name == "correlation" and self.signed
        return math.tanh(theta[0] / 2) if is_signed else float(special.expit(theta[0]))

    def hyperparameters(self) -> Sequence[Hyperparameter]:
        found = []
        for name in self.learns:
            value, is_correlation = getattr(self, name), name == "correlation"
            theta = 2 * math.atanh(value) if is_correlation and self.signed else float(special.logit(value))
            prior, trials = (
                (_CORRELATION_PRIOR, (-1.0, theta, 4.0)) if is_correlation else (Hyperprior(1.0, 1.0), ())
            )
            limits = -_WIDEST_THETA - theta, _WIDEST_THETA - theta
            found.append(Hyperparameter(name, "noise", prior, theta, limits, trials=trials))
        return found

    def at(self, values: Sequence[float]) -> Self:
        changes = {name: self._value(name, [theta]) for name, theta in zip(self.learns, values, strict=True)}
        return replace(self, **changes)  # type: ignore[arg-type]

    def reported(self) -> Sequence[Reported]:
        found = []
        for name in ("correlation", "nugget")[: 1 + bool(self.nugget)]:
            if name in self.learns:
                signed, entry = name == "correlation" and self.signed, self.learns.index(name)
                found.append(
                    Reported(name, "correlation" if signed else "share", [entry], partial(self._value, name))
                )
            else:
                found.append(Reported(name, "correlation", [], lambda _, name=name: getattr(self, name)))  # type: ignore[misc]
        return found

    @property
    def rows(self) -> Block | None:
        return self.history

    def replay(self, general: Replay) -> Replay:
        if self.history is None:
            return general
        _, series, times, _ = self._merged(self.history, with_history=False)
        return SeriesSums(general, self.history, _gaps(series, times))

    def having_seen(self, block: Block) -> Self:
        _require_single(block)
        merged = self._merged(block)
        if merged.n_fitted and not self._follows(merged)[merged.order >= merged.n_fitted].all():
            raise InputError(
                f"With AR(1) noise, new rows must come after the last {describe(self.on)} already fitted "
                "in their series. To add earlier rows, refit on all of them."
            )
        self._require_distinct(merged.series, merged.times)
        rows = concatenate([block] if self.history is None else [self.history, block])
        return replace(self, history=rows.take(run(merged.order)))

    def refined(self, fit: State, sample: Block, source: Source) -> tuple[Self, bool]:
        return replace(self, history=None, complete=True), True

    def frozen(self) -> Self:
        return replace(self, history=None, complete=True, learns=())

    def unfitted(self, fit: State) -> Self:
        written = type(self)(self.on, by=self.by, nugget=self.nugget if self.nugget_stated else None)
        if "correlation" in self.learns:
            return written
        return replace(written, correlation=self.correlation, step=self.step)

    # Working rows

    def _neighbours(self, merged: _Merged) -> tuple[Array, Array]:
        """For each sorted row, the nearest fitted rows before and after it in its series, or -1."""
        count, fitted = len(merged.order), merged.order < merged.n_fitted
        before = np.maximum.accumulate(np.where(fitted, np.arange(count), -1))
        after = np.minimum.accumulate(np.where(fitted, np.arange(count), count)[::-1])[::-1]
        series = np.append(merged.series, -1)
        before, after = (np.where(series[own] == merged.series, own, -1) for own in (before, after))
        return before, after

    def _follows(self, merged: _Merged) -> Array:
        """Which sorted rows are fitted ones, or come after all of those in their series."""
        before, after = self._neighbours(merged)
        later = (after < 0) & ((before < 0) | (merged.times[before] < merged.times))
        return np.asarray(later | (merged.order < merged.n_fitted))

    def _fresh(self, merged: _Merged) -> Array:
        """Which sorted rows count as a series of their own: the new ones at a time that was fitted."""
        before, after = self._neighbours(merged)
        tied = (before >= 0) & (merged.times[before] == merged.times)
        return np.asarray((tied | (not self.complete and after >= 0)) & (merged.order >= merged.n_fitted))

    def whitened(self, block: Block, size: int, given_others: bool) -> Iterator[WorkingRows]:
        """Rows are taken given the fitted ones too, unless they are `_fresh`."""
        _require_single(block)
        order, series, times, n_fitted = merged = self._merged(block)
        in_gaps = False
        if self.history is not None:
            fresh, block = self._fresh(merged), concatenate([self.history, block])
            in_gaps = not (given_others or (fresh | self._follows(merged)).all())
            again = np.argsort(series := 2 * series + fresh, kind="stable")
            order, series, times = order[again], series[again], times[again]
        self._require_distinct(series, times)
        chain, (new,) = self.chain(_gaps(series, times)), (order >= n_fitted).nonzero()
        for wanted in [new] if in_gaps else np.split(new, range(size, len(new), size)):
            window, near = chain.around(wanted, ahead=given_others or in_gaps)
            rows, places = block.take(run(order[window])), run(wanted - window[0])
            places = places if window[-1] - window[0] < len(window) else np.searchsorted(window, wanted)
            whiten = (
                near.given_others if given_others else near.given_unlisted if in_gaps else near.given_earlier
            )
            operator, precision = whiten(places)
            roots = None if rows.weights is None else np.sqrt(rows.weights)
            mix = partial(_mixed, operator, roots, None if roots is None else 1 / roots[places])
            precision = precision if rows.weights is None else precision * rows.weights[places]
            links = places, near.correlations != 0
            yield WorkingRows(rows, order[wanted] - n_fitted, mix(rows.target), precision, None, mix, links)

    # New observations

    def _told(self, block: Block) -> tuple[Array, Operator, Array] | None:
        """What the fitted rows tell of the noise at these rows, if anything. All noise here has variance 1.

        That is the fitted rows that matter, the map from their noise to its expectation at the new rows,
        and the variance that is left. They tell nothing of rows that are `_fresh`.
        """
        merged = self._merged(block)
        (new,) = (merged.order >= merged.n_fitted).nonzero()
        new = new[np.argsort(merged.order[new])]
        before, after = (places[new] for places in self._neighbours(merged))
        informed = ~self._fresh(merged)[new]
        left, right = (
            self.over(abs(merged.times[new] - merged.times[own])) * informed * (own >= 0)
            for own in (before, after)
        )
        if not (left.any() or right.any()):
            return None
        fitted = merged.order < merged.n_fitted
        chain, nugget = self.chain(_gaps(merged.series[fitted], merged.times[fitted])), self.nugget or 0.0
        before, after = (np.where(own >= 0, merged.order[own], 0) for own in (before, after))
        # Given the process at its two neighbours, a row is independent of all else.
        whole = 1 - (left * right) ** 2
        a, b = left * (1 - right**2) / whole, right * (1 - left**2) / whole
        diagonal, beside = chain.precision_entries
        unknown = a**2 * (1 - nugget * diagonal[before]) + b**2 * (1 - nugget * diagonal[after])
        unknown -= 2 * a * b * nugget * beside[before]
        variance = (1 - nugget) * (1 - left**2) * (1 - right**2) / whole + nugget * (1 + unknown)
        window, near = chain.around(np.union1d(before, after), ahead=True)

        earlier, later = np.searchsorted(window, before), np.searchsorted(window, after)

        def expected(values: Array | Sparse) -> Array | Sparse:
            process = values - nugget * near.precision_times(values) if nugget else values
            return scaled(a, process[earlier]) + scaled(b, process[later])

        return window, expected, variance

    def observed(self, fit: State, block: Block, query: Query) -> Query:
        if self.history is None or (told := self._told(block)) is None:
            return query
        (window, expected, variance), rows = told, self.history.take(told[0])
        roots = np.ones(len(window)) if rows.weights is None else np.sqrt(rows.weights)
        mix = partial(_mixed, expected, roots, np.sqrt(query.noise_variance) * np.ones(block.n_rows))
        neighbours = WorkingRows(rows, slice(None), mix(rows.target), None, None, mix)
        design = query.design.minus(neighbours.design(fit.setup.basis))
        return query._replace(
            design=design, offset=query.offset + neighbours.y, noise_variance=query.noise_variance * variance
        )

    def standard_draws(self, block: Block, normals: Array, rng: np.random.Generator) -> Array:
        """Matheron's rule: draw all the noise afresh, less what the fitted rows' part of it would tell."""
        merged, nugget = self._merged(block), self.nugget or 0.0
        told = None if self.history is None else self._told(block)
        window, expected, variance = told or (np.empty(0, int), None, 1.0)
        (used,) = ((merged.order >= merged.n_fitted) | np.isin(merged.order, window)).nonzero()
        series = 2 * merged.series[used] + self._fresh(merged)[used]
        used, series = used[np.argsort(series, kind="stable")], np.sort(series)
        correlations = self.over(_gaps(series, merged.times[used]))
        shocks = rng.standard_normal((len(used), normals.shape[1]))
        process = recurrence(-correlations, scaled(np.sqrt((1 - nugget) * (1 - correlations**2)), shocks))
        noise = process[np.argsort(merged.order[used])]
        independent = np.vstack([rng.standard_normal((len(window), normals.shape[1])), normals])
        noise += math.sqrt(nugget) * independent
        own = noise[len(window) :] - (0 if expected is None else expected(noise[: len(window)]))
        return np.asarray(own / np.sqrt(np.reshape(variance, (-1, 1))))


def _require_single(block: Block) -> None:
    if block.counts is not None and (block.counts != 1).any():
        raise InputError(
            "AR(1) noise cannot take counts, since copies of a row would be independent. Use weights."
        )


def _mixed(
    operator: Operator, before: Array | None, after: Array | None, values: Array | Sparse
) -> Array | Sparse:
    """An operator on noise of unit variance, between the scalings that take rows to that and back."""
    values = operator(values if before is None else scaled(before, values))
    return values if after is None else scaled(after, values)
