"""The state from which a stream starts: dense, with its prior frozen."""

import math
from dataclasses import replace
from itertools import count

from bayeslin.bases.basis import Basis, is_pooled
from bayeslin.bases.polynomial import Polynomial
from bayeslin.bases.sum import Sum
from bayeslin.bases.wandering import wandering_factor
from bayeslin.data.block import Block
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.fitting.before_data import prior_state
from bayeslin.fitting.conditioning import COMPACT, following
from bayeslin.fitting.passes import moved
from bayeslin.fitting.plan import make_plan
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State
from bayeslin.fitting.tally import Census, Tally
from bayeslin.linalg.moments import Moments
from bayeslin.priors.stated import GPrior, Prior, Shrink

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
    pairs = zip(state.coordinates.hyperparameters, state.mode.tolist(), strict=False)
    held = {own.name: value for own, value in pairs if own.kind != "absolute"}
    hyper = "auto" if setup.hyper == "integrate" else setup.hyper
    if state.assembly.too_few_rows:
        # More rows would lift the shrinkage, but a stream keeps its prior.
        unstated = [
            name for name, prior in zip(setup.basis.names, setup.priors, strict=True) if prior is None
        ]
        stated = {tuple(setup.basis.names[i] for i in indices): prior for prior, indices in setup.stated}
        priors: dict[str | tuple[str, ...], Prior] = {tuple(unstated): Shrink()}
        priors.update(stated.items())
        setup = replace(setup, prior=priors if stated else Shrink())
    setup = replace(setup, held=held, hyper=hyper, solver="auto" if setup.solver == "auto" else "dense")
    tally = moved(tally, setup.basis, setup, make_plan(setup, "dense", 0)).rooted()
    start = State.infer(setup, replace(tally, standard=tally.standard or tally.sums))
    # The scales have been paid for once, and every later row adds its predictive density to that.
    return start.but(
        log_occam=state.log_evidence - start.log_evidence,
        chosen=state.chosen,
        notes=state.notes,
        unchosen=state.unchosen,
    )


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
        elif wandering_factor(term) and index in start.coordinates.unseen and term.unseen(block):
            # A walk's next step has had its prior all along.
            return term.cover(Survey.of(block, start.setup.basis.known_combinations()))
        elif block.labels and is_pooled(term) and index in start.coordinates.unseen and term.unseen(block):
            # A pooled term's new level has had its prior all along.
            covered = term.cover(replace(Survey.of(block, start.setup.basis.known_combinations()), ranges={}))
            return covered if covered.width > term.width else term
        return term

    return start.setup.basis.each(reached)


def continued(start: State, setup: Setup, census: Census, sums: Moments) -> State:
    """The posterior of other rows under `start`'s prior."""
    return following(start, State.infer(*_restandardised(start, setup, census, sums)))


def _restandardised(start: State, setup: Setup, census: Census, sums: Moments) -> tuple[Setup, Tally]:
    """A prior that is standardised reads the mean weight of a row, so the statistics that it is
    standardised by grow and shrink with the number of rows. So does Zellner's g.
    """
    standard = start.tally.standard
    if not isinstance(standard, Moments):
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
