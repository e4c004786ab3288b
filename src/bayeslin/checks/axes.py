"""What residuals are examined along: predictors, dates, levels and the fitted values."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.checks.scores import Scores
from bayeslin.data.block import Block, On
from bayeslin.data.expression import Expression, quote

# Of more predictors than this, a quick screen picks those that are tested.
_MOST_TESTED = 12
_MOST_SLOPES = 12
_MOST_SPARSE_COLUMNS = 40


class Bins(NamedTuple):
    """Each row's bin, in order along an axis. Rows with no value are in the last, which is one extra."""

    codes: Array
    size: int

    def sums(self, values: Array) -> Array:
        """From one value a row to their sum in each bin."""
        return np.bincount(self.codes, values, self.size + 1)[:-1]

    def spread(self, values: Array, fill: float = 0.0) -> Array:
        """From one value a bin to one a row."""
        return np.asarray(np.append(values, fill)[self.codes])


@dataclass(frozen=True, eq=False)
class Axis:
    """A value for each row, by which rows can be put in order or in groups. It is NaN where missing."""

    kind: Literal["number", "date", "levels", "fitted", "product", "slopes"]
    values: Array
    # An expression, a column of x, or None for an x of one column.
    on: On = None
    # The two axes of a product; for slopes, the number and the levels.
    factors: tuple["Axis", ...] = ()
    # How many axes like it are tested or screened. They share one chance of a false alarm.
    rivals: int = 1

    @cached_property
    def _sorted(self) -> tuple[Array, Array, Array]:
        distinct, codes, sizes = np.unique(self.values, return_inverse=True, return_counts=True)
        count = int((~np.isnan(distinct)).sum())
        return distinct[:count], codes, sizes[:count]

    @property
    def distinct(self) -> Array:
        return self._sorted[0]

    @property
    def tied(self) -> bool:
        """Whether any two rows have the same value."""
        return bool((self._sorted[2] > 1).any())

    @property
    def on_grid(self) -> bool:
        """Whether every gap between values is a whole number of steps, as with times."""
        gaps = np.diff(self.distinct)
        steps = gaps / np.median(gaps)
        return bool(np.allclose(steps, np.round(steps), rtol=0, atol=1e-6))

    def bins(self, most: int | None = None) -> Bins:
        """One for each value, or `most` of about equal size that keep ties together."""
        distinct, codes, sizes = self._sorted
        if most is None or len(distinct) <= most:
            return Bins(codes, len(distinct))
        used, merged = np.unique((np.cumsum(sizes) - sizes) * most // sizes.sum(), return_inverse=True)
        return Bins(np.append(merged, len(used))[codes], len(used))

    def centres(self, bins: Bins) -> Array:
        """Each bin's mean, on a scale from 0 to 1."""
        low, high = self.distinct[[0, -1]]
        return np.asarray(
            bins.sums((self.values - low) / (high - low)) / bins.sums(np.ones(len(self.values)))
        )


def smooth_directions(axis: Axis, bins: Bins, mass: Array, count: int) -> Array:
    """Ever rougher functions of the bins, starting with the constant, orthonormal under `mass`."""
    places = axis.centres(bins)
    if axis.kind in ("number", "date"):
        # Halfway to the ranks, so that neither a long tail nor a dense cluster goes unseen.
        places = (places + (np.cumsum(mass) - mass / 2) / mass.sum()) / 2
    orders = np.arange(min(count, bins.size))
    waves = np.where(orders < 5, np.arccos(np.clip(2 * places - 1, -1, 1))[:, None], np.pi * places[:, None])
    roots = np.sqrt(mass)[:, None]
    return np.asarray(np.linalg.qr(np.cos(waves * orders) * roots)[0] / roots)


def axes_of(scores: Scores, unused: list[Axis]) -> list[Axis]:
    """Every axis that is worth testing. `unused` are the table's columns that the model does not read."""
    residuals = scores.residuals
    setup, block = residuals.state.setup, residuals.block
    columns = {on: values for on, values in predictors(block).items() if values.min() < values.max()}
    dated = {quote(name) for name, kind in setup.kinds.items() if kind == "date"}
    dates = [axis for axis in unused if axis.kind == "date"]
    picked = _screened(scores, columns) if len(columns) > _MOST_TESTED else list(columns)
    count = len(columns) + len(dates) + len(block.labels)
    picked += [on for on in columns if on not in picked and on in dated][:_MOST_TESTED]
    numbers = [Axis("date" if on in dated else "number", columns[on], on, rivals=count) for on in picked]
    levels = [
        Axis("levels", labels.codes.astype(float), on, rivals=count)
        for on, labels in list(block.labels.items())[:_MOST_TESTED]
    ]
    pairs = [(a, b) for b in levels for a in numbers[:_MOST_SLOPES]]
    found = [
        *numbers,
        *(replace(axis, rivals=count) for axis in dates),
        *levels,
        *_best_product(scores, numbers, len(columns)),
        *(Axis("slopes", b.values, factors=(a, b), rivals=4 * len(pairs)) for a, b in pairs[:_MOST_SLOPES]),
    ]
    # With much leverage, fitted values follow their own residuals. With one input they show nothing new.
    apart = residuals.held_out or residuals.leverage.mean() < 0.1
    varied = np.ptp(residuals.fitted) > 1e-3 * residuals.raw.std()
    if apart and varied and len(columns) + len(block.labels) != 1:
        found.append(Axis("fitted", residuals.fitted, rivals=3))
    return [axis for axis in found if len(axis.distinct) > 1]


def predictors(block: Block) -> dict[On, Array]:
    """The numbers that the model reads, a column at a time."""
    numbers = block.numbers
    found: dict[On, Array] = {}
    for on, values in numbers.items():
        if isinstance(on, str):
            # Along x**2 there is nothing to see that x does not show.
            names = [quote(name) for name in Expression.parse(on).columns]
            if len(names) != 1 or names[0] == on or names[0] not in numbers:
                found[on] = values
        elif on is not None:
            found[on] = values
        elif isinstance(values, np.ndarray) or values.shape[1] <= _MOST_SPARSE_COLUMNS:
            matrix = values if isinstance(values, np.ndarray) else values.toarray()
            found.update({j if matrix.shape[1] > 1 else None: column for j, column in enumerate(matrix.T)})
    return found


def _standard(values: Array) -> Array:
    centred = values - values.mean()
    return np.asarray(centred / (np.sqrt(centred @ centred / len(values)) or 1))


def _screened(scores: Scores, columns: dict[On, Array]) -> list[On]:
    """The columns whose squares best follow the residuals, or which best follow their sizes."""
    residuals, sizes = _standard(scores.values), _standard(abs(scores.standardised))

    def promise(on: On) -> float:
        line = _standard(columns[on])
        bend = _standard(line * line - line * (line**2 @ line / len(line)))
        return float(max(abs(bend @ residuals), abs(line @ sizes), abs(bend @ sizes)))

    return sorted(columns, key=promise, reverse=True)[:_MOST_TESTED]


def _best_product(scores: Scores, axes: list[Axis], n_columns: int) -> list[Axis]:
    """The product of two predictors that best follows the residuals, if there are two."""
    if len(axes) < 2:
        return []
    lines = np.array([_standard(axis.values) for axis in axes])
    sizes = np.sqrt(lines**2 @ lines.T**2) + 1e-100
    promise = abs((lines * scores.values) @ lines.T) / sizes
    rows, columns = np.triu_indices(len(axes), 1)
    best = int(promise[rows, columns].argmax())
    i, j = rows[best], columns[best]
    pairs = n_columns * (n_columns - 1) // 2
    return [Axis("product", lines[i] * lines[j], factors=(axes[i], axes[j]), rivals=4 * pairs)]
