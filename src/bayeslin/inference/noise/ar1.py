"""Noise that is correlated in time."""

from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import checked_on
from bayeslin.checking import finite_array, settle
from bayeslin.data.block import Block, Input, On, concatenate, describe
from bayeslin.data.source import HeldSource, Source, read_all
from bayeslin.errors import InputError
from bayeslin.inference.choices import best_between
from bayeslin.inference.conditioning import condition
from bayeslin.inference.layout import Layout
from bayeslin.inference.noise.model import NoiseModel, Observation, Whitening
from bayeslin.inference.setup import Setup
from bayeslin.inference.state import State
from bayeslin.inference.tally import Tally, response
from bayeslin.linalg.design import Design, Full


@dataclass(frozen=True, eq=False)
class AR1(NoiseModel):
    """Noise at two times Δ apart has correlation `correlation`^(Δ/step), and sd σ at each.

    `on` is the time and `step` its median gap. The correlation is learned if it is left out; it can
    be negative only where every gap is a whole number of steps.
    """

    on: On = None
    correlation: float | None = None
    step: float | None = field(default=None, kw_only=True, repr=False)
    # The latest row seen, from which forecasts and updates carry on.
    last: Block | None = field(default=None, kw_only=True, repr=False)
    # How many rows have been seen, and their total weight.
    n_rows: int = field(default=0, kw_only=True, repr=False)
    weight: float = field(default=0.0, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        settle(self, on=checked_on(self.on))
        if self.correlation is not None:
            settle(self, correlation=finite_array("correlation", self.correlation, (0,)).item())
            if not -1 < self.correlation < 1:
                raise InputError(f"correlation must lie strictly between -1 and 1, not {self.correlation}.")

    @property
    def inputs(self) -> tuple[Input, ...]:
        return (Input(self.on),)

    def describe(self) -> str:
        return (
            f"AR(1) in {describe(self.on)}, correlation {self.correlation:.3f} over a step of {self.step:.4g}"
        )

    def hyperparameters(self) -> dict[str, float]:
        return {"correlation": self.correlation or 0.0}

    def _times(self, block: Block) -> Array:
        values = block.numbers[self.on]
        if values.ndim > 1 and values.shape[1] > 1:
            raise InputError(
                f"AR1 needs one column of times, but x has {values.shape[1]}. Pick it with on=0, on=1, …"
            )
        return block.vector(self.on)

    def _over(self, gaps: Array) -> Array:
        """The correlation across these gaps of time."""
        steps, correlation = gaps / (self.step or 1), self.correlation or 0.0
        return np.asarray(abs(correlation) ** steps * (np.cos(np.pi * steps) if correlation < 0 else 1))

    def order(self, block: Block) -> Array:
        """The rows' positions in order of time."""
        if block.counts is not None and (block.counts != 1).any():
            raise InputError(
                "AR(1) noise cannot take counts, since a row cannot repeat at one time. Use weights."
            )
        times = self._times(block)
        order = np.argsort(times, kind="stable")
        if (tied := np.diff(times[order]) == 0).any():
            raise InputError(
                f"AR(1) noise needs one row at each time, but {describe(self.on)} has the value "
                f"{times[order][tied.argmax()]:.10g} more than once (a date counts days from 1970). "
                "Average the rows of each time, or fit each series alone."
            )
        return order

    def _in_order(self, block: Block) -> Block:
        return replace(block.take(self.order(block)), n_dropped=block.n_dropped)

    def learn(self, setup: Setup, source: Source) -> State:
        rows = HeldSource(self._in_order(read_all(source)))
        gaps = np.diff(self._times(rows.block))
        step = self.step or (float(np.median(gaps)) if len(gaps) else 1.0)

        def fitted(correlation: float, occam: float = 0.0) -> State:
            noise = AR1(self.on, correlation, step=step)
            return condition(replace(setup, noise=noise, occam=setup.occam + occam), rows)

        whole_steps = np.allclose(gaps / step, np.round(gaps / step), rtol=0, atol=1e-6)
        if self.correlation is not None:
            if self.correlation < 0 and not whole_steps:
                raise InputError("A negative correlation needs gaps that are whole numbers of one step.")
            return fitted(self.correlation)
        # The prior is uniform in log (1 + ρ)/(1 − ρ), up to a memory about as long as the series.
        limits = (0.01 if whole_steps else 1.0, 20 + 2 * float(gaps.sum()) / step)
        _, odds, occam = best_between(
            lambda odds: fitted((odds - 1) / (odds + 1)).log_evidence, limits, step=0.8
        )
        return fitted((odds - 1) / (odds + 1), occam * (setup.hyper != "maximise"))

    def _follows(self, block: Block) -> Array:
        """Which rows come after the latest one seen."""
        return self._times(block) > (np.inf if self.last is None else self._times(self.last)[0])

    def whiten(self, block: Block) -> Whitening:
        """The result's rows are in order of time. Any that do not follow the latest are a fresh series."""
        block = self._in_order(block)
        early, kept = int((~self._follows(block)).sum()), np.arange(block.n_rows)
        if self.last is not None and early < block.n_rows:
            block = concatenate([block.take(slice(early)), self.last, block.take(slice(early, None))])
            kept += kept >= early
        lags, precision = self._chain(block, early)

        def mix(values: Array) -> Array:
            return np.asarray((values - (lags * np.roll(values, 1, axis=0).T).T)[kept])

        return Whitening(block, precision[kept], mix)

    def _chain(self, block: Block, restart: int = 0) -> tuple[Array, Array]:
        """For rows in order: each one's regression on the one before, and the precision of what is left."""
        weights = np.ones(block.n_rows) if block.weights is None else block.weights
        correlations = np.append(0, self._over(abs(np.diff(self._times(block)))))
        correlations[restart : restart + 1] = 0
        return correlations * np.sqrt(np.roll(weights, 1) / weights), weights / (1 - correlations**2)

    def given_others(self, block: Block) -> Whitening:
        """Each row less what its two neighbours say of its noise: a row of the precision matrix."""
        block = self._in_order(block)
        lags, precision = self._chain(block)
        before = lags * precision
        diagonal = precision + np.roll(lags * before, -1)

        def mix(values: Array) -> Array:
            told = before * np.roll(values, 1, axis=0).T + np.roll(before * values.T, -1, axis=-1)
            return np.asarray(values - (told / diagonal).T)

        return Whitening(block, diagonal, mix)

    def gather(self, setup: Setup, source: Source, layout: Layout) -> Tally:
        block = self._in_order(read_all(source))
        if self.last is not None and not self._follows(block).all():
            raise InputError(
                f"With AR(1) noise, new rows must come after the last {describe(self.on)} already fitted. "
                "To add earlier rows, refit on all of them."
            )
        tallies, noise = [], self
        for piece in HeldSource(block).blocks(4 * layout.design_rows):
            tallies.append(noise.fold(setup, layout, iter([piece])))
            noise = replace(self, last=piece.take(slice(-1, None)))
        return reduce(Tally.merge, tallies)

    def after(self, setup: Setup, source: Source) -> Self:
        block = read_all(source)
        last = concatenate([block.take(self._times(block).argmax(axis=0, keepdims=True))])
        weight = float(block.n_rows if block.weights is None else block.weights.sum())
        return replace(self, last=last, n_rows=self.n_rows + block.n_rows, weight=self.weight + weight)

    def _memory(self, block: Block) -> Array:
        """Each row's correlation with the latest row seen; zero for rows that do not come after it."""
        if self.last is None:
            return np.zeros(block.n_rows)
        return self._over(abs(self._times(block) - self._times(self.last))) * self._follows(block)

    def observe(self, setup: Setup, block: Block, design: Design) -> Observation:
        memory = self._memory(block)
        if self.last is None or not memory.any():
            return Observation(design, 0.0, np.ones(block.n_rows))
        # A row without a weight is predicted at the posterior's `new_weight`.
        usual = 1.0 if setup.noise_sd or setup.noise_prior else self.weight / self.n_rows
        before = 1.0 if self.last.weights is None else self.last.weights
        lags = memory * np.sqrt(before / (usual if block.weights is None else block.weights))
        values = design.dense() - lags[:, None] * setup.basis.rows(self.last).dense()
        return Observation(
            Design([Full(values)], block.n_rows, 1 - lags), lags * response(setup, self.last), 1 - memory**2
        )

    def correlate(self, block: Block, normals: Array) -> Array:
        times, follows = self._times(block), self._follows(block)
        result = np.empty_like(normals)
        for chain, known in ((~follows, None), (follows, self.last)):
            rows = np.flatnonzero(chain)[np.argsort(times[chain], kind="stable")]
            correlations = self._over(
                np.diff(times[rows], prepend=times[rows[:1]] if known is None else self._times(known))
            )
            correlations[: known is None] = 0
            noise, variance = np.zeros(normals.shape[1]), 0.0
            for row, correlation in zip(rows.tolist(), correlations.tolist(), strict=True):
                noise = correlation * noise + (1 - correlation**2) ** 0.5 * normals[row]
                variance = correlation**2 * variance + 1 - correlation**2
                result[row] = noise / (variance**0.5 or 1)
        return result
