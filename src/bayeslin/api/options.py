"""A model's options, checked."""

from collections.abc import Mapping
from typing import Any, cast, get_args

from bayeslin.bases.basis import Basis
from bayeslin.bases.sum import Sum
from bayeslin.checking import positive_number
from bayeslin.errors import InputError
from bayeslin.fitting.noise import Noise, NoiseModel
from bayeslin.fitting.setup import Hyper, Setup, Solver
from bayeslin.noise.heavy_tails import HeavyTails
from bayeslin.priors.stated import Prior

_HYPERS, _SOLVERS = get_args(Hyper), get_args(Solver)


def one_of(name: str, value: Any, options: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def checked_hyper(hyper: Any) -> Hyper:
    return cast(Hyper, one_of("hyper", "maximise" if hyper == "maximize" else hyper, _HYPERS))


def checked_solver(solver: Any) -> Solver:
    return cast(Solver, one_of("solver", solver or "auto", _SOLVERS))


def make_setup(basis: Any, prior: Any, noise_sd: Any, noise: Any, hyper: Any, solver: Any) -> Setup:
    if not isinstance(basis, Basis):
        advice = (
            "For a formula, use bl.fit(formula, data)." if isinstance(basis, str) else "Such as bl.Linear()."
        )
        raise InputError(f"A model needs a basis, not {basis!r}. {advice}")
    for one in () if prior is None else prior.values() if isinstance(prior, Mapping) else [prior]:
        if not isinstance(one, Prior):
            raise InputError(
                f"prior must be a prior such as bl.Normal(sd=1), or a dict of them by term, not {one!r}."
            )
    parts = [] if noise is None else list(noise) if isinstance(noise, list | tuple) else [noise]
    parts = [HeavyTails() if isinstance(part, str) and part.strip() == "t" else part for part in parts]
    for part in parts:
        if not isinstance(part, NoiseModel):
            advice = (
                "For a known level, use noise_sd=."
                if isinstance(part, int | float)
                else "Text other than 't' is for bl.fit."
            )
            raise InputError(
                f"noise must be a noise model such as bl.HeavyTails, bl.Varying or bl.AR1, "
                f"not {part!r}. {advice}"
            )
    terms = Sum.of(basis)
    if "Intercept 2" in terms.names:
        raise InputError("The basis has Intercept() twice. Remove one.")
    setup = Setup(
        terms,
        dict(prior) if isinstance(prior, Mapping) else prior,
        None if noise_sd is None else positive_number("noise_sd", noise_sd),
        checked_hyper(hyper),
        checked_solver(solver),
        Noise.of(*parts),
    )
    if prior is not None and setup.noise_prior and setup.noise_sd:
        raise InputError(
            "NormalInverseGamma is a prior on the noise, which noise_sd= fixes. Use Normal, or drop noise_sd."
        )
    return setup
