"""Whether the evidences of several fits can be set against each other."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayeslin.api.model import Posterior
from bayeslin.errors import InputError
from bayeslin.fitting.state import State
from bayeslin.linalg.problem import FLAT


class _FlatPart(NamedTuple):
    """A term's directions with a flat prior, and sizes that tell them from others whatever their name."""

    name: str
    n_directions: int
    sizes: tuple[float, ...]


_CONSTANT = _FlatPart("the intercept", 1, (1.0, 0.0))


def require_comparable(fits: Mapping[Any, Posterior]) -> None:
    """Raises InputError, with the reason, unless every ratio of their evidences is a Bayes factor."""
    unpaid = [name for name, fit in fits.items() if _maximised(fit.state)]
    paying = [name for name, fit in fits.items() if fit.state.setup.hyper != "maximise"]
    if unpaid and paying:
        raise InputError(
            f"'{unpaid[0]}' and '{paying[0]}' cannot be compared: the first has hyper='maximise', so its "
            "evidence does not pay for what it learned. Fit them all with the same hyper=."
        )
    (first, a), *others = fits.items()
    for difference in (_rows, _noise, _flat_priors):
        for name, b in others:
            if reason := difference(a.state, b.state, f"'{first}'", f"'{name}'"):
                raise InputError(f"'{first}' and '{name}' cannot be compared: {reason}")


def _rows(a: State, b: State, first: str, second: str) -> str | None:
    one, other = a.tally.census, b.tally.census
    if abs(one.n_rows - other.n_rows) > 1e-12 * one.n_rows:
        reason = f"they were fitted to different rows ({one.n_rows:,.15g} and {other.n_rows:,.15g} of them)."
    elif not one.has_same_targets(other):
        reason = "they were fitted to different rows, or to different targets or counts."
    else:
        return None
    if one.n_dropped or other.n_dropped:
        return (
            f"{reason} Missing values cost {first} {one.n_dropped:,} rows and {second} {other.n_dropped:,}. "
            "Keep only the rows that are complete for every model."
        )
    return f"{reason} Fit both to the same rows and the same target; log(y) ~ … does compare with y ~ …."


def _maximised(state: State) -> bool:
    setup = state.setup
    return setup.hyper == "maximise" and bool(
        setup.noise_sd is None
        or state.chosen
        or not setup.noise.is_plain
        or len(state.for_evidence.objective.free)
    )


def _noise_rule(state: State) -> str:
    if state.setup.noise_sd is not None:
        return "a known noise_sd"
    if state.setup.hyper == "maximise":
        return "an unknown noise level that it maximises over"
    if state.setup.noise_prior:
        return "a NormalInverseGamma prior on the noise"
    return "an unknown noise level, with the improper prior p(σ) = 1/σ"


def _noise(a: State, b: State, first: str, second: str) -> str | None:
    def proper(state: State) -> bool:
        setup = state.setup
        return setup.noise_sd is not None or (setup.hyper != "maximise" and setup.noise_prior is not None)

    if proper(a) == proper(b):
        return None
    return (
        f"{first} has {_noise_rule(a)}, and {second} has {_noise_rule(b)}, so an arbitrary constant "
        "would not cancel. Give both noise_sd=, or both a NormalInverseGamma prior, or neither."
    )


def _flat_parts(state: State) -> list[_FlatPart]:
    coordinates, statistics = state.coordinates, state.row_statistics
    transform = coordinates.problem.transform
    flat = (coordinates.problem.scale_index == FLAT) & ~coordinates.expendable
    means, sds = (statistics.origin + statistics.offsets)[:-1], np.sqrt(statistics.variances[:-1])
    levels, spreads = (transform.after(np.r_[0, values]) for values in (means, sds))
    constant = flat & (spreads == 0)
    constant &= abs(transform.after(np.r_[1, means - coordinates.origin[:-1]]) - 1) < 1e-9
    parts = [_CONSTANT] * int(constant.sum())
    for term in np.unique(coordinates.terms[flat & ~constant]).tolist():
        own = flat & ~constant & (coordinates.terms == term)
        sizes = float(np.linalg.norm(levels[own])), float(np.linalg.norm(spreads[own]))
        parts.append(_FlatPart(f"'{state.setup.basis.names[term]}'", int(own.sum()), sizes))
    return parts


def _flat_priors(a: State, b: State, first: str, second: str) -> str | None:
    # Other weights give the same columns other sizes, and then only the names can tell.
    reweighted = not np.isclose(a.tally.census.log_precisions, b.tally.census.log_precisions, rtol=1e-12)

    def alike(one: _FlatPart, other: _FlatPart) -> bool:
        close = np.allclose(one.sizes, other.sizes, rtol=1e-7, atol=1e-12 * max(one.sizes))
        return one.n_directions == other.n_directions and (one.name == other.name if reweighted else close)

    unmatched, extra = _flat_parts(b), []
    for part in _flat_parts(a):
        match = next((other for other in unmatched if alike(part, other)), None)
        if match is None:
            extra.append(part)
        else:
            unmatched.remove(match)
    if not (extra or unmatched):
        return None
    owner, lacker, part = (first, second, extra[0]) if extra else (second, first, unmatched[0])
    return (
        f"{owner} has an improper flat prior on {part.name} that {lacker} does not share, so it does not "
        "cancel. Use proper priors, such as the default, or give both the same flat terms."
    )
