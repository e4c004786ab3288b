"""Linear functions of the weights, and whole functions drawn from the posterior."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Novel
from bayeslin.data.block import Block
from bayeslin.errors import InputError
from bayeslin.inference.state import Conditional, State
from bayeslin.linalg.design import Design
from bayeslin.memory import require_memory


class Query(NamedTuple):
    """One value a row: design·w, plus features that the fit has no weights for (by term), plus an offset."""

    design: Design
    novel: Sequence[tuple[int, Novel]] = ()
    offset: Array | float = 0.0

    def known(self, state: State) -> Array | float:
        """The part of the values that is certain."""
        constant, coordinates = self.design.constant, state.coordinates
        total = self.offset + coordinates.origin[-1] * (1 if constant is None else constant)
        for term, novel in self.novel:
            total = total + coordinates.spares[term].mean * novel.features.sum(axis=1)
        return total  # type: ignore[no-any-return]


def novel_of(state: State, term: int, block: Block) -> Novel | None:
    """The term's features at these rows that the fit has no weights for."""
    basis, stated = state.setup.basis.terms[term], state.setup.priors[term]
    novel = basis.novel(block) if basis.needs_survey else None
    if novel is None or (term in state.coordinates.spares and (basis.local or stated is None)):
        return novel
    if basis.local:
        raise InputError(
            f"{state.setup.basis.names[term]} meets the new level '{novel.keys[0]}', for which its prior "
            "says nothing. Leave that prior at its default."
        )
    return None


def function_at(state: State, block: Block) -> Query:
    """The function's values at these rows."""
    basis = state.setup.basis
    design = basis.rows(block)
    return Query(
        design, [(i, novel) for i in range(len(basis.terms)) if (novel := novel_of(state, i, block))]
    )


def spare_sd(state: State, log_penalties: Array, term: int) -> float:
    """The prior sd, over σ, of one of the term's weights that no row has touched."""
    spare = state.coordinates.spares[term]
    return spare.unit * math.exp(-log_penalties[spare.group] / 2)


def marginals(state: State, conditional: Conditional, query: Query, n_rows: int = 0) -> tuple[Array, Array]:
    """Each value's mean, and its variance over σ². The query is one of several with `n_rows` in all."""
    factor = conditional.factor
    means, variances = factor.predict(query.design, state.coordinates.origin[:-1], n_rows)
    for term, novel in query.novel:
        variances += spare_sd(state, factor.log_penalties, term) ** 2 * novel.features.power(2).sum(axis=1)
    return means + query.known(state), variances


def mean_of(state: State, weights: Array, query: Query) -> Array:
    """The values at these weights."""
    return np.asarray(query.design.times(weights, state.coordinates.origin[:-1]) + query.known(state))


def covariance_of(state: State, conditional: Conditional, query: Query) -> Array:
    """The values' covariance over σ²."""
    n_rows = query.design.n_rows
    require_memory(
        3 * n_rows**2, f"The covariance of {n_rows:,} values", "Use .sd, or .sample() for joint draws."
    )
    covariance = conditional.factor.covariance(query.design)
    for term, novel in query.novel:
        sd = spare_sd(state, conditional.factor.log_penalties, term)
        covariance += sd**2 * (novel.features @ novel.features.T).toarray()
    return covariance


def mean_weights(state: State) -> Array:
    """The posterior mean of the weights of x."""
    pairs = zip(state.weights, state.conditionals(), strict=True)
    return np.asarray(sum(weight * conditional.factor.weights for weight, conditional in pairs))


@dataclass(frozen=True, eq=False)
class Draws:
    """Functions drawn from the posterior, one a column.

    A weight that the fit lacks, such as a new level's, is drawn from a stream keyed by the seed,
    the term and the level. So a function is the same wherever, and in whatever order, it is asked.
    """

    state: State
    weights: Array
    noise_sds: Array
    spare_sds: dict[int, Array]
    seed: int

    @staticmethod
    def of(state: State, count: int, rng: np.random.Generator) -> "Draws":
        problem = state.coordinates.problem
        require_memory(
            3 * count * len(problem.start), f"{count:,} draws of the weights", "Ask for fewer at a time."
        )
        picks = rng.choice(len(state.weights), count, p=state.weights)
        weights, noise_sds = np.empty((len(problem.start), count)), np.empty(count)
        spare_sds = {term: np.empty(count) for term in state.coordinates.spares}
        for index in np.unique(picks).tolist():
            own = picks == index if state.points is not None else slice(None)
            factor, noise_sd, dof = state.conditional(index)
            size = len(picks[own])
            noise_sds[own] = sds = noise_sd * (
                np.sqrt(dof / rng.chisquare(dof, size)) if dof < math.inf else 1
            )
            weights[:, own] = factor.weights[:, None] + problem.transform.times(factor.draw(rng, size) * sds)
            for term, values in spare_sds.items():
                values[own] = sds * spare_sd(state, factor.log_penalties, term)
        return Draws(state, weights, noise_sds, spare_sds, int(rng.integers(2**63)))

    def normals(self, term: int, key: str, shape: tuple[int, ...] = ()) -> Array:
        name = f"{self.state.setup.basis.names[term]}\0{key}".encode(errors="replace")
        stream = np.random.default_rng(
            [self.seed, int.from_bytes(hashlib.blake2b(name, digest_size=16).digest())]
        )
        return stream.standard_normal((len(self.noise_sds), *shape))

    def at(self, query: Query) -> Array:
        """The values, of shape (rows, draws)."""
        values = query.design.times(self.weights, self.state.coordinates.origin[:-1])
        for term, (features, keys) in query.novel:
            used = np.unique(features.indices)
            if len(used):
                normals = np.array([self.normals(term, keys[j]) for j in used.tolist()])
                values += features[:, used] @ normals * self.spare_sds[term]
        return np.asarray(values + np.reshape(query.known(self.state), (-1, 1)))
