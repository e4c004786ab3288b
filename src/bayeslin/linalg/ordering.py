"""The order in which to eliminate a sparse matrix's columns, the entries that then fill in, and the cost."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array, Sparse
from bayeslin.errors import InputError
from bayeslin.linalg.compiled import compiled
from bayeslin.linalg.design import compressed_rows
from bayeslin.memory import require_memory

# A factorisation may cost as much as a dense one of this many columns. A fit takes ten to twenty.
MOST_FILLED = 10_000
# A product in a sparse loop takes about as long as this many in BLAS.
SPARSE_COST = 50
# Below this much work, a few hundredths of a second, a second order is not worth looking for.
_SLIGHT = 3e9
_VARIABLE, _HUB, _CLIQUE, _ABSORBED = range(4)


class Pattern(NamedTuple):
    """Where a triangular factor's entries lie in one vector: its sparse columns, then a dense square.

    Column j is column `order[j]` of the matrix, and has its diagonal entry at `starts[j]`. The first
    `n_sparse` columns have the entries' `rows` listed. The others hold every row below the diagonal.
    """

    order: Array
    starts: Array
    rows: Array
    n_sparse: int

    @property
    def n_dense(self) -> int:
        return len(self.order) - self.n_sparse

    @property
    def size(self) -> int:
        return len(self.rows) + self.n_dense**2

    @property
    def solves_per_factor(self) -> int:
        """How many columns can be solved for in the time of a factorisation, or of two milliseconds."""
        work = self.n_dense**3 + SPARSE_COST * np.sum(np.diff(self.starts[: self.n_sparse + 1]) ** 2.0)
        solve = 2 * self.n_dense**2 + SPARSE_COST * (len(self.rows) + 8 * len(self.order))
        return int(max(float(work), 2e8) / solve)

    def runs(self, most: float) -> list[tuple[int, int, float]]:
        """The sparse columns in runs of about this much work: the first column, the end, and the work."""
        done = np.append(0, np.cumsum(SPARSE_COST * np.diff(self.starts[: self.n_sparse + 1]) ** 2.0))
        edges = np.unique([*np.searchsorted(done, np.arange(0, done[-1], most)), self.n_sparse]).tolist()
        return [(low, high, float(done[high] - done[low])) for low, high in pairwise(edges)]


def analyse(graph: Sparse, favoured: Array) -> Pattern:
    """The factor's pattern for a symmetric matrix with entries where `graph` has them. Refuses a costly one.

    Minimum degree alone takes columns from both of two crossed terms, which can fill in far more than taking
    all of one. So it is also tried with the `favoured` columns, the largest term's, counted as cheaper.
    """
    size, degrees = graph.shape[0], np.diff(graph.indptr)
    links = graph.indptr.astype(np.int64), graph.indices.astype(np.int64)
    # Columns that meet very many others go last, which spares updating their long lists.
    kinds = np.where(degrees > 10 * size**0.5, _HUB, _VARIABLE).astype(np.int8)
    least, best = float(MOST_FILLED) ** 3, None
    for shifts in [3 * favoured, 0 * favoured][bool(favoured.all()) :]:
        order, pointers, members, work = _minimum_degree(*links, kinds.copy(), shifts, least)
        if work <= least:
            least, best = work, (order, pointers, members)
        if least < _SLIGHT:
            break
    what = f"Factoring these {size:,} sparse columns"
    remedy = (
        "Levels of crossed groups that each meet many others cost the most. Leave out one such term, "
        "merge its rare levels, or fit parts of the rows that share few levels."
    )
    if best is None:
        raise InputError(
            f"{what} would take more work than {MOST_FILLED:,} dense ones, which is the limit. {remedy}"
        )
    order, pointers, members = best
    n_sparse, n_dense = len(order), size - len(order)
    # The search holds two factors and their inverses, and intervals a few more.
    require_memory(8 * (len(members) + n_dense**2), what, remedy)
    order = np.append(order, np.setdiff1d(np.arange(size), order, assume_unique=True))
    columns = compressed_rows(
        (np.ones(len(members), bool), np.argsort(order)[members], pointers), (n_sparse, size)
    )
    columns.sort_indices()
    starts = np.append(pointers, len(members) + (n_dense + 1) * np.arange(1, n_dense))
    return Pattern(order, starts, columns.indices.astype(np.int64), n_sparse)


@compiled
def _minimum_degree(
    starts: Array, links: Array, kinds: Array, shifts: Array, most: float
) -> tuple[Array, Array, Array, float]:
    """Eliminate the column that meets the fewest others, until the rest are better held as dense.

    An eliminated column becomes the clique of its neighbours, and absorbs the cliques that it was in. Degrees
    are the upper bounds of Amestoy, Davis and Duff, halved `shifts` times. Returns the columns in order,
    their cliques as pointers and members, and the work of a factorisation. Gives up once that is over `most`.
    """
    size = len(kinds)
    near, ends, degrees = links.copy(), starts[1:].copy(), starts[1:] - starts[:-1]
    order, members = np.empty(size, np.int64), np.empty(size, np.int64)
    pointers = np.zeros(size + 1, np.int64)
    # By column: its step, the last step that met it, and as a clique its size and part outside the newest.
    steps, met, sizes, outside = np.full((4, size), -1)
    # A ring of columns for each degree d, through the extra entry size + d.
    after, before = np.arange(2 * size + 1), np.arange(2 * size + 1)
    for column in range(size):
        if kinds[column] == _VARIABLE:
            _file(after, before, column, size + (degrees[column] >> shifts[column]))
    step, lowest, work = 0, 0, 0.0
    while work <= most:
        while lowest < size and after[size + lowest] >= size:
            lowest += 1
        if lowest == size:
            break
        pivot = after[size + lowest]
        _file(after, before, pivot, 2 * size)
        if SPARSE_COST * degrees[pivot] ** 2 > (size - step) ** 2:
            kinds[pivot] = _HUB
            continue
        first = end = pointers[step]
        if first + size > len(members):
            members = np.concatenate((members, members))
        members[end], met[pivot], count = pivot, step, 0
        end += 1
        for at in range(starts[pivot], ends[pivot]):
            other = near[at]
            found = near[at : at + 1]
            if kinds[other] == _CLIQUE:
                found = members[pointers[steps[other]] + 1 : pointers[steps[other] + 1]]
                kinds[other] = _ABSORBED
            for column in found:
                if met[column] != step:
                    members[end], met[column] = column, step
                    end += 1
                    count += kinds[column] == _VARIABLE
        kinds[pivot] = _ABSORBED
        for column in members[first + 1 : end]:
            if kinds[column] != _VARIABLE:
                continue
            for at in range(starts[column], ends[column]):
                other = near[at]
                if kinds[other] == _CLIQUE:
                    if met[other] != step:
                        outside[other], met[other] = sizes[other], step
                    outside[other] -= 1
        for column in members[first + 1 : end]:
            if kinds[column] != _VARIABLE:
                continue
            kept, degree = starts[column], end - first - 1
            for at in range(starts[column], ends[column]):
                other = near[at]
                if kinds[other] == _CLIQUE or (kinds[other] != _ABSORBED and met[other] != step):
                    degree += outside[other] if kinds[other] == _CLIQUE else 1
                    near[kept] = other
                    kept += 1
            near[kept], ends[column] = pivot, kept + 1
            degrees[column] = min(degree, degrees[column] + end - first, size - step - 1)
            _file(after, before, column, size + (degrees[column] >> shifts[column]))
            lowest = min(lowest, degrees[column] >> shifts[column])
        order[step], pointers[step + 1] = pivot, end
        steps[pivot], sizes[pivot], kinds[pivot] = step, count, _CLIQUE
        work += SPARSE_COST * float(end - first) ** 2
        step += 1
    return order[:step], pointers[: step + 1], members[: pointers[step]], work + float(size - step) ** 3


@compiled
def _file(after: Array, before: Array, column: int, ring: int) -> None:
    """Move a column from its ring to the front of another."""
    after[before[column]], before[after[column]] = after[column], before[column]
    after[column], before[column] = after[ring], ring
    before[after[ring]] = column
    after[ring] = column
