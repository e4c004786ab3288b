"""The steps of a stream, compiled. See `linalg.solver` for the notation.

A step takes about a microsecond, and each array that is passed would add a tenth of that. So all that
they read and write is in one matrix, `work`. After the rows named below come the unit triangle of A
(see `linalg.givens`), the rows of the transform, and the rows of data that wait to be tallied.
"""

import math
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.source import LARGEST
from bayeslin.hyper.noise_level import residual_dof
from bayeslin.linalg.compiled import compiled
from bayeslin.linalg.givens import eliminate, rotate, substitute

# NUMBERS holds the single numbers. ROW is the row at hand: its constant, its working columns and,
# unless they are those columns, its inputs, whose ranges so far are LOW and HIGH.
# Row i of the transform is zero outside the columns FROM[i] to TO[i], and its column 0.
NUMBERS, ROW, LOW, HIGH, ORIGIN, START, FROM, TO, PENALTIES, VECTOR, TOP = range(11)

# The entries of NUMBERS. First, what `predict` found.
MEAN, SD, SCALE, DOF, OUTSIDE, N_RESULTS = range(6)
# The sizes: coordinates with their padding; entries of x; and where ROW's inputs start and end.
SIZE, WIDTH, INPUTS, END = range(5, 9)
# What changes. PRIOR_SHARE is how much of the prior is in the triangle, which forgetting wears away.
N_ROWS, RSS, EDF, PRIOR_SHARE, WAITING = range(9, 14)
# σ² is KNOWN, or else (RSS + EXTRA_RSS + FLOOR·N_ROWS) / (N_ROWS + EXTRA_ROWS).
FORGET, KNOWN, EXTRA_RSS, FLOOR, EXTRA_ROWS, TAILS, PRIOR_DOF, NEW_VARIANCE, N_NUMBERS = range(14, 23)
# TAILS: dof is infinite, or N less the flat columns, or N less the effective degrees of freedom.
GAUSSIAN, CONJUGATE, SMOOTHED = range(3)

# What `learn` returns.
LEARNED, REFUSED, FULL = range(3)
# A waiting row is x followed by these.
RESPONSE, PRECISION, COUNT, TARGET, N_EXTRAS = range(5)

_index: Any = np.uintp
_residual_dof = compiled(residual_dof)


@compiled
def _place(work: Array, response: float) -> bool:
    """Put ROW and its response, in coordinates, in VECTOR. False if they hold what cannot be used."""
    size, row, z = int(work[NUMBERS, SIZE]), work[ROW], work[VECTOR]
    usable = True
    for i in range(int(work[NUMBERS, END])):
        usable &= abs(row[i]) < LARGEST
    for k in range(size + 4):
        z[k] = 0.0
    width = int(work[NUMBERS, WIDTH])
    first, rest = 0.0, response - row[0] * work[ORIGIN, width]
    for i in range(width):
        x, at = row[i] - row[0] * work[ORIGIN, i], _index(TOP + size + i)
        rest -= x * work[START, i]
        first += x * work[at, 0]
        low, high = _index(int(work[FROM, i])), _index(int(work[TO, i]))
        if high == low + _index(1):
            z[low] += x * work[at, low]
        elif x != 0:
            for k in range(low, high):
                z[k] += x * work[at, k]
    z[0] += first
    z[size] = rest
    for k in range(size + 1):
        usable &= abs(z[k]) < LARGEST
    return usable


@compiled
def _clear(work: Array, column: int) -> None:
    """Make VECTOR the unit vector of this column."""
    for k in range(int(work[NUMBERS, SIZE]) + 4):
        work[VECTOR, k] = 0.0
    work[VECTOR, column] = 1.0


@compiled
def restore_prior(work: Array) -> None:
    """Put back what forgetting has taken of the prior, so that only the rows have decayed."""
    numbers = work[NUMBERS]
    size, lost = int(numbers[SIZE]), 1 - numbers[PRIOR_SHARE]
    for j in range(size):
        _clear(work, j)
        weight = rotate(work, TOP, size, VECTOR, lost * work[PENALTIES, j], j)
        numbers[RSS] += weight * work[VECTOR, size] ** 2
    numbers[PRIOR_SHARE] = 1.0
    if numbers[TAILS] == SMOOTHED:
        numbers[EDF] = size
        for j in range(size):
            _clear(work, j)
            numbers[EDF] -= work[PENALTIES, j] * eliminate(work, TOP, size, VECTOR, j)


