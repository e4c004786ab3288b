"""A model before it has seen data, and after. Each gives the other, so they share this file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.api.derivative import derivative
from bayeslin.api.effects import design_matrix, difference, effect
from bayeslin.api.explanation import Explanation
from bayeslin.api.frames import coef_frame, predict_frame
from bayeslin.api.functions import Functions, PriorFunctions
from bayeslin.api.gaps import for_gaps, ready_for_gaps
from bayeslin.api.options import checked_hyper, checked_solver, make_setup
from bayeslin.api.rows import input_rows, remembering, sized, training_rows
from bayeslin.api.summary import Summary, summarise
from bayeslin.api.targets import fit_each
from bayeslin.api.to_arviz import to_arviz
from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis
from bayeslin.bases.sum import Sum
from bayeslin.caching import cached_property
from bayeslin.checking import whole_number
from bayeslin.errors import InputError
from bayeslin.fitting import conditioning
from bayeslin.fitting.before_data import prior_state, require_prior
from bayeslin.fitting.noise import NoiseModel
from bayeslin.fitting.setup import Hyper, PriorChoice, Setup, Solver
from bayeslin.fitting.state import State
from bayeslin.posterior import predictive
from bayeslin.posterior.coefficients import Coefficients, Readout
from bayeslin.posterior.density import log_density
from bayeslin.posterior.distribution import Distribution, Seed
from bayeslin.posterior.draws import Draws
from bayeslin.posterior.hyperparameters import distribution_of, values_of
from bayeslin.posterior.rivals import updated_rivals, with_rivals

if TYPE_CHECKING:
    from bayeslin.api.stream import Stream


class Model:
    """y = Φw + ε, with a prior on the coefficients w. Whatever is left out is learned from the evidence.

    Args:
        basis: The columns of Φ. No intercept is added.
        prior: One prior for every term except the intercept and pooled groups, or a dict by term name.
            By default plain terms are estimated as by least squares, and smooths and groups have learned
            scales.
        noise_sd: σ, if it is known.
        noise: `HeavyTails`, `Varying`, `AR1`, or a list of such. By default the noise is independent, with
            one sd.
        hyper: How learned scales and correlations enter the results. "auto" widens intervals by the doubt
            about them, and "integrate" averages over them by quadrature. "laplace" holds them at their mode,
            and "maximise" at their type-II maximum likelihood, which is REML.
        solver: "dense", "function" or "sparse". By default it follows from the sizes.

    >>> fit = bl.Model(bl.Intercept() + bl.Spline()).fit(x, y)
    """

    def __init__(
        self,
        basis: Basis,
        prior: PriorChoice = None,
        noise_sd: float | None = None,
        *,
        noise: NoiseModel | Sequence[NoiseModel] | None = None,
        hyper: Hyper = "auto",
        solver: Solver = "auto",
    ) -> None:
        self.setup = make_setup(basis, prior, noise_sd, noise, hyper, solver)

    @staticmethod
    def of(setup: Setup) -> "Model":
        model = Model.__new__(Model)
        model.setup = setup
        return model

    @property
    def basis(self) -> Sum:
        return self.setup.basis

    @property
    def prior(self) -> PriorChoice:
        return self.setup.prior

    @property
    def noise_sd(self) -> float | None:
        return self.setup.noise_sd

    def fit(
        self,
        x: Any,
        y: Any = None,
        *,
        weights: Any = None,
        counts: Any = None,
        hyper: Hyper | None = None,
        solver: Solver | None = None,
    ) -> "Posterior":
        """The posterior for x of shape (N,) or (N, D), and y of shape (N,).

        Args:
            x, y: Arrays, dense or sparse, in memory or in Dask. For a model that names its columns, a table.
            weights: A row has the variance σ²/weight.
            counts: A row stands for this many copies of itself.
            hyper, solver: In place of the model's own.

        >>> bl.Model(bl.Polynomial(3)).fit(x, y).coef.mean
        """
        setup, x = sized(self.setup, x)
        if hyper or solver:
            setup = replace(
                setup,
                hyper=checked_hyper(hyper or setup.hyper),
                solver=checked_solver(solver or setup.solver),
            )
        setup = remembering(setup, y, weights, counts)
        rows = training_rows(setup, x, y, weights, counts)
        return Posterior(conditioning.fit(for_gaps(setup, rows), rows))

    def fit_each(self, x: Any, Y: Any, *, weights: Any = None, counts: Any = None) -> list["Posterior"]:
        """A posterior for each column of Y, equal to `fit(x, Y[:, j])`.

        The targets share one pass over the rows and, if the prior has at most one scale, one decomposition.

        Args:
            x: The inputs, as for `fit`.
            Y: An array or frame of shape (N, targets).
            weights: Each row's precision, for every target.
            counts: How many copies of itself each row stands for.

        >>> fits = bl.Model(bl.Intercept() + bl.Spline()).fit_each(x, np.column_stack([y, y**2]))
        """
        states = fit_each(
            self.setup, x, Y, weights, counts, lambda y: self.fit(x, y, weights=weights, counts=counts).state
        )
        return list(map(Posterior, states))

    def predict(self, x: Any, *, noise: bool = True, weights: Any = None) -> Distribution:
        """The prior predictive: of a new observation, or with noise=False of the function."""
        require_prior(self.setup, noise)
        setup, x = sized(self.setup, x)
        return predictive.predict(prior_state(setup, noise), input_rows(setup, x, weights, noise), noise)

    def log_density(self, x: Any, y: Any = None, *, weights: Any = None, counts: Any = None) -> float:
        """The joint log density of rows under the prior, which is their log evidence."""
        setup, x = sized(self.setup, x)
        return log_density(prior_state(setup), training_rows(setup, x, y, weights, counts))

    @property
    def coef(self) -> Coefficients:
        """The prior over the coefficients."""
        state = prior_state(self._sized_by_prior(), noise=False)
        return Coefficients(Readout(state), range(state.setup.basis.size))

    def _sized_by_prior(self) -> Setup:
        """Linear() alone has as many columns as a prior with a vector or a matrix has entries."""
        sizes = [
            len(v)
            for p, _ in self.setup.stated
            for v in vars(p).values()
            if isinstance(v, np.ndarray) and v.ndim
        ]
        open_ = [term for term in self.basis.terms if term.inputs and term.n_inputs is None]
        if len(open_) != 1 or len(sizes) < 1 or self.basis.size > 1 + (len(self.basis.terms) > 1):
            return self.setup
        return sized(self.setup, np.zeros((1, max(sizes))))[0]

    def sample_functions(self, n: int, rng: Seed = None) -> PriorFunctions:
        """`n` functions drawn from the prior. Calling the result gives their values, of shape (n, rows)."""
        require_prior(self.setup, noise=False)
        return PriorFunctions(
            self.setup, whole_number("n", n, 0, 10**9), int(np.random.default_rng(rng).integers(2**63))
        )

    def online(self, forget: float = 1.0) -> "Stream":
        """A mutable posterior that starts from the prior and learns one row at a time."""
        # Streams need the compiler, which takes a while to load.
        from bayeslin.api.stream import Stream

        return Stream.from_prior(self._sized_by_prior(), forget, Posterior)

    def __repr__(self) -> str:
        options = {
            "prior": self.prior,
            "noise_sd": self.noise_sd,
            "noise": list(self.setup.noise.shape.parts) or None,
        }
        return f"Model({self.basis!r}{''.join(f', {k}={v!r}' for k, v in options.items() if v is not None)})"


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """A fit. It never changes: `update` returns another.

    Its methods take rows as the fit did: a table for a formula, and arrays otherwise.

    >>> fit = bl.fit("y ~ s(x) + z", data)
    >>> print(fit)
    >>> low, high = fit.predict(new).interval(0.95)
    """

    state: State

    @property
    def log_evidence(self) -> float:
        """log p(y | x, model), with every constant."""
        return self.state.log_evidence

    @property
    def noise_sd(self) -> float:
        """σ: as given, or as learned."""
        return self.state.noise_sd

    @property
    def edf(self) -> float:
        """The effective degrees of freedom: the trace of the hat matrix."""
        return self.state.edf

    @property
    def n_rows(self) -> float:
        """How many rows were used, each as often as its count."""
        count = self.state.tally.census.n_rows
        return int(count) if count.is_integer() else count

    @property
    def n_dropped(self) -> int:
        """How many rows were left out for a missing value."""
        return self.state.tally.census.n_dropped

    @property
    def solver(self) -> str:
        """Which solver ran: "dense", "function" or "sparse"."""
        return self.state.plan.solver

    @property
    def formula(self) -> str | None:
        return self.state.setup.formula

    @property
    def hyperparameters(self) -> dict[str, float]:
        """The most probable value of each thing that was learned, by name.

        Those are σ, prior sds in the data's units, correlations, orders and bandwidths.
        """
        return values_of(self.state)

    def hyperparameter(self, name: str) -> Distribution:
        """The posterior of one of `hyperparameters`.

        >>> low, high = bl.fit("y ~ x + (1 | g)", data).hyperparameter("(1 | g)").interval(0.95)
        """
        return distribution_of(self.state, name)

    @cached_property
    def coef(self) -> Coefficients:
        """The posterior over the coefficients."""
        return Coefficients(Readout(self.state), range(self.state.setup.basis.size))

    @property
    def model(self) -> "Model":
        """The model with this fit's basis: its knots, levels and bandwidths. Its fits merge with this one."""
        return Model.of(replace(self.state.setup, noise=self.state.setup.noise.frozen()))

    def predict(self, x: Any, *, noise: bool = True, weights: Any = None) -> Distribution:
        """A new observation at each row, or with noise=False the function itself.

        Args:
            x: The rows.
            noise: Whether the noise is included.
            weights: The new observations' own, for a fit that had weights.

        >>> low, high = bl.fit("y ~ s(x) + z", data).predict(new, noise=False).interval(0.95)
        """

        def alone(state: State, noise: bool) -> Distribution:
            return predictive.predict(state, input_rows(state.setup, x, weights, noise), noise)

        return with_rivals(self.state, alone, noise)

    def predict_mean(self, x: Any) -> Array:
        """`predict(x).mean` alone, which takes less work."""
        if self.state.rivals or self.state.setup.noise.parts:
            return self.predict(x).mean
        return predictive.predict_mean(self.state, input_rows(self.state.setup, x))

    def predict_frame(self, x: Any, *, level: float = 0.95, noise: bool = True, weights: Any = None) -> Any:
        """`predict` as the columns mean, sd, low and high, in a frame like `x`. A Dask frame's is lazy."""
        return predict_frame(self, x, level, noise, weights)

    def coef_frame(self, like: Any = "pandas", *, level: float = 0.95) -> Any:
        """The coefficients as the columns name, mean, sd, low and high.

        `like` is a frame of the kind wanted, or "pandas", "polars", "pyarrow" or "dict".
        """
        return coef_frame(self, like, level)

    def effect(self, term: str | Sequence[str], x: Any) -> Distribution:
        """What one term, or a list of them together, adds to the function at each row.

        It is measured from its mean over the fitted rows, and a pooled group's from the population.
        The intercept's effect is the rest, so the effects add up to the function.

        Args:
            term: A name as the summary shows it, or a list of them.
            x: The rows.

        >>> bl.fit("y ~ s(x) + z", data).effect("s(x)", new).mean
        """
        return effect(self.state, term, x)

    def explain(self, x: Any) -> Explanation:
        """Each term's share of the function at each row: every `effect`, by the term's name.

        Args:
            x: The rows.

        >>> shares = bl.fit("y ~ s(x) + z", data).explain(new)
        >>> low, high = shares["s(x)"].interval(0.95)
        """
        return Explanation.of(self.state, x)

    def derivative(self, x: Any, column: str | int | None = None) -> Distribution:
        """The function's slope along a column, through every term that reads it; per day for dates.

        Args:
            x: The rows.
            column: A name, or a position in an array. It may be left out if there is only one.

        >>> bl.fit("y ~ s(x) + z", data).derivative(new, "x").interval(0.95)
        """
        return derivative(self.state, x, column)

    def difference(self, a: Any, b: Any) -> Distribution:
        """f(a) − f(b), row by row. Either may be a single row, to compare with all of the other's.

        >>> bl.fit("y ~ s(x) + z", data).difference({"x": 0.8, "z": 0}, {"x": 0.2, "z": 0}).sd
        """
        return difference(self.state, a, b)

    def design_matrix(self, x: Any) -> Array:
        """Φ at these rows, with a column for each of `coef.names`."""
        return design_matrix(self.state, x)

    def to_arviz(
        self,
        x: Any = None,
        y: Any = None,
        *,
        draws: int = 1000,
        chains: int = 4,
        rng: Seed = None,
        weights: Any = None,
        counts: Any = None,
    ) -> Any:
        """Independent draws of the coefficients and the noise, as ArviZ's InferenceData.

        Given the fitted rows, with any `weights=` or `counts=`, it also holds their targets, replicates
        and log likelihoods.
        """
        return to_arviz(self, x, y, draws, chains, rng, weights, counts)

    def log_density(self, x: Any, y: Any = None, *, weights: Any = None, counts: Any = None) -> float:
        """The joint log density of new rows."""
        rows = training_rows(self.state.setup, x, y, weights, counts)
        return log_density(ready_for_gaps(self.state, rows), rows)

    def sample_functions(self, n: int, rng: Seed = None) -> Functions:
        """`n` functions drawn from the posterior. Call the result for their values, of shape (n, rows).

        Args:
            n: How many.
            rng: A seed or a NumPy generator.

        >>> bl.fit("y ~ s(x) + z", data).sample_functions(20, rng=0)(new)
        """
        return Functions(Draws.of(self.state, whole_number("n", n, 0, 10**9), np.random.default_rng(rng)))

    def update(self, x: Any, y: Any = None, *, weights: Any = None, counts: Any = None) -> "Posterior":
        """The posterior after these rows as well. Prior scales and the noise level are learned again.

        Args:
            x, y, weights, counts: The new rows, as the first were given.

        >>> bl.fit("y ~ s(x) + z", data).update(new).n_rows
        """

        def alone(state: State) -> State:
            rows = training_rows(state.setup, x, y, weights, counts)
            return conditioning.update(ready_for_gaps(state, rows), rows)

        return Posterior(alone(self.state).but(rivals=updated_rivals(self.state, alone)))

    def online(self, forget: float = 1.0) -> "Stream":
        """A mutable copy that learns one row at a time, with the basis and the prior scales frozen."""
        # Streams need the compiler, which takes a while to load.
        from bayeslin.api.stream import Stream

        return Stream.from_state(self.state, forget, Posterior)

    def summary(self) -> Summary:
        """What `print` shows, as data."""
        return summarise(self.state, self.coef)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def __getstate__(self) -> dict[str, State]:
        return {"state": self.state}


def merge(fits: Iterable[Posterior]) -> "Posterior":
    """The posterior of all the rows of several fits that share a basis.

    >>> first = bl.fit("y ~ s(x)", data)
    >>> both = bl.merge([first, first.model.fit(new)])
    """
    shards = list(fits) if isinstance(fits, Iterable) else [fits]
    if not shards or not all(isinstance(shard, Posterior) for shard in shards):
        raise InputError("merge takes a list of one or more fits.")
    return Posterior(conditioning.merge([shard.state for shard in shards]))
