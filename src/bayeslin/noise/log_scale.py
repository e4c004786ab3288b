"""A model of the target's logarithm."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block
from bayeslin.fitting.noise import SCALE, NoiseModel
from bayeslin.posterior.distribution import Distribution
from bayeslin.posterior.exponentiated import Exponentiated


@dataclass(frozen=True, eq=False)
class LogScale(NoiseModel):
    """What `log(y) ~ …` asks for: effects and errors that multiply."""

    stage = SCALE

    def reweighted(self, block: Block) -> Block:
        return replace(block, y=np.log(block.target))

    def on_target_scale(self, modelled: Any) -> Any:
        return Exponentiated(modelled) if isinstance(modelled, Distribution) else np.exp(modelled)

    def log_jacobians(self, block: Block) -> Array:
        return np.log(block.target)
