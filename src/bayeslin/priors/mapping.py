"""Stated priors, taken from the public columns to the working ones."""

from collections.abc import Sequence

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, factors_of
from bayeslin.bases.rbf import compacted_ones
from bayeslin.caching import cached_property
from bayeslin.hyper.hyperparameter import Hyperparameter
from bayeslin.linalg.blockmap import BlockMap, Tile
from bayeslin.linalg.factors import Imprecise, row_squares, triangle
from bayeslin.priors.coordinates import Builder, UnseenPrior
from bayeslin.priors.stated import Prior, Root


class Covered:
    """The terms under one prior. A compacted term shows its working columns, which are as good to it."""

    def __init__(self, builder: Builder, indices: Sequence[int]) -> None:
        self._builder, self.indices = builder, indices
        self.terms = [builder.basis.terms[i] for i in indices]
        self.n_rows, self.mean_weight = builder.n_rows, builder.mean_weight
        self.sizes = [term.size if compacted_ones(term) is None else term.width for term in self.terms]
        self.size = sum(self.sizes)
        self.name = builder.basis.names[indices[0]] if len(indices) == 1 else "all terms"

    @cached_property
    def embeddings(self) -> list[BlockMap]:
        pairs = zip(self.terms, self.sizes, strict=True)
        return [term.embedding() or BlockMap.of(np.ones(size)) for term, size in pairs]

    def names(self) -> list[str]:
        names = self._builder.basis.names
        return [
            name
            for i, term in zip(self.indices, self.terms, strict=True)
            for name in term.column_names(names[i])
        ]

    def split(self, values: Array) -> list[Array]:
        return np.split(values, np.cumsum(self.sizes)[:-1])

    def uniform(self) -> Array:
        own = [compacted_ones(term) for term in self.terms]
        return np.concatenate(
            [np.ones(n) if ones is None else ones for ones, n in zip(own, self.sizes, strict=True)]
        )

    def variances(self) -> Array:
        found = []
        for i, embedding in zip(self.indices, self.embeddings, strict=True):
            columns = self._builder.basis.columns[i]
            if columns.start == columns.stop:
                found.append(np.ones(1))
            elif not isinstance(embedding.tiles[0].values, np.ndarray):
                found.append(self._builder.variances(columns) @ embedding.sparse().power(2))
            elif embedding.tiles[0].values.ndim == 1 and not _has_mixed_units(self._builder.basis.terms[i]):
                # Among columns alike, one that the rows hardly touch must not be blown up to full size.
                own = self._builder.variances(columns) * (self._builder.squares(columns) > 0)
                found.append(embedding.after(np.maximum(own, 1e-3 * own.mean()) if own.any() else own + 1))
            elif embedding.tiles[0].values.ndim == 1:
                found.append(embedding.after(self._builder.variances(columns)))
            else:
                own = row_squares(embedding.after(self._builder.spread(np.r_[columns])).T)
                means = embedding.after(self._builder.means(columns))
                found.append(np.where(own > 1e-28 * means**2, own, np.where(means == 0, 1, means**2)))
        return np.concatenate(found)

    def spread(self) -> Array:
        builder = self._builder
        columns = [np.r_[builder.basis.columns[i]] for i in self.indices]
        if not all(map(len, columns)):
            return np.ones((1, 1))
        parts = np.split(
            builder.spread(np.concatenate(columns)), np.cumsum([len(c) for c in columns])[:-1], axis=1
        )
        root = np.hstack(
            [embedding.after(part) for embedding, part in zip(self.embeddings, parts, strict=True)]
        )
        precise = builder.statistics.precise
        if not precise and (triangle(root).diagonal() ** 2 < 1e-5 * self.variances()).any():
            raise Imprecise
        return root


def _has_mixed_units(term: Basis) -> bool:
    """Whether its columns may each be in units of their own, so that a small one still matters."""
    return any(f.width > 1 and any(own.each for own in f.components()) for f in factors_of(term))


def add_stated(builder: Builder, prior: Prior, indices: Sequence[int]) -> None:
    covered = Covered(builder, indices)
    mean = prior.centre(covered)
    means: dict[int, Array] = {} if mean is None else dict(zip(indices, covered.split(mean), strict=True))
    for root in prior.roots(covered):
        if root.matrix.ndim == 2:
            _add_joint(builder, covered, root)
        else:
            common_mean = float(getattr(prior, "mean", 0)) if prior.isotropic else None
            _add_independent(builder, covered, root, means, common_mean)
    for i, embedding in zip(indices, covered.embeddings, strict=True):
        if i in means:
            builder.start[builder.first_row(i) :][: embedding.shape[0]] = embedding.times(means[i])


def _add_joint(builder: Builder, covered: Covered, root: Root) -> None:
    parts = zip(covered.indices, covered.embeddings, covered.split(root.matrix), strict=True)
    tiles = [Tile(builder.first_row(i), 0, embedding.times(part)) for i, embedding, part in parts]
    count = root.matrix.shape[1]
    # A square root is triangular, so each term can count its own coordinates.
    sizes = covered.sizes if count == covered.size else [count]
    for number, (i, size) in enumerate(zip(covered.indices, sizes, strict=False)):
        builder.add([] if number else tiles, _entries(builder, root.scale, size), i)


def _entries(builder: Builder, scale: Hyperparameter | Sequence[Hyperparameter] | None, count: int) -> Array:
    if isinstance(scale, Sequence):
        return np.array([builder.entry(own) for own in scale], int)
    return np.full(count, builder.entry(scale) if count else 0)


def _add_independent(
    builder: Builder, covered: Covered, root: Root, means: dict[int, Array], common_mean: float | None
) -> None:
    """A term whose mean is put into its coordinates is taken out of `means`."""
    at = 0
    for i, term, embedding, sds in zip(
        covered.indices, covered.terms, covered.embeddings, covered.split(root.matrix), strict=True
    ):
        scale = root.scale[at : at + len(sds)] if isinstance(root.scale, Sequence) else root.scale
        at += len(sds)
        if scale is None and (directions := term.directions()) is not None:
            tiles = directions.tiles
            if _is_dense(tiles[0]) and (readout := term.readout()) is not None:
                builder.log_density += float(np.linalg.slogdet(readout.times(directions.dense))[1])
        else:
            tiles = embedding.scaled(sds).tiles
            if isinstance(scale, Hyperparameter) and _is_dense(tiles[0]) and len(sds):
                # Powers of x are nearly parallel. A rotation, largest first, parts them and keeps the prior.
                order = np.argsort(-row_squares(tiles[0].values.T), kind="stable")
                rotation, upper = np.linalg.qr(tiles[0].values.T[order])
                tiles = [Tile(0, 0, upper.T)]
                if i in means:
                    builder.centres.append((builder.size, (means.pop(i) / sds)[order] @ rotation))
        entries = _entries(builder, scale, len(sds))
        builder.add([tile.moved(builder.first_row(i), 0) for tile in tiles], entries, i)
        is_diagonal = len(sds) > 0 and tiles[0].values.ndim == 1
        if is_diagonal and common_mean is not None and isinstance(scale, Hyperparameter):
            builder.unseen[i] = UnseenPrior(entries[:1], sds[:1], common_mean)


def _is_dense(tile: Tile) -> bool:
    return isinstance(tile.values, np.ndarray) and tile.values.ndim == 2
