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
        kept = np.sort(np.argsort(self.keys, kind="stable")[:size])
        return RowSample(self.block.take(kept), self.positions[kept], self.keys[kept], self.n_rows)


def sample_rows(blocks: Iterable[Block], size: int, run: int = 1) -> RowSample:
    """At most `size` rows, picked at random in runs of `run` neighbours, whatever the sizes of the blocks.

    Each run has a key that is a hash of its position, and those with the smallest keys are kept.
    """
    sample, n_read, n_rows = RowSample(Block({}, {}, 0), np.empty(0, int), np.empty(0), 0), 0, 0
    for block in blocks:
        present = np.arange(block.n_rows) if block.kept is None else np.flatnonzero(block.kept)
        positions, n_rows = n_read + present, n_rows + block.n_rows
        n_read += block.n_rows if block.kept is None else len(block.kept)
        keys = _hashed(positions // run)
        (rows,) = (keys <= (sample.keys.max() if len(sample.keys) == size else 1)).nonzero()
        if len(rows) or not sample.block.n_rows:
            # Joining makes a copy, as it must: a source may use its buffers again.
            new = trimmed(block.take(rows), size)
            joined = trimmed(concatenate([sample.block, new] if sample.block.n_rows else [new]), 2 * size)
            keys, positions = np.append(sample.keys, keys[rows]), np.append(sample.positions, positions[rows])
            sample = RowSample(replace(joined, kept=None), positions, keys, n_rows).smallest(size)
    return sample._replace(n_rows=n_rows)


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
