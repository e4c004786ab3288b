"""The prior, as the posterior of no rows."""

from dataclasses import replace

from bayeslin.errors import InputError
from bayeslin.fitting.conditioning import COMPACT
from bayeslin.fitting.passes import tally_of
from bayeslin.fitting.plan import choose_solver, make_plan
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State


def require_prior(setup: Setup, noise: bool) -> None:
    """Raise InputError, naming what to supply, unless the model says something before any data."""
    for name, term, prior in zip(setup.basis.names, setup.basis.terms, setup.priors, strict=True):
        if missing := term.unplaced():
            raise InputError(f"Before any data, {name} needs {missing}. Supply it, or fit first.")
        if not (term.is_offset or (prior is not None and prior.complete)):
            raise InputError(
                f"Before any data, {name} needs a proper, fixed prior, such as "
                f"prior={{{name!r}: Normal(mean=0, sd=1)}}. Supply one, or fit first."
            )
    if not setup.noise.is_plain:
        raise InputError("A noise model is learned from data. Fit first.")
    relative = not all(prior.absolute for prior, _ in setup.stated)
    unknown = setup.noise_sd is None and (setup.noise_prior is None or not _all_relative(setup))
    if unknown and (noise or relative):
        raise InputError(
            "Before any data, the noise is unknown. Supply noise_sd=, or a NormalInverseGamma prior."
        )


def _all_relative(setup: Setup) -> bool:
    return not any(prior.absolute for prior, _ in setup.stated)


def prior_state(setup: Setup, noise: bool = True) -> State:
    """With `noise` false only the function is wanted, and under absolute priors that needs no σ."""
    require_prior(setup, noise)
    noise_sd = setup.noise_sd or (None if setup.noise_prior else 1.0)
    setup = replace(setup, basis=setup.compacted(COMPACT), noise_sd=noise_sd, hyper="laplace")
    plan = make_plan(setup, choose_solver(setup, 0), 0).by_qr()
    return State.infer(setup, tally_of(setup, plan, ())).but(known_evidence=0.0)
