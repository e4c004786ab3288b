"""Functions drawn from a posterior or a prior, to be called on any rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin.api.rows import input_rows, sized
from bayeslin.arrays import Array
from bayeslin.fitting.before_data import prior_state
from bayeslin.fitting.noise import Noise
from bayeslin.fitting.setup import Setup
from bayeslin.posterior import predictive
from bayeslin.posterior.draws import Draws


@dataclass(frozen=True, eq=False)
class Functions:
    """Drawn functions: the same ones at any input."""

    draws: Draws

    def __call__(self, x: Any) -> Array:
        setup = self.draws.state.setup
        values = predictive.evaluate(self.draws, input_rows(replace(setup, noise=Noise()), x))
        return setup.noise.on_target_scale(values)


@dataclass(frozen=True)
class PriorFunctions:
    """The coefficients are drawn again from the seed at each call, since only x tells how many there are."""

    setup: Setup
    count: int
    seed: int

    def __call__(self, x: Any) -> Array:
        setup, x = sized(self.setup, x)
        draws = Draws.of(prior_state(setup, noise=False), self.count, np.random.default_rng(self.seed))
        return Functions(draws)(x)
