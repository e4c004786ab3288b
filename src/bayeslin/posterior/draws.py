"""Whole functions drawn from the posterior, each with its own hyperparameters and σ."""

import hashlib
from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import Array
from bayeslin.fitting.noise import Query
from bayeslin.fitting.state import State
from bayeslin.hyper.integration import Nodes
from bayeslin.memory import require_memory
from bayeslin.posterior.functions import known_part, standardised_unseen
from bayeslin.posterior.marginals import function_doubt


def nodes_of(state: State, rng: np.random.Generator) -> Nodes:
    """Points that stand for the hyperparameters' posterior. Each is factored, so large fits get fewer."""
    if state.doubt is None:
        return state.nodes or Nodes(state.mode[None], np.ones(1))
    return state.doubt.nodes(state.objective, state.mode, 128 if state.setup.basis.width < 200 else 32, rng)


def t_multipliers(doubt: Array | float, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Factors that make standard normals Student-t, with 2/`doubt` degrees of freedom."""
    if not np.any(doubt):
        return np.ones(shape)
    dof = 2 / np.maximum(doubt, 1e-30)
    return np.asarray(np.sqrt(dof / rng.chisquare(dof, shape)))


@dataclass(frozen=True, eq=False)
class Draws:
    """Functions drawn from the posterior, one a column.

    A coefficient that the fit lacks, such as a new level's, is drawn from a stream keyed by the seed,
    the term and the level. So a function is the same wherever, and in whatever order, it is asked.
    """

    state: State
    coefficients: Array
    noise_sds: Array
    # The distinct points of the hyperparameters, and which of them each draw has.
    points: Array
    picks: Array
    seed: int

    @staticmethod
    def of(state: State, count: int, rng: np.random.Generator) -> "Draws":
        problem, (points, probabilities) = state.coordinates.problem, nodes_of(state, rng)
        require_memory(
            3 * count * len(problem.start), f"{count:,} draws of the coefficients", "Ask for fewer at a time."
        )
        picks = rng.choice(len(points), count, p=probabilities)
        coefficients, noise_sds = np.empty((len(problem.start), count)), np.empty(count)
        for index in np.unique(picks).tolist():
            own, size = picks == index if len(points) > 1 else slice(None), int((picks == index).sum())
            conditional = state.conditional(points[index]) if len(points) > 1 else state.at_mode
            _, factor, noise_sd, dof, _ = conditional
            noise_sds[own] = noise_sd * t_multipliers(2 / dof, (size,), rng)
            sds = noise_sds[own] * t_multipliers(function_doubt(state, dof) - 2 / dof, (size,), rng)
            centres = factor.coefficients[:, None]
            if state.doubt is not None:
                # A random sign keeps the draws' mean at the mode's, which is the mean that is reported.
                mode = state.factor.coefficients[:, None]
                centres = mode + (centres - mode) * rng.choice([-1, 1], size)
            coefficients[:, own] = centres + problem.transform.times(factor.draw(rng, size) * sds)
        return Draws(state, coefficients, noise_sds, points, picks, int(rng.integers(2**63)))

    def normals(self, term: int, key: str, shape: tuple[int, ...] = ()) -> Array:
        """Standard normals with a row for each draw, which depend only on the term, the key and the seed."""
        name = f"{self.state.setup.basis.names[term]}\0{key}".encode(errors="replace")
        stream = np.random.default_rng(
            [self.seed, int.from_bytes(hashlib.blake2b(name, digest_size=16).digest())]
        )
        return stream.standard_normal((len(self.noise_sds), *shape))

    def at(self, query: Query) -> Array:
        """The values without their noise, of shape (rows, draws)."""
        values = query.design.times(self.coefficients, self.state.coordinates.origin[:-1])
        normals = [
            np.array([self.normals(term, key) for key in own.keys]) * self.noise_sds
            for term, own in query.unseen
        ]
        for index in np.unique(self.picks).tolist() if normals else ():
            own = self.picks == index
            by_term = standardised_unseen(self.state, self.points[index], query)
            for features, drawn in zip(by_term, normals, strict=True):
                values[:, own] += features @ drawn[:, own]
        return np.asarray(values + np.reshape(known_part(self.state, query), (-1, 1)))

    def with_gaps(self, query: Query) -> Array:
        """`at` for a query of the function, whose only noise is what missing predictors leave unknown."""
        if not np.any(query.noise_variance):
            return self.at(query)
        sds = np.reshape(np.sqrt(query.noise_variance), (-1, 1)) * self.noise_sds
        return np.asarray(self.at(query) + sds * self.normals(0, "\0gap"))
