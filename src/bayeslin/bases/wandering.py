"""What trends and drifting seasons share: coefficients that follow random walks in time."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, Component, Sparsity, Unseen, checked_on, factors_of, with_new_levels
from bayeslin.bases.categorical import Categorical
from bayeslin.bases.walk import START, Walk
from bayeslin.caching import cached_property
from bayeslin.checking import finite_array, positive_number, settle
from bayeslin.data.block import Block, On, describe
from bayeslin.data.durations import MONTH
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.linalg.design import Compressed, Part, compressed_rows, named_products, side_by_side

MOST_KNOTS = 5_000_000
# Times that come in bursts get no more knots than this for each of them.
_KNOTS_A_TIME = 10


def usual_step(times: Array) -> float:
    """The usual gap between these distinct times, which are in order."""
    gaps, span = np.diff(times), float(times[-1] - times[0])
    if not len(gaps):
        return 1.0
    step = float(np.quantile(gaps, 0.5, method="lower"))
    # Rounding must not add up over a long series.
    near = float(gaps[abs(gaps - step) < step / 8].mean())
    counts = np.rint(gaps / near)
    if (abs(gaps / near - counts) < 1 / 8).all():
        step, months = span / counts.sum(), round(near / MONTH)
        # Months differ in length, and so do the days on which clocks change.
        uneven = np.ptp(gaps / np.maximum(counts, 1)) > 0.01 and (abs(gaps - np.rint(gaps)) < 0.05).all()
        if uneven:
            step = months * MONTH if months and abs(step - months * MONTH) < 1.5 else max(round(step), 1)
    return float(step * math.ceil(span / step / (_KNOTS_A_TIME * len(times))))


def checked_duration(name: str, value: Any) -> float | None:
    if isinstance(value, str):
        raise InputError(f"{name} must be a number in the input's units, not {value!r}. Dates count days.")
    return None if value is None else positive_number(name, finite_array(name, value, (0,)).item())


class Wandering(Basis):
    """A sum of `walks`, each of which is repeated, independently, for every one of some `waves`.

    The columns run walk by walk, then knot by knot, then wave by wave. `origin` is a knot of every walk, and
    `span` the range of the times so far. More rows add knots, and leave those that there are as they are.
    """

    on: On
    step: float | None
    origin: float | None
    span: tuple[float, float] | None

    needs_survey = True
    # The label of the scale of the first knot's values. If there is none, they are a constant.
    start_label = ""

    def __post_init__(self) -> None:
        settle(self, on=checked_on(self.on), step=checked_duration("step", self.step))
        settle(self, needs_times=self.step is None)
        if (self.span is None) != (self.origin is None) or (self.span and not self.step):
            raise InputError("span and origin are set by a fit. Leave them out.")

    @property
    @abstractmethod
    def walks(self) -> Sequence[Walk]:
        """Before it is placed, any with two knots."""

    @property
    def amplitudes(self) -> Array:
        """Each wave's share of the walks' sd."""
        return np.ones(1)

    def waves(self, block: Block) -> Array:
        """The functions that the walks multiply, a column each."""
        return np.ones((block.n_rows, 1))

    def _default_step(self, times: Array) -> float:
        return usual_step(times)

    def _walk(self, label: str, spacing: float, persistence: float, typical: float) -> Walk:
        origin = self.origin or 0.0
        ends = Walk.knots_over(self.span or (0, 0), origin, spacing)
        return Walk(label, origin, spacing, *ends, persistence, typical)

    @cached_property
    def starts(self) -> list[int]:
        """Each walk's first column, and the end of the last."""
        return list(accumulate((walk.n_knots * len(self.amplitudes) for walk in self.walks), initial=0))

    @property
    def width(self) -> int:
        return self.starts[-1]

    @property
    def sparsity(self) -> Sparsity:
        return Sparsity(2 * len(self.walks) * len(self.amplitudes), local=True)

    def unplaced(self) -> str | None:
        return None if self.span else "rows on which to place its knots"

    def cover(self, survey: Survey) -> Self:
        if (seen := survey.span(self.on, type(self).__name__)) is None:
            return self
        low, high = self.span or seen
        if (span := (min(low, seen[0]), max(high, seen[1]))) == self.span:
            return self
        step = self.step or self._default_step(survey.times.get(self.on, np.unique(seen)))
        if not (span[1] - span[0]) / step <= MOST_KNOTS:
            raise InputError(
                f"{describe(self.on)} runs from {span[0]:.10g} to {span[1]:.10g}, which is over "
                f"{MOST_KNOTS:,} steps of {step:g} (a date counts days from 1970). Correct a stray time, "
                "or refit with a longer step=."
            )
        origin = low if self.origin is None else self.origin
        return replace(self, step=step, origin=origin, span=span)  # type: ignore[type-var]

    def carry(self, old: Self) -> Array:
        shifts = [
            (a.first - b.first) * len(self.amplitudes) for a, b in zip(old.walks, self.walks, strict=True)
        ]
        moves = np.array(self.starts[:-1]) + shifts - old.starts[:-1]
        return np.asarray(np.arange(old.width) + np.repeat(moves, np.diff(old.starts)))

    def design(self, block: Block) -> Part:
        waves, columns, values = self.waves(block), [], []
        for walk, start in zip(self.walks, self.starts, strict=False):
            knots, weights = walk.weights(block.vector(self.on))
            columns.append(start + knots[:, :, None] * waves.shape[1] + np.arange(waves.shape[1]))
            values.append(weights[:, :, None] * waves[:, None])
        rows = np.arange(block.n_rows + 1) * self.sparsity.nonzeros
        entries = np.hstack(values).ravel(), np.hstack(columns).ravel(), rows
        return Compressed(compressed_rows(entries, shape=(block.n_rows, self.width)))

    def components(self) -> Sequence[Component]:
        return (Component("penalised"),)

    def unseen(self, block: Block) -> Unseen | None:
        return unseen_steps(self, block)

    def powers(self) -> dict[object, int]:
        return {(self.on, type(self)): 1}


