"""The change that would mend each fault, in the syntax in which the model was written."""

import math
from dataclasses import dataclass

import numpy as np

from bayeslin.bases.basis import Basis, factors_of
from bayeslin.bases.fourier import Fourier
from bayeslin.bases.linear import Linear
from bayeslin.bases.polynomial import Polynomial
from bayeslin.bases.rbf import RBF
from bayeslin.bases.spline import MOST_SPLINES, Spline
from bayeslin.checks.axes import Axis
from bayeslin.checks.scores import Scores
from bayeslin.data.block import Input
from bayeslin.data.expression import Expression
from bayeslin.fitting.noise import CORRELATION, VARIANCE
from bayeslin.fitting.setup import Setup

_SEASONS = {"1y": 365.2425, "1w": 7.0, "24h": 1.0}


@dataclass(frozen=True)
class Remedies:
    setup: Setup

    @property
    def _formula(self) -> str | None:
        return self.setup.reading.formula if self.setup.reading else None

    def name(self, axis: Axis) -> str:
        if axis.kind == "fitted":
            return "the fitted values"
        if axis.kind == "product":
            return " × ".join(map(self.name, axis.factors))
        if isinstance(axis.on, int):
            return self.setup.features[axis.on] if self.setup.features else f"column {axis.on} of x"
        return axis.on or "x"

    def row(self, position: int) -> str:
        return f"row {position + 1:,} of the table" if self.setup.reading else f"y[{position}]"

    def _call(self, function: str, basis: str, axis: Axis, *options: str) -> str:
        if self._formula:
            return f"{function}({', '.join([str(axis.on), *options])})"
        return f"bl.{basis}({', '.join([*options, *[f'on={axis.on!r}'] * (axis.on is not None)])})"

    def _smooth(self, axis: Axis, k: int = Spline.k) -> str:
        return self._call("s", "Spline", axis, *[f"k={k}"] * (k != Spline.k))

    def _readers(self, axis: Axis) -> list[tuple[str, Basis]]:
        """The terms that read this axis, by name."""
        whole = {Input(axis.on), *[Input(None)] * isinstance(axis.on, int)}
        basis = self.setup.basis
        return [(name, t) for name, t in zip(basis.names, basis.terms, strict=True) if whole & set(t.inputs)]

    def has_curve(self, axis: Axis) -> bool:
        """Whether the model already bends along this axis."""
        factors = [f for _, term in self._readers(axis) for f in factors_of(term)]
        own = [factor for factor in factors if Input(axis.on) in factor.inputs]
        return any(
            isinstance(factor, Spline | RBF | Fourier)
            or (isinstance(factor, Polynomial) and factor.width > 2)
            for factor in own
        )

    def has_ar1(self, axis: Axis) -> bool:
        part = self.setup.noise.part(CORRELATION)
        return part is not None and part.inputs[0].on == axis.on

    def slopes(self, axis: Axis) -> str:
        line, levels = axis.factors
        if self._formula:
            return f"add (0 + {self._term(line)} | {levels.on})"
        return f"add {self._call('', 'Linear', line)} * {self._pooled(levels)}"

    def _term(self, axis: Axis) -> str:
        return str(axis.on) if Expression.parse(str(axis.on)).name else f"I({axis.on})"

    def _pooled(self, axis: Axis) -> str:
        return f"(1 | {axis.on})" if self._formula else self._call("", "Categorical", axis, "pooled=True")

    def curve(self, axis: Axis, degree: int) -> str:
        """`degree` is that of the polynomial that would describe what is missing."""
        if axis.kind == "fitted":
            return "add interactions or smooths, which bl.auto can choose, or transform the target"
        if axis.kind == "product":
            if self._formula:
                a, b = (str(factor.on) for factor in axis.factors)
                return f"add te({a}, {b})"
            return "add " + " * ".join(self._smooth(factor, 7) for factor in axis.factors)
        k, readers = max(Spline.k, 10 * math.ceil(degree / 8)), self._readers(axis)
        for name, term in readers:
            if isinstance(term, Spline):
                more = min(max(k, 2 * term.k), MOST_SPLINES)
                return f"use {self._smooth(axis, more)} in place of {name}{self._or_prior(name)}"
        smooth = self._smooth(axis, k)
        for name, term in readers:
            if isinstance(term, RBF):
                return f"give {name} more centres and leave its bandwidth to be learned, or add {smooth}"
            if isinstance(term, Fourier) and len(readers) == 1:
                return f"add {smooth}, or raise n to {2 * term.n} in {name}"
            if isinstance(term, Polynomial) or (isinstance(term, Linear) and term.width == 1):
                return f"use {smooth} in place of {name}{self._or_prior(name)}"
        return f"add {smooth}"

    def _or_prior(self, name: str) -> str:
        prior = self.setup.priors[self.setup.basis.names.index(name)]
        return "" if prior is None else ", under the default prior"

    def season(self, scores: Scores, axis: Axis) -> str | None:
        """A term for the calendar cycle that holds much of the residuals, if one does."""
        if axis.kind != "date" or not self._formula:
            return None
        known = ~np.isnan(axis.values)
        times, values = axis.values[known], scores.values[known] - scores.values[known].mean()
        for text, period in _SEASONS.items():
            if np.ptp(times) > 3 * period and np.median(np.diff(axis.distinct)) < period / 3:
                wave = np.exp(2j * np.pi * times / period)
                if 2 * abs(wave @ values) ** 2 > 0.25 * len(values) * (values @ values):
                    return f"add season({axis.on}, '{text}')"
        return None

    def correlation(self, axis: Axis, degree: int) -> str:
        if self.has_ar1(axis):
            return f"{self.curve(axis, degree)}, or average the rows over a longer step, to suit one AR(1)"
        if axis.tied:
            averaged = f"average the rows of each {self.name(axis)} and {self._ar1(axis)}"
            return f"add {self._pooled(axis)}, or {averaged}"
        return self._ar1(axis) + self._beside_present(CORRELATION)

    def _beside_present(self, stage: int) -> str:
        noise = self.setup.noise
        if noise.is_plain:
            return ""
        return (
            " in place of the present one" if noise.part(stage) else " in a list with the present noise model"
        )

    def _ar1(self, axis: Axis) -> str:
        call = self._call("ar1", "AR1", axis)
        return f'pass noise="{call}"' if self._formula else f"pass noise={call}"

    def spread(self, axes: list[Axis]) -> str:
        """`axes` are those along which the noise should be free to vary."""
        if not axes:
            return "give the noisier rows smaller weights="
        terms = " + ".join(map(self._noise_term, axes))
        if self.setup.noise.part(VARIANCE):
            return f"add {terms} to the noise model, or raise its k if it is there"
        call = f'"~ {terms}"' if self._formula else f"bl.Varying({terms})"
        return f"pass noise={call}{self._beside_present(VARIANCE)}"

    def _noise_term(self, axis: Axis) -> str:
        if axis.kind == "levels":
            return self._pooled(axis)
        if len(axis.distinct) > 2:
            return self._smooth(axis)
        return self._call("C", "Categorical", axis)

    def logarithm(self) -> str:
        if not self._formula or not self.setup.reading:
            return "fit np.log(y) in place of y"
        right = self._formula.partition("~")[2].strip()
        return f"fit log({self.setup.reading.target}) ~ {right if len(right) <= 60 else '…'}"

    def scale(self, held_out: bool, noise_sd: float) -> str:
        """`noise_sd` is the one that these rows show."""
        if self.setup.noise_sd is not None:
            return f"leave out noise_sd= so that it is learned (these rows suggest {noise_sd:.3g})"
        if held_out:
            return "these rows differ from those fitted, so refit on both, or on the ones that matter now"
        return "the prior disagrees with the data, so widen it or leave it at its default"
