"""The state from which a stream starts: dense, with its prior frozen."""

import math
from dataclasses import replace
from itertools import count

from bayeslin.bases.basis import Basis
from bayeslin.bases.polynomial import Polynomial
from bayeslin.bases.sum import Sum
from bayeslin.data.block import Block
from bayeslin.data.source import HeldSource
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.inference.before_data import prior_state
from bayeslin.inference.conditioning import COMPACT
from bayeslin.inference.layout import lay_out
from bayeslin.inference.priors import GPrior, Prior
from bayeslin.inference.setup import Setup
from bayeslin.inference.state import State
from bayeslin.inference.tally import Census, Tally, gather
from bayeslin.linalg.moments import Moments
from bayeslin.linalg.sparse_moments import SparseMoments

MOST_STREAM_COLUMNS = 4000


def require_narrow(width: int) -> None:
    if width > MOST_STREAM_COLUMNS:
        raise InputError(
            f"A stream works on a dense triangle, and {width:,} columns are over its limit of "
            f"{MOST_STREAM_COLUMNS:,}. Use fewer columns, or add rows in batches with fit.update(rows)."
        )


def before_data(setup: Setup) -> State:
    """The prior."""
    basis = setup.compacted(COMPACT)
    require_narrow(basis.width)
    return prior_state(replace(setup, basis=basis, solver="dense"))


def frozen(state: State) -> State:
    """The same posterior and evidence, with the learned scales held at their mode."""
    setup, tally = state.setup, state.tally
    require_narrow(setup.basis.width)
    scales = zip(state.coordinates.scales, state.mode.tolist(), strict=True)
    held = {scale.name: value for scale, value in scales if scale.kind == "learned"}
    hyper = "laplace" if setup.hyper == "integrate" else setup.hyper
    setup = replace(setup, held=held, hyper=hyper, solver="auto" if setup.solver == "auto" else "dense")
    sums = _dense(setup, tally).rooted()
    standard = sums if tally.standard is None else tally.standard.rooted()
    start = State.infer(setup, Tally(tally.census, sums, standard=standard))
    # The scales have been paid for once, and every later row adds its predictive density to that.
    occam = setup.occam + state.log_evidence - start.log_evidence
    paid = replace(start, setup=replace(setup, occam=occam), log_evidence=state.log_evidence)
    vars(paid).update(machinery=start.machinery, factor=start.factor)
    return paid


def _dense(setup: Setup, tally: Tally) -> Moments:
    sums = tally.sums
    if tally.rows is not None:
        layout = lay_out(setup, "dense", tally.rows.n_rows).by_qr(setup.basis.width)
        sums = gather(setup, HeldSource(tally.rows), layout).sums
    assert sums is not None
    return sums.dense() if isinstance(sums, SparseMoments) else sums


def reaching(start: State, block: Block) -> Sum:
    """The basis for one more row. It changes only in ways that leave the model as it is."""
    indices = count()

    def reached(term: Basis) -> Basis:
        index = next(indices)
        if isinstance(term, Polynomial) and start.tally.standard is None:
            # No rows placed it, and far beyond their domain its working columns would lose the digits.
            size = abs(block.vector(term.on))
            if term.raw and size[0] > 2 * max(map(abs, term.domain or (1,))):
                return term.cover(Survey({term.on: (-size, size)}))
        elif block.labels and term.local and index in start.coordinates.spares and term.novel(block):
            # A pooled term's new level has had its prior all along.
            covered = term.cover(Survey(levels=Survey.of(block).levels))
            return covered if covered.width > term.width else term
        return term

    return start.setup.basis.each(reached)


def continued(start: State, setup: Setup, census: Census, sums: Moments) -> tuple[Setup, Tally]:
    """The setup and tally of other rows under `start`'s prior.

    A prior that is standardised reads the mean weight of a row, so the statistics that it is
    standardised by grow and shrink with the number of rows. So does Zellner's g.
    """
    standard = start.tally.standard
    if standard is None:
        return setup, Tally(census, sums)
    growth = census.n_rows / start.tally.census.n_rows

    def kept(prior: Prior) -> Prior:
        return GPrior(prior.g * growth) if isinstance(prior, GPrior) and prior.g else prior

    if isinstance(setup.prior, Prior):
        setup = replace(setup, prior=kept(setup.prior))
    elif setup.prior is not None:
        setup = replace(setup, prior={name: kept(prior) for name, prior in setup.prior.items()})
    standard = replace(standard, matrix=standard.matrix * math.sqrt(growth))
    return setup, Tally(census, sums, standard=standard)
