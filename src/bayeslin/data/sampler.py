"""A sample of rows of bounded size, from one pass over any number."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block, concatenate
from bayeslin.data.labels import Labels


class RowSample(NamedTuple):
    """Rows in their original order."""

    block: Block
    # Where each is among all the rows that were read, incomplete ones included.
    positions: Array
    # The random number by which each was picked. Those with the smallest make a smaller sample.
    keys: Array
    # How many complete rows there were to pick from.
    n_rows: int

    def smallest(self, size: int) -> "RowSample":
        """A sample of this sample, with at most `size` rows."""
        if len(self.keys) <= size:
            return self
        last = np.partition(self.keys, size - 1)[size - 1]
        kept = self.keys < last
        # The rows of a run share its key, so the last run may be cut short.
        kept[np.flatnonzero(self.keys == last)[: size - kept.sum()]] = True
        return RowSample(self.block.take(kept), self.positions[kept], self.keys[kept], self.n_rows)


def sample_rows(blocks: Iterable[Block], size: int, run: int = 1) -> RowSample:
    """At most `size` rows, picked at random in runs of `run` neighbours, whatever the sizes of the blocks.

    Each run has a key that is a hash of its position, and those with the smallest keys are kept.
    """
    parts: list[RowSample] = []
    n_read, n_rows, largest = 0, 0, 1.0
    for block in blocks:
        present = np.arange(block.n_rows) if block.kept is None else np.flatnonzero(block.kept)
        positions, n_rows = n_read + present, n_rows + block.n_rows
        n_read += block.n_rows if block.kept is None else len(block.kept)
        keys = _hashed(positions // run)
        (rows,) = (keys <= largest).nonzero()
        if len(rows) or not parts:
            # Taking rows by position copies them, as it must: a source may use its buffers again.
            parts.append(RowSample(trimmed(block.take(rows), size), positions[rows], keys[rows], 0))
        if sum(len(part.keys) for part in parts) >= 2 * size:
            parts = [_joined(parts, n_rows).smallest(size)]
            largest = parts[0].keys.max()
    if not parts:
        return RowSample(Block({}, {}, 0), np.empty(0, int), np.empty(0), 0)
    return _joined(parts, n_rows).smallest(size)


def _joined(parts: list[RowSample], n_rows: int) -> RowSample:
    blocks, positions, keys, _ = zip(*parts, strict=True)
    return RowSample(concatenate(blocks), np.concatenate(positions), np.concatenate(keys), n_rows)


def trimmed(block: Block, most: int) -> Block:
    """Without the levels that these rows lack, in any column that has more than `most`, as ids do."""
    labels = dict(block.labels)
    for on, own in labels.items():
        if len(own.levels) > most:
            used, codes = np.unique(np.append(own.codes, -1), return_inverse=True)
            labels[on] = Labels(codes[:-1] - 1, own.levels[used[1:]])
    return replace(block, labels=labels)


def _hashed(numbers: Array) -> Array:
    """Numbers between 0 and 1 that pass for random: the output function of the SplitMix64 generator."""
    bits = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits / 2.0**64)
