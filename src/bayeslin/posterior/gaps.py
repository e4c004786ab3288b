"""What a missing predictor leaves unknown."""

from collections.abc import Sequence

import numpy as np

from bayeslin.data.block import Block
from bayeslin.data.compiler import gap_of
from bayeslin.data.gaps import TYPICAL
from bayeslin.data.table_source import typical_rows
from bayeslin.fitting.noise import Query
from bayeslin.fitting.state import State


def effect_of(state: State, column: str) -> tuple[float, float]:
    """How the function moves as the column takes its typical values in place of its fill.

    Returns the mean of the move, and its variance over σ².
    """
    setup = state.setup
    assert setup.reading is not None
    rows = typical_rows(setup.basis.inputs, setup.reading, column)
    values = setup.basis.rows(rows).times(state.factor.coefficients, state.coordinates.origin[:-1])
    return float(values.mean() - values[TYPICAL // 2]), float(values.var()) / state.noise_sd**2


def new_gaps(state: State, block: Block) -> list[str]:
    """The columns that some of these rows lack, and that the fitted rows all had."""
    ranges = state.tally.census.survey.ranges
    lacking = (column for column in state.setup.fillable if np.any(block.numbers.get(gap_of(column), 0)))
    return [column for column in lacking if not ranges[gap_of(column)][1]]


def with_gaps_in(state: State, block: Block, query: Query, columns: Sequence[str]) -> Query:
    """A gap in one of these columns stands for any of its values."""
    for column in columns:
        (shift, variance), gaps = effect_of(state, column), block.numbers[gap_of(column)]
        query = query._replace(
            offset=query.offset + shift * gaps, noise_variance=query.noise_variance + variance * gaps
        )
    return query
