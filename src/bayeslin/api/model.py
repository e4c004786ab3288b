"""A model before it has seen data."""

from collections.abc import Sequence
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
from bayeslin.fitting import conditioning
from bayeslin.fitting.before_data import prior_state, require_prior
from bayeslin.fitting.noise import NoiseModel
from bayeslin.fitting.setup import Hyper, PriorChoice, Setup, Solver
from bayeslin.posterior import predictive
from bayeslin.posterior.coefficients import Coefficients, Readout
from bayeslin.posterior.density import log_density
from bayeslin.posterior.distribution import Distribution, Seed
from bayeslin.posterior.draws import Draws

if TYPE_CHECKING:
    from bayeslin.api.stream import Stream


class Model:
    """y = Φw + ε, with a prior on the coefficients w. Whatever is left out is learned from the evidence.

    Args:
        basis: The columns of Φ. No intercept is added.
        prior: One prior for every term except the intercept and pooled groups, or a dict by term name.
            By default plain terms are estimated as by least squares, and smooths and groups have learned scales.
        noise_sd: σ, if it is known.
        noise: `Varying`, `AR1`, or a list of such. By default the noise is independent, with one sd.
        hyper: How learned scales and correlations enter the results. "auto" widens intervals by the doubt about
            them, and "integrate" averages over them by quadrature. "laplace" holds them at their mode, and
            "maximise" at their type-II maximum likelihood, which is REML.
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

    def sample_functions(self, n: int, rng: Seed = None) -> "PriorFunctions":
        """`n` functions drawn from the prior. Calling the result gives their values, of shape (n, rows)."""
        require_prior(self.setup, noise=False)
        return PriorFunctions(
            self.setup, whole_number("n", n, 0, 10**9), int(np.random.default_rng(rng).integers(2**63))
        )

    def online(self, forget: float = 1.0) -> "Stream":
        """A mutable posterior that starts from the prior and learns one row at a time."""
        from bayeslin.api.stream import Stream

        return Stream.from_prior(self._sized_by_prior(), forget)

    def __repr__(self) -> str:
        options = {"prior": self.prior, "noise_sd": self.noise_sd, "noise": list(self.setup.noise.shape.parts) or None}
        return f"Model({self.basis!r}{''.join(f', {k}={v!r}' for k, v in options.items() if v is not None)})"


@dataclass(frozen=True)
class PriorFunctions:
    """The coefficients are drawn again from the seed at each call, since only x tells how many there are."""

    setup: Setup
    count: int
    seed: int

    def __call__(self, x: Any) -> Array:
        setup, x = sized(self.setup, x)
        return Functions(
            Draws.of(prior_state(setup, noise=False), self.count, np.random.default_rng(self.seed))
        )(x)
