"""The default prior of terms that repeat a few columns for each of many levels, built level by level."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Levels
from bayeslin.bases.group import Group
from bayeslin.hyper.hyperparameter import Hyperparameter, Hyperprior, Reported
from bayeslin.linalg.blockmap import Tile
from bayeslin.linalg.design import compressed_rows, selection, side_by_side
from bayeslin.linalg.factors import cholesky, invert_upper
from bayeslin.linalg.problem import Coupling
from bayeslin.priors.coordinates import UnseenPrior
from bayeslin.priors.scales import Scales

# Fisher's z is searched for up to this size, at which 1 − r² is 5e-7.
_WIDEST_Z = 8.0
# A prior that is flat in z has REML's mode. Each unit of this shape costs a strong correlation two groups'
# worth of variance, and so narrows the intervals of few groups.
_NEARLY_FLAT = 0.1


class LevelDirections(NamedTuple):
    """A term's plain directions: for each level, its working columns and a matrix with a row for each."""

    columns: Array
    directions: Array


def _tile(columns: Array, directions: Array, width: int) -> Tile:
    """Coordinates that run level by level, from each level's working columns and its matrix of directions."""
    n_levels, n_columns, count = directions.shape
    rows = np.broadcast_to(columns[:, None, :], (n_levels, count, n_columns)).ravel()
    entries = directions.mT.ravel(), rows, np.arange(n_levels * count + 1) * n_columns
    return Tile(1, 0, compressed_rows(entries, shape=(n_levels * count, width)).T.tocsr())


def _with_common_curve(tile: Tile, count: int) -> Tile:
    """Levels that share a smoothness have half their variance in common. Each has `count` coordinates."""
    total = selection(np.arange(tile.values.shape[1]) % count, count)
    return tile._replace(values=side_by_side([tile.values, tile.values @ total]) / math.sqrt(2))


def add_group(scales: Scales, i: int, levels: Levels) -> None:
    """Each group's effects share a covariance, learned for columns that are orthonormal over the rows.

    So no shift or rescaling of a slope's input changes the prior.
    """
    builder, term = scales.builder, scales.builder.basis.terms[i]
    assert isinstance(term, Group)
    columns = levels.positions + builder.basis.columns[i].start
    (n_levels, size), moments = columns.shape, builder.moments_by_level(columns)
    total = moments.sum(axis=0)
    # An effect that the others give, or that is always zero, keeps a size of its own.
    floor = np.where(total.diagonal() > 0, 1e-10 * total.diagonal(), 1)
    whitening = invert_upper(cholesky(total + np.diag(floor))) * builder.unit

    names, effects = term.effect_terms(), term.effect_names()
    pairs = [(j, k) for j in range(size) for k in range(j)]
    names += [f"cor({effects[k]}, {effects[j]} | {term.name})" for j, k in pairs]
    own = [
        Hyperparameter(f"{name}, standardised", prior=scales.hyperprior(i, n_levels)) for name in names[:size]
    ]
    for name, (_, k) in zip(names[size:], pairs, strict=True):
        # The second shape, for each partial correlation, makes the correlation matrix LKJ(½).
        shape = _NEARLY_FLAT if scales.purposes[i] == "estimates" else (size - 1 - k) / 2
        prior = Hyperprior(shape, shape, stretch=2.0)
        own.append(
            Hyperparameter(f"{name}, standardised", "correlation", prior, limits=(-_WIDEST_Z, _WIDEST_Z))
        )
    entries = np.array([builder.entry(one) for one in own])
    coupling = Coupling(builder.size + np.arange(columns.size).reshape(columns.shape), entries)
    builder.couplings.append(coupling)
    squares = np.einsum("ij,lik,kj->jl", whitening, moments, whitening)
    scales.groups += zip(entries[:size].tolist(), coupling.coordinates.T, squares, strict=True)
    tile = _tile(columns, np.broadcast_to(whitening, moments.shape), builder.basis.width)
    builder.add([tile], np.tile(entries[:size], n_levels), i)
    builder.unseen[i] = UnseenPrior(entries[:size], whitening, coupling=coupling)
    for name, (j, k) in zip(names, [*((j, j) for j in range(size)), *pairs], strict=True):
        value = partial(_sd_or_correlation, coupling, term.to_public @ whitening, j, k)
        builder.reported.append(Reported(name, "sd" if j == k else "correlation", entries.tolist(), value))


