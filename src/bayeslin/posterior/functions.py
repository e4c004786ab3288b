"""Linear functions of the coefficients, at one point of the hyperparameters."""

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.bases.basis import Unseen, is_pooled
from bayeslin.data.block import Block
from bayeslin.errors import InputError
from bayeslin.fitting.noise import Query
from bayeslin.fitting.state import Conditional, State
from bayeslin.fitting.working_rows import WorkingRows
from bayeslin.linalg.design import compressed_rows
from bayeslin.memory import require_memory
from bayeslin.posterior.gaps import new_gaps, with_gaps_in


def unseen_of(state: State, term: int, block: Block) -> Unseen | None:
    """The term's features at these rows that the fit has no coefficients for."""
    basis, stated = state.setup.basis.terms[term], state.setup.priors[term]
    unseen = basis.unseen(block)
    if unseen is None:
        return None
    # A stated prior extends to new coefficients only if they are like the term's own, as a spline's are not.
    alike = stated is None or is_pooled(basis) or basis.components()[-1].directions is None
    if alike and term in state.coordinates.unseen:
        return unseen
    if is_pooled(basis):
        raise InputError(
            f"{state.setup.basis.names[term]} meets the new level '{unseen.keys[0]}', for which its prior "
            "says nothing. Leave that prior at its default."
        )
    return None


def _all_unseen(state: State, block: Block) -> list[tuple[int, Unseen]]:
    return [(i, own) for i in range(len(state.setup.basis.terms)) if (own := unseen_of(state, i, block))]


def function_at(state: State, block: Block) -> Query:
    """The function's values at these rows."""
    query = Query(state.setup.basis.rows(block), _all_unseen(state, block))
    return with_gaps_in(state, block, query, new_gaps(state, block))


def working_query(state: State, rows: WorkingRows) -> Query:
    """The function's share of these working rows."""
    unseen = _all_unseen(state, rows.block)
    if rows.mix is not None:
        unseen = [(i, own._replace(features=compressed_rows(rows.mix(own.features)))) for i, own in unseen]
    return Query(rows.design(state.setup.basis), unseen)


def known_part(state: State, query: Query) -> Array | float:
    """The part of the values that is certain."""
    constant, coordinates = query.design.constant, state.coordinates
    total: Array | float = query.offset + coordinates.origin[-1] * (1 if constant is None else constant)
    for term, unseen in query.unseen:
        total = total + coordinates.unseen[term].mean * unseen.features.sum(axis=1)
    return total


def standardised_unseen(state: State, point: Array, query: Query) -> list[Sparse]:
    """Each term's unseen features, for coefficients that are independent with sd σ."""
    return [state.coordinates.unseen[term].standardised(unseen, point) for term, unseen in query.unseen]


def unseen_variances(state: State, point: Array, query: Query) -> Array | float:
    return sum((state.coordinates.unseen[term].variances(own, point) for term, own in query.unseen), 0.0)


def moments_of(state: State, conditional: Conditional, query: Query, n_rows: int = 0) -> tuple[Array, Array]:
    """Each value's mean, and its variance over σ² without the noise. `n_rows` will be asked in all."""
    means, variances = conditional.factor.predict(query.design, n_rows)
    return means + known_part(state, query), variances + unseen_variances(state, conditional.point, query)


def mean_of(state: State, coefficients: Array, query: Query) -> Array:
    """The values at these coefficients."""
    return np.asarray(
        query.design.times(coefficients, state.coordinates.origin[:-1]) + known_part(state, query)
    )


def covariance_of(state: State, conditional: Conditional, query: Query) -> Array:
    """The values' covariance over σ², without the noise."""
    n_rows = query.design.n_rows
    require_memory(
        3 * n_rows**2, f"The covariance of {n_rows:,} values", "Use .sd, or .sample() for joint draws."
    )
    unseen = standardised_unseen(state, conditional.point, query)
    return conditional.factor.covariance(query.design) + sum(own @ own.T.toarray() for own in unseen)


def mean_coefficients(state: State) -> Array:
    """The posterior mean of the coefficients of x."""
    pairs = zip(state.probabilities, state.conditionals(), strict=True)
    return np.asarray(
        sum(probability * conditional.factor.coefficients for probability, conditional in pairs)
    )
