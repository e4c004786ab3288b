"""From symptoms to causes.

Each possible cause has a remedy, and each remedy is tried. The one that gains the most log evidence is
named, and the search goes on from its trial fit, so that one cause is not reported again under another name.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from scipy import special

from bayeslin.api.model import Model
from bayeslin.arrays import Array
from bayeslin.checks import dispersion, remedies, values, wording
from bayeslin.checks.deletion import counts_of
from bayeslin.checks.recipe import Recipe
from bayeslin.checks.remedies import Proposal
from bayeslin.checks.sample import STRETCH
from bayeslin.checks.symptoms import THRESHOLDS, Symptom
from bayeslin.checks.trials import MOST_ROWS, Case, masked_outliers
from bayeslin.fitting.noise import TAILS, NoiseModel

_MOST_FINDINGS = 3
# In log evidence: a remedy must gain this much, which is beyond the error of Laplace's approximation.
_LEAST_GAIN = 1.0
# What Kass and Raftery call strong evidence. It is asked of a remedy that no test of the residuals called for.
_STRONG_GAIN = 3.0
# The search for outliers that mask each other takes about this many fits.
_TRIALS_FOR_OUTLIERS = 8


@dataclass(frozen=True)
class Refit:
    """A remedy for a program to follow. It includes the remedies of the findings before it.

    Attributes:
        formula, noise: The arguments for `bl.fit`. The formula is None for a `Model`.
        model: For a `Model`, the one to fit in its place; otherwise None.
        without: The positions, from 0, of the checked rows to leave out.
        log_evidence_gain: By how much the trial fit did better. None if the remedy is only to fit the same
            model to these rows, with the default prior and a learned σ.
    """

    formula: str | None
    noise: tuple[str | NoiseModel, ...]
    model: Model | None = field(compare=False)
    without: tuple[int, ...] = ()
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


class Verdict(NamedTuple):
    """A cause, with its remedy and that remedy's trial fit if it has them."""

    kind: str
    fault: str
    remedy: str = ""
    trial: Case | None = None
    # What the trial gained in log evidence, and the most that any remedy for this cause gained.
    gain: float | None = None
    score: float = 0.0
    # The positions in the caller's data of the rows that the remedy leaves out.
    without: tuple[int, ...] = ()


def diagnose(case: Case) -> list[Finding]:
    """The findings, in the order in which to follow them."""
    setup, findings = case.state.setup, list[Finding]()
    without: tuple[int, ...] = ()
    # Trials have the default prior and a learned σ, so the first remedy must ask for those too.
    also = ", under the default prior" * bool(setup.stated) + ", without noise_sd=" * bool(setup.noise_sd)
    for _ in range(_MOST_FINDINGS):
        if (verdict := Search(case).verdict()) is None:
            break
        kind, fault, remedy, trial, gain, _, dropped = verdict
        if trial and kind == "outliers" and _resists(case, verdict):
            # They caused the symptoms, but the noise has dealt with them.
            case = trial
            continue
        # Once a remedy has been given, whatever it leaves without one is better judged after a real refit.
        if findings and not remedy:
            break
        without, refit = tuple(sorted({*without, *dropped})), None
        if trial is not None:
            recipe = trial.recipe
            refit = Refit(recipe.formula, recipe.noises, None if recipe.formula else recipe.model, without, gain)
            remedy += also * (gain is not None and not findings)
        findings.append(Finding(kind, f"{fault}: {remedy}." if remedy else f"{fault}.", remedy, refit))
        if trial is None:
            break
        case = trial
    return sorted(findings, key=lambda finding: finding.kind != "target")


