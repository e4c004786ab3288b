"""Findings, one cause at a time.

The search for each goes on from the trial fit of the last remedy, so no cause is named again by its traces.
"""

from dataclasses import dataclass, field

from bayeslin.api.model import Model
from bayeslin.checks.causes import CauseSearch, Verdict, resists
from bayeslin.checks.trials import Case
from bayeslin.fitting.noise import NoiseModel

_MOST_FINDINGS = 3


@dataclass(frozen=True)
class Refit:
    """A remedy for a program to follow. It includes the remedies of the findings before it.

    Attributes:
        formula, noise: The arguments for `bl.fit`, beside the fit's own `weights`, `counts` and `missing`.
            The formula is None for a `Model`.
        model: For a `Model`, the one to fit in its place; otherwise None.
        without: The positions, from 0, of the checked rows to leave out.
        missing: Pairs of a column and a code for "missing" in it. The checked rows that have one are in
            `without`, but a large table may have more.
        log_evidence_gain: By how much the trial fit did better. None if the remedy is only to fit the same
            model to these rows, with the default prior and a learned σ.
    """

    formula: str | None
    noise: tuple[str | NoiseModel, ...]
    model: Model | None = field(compare=False)
    without: tuple[int, ...] = ()
    missing: tuple[tuple[str, float], ...] = ()
    log_evidence_gain: float | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a model.

    Attributes:
        kind: "target", "code", "leverage", "outliers", "tails", "curve", "basis", "interaction",
            "correlation", "groups", "spread", "transform" or "calibration".
        text: One sentence, which ends in the remedy if there is one.
        remedy: What to do, in words. Empty if no trial fit did better.
        refit: The same for a program; None if there is no remedy, or it lies outside this package.
    """

    kind: str
    text: str
    remedy: str = ""
    refit: Refit | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return self.text


def diagnose(fitted: Case) -> list[Finding]:
    """The findings, each of which takes the remedies before it as followed."""
    case, setup, verdicts = fitted, fitted.state.setup, list[Verdict]()
    for _ in range(_MOST_FINDINGS):
        verdict = CauseSearch(case, follows=case is not fitted).verdict()
        # What one remedy leaves without another is better judged after a real refit.
        if verdict is None or (case is not fitted and not verdict.remedy):
            break
        # Outliers may cause symptoms although Student-t noise has dealt with them.
        if not (verdict.kind == "outliers" and resists(case, verdict)):
            verdicts.append(verdict)
        # Each part of the noise makes a trial about ten times as dear.
        if verdict.trial is None or len(verdict.trial.recipe.noise.shape.parts) > 1:
            break
        case = verdict.trial
    if verdicts and verdicts[0].gain is not None:
        # Trials have the default prior and a learned σ, so the remedy must ask for those too.
        also = ", under the default prior" * bool(setup.stated) + ", without noise_sd=" * bool(setup.noise_sd)
        verdicts[0] = verdicts[0]._replace(remedy=verdicts[0].remedy + also)
    findings = [_finding(verdicts[: number + 1]) for number in range(len(verdicts))]
    return sorted(findings, key=lambda finding: finding.kind != "target")


def _finding(verdicts: list[Verdict]) -> Finding:
    """That of the last verdict, which has followed the others."""
    last, refit = verdicts[-1], None
    if last.trial is not None:
        recipe = last.trial.recipe
        refit = Refit(
            recipe.formula,
            recipe.noises,
            None if recipe.formula else recipe.model,
            tuple(sorted({position for verdict in verdicts for position in verdict.without})),
            tuple(pair for verdict in verdicts for pair in verdict.missing),
            last.gain,
        )
    return Finding(last.kind, f"{last.fault}{': ' * bool(last.remedy)}{last.remedy}.", last.remedy, refit)