def _sd_or_correlation(coupling: Coupling, to_public: Array, j: int, k: int, values: Array) -> float:
    a, b = (to_public @ coupling.covariance_root(values))[[j, k]]
    return math.sqrt(a @ a) if j == k else float(a @ b / math.sqrt(a @ a * (b @ b)))


def add_by_level(
    scales: Scales, i: int, levels: Levels, parents: Sequence[LevelDirections]
) -> LevelDirections:
    """For a product with a factor of many levels: the prior that it would have with few, kept sparse.

    Within each level, every component is made orthogonal to the plain ones before it. Plain effects are
    independent across the levels, where with few they would sum to zero. That differs by one part in as many
    as there are levels, and not at all under a flat prior.
    """
    builder, basis = scales.builder, scales.builder.basis
    own = levels.positions + basis.columns[i].start
    n_levels, contrasts = len(own), bool(getattr(levels.factor, "contrasts", False))
    main = next((j for j, term in enumerate(basis.terms) if term.powers() == levels.factor.powers()), None)
    parents = [parent for parent in parents if len(parent.columns) == n_levels]
    if main in scales.purposes and basis.terms[main].sparsity.local and basis.terms[main].width == n_levels:
        parents.append(LevelDirections(np.r_[basis.columns[main]][:, None], np.ones((n_levels, 1, 1))))
    columns = np.hstack([*(parent.columns for parent in parents), own])
    moments, at = builder.moments_by_level(columns), 0

    def placed(directions: Array, first: int) -> Array:
        matrix = np.zeros((*columns.shape, directions.shape[-1]))
        matrix[:, first : first + directions.shape[-2]] = directions
        return matrix

    earlier = [np.zeros((*columns.shape, 0))]
    for parent in parents:
        earlier.append(placed(parent.directions, at))
        at += parent.columns.shape[1]
    components, inner, plain = levels.inner.components(), levels.inner.powers(), [np.zeros((*own.shape, 0))]
    entries, sds = [], []
    for component in components:
        directions = np.eye(own.shape[1]) if component.directions is None else component.directions
        matrix, known = placed(directions, at), np.concatenate(earlier, axis=2)
        sizes = np.sqrt(np.einsum("lij,lij->lj", known, moments @ known).clip(1e-300))
        known = known / sizes[:, None] * (sizes > 1e-100)[:, None]
        gross = np.einsum("lij,lij->j", matrix, moments @ matrix)
        if known.shape[2]:
            inverse = np.linalg.pinv(known.mT @ moments @ known, 1e-10, hermitian=True)
            matrix -= known @ inverse @ (known.mT @ moments @ matrix)
        variances = np.einsum("lij,lij->j", matrix, moments @ matrix)
        variances = np.where(variances > 1e-13 * gross, variances, np.where(gross > 0, gross, 1))
        sd = builder.unit / np.sqrt(variances if component.each else variances.sum(keepdims=True))
        matrix *= sd
        if component.role == "penalised":
            share = sum(one.role == "penalised" for one in components) ** -0.5
            labels = [
                ", ".join(filter(None, [component.label, level]))
                for level in levels.labels or [""] * n_levels
            ]
            found = [scales.penalised(i, label, builder.unit) for label in labels[contrasts:]]
            tile = _tile(columns[contrasts:], share * matrix[contrasts:], basis.width)
            owners = found
            if levels.labels is None and not contrasts:
                tile, owners = _with_common_curve(tile, matrix.shape[2]), found[:1] + found
            builder.add([tile], np.repeat(owners, matrix.shape[2]), i)
            entries.append(found[:contrasts] + found)
            sds.append(share * sd[0] * (np.arange(n_levels) >= contrasts))
            continue
        earlier.append(placed(directions, at) if component.role == "constant" else matrix)
        plain.append(np.broadcast_to(directions, (n_levels, *directions.shape)))
        if component.role == "constant" and main is not None:
            continue
        # Under a flat prior, a simpler term that holds the sum over the levels stands for the first level.
        has_inner = any(term.powers() == inner for term in basis.terms)
        has_sum = builder.constant if component.role == "constant" else has_inner
        first = int(scales.purposes[i] == "estimates" and (contrasts or bool(has_sum)))
        tile = _tile(columns[first:], matrix[first:], basis.width)
        scales.add_plain(i, [tile], tile.values.shape[1], component._replace(each=False))
    if entries:
        builder.unseen[i] = UnseenPrior(np.transpose(entries).ravel(), np.transpose(sds).ravel())
    return LevelDirections(own, np.concatenate(plain, axis=2))
