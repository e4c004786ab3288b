"""How findings put things."""

import numpy as np

from bayeslin.arrays import Array
from bayeslin.checks import dispersion
from bayeslin.checks.axes import Axis
from bayeslin.checks.correlation import Series
from bayeslin.checks.patterns import best_curve
from bayeslin.checks.symptoms import Symptom
from bayeslin.checks.trials import Case
from bayeslin.data.block import On

# The symptoms that a logarithm can remove.
BRIEFLY = {
    "curve": "follow a curve",
    "slopes": "show an interaction",
    "spread": "have unequal spread",
    "outliers": "have outliers",
    "tails": "have heavy tails",
}
MOST_LISTED = 8


def column(case: Case, on: On) -> str:
    features = case.state.setup.features
    if isinstance(on, int):
        return features[on] if features else f"column {on} of x"
    return on or "x"


def name(case: Case, axis: Axis) -> str:
    if axis.kind == "fitted":
        return "the fitted values"
    return " × ".join(column(case, own.on) for own in axis.factors or (axis,))


def listed(items: list[str]) -> str:
    """Such as "a, b and c"."""
    if len(items) > MOST_LISTED:
        items = [*items[: MOST_LISTED - 1], f"{len(items) - MOST_LISTED + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def rows(case: Case, picked: Array, array: str = "y") -> str:
    """Rows of a table count from 1, as in its other messages, and entries of an array from 0."""
    positions = case.positions[picked].tolist()
    if case.columns is None:
        return listed([f"{array}[{position}]" for position in positions])
    numbers = listed([str(position + 1) for position in positions])
    return f"row{'s' * (len(positions) > 1)} {numbers} of the table"


def them(picked: Array) -> str:
    return "it" if len(picked) == 1 else "them"


def code(value: float, columns: list[str], share: float) -> str:
    return (
        f"The value {value:.10g} in {listed(columns)} looks like a code for a missing value "
        f"(it is in {100 * share:.2g}% of the rows)"
    )


def far_out(case: Case, on: On, picked: Array) -> str:
    values, others = case.numbers[on], np.delete(case.numbers[on], picked)
    dated = case.columns is not None and case.columns.table.kind(str(on)) == "date"
    value, low, high = (
        str(own.astype("datetime64[D]")) if dated else f"{own:.6g}"
        for own in (values[picked[0]], others.min(), others.max())
    )
    return (
        f"{column(case, on)} is far out in {rows(case, picked, 'x')} ({value}, where the others run from "
        f"{low} to {high}), which gives {them(picked)} great leverage on the fit"
    )


def outliers(case: Case, picked: Array) -> str:
    """`picked` has the worst first."""
    target = f"{case.block.target[picked[0]]:.6g}"
    if len(picked) == 1:
        return f"There is an outlier, {rows(case, picked)}, whose target is {target}"
    return f"There are {len(picked):,} outliers, {rows(case, picked)}, the worst with the target {target}"


def fault(case: Case, symptom: Symptom) -> str:
    """The start of a sentence that says what the residuals show."""
    scores, axis = case.scores, symptom.axis
    if symptom.kind == "calibration":
        ratio = dispersion.scale_test(scores).size
        return (
            f"The intervals are too {'narrow' if ratio > 1 else 'wide'} (the residuals are "
            f"{float(f'{ratio:.2g}'):g} times the size that the model expects)"
        )
    if axis is None:
        sizes = abs(scores.standardised) / np.sqrt(scores.squares / scores.dof)
        share = np.average(sizes > 2.576, weights=scores.mass)
        return (
            f"The residuals have heavy tails ({share:.1%} are outliers beyond the 99% interval), "
            "so the widest intervals are too narrow"
        )
    along = name(case, axis)
    if symptom.kind == "spread":
        ratio = dispersion.spread_ratio(scores, axis)
        times = "over 100" if ratio > 100 else f"{ratio:.{int(ratio < 10)}f}"
        return (
            f"The spread of the residuals is unequal {'across' if axis.kind == 'levels' else 'along'} "
            f"{along} (their sd varies by a factor of {times}), "
            "so some intervals are too narrow and others too wide"
        )
    if symptom.kind == "slopes":
        line, levels = (name(case, factor) for factor in axis.factors)
        return f"The slope along {line} differs between the levels of {levels}"
    if symptom.kind == "curve":
        share = min(best_curve(scores, axis).share, 0.99)
        size = f" ({share:.0%} of their variance)" * (share >= 0.01)
        if axis.kind == "product":
            return f"Residuals follow {along}{size}, so the two interact"
        return f"Residuals follow a curve along {along}{size}"
    if symptom.kind == "groups":
        how = f"within the groups of {along} (two rows of a group have correlation {symptom.signal.size:.2f})"
    elif symptom.within:
        how = f"along {along} within each {name(case, symptom.within)}"
    else:
        how = f"along {along} (neighbours have correlation {Series(scores, axis).correlation():.2f})"
    return f"Residuals are correlated {how}, so the intervals cannot be trusted"
