"""Linear functions of the weights that people ask for: a term's effect, a difference, a design matrix.

All are on the scale on which the target is modelled.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeslin.api.rows import columns_of, input_rows
from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, Novel
from bayeslin.bases.sum import Sum
from bayeslin.data.block import Block, Input
from bayeslin.data.expression import quote
from bayeslin.data.source import Source, read_all
from bayeslin.data.table_source import TableSource
from bayeslin.errors import InputError
from bayeslin.inference.distribution import Distribution
from bayeslin.inference.functions import Draws, Query, covariance_of, marginals, mean_of, novel_of
from bayeslin.inference.predictive import Marginals, distribution_of, restored
from bayeslin.inference.state import State
from bayeslin.linalg.design import Compressed, Design, Full, Part, compressed_rows
from bayeslin.memory import require_memory

# How many entries of a design are made at a time.
_CELLS = 2**21


def factors_of(term: Basis) -> Sequence[Basis]:
    return getattr(term, "factors", (term,))


def is_pooled(term: Basis) -> bool:
    """Whether the term holds groups' departures from their population."""
    return any(getattr(factor, "pooled", False) for factor in factors_of(term))


def rows_for(state: State, x: Any, terms: Sequence[int] | None = None) -> Block:
    """The caller's rows. A table needs only the columns that these terms read."""
    setup, basis = replace(state.setup, noise=None), state.setup.basis
    if terms is not None and all(basis.terms[i].inputs for i in terms):
        some = Sum(tuple(basis.terms[i] for i in terms), tuple(basis.names[i] for i in terms))
        setup = replace(setup, basis=some)
    return read_all(input_rows(setup, x))


def with_columns(source: Source) -> Source:
    """The same rows, also holding each column from which their numbers are computed."""
    if not isinstance(source, TableSource):
        return source
    names = columns_of([on for on, levels in source.inputs if not levels])
    return replace(source, inputs=tuple(dict.fromkeys([*source.inputs, *(Input(quote(n)) for n in names)])))


