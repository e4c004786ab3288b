"""Whether the residuals look as the model says they should."""

import html
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin.api.model import Posterior
from bayeslin.arrays import Array
from bayeslin.checks import deletion
from bayeslin.checks.axes import axes_of
from bayeslin.checks.diagnosis import Diagnosis
from bayeslin.checks.diagnosis import Finding as Finding
from bayeslin.checks.remedies import Remedies
from bayeslin.checks.residuals import Residuals, residuals_of, rows_for
from bayeslin.checks.sample import draw_sample, unused_dates
from bayeslin.checks.scores import Scores
from bayeslin.data.source import HeldSource
from bayeslin.errors import InputError
from bayeslin.fitting.conditioning import condition
from bayeslin.text import printable

# With fewer residual degrees of freedom than this, no test of their shape has any power.
_LEAST_DOF = 3
# In multiplications: the most that a trial fit of log y may cost.
_AFFORDABLE = 2e9


@dataclass(frozen=True, repr=False)
class Checks:
    """What is wrong with a model, if anything. `notes` say what was checked, where that is not everything."""

    findings: list[Finding]
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.findings

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def _lines(self) -> list[str]:
        return [*([f.text for f in self.findings] or ["The checks found nothing wrong."]), *self.notes]

    def __repr__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _repr_html_(self) -> str:
        return "".join(f"<p>{html.escape(line)}</p>" for line in self._lines())


def check(fit: Posterior, data: Any, y: Any = None, *, weights: Any = None, counts: Any = None) -> Checks:
    """Test the residuals for curves, correlation, unequal spread, outliers and calibration.

    Rows other than the fit's own are taken as held out. A right model draws a finding in one or
    two cases of a hundred, and an effect too small to matter draws none however many rows show it.
    """
    source, state = rows_for(fit, data, y, weights, counts), fit.state
    sample = draw_sample(state, source)
    residuals = residuals_of(state, sample.block, sample.same_targets, whole=sample.note is None)
    notes = [sample.note] if sample.note else []
    if residuals.held_out and sample.same_targets:
        other = deletion.difference(state, sample.block, residuals.errors)
        notes.append(
            f"These rows have the fit's targets but other {other}, so they were checked as held out. "
            "If the fit had weights=, pass them here too."
        )
    elif residuals.held_out:
        notes.append("These are not the rows that were fitted, so they were checked as held out.")
    scores = Scores.of(residuals)
    rounding = 1e-9 * float(abs(residuals.fitted).max())
    if state.at_rounding_level and (not residuals.held_out or abs(residuals.raw).max() <= rounding):
        return Checks([], (*notes, "The rows lie on the fit to rounding, so there is no noise to check."))
    if scores.dof < _LEAST_DOF and not residuals.held_out:
        return Checks([], (*notes, "The fit leaves too few degrees of freedom to check."))
    dates = unused_dates(state, source, sample.positions)
    findings = Diagnosis(scores, axes_of(scores, dates), sample.positions).findings()
    if findings and _logarithm_mends(residuals, findings, dates, sample.positions):
        fault = f"The residuals {_SYMPTOMS[findings[0].kind]}, but those of the target's logarithm do not"
        other = f", or else {findings[0].remedy}" * (len(findings) == 1)
        findings = [Finding.of("transform", fault, Remedies(state.setup).logarithm() + other)]
    return Checks(findings, tuple(notes))


_SYMPTOMS = {
    "curve": "follow a curve",
    "basis": "follow a curve",
    "interaction": "show an interaction",
    "spread": "have unequal spread",
    "outliers": "have outliers",
    "tails": "have heavy tails",
}


def _logarithm_mends(
    residuals: Residuals, findings: list[Finding], dates: dict[str, Array], positions: Array
) -> bool:
    """Whether the same terms, fitted to log y, predict clearly better and draw fewer findings."""
    state, block = residuals.state, residuals.block
    setup, y = state.setup, block.target
    stated = setup.stated or setup.noise_sd or setup.noise.parts or residuals.held_out
    work = (block.n_rows + 100 * setup.basis.width) * setup.basis.width**2
    if stated or findings[0].kind not in _SYMPTOMS or not 0 < 1.5 * y.min() < y.max() or work > _AFFORDABLE:
        return False
    logs = replace(block, y=np.log(y))
    try:
        logged = residuals_of(condition(setup, HeldSource(logs)), logs, same_targets=True, whole=False)
    except InputError:
        return False
    counts = deletion.counts_of(block)

    def score(own: Residuals) -> float:
        misses, scales, _ = own.forecast
        return -float(np.nansum(counts * (np.log(scales) + np.minimum((misses / scales) ** 2, 25) / 2)))

    if score(logged) - counts @ logs.target < score(residuals) + 3:
        return False
    if logged.state.at_rounding_level:
        return True
    scores = Scores.of(logged)
    left = [finding.kind for finding in Diagnosis(scores, axes_of(scores, dates), positions).findings()]
    return len(left) < len(findings) and findings[0].kind not in left
