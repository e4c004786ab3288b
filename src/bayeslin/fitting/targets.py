"""One model for many targets on the same rows, from one pass."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block
from bayeslin.data.source import LARGEST, Source
from bayeslin.fitting.conditioning import COMPACT, covered
from bayeslin.fitting.passes import tally_of
from bayeslin.fitting.plan import Plan, attempts
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import SMALL_WIDTHS, State
from bayeslin.fitting.tally import Census, Tally
from bayeslin.linalg.design import Full
from bayeslin.linalg.factors import Imprecise
from bayeslin.linalg.moments import middles, some_rows
from bayeslin.linalg.spectral import for_targets
from bayeslin.threads import serial_blas


def fit_together(setup: Setup, source: Source, targets: Array) -> list[State | None]:
    """A posterior for each column of `targets`, or None where one needs a fit of its own.

    In place of a target, each of the source's rows has the position of its row in `targets`.
    """
    states: list[State | None] = [None] * targets.shape[1]
    # A target with a missing value has other rows than the rest.
    (usable,) = ((targets.min(axis=0) > -LARGEST) & (targets.max(axis=0) < LARGEST)).nonzero()
    # A noise model, an order or a bandwidth would give each target other working rows.
    if len(usable) < 2 or setup.noise.parts:
        return states
    setup, source, survey = covered(setup, source)
    if survey is not None and any(term.choice(survey) for term in setup.basis.terms):
        return states
    setup = replace(setup, basis=setup.compacted(COMPACT))
    plan, most = next(attempts(setup, source, None, trial=False))
    if plan.holds_rows or plan.precise:
        return states
    own = targets if len(usable) == len(states) else targets[:, usable]
    tallies = _tallies(setup, source, plan, own)
    with serial_blas(setup.basis.width in SMALL_WIDTHS):
        for column, tally in zip(usable.tolist(), tallies, strict=False):
            with suppress(Imprecise):
                state = State.infer(setup, tally)
                states[column] = state if most == np.inf or state.amplification < most else None
    return states


def _tallies(setup: Setup, source: Source, plan: Plan, targets: Array) -> list[Tally]:
    """One for each target; none if there are no rows."""
    products = _Products(setup, plan, targets)
    shared = tally_of(setup, plan, map(products.add, source.blocks(plan.source_rows)))
    if shared.sums is None or not shared.census.n_rows:
        return []
    cross, positions = products.cross, np.concatenate(products.positions)
    cross[1:-1] += np.outer(products.shift - shared.sums.origin[:-1], cross[0])
    counts = np.concatenate(products.counts) if products.counts else None
    columns = np.ascontiguousarray(targets[positions].T)
    tallies = []
    for column, sums in zip(columns, for_targets(shared.sums, products.origins, cross.T.copy()), strict=True):
        own = Census.of(setup, Block({}, {}, len(column), column, counts=counts))
        tallies.append(Tally(replace(shared.census, digest=own.digest, count_digest=own.count_digest), sums))
    return tallies


class _Products:
    """For each target t = y − origin, the weighted sums of t times each of [1, φ − shift, t]."""

    def __init__(self, setup: Setup, plan: Plan, targets: Array) -> None:
        self._basis, self._rows, self._targets = setup.basis, plan.design_rows, targets
        self.shift, self.origins = np.zeros(setup.basis.width), np.empty(0)
        self.cross = np.zeros((setup.basis.width + 2, targets.shape[1]))
        self.positions: list[Array] = []
        self.counts: list[Array] = []

    def add(self, block: Block) -> Block:
        """Returns the block, for the sums among the columns."""
        for some in block.split(self._rows):
            positions, weights = some.target.astype(int), some.total_weights
            values, is_first = self._targets[positions], not self.positions
            if is_first:
                self.origins = _middles(values, weights)
            values -= self.origins
            weighted = values if weights is None else values * weights[:, None]
            self.cross[0] += weighted.sum(axis=0)
            self.cross[-1] += np.einsum("ij,ij->j", weighted, values)
            end = 0
            for part in self._basis.rows(some).parts:
                own = slice(end, end := end + part.width)
                if is_first and isinstance(part, Full):
                    self.shift[own] = _middles(part.values, weights)
                columns = part.values - self.shift[own] if isinstance(part, Full) else part.sparse()
                self.cross[1:-1][own] += columns.T @ weighted
            self.positions.append(positions)
            self.counts += [] if some.counts is None else [some.counts]
        return block


def _middles(values: Array, weights: Array | None) -> Array:
    """An origin for each column, about which its sums do not cancel."""
    return middles(values[some_rows(len(values), weights)].T)
