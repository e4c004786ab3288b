"""The default prior of trends and drifting seasons: each coordinate is one innovation of a walk."""

import itertools
import math
from collections import Counter

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, factors_of
from bayeslin.bases.wandering import Copies, wandering_factor
from bayeslin.hyper.hyperparameter import Hyperparameter, Hyperprior
from bayeslin.linalg.blockmap import Tile
from bayeslin.linalg.recurrence import RunningSums
from bayeslin.priors.coordinates import Builder, UnseenPrior

# A half-Cauchy's tail, with more weight near zero: many series lack a wandering level, a slope or a drift.
_SCALE_PRIOR = Hyperprior(0.5, 0.25)
# A slope's tail is lighter. It can stand in for the level in the rows, but forecasts far worse if it does.
_SLOPE_PRIOR = Hyperprior(1.25, 0.25)


def add_walks(builder: Builder, i: int) -> None:
    """Each walk has a scale. So has its start, unless that is a constant which another term holds."""
    term, name = builder.basis.terms[i], builder.basis.names[i]
    own, copies, factors = wandering_factor(term), Copies.of(term), factors_of(term)
    assert own is not None
    positions = np.arange(term.width).reshape([factor.width for factor in factors])
    # A row for each of the wandering factor's columns, and a column for each copy.
    positions = np.moveaxis(positions, factors.index(own), 0)
    picks = np.indices(positions.shape[1:]).reshape(len(copies.others), term.width // own.width)
    positions, sets = positions.reshape(own.width, -1), copies.scale_sets(list(picks), picks.shape[1])
    unit = builder.unit / _size(builder, i, copies, positions[: own.starts[1]], len(own.amplitudes))
    start_label = own.start_label or ("" if _has_constant(builder, copies.others) else "start")

    def scale(labels: tuple[str, ...], sd: float, is_slope: bool = False) -> int:
        title, prior = f"{name}[{', '.join(labels)}]", _SLOPE_PRIOR if is_slope else _SCALE_PRIOR
        return builder.entry(Hyperparameter(title, prior=prior, unit=sd, of_walk=True))

    entries, sds = list[int](), []
    levels = itertools.product(*(_level_names(copies.others[j]) for j in copies.apart))
    for number, level in enumerate(levels):
        for walk, (low, high) in zip(own.walks, itertools.pairwise(own.starts), strict=True):
            rows, sd = positions[low:high, sets == number].reshape(walk.n_knots, -1), unit * walk.typical
            steps, start = scale((walk.label, *level), sd * walk.reported, walk.persistence > 0), None
            if start_label and not low:
                # A level's own start is one number, too few for a scale, so the levels share it.
                start = entries[1] if entries else scale((start_label,), unit)
            sizes = np.full(walk.n_knots, sd * math.sqrt(1 - walk.persistence**2))
            sizes[:2] = sd if start is None else unit, sd
            amplitudes = np.repeat(own.amplitudes, rows.shape[1] // len(own.amplitudes))
            sums = RunningSums(rows, np.outer(sizes, amplitudes), walk.persistence, term.width)
            entries += [steps, steps if start is None else start]
            sds += [sd, sizes[0]]
            counts = [rows.shape[1], rows.size - rows.shape[1]]
            builder.add([Tile(builder.first_row(i), 0, sums)], np.repeat([entries[-1], steps], counts), i)
    builder.unseen[i] = UnseenPrior(np.array(entries), np.array(sds))


def _level_names(factor: Basis) -> list[str]:
    return [str(level) for level in factor.ordered_levels.tolist()]  # type: ignore[attr-defined]


def _size(builder: Builder, i: int, copies: Copies, columns: Array, n_waves: int) -> float:
    """The root mean square of any numbers that multiply the walks, so that their units do not matter."""
    if all(levels for factor in copies.others for _, levels in factor.inputs):
        return 1.0
    squares = builder.squares(builder.basis.columns[i])[columns].sum() / math.ceil(n_waves / 2)
    return math.sqrt(squares) if squares > 1e-200 else 1.0


def _has_constant(builder: Builder, others: list[Basis]) -> bool:
    """Whether the model has the product of these factors as a term, which for none is the intercept."""
    wanted = sum((Counter(factor.powers()) for factor in others), Counter[object]())
    return any(term.powers() == wanted for term in builder.basis.terms) if others else bool(builder.constant)
