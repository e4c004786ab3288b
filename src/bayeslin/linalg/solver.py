"""What every solver takes and gives.

A solver is given rows x = [1, φ − origin] with targets t = y − origin, in summary, and a `Problem`.
With Z = X·transform it minimises ‖t − X·start − Zz‖² + Σ λᵢzᵢ², and describes A = ZᵀZ + diag(λ).
Then z has posterior covariance σ²A⁻¹, and the weights of x are start + transform·z.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.linalg.blockmap import BlockMap, Tile
from bayeslin.linalg.design import Design

FLAT = -1
_ONE = np.ones(1)


class Singular(ArithmeticError):
    """A coordinate with a flat prior is a combination of others, so no posterior exists."""

    def __init__(self, coordinate: int) -> None:
        super().__init__(coordinate)
        self.coordinate = coordinate


@dataclass(frozen=True)
class Problem:
    """Coordinates z in which the prior is independent. Those of one group share their penalty λ."""

    transform: BlockMap
    start: Array
    groups: Array
    n_groups: int
    # `start` again as (rest, z₀) with start = rest + transform·z₀, where the prior mean may dwarf the rows.
    split_start: tuple[Array, Array] | None = None

    @cached_property
    def bordered(self) -> BlockMap:
        """Takes the columns [1, φ, t] to [Z, t − X·start]."""
        rows, columns = self.transform.shape
        target = Tile(0, columns, np.concatenate([-self.start, _ONE])[:, None])
        return BlockMap((rows + 1, columns + 1), [*self.transform.tiles, target])

    def penalties(self, log_penalties: Array) -> Array:
        """λ for each coordinate, given log λ for each group; zero where the prior is flat."""
        table = np.zeros(self.n_groups + 1)
        table[:-1] = np.exp(log_penalties)
        return np.asarray(table[self.groups])

    def by_group(self, values: Array) -> Array:
        """The sum over each group's coordinates."""
        return np.bincount(self.groups + 1, values, self.n_groups + 1)[1:]

    def by_pair(self, matrix: Array) -> Array:
        """The sum over each pair of groups' coordinates."""
        order = np.argsort(self.groups, kind="stable")[len(self.groups) - self.sizes.sum() :]
        if len(order) and (np.diff(order) == 1).all():
            matrix = matrix[order[0] : order[-1] + 1, order[0] : order[-1] + 1]
        else:
            matrix = matrix[order][:, order]
        if len(order) == self.n_groups:
            return matrix
        starts = np.cumsum(self.sizes) - self.sizes
        return np.add.reduceat(np.add.reduceat(matrix, starts, axis=1), starts)

    @cached_property
    def sizes(self) -> Array:
        """The number of coordinates in each group."""
        return np.bincount(self.groups + 1, minlength=self.n_groups + 1)[1:]


class Spectrum(NamedTuple):
    """How the fit depends on one group's λ, with the others held.

    `Factor.log_det` is log_det + Σ log(1 + s/λ), and `Factor.rss` is rss + Σ c·λ/(s + λ).
    """

    s: Array
    c: Array
    log_det: float
    rss: float
    # The largest sum of squares among the group's columns, and the target's, if they bound the rounding.
    sizes: tuple[float, float] | None = None

    def amplification(self, penalty: float, rss: float) -> float:
        """A bound on `Factor.amplification` at this λ, where the minimum is `rss`. `s` must be in order."""
        if self.sizes is None:
            return math.inf
        inflation = self.sizes[0] / (float(self.s[0]) + penalty)
        # The weights' sum of squares is at most Σc/(s + λ), and Σc at most the target's.
        return (1 + inflation) * (1 + self.sizes[1] / rss) if rss else math.inf


class Factor(ABC):
    """A factorisation of A at given penalties."""

    problem: Problem
    log_penalties: Array
    # log |A| − Σ log λᵢ, the sum being over the proper coordinates.
    log_det: float
    # The minimum: residual sum of squares plus penalty.
    rss: float

    @property
    @abstractmethod
    def mean(self) -> Array:
        """The minimiser z."""

    @property
    @abstractmethod
    def edf(self) -> Array:
        """Each coordinate's effective degrees of freedom, 1 − λᵢ(A⁻¹)ᵢᵢ."""

    @abstractmethod
    def variances(self, design: Design) -> Array:
        """The posterior variance of each row's value, over σ²."""

    @abstractmethod
    def covariance(self, design: Design) -> Array:
        """The posterior covariance of the rows' values, over σ²."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Columns drawn from N(0, A⁻¹)."""

    @abstractmethod
    def amplification(self) -> float:
        """By about how much rounding in the sums of squares is magnified; 1 if none were used."""

    @cached_property
    def weights(self) -> Array:
        """The posterior mean of the weights of x."""
        return np.asarray(self.problem.start + self.problem.transform.times(self.mean))

    def predict(self, design: Design, origin: Array, n_rows: int = 0) -> tuple[Array, Array]:
        """The mean of each row's value, and `variances`. `n_rows` tells how many will be asked in all."""
        return design.times(self.weights, origin), self.variances(design)

    def slopes(self) -> tuple[Array, Array]:
        """The derivatives of `log_det` and `rss` by each group's log λ."""
        energy = self.problem.penalties(self.log_penalties) * self.mean**2
        return -self.problem.by_group(self.edf), self.problem.by_group(energy)

    def curvatures(self) -> tuple[Array, Array] | None:
        """Their second derivatives, if these are cheap."""
        return None


class System(ABC):
    """Statistics and a problem, ready to be factored at any penalties."""

    problem: Problem

    @abstractmethod
    def factor(self, log_penalties: Array) -> Factor:
        """Factor A. May raise Imprecise or Singular."""

    def spectrum(self, log_penalties: Array, group: int) -> Spectrum | None:
        """The dependence on one group's penalty in closed form, if that is cheap."""
        return None


class Statistics(Protocol):
    """A summary of weighted rows. Its vectors have an entry for each column of φ, then one for y."""

    @property
    def weight(self) -> float:
        """The sum of the rows' weights."""

    @property
    def origin(self) -> Array:
        """What was subtracted from every row."""

    @property
    def offsets(self) -> Array:
        """The weighted means, less the origin."""

    @property
    def variances(self) -> Array:
        """The weighted variances."""

    @property
    def precise(self) -> bool:
        """Whether it comes of an orthogonal factorisation, and not of sums of squares."""

    @property
    def resolution(self) -> float:
        """The least share of y's variance that its solver can tell from zero while a scale is learned."""

    def spread(self, columns: Array) -> Array:
        """A matrix F such that FᵀF is the covariance of these columns."""

    def system(self, problem: Problem) -> System:
        """The solver for these statistics."""


class Carry(NamedTuple):
    """How one term's columns follow from those it had before its basis grew.

    `mapping` gives each old column's new position or, as a matrix, new columns = old columns @ mapping.
    """

    old_width: int
    new_width: int
    mapping: Array


def carry_columns(values: Array, carries: Sequence[Carry]) -> Array:
    """`values` with its last axis taken from the old columns to the new."""
    result = np.zeros((*values.shape[:-1], sum(carry.new_width for carry in carries)))
    old = new = 0
    for old_width, new_width, mapping in carries:
        own = values[..., old : old + old_width]
        if mapping.ndim == 1:
            result[..., new + mapping] = own
        else:
            result[..., new : new + new_width] = own @ mapping
        old, new = old + old_width, new + new_width
    return result
