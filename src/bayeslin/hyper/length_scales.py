"""A Matérn kernel's length scales, from an exact Gaussian process on a few hundred rows.

The rows' covariance is A = τ²K + σ²D + B: the kernel, the noise, and what the model's other terms add.
Newton's method climbs the posterior of θ = (log length scales, log τ, log σ), with the average information
as the curvature.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.matern import matern, squared_distances
from bayeslin.caching import cached_property
from bayeslin.linalg.factors import Imprecise, cholesky, invert_upper

# The prior sds of the log length scales about their mean, of that mean, and of log τ and log σ.
_LENGTH_SD, _SHARED_SD, _SIZE_SD = 2.0, 2.0, 5.0
# The search ends when a step gains, or is expected to gain, less than this many nats.
_SETTLED, _MOST_STEPS = 0.2, 40
# The noise is kept to at least this share of τ², so that A can be factored.
_JITTER = 1e-10


class KernelRows(NamedTuple):
    """Standardised inputs, where `owners` gives each column's length scale; y; D's diagonal; and B."""

    inputs: Array
    owners: Array
    y: Array
    noise: Array
    others: Array


class LengthScales(NamedTuple):
    values: Array
    # The posterior sds of their logarithms, and what learning them costs in log evidence.
    sds: Array
    log_occam: float
    # τ and σ.
    signal_sd: float
    noise_sd: float
    # The log Bayes factor for the kernel on these rows.
    gain: float


@dataclass(frozen=True, eq=False)
class _Process:
    """The Gaussian process at one θ. `centre` and `precision` are those of θ's normal prior."""

    rows: KernelRows
    theta: Array
    centre: Array
    precision: Array

    @cached_property
    def _inputs(self) -> Array:
        return np.asarray(self.rows.inputs * np.exp(-self.theta[self.rows.owners]))

    @cached_property
    def _kernel(self) -> tuple[Array, Array]:
        return matern(squared_distances(self._inputs, self._inputs))

    @cached_property
    def _half(self) -> Array:
        """The H with HHᵀ = A⁻¹."""
        signal, noise = np.exp(2 * self.theta[-2:])
        matrix = signal * self._kernel[0] + self.rows.others
        matrix.flat[:: len(matrix) + 1] += noise * self.rows.noise + _JITTER * signal
        return invert_upper(cholesky(matrix))

    @cached_property
    def value(self) -> float:
        """The log of likelihood times prior, up to a constant."""
        try:
            whitened, z = self.rows.y @ self._half, self.theta - self.centre
        except Imprecise:
            return -math.inf
        return float(np.log(self._half.diagonal()).sum() - (whitened @ whitened + z @ self.precision @ z) / 2)

    def slopes(self) -> tuple[Array, Array]:
        """The gradient of `value`, and the average information."""
        (kernel, rate), (signal, noise), x = self._kernel, np.exp(2 * self.theta[-2:]), self._inputs
        inverse = self._half @ self._half.T
        members = self.rows.owners[:, None] == np.arange(len(self.theta) - 2)
        alpha = inverse @ self.rows.y

        def by_lengths(matrix: Array, vector: Array) -> Array:
            """For each length scale: the matrix, times its squared distances, times the vector."""
            sums = matrix @ (np.column_stack([np.ones(len(x)), x, x**2]) * vector[:, None])
            plain, first, second = np.split(sums, [1, 1 + x.shape[1]], axis=1)
            return np.asarray(signal * (x**2 * plain - 2 * x * first + second) @ members)

        # (∂A/∂θ)α, and the trace of A⁻¹∂A/∂θ.
        moves = np.column_stack(
            [by_lengths(rate, alpha), 2 * signal * (kernel @ alpha), 2 * noise * self.rows.noise * alpha]
        )
        traces = np.append(
            by_lengths(rate * inverse, np.ones(len(x))).sum(axis=0),
            [2 * signal * np.vdot(kernel, inverse), 2 * noise * self.rows.noise @ inverse.diagonal()],
        )
        gradient = (alpha @ moves - traces) / 2 - self.precision @ (self.theta - self.centre)
        return gradient, moves.T @ inverse @ moves / 2 + self.precision


def learn_length_scales(rows: KernelRows, given: Array | None, near: LengthScales | None) -> LengthScales:
    """The most probable length scales, in the inputs' sds. If they are `given`, only τ and σ are learned."""
    count = int(rows.owners.max()) + 1
    # Distances grow as the root of the number of inputs, and so do the length scales that are expected.
    centre = np.append(np.full(count, math.log(2 * math.sqrt(count))), [0, 0])
    precision = np.eye(count + 2) / _SIZE_SD**2
    precision[:count, :count] = own = np.linalg.inv(_LENGTH_SD**2 * np.eye(count) + _SHARED_SD**2)
    # Only a function of few inputs can show much detail in so few rows.
    shorter = (1.0, 2.5, 4.0)[: 3 if count <= 2 else 2 if count <= 4 else 1]
    lengths = [centre[:count] - by for by in shorter] if given is None else [np.log(given)]
    starts = [np.append(logs, [-0.5, -0.5]) for logs in lengths]
    if near is not None:
        starts = [np.log([*near.values, near.signal_sd, near.noise_sd])]
    at = max((_Process(rows, start, centre, precision) for start in starts), key=lambda own: own.value)
    free = slice(0 if given is None else count, None)
    for _ in range(_MOST_STEPS):
        gradient, information = at.slopes()
        step = np.zeros(count + 2)
        step[free] = np.linalg.solve(information[free, free], gradient[free])
        if step @ gradient < 2 * _SETTLED:
            break
        step /= max(abs(step).max() / 1.5, 1)
        tries = (_Process(rows, at.theta + step / 2**halvings, centre, precision) for halvings in range(4))
        if (higher := next((one for one in tries if one.value > at.value), None)) is None:
            break
        at, gain = higher, higher.value - at.value
        if gain < _SETTLED:
            break

    # Laplace's approximation, for the length scales alone: the model's own search pays for τ and σ.
    covariance, z = np.linalg.inv(information), (at.theta - centre)[:count]
    volume = np.linalg.slogdet(covariance[:count, :count] @ own)[1] / 2
    absent = np.append(centre[:count], [-20, 0])
    without = _Process(rows, absent, absent, precision)
    return LengthScales(
        np.exp(at.theta[:count]),
        np.sqrt(covariance.diagonal()[:count]),
        0.0 if given is not None else float(volume - z @ own @ z / 2),
        math.exp(at.theta[-2]),
        math.exp(at.theta[-1]),
        float(at.value + volume - without.value),
    )
