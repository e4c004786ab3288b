"""The choice of a solver, and of how rows are best read for it. No other module asks which solver a fit has.

Size chooses among these algorithms. All give the same posterior.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.rbf import RBF
from bayeslin.bases.sum import Sum
from bayeslin.bases.wandering import wandering_factor
from bayeslin.data.block import Block
from bayeslin.data.source import Source
from bayeslin.errors import InputError
from bayeslin.fitting.setup import Setup, Solver
from bayeslin.fitting.tally import Tally
from bayeslin.linalg.design import Design
from bayeslin.linalg.moments import Moments, MomentsBuilder
from bayeslin.linalg.sparse_moments import SparseBuilder, SparseMoments
from bayeslin.memory import require_memory

MOST_DENSE_COLUMNS = 20_000
MOST_HELD_ROWS = 20_000
# Up to this many rows, a trend is fitted faster from the rows' covariance than by the sparse solver.
_SHORT_SERIES = 400
# Below this many rows, loading a compiled loop takes longer than it saves.
_COMPILED_ROWS = 50_000
# The same where no later fit shares the cost, in multiplications over the rows.
_COMPILED_ONCE = 1e10
# Loading it also takes 100 MB. A file of this many values does without, unless it has more columns than this.
_LONG_FILE, _NARROW = 2**24, 100
# In multiplications over the rows: where QR costs next to nothing, and where it is still worth its time.
_CHEAP, _AFFORDABLE = 3e7, 2e10
# How much rounding may be magnified: where QR is cheap, where it is not, and in a trial.
_FINE, FAIR, _ROUGH = 1e5, 1e7, 1e9
# The second, where a scale is learned. It moves a mean by a millionth of its sd, as the search itself may.
_SEARCHED = 2e8

_is_last_fit = ContextVar("is_last_fit", default=False)


@contextmanager
def last_fits() -> Iterator[None]:
    """For a process that ends after these fits, which must then repay the loading of any compiled loop."""
    token = _is_last_fit.set(True)
    try:
        yield
    finally:
        _is_last_fit.reset(token)


class SumsBuilder(Protocol):
    """Adds blocks of working rows into statistics."""

    def add(self, design: Design, y: Array, weights: Array | None) -> None: ...

    def build(self) -> Moments | SparseMoments: ...


@dataclass(frozen=True, eq=False)
class Plan:
    solver: Solver
    # How many rows are read at a time, how many of those are expanded at a time, and how many are predicted.
    source_rows: int
    design_rows: int
    prediction_rows: int
    # How many entries the solver holds for one row.
    row_entries: int
    threads: bool = False
    # Whether rows are factored by QR, and whether their sums skip the zeros of local columns.
    precise: bool = False
    scatter: bool = False
    is_sparse: Array = field(default_factory=lambda: np.zeros(0, bool))
    reach: int | None = None
    # The bumps whose band is read fastest with the rows in order.
    ordered_by: RBF | None = None

    @property
    def holds_rows(self) -> bool:
        """Whether the rows themselves are kept, in place of their sums."""
        return self.solver == "function"

    def builder(self, width: int, origin: Array | None = None) -> SumsBuilder | None:
        """Without an `origin`, it finds one among its first rows."""
        if self.holds_rows:
            return None
        if self.solver == "sparse":
            return SparseBuilder(self.is_sparse, self.reach, self.precise, origin)
        if self.scatter and not self.precise:
            from bayeslin.linalg.scatter import ScatterBuilder

            return ScatterBuilder(width, origin)
        return MomentsBuilder(width, self.precise, origin)

    def order(self, block: Block) -> Array | None:
        """The order of these rows that makes for the fewest cache misses, if it matters."""
        return None if self.ordered_by is None else self.ordered_by.order(block)

    def by_qr(self) -> "Plan":
        """The same, for an orthogonal factorisation, which fills in every column."""
        return replace(self, precise=True, design_rows=min(self.design_rows, self.prediction_rows))

    def unmixed(self, setup: Setup, n_rows: int) -> "Plan":
        """The plan for sums of the same layout, of rows that no noise has mixed and that keep their zeros."""
        if self.solver != "dense" or self.precise:
            return self
        return make_plan(replace(setup, noise=setup.noise.scale), "dense", n_rows)

    def converted(self, sums: Moments | SparseMoments, old: Sum, new: Sum) -> Moments | SparseMoments:
        """Statistics of the basis `old` in the form of this plan, which is for the grown basis `new`."""
        if self.solver != "sparse":
            return sums.dense() if isinstance(sums, SparseMoments) else sums
        kinds = [bool(self.is_sparse[columns].any()) for columns in new.columns]
        sums = SparseMoments.of(sums) if isinstance(sums, Moments) else sums
        return sums.laid_out(np.repeat(kinds, [term.width for term in old.terms]), self.reach)


def block_rows(entries: int) -> int:
    """Rows in a block that stays in cache, yet is long enough for BLAS and for Python's overhead."""
    return min(32_768, max(2**18 // max(entries, 1), 2048 if entries < 4000 else 2**23 // entries + 1))


def solver_of(tally: Tally) -> Solver:
    return "function" if tally.sums is None else "dense" if isinstance(tally.sums, Moments) else "sparse"


def _sparse_terms(setup: Setup) -> list[bool]:
    pairs = zip(setup.basis.terms, setup.priors, strict=True)
    return [term.sparsity.local and (prior is None or prior.independent) for term, prior in pairs]


def choose_solver(setup: Setup, n_rows: int, tallies: Sequence[Tally] = (), hold_rows: bool = True) -> Solver:
    """For this many rows in all, some of which these tallies have already."""
    width, ard = setup.basis.width, any(prior.many_scales for prior, _ in setup.stated)
    summed = set(map(solver_of, tallies)) - {"function"}
    if setup.solver != "auto":
        if ard and setup.solver != "dense":
            raise InputError(f"ARD needs the dense solver, not solver={setup.solver!r}.")
        if setup.solver == "function" and not setup.noise.is_plain:
            raise InputError(f"solver='function' cannot take {setup.noise.describe()}. Leave out solver=.")
        return setup.solver
    # Sparse sums may be too many to make dense, and rows that have been summed cannot be held again.
    if "sparse" in summed:
        return "sparse"
    hold_rows &= setup.noise.is_plain and not summed
    if not ard and any(map(wandering_factor, setup.basis.terms)) and width > 64:
        # A walk has more knots than rows, so even a short series is costly in the dense solver.
        if hold_rows and n_rows <= _SHORT_SERIES and width <= 5 * _SHORT_SERIES:
            return "function"
        if width > 250 and any(_sparse_terms(setup)):
            return "sparse"
    if ard or width <= 128 or width**2 * (n_rows + 20 * width) < 1e9:
        return "dense"
    terms = [term for term, local in zip(setup.basis.terms, _sparse_terms(setup), strict=True) if local]
    sparse = sum(term.width for term in terms)
    # Sparse input can fill in completely, and then few rows are better held as they are.
    filling = hold_rows and n_rows < min(width, 3000) and any(t.sparsity.nonzeros == t.width for t in terms)
    if 2 * sparse > width and width - sparse <= 2000 and not filling:
        return "sparse"
    return "function" if width > n_rows and hold_rows else "dense"


def make_plan(setup: Setup, solver: Solver, n_rows: int, in_files: bool = False) -> Plan:
    """For reading this many rows. Refuses in advance a model that the solver cannot hold."""
    basis, width = setup.basis, setup.basis.width
    if solver == "function":
        what, remedy = f"{n_rows:,} rows of {width:,} dense columns", "Use fewer columns, or fewer rows."
        if n_rows > MOST_HELD_ROWS:
            raise InputError(
                f"{what} are too many: the limit is {MOST_HELD_ROWS:,} of one or the other. {remedy}"
            )
        require_memory((6 + len(basis.terms) ** 0.5) * n_rows**2 + 12 * width, what, remedy)
        return Plan(solver, 2**16, 2**16, 1024, width)
    if solver == "dense":
        what = f"The dense solver with {width:,} columns"
        remedy = "Use fewer columns, or terms and priors that the sparse solver takes, such as (1 | g)."
        if width > MOST_DENSE_COLUMNS:
            raise InputError(f"{what} is over its limit of {MOST_DENSE_COLUMNS:,}. {remedy}")
        require_memory(8 * width**2, what, remedy)
        scatter = n_rows >= _COMPILED_ROWS and 3 * basis.nonzeros <= width and not setup.noise.is_correlated
        scatter &= n_rows * width**2 >= _COMPILED_ONCE or not _is_last_fit.get()
        scatter &= not (in_files and n_rows * len(basis.inputs) > _LONG_FILE and width <= _NARROW)
        rows = block_rows(basis.nonzeros if scatter else width)
        # Many narrow terms each cost Python's overhead once a block.
        rows = max(rows, min(64 * len(basis.terms), 2**21 // max(width, 1)))
        # Wide products keep BLAS's own threads busy, and a copy of the sums for each worker is large.
        threads = width <= 1000
        # With rows to spare, longer blocks leave threads less to wait for.
        rows *= 2 if not threads else 4 if n_rows >= 32 * rows and rows * basis.nonzeros <= 2**18 else 1
        return Plan(solver, rows, rows, block_rows(width), width, threads, scatter=scatter)
    local = _sparse_terms(setup)
    is_sparse = np.repeat(local, [term.width for term in basis.terms])
    terms = [term for term, own in zip(basis.terms, local, strict=True) if own]
    reach = terms[0].sparsity.reach if len(terms) == 1 and not setup.noise.is_correlated else None
    n_sparse = int(is_sparse.sum())
    border = width - n_sparse
    require_memory(
        n_sparse * (3 * (reach or 0) + 4 * border + 24) + 8 * border**2,
        f"The sparse solver with {n_sparse:,} sparse and {border:,} dense columns",
        "Use fewer columns.",
    )
    entries = 1 + border + sum(min(term.sparsity.nonzeros, 100) for term in terms)
    bumps = next((term for term in terms if isinstance(term, RBF) and reach), None)
    # Adding a block costs as much as the whole sparse matrix, and sorting wants long blocks too.
    long = max(2**18, min(width, 2**24)) if bumps else max(2**14, min(max(2**18, width), 2**23 // entries))
    short = block_rows(entries)
    return Plan(
        solver,
        long,
        short if reach else long,
        4 * short,
        basis.nonzeros,
        is_sparse=is_sparse,
        reach=reach,
        ordered_by=bumps,
    )


def attempts(
    setup: Setup, source: Source, earlier: Tally | None, trial: bool
) -> Iterator[tuple[Plan, float]]:
    """The plans to try in turn, each with the most by which it may magnify rounding.

    Sums of squares come first, since they are fast. QR follows, for the rows on which they lack the digits.
    """
    tallies, width = [earlier] if earlier else [], setup.basis.width
    new_rows = source.n_rows
    n_rows = new_rows + rows_in(tallies)
    solver = choose_solver(setup, n_rows, tallies)
    plan = make_plan(setup, solver, n_rows if solver == "function" else new_rows, source.location == "files")
    work = new_rows * (width + 2) ** 2
    fixed = not setup.noise.hyperparameters() and all(
        p is not None and not p.searched
        for t, p in zip(setup.basis.terms, setup.priors, strict=True)
        if t.inputs
    )
    # QR at once where it is nearly free and either no search repeats it or the rows leave little residual.
    few_rows = n_rows < 2 * width + 8 and not (trial and setup.noise.is_correlated)
    if not (work < _CHEAP and width < 100 and (few_rows or fixed or earlier)):
        has_no_qr = solver == "sparse" and (work > _AFFORDABLE or bool(earlier) or setup.solver != "auto")
        yield plan, np.inf if has_no_qr else _ROUGH if trial else _FINE if work < _CHEAP else FAIR
        if solver == "sparse" and not has_no_qr:
            # Before QR of a series' many knots, the covariance of its fewer rows is worth a try.
            if setup.noise.is_plain and 2 * n_rows <= width <= 20 * _SHORT_SERIES:
                yield make_plan(setup, "function", n_rows), _ROUGH
            plan = make_plan(setup, "dense", n_rows)
    yield plan.by_qr(), np.inf


def is_accurate(amplification: float, most: float, searched: bool) -> bool:
    """Whether an attempt with this limit stands, for a model whose hyperparameters were `searched` for."""
    return amplification < (_SEARCHED if searched and most == FAIR else most)


def rows_in(tallies: Sequence[Tally]) -> int:
    return sum(tally.rows.n_rows if tally.rows else int(tally.census.n_rows) for tally in tallies)
