"""The default prior: relative to σ and on standardised components, so that no unit or shift matters."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.bases.basis import Component, is_pooled
from bayeslin.bases.wandering import wandering_factor
from bayeslin.hyper.hyperparameter import Strata
from bayeslin.linalg.blockmap import Tile
from bayeslin.linalg.factors import Imprecise, row_squares
from bayeslin.priors.by_level import LevelDirections, add_by_level, add_group
from bayeslin.priors.coordinates import Builder, Constant, Coordinates, UnseenPrior
from bayeslin.priors.scales import Purpose, Scales
from bayeslin.priors.walks import add_walks

# A component is made orthogonal to at most this many columns of its parents.
_MOST_PARENT_COLUMNS = 1000
# How much of an effect lies between groups is judged on this many of its columns, spread evenly.
_MOST_PROBES = 20


def add_defaults(builder: Builder, purposes: dict[int, Purpose]) -> Scales:
    """Coordinates for these terms, none of which has a stated prior. Parents come before their children."""
    terms = builder.basis.terms
    components = {i: terms[i].components() for i in purposes}
    constant = builder.constant or _find_constant(builder, components)
    if constant is not None and constant.term in purposes:
        builder.add_flat_constant(constant)
    scales = Scales(builder, purposes, components)
    powers = {i: terms[i].powers() for i in purposes if components[i]}
    # The directions of each term's plain effects, to which its children are made orthogonal.
    whole: dict[int, list[Tile]] = {}
    by_level: dict[int, LevelDirections] = {}
    for i in sorted(powers, key=lambda i: sum(powers[i].values())):
        earlier = [*whole, *by_level] if sum(powers[i].values()) > 1 else []
        parents = [j for j in earlier if divides(powers[j], powers[i])]
        if wandering_factor(terms[i]):
            add_walks(builder, i)
        elif (levels := terms[i].by_level()) is None:
            tiles = [tile for j in parents for tile in whole.get(j, [])]
            tiles = tiles if sum(tile.values.shape[-1] for tile in tiles) <= _MOST_PARENT_COLUMNS else []
            own = components[i][-1]
            if own.directions is None and not (tiles and own.role == "plain" and terms[i].width == 1):
                whole[i] = _add_columns(scales, i, own)
            else:
                whole[i] = _add_directions(scales, i, components[i], tiles)
        elif is_pooled(terms[i]):
            add_group(scales, i, levels)
        else:
            by_level[i] = add_by_level(scales, i, levels, [by_level[j] for j in parents if j in by_level])
    return scales


def divides(a: dict[object, int], b: dict[object, int]) -> bool:
    return a != b and all(power <= b.get(key, 0) for key, power in a.items())


def _find_constant(builder: Builder, components: dict[int, Sequence[Component]]) -> Constant | None:
    """Without an intercept, the first term that can be constant stands in for one."""
    for i, own in components.items():
        columns, levels = builder.basis.columns[i], builder.basis.terms[i].by_level()
        for component in own:
            if component.role == "constant" and component.directions is not None:
                ones = component.directions[:, 0]
                if levels is not None:
                    ones = np.resize(ones, levels.positions.size)[np.argsort(levels.positions, axis=None)]
                return Constant(i, ones)
            if component.directions is None and component.each and builder.n_rows > 1 and levels is None:
                means = builder.means(columns)
                for j in np.flatnonzero(builder.unvarying(columns) & (means != 0))[:1]:
                    return Constant(i, np.eye(1, len(means), j)[0] / means[j])
    return None


def _add_columns(scales: Scales, i: int, component: Component) -> list[Tile]:
    """For a term whose directions are its columns, which are only scaled. Returns those of plain effects."""
    builder, term = scales.builder, scales.builder.basis.terms[i]
    columns, row, constant = builder.basis.columns[i], builder.first_row(i), builder.constant
    if component.each:
        sds = builder.unit / np.sqrt(builder.variances(columns))
        if constant and constant.term == i and constant.coefficients is not None:
            sds[constant.coefficients != 0] = 0
    else:
        centred = component.role == "plain" and constant and getattr(term, "centred", False)
        squares = builder.statistics.variances[columns] if centred else builder.squares(columns)
        sds = np.full(term.width, builder.unit / math.sqrt(squares.sum() if squares.sum() > 1e-100 else 1))
        # Under a flat prior, the constant stands for a factor's first level.
        sds[0] *= component.role != "plain" or scales.purposes[i] != "estimates" or not constant
    if component.role == "penalised":
        entry = scales.penalised(i, "", float(sds[0]))
        if is_pooled(term):
            scales.groups.append((entry, builder.size + np.arange(len(sds)), squares * sds**2))
        builder.add([Tile(row, 0, sds)], np.full(len(sds), entry), i)
        builder.unseen[i] = UnseenPrior(np.array([entry]), sds[:1])
        return []
    # At most one column has no coordinate.
    gap = int(sds.argmin()) if not sds.all() else len(sds)
    tiles = [Tile(row, 0, sds[:gap]), Tile(row + gap + 1, gap, sds[gap + 1 :])]
    scales.add_plain(i, tiles, int(np.count_nonzero(sds)), component)
    return [] if term.sparsity.local else [Tile(row, 0, sds)]


def _add_directions(
    scales: Scales, i: int, components: Sequence[Component], parents: list[Tile]
) -> list[Tile]:
    """For a term with directions of its own, each made orthogonal over the rows to the plain ones before it.

    That makes x:z the product of the centred x and z, and keeps a smooth's bends out of its line. Returns the
    directions of the term's plain effects.
    """
    builder = scales.builder
    row, width = builder.first_row(i), builder.basis.terms[i].width
    spans = sorted({(row, row + width), *((tile.rows.start, tile.rows.stop) for tile in parents)})
    rows = np.concatenate([np.arange(*span) for span in spans])
    own = slice(first := int(np.searchsorted(rows, row)), first + width)
    spread, means = builder.spread(rows - 1), builder.means(rows - 1)
    earlier = np.zeros((len(rows), 0))
    for tile in parents:
        placed = np.zeros((len(rows), tile.values.shape[-1]))
        values = np.diag(tile.values) if tile.values.ndim == 1 else tile.values
        placed[np.searchsorted(rows, tile.row) :][: len(values)] = values
        earlier = np.hstack([earlier, placed])

    def tiles_of(matrix: Array) -> list[Tile]:
        parts = np.split(matrix, np.cumsum([high - low for low, high in spans])[:-1])
        return [Tile(low, 0, part) for (low, _), part in zip(spans, parts, strict=True)]

    constant, plain, penalised = None, [], []
    families: dict[object, Array | float] = defaultdict(float)
    for number, component in enumerate(components):
        directions = np.eye(width) if component.directions is None else component.directions
        if component.role == "constant":
            constant = directions
            continue
        if constant is not None and builder.constant:
            directions = directions - constant * (means[own] @ directions)
        matrix = np.zeros((len(rows), directions.shape[1]))
        matrix[own] = directions
        if (found := _orthogonal(builder, component, matrix, earlier, spread, means)) is None:
            continue
        matrix, variances = found
        if component.role == "penalised":
            family = number if component.family is None else (component.family,)
            families[family] += variances
            penalised.append((component.label, family, matrix))
            continue
        sds = builder.unit / np.sqrt(variances)
        scales.add_plain(i, tiles_of(matrix * sds), matrix.shape[1], component)
        earlier = np.hstack([earlier, matrix * sds])
        plain.append(Tile(row, 0, directions * sds))

    entries, units = [], []
    for label, family, matrix in penalised:
        # At τ = 1, the penalised components together vary as much as the noise does.
        sds = builder.unit / np.sqrt(families[family] * len(families))
        entries.append(scales.penalised(i, label, builder.unit))
        units.append(sds[0])
        builder.add(tiles_of(matrix * sds), np.full(matrix.shape[1], entries[-1]), i)
    if penalised:
        builder.unseen[i] = UnseenPrior(np.array(entries), np.array(units))
    return plain


def _orthogonal(
    builder: Builder, component: Component, matrix: Array, earlier: Array, spread: Array, means: Array
) -> tuple[Array, Array] | None:
    """The directions less what the earlier ones explain over the rows, and the variance to divide them by.

    None stands for a marginal component that the earlier ones hold whole.
    """

    def sized(squares: Array) -> Array:
        return squares if component.each else squares.sum(keepdims=True)

    values = spread @ matrix
    before = after = sized(row_squares(values.T))
    # Rounding leaves this much of a direction that is constant over the rows.
    rounding = sized((64 * EPSILON * abs(means) * spread.any(axis=0) @ abs(matrix)) ** 2)
    gross = sized(row_squares(spread.T) @ matrix**2)
    if earlier.shape[1]:
        known = spread @ earlier
        norms = np.sqrt(row_squares(known.T))
        real = norms > 1e-6 * builder.unit
        fit = np.linalg.lstsq(known[:, real] / norms[real], values, rcond=1e-6)[0] / norms[real, None]
        residual = matrix - earlier[:, real] @ fit
        after = sized(row_squares((spread @ residual).T))
        if component.marginal and component.role == "plain" and (after < 1e-9 * before).all():
            return None
    if not builder.statistics.precise and ((after < 1e-9 * gross) & (gross > rounding)).any():
        raise Imprecise
    rounding += 1e-22 * gross
    if earlier.shape[1]:
        matrix = np.where(after > rounding, residual, matrix)
    # A family is measured by its other members, where this one's rows are too few to show it.
    in_family = component.family is not None and component.role == "penalised"
    unknown = sized(row_squares(matrix.T) * (means @ means)) * (1e-12 if in_family else 1)
    fallback = np.where(before > rounding, before, unknown)
    return matrix, np.where(after > rounding, after, np.where(fallback > 0, fallback, 1))


def with_strata(coordinates: Coordinates, scales: Scales) -> Coordinates:
    """With the plain effects' scales measured against the groups between which those effects lie."""
    if not (scales.plain and scales.groups):
        return coordinates
    problem, statistics = coordinates.problem, scales.builder.statistics
    shares = np.empty((len(scales.plain), len(scales.groups)))
    owns = [np.flatnonzero(problem.scale_index == entry) for entry in scales.plain]
    owns = [own[:: -(-len(own) // _MOST_PROBES)] for own in owns]
    step = max(1, 2**22 // (len(problem.start) * max(map(len, owns))))
    for low in range(0, len(owns), step):
        some = owns[low : low + step]
        probes, starts = np.concatenate(some), np.cumsum([0, *map(len, some[:-1])])
        directions = problem.transform.times(1.0 * (np.arange(len(coordinates.terms))[:, None] == probes))[1:]
        products = statistics.covariance_times(directions)
        totals = np.add.reduceat(np.einsum("ij,ij->j", directions, products), starts)
        covariances = problem.transform.after(np.insert(products, 0, 0, axis=0).T)
        for column, (_, own, squares) in enumerate(scales.groups):
            between = np.add.reduceat(
                covariances[:, own] ** 2 @ (1 / np.where(squares > 0, squares, 1)), starts
            )
            shares[low : low + step, column] = between / np.where(totals > 0, totals, 1)
    # An effect that lies wholly between groups must not be left a share of rounding within them.
    shares = np.where(shares > 1 - 1e-9, 1, shares)
    groups = np.array([entry for entry, _, _ in scales.groups])
    return replace(coordinates, strata=Strata(np.array(scales.plain), groups, shares))
