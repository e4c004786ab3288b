"""From a fit back to its model as it was written, for fitting that again or a variant of it."""

from dataclasses import replace

from bayeslin.bases.sum import Sum
from bayeslin.data.compiler import gap_of
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State


def as_written(state: State) -> Setup:
    """The fit's setup with its orders, bandwidths and noise open again, and without the effects of gaps.

    The terms that remain keep their positions, since those effects come last.
    """
    setup, basis = state.setup, state.unchosen or state.setup.basis
    added = {name for name in map(gap_of, setup.fillable) if name not in (setup.formula or "")}
    size = sum(name not in added for name in basis.names)
    basis = Sum(basis.terms[:size], basis.names[:size])
    return replace(setup, basis=basis, noise=setup.noise.unfitted(state), held=None)
