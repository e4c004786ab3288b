"""Which terms matter: every subset of a formula's terms, weighed by its evidence."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayeslin.api.fit import fit
from bayeslin.api.rows import input_rows, training_rows
from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.checking import finite_array, whole_number
from bayeslin.data.block import Block
from bayeslin.data.source import Source, read_all
from bayeslin.errors import InputError
from bayeslin.fitting.noise import Query
from bayeslin.fitting.passes import gather
from bayeslin.fitting.plan import make_plan
from bayeslin.fitting.state import State
from bayeslin.linalg.design import Design
from bayeslin.linalg.factors import row_squares
from bayeslin.linalg.moments import Moments
from bayeslin.memory import require_room_for_draws
from bayeslin.posterior.coefficients import Readout
from bayeslin.posterior.distribution import Distribution, StudentT
from bayeslin.posterior.functions import mean_of
from bayeslin.posterior.marginals import restored
from bayeslin.priors.g_priors import MixedG
from bayeslin.priors.stated import GPrior, NormalInverseGamma, Shrink
from bayeslin.selection.enumeration.model_space import Averaged, ModelSpace
from bayeslin.text import Paragraph, Printed, TextTable

MOST_TERMS, MOST_COLUMNS = 25, 500
# Only the full model's statistics are wanted. Under this prior it always exists, and needs no search.
_CARRIER = NormalInverseGamma(0, 1, 1, 1)


class Subset(NamedTuple):
    """One model. Its Bayes factor is against the model with none of the terms."""

    terms: tuple[str, ...]
    probability: float
    log_bayes_factor: float


@dataclass(frozen=True, eq=False, repr=False)
class AveragedCoefficients(Printed):
    """Moments over all the models, a coefficient being zero in those that lack its term."""

    names: list[str]
    mean: Array
    sd: Array
    cov: Array

    def paragraphs(self) -> list[Paragraph]:
        columns = zip(self.names, self.mean, self.sd, strict=True)
        rows = [[name, f"{mean:.4g}", f"{sd:.4g}"] for name, mean, sd in columns]
        return [TextTable(["coefficient", "mean", "sd"], rows)]


@dataclass(frozen=True, eq=False, repr=False)
class Subsets(Printed):
    """The posterior over every subset of the terms. Averages take a second pass, when first asked for."""

    # The probability that each term is in the model.
    inclusion: dict[str, float]
    # The most probable models, best first.
    top: list[Subset]
    # The full model, for its basis and statistics alone.
    _full: State
    _space: ModelSpace
    _log_total: float

    @property
    def n_models(self) -> int:
        return 1 << len(self.inclusion)

    @property
    def n_dropped(self) -> int:
        """How many rows every model left out, for a missing value in any term."""
        return self._full.tally.census.n_dropped

    @cached_property
    def _averaged(self) -> Averaged:
        return self._space.averaged(self._log_total)

    def _values(self, design: Design) -> tuple[Array, Array]:
        """The mean of each row's value, and a root of their covariance."""
        root = design.times(self._averaged.root, self._full.coordinates.origin[:-1])
        return mean_of(self._full, self._averaged.coefficients, Query(design)), root

    @cached_property
    def coef(self) -> AveragedCoefficients:
        basis = self._full.setup.basis
        mean, root = self._values(Readout(self._full).design(0, basis.size))
        return AveragedCoefficients(basis.public_names(), mean, np.sqrt(row_squares(root)), root @ root.T)

    def _at(self, block: Block, noise: bool) -> tuple[Array, Array, Array]:
        """`_values` for these rows, and the variance of their noise."""
        weights = np.full(block.n_rows, self._full.new_weight) if block.weights is None else block.weights
        mean, root = self._values(self._full.setup.basis.rows(block))
        return mean, root, noise * self._averaged.noise_variance / weights

    def _marginals(self, source: Source, noise: bool) -> Iterator[tuple[Array, Array, Array]]:
        for block in source.blocks(self._full.plan.prediction_rows):
            mean, root, variance = self._at(block, noise)
            sd, outside = np.sqrt(row_squares(root) + variance), self._full.tally.census.survey.outside(block)
            yield restored(block, mean), restored(block, sd), restored(block, outside, False)

    def _draw(self, source: Source, noise: bool, count: int, rng: np.random.Generator) -> Array:
        block, dof = read_all(source), self._space.dof
        require_room_for_draws(4, count, block.n_rows)
        mean, root, variance = self._at(block, noise)
        normals = rng.standard_normal((count, root.shape[1])) @ root.T
        normals += np.sqrt(variance) * rng.standard_normal(normals.shape)
        return restored(block, mean + normals * np.sqrt((dof - 2) / rng.chisquare(dof, (count, 1))))

    def predict(self, x: Any, *, noise: bool = True, weights: Any = None) -> Distribution:
        """A Student-t with exactly the mean and covariance of the average over all the models."""
        setup, dof = self._full.setup, self._space.dof
        source = input_rows(setup, x, weights, noise)
        mean, sd, outside = map(np.concatenate, zip(*self._marginals(source, noise), strict=True))
        modelled = StudentT(
            mean, sd * math.sqrt(1 - 2 / dof), dof, outside, partial(self._draw, source, noise)
        )
        return setup.noise.on_target_scale(modelled)

    def paragraphs(self) -> list[Paragraph]:
        terms = [[name, f"{share:.3f}"] for name, share in self.inclusion.items()]
        models = [
            [f"{model.probability:.4g}", f"{model.log_bayes_factor:.3f}", " + ".join(model.terms) or "(none)"]
            for model in self.top[:10]
        ]
        dropped = f" ({self.n_dropped:,} with missing values left out)" if self.n_dropped else ""
        return [
            f"{self.n_models:,} subsets, on {self._full.tally.census.n_rows:,.15g} rows{dropped}",
            TextTable(["term", "inclusion"], terms),
            TextTable(["probability", "log Bayes factor", "terms"], models, (2,)),
        ]


