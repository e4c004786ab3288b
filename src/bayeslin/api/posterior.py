"""A model after it has seen data."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.api.rows import input_rows, training_rows
from bayeslin.arrays import Array
from bayeslin.checking import whole_number
from bayeslin.errors import InputError
from bayeslin.inference import conditioning, predictive
from bayeslin.inference.coefficients import Coefficients, Readout
from bayeslin.inference.density import log_density
from bayeslin.inference.distribution import Distribution, Seed
from bayeslin.inference.functions import Draws
from bayeslin.inference.state import State

if TYPE_CHECKING:
    from bayeslin.api.model import Model
    from bayeslin.api.stream import Stream
    from bayeslin.api.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """A fit. It never changes: `update` returns another.

    Its methods take rows as the fit did: a table for a formula, and arrays otherwise.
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
        return self.state.tally.solver

    @property
    def formula(self) -> str | None:
        reading = self.state.setup.reading
        return reading.formula if reading else None

    @property
    def hyperparameters(self) -> dict[str, float]:
        """What was learned: prior sds by term, in the data's units; orders, bandwidths and the noise."""
        setup = self.state.setup
        found = {
            **self.state.scale_sds(),
            **setup.chosen,
            **(setup.noise.hyperparameters() if setup.noise else {}),
        }
        return found if setup.noise_sd else {"noise_sd": self.noise_sd, **found}

    @cached_property
    def coef(self) -> Coefficients:
        """The posterior over the weights."""
        return Coefficients(Readout(self.state), range(self.state.setup.basis.size))

    @property
    def model(self) -> "Model":
        """The model with this fit's basis: its knots, levels and bandwidths. Its fits can be merged with this."""
        from bayeslin.api.model import Model

        return Model.of(self.state.setup)

    def predict(self, x: Any, *, noise: bool = True, weights: Any = None) -> Distribution:
        """A new observation at each row, or with noise=False the function itself."""
        return predictive.predict(self.state, input_rows(self.state.setup, x, weights, noise), noise)

    def predict_mean(self, x: Any) -> Array:
        """`predict(x).mean` alone, which takes less work."""
        return predictive.predict_mean(self.state, input_rows(self.state.setup, x))

    def log_density(self, x: Any, y: Any = None, *, weights: Any = None, counts: Any = None) -> float:
        """The joint log density of new rows."""
        return log_density(self.state, training_rows(self.state.setup, x, y, weights, counts))

    def sample_functions(self, n: int, rng: Seed = None) -> "Functions":
        """`n` functions drawn from the posterior. Calling the result gives their values, of shape (n, rows)."""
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
        from bayeslin.api.summary import summarise

        return summarise(self)

    def __repr__(self) -> str:
        return str(self.summary())

    def __getstate__(self) -> dict[str, State]:
        return {"state": self.state}


@dataclass(frozen=True, eq=False)
class Functions:
    """Drawn functions: the same ones at any input."""

    draws: Draws

    def __call__(self, x: Any) -> Array:
        setup = self.draws.state.setup
        values = predictive.evaluate(self.draws, input_rows(replace(setup, noise=None), x))
        return np.exp(values) if setup.log_target else values


def merge(fits: Iterable[Posterior]) -> Posterior:
    """The posterior of all the rows of several fits that share a basis."""
    shards = list(fits) if isinstance(fits, Iterable) else [fits]
    if not shards or not all(isinstance(shard, Posterior) for shard in shards):
        raise InputError("merge takes a list of one or more fits.")
    return Posterior(conditioning.merge([shard.state for shard in shards]))
