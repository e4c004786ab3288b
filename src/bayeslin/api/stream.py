"""A posterior that learns one row at a time."""

import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.api.functions import Functions
from bayeslin.api.rows import sized
from bayeslin.api.stream_rows import NUMBER_TYPES, RowReader, first_row, input_shapes, is_usable
from bayeslin.arrays import Array
from bayeslin.checking import whole_number
from bayeslin.errors import InputError
from bayeslin.fitting.before_data import require_prior
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State
from bayeslin.memory import require_memory
from bayeslin.online import steps
from bayeslin.online.forecast import Forecast
from bayeslin.online.running import Running
from bayeslin.online.start import before_data, frozen
from bayeslin.posterior.coefficients import Readout
from bayeslin.posterior.distribution import Distribution, Seed

if TYPE_CHECKING:
    from bayeslin.api.model import Posterior

_FLOAT = np.dtype(float)
_NDARRAY = np.ndarray
_predict, _learn = steps.predict, steps.learn


class Stream:
    """What `model.online()` and `fit.online()` return. It is mutable, so one thread at a time may use it.

    A row is a vector, a list or a number; for a formula, a dict or a frame of one row.
    Each new row multiplies the counts of those before it by `forget`. The prior is never forgotten.

    >>> stream = bl.fit("y ~ x", data).online(forget=0.99)
    >>> stream.learn({"x": 0.5, "y": 1.2})
    >>> stream.predict({"x": 0.7}).mean
    """

    def __init__(self, setup: Setup, forget: float, as_posterior: Callable[[State], "Posterior"]) -> None:
        if isinstance(forget, bool) or not isinstance(forget, numbers.Real) or not 1e-6 <= float(forget) <= 1:
            raise InputError(
                f"forget must be from 1e-6 to 1, such as 0.99 to remember about 100 rows, not {forget!r}."
            )
        self._setup: Setup = setup
        self._as_posterior: Callable[[State], Posterior] = as_posterior
        self._forget: float = float(forget)
        self._running: Running | None = None
        # The shape of a vector that is the working columns as it is, and the keys of such a dict.
        self._shape: tuple[int] | None = None
        self._names: list[str] | None = None
        self._posterior: Posterior | None = None
        self._readout: Readout | None = None

    @staticmethod
    def from_prior(setup: Setup, forget: float, as_posterior: Callable[[State], "Posterior"]) -> "Stream":
        stream = Stream(setup, forget, as_posterior)
        require_prior(setup, noise=True)
        unsized = setup.reading is None and any(
            isinstance(on, str) or (on is None and not levels and term.n_inputs is None)
            for term in setup.basis.terms
            for on, levels in term.inputs
        )
        if not unsized:
            stream._start(before_data(setup))
        return stream

    @staticmethod
    def from_state(state: State, forget: float, as_posterior: Callable[[State], "Posterior"]) -> "Stream":
        stream = Stream(state.setup, forget, as_posterior)
        stream._start(frozen(state))
        return stream

    def _start(self, start: State) -> None:
        self._setup, self._reader = start.setup, RowReader(start.setup)
        shapes = input_shapes(start.setup, start.tally.census.survey.ranges)
        self._running = running = Running(start, self._forget, shapes, self._reader.is_plain)
        self._tidy = running.needs_tidying
        # The triangle answers for the mode alone, so doubt about that is left to an ordinary posterior.
        self._doubtful = start.doubt is not None or (
            start.setup.hyper == "auto" and not start.setup.noise.is_plain
        )
        if self._reader.is_direct and not self._doubtful:
            self._names = self._reader.names
            self._shape = (start.setup.basis.width,) if self._reader.is_whole else None

    def _started_on(self, row: Any) -> "Stream":
        """A new stream that has taken its width from this row."""
        named = any(isinstance(on, str) for on, _ in self._setup.inputs)
        stream = Stream(self._setup, self._forget, self._as_posterior)
        stream._start(before_data(sized(self._setup, row if named else first_row(row))[0]))
        return stream

    @property
    def _started(self) -> Running:
        if self._running is None:
            raise InputError(
                "The stream does not know its number of columns until it has seen a row. "
                "Say how many, as in Linear(n_columns=5), or first call predict or learn."
            )
        return self._running

    @property
    def forget(self) -> float:
        return self._forget

    @property
    def n_rows(self) -> float:
        """How many rows it rests on: with forgetting, the sum of their decayed counts."""
        count = 0.0 if self._running is None else self._running.n_rows
        return int(count) if count.is_integer() else count

    @property
    def noise_sd(self) -> float:
        """σ: as given, or as learned so far."""
        return self._setup.noise_sd or float(steps.noise_level(self._started.work)[0] ** 0.5)

    def _put(self, running: Running, row: Any) -> bool:
        """Write a list or dict of plain numbers straight to the working columns, if it is those."""
        if self._names is not None and type(row) is dict:
            row = list(map(row.get, self._names))
        elif self._shape is None:
            return False
        elif type(row) is _NDARRAY:
            if usable := row.dtype.kind in "fiub" and row.shape in (self._shape, (1, *self._shape)):
                running.columns[...] = row
            return usable
        elif type(row) not in (list, tuple):
            row = [row]
        if len(row) != len(running.columns) or not NUMBER_TYPES.issuperset(map(type, row)):
            return False
        try:
            running.columns[...] = row
        except OverflowError:
            return False
        return True

    def predict(self, row: Any, *, noise: bool = True, weights: Any = None) -> Distribution:
        """A new observation at the row, or with noise=False the function itself. A matrix is several rows."""
        running = self._running
        if running is None:
            started = self._started_on(row)
            prediction = started.predict(row, noise=noise, weights=weights)
            vars(self).update(vars(started))
            return prediction
        # Spelled out here and in `learn`, since one more call would add a tenth to the time.
        if type(row) is _NDARRAY and row.shape == self._shape and row.dtype is _FLOAT:
            running.columns[...] = row
            direct = True
        else:
            direct = self._put(running, row)
        if direct and weights is None and _predict(running.work, 1.0 if noise else 0.0, 0.0):
            return Forecast(running.results.copy())
        block = self._reader.to_predict(row, weights, noise)
        if block is None or self._doubtful:
            return self.posterior().predict(row, noise=noise, weights=weights)
        forecast = Forecast(running.predict(block, noise)) if block.n_rows else Forecast.of_missing_row()
        return self._setup.noise.on_target_scale(forecast)

    def learn(self, row: Any, y: Any = None, *, weights: Any = None, counts: Any = None) -> None:
        """Add one row. A formula's row may hold its own target. A row that is refused changes nothing."""
        running, self._posterior = self._running, None
        if running is None:
            started = self._started_on(row)
            started.learn(row, y, weights=weights, counts=counts)
            vars(self).update(vars(started))
            return
        if type(row) is _NDARRAY and row.shape == self._shape and row.dtype is _FLOAT:
            running.columns[...] = row
            direct, target = True, y
        else:
            direct = self._put(running, row)
            target = row.get(self._reader.target) if y is None and type(row) is dict else y
        if direct and weights is counts is None and (isinstance(target, float) or is_usable(target)):
            target = float(target)
            status = _learn(running.work, target, 1.0, 1.0, target)
            if not (status or self._tidy):
                return
            if status != steps.REFUSED:
                running.tidy(status, 1.0)
                return
        block = self._reader.to_learn(row, y, weights, counts)
        if block.n_rows:
            running.learn(block)

    def sample(self, rng: Seed = None) -> Array:
        """One draw of the coefficients, in the order of `posterior().coef.names`."""
        running = self._started
        if self._readout is None or self._readout.state is not running.start:
            self._readout = Readout(running.start)
        if self._readout.compacted:
            return np.asarray(self.posterior().coef.sample(1, rng)[0])
        return self._readout.apply(running.draw(np.random.default_rng(rng))[0])

    def sample_functions(self, n: int = 1, rng: Seed = None) -> Functions:
        """`n` functions drawn as things stand. Calling the result gives their values, of shape (n, rows)."""
        running, count = self._started, whole_number("n", n, 0, 10**9)
        require_memory(count * len(running.columns), f"{count:,} draws of the coefficients", "Ask for fewer.")
        return Functions(running.draws(count, np.random.default_rng(rng)))

    def posterior(self) -> "Posterior":
        """An ordinary fit of the rows so far, which later rows do not change."""
        if self._posterior is None:
            self._posterior = self._as_posterior(self._started.state())
        return self._posterior

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_posterior": None, "_readout": None}

    def __repr__(self) -> str:
        model = self._setup.formula or self._setup.basis
        return f"<Stream of {model!r}: {self.n_rows:,.7g} rows, forget={self._forget:g}>"
