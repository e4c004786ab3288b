"""A known part of the function."""

from collections.abc import Sequence
from dataclasses import dataclass

from bayeslin.bases.basis import Basis, Component
from bayeslin.data.block import Block
from bayeslin.linalg.design import Full, Part


@dataclass(frozen=True, eq=False)
class Offset(Basis):
    """The term offset(z) of a formula: one column whose coefficient is 1, and has no prior."""

    on: str

    is_offset = True

    @property
    def width(self) -> int:
        return 1

    def design(self, block: Block) -> Part:
        return Full(block.vector(self.on)[:, None])

    def components(self) -> Sequence[Component]:
        return ()

    def column_names(self, term: str) -> list[str]:
        return [term]

    def powers(self) -> dict[object, int]:
        return {("offset", self.on): 1}