@compiled
def noise_level(work: Array) -> tuple[float, float]:
    """σ² and the degrees of freedom, by the rules of `State`."""
    numbers = work[NUMBERS]
    if numbers[PRIOR_SHARE] < 1:
        restore_prior(work)
    if numbers[KNOWN]:
        variance = numbers[KNOWN]
    else:
        squares = numbers[RSS] + numbers[EXTRA_RSS] + numbers[FLOOR] * numbers[N_ROWS]
        variance = squares / (numbers[N_ROWS] + numbers[EXTRA_ROWS])
    if numbers[TAILS] == GAUSSIAN:
        return variance, math.inf
    smoothed = numbers[TAILS] == SMOOTHED
    used = numbers[EDF] if smoothed else numbers[PRIOR_DOF] - numbers[EXTRA_ROWS]
    return variance, _residual_dof(numbers[N_ROWS], used, smoothed) + numbers[PRIOR_DOF]


@compiled
def predict(work: Array, noise: float, extra: float) -> bool:
    """The value of ROW, with σ²·(noise·NEW_VARIANCE + extra) more variance. False if ROW is unusable."""
    numbers = work[NUMBERS]
    variance, dof = noise_level(work)
    if not _place(work, 0.0):
        return False
    size = int(numbers[SIZE])
    variance *= eliminate(work, TOP, size, VECTOR, 0) + noise * numbers[NEW_VARIANCE] + extra
    numbers[MEAN], numbers[SCALE], numbers[DOF] = 0.0 - work[VECTOR, size], math.sqrt(variance), dof
    numbers[SD] = math.sqrt(variance / (1 - 2 / dof)) if dof > 2 or not variance else math.inf
    outside = False
    for i in range(_index(int(numbers[INPUTS])), _index(int(numbers[END]))):
        outside |= (work[ROW, i] < work[LOW, i]) | (work[ROW, i] > work[HIGH, i])
    numbers[OUTSIDE] = 1.0 if outside and numbers[N_ROWS] else 0.0
    return True


@compiled
def learn(work: Array, response: float, precision: float, count: float, target: float) -> int:
    """Let the earlier rows decay, and add ROW. If it is REFUSED nothing has changed."""
    numbers = work[NUMBERS]
    size, width, forget = int(numbers[SIZE]), int(numbers[WIDTH]), numbers[FORGET]
    if not _place(work, response):
        return REFUSED
    if forget < 1:
        # The prior is what keeps the pivots positive, so it may not wear away altogether.
        if numbers[PRIOR_SHARE] < 1e-8:
            restore_prior(work)
            _place(work, response)
        for j in range(size):
            work[TOP + j, j] *= forget
        numbers[RSS] *= forget
        numbers[PRIOR_SHARE] *= forget
    numbers[N_ROWS] = forget * numbers[N_ROWS] + count
    weight = rotate(work, TOP, size, VECTOR, precision * count, 0)
    numbers[RSS] += weight * work[VECTOR, size] ** 2
    if numbers[TAILS] == SMOOTHED and forget == 1:
        # By Sherman and Morrison, the diagonal of A⁻¹ has fallen by gain²/weight.
        substitute(work, TOP, size, VECTOR)
        for j in range(size):
            numbers[EDF] += work[PENALTIES, j] * work[VECTOR, j] ** 2 / weight
    for i in range(_index(int(numbers[INPUTS])), _index(int(numbers[END]))):
        work[LOW, i] = min(work[LOW, i], work[ROW, i])
        work[HIGH, i] = max(work[HIGH, i], work[ROW, i])
    at = TOP + size + width + int(numbers[WAITING])
    kept = work[at]
    for i in range(width):
        kept[i] = work[ROW, i]
    kept[width + RESPONSE], kept[width + PRECISION] = response, precision
    kept[width + COUNT], kept[width + TARGET] = count, target
    numbers[WAITING] += 1
    return FULL if at + 1 == len(work) else LEARNED


@compiled
def coefficients_at(work: Array, normals: Array) -> Array:
    """The coefficients of x: their mean, plus a root of A⁻¹ times `normals`."""
    size, z = int(work[NUMBERS, SIZE]), work[VECTOR]
    for j in range(size):
        z[j] = work[TOP + j, size] + (normals[j] / math.sqrt(work[TOP + j, j]) if j < len(normals) else 0.0)
    substitute(work, TOP, size, VECTOR)
    coefficients = np.empty(int(work[NUMBERS, WIDTH]))
    for i in range(len(coefficients)):
        total = work[START, i] + work[TOP + size + i, 0] * z[0]
        for k in range(_index(int(work[FROM, i])), _index(int(work[TO, i]))):
            total += work[TOP + size + i, k] * z[k]
        coefficients[i] = total
    return coefficients