def wandering_factor(term: Basis) -> Wandering | None:
    """The trend or drifting season in a term, if it has one."""
    found = [factor for factor in factors_of(term) if isinstance(factor, Wandering)]
    if len(found) > 1:
        raise InputError("Trends and drifting seasons cannot be multiplied together. Add them: a + b.")
    return found[0] if found else None


class Copies(NamedTuple):
    """The other factors of a term that wanders. Each product of their columns has a copy of the walks."""

    others: list[Basis]
    # The positions in `others` of the factors whose levels each have their own scales.
    apart: list[int]

    @staticmethod
    def of(term: Basis) -> "Copies":
        others = [factor for factor in factors_of(term) if not isinstance(factor, Wandering)]
        shared = getattr(term, "shared", False)
        own = [isinstance(factor, Categorical) and not (factor.pooled or shared) for factor in others]
        return Copies(others, np.flatnonzero(own).tolist())

    def scale_sets(self, picks: Sequence[Array], count: int) -> Array:
        """For `count` copies with these columns of the others, the number of the set of scales of each."""
        numbers = np.zeros(count, int)
        for i in self.apart:
            numbers = numbers * self.others[i].width + picks[i]
        return numbers


def unseen_steps(term: Basis, block: Block) -> Unseen | None:
    """The walks' steps beyond their knots, and the whole walks of new groups.

    The components count the sets of scales, then the walks, then the increments and the start.
    """
    own, copies = wandering_factor(term), Copies.of(term)
    assert own is not None
    untouched = np.zeros(block.n_rows, bool)
    sides = [with_new_levels(f, block, f.design(block).sparse(), untouched) for f in copies.others]
    if len(own.amplitudes) > 1:
        sides.append((compressed_rows(own.waves(block) * own.amplitudes), range(len(own.amplitudes))))
    parts, keys, components = [], list[str](), []
    for number, walk in enumerate(own.walks):
        if (found := walk.unseen(block.vector(own.on), untouched)) is None:
            continue
        (features, steps), picks = found, list[Array]()
        named = [f"{walk.label} {step}" for step in steps.tolist()]
        if sides:
            features, named, (at, *picks) = named_products([(features, named), *sides])
            steps = steps[at]
        parts.append(features)
        keys += named
        scales = copies.scale_sets(picks, len(steps)) * len(own.walks) + number
        components.append(2 * scales + (steps == START))
    return Unseen(side_by_side(parts), keys, np.concatenate(components)) if keys else None
