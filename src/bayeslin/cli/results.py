"""What the commands print: text for people, or JSON for programs."""

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.api.frames import summary_columns
from bayeslin.api.model import Posterior
from bayeslin.arrays import Array

if TYPE_CHECKING:
    from bayeslin.checks.diagnosis import Finding
    from bayeslin.checks.findings import Checks
    from bayeslin.selection.comparison import Comparison

# JSON lists every coefficient of a model that has at most this many, and otherwise those of the summary.
MOST_COEFFICIENTS = 10_000


def fit_result(fit: Posterior, as_json: bool, checks: "Checks | None" = None) -> str:
    summary = fit.summary()
    if not as_json:
        return str(summary) if checks is None else f"{summary}\n\n{checks}"
    record = {"formula": fit.formula, **vars(summary)}
    if len(coef := fit.coef) <= MOST_COEFFICIENTS:
        record["coefficients"] = records({"name": np.array(coef.names), **summary_columns(coef)})
    if checks is not None:
        findings = list(map(_finding, checks.findings))
        record["checks"] = {"ok": checks.ok, "findings": findings, "notes": checks.notes}
    return as_json_text(record)


def _finding(finding: "Finding") -> dict[str, Any]:
    """A command fits only formulas, so the refit has no `model`."""
    refit = finding.refit and {name: value for name, value in vars(finding.refit).items() if name != "model"}
    return {**vars(finding), "refit": refit}


def comparison_result(comparison: "Comparison", as_json: bool) -> str:
    if not as_json:
        return str(comparison)
    parts = ("best", "probabilities", "log_evidences", "log_bayes_factors", "prior")
    return as_json_text({part: getattr(comparison, part) for part in parts})


def records(columns: Mapping[str, Array]) -> list[dict[str, Any]]:
    """The same values, row by row."""
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def as_json_text(record: Mapping[str, Any]) -> str:
    return json.dumps(_plain(record), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
