"""A model before it has seen data."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.api.options import checked_hyper, checked_solver, make_setup
from bayeslin.api.posterior import Functions, Posterior
from bayeslin.api.rows import input_rows, remembering, sized, training_rows
from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis
from bayeslin.bases.sum import Sum
from bayeslin.checking import whole_number
from bayeslin.inference import conditioning, predictive
from bayeslin.inference.before_data import prior_state, require_prior
from bayeslin.inference.coefficients import Coefficients, Readout
from bayeslin.inference.density import log_density
from bayeslin.inference.distribution import Distribution, Seed
from bayeslin.inference.functions import Draws
from bayeslin.inference.noise.model import NoiseModel
from bayeslin.inference.setup import Hyper, PriorChoice, Setup, Solver

if TYPE_CHECKING:
    from bayeslin.api.stream import Stream


class Model:
    """y = Φw + ε, with ε ~ N(0, noise_sd²) and a prior on the weights w.

    `basis` gives the columns of Φ; none is added. `prior` is one prior for every column except
    Intercept(), or a dict by term name. A noise level, prior scale, order or bandwidth that is left
    out is learned from the evidence, in the way that `hyper` names: "laplace" pays for what it
    learns, "maximise" is plain type-II maximum likelihood, and "integrate" averages over it.
    """

    def __init__(
        self,
        basis: Basis,
        prior: PriorChoice = None,
        noise_sd: float | None = None,
        *,
        noise: NoiseModel | None = None,
        hyper: Hyper = "laplace",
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
    ) -> Posterior:
        """The posterior for x of shape (N,) or (N, D), and y of shape (N,).

        A row has variance σ²/weight, and stands for `counts` copies of itself.
        """
        setup, x = sized(self.setup, x)
        if hyper or solver:
            setup = replace(
                setup,
                hyper=checked_hyper(hyper or setup.hyper),
                solver=checked_solver(solver or setup.solver),
            )
        setup = remembering(setup, y, weights, counts)
        return Posterior(conditioning.fit(setup, training_rows(setup, x, y, weights, counts)))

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
        """The prior over the weights."""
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

    def sample_functions(self, n: int, rng: Seed = None) -> "PriorFunctions":
        """`n` functions drawn from the prior. Calling the result gives their values, of shape (n, rows)."""
        require_prior(self.setup, noise=False)
        return PriorFunctions(
            self.setup, whole_number("n", n, 0, 10**9), int(np.random.default_rng(rng).integers(2**63))
        )

    def online(self, forget: float = 1.0) -> "Stream":
        """A mutable posterior that starts from the prior and learns one row at a time."""
        from bayeslin.api.stream import Stream

        return Stream.from_model(self, forget)

    def __repr__(self) -> str:
        options = {"prior": self.prior, "noise_sd": self.noise_sd, "noise": self.setup.noise}
        return f"Model({self.basis!r}{''.join(f', {k}={v!r}' for k, v in options.items() if v is not None)})"


@dataclass(frozen=True)
class PriorFunctions:
    """The weights are drawn again from the seed at each call, since only x tells how many there are."""

    setup: Setup
    count: int
    seed: int

    def __call__(self, x: Any) -> Array:
        setup, x = sized(self.setup, x)
        return Functions(
            Draws.of(prior_state(setup, noise=False), self.count, np.random.default_rng(self.seed))
        )(x)
