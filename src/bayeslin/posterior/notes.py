"""What the reader of a summary must be told about how a fit came about."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayeslin.bases.basis import factors_of
from bayeslin.bases.matern import Matern
from bayeslin.bases.wandering import Wandering
from bayeslin.fitting.assembly import coordinate_name
from bayeslin.fitting.state import State
from bayeslin.linalg.factors import Imprecise
from bayeslin.priors.stated import Shrink

# Kass and Raftery's threshold for very strong evidence: a Bayes factor of 150.
_STRONG = 5.0
# Shrinking fewer effects than this toward zero cannot be expected to predict better (James and Stein, 1961).
_FEWEST_SHRUNK = 3
_MOST_NAMED = 6


def notes_of(state: State) -> list[str]:
    notes = [
        *state.notes,
        *(f"The evidence chose {name} {scan.best:.4g}." for name, scan in state.chosen.items()),
    ]
    if state.rivals is not None:
        others, shares, _ = state.rivals
        notes.append(f"Predictions allow for doubt about the choice: this model has {shares[0]:.0%} of them.")
        for other, share in zip(others, shares[1:], strict=True):
            notes.append(f"{share:.0%} is from {other.setup.formula}.")
    if not state.converged and not state.at_rounding_level:
        notes.append(
            "The search for the hyperparameters did not converge, so do not trust this fit. "
            "Try a simpler model."
        )
    if state.assembly.too_few_rows:
        notes.append(
            "The rows are too few to estimate the plain terms freely, so those are shrunk toward zero "
            "together, as by prior=bl.Shrink(). The coefficients serve for prediction, and understate the "
            "effects."
        )
    notes += _inseparable(state)
    if (gain := _gain_from_shrinking(state)) > _STRONG:
        notes.append(
            f"The evidence favours prior=bl.Shrink() by {gain:.1f} nats. It should predict better, "
            "but it draws every coefficient toward zero, so keep this fit for reading effects."
        )
    if state.at_rounding_level:
        notes.append("The rows lie exactly on the fit, so the noise is floored at rounding level.")
    flexible = any(isinstance(factor, Wandering | Matern) for factor in state.setup.basis.factors)
    if state.at_rounding_level and flexible:
        notes.append(
            "Repeated rows and counts= can cause that. Drop the copies, or pass weights= in place of counts."
        )
    if state.setup.noise.is_logged:
        notes.append("Coefficients and noise are on the log scale; predictions are on the target's own.")
    return notes


def _inseparable(state: State) -> list[str]:
    """A sentence for each set of columns of which some combination is zero in every row."""
    coordinates, notes = state.coordinates, []
    # One of each term's is enough, unless they have names of their own.
    named = {coordinate_name(state.setup, coordinates, at): at for at in list(coordinates.inseparable)[:100]}
    for own, at in list(named.items())[:_MOST_NAMED]:
        involved = coordinates.inseparable[at]
        firsts = involved[np.unique(coordinates.terms[involved], return_index=True)[1]]
        some = np.union1d(firsts, involved[:50])
        names = dict.fromkeys(coordinate_name(state.setup, coordinates, i) for i in some.tolist())
        others = [name for name in names if name not in (own, "Intercept")]
        if not others and coordinates.constant is not None:
            is_product = len(factors_of(state.setup.basis.terms[coordinates.terms[at]])) > 1
            others = [
                "simpler terms, as when a combination of levels has no rows"
                if is_product
                else "the intercept"
            ]
        listed = ", ".join(others[:_MOST_NAMED]) + ", …" * (len(others) > _MOST_NAMED)
        notes.append(
            f"In these rows, {'part of ' * _is_part(state, at, own)}{own} cannot be told "
            f"from {listed or 'zero'}. The coefficients concerned are not determined, "
            "and their wide intervals say only that. Predictions for rows "
            "like the fitted ones are not affected."
        )
    return notes


def _is_part(state: State, coordinate: int, name: str) -> bool:
    """Whether the name is that of a term with other coordinates too."""
    terms = state.coordinates.terms
    return name in state.setup.basis.names and int((terms == terms[coordinate]).sum()) > 1


def _gain_from_shrinking(state: State) -> float:
    setup = state.setup
    if setup.prior is None and setup.held is None and state.coordinates.expendable.sum() >= _FEWEST_SHRUNK:
        with suppress(Imprecise):
            shrunk = replace(setup, prior=Shrink(), hyper=setup.quick_hyper)
            score = State.infer(shrunk, state.tally, state.point_by_name).log_score
            return score + state.log_occam - state.log_evidence
    return 0.0
