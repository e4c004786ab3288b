"""The posterior over the subsets of a model's terms, from the statistics of the full model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.bases.basis import Basis
from bayeslin.fitting.setup import Setup
from bayeslin.linalg.factors import root_of_gram, row_squares, triangle
from bayeslin.linalg.moments import Moments
from bayeslin.priors.g_priors import MixedG
from bayeslin.priors.stated import GPrior
from bayeslin.selection.enumeration.bayes_factors import KnownG, UnknownG
from bayeslin.selection.enumeration.sweep import Average, Batch, Branch, average, leaves

# A column depends on others if they leave less than this share of its length.
_DEPENDENT_SHARE = 1e-10
# Probabilities are summed by the values of this many bits of the code at a time.
_LOW_BITS = 13


class Ranking(NamedTuple):
    """`log_total` normalises prior × Bayes factor. The last three describe the best subsets, best first."""

    log_total: float
    inclusion: Array
    codes: Array
    log_bayes_factors: Array
    probabilities: Array


class Averaged(NamedTuple):
    """The mean of the coefficients of x, a root of their covariance, and the mean of σ²."""

    coefficients: Array
    root: Array
    noise_variance: float


def _directions(term: Basis, centred: bool) -> Array:
    """Working coefficients that span the term, less any constant that the intercept already supplies."""
    components = term.components()
    if centred and any(own.role == "constant" for own in components) and not term.by_level():
        rest = [own.directions for own in components if own.role != "constant" and own.directions is not None]
        return np.hstack(rest) if rest else np.eye(term.width)
    directions = term.directions()
    return np.eye(term.width) if directions is None or not term.size else directions.dense


def _bit_shares(tally: Array) -> Array:
    """For each bit of the index, lowest first, the share of the total at the indices that have it."""
    shares = []
    while len(tally) > 1:
        left, taken = tally.reshape(2, -1)
        tally = left + taken
        shares.append(taken.sum() / tally.sum())
    return np.array(shares[::-1])


class ModelSpace:
    """Bit i of a subset's code stands for `names[i]`. `log_priors` is by the number of terms."""

    def __init__(
        self, setup: Setup, sums: Moments, n_rows: float, prior: GPrior | MixedG, log_priors: Array
    ) -> None:
        basis = setup.basis
        candidates = [i for i, term in enumerate(basis.terms) if term.inputs]
        self.names = [basis.names[i] for i in candidates]
        self._sums, self._log_priors, self._centred = sums, log_priors, len(candidates) < len(basis.terms)
        self.dof = n_rows - self._centred

        own = [_directions(basis.terms[i], self._centred) for i in candidates]
        # Wide terms go first, where the tree has few nodes.
        order = sorted(range(len(own)), key=lambda bit: -own[bit].shape[1])
        edges = np.cumsum([0, *(own[bit].shape[1] for bit in order)]).tolist()
        spans = list(map(slice, edges, edges[1:]))
        transform = np.zeros((basis.width + 1, edges[-1] + 1))
        for bit, span in zip(order, spans, strict=True):
            transform[basis.columns[candidates[bit]], span] = own[bit]
        transform[-1, -1] = 1

        means = sums.origin + sums.offsets
        spread = sums.spread(np.arange(len(means)))
        upper = triangle((spread if self._centred else np.vstack([spread, means])) @ transform)
        lengths = np.sqrt(row_squares(upper.T))
        rounding = 64 * EPSILON * (abs(means) + np.sqrt(sums.variances)) @ abs(transform)
        lengths = np.where(lengths > rounding, lengths, np.where(rounding > 0, rounding, 1))
        self._transform, self._unit = transform[:-1, :-1] / lengths[:-1], float(lengths[-1])
        upper /= lengths
        self.target_varies = bool(row_squares(upper.T)[-1] > 1 - 1e-9)
        self._root = Batch.root(upper)
        tolerances = rounding / lengths + _DEPENDENT_SHARE
        self._terms = [Branch(1 << bit, tolerances[span]) for bit, span in zip(order, spans, strict=True)]
        # Subsets that fit to rounding all fit equally well.
        self._least = max(float(upper[-1, -1]), float(rounding[-1]) / self._unit, 1e3 * EPSILON, key=abs) ** 2
        self._most_columns = min(edges[-1], math.ceil(self.dof) - 1)
        self._factors = (
            KnownG(prior.g or n_rows, self.dof)
            if isinstance(prior, GPrior)
            else UnknownG(prior, n_rows, self.dof, self._most_columns, -math.log(self._least), 2 ** len(own))
        )

    def _read(self, nodes: Batch) -> tuple[Array, Array, Array, Array]:
        """Each leaf's size, gain, log Bayes factor, and the log of that times its prior probability."""
        sizes = np.minimum(nodes.sizes, self._most_columns)
        gains = -np.log(np.clip(nodes.unexplained, self._least, 1))
        logs = self._factors.logs(sizes, gains)
        logs[nodes.sizes > self._most_columns] = -math.inf
        return sizes, gains, logs, logs + self._log_priors.take(np.bitwise_count(nodes.codes))

    def scores(self, top: int) -> Ranking:
        n_bits = min(len(self.names), _LOW_BITS), max(len(self.names) - _LOW_BITS, 0)
        tallies = [np.zeros(2**bits) for bits in n_bits]
        best: Sequence[Array] = np.empty(0), np.empty(0, int), np.empty(0)
        highest = float(self._log_priors[0])
        for nodes in leaves(self._root, self._terms):
            _, _, logs, scores = self._read(nodes)
            before, highest = highest, max(highest, float(scores.max()))
            weights = np.exp(scores - highest)
            for tally, keys in zip(
                tallies, (nodes.codes & 2**_LOW_BITS - 1, nodes.codes >> _LOW_BITS), strict=True
            ):
                tally *= math.exp(before - highest)
                tally += np.bincount(keys, weights, len(tally))
            better = scores > (best[0].min() if len(best[0]) == top else -math.inf)
            best = [
                np.append(old, new[better])
                for old, new in zip(best, (scores, nodes.codes, logs), strict=True)
            ]
            if len(best[0]) > top:
                kept = np.argpartition(best[0], -top)[-top:]
                best = [values[kept] for values in best]
        inclusion, total = np.concatenate([_bit_shares(tally) for tally in tallies]), tallies[0].sum()
        scores, codes, logs = (values[np.lexsort((best[1], -best[0]))] for values in best)
        return Ranking(highest + math.log(total), inclusion, codes, logs, np.exp(scores - highest) / total)

    def averaged(self, log_total: float) -> Averaged:
        noise_variances = []

        def at_leaves(nodes: Batch) -> Average:
            # Given g: E w = (1 − t)ŵ, cov w = (1 − t)σ²(ΦᵀΦ)⁻¹, and E σ² = (u + tR²)/(n − 2).
            sizes, gains, _, scores = self._read(nodes)
            probability, u = np.exp(scores - log_total), np.exp(-gains)
            t, variance = self._factors.shrinkage(sizes, gains)
            share = probability / (self.dof - 2)
            noise_variances.append(share @ (u + t * (1 - u)))
            noise = share * ((1 - t) * u + (t * (1 - t) - variance) * (1 - u))
            return Average(probability, (t - 1)[None], (probability * variance)[None, None], noise)

        total, mean, scatter, _ = (values[..., 0] for values in average(self._root, self._terms, at_leaves))
        noise_variance = float(sum(noise_variances) / total) * self._unit**2 * self._sums.weight
        standard = np.column_stack([mean[:-1], root_of_gram(scatter[:-1, :-1] / total).T])
        slopes = self._unit * self._transform @ standard
        # The function passes through the means if there is an intercept, and through zero if not.
        through = self._sums.offsets if self._centred else -self._sums.origin
        both = np.vstack([-through[:-1] @ slopes, slopes])
        level = np.eye(len(both), 1) * math.sqrt(self._centred * noise_variance / self._sums.weight)
        both[0, 0] += through[-1]
        return Averaged(both[:, 0], np.hstack([both[:, 1:], level]), noise_variance)
