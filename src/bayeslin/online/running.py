"""A posterior that takes one row at a time.

It keeps two summaries of the rows. The triangle of A, in the prior's coordinates, is brought up to date
by every row and answers predictions. The tally takes the rows a few hundred at a time, and is what an
ordinary `State` is made of.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.bases.sum import Sum
from bayeslin.data.block import Block, On
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.fitting.conditioning import following
from bayeslin.fitting.state import State
from bayeslin.fitting.tally import Census
from bayeslin.linalg.design import Design
from bayeslin.linalg.givens import absorb
from bayeslin.linalg.moments import Moments
from bayeslin.online import steps
from bayeslin.online.start import continued, reaching, require_narrow
from bayeslin.posterior.draws import Draws
from bayeslin.posterior.functions import function_at, known_part, unseen_variances
from bayeslin.posterior.predictive import extrapolated, observation

# How many rows wait to be tallied.
_WAITING_ROWS = 512
# Under an absolute prior, σ is learned again once the new rows are this share of the earlier ones.
_RELEARN_SHARE = 0.25


class Running:
    """The rows so far, under the prior of `start`, whose tally is dense and precise.

    `shapes` gives the shape of one row of each numeric input. If `plain`, those inputs are the
    working columns, so that a caller may write them to `columns` and call the steps itself.
    """

    def __init__(self, start: State, forget: float, shapes: dict[On, tuple[int, ...]], plain: bool) -> None:
        self.forget, self.shapes, self.plain = forget, shapes, plain
        self._begin(start)

    def _begin(self, start: State) -> None:
        assert isinstance(start.tally.sums, Moments)
        self.start, self.setup = start, start.setup
        self._census, self._sums = start.tally.census, start.tally.sums.rooted()
        width, size = 1 + start.setup.basis.width, -(-max(len(start.factor.mean), 1) // 4) * 4
        at = first = 1 if self.plain else width
        self._places: dict[On, slice] = {}
        for on, shape in self.shapes.items():
            self._places[on] = slice(at, at := at + math.prod(shape))
        self._first_waiting = steps.TOP + size + width
        columns = max(size + 4, width + steps.N_EXTRAS, at, steps.N_NUMBERS)
        self.work = work = _aligned(self._first_waiting + _WAITING_ROWS, -(-columns // 8) * 8)
        work[steps.NUMBERS, [steps.SIZE, steps.WIDTH, steps.INPUTS, steps.END]] = size, width, first, at
        work[steps.ROW, 0], work[steps.LOW], work[steps.HIGH] = 1, math.inf, -math.inf
        for on, limits in self._census.survey.ranges.items():
            work[steps.LOW, self._places[on]], work[steps.HIGH, self._places[on]] = limits
        factor = start.factor
        if start.coordinates.problem.couplings:
            # Forgetting restores the prior one coordinate at a time, so the triangle's must be independent.
            problem, point = start.factor.penalty.uncoupled()
            factor = start.tally.sums.system(problem).factor(point)
        self._pack_coordinates(factor.problem.transform.dense, width, size)
        self._pack_factor(factor, size)
        self._pack_noise()
        self._make_views()

    def _pack_coordinates(self, matrix: Array, width: int, size: int) -> None:
        work, coordinates = self.work, self.start.coordinates
        transform = work[steps.TOP + size : self._first_waiting, :size]
        transform[:, : len(coordinates.terms)] = matrix
        used = transform[:, 1:] != 0
        work[steps.FROM, :width] = 1 + used.argmax(axis=1)
        work[steps.TO, :width] = np.where(used.any(axis=1), size - used[:, ::-1].argmax(axis=1), 1)
        work[steps.ORIGIN, 1 : width + 1] = coordinates.origin
        work[steps.START, :width] = coordinates.problem.start

    def _pack_factor(self, factor: Any, size: int) -> None:
        work, count, pivots = self.work, len(factor.mean), factor.upper.diagonal()
        triangle, unit = work[steps.TOP : steps.TOP + size], factor.upper / pivots[:, None]
        triangle[:count, :count], triangle[:count, size] = unit, unit @ factor.mean
        # The padding is coordinates that no row touches, with a prior of their own.
        squares, penalties = np.ones((2, size))
        squares[:count], penalties[:count] = pivots**2, factor.penalty.diagonal
        np.fill_diagonal(triangle, squares)
        # A flat coordinate that rows have stopped touching decays to a floor, and not to 0/0. Under a stated
        # flat prior that is rounding, and under the default it keeps the sd within 10⁵ times what it was.
        floors = np.full(size, EPSILON**2)
        floors[:count][self.start.coordinates.expendable] = 1e-10
        work[steps.PENALTIES, :size] = np.where(penalties > 0, penalties, floors * squares)
        work[steps.NUMBERS, steps.RSS] = factor.rss

    def _pack_noise(self) -> None:
        start, numbers = self.start, self.work[steps.NUMBERS]
        objective, n_rows = start.objective, self._census.n_rows
        shape, scale = objective.level.prior or (0, 0)
        extra_rows = 2 * shape - start.coordinates.n_flat
        known = start.setup.noise_sd is not None
        if not known and self.forget < 1 and 1 / (1 - self.forget) + extra_rows <= 1:
            raise InputError(
                f"forget={self.forget:g} remembers about {1 / (1 - self.forget):.3g} rows, too few to "
                f"learn the noise beside {start.coordinates.n_flat} flat coefficients. Raise forget, or "
                "give noise_sd=."
            )
        # Only under a prior that is relative to σ can the noise be learned without changing A.
        self._relearns = not known and objective.absolute is not None
        self._due = _RELEARN_SHARE * n_rows
        tails = steps.SMOOTHED if len(objective.learned) else steps.CONJUGATE
        for entry, value in {
            steps.N_ROWS: n_rows,
            steps.EDF: start.edf,
            steps.PRIOR_SHARE: 1,
            steps.FORGET: self.forget,
            steps.KNOWN: start.noise_sd**2 * (known or self._relearns),
            steps.EXTRA_RSS: 2 * scale,
            steps.FLOOR: objective.level.floor / (n_rows or 1),
            steps.EXTRA_ROWS: extra_rows,
            steps.TAILS: steps.GAUSSIAN if known or not objective.use_priors else tails,
            steps.PRIOR_DOF: 2 * shape,
            steps.NEW_VARIANCE: 1 / start.new_weight,
        }.items():
            numbers[entry] = value

    def _make_views(self) -> None:
        self.columns = self.work[steps.ROW, 1 : 1 + self.setup.basis.width]
        self.results = self.work[steps.NUMBERS, : steps.N_RESULTS]

    def __setstate__(self, fields: dict[str, object]) -> None:
        vars(self).update(fields)
        saved, self.work = self.work, _aligned(*self.work.shape)
        self.work[...] = saved
        self._make_views()

    @property
    def n_rows(self) -> float:
        return float(self.work[steps.NUMBERS, steps.N_ROWS])

    def _put(self, block: Block, design: Design) -> None:
        row, at = self.work[steps.ROW], 1
        row[0] = 1 if design.constant is None else design.constant[0]
        for part in design.parts:
            row[at : (at := at + part.width)] = part.dense()
        for on, place in () if self.plain else self._places.items():
            values = block.numbers[on]
            row[place] = values if isinstance(values, np.ndarray) else values.toarray()

    def predict(self, block: Block, noise: bool) -> Array:
        """What `steps.predict` finds for a block of one row."""
        start, query = self.start, function_at(self.start, block)
        query = observation(start, block, query, self.setup.noise) if noise else query
        extra = np.sum(query.noise_variance + unseen_variances(start, start.mode, query))
        self._put(block, query.design)
        if not steps.predict(self.work, 0.0, float(extra)):
            raise _too_large()
        results = self.results.copy()
        # The step has put back the target's origin itself.
        results[steps.MEAN] += np.sum(
            known_part(start, query) - start.coordinates.origin[-1] * query.design.ones()
        )
        if query.unseen and extrapolated(start, block, query)[0]:
            results[steps.OUTSIDE] = 1
        return results

    def learn(self, block: Block) -> None:
        """Add a block of one row. If that raises, nothing has changed."""
        setup, count = self.setup, 1.0 if block.counts is None else float(block.counts[0])
        if (basis := reaching(self.start, block)) is not self.start.setup.basis:
            grown = self._grown(basis)
            grown.learn(block)
            vars(self).update(vars(grown))
            return
        noise = setup.noise.having_seen(block) if setup.noise.is_correlated else setup.noise
        (rows,) = setup.noise.expecting(block, lambda: self._function(block)).working_rows(block, 1)
        self._put(block, rows.design(setup.basis))
        precision = 1.0 if rows.precision is None else float(rows.precision[0])
        status = steps.learn(self.work, float(rows.y[0]), precision, count, float(block.target[0]))
        if status == steps.REFUSED:
            raise _too_large()
        if rows.log_excess is not None:
            excess = 2 * count * float(rows.log_excess[0])
            self._census = replace(self._census, log_precisions=self._census.log_precisions + excess)
        if noise is not setup.noise:
            self.setup = replace(setup, noise=noise)
        self.tidy(status, count)

    def _function(self, block: Block) -> tuple[float, float, float]:
        """The function's mean and variance at a block of one row, and σ."""
        found = self.predict(block, noise=False)
        noise_sd = self.setup.noise_sd or float(steps.noise_level(self.work)[0] ** 0.5)
        return float(found[steps.MEAN]), float(found[steps.SCALE]) ** 2, noise_sd

    def tidy(self, status: int, count: float) -> None:
        """What is due after `steps.learn` has taken a row."""
        if status == steps.FULL:
            self._tally()
        if self._relearns:
            self._due -= count
            if self._due <= 0:
                self._begin(self.state())

    @property
    def needs_tidying(self) -> bool:
        """Whether `tidy` must follow every row, and not only one that leaves no room."""
        return self._relearns

    def _grown(self, new: Sum) -> "Running":
        """A copy in a basis that has grown."""
        require_narrow(new.width)
        state = self.state()
        start = State.infer(replace(state.setup, basis=new), state.tally.carried(self.setup.basis, new))
        return Running(following(state, start), self.forget, self.shapes, self.plain)

    def _tally(self) -> None:
        """Take the waiting rows into the census and the sums."""
        numbers, width = self.work[steps.NUMBERS], 1 + self.setup.basis.width
        n_waiting = int(numbers[steps.WAITING])
        if not n_waiting:
            return
        rows = self.work[self._first_waiting :][:n_waiting]
        precisions, counts, targets = (
            rows[:, width + extra].copy() for extra in (steps.PRECISION, steps.COUNT, steps.TARGET)
        )
        counts *= self.forget ** np.arange(n_waiting - 1, -1, -1.0)
        decay, old = self.forget**n_waiting, self._census
        old = replace(old, log_precisions=decay * old.log_precisions, log_jacobians=decay * old.log_jacobians)
        old = old if decay == 1 else replace(old, count_digest=None)
        new = Census.of(self.setup, Block({}, {}, n_waiting, targets, precisions, counts))
        self._census = replace(old.merge(new), n_rows=self.n_rows)

        # The last of the columns taken is the response.
        origin = self._sums.origin if self._sums.weight else rows[0, 1 : width + 1].copy()
        rows[:, 1 : width + 1] -= origin if self.setup.noise.is_plain else rows[:, :1] * origin
        if (weights := precisions * counts).min() != 1 or weights.max() != 1:
            rows[:, : width + 1] *= np.sqrt(weights)[:, None]
        upper = np.ascontiguousarray(self._sums.matrix * math.sqrt(decay))
        absorb(upper, rows)
        self._sums, numbers[steps.WAITING] = Moments(origin, upper, True), 0

    def state(self) -> State:
        """The ordinary posterior of the rows so far."""
        self._tally()
        if self._sums is self.start.tally.sums:
            return self.start
        low, high = self.work[steps.LOW].copy(), self.work[steps.HIGH].copy()
        ranges = {
            on: (low[place].reshape(self.shapes[on]), high[place].reshape(self.shapes[on]))
            for on, place in self._places.items()
        }
        census = replace(self._census, survey=Survey(ranges))
        return continued(self.start, self.setup, census, self._sums)

    def draw(self, rng: np.random.Generator) -> tuple[Array, float]:
        """The coefficients of x, measured from the origin of `start`, and the σ that was drawn with them."""
        variance, dof = steps.noise_level(self.work)
        noise_sd = math.sqrt(variance if dof == math.inf else variance * dof / rng.chisquare(dof))
        normals = rng.normal(0, noise_sd, len(self.start.coordinates.terms))
        return steps.coefficients_at(self.work, normals), noise_sd

    def draws(self, count: int, rng: np.random.Generator) -> Draws:
        start = self.start
        coefficients, noise_sds = np.empty((1 + start.setup.basis.width, count)), np.empty(count)
        for i in range(count):
            coefficients[:, i], noise_sds[i] = self.draw(rng)
        return Draws(
            start, coefficients, noise_sds, start.mode[None], np.zeros(count, int), int(rng.integers(2**63))
        )


def _aligned(n_rows: int, n_columns: int) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    memory = np.zeros(n_rows * n_columns + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][: n_rows * n_columns].reshape(n_rows, n_columns)


def _too_large() -> InputError:
    return InputError(
        "This row lies so far out that its columns overflow. Correct it, or rescale the inputs."
    )
