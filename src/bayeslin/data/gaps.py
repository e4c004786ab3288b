"""What stands in for a missing predictor under missing="keep"."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block, Input
from bayeslin.data.compiler import gap_of
from bayeslin.data.expression import Expression
from bayeslin.data.labels import Labels
from bayeslin.data.sampler import sample_rows
from bayeslin.data.table import Chunk, Request, Table
from bayeslin.errors import InputError

# A column's distribution is kept as this many values, from a sample of this many rows.
TYPICAL, _SAMPLE_ROWS = 63, 20_000


def fill_of(known: Array, are_codes: bool) -> Array:
    """The commonest of some levels' codes, or a median that is one of the numbers."""
    return np.asarray(np.bincount(known).argmax() if are_codes else np.sort(known)[len(known) // 2])


@dataclass(frozen=True, eq=False)
class Fills:
    """By column: `TYPICAL` values, each as likely as any other. The middle one fills the gaps.

    For numbers they are quantiles. For levels they are in proportion, with the commonest in the middle.
    """

    numbers: dict[str, Array]
    levels: dict[str, Array]
    # The columns that a row cannot do without, whose gaps stay.
    needed: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if any(values.shape != (TYPICAL,) for values in (*self.numbers.values(), *self.levels.values())):
            raise InputError(f"Each column needs {TYPICAL} typical values.")

    @staticmethod
    def of(table: Table, requests: Sequence[Request], zone: str) -> "Fills":
        chunks = table.chunks(requests, 2**16, zone)
        blocks = (Block({**chunk.numbers}, {**chunk.labels}, chunk.n_rows) for chunk in chunks)  # type: ignore[dict-item]
        sample, places = sample_rows(blocks, _SAMPLE_ROWS).block, (np.arange(TYPICAL) + 0.5) / TYPICAL
        numbers, levels = {}, {}
        for name, kind in requests if sample.n_rows else ():
            values = sample.labels[name].codes if kind == "text" else sample.vector(name)
            known = np.sort(values[values >= 0 if kind == "text" else ~np.isnan(values)])
            if not len(known):
                raise InputError(
                    f"Column {name!r} is empty, or nearly. Fill it in, or leave it out of the model."
                )
            typical = known[(places * len(known)).astype(int)]
            if kind == "text":
                commonest = fill_of(known, are_codes=True)
                typical = np.roll(typical, TYPICAL // 2 - np.searchsorted(typical, commonest))
                typical[TYPICAL // 2] = commonest
                levels[name] = sample.labels[name].levels[typical]
            else:
                numbers[name] = typical
        return Fills(numbers, levels)

    def columns(self, inputs: Iterable[Input]) -> list[str]:
        """Those of its columns that the inputs read."""
        read = dict.fromkeys(name for on, _ in inputs for name in Expression.parse(str(on)).columns)
        return [name for name in read if name in {**self.numbers, **self.levels} and name not in self.needed]

    def filled(self, chunk: Chunk) -> Chunk:
        """The chunk with its gaps filled, and with each column's `gap_of` among its numbers."""
        numbers, labels = dict(chunk.numbers), dict(chunk.labels)
        for name in (self.numbers.keys() & numbers.keys()).difference(self.needed):
            gaps = np.isnan(numbers[name])
            numbers[name] = np.where(gaps, self.numbers[name][TYPICAL // 2], numbers[name])
            numbers[gap_of(name)] = 1.0 * gaps
        for name in (self.levels.keys() & labels.keys()).difference(self.needed):
            own, fill = labels[name], self.levels[name][[TYPICAL // 2]]
            numbers[gap_of(name)] = 1.0 * (gaps := own.codes < 0)
            if gaps.any():
                levels = own.levels
                if levels.dtype.kind != fill.dtype.kind:
                    levels, fill = levels.astype(str), fill.astype(str)
                labels[name] = Labels(np.where(gaps, len(levels), own.codes), np.append(levels, fill))
        return replace(chunk, numbers=numbers, labels=labels)

    def varying(self, column: str) -> Chunk:
        """Rows in which this column takes its typical values, and every other its fill."""
        every, middle = np.arange(TYPICAL), np.full(TYPICAL, TYPICAL // 2)
        numbers = {name: own[every if name == column else middle] for name, own in self.numbers.items()}
        labels = {name: Labels(every if name == column else middle, own) for name, own in self.levels.items()}
        return Chunk(numbers, labels, TYPICAL, lambda _: "a row of typical values")
