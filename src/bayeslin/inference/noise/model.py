"""What every noise model offers. Each one turns its rows into independent ones with known precisions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block, Input
from bayeslin.data.source import Source
from bayeslin.inference.layout import Layout
from bayeslin.inference.setup import Setup
from bayeslin.inference.state import State
from bayeslin.inference.tally import Census, Tally, census_of, response
from bayeslin.linalg.design import Design, Full
from bayeslin.linalg.moments import MomentsBuilder


class Whitening(NamedTuple):
    """`mix` takes a vector or matrix with one row for each of `block`'s to rows with independent noise.

    Those have variance σ²/precision. `mix` is None if the rows are independent as they are.
    """

    block: Block
    precision: Array
    mix: Callable[[Array], Array] | None = None

    def design(self, setup: Setup) -> Design:
        design = setup.basis.rows(self.block)
        if self.mix is None:
            return design
        return Design([Full(self.mix(design.dense()))], len(self.precision), self.mix(design.ones()))

    def response(self, setup: Setup) -> Array:
        y = response(setup, self.block)
        return y if self.mix is None else self.mix(y)


class Observation(NamedTuple):
    """New observations are design·w + offset + noise, whose variance is `variance`·σ²/weight."""

    design: Design
    offset: Array | float
    variance: Array


class NoiseModel(ABC):
    """A frozen dataclass, which holds what it learned as plain data."""

    @property
    @abstractmethod
    def inputs(self) -> tuple[Input, ...]:
        """What it reads of the rows."""

    @abstractmethod
    def learn(self, setup: Setup, source: Source) -> State:
        """The fit with this model learned from the rows, and paid for in the setup's `occam`."""

    @abstractmethod
    def whiten(self, block: Block) -> Whitening:
        """For rows that follow those already seen. The block's own weights are included."""

    @abstractmethod
    def observe(self, setup: Setup, block: Block, design: Design) -> Observation:
        """What to expect of new observations at these rows, each taken alone."""

    @abstractmethod
    def describe(self) -> str:
        """A phrase for the summary."""

    def hyperparameters(self) -> dict[str, float]:
        return {}

    def correlate(self, block: Block, normals: Array) -> Array:
        """Independent standard normals, a row for each of the block's, given the noise's correlation."""
        return normals

    def after(self, setup: Setup, source: Source) -> Self:
        """This model, having seen these rows."""
        return self

    def gather(self, setup: Setup, source: Source, layout: Layout) -> Tally:
        """The tally of the whitened rows. The plain rows standardise the prior, as without a noise model."""
        return source.reduce(
            layout.source_rows, partial(self.fold, setup, layout), Tally.merge, layout.threads
        )

    def fold(self, setup: Setup, layout: Layout, blocks: Iterator[Block]) -> Tally:
        census = Census()
        plain, white = (MomentsBuilder(setup.basis.width, layout.precise) for _ in range(2))
        for block in blocks:
            own = census_of(setup, block)
            if block.n_rows:
                plain.add(setup.basis.rows(block), response(setup, block), block.total_weights)
                white.origin = plain.origin
                whitening = self.whiten(block)
                counts = np.ones(block.n_rows) if block.counts is None else block.counts
                white.add(whitening.design(setup), whitening.response(setup), whitening.precision * counts)
                own = replace(own, log_weights=float(np.log(whitening.precision) @ counts))
            census = census.merge(own)
        return Tally(census, white.build(), standard=plain.build())


def whitening_of(setup: Setup, block: Block) -> Whitening:
    """The same for any setup, with a noise model or without."""
    if setup.noise is not None:
        return setup.noise.whiten(block)
    return Whitening(block, np.ones(block.n_rows) if block.weights is None else block.weights)