@dataclass(frozen=True, eq=False)
class Search:
    """The search for one fit's main fault."""

    case: Case
    _baselines: dict[bytes, Case | None] = field(default_factory=dict)

    def verdict(self) -> Verdict | None:
        case = self.case
        # Codes come first, since they can disguise the kind of target.
        if code := _best(self._codes()):
            return code
        if unsuited := values.unsuited_target(case.residuals):
            fault = f"The target {unsuited.fault}, which Gaussian noise does not suit"
            return Verdict("target", fault, f"use {unsuited.model}")
        if case.symptoms and (settings := self._settings(case.symptoms[0])):
            return settings
        verdicts = [verdict for verdict in chain(self._far_out(), self._causes()) if verdict]
        if (best := _best(verdicts)) is None:
            return self._unexplained()
        if best.kind != "leverage" and (far := _best(own for own in verdicts if own.kind == "leverage")):
            # A smooth, in the mean or the noise, can give a far row a value of its own, and gain by that alone.
            best = far if best.kind != "transform" and far.score > best.score / 2 else best
        if best.kind == "correlation" and (groups := _best(own for own in verdicts if own.kind == "groups")):
            return best._replace(remedy=f"{best.remedy}, or else {groups.remedy}")
        return best

    # Trials

    @cached_property
    def _wild(self) -> Array:
        """The rows that are outliers under the fit itself, the worst first."""
        return dispersion.outliers(self.case.scores, math.log(THRESHOLDS["outliers"].level))[1]

    @cached_property
    def _rows(self) -> Array:
        """A mask of the rows for trials. Of many, it keeps whole groups or stretches, and the worst outliers."""
        case = self.case
        if case.block.n_rows <= MOST_ROWS:
            return np.ones(case.block.n_rows, bool)
        groupings = (s.within or (s.axis if s.kind in ("groups", "slopes") else None) for s in case.symptoms)
        groups = next((axis for axis in groupings if axis and len(axis.distinct) > STRETCH), None)
        units = groups.bins().codes if groups else np.arange(case.block.n_rows) // STRETCH
        keys = np.random.default_rng(0).random(units.max() + 1)[units]
        keys[self._wild[:10]] = -1
        keep = np.zeros(len(keys), bool)
        keep[np.argsort(keys, kind="stable")[:MOST_ROWS]] = True
        return keep

    def _baseline(self, keep: Array) -> Case | None:
        """The present model, fitted to these rows as trials are."""
        if (key := keep.tobytes()) not in self._baselines:
            affordable = self.case.affordable_trials >= 2
            self._baselines[key] = self.case.refitted(self.case.recipe, keep) if affordable else None
        return self._baselines[key]

    def _tried(self, proposal: Proposal) -> Verdict | None:
        """The proposal, with what its model gains over the present one."""
        keep = self._rows & ~np.isnan(sum(axis.values for axis in proposal.axes))
        baseline = self._baseline(keep)
        trial = baseline and self.case.refitted(proposal.recipe, keep)
        if baseline is None or trial is None:
            return None
        gain = trial.state.log_evidence - baseline.state.log_evidence
        return Verdict(proposal.kind, proposal.fault, proposal.remedy, trial, gain, gain)

    def _tried_without(self, rows: Array, kind: str, fault: str, remedy: str = "") -> Verdict | None:
        """What is gained if these rows have nothing to do with the model.

        Evidence can be compared only on the same rows, so those that are left out still need a density.
        An outlier's target is uniform over the range of all targets, and picking the outliers has its
        price. Other rows are picked by their values alone, and are as likely as a typical target.
        """
        case, keep = self.case, self._rows.copy()
        # All of them are left out of the refit, but a trial on a sample needs only some.
        keep[rows[:10]] = True
        dropped = np.isin(np.arange(len(keep)), rows) & keep
        baseline, trial = self._baseline(keep), self._baseline(keep & ~dropped)
        if baseline is None or trial is None:
            return None
        noise, counts = case.state.setup.noise, counts_of(case.block)
        y = noise.modelled(case.block)
        if kind == "outliers":
            width, picking = np.ptp(y), _price_of_picking(dropped[keep], [x[keep] for x in case.numbers.values()])
        else:
            width, picking = math.sqrt(2 * math.pi * math.e) * y[keep & ~dropped].std(), 0.0
        log_densities = -math.log(width or 1) - noise.log_jacobians(case.block.take(dropped))
        gain = trial.state.log_evidence + np.sum(counts[dropped] * log_densities) - picking
        gain -= baseline.state.log_evidence
        them = "it" if len(rows) == 1 else "them"
        remedy = remedy or f"correct {them} or leave {them} out"
        return Verdict(kind, fault, remedy, trial, float(gain), float(gain), tuple(case.positions[rows].tolist()))

    # Causes

    def _codes(self) -> Iterator[Verdict | None]:
        """A trial for each value that may stand for "missing", in all the columns that seem to use it."""
        case, reading = self.case, self.case.state.setup.reading
        columns = {wording.column(case, on): column for on, column in case.numbers.items()}
        columns[target := (reading and reading.target) or "y"] = case.block.target
        users: dict[float, list[str]] = {}
        for name, column in columns.items():
            for code in values.suspected_codes(column, name == target):
                users.setdefault(code, []).append(name)
        for code, names in islice(users.items(), case.affordable_trials // 2):
            rows = np.flatnonzero(np.any([columns[name] == code for name in names], axis=0))
            fault = (
                f"The value {code:.10g} in {wording.listed(names)} looks like a code for a missing value "
                f"(it is in {len(rows):,} row{'s' * (len(rows) > 1)}, far from the other values)"
            )
            yield self._tried_without(rows, "code", fault, f"mark {code:.10g} as missing, and fit again")

    def _far_out(self) -> Iterator[Verdict | None]:
        case = self.case
        far = ((on, rows) for on, column in case.numbers.items() if len(rows := values.far_out(column)))
        for on, rows in islice(far, case.affordable_trials // 4):
            name, them = wording.column(case, on), "it" if len(rows) == 1 else "them"
            dated = case.columns is not None and case.columns.table.kind(str(on)) == "date"
            column = case.numbers[on].astype("datetime64[D]") if dated else case.numbers[on]
            others = np.delete(column, rows)
            value, low, high = (str(v) if dated else f"{v:.6g}" for v in (column[rows[0]], others.min(), others.max()))
            fault = (
                f"{name} is far out in {wording.rows(case, rows)} ({value}, where the others run from "
                f"{low} to {high}), which gives {them} great leverage on the fit"
            )
            verdict = self._tried_without(rows, "leverage", fault)
            if verdict and (case.symptoms or verdict.score > _STRONG_GAIN):
                yield verdict

    def _causes(self) -> Iterator[Verdict | None]:
        """Trials of the remedies that the symptoms suggest, those of the clearest first."""
        case, symptoms = self.case, [s for s in self.case.symptoms if s.kind != "calibration"]
        if not symptoms:
            return
        yield self._outliers()
        each = (remedies.proposals(case, symptom) for symptom in symptoms)
        distinct = {own.remedy: own for own in chain(remedies.logarithms(case), *each)}
        yield from map(self._tried, islice(distinct.values(), case.affordable_trials - 1))

    def _outliers(self) -> Verdict | None:
        """Outliers are always a suspect, since they can cause any symptom.

        The fault is "tails" if there are many, and Student-t noise explains them better than stray rows do.
        That noise is the remedy for both, unless the outliers still drag its fit.
        """
        case, baseline = self.case, self._baseline(self._rows)
        suspects = [self._wild]
        if baseline and case.affordable_trials >= _TRIALS_FOR_OUTLIERS:
            suspects.append(np.flatnonzero(self._rows)[masked_outliers(baseline)])
        sets = {frozenset(rows.tolist()): rows for rows in suspects if len(rows)}
        dropped = _best(
            self._tried_without(rows, "outliers", wording.outliers(case, rows)) for rows in sets.values()
        )
        if not dropped and not any(symptom.kind in ("outliers", "tails") for symptom in case.symptoms):
            return None
        tailed = _best(map(self._tried, remedies.heavy_tailed_noise(case)))
        if not (dropped and tailed and tailed.trial):
            return dropped or tailed
        if tailed.score > dropped.score and len(dropped.without) > wording.MOST_LISTED:
            return tailed
        if not _resists(tailed.trial, dropped):
            return dropped
        remedy, score = f"{tailed.remedy}, or else {dropped.remedy}", max(tailed.score, dropped.score)
        return tailed._replace(kind=dropped.kind, fault=dropped.fault, remedy=remedy, score=score)

    def _settings(self, symptom: Symptom) -> Verdict | None:
        """Whether the fault lies in the stated σ or prior, or in the rows being others, and not in the model."""
        case, setup = self.case, self.case.state.setup
        if not (setup.noise_sd or setup.stated or case.held_out) or not (free := self._baseline(self._rows)):
            return None
        if symptom.kind != "calibration":
            before, after = (float(raw @ raw) for raw in (case.residuals.raw[self._rows], free.residuals.raw))
            if free.symptoms or after > (1 - THRESHOLDS["curve"].size) * before:
                return None
        if setup.noise_sd and symptom.kind == "calibration":
            remedy = f"leave out noise_sd= so that it is learned (these rows suggest {free.state.noise_sd:.3g})"
        elif case.held_out:
            remedy = "these rows differ from those fitted, so refit on both, or on the ones that matter now"
        else:
            remedy = "the prior disagrees with the data, so leave it at its default"
            remedy += ", and leave out noise_sd=" * bool(setup.noise_sd)
        return self._described(symptom)._replace(remedy=remedy, trial=free)

    def _unexplained(self) -> Verdict | None:
        """A symptom that no trial relieved, if it is too strong to be chance."""
        glaring = (s for s in self.case.symptoms if s.is_glaring or s.kind == "calibration")
        return next(map(self._described, glaring), None)

    def _described(self, symptom: Symptom) -> Verdict:
        kind, axis = symptom.kind, symptom.axis
        if kind == "outliers":
            return Verdict(kind, wording.outliers(self.case, self._wild))
        if axis and axis.kind in ("product", "slopes"):
            kind = "interaction"
        elif axis and kind == "curve" and remedies.bends_along(self.case, axis):
            kind = "basis"
        return Verdict(kind, wording.fault(self.case, symptom))


def _resists(case: Case, dropped: Verdict) -> bool:
    """Whether a fit with Student-t noise is as if without the outliers: within half an sd, on the other rows."""
    if not case.state.setup.noise.part(TAILS) or dropped.trial is None:
        return False
    _, own, others = np.intersect1d(case.positions, dropped.trial.positions, return_indices=True)
    clean = dropped.trial.residuals
    return bool(np.mean((case.residuals.fitted[own] - clean.fitted[others]) ** 2) < np.mean(clean.raw**2) / 4)


def _price_of_picking(picked: Array, columns: list[Array]) -> float:
    """Minus the log prior probability that just these rows are the outliers.

    They may be scattered over all the rows, or lie in one stretch of a predictor, as when an instrument
    was broken for a while. Then the predictor and the two ends of the stretch are paid for as well.
    """
    n, k = len(picked), int(picked.sum())
    stretches = [int(((x >= x[picked].min()) & (x <= x[picked].max())).sum()) for x in columns]
    scattered, *bunched = (-float(special.betaln(k + 1, max(m - k, 0) + 1)) for m in (n, *stretches))
    return min([scattered, *(price + math.log(len(columns) * n * n / 2) for price in bunched)])


def _best(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    """The one that gains the most, if any gains enough. Of two that are the same model, the first."""
    better = [verdict for verdict in verdicts if verdict and verdict.score > _LEAST_GAIN]
    return max(better, key=lambda verdict: round(verdict.score, 2), default=None)