def linear_in_weights(
    state: State,
    block: Block,
    ask: Callable[[Array], Query],
    lanes: int,
    distant: bool = False,
    other: Block | None = None,
) -> Distribution:
    """The distribution of one value for each of the block's rows. `ask` gives the query for some rows.

    `distant` rows join columns that lie far apart. A banded factor's quick variances leave out how those
    covary, so each such row takes a solve. `other` holds second inputs, which may be extrapolated too.
    """
    step = max(1, min(_CELLS // max(lanes, 32), 256 if distant else _CELLS))
    runs = np.split(np.arange(block.n_rows), range(step, block.n_rows, step))
    conditionals, flags = list(state.conditionals()), state.tally.census.survey.outside(block)
    if other is not None:
        flags |= state.tally.census.survey.outside(other)
    means, scales = np.empty((2, len(conditionals), block.n_rows))
    for run in runs:
        query = ask(run)
        for i, conditional in enumerate(conditionals):
            if distant:
                means[i, run] = mean_of(state, conditional.factor.weights, query)
                variances = np.maximum(covariance_of(state, conditional, query).diagonal(), 0)
            else:
                means[i, run], variances = marginals(state, conditional, query)
            scales[i, run] = conditional.noise_sd * np.sqrt(variances)
        for _, novel in query.novel:
            flags[run[novel.features.nonzero()[0]]] = True

    def draw(count: int, rng: np.random.Generator) -> Array:
        require_memory(
            3 * count * block.n_rows, f"{count:,} draws at {block.n_rows:,} rows", "Ask for fewer."
        )
        draws = Draws.of(state, count, rng)
        return restored(block, np.concatenate([draws.at(ask(run)) for run in runs]).T)

    filled = restored(block, means), restored(block, scales), restored(block, flags, False)
    return distribution_of(state, [Marginals(*filled, conditionals[0].dof)], draw)


def needs_solves(state: State, terms: Sequence[int]) -> bool:
    """Whether contrasts in these terms are `distant`."""
    bases = (state.setup.basis.terms[i] for i in terms)
    return state.tally.solver == "sparse" and any(term.local and term.reach != 0 for term in bases)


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


def novel_difference(a: Novel | None, b: Novel | None, n_rows: int) -> Novel | None:
    """a − b. A feature that both have is one weight, so it cancels."""
    keys = {key: None for side in (a, b) if side for key in side.keys}
    places = {key: i for i, key in enumerate(keys)}
    total = compressed_rows((n_rows, len(keys)))
    for side, sign in ((a, 1), (b, -1)):
        if side:
            entries, columns = side.features.tocoo(), np.array([places[key] for key in side.keys], int)
            total += compressed_rows((sign * entries.data, (entries.row, columns[entries.col])), total.shape)
    return Novel(total, list(keys)) if keys else None


def centres(state: State) -> Array:
    """What effects are measured from: each working column's mean, or 0 if it is pooled."""
    statistics = state.tally.standard or state.tally.statistics(state.setup)
    basis, means = state.setup.basis, (statistics.origin + statistics.offsets)[:-1]
    for term, columns in zip(basis.terms, basis.columns, strict=True):
        if is_pooled(term):
            means[columns] = 0
    return np.asarray(means)


def _effect_query(state: State, terms: Sequence[int], means: Array, block: Block, rows: Array) -> Query:
    basis, block = state.setup.basis, block.take(rows)
    has_level = any(not basis.terms[i].inputs for i in terms)
    parts: dict[int, Part] = {}
    # The intercept's effect holds all that centring takes from the others.
    for i in range(len(basis.terms)) if has_level else terms:
        centre = means[basis.columns[i]]
        if i not in terms:
            parts[i] = Full(np.broadcast_to(centre, (block.n_rows, len(centre))))
        else:
            part = basis.terms[i].design(block)
            parts[i] = Full(part.dense() - centre) if centre.any() and not has_level else part
    novel = [(i, found) for i in terms if (found := novel_of(state, i, block))]
    return Query(design_of(basis, parts, block.n_rows, float(has_level)), novel)


def effect_at(state: State, terms: Sequence[int], block: Block) -> Distribution:
    """The sum of these terms, less its mean over the fitted rows."""
    basis = state.setup.basis
    ask = partial(_effect_query, state, terms, centres(state), block)
    read = terms if all(basis.terms[i].inputs for i in terms) else range(len(basis.terms))
    centred = [i for i in read if not is_pooled(basis.terms[i])]
    lanes = row_lanes(state) + sum(basis.terms[i].width for i in centred)
    return linear_in_weights(state, block, ask, lanes, needs_solves(state, centred))


def term_indices(state: State, term: str | Sequence[str]) -> list[int]:
    names = list(term) if isinstance(term, list | tuple) and term else [term]
    return sorted({state.setup.term_index(str(name)) for name in names})


def effect(state: State, term: str | Sequence[str], x: Any) -> Distribution:
    terms = term_indices(state, term)
    return effect_at(state, terms, rows_for(state, x, terms))


def row_lanes(state: State) -> int:
    """How many entries the solver holds for one row."""
    return state.setup.basis.lanes if state.tally.solver == "sparse" else state.setup.basis.width


def _difference_query(state: State, terms: Sequence[int], a: Block, b: Block, rows: Array) -> Query:
    basis, a, b, novel = state.setup.basis, a.take(rows), b.take(rows), []
    parts: dict[int, Part] = {}
    for i in terms:
        first, second = basis.terms[i].design(a), basis.terms[i].design(b)
        if isinstance(first, Full):
            parts[i] = Full(first.values - second.dense())
        else:
            parts[i] = Compressed(first.sparse() - second.sparse())
        if found := novel_difference(novel_of(state, i, a), novel_of(state, i, b), len(rows)):
            novel.append((i, found))
    return Query(design_of(basis, parts, len(rows)), novel)


def difference_at(state: State, terms: Sequence[int], a: Block, b: Block) -> Distribution:
    """These terms at a less the same at b, for blocks that are aligned row by row."""
    ask = partial(_difference_query, state, terms, a, b)
    return linear_in_weights(state, a, ask, row_lanes(state), needs_solves(state, terms), b)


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
    matrix = np.ones((block.n_rows, basis.size))
    for term, columns in zip(basis.terms, basis.public_columns, strict=True):
        if term.inputs:
            working = term.design(block).dense()
            embedding = term.embedding()
            matrix[:, columns] = working if embedding is None else embedding.transposed().times(working.T).T
    return restored(block, matrix.T).T
