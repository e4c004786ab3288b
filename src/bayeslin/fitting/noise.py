"""The noise: everything that stands between the function Φw and the target.

Every model has a `Noise`, made of any number of parts. With none, the noise is independent and Gaussian with
variance σ²/weight. The parts turn the caller's rows into *working rows* for which that does hold, which
are all that the solvers see, and turn a distribution of the function back into one of new observations.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from bayeslin.arrays import Array
from bayeslin.bases.basis import Unseen
from bayeslin.caching import cached_property
from bayeslin.data.block import Block, Input, On
from bayeslin.data.source import Source
from bayeslin.errors import InputError
from bayeslin.fitting.working_rows import WorkingRows
from bayeslin.hyper.hyperparameter import Hyperparameter, Reported
from bayeslin.hyper.scan import Scan
from bayeslin.linalg.design import Design

T = TypeVar("T")

# The order in which parts act on the rows. A noise has at most one part at each stage.
SCALE, GAPS, VARIANCE, TAILS, CORRELATION = range(5)


class Query(NamedTuple):
    """One value a row: design·w + offset, plus unseen features by term, plus independent noise."""

    design: Design
    unseen: Sequence[tuple[int, Unseen]] = ()
    offset: Array | float = 0.0
    # The noise's variance over σ². Its tails are a Student-t's with 2/`noise_doubt` degrees of freedom.
    noise_variance: Array | float = 0.0
    noise_doubt: Array | float = 0.0


class NoiseModel:
    """One part of a `Noise`: a frozen dataclass that overrides what it needs. Each default does nothing.

    A part learns in either of two ways. Its `hyperparameters` join the search for the prior's, and their
    doubt widens the intervals. Or it is `refined` in turns with the mean. Below, `fit` is a `State`.
    """

    stage: ClassVar[int] = VARIANCE

    @property
    def inputs(self) -> tuple[Input, ...]:
        """What it reads of the rows."""
        return ()

    def describe(self) -> str:
        """A phrase for the summary."""
        return type(self).__name__

    @property
    def text(self) -> str | None:
        """What `bl.fit` takes as `noise=` for this unfitted part, if it can be given as text."""
        return None

    # From the caller's rows to working rows

    def reweighted(self, block: Block) -> Block:
        """The same rows, with the targets and the weights that the next stage is to see."""
        return block

    def whitened(self, block: Block, size: int, given_others: bool) -> Iterator[WorkingRows]:
        """For the last stage: the rows made independent, about `size` at a time.

        Correlated rows are each taken given those before it or, with `given_others`, given all the rest.
        """
        for number, rows in enumerate(block.split(size)):
            yield WorkingRows(
                rows, slice(number * size, (number + 1) * size), rows.target, rows.weights, rows.counts
            )

    def about(self, fit: Any) -> Self:
        """For working rows that depend on the function: this part, for rows near this fit's mean."""
        return self

    def expecting(self, block: Block, forecast: Callable[[], tuple[float, float, float]]) -> Self:
        """The same for a stream's row. `forecast` gives the function's mean and variance there, and σ."""
        return self

    # From the function to new observations

    @property
    def tail_doubt(self) -> float:
        """2/ν for noise that is Student-t with ν degrees of freedom, and 0 for Gaussian noise."""
        return 0.0

    def observed(self, fit: Any, block: Block, query: Query) -> Query:
        """The query for new observations at these rows, given that of the stage before."""
        return query

    def standard_draws(self, block: Block, normals: Array, rng: Any) -> Array:
        """Independent standard normals, a row for each of the block's, given the correlation of new noise."""
        return normals

    def on_target_scale(self, modelled: T) -> T:
        """An array of values or a distribution, taken from the scale on which y is modelled to its own."""
        return modelled

    def log_jacobians(self, block: Block) -> Array | float:
        """For each row, minus the log of the slope of the modelled target by the target itself."""
        return 0.0

    # Learning

    def placed(self, source: Source) -> Sequence[tuple[Self, float]]:
        """The forms of this part to try on these rows, each with its prior probability."""
        return [(self, 1.0)]

    def ruled_out(self, fit: Any) -> float | None:
        """If the first form's fit shows that this one is not worth fitting: its rough log Bayes factor."""
        return None

    def start_after(self, fit: Any) -> Mapping[str, float]:
        """Values by name near this form's mode, if the first form's fit gives any."""
        return {}

    def hyperparameters(self) -> Sequence[Hyperparameter]:
        """Those of the kind "noise", starting at their present values. A part with any holds its rows."""
        return ()

    def at(self, values: Sequence[float]) -> Self:
        """This part with those values."""
        return self

    def reported(self) -> Sequence[Reported]:
        """What users are shown of it. The entries count its own hyperparameters."""
        return ()

    @property
    def needs_turns(self) -> bool:
        """Whether it is yet to be learned by `refined`."""
        return False

    def refined(self, fit: Any, sample: Block, source: Source) -> tuple[Self, bool]:
        """This part, holding no rows, after a turn on the residuals of `fit`; and whether it has settled."""
        return self, True

    def finished(self) -> Self:
        """This part once the turns are over."""
        return self

    def resumed(self, fit: Any) -> Self:
        """This part, ready for any turns that more rows for `fit` need."""
        return self

    @property
    def chosen(self) -> Mapping[str, Scan]:
        """What the turns have picked from a grid, by name."""
        return {}

    @property
    def log_occam(self) -> float:
        """What the turns have cost in log evidence."""
        return 0.0

    @property
    def doubt(self) -> float:
        """The variance that what the turns learned leaves in the log variance of a typical estimate."""
        return 0.0

    # Rows that it holds

    @property
    def rows(self) -> Block | None:
        """The fitted rows as this stage saw them, if it keeps them."""
        return None

    def replay(self, general: Any) -> Any:
        """The `Replay` that sums those rows at other hyperparameters: this one, or a quicker of its own."""
        return general

    def having_seen(self, block: Block) -> Self:
        """This part after these rows as well."""
        return self

    # For another fit

    def frozen(self) -> Self:
        """This part without its rows, and with what it has learned taken as given."""
        return self

    def unfitted(self, fit: Any) -> Self | None:
        """This part as it was written before `fit`, if it was. What was stated stays; the rest is open."""
        return self.frozen()


