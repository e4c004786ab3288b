"""From many tests to few findings: each cause is named once, and the likeliest first."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.checks import dispersion
from bayeslin.checks.axes import Axis
from bayeslin.checks.patterns import CurveTest, Series, best_curve, curve_tests, slopes_test
from bayeslin.checks.remedies import Remedies
from bayeslin.checks.scores import Scores, Signal


class Bar(NamedTuple):
    """What a signal must pass: a chance of a false alarm, shared by all axes, and a size that matters."""

    level: float
    size: float

    def passed(self, signal: Signal, rivals: int = 1, strict: bool = False) -> bool:
        """After one finding, its traces could pass for another, so `strict` asks for much more."""
        level, size = (self.level / 100, self.size * 2.5) if strict else self
        return signal.log_p < math.log(level / rivals) and signal.size >= size


CURVE = Bar(0.015, 0.02)
CORRELATION = Bar(0.005, 0.1)
# Where AR(1) noise already takes the bulk of a correlation, a little that is left changes little.
LEFTOVER = Bar(0.005, 0.2)
SPREAD = Bar(0.015, 0.02)
OUTLIERS = Bar(0.004, 0.01)
TAILS = Bar(0.001, 0.03)
# The size is a log ratio of sds.
SCALE = Bar(0.002, math.log(1.2))
_MOST_PATTERNS = 3
# The share of the residuals' variance from which a few outliers are the main fault.
_GROSS = 0.3


@dataclass(frozen=True)
class Finding:
    """`text` is one sentence that ends in the `remedy`.

    `kind` is "curve", "basis", "interaction", "correlation", "spread", "transform", "outliers",
    "tails" or "calibration".
    """

    kind: str
    text: str
    remedy: str = ""

    @staticmethod
    def of(kind: str, fault: str, remedy: str) -> "Finding":
        return Finding(kind, f"{fault}: {remedy}.", remedy)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, eq=False)
class Diagnosis:
    scores: Scores
    axes: list[Axis]
    # Where each row is in the caller's data.
    positions: Array

    @cached_property
    def _remedies(self) -> Remedies:
        return Remedies(self.scores.residuals.state.setup)

    @cached_property
    def _curve_tests(self) -> list[CurveTest]:
        return curve_tests(
            self.scores.residuals, [a for a in self.axes if a.kind not in ("levels", "slopes")]
        )

    @cached_property
    def _wild(self) -> dispersion.Outliers:
        return dispersion.outliers(self.scores, math.log(OUTLIERS.level))

    def _correlation_bar(self, axis: Axis) -> Bar:
        return LEFTOVER if self._remedies.has_ar1(axis) else CORRELATION

    def findings(self) -> list[Finding]:
        scale = dispersion.scale_test(self.scores)
        miscalibrated = SCALE.passed(Signal(scale.log_p, abs(math.log(scale.size))))
        # Residuals far below the stated noise are the prior's pull, and their shape means nothing.
        found = [] if scale.size < 0.25 else list(self._faults())
        return found or ([self._calibration(scale.size)] if miscalibrated else [])

    def _faults(self) -> Iterator[Finding]:
        wild = self._wild
        heavy = TAILS.passed(dispersion.heavy_tails(self.scores))
        rest = self.scores.clipped() if heavy or wild.number else self.scores
        blamed: list[Axis] = []
        while len(blamed) < _MOST_PATTERNS and (axis := self._pattern(rest, blamed)):
            # Clipping kept outliers from passing for a curve, but would leave a kink in a true one.
            finding, rest = self._explained(rest if blamed else self.scores, axis)
            blamed.append(axis)
            yield finding
            if finding.kind == "correlation" or axis.kind == "slopes":
                return
        if blamed:
            if unequal := self._unequal(rest, strict=True):
                yield self._spread(rest, unequal)
        elif wild.signal.size > 0.5 and wild.number <= 3:
            yield self._outliers()
        elif unequal := self._unequal(self.scores, strict=False):
            yield self._spread(self.scores, unequal)
        elif heavy and wild.signal.size < _GROSS:
            yield self._tails()
        elif OUTLIERS.passed(wild.signal):
            yield self._outliers()

    def _pattern(self, scores: Scores, blamed: list[Axis]) -> Axis | None:
        """The axis along which the mean is most clearly wrong, even once unequal spread is allowed for."""
        axis = self._strongest(scores, blamed)
        if (
            axis is not None
            and axis.kind != "slopes"
            and (unequal := self._unequal(rest := best_curve(scores, axis).rest, False))
        ):
            allowance = dispersion.profile(rest, unequal[0]).variances * rest.squares / scores.squares
            return self._strongest(replace(scores, allowance=np.maximum(allowance, 1)), blamed)
        return axis

    def _strongest(self, scores: Scores, blamed: list[Axis]) -> Axis | None:
        found: list[tuple[bool, float, Axis]] = []
        for test in self._curve_tests if scores.squares else ():
            axis = test.axis
            # The fitted values and products bend with any predictor that does.
            if axis in blamed or (blamed and axis.kind == "fitted"):
                continue
            tests = [(CURVE, test.run(scores))]
            # A gross outlier drags the fit, and all the other residuals with it.
            if axis.kind in ("number", "date") and self._wild.signal.size < _GROSS:
                tests.append((self._correlation_bar(axis), Series(scores, axis).run()))
            passed = [signal.log_p for bar, signal in tests if bar.passed(signal, axis.rivals, bool(blamed))]
            found += [(axis.kind == "fitted", log_p, axis) for log_p in passed]
        for axis in self.axes:
            if axis.kind == "slopes" and not blamed:
                signal = slopes_test(scores, axis)
                found += [(False, signal.log_p, axis)] * CURVE.passed(signal, axis.rivals)
        return min(found, key=lambda entry: entry[:2])[2] if found else None

    def _explained(self, scores: Scores, axis: Axis) -> tuple[Finding, Scores]:
        """Whether a pattern is a curve or a correlation, and the residuals without the curve."""
        remedies = self._remedies
        if axis.kind == "slopes":
            line, levels = map(remedies.name, axis.factors)
            fault = f"The slope along {line} differs between the levels of {levels}"
            return Finding.of("interaction", fault, remedies.slopes(axis)), scores
        name, curve, series = remedies.name(axis), best_curve(scores, axis), Series(scores, axis)
        mend, season = remedies.curve(axis, curve.degree), remedies.season(scores, axis)
        if axis.kind in ("number", "date") and series.run().size >= self._correlation_bar(axis).size:
            cure, correlation = remedies.correlation(axis, curve.degree), series.correlation()
            if series.gain > curve.gain and (axis.kind == "date" or series.forgetful or correlation < 0):
                fault = (
                    f"Residuals are correlated along {name} (neighbours have correlation {correlation:.2f}), "
                    "so the intervals cannot be trusted"
                )
                cure = f"{season}, and if some remains, {cure}" if season else cure
                return Finding.of("correlation", fault, cure), scores
            # A short series cannot always tell a curve from noise that wanders.
            if series.gain > curve.gain / (1.5 if axis.kind == "date" else 1) and not remedies.has_ar1(axis):
                mend += f", or if this is noise that is correlated in time, {cure}"
        share = f"({min(curve.share, 0.99):.0%} of their variance)"
        if axis.kind == "product":
            kind, fault = "interaction", f"follow {name} {share}, so the two interact"
        elif axis.kind != "fitted" and remedies.has_curve(axis):
            kind, fault = "basis", f"still follow a curve along {name} {share}, so the basis is too small"
        else:
            kind, fault = "curve", f"follow a curve along {name} {share}, which the model lacks"
        first = "refit with these rows included, and if it remains, " * scores.residuals.held_out
        return Finding.of(kind, f"Residuals {fault}", first + (season or mend)), curve.rest

    def _unequal(self, scores: Scores, strict: bool) -> list[Axis]:
        """The axes along which the spread changes, the clearest first."""
        if not scores.usable.any():
            return []
        sizes = dispersion.size_scores(scores)
        signals = [(dispersion.spread_test(scores, sizes, a), a) for a in self.axes if not a.factors]
        passed = [(signal, axis) for signal, axis in signals if SPREAD.passed(signal, axis.rivals, strict)]
        return [axis for _, axis in sorted(passed, key=lambda pair: pair[0])]

    def _spread(self, scores: Scores, unequal: list[Axis]) -> Finding:
        named = [axis for axis in unequal if axis.kind != "fitted"]
        if not named:
            sizes = dispersion.size_scores(scores)
            inputs = [axis for axis in self.axes if axis.kind != "fitted" and not axis.factors]
            signals = [dispersion.spread_test(scores, sizes, axis) for axis in inputs]
            ranked = sorted(zip(signals, inputs, strict=True), key=lambda pair: pair[0])
            named = [axis for rank, (signal, axis) in enumerate(ranked) if not rank or signal.log_p < -2]
        axis = unequal[0]
        ratio = dispersion.profile(scores, axis).ratio
        times = "over 100" if ratio > 100 else f"{ratio:.{int(ratio < 10)}f}"
        fault = (
            f"The spread of the residuals is unequal {'across' if axis.kind == 'levels' else 'along'} "
            f"{self._remedies.name(axis)} (their sd varies by a factor of {times}), "
            "so some intervals are too narrow and others too wide"
        )
        return Finding.of("spread", fault, self._remedies.spread(named[:4]))

    def _tails(self) -> Finding:
        scores = self.scores
        sizes = abs(scores.standardised) / math.sqrt(scores.squares / scores.dof)
        share = float(scores.mass @ (sizes > 2.576) / scores.mass.sum())
        return Finding.of(
            "tails",
            f"The residuals have heavy tails ({share:.1%} are outliers beyond the 99% interval), "
            "so the widest intervals are too narrow",
            "add the predictor that tells the noisy rows apart, or give those rows smaller weights=",
        )

    def _outliers(self) -> Finding:
        _, number, worst, distance = self._wild
        who = "is an outlier," if number == 1 else f"are {number:,} outliers, the worst"
        sds, them = "over 1,000" if distance > 1000 else f"{distance:.1f}", "it" if number == 1 else "them"
        return Finding.of(
            "outliers",
            f"There {who} {self._remedies.row(int(self.positions[worst]))}, whose target "
            f"{self.scores.residuals.block.target[worst]:.6g} lies {sds} sds from its prediction",
            f"correct {them}, leave {them} out, or give {them} smaller weights=",
        )

    def _calibration(self, ratio: float) -> Finding:
        residuals = self.scores.residuals
        return Finding.of(
            "calibration",
            f"The intervals are too {'narrow' if ratio > 1 else 'wide'} (the residuals are "
            f"{float(f'{ratio:.2g}'):g} times the size that the model expects)",
            self._remedies.scale(residuals.held_out, ratio * residuals.state.noise_sd),
        )
