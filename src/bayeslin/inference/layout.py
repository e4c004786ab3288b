"""Which solver a model's structure calls for, and how its rows are best read."""

from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.errors import InputError
from bayeslin.inference.setup import Setup
from bayeslin.memory import require_memory

MOST_DENSE_COLUMNS = 20_000
MOST_HELD_ROWS = 20_000
# Below this many rows, loading a compiled loop takes longer than it saves.
_COMPILED_ROWS = 50_000
_NONE = np.zeros(0, bool)


class Layout(NamedTuple):
    solver: str
    # How many rows are read at a time, and how many of those are expanded at a time.
    source_rows: int
    design_rows: int
    threads: bool = False
    precise: bool = False
    scatter: bool = False
    is_sparse: Array = _NONE
    reach: int | None = None

    def by_qr(self, width: int) -> "Layout":
        """The same, for an orthogonal factorisation, which fills in every column."""
        rows = min(self.design_rows, block_rows(width)) if self.solver == "dense" else self.design_rows
        return self._replace(precise=True, design_rows=rows)


def block_rows(entries: int) -> int:
    """Rows in a block that stays in cache, yet is long enough for BLAS and for Python's overhead."""
    return min(32_768, max(2**18 // max(entries, 1), 2048 if entries < 4000 else 2**23 // entries + 1))


def sparse_terms(setup: Setup) -> list[bool]:
    pairs = zip(setup.basis.terms, setup.priors, strict=True)
    return [term.local and (prior is None or prior.independent) for term, prior in pairs]


def choose_solver(setup: Setup, n_rows: int) -> str:
    width = setup.basis.width
    dense_only = setup.noise is not None or any(prior.many_scales for prior, _ in setup.stated)
    if setup.solver != "auto":
        if dense_only and setup.solver != "dense":
            raise InputError(f"Noise models and ARD need the dense solver, not solver={setup.solver!r}.")
        return setup.solver
    if dense_only or width <= 128 or width**2 * (n_rows + 20 * width) < 1e9:
        return "dense"
    sparse = sum(
        term.width for term, local in zip(setup.basis.terms, sparse_terms(setup), strict=True) if local
    )
    # Sparse input can fill in completely, and then few rows are better held as they are.
    filling = any(term.local and term.lanes == term.width for term in setup.basis.terms) and n_rows < min(
        width, 3000
    )
    if 2 * sparse > width and width - sparse <= 2000 and not filling:
        return "sparse"
    return "function" if width > n_rows else "dense"


def lay_out(setup: Setup, solver: str, n_rows: int) -> Layout:
    """Refuses, before anything is allocated, a model that the solver cannot hold."""
    basis = setup.basis
    width = basis.width
    if solver == "function":
        what, remedy = f"{n_rows:,} rows of {width:,} dense columns", "Use fewer columns, or fewer rows."
        if n_rows > MOST_HELD_ROWS:
            raise InputError(
                f"{what} are too many: the limit is {MOST_HELD_ROWS:,} of one or the other. {remedy}"
            )
        require_memory((6 + len(basis.terms) ** 0.5) * n_rows**2 + 12 * width, what, remedy)
        return Layout(solver, 2**16, 2**16)
    if solver == "dense":
        what = f"The dense solver with {width:,} columns"
        remedy = "Use fewer columns, or terms and priors that the sparse solver takes, such as (1 | g)."
        if width > MOST_DENSE_COLUMNS:
            raise InputError(f"{what} is over its limit of {MOST_DENSE_COLUMNS:,}. {remedy}")
        require_memory(8 * width**2, what, remedy)
        scatter = n_rows >= _COMPILED_ROWS and 3 * basis.lanes <= width
        rows = block_rows(basis.lanes if scatter else width)
        # Many narrow terms each cost Python's overhead once a block.
        rows = max(rows, min(64 * len(basis.terms), 2**21 // max(width, 1)))
        # Wide products keep BLAS's own threads busy, and a copy of the sums for each worker is large.
        threads = width <= 1000
        # With rows to spare, longer blocks leave threads less to wait for.
        rows *= 2 if not threads else 4 if n_rows >= 32 * rows and rows * basis.lanes <= 2**18 else 1
        return Layout(solver, rows, rows, threads, scatter=scatter)
    local = sparse_terms(setup)
    is_sparse = np.repeat(local, [term.width for term in basis.terms])
    terms = [term for term, own in zip(basis.terms, local, strict=True) if own]
    reach = terms[0].reach if len(terms) == 1 else None
    n_sparse = int(is_sparse.sum())
    border = width - n_sparse
    require_memory(
        n_sparse * (3 * (reach or 0) + 4 * border + 24) + 8 * border**2,
        f"The sparse solver with {n_sparse:,} sparse and {border:,} dense columns",
        "Use fewer columns.",
    )
    entries = 1 + border + sum(min(term.lanes, 100) for term in terms)
    # Adding a block costs as much as the whole sparse matrix, and sorting wants long blocks too.
    long = max(2**18, min(width, 2**24)) if reach else max(2**14, min(max(2**18, width), 2**23 // entries))
    return Layout(solver, long, block_rows(entries) if reach else long, is_sparse=is_sparse, reach=reach)
