"""The passes over the rows: a survey that places the basis, and the one pass that sums the working rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.sum import Sum
from bayeslin.data.block import Block, On, concatenate
from bayeslin.data.source import HeldSource, Source, read_all
from bayeslin.data.survey import Histogram, Survey
from bayeslin.errors import InputError
from bayeslin.fitting.plan import Plan, SumsBuilder, block_rows
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.tally import Census, Tally
from bayeslin.fitting.working_rows import WorkingRows


def survey_of(basis: Sum, source: Source) -> Survey:
    """The rows' ranges and levels. For knots that follow the rows, a second pass takes histograms."""
    rows = 4 * block_rows(len(basis.inputs))
    fold = partial(Survey.fold, together=list(basis.known_combinations()))
    survey = source.reduce(rows, fold, Survey.merge, threads=True)
    empty = [not len(levels) for levels in survey.levels.values()]
    empty += [not (low <= high).all() for low, high in survey.ranges.values()]
    if any(empty) or (basis.inputs and not empty):
        raise no_rows(sum(block.n_dropped for block in source.blocks(2**16)))
    for on in {factor.inputs[0].on for factor in basis.factors if factor.needs_times}:
        if survey.span(on, "A trend"):
            survey.times[on] = source.reduce(rows, partial(_distinct, on), np.union1d, True)
    wanted = [factor.inputs[0].on for factor in basis.factors if factor.needs_histogram]
    spans = {on: span for on in wanted if (span := survey.span(on, "Spline")) and span[0] < span[1]}
    if not spans:
        return survey
    histograms = source.reduce(rows, partial(Histogram.fold, spans), Histogram.merge, threads=True)
    return replace(survey, histograms=histograms)


def _distinct(on: On, blocks: Iterable[Block]) -> Array:
    return np.unique(np.concatenate([np.empty(0), *(np.unique(block.vector(on)) for block in blocks)]))


def no_rows(n_dropped: int) -> InputError:
    if n_dropped:
        return InputError(
            f"There is no complete row: each of the {n_dropped:,} has a missing value (NaN). Fill some in."
        )
    return InputError("There are no rows to fit, or all have a weight or count of zero.")


def gather(setup: Setup, source: Source, plan: Plan) -> Tally:
    """Read every row once."""
    if setup.noise.is_correlated:
        return tally_of(setup, plan, [read_all(source)])
    return source.reduce(plan.source_rows, partial(tally_of, setup, plan), Tally.merge, plan.threads)


def tally_of(setup: Setup, plan: Plan, blocks: Iterable[Block], standardise: bool = True) -> Tally:
    """Under a noise model the plain rows are summed as well, if they are to `standardise` the prior."""
    basis, noise, census, held = setup.basis, setup.noise, Census(), []
    builder = plan.builder(basis.width)
    plain = plan.builder(basis.width) if standardise and not noise.is_plain else None
    for block in blocks:
        own = Census.of(setup, block)
        if builder is None:
            held.append(block)
        elif block.n_rows:
            block = block if (order := plan.order(block)) is None else block.take(order)
            if plain is not None:
                _add(plain, basis, noise.scale.working_rows(block, plan.design_rows))
            log_precisions = _add(builder, basis, noise.working_rows(block, plan.design_rows))
            own = replace(own, log_precisions=log_precisions)
        census = census.merge(own)
    if builder is None:
        return Tally(census, None, concatenate(held) if held else None, plan.precise)
    return Tally(census, builder.build(), standard=plain.build() if plain else None)


def _add(builder: SumsBuilder, basis: Sum, pieces: Iterator[WorkingRows]) -> float:
    """Returns the rows' Σ log precision."""
    total = 0.0
    for rows in pieces:
        builder.add(rows.design(basis), rows.y, rows.total_precision)
        total += rows.log_precisions
    return total


def moved(tally: Tally, old: Sum, setup: Setup, plan: Plan) -> Tally:
    """A tally of the basis `old`, in the setup's basis, which has grown from that, and in the plan's form."""
    if tally.sums is None:
        if tally.rows is None or plan.holds_rows:
            return tally
        return replace(gather(setup, HeldSource(tally.rows), plan.by_qr()), census=tally.census)
    sums, standard = (own and plan.converted(own, old, setup.basis) for own in (tally.sums, tally.standard))
    return replace(tally, sums=sums, standard=standard).carried(old, setup.basis)
