"""Named answers, which print as a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeslin.api.summary import numbers_text
from bayeslin.arrays import Array
from bayeslin.posterior.distribution import Delegating, Distribution
from bayeslin.posterior.exponentiated import Exponentiated
from bayeslin.text import Paragraph, Printed, TextTable

_MOST_LINES = 60


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Printed, Delegating):
    """A distribution with an entry for each of `names`."""

    inner: Distribution
    names: list[str]
    # What the entries are, and the heading of their names.
    title: str
    heading: str
    # The value that means no effect: 1 for a ratio, and otherwise 0.
    null: float = 0.0
    # The names of those that only the prior bounds, as when a combination of levels has no rows.
    undetermined: Sequence[str] = ()

    @property
    def is_logged(self) -> bool:
        return isinstance(self.inner, Exponentiated)

    @property
    def estimate(self) -> Array:
        """The mean; for a model of log y the median, which is the exponential of the mean on that scale."""
        return self.quantile(0.5) if self.is_logged else self.mean

    @property
    def probability_positive(self) -> Array:
        """The probability that each is above 0, or for a ratio above 1."""
        return np.asarray(np.where(self.scale > 0, 1 - self.cdf(self.null), self.mean > self.null))

    def table(self, most: int = _MOST_LINES) -> TextTable:
        columns = self.estimate, self.sd, *self.interval(0.95), self.probability_positive
        rows: list[Sequence[str]] = [
            [name, *numbers_text(mean, sd, low, high), probability_text(probability)]
            for name, mean, sd, low, high, probability in zip(self.names[:most], *columns, strict=False)
        ]
        if len(self) > most:
            rows.append([f"… and {len(self) - most:,} more", *[""] * 5])
        centre = "median" if self.is_logged else "mean"
        return TextTable([self.heading, centre, "sd", "2.5%", "97.5%", f"P(>{self.null:g})"], rows, (0,))

    @property
    def note(self) -> str:
        if not self.undetermined:
            return ""
        names = ", ".join(self.undetermined[:5]) + ", …" * (len(self.undetermined) > 5)
        return f"The rows do not determine {names}: terms overlap, or a combination of levels has no rows."

    def paragraphs(self, most: int = _MOST_LINES) -> list[Paragraph]:
        return [self.title, self.table(most), self.note]


def probability_text(probability: float) -> str:
    return ">0.999" if probability > 0.999 else "<0.001" if probability < 0.001 else f"{probability:.3f}"
