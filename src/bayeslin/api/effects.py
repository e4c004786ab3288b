"""Linear functions of the coefficients that people ask for: a term's effect, a difference, a design matrix.

All are on the scale on which the target is modelled.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeslin.api.rows import input_rows
from bayeslin.arrays import Array
from bayeslin.bases.basis import Unseen, is_pooled
from bayeslin.bases.sum import Sum
from bayeslin.data.block import Block, Input
from bayeslin.data.expression import Expression, quote
from bayeslin.data.source import Source, read_all
from bayeslin.data.table_source import TableSource
from bayeslin.errors import InputError
from bayeslin.fitting.noise import Noise, Query
from bayeslin.fitting.state import State
from bayeslin.linalg.design import Compressed, Design, Full, Part, Shifted, compressed_rows
from bayeslin.memory import require_memory, require_room_for_draws
from bayeslin.posterior.distribution import Distribution
from bayeslin.posterior.draws import Draws
from bayeslin.posterior.functions import unseen_of
from bayeslin.posterior.gaps import with_gaps_in
from bayeslin.posterior.marginals import Marginals, distribution_of, marginals_of, restored
from bayeslin.posterior.predictive import extrapolated

# How many entries of a design are made at a time.
_CELLS = 2**21


def rows_for(state: State, x: Any, terms: Sequence[int] | None = None) -> Block:
    """The caller's rows. A table needs only the columns that these terms read."""
    setup, basis = replace(state.setup, noise=Noise()), state.setup.basis
    if terms is not None and all(basis.terms[i].inputs for i in terms):
        some = Sum(tuple(basis.terms[i] for i in terms), tuple(basis.names[i] for i in terms))
        setup = replace(setup, basis=some)
    return read_all(input_rows(setup, x))


def with_columns(source: Source) -> Source:
    """The same rows, also holding each column from which their inputs are computed."""
    if not isinstance(source, TableSource):
        return source
    computed = [e for on, _ in source.inputs if not (e := Expression.parse(str(on))).name]
    columns = [Input(quote(name)) for e in computed for name in e.number_columns]
    columns += [Input(quote(name), levels=True) for e in computed for name in e.text_columns]
    return replace(source, inputs=tuple(dict.fromkeys([*source.inputs, *columns])))


