"""A model after it has seen data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.api.rows import input_rows, training_rows
from bayeslin.api.summary import Summary, summarise
from bayeslin.arrays import Array
from bayeslin.checking import whole_number
from bayeslin.errors import InputError
from bayeslin.fitting import conditioning
from bayeslin.fitting.noise import Noise
from bayeslin.fitting.state import State
from bayeslin.posterior import predictive
from bayeslin.posterior.coefficients import Coefficients, Readout
from bayeslin.posterior.density import log_density
from bayeslin.posterior.distribution import Distribution, Seed
from bayeslin.posterior.draws import Draws
from bayeslin.posterior.hyperparameters import distribution_of, values_of

if TYPE_CHECKING:
    from bayeslin.api.model import Model
    from bayeslin.api.stream import Stream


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
        reading = self.state.setup.reading
        return reading.formula if reading else None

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
        from bayeslin.api.model import Model

        return Model.of(replace(self.state.setup, noise=self.state.setup.noise.restarted(fixed=True)))

    def predict(self, x: Any, *, noise: bool = True, weights: Any = None) -> Distribution:
        """A new observation at each row, or with noise=False the function itself."""
        return predictive.predict(self.state, input_rows(self.state.setup, x, weights, noise), noise)

    def predict_mean(self, x: Any) -> Array:
        """`predict(x).mean` alone, which takes less work."""
        return predictive.predict_mean(self.state, input_rows(self.state.setup, x))

    def predict_frame(self, x: Any, *, level: float = 0.95, noise: bool = True, weights: Any = None) -> Any:
        """`predict` as the columns mean, sd, low and high, in a frame like `x`. A Dask frame's is lazy."""
        from bayeslin.api.frames import predict_frame

        return predict_frame(self, x, level, noise, weights)

    def coef_frame(self, like: Any = "pandas", *, level: float = 0.95) -> Any:
        """The coefficients as the columns name, mean, sd, low and high.

        `like` is a frame of the kind wanted, or "pandas", "polars", "pyarrow" or "dict".
        """
        from bayeslin.api.frames import coef_frame

        return coef_frame(self, like, level)

    def effect(self, term: str | Sequence[str], x: Any) -> Distribution:
        """What one term, or a list of them together, adds to the function at each row.

        It is measured from its mean over the fitted rows, and a pooled group's from the population.
        The intercept's effect is the rest, so the effects add up to the function.
        """
        from bayeslin.api.effects import effect

        return effect(self.state, term, x)

    def derivative(self, x: Any, column: str | int | None = None) -> Distribution:
        """The function's slope along a column, through every term that reads it; per day for dates."""
        from bayeslin.api.derivative import derivative

        return derivative(self.state, x, column)

    def difference(self, a: Any, b: Any) -> Distribution:
        """f(a) − f(b), row by row. Either may be a single row, to compare with all of the other's."""
        from bayeslin.api.effects import difference

        return difference(self.state, a, b)

    def design_matrix(self, x: Any) -> Array:
        """Φ at these rows, with a column for each of `coef.names`."""
        from bayeslin.api.effects import design_matrix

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
        from bayeslin.api.to_arviz import to_arviz

        return to_arviz(self, x, y, draws, chains, rng, weights, counts)

    def log_density(self, x: Any, y: Any = None, *, weights: Any = None, counts: Any = None) -> float:
        """The joint log density of new rows."""
        return log_density(self.state, training_rows(self.state.setup, x, y, weights, counts))

    def sample_functions(self, n: int, rng: Seed = None) -> "Functions":
        """`n` functions drawn from the posterior. Call the result for their values, of shape (n, rows)."""
        return Functions(Draws.of(self.state, whole_number("n", n, 0, 10**9), np.random.default_rng(rng)))

    def update(self, x: Any, y: Any = None, *, weights: Any = None, counts: Any = None) -> "Posterior":
        """The posterior after these rows as well. Prior scales and the noise level are learned again."""
        return Posterior(
            conditioning.update(self.state, training_rows(self.state.setup, x, y, weights, counts))
        )

    def online(self, forget: float = 1.0) -> "Stream":
        """A mutable copy that learns one row at a time, with the basis and the prior scales frozen."""
        from bayeslin.api.stream import Stream

        return Stream.from_posterior(self, forget)

    def summary(self) -> "Summary":
        """What `print` shows, as data."""
        return summarise(self.state, self.coef)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def __getstate__(self) -> dict[str, State]:
        return {"state": self.state}


@dataclass(frozen=True, eq=False)
class Functions:
    """Drawn functions: the same ones at any input."""

    draws: Draws

    def __call__(self, x: Any) -> Array:
        setup = self.draws.state.setup
        values = predictive.evaluate(self.draws, input_rows(replace(setup, noise=Noise()), x))
        return setup.noise.on_target_scale(values)


def merge(fits: Iterable[Posterior]) -> Posterior:
    """The posterior of all the rows of several fits that share a basis.

    >>> first = bl.fit("y ~ s(x)", data)
    >>> both = bl.merge([first, first.model.fit(new)])
    """
    shards = list(fits) if isinstance(fits, Iterable) else [fits]
    if not shards or not all(isinstance(shard, Posterior) for shard in shards):
        raise InputError("merge takes a list of one or more fits.")
    return Posterior(conditioning.merge([shard.state for shard in shards]))
