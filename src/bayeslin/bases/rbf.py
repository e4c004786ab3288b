"""Gaussian bumps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayeslin.arrays import Array
from bayeslin.bases.basis import MOST_COLUMNS, Basis, Choice, Component, Sparsity, checked_on, matrix_of
from bayeslin.bases.panels import NODES, Panels
from bayeslin.caching import cached_property
from bayeslin.checking import finite_array, interval, positive_number, settle, whole_number
from bayeslin.data.block import Block, On
from bayeslin.data.survey import Survey
from bayeslin.errors import InputError
from bayeslin.linalg.blockmap import BlockMap
from bayeslin.linalg.design import Deferred, Local, Part

# In bandwidths: where a bump falls below rounding, where the product of two does, and a panel's width.
_SUPPORT, _REACH, _PANEL = 6.0, 8.3, 4.0


@dataclass(frozen=True, eq=False)
class RBF(Basis):
    """Gaussian bumps exp(−‖x − c‖²/bandwidth²).

    With several inputs and no `centres`, the centres are a grid of about `n` points, and distances and the
    bandwidth are in units of each input's range.

    Args:
        n: The number of centres c, equally spaced. By default 50, or about 100 for several inputs.
        span: (low, high) for the centres, or one such for each input. By default the range of the data.
        bandwidth: A number, or a list from which the evidence picks. By default it picks freely.
        centres: The centres themselves, in place of `n` and `span`.
        on: The inputs, by position in an array or by name in a table. By default all.

    >>> fit = bl.Model(bl.Intercept() + bl.RBF(30)).fit(x, y)
    """

    n: int | None = None
    span: Any = None
    bandwidth: float | Sequence[float] | None = None
    centres: Any = None
    on: On | tuple[On, ...] = field(default=None, kw_only=True)
    # How many centres each panel stands for, if it is compacted.
    panel: int = field(default=0, kw_only=True, repr=False)
    # Whether the span is that of the first rows, and not one that the user gave.
    surveyed: bool = field(default=False, kw_only=True, repr=False)

    needs_survey = True

    def __post_init__(self) -> None:
        if self.centres is not None:
            centres = finite_array("centres", self.centres, (1, 2))
            settle(self, centres=centres.reshape(len(centres), -1), n=len(centres), span=None)
        if self.span is not None:
            pairs = np.atleast_2d(finite_array("span", self.span, (1, 2)))
            spans = tuple(interval("span", pair) for pair in pairs)
            settle(self, span=spans if len(spans) > 1 else spans[0])
        if self.n is not None:
            settle(self, n=whole_number("n", self.n, 1, MOST_COLUMNS))
        if isinstance(given := self.bandwidth, Sequence | np.ndarray) and np.size(given) and np.ndim(given):
            settle(self, bandwidth=tuple(sorted({positive_number("bandwidth", h) for h in given})))
        elif self.bandwidth is not None:
            settle(self, bandwidth=positive_number("bandwidth", self.bandwidth))
        settle(self, on=checked_on(self.on, several=True))

    @property
    def _on_line(self) -> bool:
        """Whether the centres are equally spaced in one dimension."""
        return self.centres is None and np.ndim(self.span) < 2

    @property
    def _bandwidth(self) -> float:
        return self.bandwidth if isinstance(self.bandwidth, float) else math.inf

    @cached_property
    def _grid(self) -> int:
        """The number of centres along each input."""
        if self._on_line:
            return self.n or 50
        dimensions = len(self.span) if self.centres is None else self.centres.shape[1]
        return max(2, round((self.n or 100) ** (1 / dimensions)))

    @property
    def size(self) -> int:
        if self.centres is not None:
            return len(self.centres)
        return self._grid if self._on_line else int(self._grid ** len(self.span))

    @property
    def n_inputs(self) -> int | None:
        if self.on is not None or (self.span is None and self.centres is None):
            return None
        return 1 if self._on_line else int(self._points.shape[1])

    @property
    def width(self) -> int:
        return self._panels.n_nodes if self.panel else self.size

    @cached_property
    def _panels(self) -> Panels:
        return Panels(self.size, self.panel)

    @property
    def _spacing(self) -> float:
        return float(self.span[1] - self.span[0]) / max(self.size - 1, 1)

    @cached_property
    def _nodes(self) -> Array:
        """The working columns' centres, measured from the start of the span, in bandwidths."""
        places = self._panels.nodes if self.panel else np.arange(self.size)
        return np.asarray(places * (self._spacing / self._bandwidth))

    @cached_property
    def _points(self) -> Array:
        if self.centres is not None:
            return np.asarray(self.centres)
        axes = np.meshgrid(*[np.linspace(0, 1, self._grid)] * len(self.span), indexing="ij")
        return np.column_stack([axis.ravel() for axis in axes])

    def _most_within(self, distance: float) -> int:
        """The most nodes in any stretch that is this many bandwidths long. They repeat, so the ends tell."""
        nodes = self._nodes
        some = np.arange(len(nodes)) if len(nodes) <= 4096 else np.r_[:2048, len(nodes) - 2048 : len(nodes)]
        return int((np.searchsorted(nodes, nodes[some] + distance, "right") - some).max())

    @cached_property
    def sparsity(self) -> Sparsity:
        nonzeros = self._most_within(2 * _SUPPORT) if self._on_line else self.width
        if nonzeros == self.width or nonzeros > 2000:
            return Sparsity(nonzeros)
        return Sparsity(nonzeros, True, max(self._most_within(_REACH), NODES * bool(self.panel)) - 1)

    def unplaced(self) -> str | None:
        if self.span is None and self.centres is None:
            return "span= or centres="
        return None if isinstance(self.bandwidth, float) else "a single bandwidth="

    def cover(self, survey: Survey) -> Self:
        ranges = [survey.ranges[on] for on, _ in self.inputs if on in survey.ranges]
        if not ranges or (not self.surveyed and (self.span is not None or self.centres is not None)):
            return self
        low, high = (np.hstack([limits[end] for limits in ranges]) for end in (0, 1))
        if self.surveyed:
            self._require_within_reach(low, high)
            return self
        margin = np.where(low < high, 0, np.where(low == 0, 1, abs(low)) / 2)
        if 2 ** len(low) > max(self.n or 0, 1024):
            raise InputError(
                f"A grid of centres in {len(low)} dimensions is too large. Give centres=, or pick on=."
            )
        return replace(self, span=np.column_stack([low - margin, high + margin]), surveyed=True)

    def _require_within_reach(self, low: Array, high: Array) -> None:
        """New bumps would overlap rows that have been summed without them, so the centres cannot grow."""
        first, last = np.reshape(self.span, (-1, 2)).T
        margin = (last - first) / self._grid + 1.5 * self._bandwidth * (1 if self._on_line else last - first)
        if len(low) == len(first) and (beyond := (low < first - margin) | (high > last + margin)).any():
            at = int(beyond.argmax())
            raise InputError(
                f"The new rows run from {low[at]:g} to {high[at]:g}, but the rbf has its centres from "
                f"{first[at]:g} to {last[at]:g} and cannot follow them there. Refit on all the rows, give a "
                "wider span= from the start, or use a spline, which grows."
            )

    def choice(self, survey: Survey) -> Choice | None:
        if self.bandwidth is not None:
            return Choice("bandwidth", self.bandwidth) if isinstance(self.bandwidth, tuple) else None
        extent = self.span[1] - self.span[0] if self._on_line else 1.0
        if self.centres is not None:
            extent = max(
                float(np.ptp(self.centres, axis=0).max()),
                *(float(np.max(np.subtract(*survey.ranges[on][::-1]))) for on, _ in self.inputs),
            )
        return Choice("bandwidth", ((extent or 1) / self._grid / 5, (extent or 1) * 20), continuous=True)

    def chosen(self, value: float) -> Self:
        return replace(self, bandwidth=float(value))

    def compact(self, beyond: int) -> Self:
        """This basis with fewer working columns, if it has over `beyond`. Its prior must be isotropic."""
        if not self._on_line or self.size <= beyond or not isinstance(self.bandwidth, float):
            return self
        panel = int(min(_PANEL * self.bandwidth / self._spacing, self.size))
        return replace(self, panel=panel) if panel > NODES else self

    def compacted_ones(self) -> Array | None:
        """If it is compacted: the working coefficients for public ones that are all 1."""
        return self._panels.root_weights if self.panel else None

    def readout(self) -> BlockMap | None:
        return self._panels.interpolation() if self.panel else None

    def components(self) -> Sequence[Component]:
        return (Component("penalised"),)

    def order(self, block: Block) -> Array:
        """The order of these rows that makes for the fewest cache misses in a band."""
        # Sixteen bits are order enough, and NumPy sorts those in linear time.
        places = (matrix_of(block, self.on)[:, 0] - self.span[0]) * (65535 / (self.span[1] - self.span[0]))
        return np.argsort(places.clip(0, 65535).astype(np.uint16), kind="stable")

    def design(self, block: Block) -> Part:
        x = matrix_of(block, self.on)
        dimensions = 1 if self._on_line else self._points.shape[1]
        if x.shape[1] != dimensions:
            raise InputError(
                f"The RBF's centres have {dimensions} coordinates, but its input has {x.shape[1]}."
            )
        if not self._on_line:
            if self.centres is None:
                low, high = np.array(self.span).T
                x = (x - low) / (high - low)
            return Deferred(lambda a, b: self._scattered(x, self._points[a:b]), self.width)
        u = (x - self.span[0]) / self._bandwidth
        nonzeros, local, _ = self.sparsity
        if not local:
            return Deferred(lambda a, b: self._weighted(u - self._nodes[a:b], slice(a, b)), self.width)
        if self.panel:
            start = np.searchsorted(self._nodes, u[:, 0] - _SUPPORT)
        else:
            start = np.ceil((u[:, 0] - _SUPPORT) / self._nodes[1])
        start = np.clip(start, 0, self.width - nonzeros).astype(np.intp)
        values = sliding_window_view(self._nodes, nonzeros)[start]
        values = _bumps(np.square(np.subtract(values, u, out=values), out=values))
        if self.panel:
            values *= sliding_window_view(self._panels.root_weights, nonzeros)[start]
        return Local(start, np.arange(nonzeros), values, self.width)

    def _weighted(self, distances: Array, columns: slice) -> Array:
        values = _bumps(np.square(distances, out=distances))
        return values * self._panels.root_weights[columns] if self.panel else values

    def _scattered(self, x: Array, centres: Array) -> Array:
        from scipy.spatial.distance import cdist

        return _bumps(cdist(x, centres, "sqeuclidean") / self._bandwidth**2)

    def powers(self) -> dict[object, int]:
        return {("rbf", self.on): 1}


def compacted_ones(term: Basis) -> Array | None:
    """`RBF.compacted_ones`, if the term's public coefficients have directions that its working ones lack."""
    return term.compacted_ones() if isinstance(term, RBF) else None


def _bumps(squares: Array) -> Array:
    """exp(−squares), in place. The cap keeps products of two out of the slow subnormal range."""
    np.minimum(squares, 200, out=squares)
    return np.asarray(np.exp(np.negative(squares, out=squares), out=squares))
