import numpy as np
import pytest

from bayeslin.data.block import Block
from bayeslin.data.labels import Labels
from bayeslin.data.sampler import sample_rows


@pytest.mark.parametrize("rows", [7, 300, 5000])
@pytest.mark.parametrize("run", [1, 30])
def test_the_smallest_keys_are_kept_whatever_the_blocks(rows, run):
    ids = np.arange(5000)
    block = Block({"x": ids / 2}, {"id": Labels.of(ids)}, len(ids))
    expected = np.sort(np.argsort(sample_rows([block], len(ids), run).keys, kind="stable")[:100])
    sample = sample_rows(block.split(rows), 100, run)
    labels = sample.block.labels["id"]
    assert (sample.n_rows, sample.positions.tolist()) == (5000, expected.tolist())
    assert (
        (2 * sample.block.numbers["x"]).tolist() == labels.levels[labels.codes].tolist() == expected.tolist()
    )