def linear_function(
    state: State, block: Block, ask: Callable[[Array], Query], entries: int, outside: Array | bool = False
) -> Distribution:
    """The distribution of one value for each of the block's rows.

    Args:
        ask: Gives the query for the rows at some positions.
        entries: About how many entries a row of that has.
        outside: Which rows are extrapolated for reasons that the block does not show.
    """
    step = max(1, _CELLS // max(entries, 32))
    runs = np.split(np.arange(block.n_rows), range(step, block.n_rows, step))
    conditionals, parts, flags = list(state.conditionals()), [], []
    for run in runs:
        parts.append(marginals_of(state, conditionals, query := ask(run)))
        flags.append(extrapolated(state, block.take(run), query))
    outside = np.concatenate(flags) | outside
    whole = Marginals(*(np.hstack(own) for own in zip(*parts, strict=True))).restored(block)
    return distribution_of(
        state, [whole], restored(block, outside, False), partial(_draw, state, block, ask, runs)
    )


def _draw(
    state: State,
    block: Block,
    ask: Callable[[Array], Query],
    runs: list[Array],
    count: int,
    rng: np.random.Generator,
) -> Array:
    require_room_for_draws(3, count, block.n_rows)
    draws = Draws.of(state, count, rng)
    return restored(block, np.concatenate([draws.with_gaps(ask(run)) for run in runs]).T)


def design_of(basis: Sum, parts: dict[int, Part], n_rows: int, constant: float = 0.0) -> Design:
    """Rows with these terms' parts, and zeros for the other terms."""
    found: list[Part] = []
    at = 0
    for i in [*sorted(parts), None]:
        columns = slice(basis.width, basis.width) if i is None else basis.columns[i]
        if columns.start > at:
            found.append(Compressed(compressed_rows((n_rows, columns.start - at))))
        if i is not None and parts[i].width:
            found.append(parts[i])
        at = columns.stop
    return Design(found, n_rows, np.full(n_rows, constant))


def unseen_difference(a: Unseen | None, b: Unseen | None, n_rows: int) -> Unseen | None:
    """a − b. A feature that both have is one coefficient, so it cancels."""
    return unseen_sum([a, b and b._replace(features=-b.features)], n_rows)


def unseen_sum(sides: Sequence[Unseen | None], n_rows: int) -> Unseen | None:
    """The sum, with features matched by their keys."""
    keys = {
        key: own
        for side in sides
        if side
        for key, own in zip(side.keys, side.components.tolist(), strict=True)
    }
    places = {key: i for i, key in enumerate(keys)}
    total = compressed_rows((n_rows, len(keys)))
    for side in sides:
        if side:
            entries, columns = side.features.tocoo(), np.array([places[key] for key in side.keys], int)
            total += compressed_rows((entries.data, (entries.row, columns[entries.col])), total.shape)
    return Unseen(total, list(keys), np.array(list(keys.values()))) if keys else None


def centres(state: State) -> Array:
    """What effects are measured from: each working column's mean, or 0 if it is pooled."""
    statistics = state.row_statistics
    basis, means = state.setup.basis, (statistics.origin + statistics.offsets)[:-1]
    for term, columns in zip(basis.terms, basis.columns, strict=True):
        if is_pooled(term):
            means[columns] = 0
    return np.asarray(means)


def _effect_query(state: State, terms: Sequence[int], means: Array, block: Block, rows: Array) -> Query:
    basis, block = state.setup.basis, block.take(rows)
    has_level = not terms or any(not basis.terms[i].inputs for i in terms)
    parts: dict[int, Part] = {}
    # The intercept's effect holds all that centring takes from the others.
    for i in range(len(basis.terms)) if has_level else terms:
        centre, term = means[basis.columns[i]], basis.terms[i]
        if i not in terms:
            parts[i] = Shifted(Compressed(compressed_rows((block.n_rows, term.width))), centre)
        elif has_level or not centre.any():
            parts[i] = term.design(block)
        else:
            part = term.design(block)
            parts[i] = Shifted(part, -centre) if term.sparsity.local else Full(part.dense() - centre)
    unseen = [(i, found) for i in terms if (found := unseen_of(state, i, block))]
    return Query(design_of(basis, parts, block.n_rows, float(has_level)), unseen)


def effect_at(state: State, terms: Sequence[int], block: Block) -> Distribution:
    """The sum of these terms, less its mean over the fitted rows. No terms stand for the intercept."""
    basis = state.setup.basis
    ask = partial(_effect_query, state, terms, centres(state), block)
    read = terms if terms and all(basis.terms[i].inputs for i in terms) else range(len(basis.terms))
    centred = [i for i in read if not basis.terms[i].sparsity.local]
    return linear_function(
        state, block, ask, state.plan.row_entries + sum(basis.terms[i].width for i in centred)
    )


def _gap_query(state: State, column: str, block: Block, rows: Array) -> Query:
    return with_gaps_in(state, block.take(rows), Query(design_of(state.setup.basis, {}, len(rows))), [column])


def gap_effect(state: State, column: str, block: Block) -> Distribution:
    """What it adds to the function that a row lacks this column, which the fitted rows all had."""
    return linear_function(state, block, partial(_gap_query, state, column, block), state.plan.row_entries)


def term_indices(state: State, term: str | Sequence[str]) -> list[int]:
    names = list(term) if isinstance(term, list | tuple) and term else [term]
    return sorted({state.setup.term_index(str(name)) for name in names})


def effect(state: State, term: str | Sequence[str], x: Any) -> Distribution:
    terms = term_indices(state, term)
    return effect_at(state, terms, rows_for(state, x, terms))


def _difference_query(state: State, terms: Sequence[int], a: Block, b: Block, rows: Array) -> Query:
    basis, a, b, unseen = state.setup.basis, a.take(rows), b.take(rows), []
    parts: dict[int, Part] = {}
    for i in terms:
        first, second = basis.terms[i].design(a), basis.terms[i].design(b)
        if isinstance(first, Full):
            parts[i] = Full(first.values - second.dense())
        else:
            parts[i] = Compressed(first.sparse() - second.sparse())
        if found := unseen_difference(unseen_of(state, i, a), unseen_of(state, i, b), len(rows)):
            unseen.append((i, found))
    return Query(design_of(basis, parts, len(rows)), unseen)


def difference_at(state: State, terms: Sequence[int], a: Block, b: Block) -> Distribution:
    """These terms at a less the same at b, for blocks that are aligned row by row."""
    ask = partial(_difference_query, state, terms, a, b)
    return linear_function(state, a, ask, state.plan.row_entries, state.tally.census.survey.outside(b))


def difference(state: State, a: Any, b: Any) -> Distribution:
    blocks = rows_for(state, a), rows_for(state, b)
    first, second = (restored(block, np.arange(block.n_rows), -1) for block in blocks)
    if len(first) != len(second) and 1 not in (len(first), len(second)):
        raise InputError(
            f"a has {len(first):,} rows and b has {len(second):,}. Give both as many, or either just one."
        )
    first, second = np.broadcast_arrays(first, second)
    kept = (first >= 0) & (second >= 0)
    aligned = replace(blocks[0].take(first[kept]), kept=kept), blocks[1].take(second[kept])
    return difference_at(state, range(len(state.setup.basis.terms)), *aligned)


def design_matrix(state: State, x: Any) -> Array:
    basis, block = state.setup.basis, rows_for(state, x)
    require_memory(
        3 * block.n_rows * basis.size,
        f"A design matrix of {block.n_rows:,} × {basis.size:,}",
        "Ask for fewer rows at a time.",
    )
    return restored(block, basis.public_rows(block).T).T
