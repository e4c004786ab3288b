"""All that a fit keeps of its rows. Tallies add, which gives updates, threads, files and clusters."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.sum import Sum
from bayeslin.data.block import Block, concatenate
from bayeslin.data.survey import Survey
from bayeslin.fitting.setup import Setup
from bayeslin.linalg.design import Deferred, Design
from bayeslin.linalg.function import HeldRows
from bayeslin.linalg.moments import Moments
from bayeslin.linalg.solver import Statistics
from bayeslin.linalg.sparse_moments import SparseMoments


@dataclass(frozen=True, eq=False)
class Census:
    """Totals over the rows, each row as often as it counts."""

    n_rows: float = 0.0
    n_dropped: int = 0
    # Σ log precision of the working rows, and Σ `NoiseModel.log_jacobians`.
    log_precisions: float = 0.0
    log_jacobians: float = 0.0
    # Hashes that do not depend on the rows' order, to tell whether two fits saw the same rows: one of the
    # targets, and one of which targets have which counts. Files of format 1 lack the second.
    digest: int = 0
    count_digest: float | None = 0.0
    survey: Survey = field(default_factory=Survey)

    @staticmethod
    def of(setup: Setup, block: Block) -> "Census":
        """For rows that are their own working rows."""
        if not block.n_rows:
            return Census(n_dropped=block.n_dropped)
        bits, counts = (block.target + 0.0).view(np.uint64), block.counts
        bits ^= bits >> np.uint64(31)
        odd, count_digest = bits | np.uint64(1), 0.0
        if counts is not None:
            count_digest = float((counts - 1) @ (bits * odd * np.uint64(0x9E3779B97F4A7C15) / 2.0**64))
        return Census(
            float(block.n_rows if counts is None else counts.sum()),
            block.n_dropped,
            0.0 if block.weights is None else counted(np.log(block.weights), counts),
            counted(setup.noise.log_jacobians(block), counts),
            int(bits.dot(odd)),
            count_digest,
            Survey(block.ranges),
        )

    def merge(self, other: "Census") -> "Census":
        known = self.count_digest is not None and other.count_digest is not None
        return Census(
            self.n_rows + other.n_rows,
            self.n_dropped + other.n_dropped,
            self.log_precisions + other.log_precisions,
            self.log_jacobians + other.log_jacobians,
            (self.digest + other.digest) % 2**64,
            (self.count_digest or 0) + (other.count_digest or 0) if known else None,
            self.survey.merge(other.survey),
        )

    def has_same_targets(self, other: "Census") -> bool:
        """Whether both have the same targets, each with the same count."""
        a, b = self.count_digest, other.count_digest
        same_counts = a is None or b is None or abs(a - b) <= 1e-12 * (self.n_rows + abs(a))
        same_size = math.isclose(self.n_rows, other.n_rows, rel_tol=1e-9)
        return self.digest == other.digest and same_size and same_counts


def counted(values: Array | float, counts: Array | None) -> float:
    """The sum of the rows' values, each as often as it counts."""
    return float(np.sum(values if counts is None else values * counts))


@dataclass(frozen=True, eq=False)
class Tally:
    """Statistics of the rows or, for the function-space solver, the rows themselves."""

    census: Census
    sums: Moments | SparseMoments | None = None
    rows: Block | None = None
    # Whether held rows are to be factored by QR.
    precise_rows: bool = False
    # The statistics that standardise the prior, if they are not those of the working rows.
    standard: Moments | SparseMoments | None = None

    def statistics(self, setup: Setup) -> Statistics:
        if self.sums is not None:
            return self.sums
        if self.rows is None:
            nothing = Deferred(lambda low, high: np.empty((0, high - low)), setup.basis.width)
            return HeldRows(Design([nothing], 0), np.empty(0), np.empty(0), False)
        weights = self.rows.total_weights
        weights = np.ones(self.rows.n_rows) if weights is None else weights
        return HeldRows(
            setup.basis.rows(self.rows), setup.noise.modelled(self.rows), weights, self.precise_rows
        )

    def merge(self, other: "Tally") -> "Tally":
        """Both sets of rows. The tallies have one basis and one layout."""
        census = self.census.merge(other.census)
        if not (self.census.n_rows and other.census.n_rows):
            return replace(self if self.census.n_rows else other, census=census)
        if self.rows is not None and other.rows is not None:
            rows = concatenate([self.rows, other.rows])
            return Tally(census, None, rows, self.precise_rows or other.precise_rows)
        # Moving the lighter one's origin loses the fewest digits.
        a, b = (self, other) if self.census.n_rows >= other.census.n_rows else (other, self)
        standard = a.standard and b.standard and a.standard.merge(b.standard)  # type: ignore[arg-type]
        return Tally(census, a.sums.merge(b.sums), standard=standard)  # type: ignore[arg-type, union-attr]

    def carried(self, old: Sum, new: Sum) -> "Tally":
        """The same rows in a basis that has grown."""
        if self.sums is None or old is new:
            return self
        carries = new.carries(old)
        if all(carry.mapping.ndim == 1 and carry.old_width == carry.new_width for carry in carries):
            return self
        standard = self.standard and self.standard.carried(carries)
        return Tally(self.census, self.sums.carried(carries), standard=standard)

    def rooted(self) -> "Tally":
        """The same, to be factored by QR if its solver can. That loses no further digits."""
        sums = self.sums.rooted() if isinstance(self.sums, Moments) else self.sums
        standard = self.standard.rooted() if isinstance(self.standard, Moments) else self.standard
        return replace(self, sums=sums, standard=standard, precise_rows=self.sums is None)
