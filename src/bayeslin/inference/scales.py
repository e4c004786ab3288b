"""Prior scales: what the spread of a group of weights is measured against, and its own prior.

A learned scale τ is relative to σ, and the search works on ρ = log λ = −2 log τ.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bayeslin.caching import cached_property

_LOG_PI = math.log(math.pi)


@dataclass(frozen=True, eq=False)
class Scale:
    """A group of weights whose prior sd is 1 ("absolute"), σ ("relative") or τσ ("learned").

    A learned τ is half-Cauchy(`typical`), or with `light` τ² is InverseGamma(½, typical²/2), which
    shrinks weak effects less. `unit`·τσ is the sd that is reported under `name`.
    """

    kind: Literal["absolute", "relative", "learned"]
    name: str = ""
    unit: float = 1.0
    typical: float = 1.0
    light: bool = False

    @cached_property
    def shift(self) -> float:
        return math.log(self.typical**2 / (2 if self.light else 1))


ABSOLUTE = Scale("absolute")
RELATIVE = Scale("relative")


def log_hyperprior(v: Any, light: bool) -> Any:
    """The log density of ρ, at v = ρ + shift."""
    if light:
        return (v - _LOG_PI) / 2 - np.exp(v)
    return -np.logaddexp(v / 2, -v / 2) - _LOG_PI


def hyperprior_slopes(v: Any, light: bool) -> tuple[Any, Any]:
    """Its first and second derivatives."""
    if light:
        power = math.exp(v) if isinstance(v, float) else np.exp(v)
        return 0.5 - power, -power
    bend = np.tanh(v / 2)
    return -bend / 2, (bend**2 - 1) / 4
