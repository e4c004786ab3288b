"""What a missing predictor leaves unknown."""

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


def with_new_gaps(state: State, block: Block, query: Query) -> Query:
    """A gap in a column that the fitted rows all had stands for any of that column's values."""
    for column in state.setup.fillable:
        gaps = block.numbers.get(gap_of(column), 0.0)
        if np.any(gaps) and not state.tally.census.survey.ranges[gap_of(column)][1]:
            shift, variance = effect_of(state, column)
            query = query._replace(
                offset=query.offset + shift * gaps, noise_variance=query.noise_variance + variance * gaps
            )
    return query