_INDEPENDENT = NoiseModel()


@dataclass(frozen=True, eq=False)
class Noise:
    """Parts in the order of their stages."""

    parts: tuple[NoiseModel, ...] = ()

    @staticmethod
    def of(*parts: NoiseModel) -> "Noise":
        ordered = sorted(parts, key=lambda part: part.stage)
        for a, b in pairwise(ordered):
            if a.stage == b.stage or (a.stage, b.stage) == (TAILS, CORRELATION):
                raise InputError(
                    f"The noise cannot be both {a.describe()} and {b.describe()}. Keep one of them."
                )
        return Noise(tuple(ordered))

    def part(self, stage: int) -> NoiseModel | None:
        return next((part for part in self.parts if part.stage == stage), None)

    def with_part(self, new: NoiseModel) -> "Noise":
        """With this part, in place of any at its stage."""
        return Noise.of(new, *(part for part in self.parts if part.stage != new.stage))

    def _each(self, change: Callable[[NoiseModel], NoiseModel]) -> "Noise":
        return Noise(tuple(map(change, self.parts)))

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(wanted for part in self.parts for wanted in part.inputs)

    @cached_property
    def scale(self) -> "Noise":
        """Only the scale on which the target is modelled, with independent noise on that."""
        return Noise(tuple(part for part in self.parts if part.stage == SCALE))

    @cached_property
    def shape(self) -> "Noise":
        """All but that scale."""
        return Noise(tuple(part for part in self.parts if part.stage != SCALE))

    @cached_property
    def gaussian(self) -> "Noise":
        """All but the tails, so that the working rows have the real residuals."""
        return Noise(tuple(part for part in self.parts if part.stage != TAILS))

    @property
    def resistant(self) -> "Noise":
        """Only the scale and the tails: what it takes to resist outliers."""
        return Noise(tuple(part for part in self.parts if part.stage in (SCALE, TAILS)))

    @property
    def is_plain(self) -> bool:
        """Whether the working rows have the caller's own columns and weights."""
        return not self.shape.parts

    @property
    def is_logged(self) -> bool:
        """Whether the model is one of the target's logarithm."""
        return bool(self.scale.parts)

    @cached_property
    def last(self) -> NoiseModel:
        """The part that makes the working rows. Only it can hold rows, or have hyperparameters."""
        return self.part(CORRELATION) or self.part(TAILS) or _INDEPENDENT

    @property
    def is_correlated(self) -> bool:
        """Whether a working row depends on other rows, so that all must be read together."""
        return self.last.stage == CORRELATION

    @property
    def places(self) -> list[On]:
        """The inputs that place a row among its neighbours."""
        return [on for on, _ in self.last.inputs]

    def describe(self) -> str:
        return "; ".join(part.describe() for part in self.shape.parts)

    def reweighted(self, block: Block) -> Block:
        return reduce(lambda rows, part: part.reweighted(rows), self.parts, block)

    def modelled(self, block: Block) -> Array:
        """The target on the scale on which it is modelled."""
        return self.scale.reweighted(block).target

    def working_rows(self, block: Block, size: int, given_others: bool = False) -> Iterator[WorkingRows]:
        return self.last.whitened(self.reweighted(block), size, given_others)

    def about(self, fit: Any) -> "Noise":
        return self._each(lambda part: part.about(fit)) if self.parts else self

    def expecting(self, block: Block, forecast: Callable[[], tuple[float, float, float]]) -> "Noise":
        if not self.tail_doubt:
            return self
        return self.with_part(self.last.expecting(self.reweighted(block), forecast))

    @property
    def tail_doubt(self) -> float:
        return self.last.tail_doubt

    def observed(self, fit: Any, block: Block, query: Query) -> Query:
        """New observations, given the function with the variance that the rows' weights give their noise."""
        return reduce(lambda before, part: part.observed(fit, block, before), self.parts, query)

    def standard_draws(self, block: Block, normals: Array, rng: Any) -> Array:
        return self.last.standard_draws(block, normals, rng)

    def on_target_scale(self, modelled: T) -> T:
        return (self.part(SCALE) or _INDEPENDENT).on_target_scale(modelled)

    def log_jacobians(self, block: Block) -> Array | float:
        return (self.part(SCALE) or _INDEPENDENT).log_jacobians(block)

    def placed(self, source: Source) -> list[tuple["Noise", float]]:
        forms: list[tuple[Noise, float]] = [(Noise(), 1.0)]
        for own in [part.placed(source) for part in self.parts]:
            forms = [(Noise((*noise.parts, part)), p * q) for noise, p in forms for part, q in own]
        return forms

    def hyperparameters(self) -> Sequence[Hyperparameter]:
        return self.last.hyperparameters()

    def at(self, values: Sequence[float]) -> "Noise":
        return self.with_part(self.last.at(values)) if len(values) else self

    def reported(self) -> list[Reported]:
        return [one for part in self.parts for one in part.reported()]

    @property
    def needs_turns(self) -> bool:
        return any(part.needs_turns for part in self.parts)

    def refined(self, fit: Any, sample: Block, source: Source) -> tuple["Noise", bool]:
        """After a turn for each part."""
        parts, settled = zip(*(part.refined(fit, sample, source) for part in self.parts), strict=True)
        return Noise(parts), all(settled)

    def finished(self) -> "Noise":
        return self._each(lambda part: part.finished())

    def resumed(self, fit: Any) -> "Noise":
        return self._each(lambda part: part.resumed(fit))

    @property
    def chosen(self) -> dict[str, Scan]:
        return {name: scan for part in self.parts for name, scan in part.chosen.items()}

    @property
    def log_occam(self) -> float:
        return sum(part.log_occam for part in self.parts)

    @property
    def doubt(self) -> float:
        return sum(part.doubt for part in self.parts)

    def having_seen(self, block: Block) -> "Noise":
        return self.with_part(self.last.having_seen(self.reweighted(block)))

    def frozen(self) -> "Noise":
        return self._each(lambda part: part.frozen())

    def unfitted(self, fit: Any) -> "Noise":
        return Noise(tuple(filter(None, (part.unfitted(fit) for part in self.parts))))