def subsets(
    formula: str,
    data: Any,
    *,
    prior: GPrior | MixedG | None = None,
    model_prior: str | tuple[float, float] = "uniform",
    top: int = 10,
    weights: Any = None,
    counts: Any = None,
) -> Subsets:
    """Score every subset of the formula's terms, of which there may be 25. The intercept is always kept.

    A subset with dependent columns, or too many for the rows, has probability zero.

    Args:
        formula, data, weights, counts: As for `fit`.
        prior: GPrior(g), HyperG(a) or ZellnerSiow(r); by default GPrior with g = N.
        model_prior: "uniform" over subsets, "beta-binomial" (uniform over sizes), or the pair (a, b).
        top: How many of the best models to list.

    >>> bl.subsets("y ~ x + z + g", data).inclusion
    """
    prior = GPrior() if prior is None else prior
    if not isinstance(prior, GPrior | MixedG):
        raise InputError(f"subsets needs prior=bl.GPrior(), bl.HyperG() or bl.ZellnerSiow(), not {prior!r}.")
    top = whole_number("top", top, 1, 2**MOST_TERMS)
    full = fit(
        formula, data, prior=_CARRIER, hyper="laplace", weights=weights, counts=counts, solver="dense"
    ).state
    log_priors = _log_priors(model_prior, _count_terms(full))
    setup, tally = replace(full.setup, prior=Shrink()), full.tally
    if not tally.statistics(setup).precise:
        # Sums of squares cannot tell columns that are dependent from those that nearly are.
        source = training_rows(setup, data, None, weights, counts)
        tally = gather(setup, source, make_plan(setup, "dense", source.n_rows).by_qr())
    assert isinstance(tally.sums, Moments)
    space = ModelSpace(setup, tally.sums, tally.census.n_rows, prior, log_priors)
    if not space.target_varies:
        raise InputError("The target is constant, so there is nothing for any term to explain.")
    found = space.scores(top)
    models = [
        Subset(tuple(name for bit, name in enumerate(space.names) if code >> bit & 1), probability, log)
        for code, probability, log in zip(
            found.codes.tolist(), found.probabilities.tolist(), found.log_bayes_factors.tolist(), strict=True
        )
    ]
    inclusion = dict(zip(space.names, found.inclusion.tolist(), strict=True))
    return Subsets(inclusion, models, State(setup, tally, np.empty(0)), space, found.log_total)


def _count_terms(full: State) -> int:
    """How many terms there are to choose among, if the model is one that can be enumerated."""
    basis, n_rows = full.setup.basis, full.tally.census.n_rows
    count = sum(bool(term.inputs) for term in basis.terms)
    if not count:
        raise InputError("The formula has no terms to choose among. Write y ~ . for every column.")
    if count > MOST_TERMS or basis.size > MOST_COLUMNS:
        raise InputError(
            f"subsets takes up to {MOST_TERMS} terms with {MOST_COLUMNS} columns, and this formula has "
            f"{count:,} with {basis.size:,}. For more, use bl.fit(formula, data, prior=bl.ARD())."
        )
    if n_rows < 4:
        raise InputError(f"subsets needs at least 4 complete rows, and there are {n_rows:g}.")
    for name in full.chosen:
        raise InputError(f"subsets needs fixed columns, so give the {name} a single value.")
    for term, name in zip(basis.terms, basis.names, strict=True):
        if term.is_offset:
            raise InputError(f"subsets cannot take {name}. Subtract it from the target: I(y - z) ~ x.")
        if term.sparsity.local and term.components()[-1].role == "penalised":
            raise InputError(
                f"'{name}' needs a prior of its own, and subsets gives all terms one g-prior. Write a group "
                "as C(g) and a curve as poly(x, 3), or weigh the models with bl.compare."
            )
    return count


def _log_priors(model_prior: Any, count: int) -> Array:
    """The log prior probability of a subset with each number of terms, up to a constant."""
    if isinstance(model_prior, str):
        if model_prior not in ("uniform", "beta-binomial"):
            raise InputError(
                f"model_prior must be 'uniform', 'beta-binomial' or (a, b), not {model_prior!r}."
            )
        if model_prior == "uniform":
            return np.zeros(count + 1)
        model_prior = (1, 1)
    shapes = finite_array("model_prior", model_prior, (1,))
    if len(shapes) != 2 or (shapes <= 0).any():
        raise InputError(f"model_prior=(a, b) needs two positive numbers, not {model_prior!r}.")
    taken, left = (np.r_[0, np.log(shape + np.arange(count)).cumsum()] for shape in shapes)
    return np.asarray(taken + left[::-1])
