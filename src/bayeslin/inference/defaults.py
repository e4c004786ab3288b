"""The default prior: relative to σ and on standardised pieces, so that no unit or shift matters."""

import math
from collections.abc import Sequence

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.bases.basis import Piece
from bayeslin.inference.coordinates import Builder, Owner, Spare
from bayeslin.inference.scales import Scale
from bayeslin.linalg.blockmap import Tile
from bayeslin.linalg.factors import Imprecise, row_squares

# The name of the scale that all plain effects share.
LINEAR = "linear terms"
# A piece is made orthogonal to at most this many columns of its parents.
_MOST_PARENT_COLUMNS = 1000


def add_defaults(builder: Builder, indices: Sequence[int]) -> None:
    """Coordinates for these terms, none of which has a stated prior."""
    terms = builder.basis.terms
    pieces = {i: terms[i].pieces() for i in indices}
    owner = builder.owner or _find_owner(builder, pieces)
    if owner is not None and owner.term in pieces:
        builder.add_flat_constant(owner)
    count = sum(
        (terms[i].width if piece.matrix is None else piece.matrix.shape[1]) if piece.each else 1
        for i in indices
        for piece in pieces[i]
        if piece.role == "line"
    )
    unit = builder.mean_weight**-0.5
    linear = Scale("learned", LINEAR, unit, typical=max(count, 1) ** -0.5, light=True)
    powers = {i: terms[i].powers() for i in indices if pieces[i]}
    lines: dict[int, list[Tile]] = {}
    for i in sorted(powers, key=lambda i: sum(powers[i].values())):
        parents = []
        if sum(powers[i].values()) > 1:
            parents = [tile for j, own in lines.items() if _divides(powers[j], powers[i]) for tile in own]
        lines[i] = _add_term(builder, i, pieces[i], parents, linear)


def _divides(a: dict[object, int], b: dict[object, int]) -> bool:
    return a != b and all(power <= b.get(key, 0) for key, power in a.items())


def _find_owner(builder: Builder, pieces: dict[int, Sequence[Piece]]) -> Owner | None:
    """Without an intercept, the first term that can be constant stands in for one."""
    for i, own in pieces.items():
        columns = builder.basis.columns[i]
        for piece in own:
            if piece.role == "constant" and piece.matrix is not None:
                return Owner(i, piece.matrix[:, 0])
            if piece.matrix is None and piece.each and builder.n_rows > 1:
                means = builder.means(columns)
                for j in np.flatnonzero(builder.constant(columns) & (means != 0))[:1]:
                    return Owner(i, np.eye(1, len(means), j)[0] / means[j])
    return None


def _add_term(
    builder: Builder, i: int, pieces: Sequence[Piece], parents: list[Tile], linear: Scale
) -> list[Tile]:
    """Returns the directions of the term's plain effects, for the terms of which it is a parent."""
    columns, row, unit = builder.basis.columns[i], builder.first_row(i), linear.unit
    width = columns.stop - columns.start
    parents = parents if sum(t.values.shape[-1] for t in parents) <= _MOST_PARENT_COLUMNS else []
    first = pieces[-1]
    if first.matrix is None and not (parents and first.role == "line" and width == 1):
        if first.each:
            sds = unit / np.sqrt(builder.variances(columns))
            if builder.owner and builder.owner.term == i and builder.owner.weights is not None:
                sds[builder.owner.weights != 0] = 0
        else:
            squares = builder.squares(columns)
            sds = np.full(width, unit / math.sqrt(squares.sum() if squares.sum() > 1e-100 else 1))
        scale = linear if first.role == "line" else Scale("learned", builder.basis.names[i], float(sds[0]))
        builder.add([Tile(row, 0, sds)], width, scale, i)
        if first.role == "rough":
            builder.spares[i] = Spare(builder.group(scale), float(sds[0]))
        return [Tile(row, 0, sds)] if first.role == "line" and not builder.basis.terms[i].local else []

    spans = sorted({(row, row + width), *((tile.rows.start, tile.rows.stop) for tile in parents)})
    rows = np.concatenate([np.arange(*span) for span in spans])
    own = slice(int(np.searchsorted(rows, row)), int(np.searchsorted(rows, row)) + width)
    spread, means = builder.spread(rows - 1), builder.means(rows - 1)
    earlier = np.zeros((len(rows), 0))
    for tile in parents:
        placed = np.zeros((len(rows), tile.values.shape[-1]))
        placed[np.searchsorted(rows, tile.row) :][: len(tile.values)] = (
            np.diag(tile.values) if tile.values.ndim == 1 else tile.values
        )
        earlier = np.hstack([earlier, placed])

    rough, constant, lines = Scale("learned", builder.basis.names[i], unit), None, []
    n_rough = sum(piece.role == "rough" for piece in pieces)
    for piece in pieces:
        directions = np.eye(width) if piece.matrix is None else piece.matrix
        if piece.role == "constant":
            constant = directions
            continue
        if constant is not None and builder.owner:
            directions = directions - constant * (means[own] @ directions)
        matrix = np.zeros((len(rows), directions.shape[1]))
        matrix[own] = directions
        if (found := _orthogonal(builder, piece, matrix, earlier, spread, means)) is None:
            continue
        matrix, variances = found
        sds = unit / np.sqrt(variances * (n_rough if piece.role == "rough" else 1))
        matrix *= sds
        edges = np.cumsum([0, *(high - low for low, high in spans)])
        tiles = [
            Tile(low, 0, matrix[at : at + high - low]) for (low, high), at in zip(spans, edges, strict=False)
        ]
        builder.add(tiles, matrix.shape[1], rough if piece.role == "rough" else linear, i)
        if piece.role == "rough":
            builder.spares[i] = Spare(builder.group(rough), float(sds[0]))
        else:
            earlier = np.hstack([earlier, matrix])
            lines.append(Tile(row, 0, directions * sds))
    return lines


def _orthogonal(
    builder: Builder, piece: Piece, matrix: Array, earlier: Array, spread: Array, means: Array
) -> tuple[Array, Array] | None:
    """The directions less what the earlier ones explain over the rows, and the variance to divide them by.

    That makes x:z the product of the centred x and z, and keeps a smooth's bends out of its line.
    None stands for a marginal piece that the earlier ones hold whole.
    """

    def sized(squares: Array) -> Array:
        return squares if piece.each else squares.sum(keepdims=True)

    values = spread @ matrix
    before = after = sized(row_squares(values.T))
    # Rounding leaves this much of a direction that is constant over the rows.
    noise = sized((64 * EPSILON * abs(means) * spread.any(axis=0) @ abs(matrix)) ** 2)
    gross = sized(row_squares(spread.T) @ matrix**2)
    if earlier.shape[1]:
        known = spread @ earlier
        norms = np.sqrt(row_squares(known.T))
        real = norms > 1e-6 * builder.mean_weight**-0.5
        fit = np.linalg.lstsq(known[:, real] / norms[real], values, rcond=1e-6)[0] / norms[real, None]
        residual = matrix - earlier[:, real] @ fit
        after = sized(row_squares((spread @ residual).T))
        if piece.marginal and piece.role == "line" and (after < 1e-9 * before).all():
            return None
    if not builder.statistics.precise and ((after < 1e-9 * gross) & (gross > noise)).any():
        raise Imprecise
    noise += 1e-22 * gross
    if earlier.shape[1]:
        matrix = np.where(after > noise, residual, matrix)
    fallback = np.where(before > noise, before, sized(row_squares(matrix.T) * (means @ means)))
    return matrix, np.where(after > noise, after, np.where(fallback > 0, fallback, 1))
