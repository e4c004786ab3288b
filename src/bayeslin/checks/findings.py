"""Whether the residuals look as the model says they should."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bayeslin.api.model import Posterior
from bayeslin.api.rows import training_rows
from bayeslin.checks import deletion
from bayeslin.checks.columns import TableColumns
from bayeslin.checks.diagnosis import Finding, diagnose
from bayeslin.checks.recipe import Recipe
from bayeslin.checks.residuals import residuals_of, state_of
from bayeslin.checks.sample import draw_sample
from bayeslin.checks.trials import LEAST_DOF, Case
from bayeslin.data.table_source import TableSource
from bayeslin.text import Paragraph, Printed


@dataclass(frozen=True, repr=False)
class Checks(Printed):
    """What is wrong with a model, if anything. `notes` say what was checked, where that is not everything."""

    findings: list[Finding]
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.findings

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def paragraphs(self) -> list[Paragraph]:
        return [[*([f.text for f in self.findings] or ["The checks found nothing wrong."]), *self.notes]]


def check(fit: Posterior, data: Any, y: Any = None, *, weights: Any = None, counts: Any = None) -> Checks:
    """Look for what is wrong with a model, and name the cause.

    A remedy is offered only if a trial fit with it does better. A right model draws a finding in under one
    case of a hundred, and an effect too small to matter draws none however many rows show it.

    Args:
        fit: What `bl.fit` or `Model.fit` returned.
        data: The table, or x for a model of arrays. Rows other than the fit's own are taken as held out.
        y: The target, for a model of arrays.
        weights, counts: As they were given to the fit, if they were arrays. Columns are remembered.

    >>> for finding in bl.check(bl.fit("y ~ x", data), data):
    ...     print(finding.kind, finding.remedy)
    """
    state = state_of(fit)
    source = training_rows(state.setup, data, y, weights, counts)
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
    columns = TableColumns.of(source, sample.positions) if isinstance(source, TableSource) else None
    case = Case(Recipe.of(state), state, sample.block, sample.positions, columns, residuals.held_out)
    vars(case).update(residuals=residuals)
    rounding = 1e-9 * float(abs(residuals.fitted).max())
    if state.at_rounding_level and (not residuals.held_out or abs(residuals.raw).max() <= rounding):
        return Checks([], (*notes, "The rows lie on the fit to rounding, so there is no noise to check."))
    if case.scores.dof < LEAST_DOF and not residuals.held_out:
        return Checks([], (*notes, "The fit leaves too few degrees of freedom to check."))
    findings = diagnose(case)
    if findings and not findings[0].remedy:
        too_large = case.affordable_trials < 2
        notes.append("The model is too large for trial fits." if too_large else "No trial fit did better.")
    return Checks(findings, tuple(notes))
