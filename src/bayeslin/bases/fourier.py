"""Sines and cosines."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bayeslin.bases.basis import Basis, Component, checked_on
from bayeslin.checking import finite_array, positive_number, settle, whole_number
from bayeslin.data.block import Block, On
from bayeslin.data.zones import utc_to_local
from bayeslin.errors import InputError
from bayeslin.linalg.design import Full, Part


@dataclass(frozen=True, eq=False)
class Fourier(Basis):
    """sin(2πjx/period) and cos(2πjx/period) for j = 1, …, n. By default harmonic j has a prior sd ∝ 1/j².

    Args:
        period: In the input's units, which for dates are days.
        n: The number of harmonics.
        on: The input: a column's position in an array, or its name in a table.

    >>> fit = bl.Model(bl.Intercept() + bl.Fourier(period=12, n=3)).fit(x, y)
    """

    period: float
    n: int = 6
    on: On = field(default=None, kw_only=True)
    # The time zone whose clocks the cycle follows, through their changes for summer time.
    zone: str = field(default="UTC", kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.period, str):
            raise InputError(f"period must be a number, not {self.period!r}. A year is 365.2425 days.")
        period = positive_number("period", finite_array("period", self.period, (0,)).item())
        settle(self, period=period, n=whole_number("n", self.n, 1, 5000), on=checked_on(self.on))

    @property
    def width(self) -> int:
        return 2 * self.n

    def design(self, block: Block) -> Part:
        times = utc_to_local(block.vector(self.on), self.zone)
        angle = np.remainder(times, self.period) * (2 * np.pi / self.period)
        values = np.empty((self.width, block.n_rows))
        sine, cosine = np.sin(angle, out=values[0]), np.cos(angle, out=values[1])
        for at in range(2, self.width, 2):
            values[at] = values[at - 2] * cosine + values[at - 1] * sine
            values[at + 1] = values[at - 1] * cosine - values[at - 2] * sine
        return Full(values.T)

    def components(self) -> Sequence[Component]:
        return (Component("penalised", np.diag(np.repeat(np.arange(1.0, self.n + 1) ** -2, 2))),)

    def column_names(self, term: str) -> list[str]:
        return [f"{term}[{wave} {j}]" for j in range(1, self.n + 1) for wave in ("sin", "cos")]

    def powers(self) -> dict[object, int]:
        return {(self.on, self.period): 1}
