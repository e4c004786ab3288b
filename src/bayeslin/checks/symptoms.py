"""What the residuals show. A symptom is not yet a cause: outliers, for one, can look like a curve."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.checks import dispersion
from bayeslin.checks.axes import Axis, axes_of
from bayeslin.checks.correlation import Series, group_test, series_by_group_test
from bayeslin.checks.patterns import curve_tests, slopes_test
from bayeslin.checks.scores import Scores, Signal


class Threshold(NamedTuple):
    """A test's chance of a false alarm, which all its axes share, and the least effect that matters."""

    level: float
    size: float


THRESHOLDS = {
    # Shares of the residuals' variance.
    "curve": Threshold(0.015, 0.02),
    "slopes": Threshold(0.015, 0.02),
    "outliers": Threshold(0.004, 0.01),
    # Correlations.
    "correlation": Threshold(0.005, 0.1),
    "groups": Threshold(0.005, 0.05),
    # A factor of about 1.3 in sd between two halves of the rows.
    "spread": Threshold(0.015, 0.02),
    # Those of a Student-t with about 8 degrees of freedom.
    "tails": Threshold(0.001, 0.03),
    # The log of a ratio of sds.
    "calibration": Threshold(0.002, math.log(1.2)),
}
# With fewer levels, a column that the model ignores is a predictor that was left out, and not a grouping.
_LEAST_GROUPS = 4
_MOST_PANELS = 24


class Symptom(NamedTuple):
    """A test's result. `kind` is a key of `THRESHOLDS`."""

    kind: str
    signal: Signal
    axis: Axis | None = None
    # For a correlation: the groups, if each is a series of its own.
    within: Axis | None = None

    @property
    def log_p(self) -> float:
        """With Bonferroni's correction for the number of axes."""
        return self.signal.log_p + math.log(self.axis.rivals if self.axis else 1)

    def is_like(self, other: "Symptom") -> bool:
        """Whether both come from the same test, each along one column or each along several."""
        several = [bool(own.within or (own.axis and own.axis.factors)) for own in (self, other)]
        return self.kind == other.kind and several[0] == several[1]

    @property
    def shows(self) -> bool:
        level, size = THRESHOLDS[self.kind]
        return self.log_p < math.log(level) and self.signal.size >= size

    @property
    def is_glaring(self) -> bool:
        """Whether it is worth telling even if no remedy is found."""
        level, size = THRESHOLDS[self.kind]
        return self.log_p < math.log(level / 100) and self.signal.size >= 2.5 * size


def symptoms_of(scores: Scores, columns: list[Axis]) -> list[Symptom]:
    """Those that show, the clearest first. `columns` are the table's dates, text and whole numbers."""
    scale = dispersion.scale_test(scores)
    calibration = Symptom("calibration", Signal(scale.log_p, abs(math.log(scale.size))))
    # Residuals far below the stated noise are the prior's pull, and their shape means nothing.
    found = [s for s in _tests(scores, columns) if s.shows] if scale.size > 0.25 else []
    if calibration.shows:
        # Any other fault leaves residuals larger than a stated σ, but a faint one cannot be to blame.
        found = [symptom for symptom in found if symptom.is_glaring]
    return sorted(found, key=lambda symptom: symptom.log_p) + [calibration] * calibration.shows


def _tests(scores: Scores, columns: list[Axis]) -> Iterator[Symptom]:
    block = scores.residuals.block
    axes = axes_of(scores, [axis for axis in columns if axis.on not in block.numbers])
    extremes = [
        Symptom("outliers", dispersion.outliers(scores, math.log(THRESHOLDS["outliers"].level))[0]),
        Symptom("tails", dispersion.heavy_tails(scores)),
    ]
    # Pseudo-observations have allowed for wild rows already.
    if not scores.residuals.errors.are_pseudo:
        yield from extremes
    if scores.usable.any():
        sizes = dispersion.size_scores(scores)
        tests = [
            Symptom("spread", dispersion.spread_test(scores, sizes, a), a) for a in axes if not a.factors
        ]
        yield from (_with_inputs(symptom, tests) for symptom in tests)
    if any(symptom.shows for symptom in extremes):
        scores = scores.clipped()
    if not scores.squares:
        return
    for test in curve_tests(scores.residuals, [a for a in axes if a.kind not in ("levels", "slopes")]):
        yield Symptom("curve", test.run(scores), test.axis)
    for axis in axes:
        if axis.kind == "slopes":
            yield Symptom("slopes", slopes_test(scores, axis), axis)
    yield from _correlations(scores, axes, columns)


def _with_inputs(symptom: Symptom, tests: list[Symptom]) -> Symptom:
    """Noise cannot follow the fitted values, so they get as `factors` the inputs that it follows best."""
    if symptom.axis is None or symptom.axis.kind != "fitted":
        return symptom
    ranked = sorted(tests, key=lambda own: own.signal)
    inputs = [own.axis for own in ranked if own.axis and own is not symptom]
    return symptom._replace(axis=replace(symptom.axis, factors=tuple(inputs[:3])))


def _correlations(scores: Scores, axes: list[Axis], columns: list[Axis]) -> Iterator[Symptom]:
    """Along each time, within each grouping, and along each time within each grouping."""
    block, noise = scores.residuals.block, scores.residuals.state.setup.noise
    ordered = [axis for axis in axes if axis.kind in ("number", "date")]
    seen = {axis.on for axis in axes if not axis.factors}
    others = [axis for axis in columns if axis.on not in seen and not _cut_from(block.target, axis)]
    groupings = [axis for axis in axes if axis.kind == "levels"]
    groupings += [
        axis for axis in ordered + others if _LEAST_GROUPS <= len(axis.distinct) <= block.n_rows / 1.5
    ]
    for groups in groupings:
        yield Symptom("groups", group_test(scores, groups), replace(groups, rivals=len(groupings)))
    # Where AR(1) noise takes the bulk of a correlation already, a little that is left changes little.
    taken = THRESHOLDS["correlation"].size if noise.is_correlated else 0.0
    for axis in ordered:
        log_p, size = Series(scores, axis).run()
        yield Symptom("correlation", Signal(log_p, size - taken), axis)
    times = ordered + [axis for axis in others if axis.kind == "number" and axis.tied]
    times.sort(key=lambda axis: (not axis.tied, axis.kind != "date", axis.on not in block.numbers))
    panels = [(time, groups) for time in times for groups in groupings if time is not groups][:_MOST_PANELS]
    for time, groups in panels:
        log_p, size = series_by_group_test(scores, time, groups)
        yield Symptom("correlation", Signal(log_p, size - taken), replace(time, rivals=len(panels)), groups)


def _cut_from(target: Array, axis: Axis) -> bool:
    """Whether each value of the axis holds one stretch of the target's range, as a grade does of a mark's."""
    bins = axis.bins()
    codes = bins.codes[np.argsort(target)]
    return bool(np.count_nonzero(np.diff(codes[codes < bins.size])) < bins.size)
