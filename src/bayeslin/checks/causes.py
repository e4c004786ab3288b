"""From symptoms to a cause: the remedy for each possible one is tried, and the evidence picks."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import special

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.checks import dispersion, remedies, values, wording
from bayeslin.checks.remedies import Proposal
from bayeslin.checks.sample import STRETCH
from bayeslin.checks.symptoms import THRESHOLDS, Symptom
from bayeslin.checks.trials import MOST_ROWS, Case, masked_outliers
from bayeslin.data.block import On

# In log evidence: a remedy must gain this much, which is beyond the error of Laplace's approximation.
_LEAST_GAIN = 1.0
# What Kass and Raftery call strong evidence. It is asked of a remedy that no symptom called for.
_STRONG_GAIN = 3.0
# The search for outliers that mask each other takes about this many fits.
_TRIALS_FOR_OUTLIERS = 8
# A remedy gains about as many nats as its symptom's −log p. Tests of ranks and of correlations saturate, so
# the first finding allows for the most that simulations have shown, and later ones for what is usual.
_MOST_GAIN_PER_NAT, _USUAL_GAIN_PER_NAT = 8.0, 3.0
# Symptoms of one kind share a scale, so one with under this share of another's −log p gains less than it.
_RIVAL_SHARE = 2 / 3
# So few rows, if they hold this share of a remedy's gain, leave it too little to have been the cause.
_FEW_OUTLIERS, _MOST_OF_A_GAIN = 3, 0.8


class Verdict(NamedTuple):
    """A cause, with its remedy and that remedy's trial fit if it has them."""

    kind: str
    fault: str
    remedy: str = ""
    trial: Case | None = None
    # What the trial gained in log evidence, and the log odds by which this cause is ranked.
    gain: float | None = None
    score: float = 0.0
    # The positions in the caller's data of the rows that the remedy leaves out.
    without: tuple[int, ...] = ()
    missing: tuple[tuple[str, float], ...] = ()
    # The columns that the remedy is about.
    axes: frozenset[On] = frozenset()
    # Whether it is to be named even if it does the fit no harm.
    evident: bool = False


@dataclass(frozen=True, eq=False)
class CauseSearch:
    """The search for one fit's main fault."""

    case: Case
    # Whether the case is the trial of an earlier finding's remedy. Only glaring symptoms are then pursued.
    follows: bool = False
    _baselines: dict[bytes, Case | None] = field(default_factory=dict)

    def verdict(self) -> Verdict | None:
        case = self.case
        # Codes come first, since they can disguise the kind of target.
        codes = list(filter(None, self._codes()))
        if code := _best(codes):
            return code
        if unsuited := values.unsuited_target(case.residuals):
            fault = f"The target {unsuited.fault}, which Gaussian noise does not suit"
            return Verdict("target", fault, f"use {unsuited.model}")
        if case.symptoms and (settings := self._settings(case.symptoms[0])):
            return settings
        verdicts = [*self._far_out(), *self._causes()]
        if (best := _best(verdicts)) is None:
            return self._unexplained() or _harmless([*codes, *verdicts])
        strays = [own for own in verdicts if self._lies_behind(own, best)]
        best = _best(own for own in strays if own.kind == "leverage") or _best(strays) or best
        # Evidence seldom tells these apart by much, and the field may prefer either.
        akin = {"correlation": "groups", "interaction": "interaction"}.get(best.kind)
        if second := _best(
            own for own in verdicts if own is not best and own.kind == akin and own.axes <= best.axes
        ):
            return best._replace(remedy=f"{best.remedy}, or else {second.remedy}")
        return best

    def _lies_behind(self, stray: Verdict, best: Verdict) -> bool:
        """Whether a few stray rows account for the best verdict's gain.

        A smooth, in the mean or the noise, can gain just by giving such a row a value of its own.
        """
        if stray.kind == "leverage":
            return stray.score > best.score * (_MOST_OF_A_GAIN if best.kind == "transform" else 0.5)
        few = stray.kind == "outliers" and 0 < len(self._wild) <= _FEW_OUTLIERS
        return (
            few and best.kind in ("curve", "basis", "spread") and stray.score > _MOST_OF_A_GAIN * best.score
        )

    # Trials

    @cached_property
    def _wild(self) -> Array:
        """The rows that are outliers under the fit itself, the worst first."""
        return dispersion.outliers(self.case.scores, math.log(THRESHOLDS["outliers"].level))[1]

    @cached_property
    def _rows(self) -> Array:
        """A mask of the rows for trials. Of many: whole groups or stretches, and the worst outliers."""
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
        if self.follows and keep.all():
            return self.case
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
        score, axes = gain + proposal.log_odds, frozenset(axis.on for axis in proposal.axes)
        return Verdict(proposal.kind, proposal.fault, proposal.remedy, trial, gain, score, axes=axes)

    def _tried_without(
        self, rows: Array, kind: str, fault: str, remedy: str = "", targets_known: bool = True
    ) -> Verdict | None:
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
        noise, counts = case.state.setup.noise, case.block.each_count
        y = noise.modelled(case.block)
        if kind == "outliers":
            picking = _price_of_picking(dropped[keep], [x[keep] for x in case.numbers.values()])
            log_densities = np.full(dropped.sum(), -math.log(np.ptp(y) or 1))
        else:
            picking, misses = 0.0, case.residuals.raw[dropped]
            log_densities = _as_typical_rows(y[dropped], misses, trial, targets_known)
        log_densities -= noise.log_jacobians(case.block.take(dropped))
        gain = trial.state.log_evidence + counts[dropped] @ log_densities - picking
        gain -= baseline.state.log_evidence
        remedy = remedy or f"correct {wording.them(rows)} or leave {wording.them(rows)} out"
        return Verdict(
            kind, fault, remedy, trial, float(gain), float(gain), tuple(case.positions[rows].tolist())
        )

    # Causes

    def _codes(self) -> Iterator[Verdict | None]:
        """A trial for each value that may stand for "missing", in all the columns that seem to use it."""
        case, reading = self.case, self.case.state.setup.reading
        columns = {wording.column(case, on): column for on, column in case.numbers.items()}
        columns[target := (reading and reading.target) or "y"] = case.block.target
        users: dict[float, list[str]] = {}
        for name, column in columns.items():
            for code in values.suspected_codes(column):
                users.setdefault(code, []).append(name)
        for code, names in islice(users.items(), case.affordable_trials // 2):
            rows = np.flatnonzero(np.any([columns[name] == code for name in names], axis=0))
            fault = wording.code(code, names, len(rows) / case.block.n_rows)
            remedy = f"mark {code:.10g} as missing, and fit again"
            verdict = self._tried_without(rows, "code", fault, remedy, targets_known=target not in names)
            evident = any(self._evident(columns[name], rows) for name in names)
            yield verdict and verdict._replace(missing=tuple((name, code) for name in names), evident=evident)

    def _evident(self, column: Array, rows: Array) -> bool:
        # A model that compares values may have given these a term of their own.
        compares = any("==" in str(on) for on, _ in self.case.state.setup.inputs)
        return not compares and values.is_beyond_doubt(column, rows, self.case.block.target)

    def _far_out(self) -> Iterator[Verdict]:
        case = self.case
        far = ((on, rows) for on, column in case.numbers.items() if len(rows := values.far_out(column)))
        for on, rows in islice(far, case.affordable_trials // 4):
            verdict = self._tried_without(rows, "leverage", wording.far_out(case, on, rows))
            evident = self._evident(case.numbers[on], rows)
            if verdict and (evident or case.symptoms or verdict.score > _STRONG_GAIN):
                yield verdict._replace(evident=evident)

    def _causes(self) -> list[Verdict]:
        """Trials of the remedies that the symptoms suggest, the clearest first, while any could still win."""
        case, symptoms = self.case, [s for s in self.case.symptoms if s.kind != "calibration"]
        symptoms = [symptom for symptom in symptoms if symptom.is_glaring or not self.follows]
        if not symptoms:
            return []
        outliers, relieved = self._outliers(), list[Symptom]()
        tried = {own.remedy: self._tried(own) for own in remedies.logarithms(case)}
        for symptom in symptoms:
            if self._could_win(symptom, relieved, _best([outliers, *tried.values()])):
                fresh = (own for own in remedies.proposals(case, symptom) if own.remedy not in tried)
                room = max(case.affordable_trials - 1 - len(tried), 0)
                found = {own.remedy: self._tried(own) for own in islice(fresh, room)}
                tried |= found
                if _best(found.values()):
                    relieved.append(symptom)
        return list(filter(None, [outliers, *tried.values()]))

    def _could_win(self, symptom: Symptom, relieved: list[Symptom], best: Verdict | None) -> bool:
        """Whether a symptom is clear enough, beside the best verdict and the symptoms relieved so far."""
        if any(symptom.is_like(own) and symptom.log_p > _RIVAL_SHARE * own.log_p for own in relieved):
            return False
        per_nat = _USUAL_GAIN_PER_NAT if self.follows else _MOST_GAIN_PER_NAT
        return best is None or best.score < -per_nat * symptom.log_p * self._rows.mean()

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
        if not resists(tailed.trial, dropped):
            return dropped
        remedy, score = f"{tailed.remedy}, or else {dropped.remedy}", max(tailed.score, dropped.score)
        return tailed._replace(kind=dropped.kind, fault=dropped.fault, remedy=remedy, score=score)

    def _settings(self, symptom: Symptom) -> Verdict | None:
        """Whether the fault lies only in the stated σ or prior, or in the rows being other rows."""
        case, setup = self.case, self.case.state.setup
        if not (setup.noise_sd or setup.stated or case.held_out) or not (free := self._baseline(self._rows)):
            return None
        if symptom.kind != "calibration":
            before, after = (float(raw @ raw) for raw in (case.residuals.raw[self._rows], free.residuals.raw))
            if free.symptoms or after > (1 - THRESHOLDS["curve"].size) * before:
                return None
        if setup.noise_sd and symptom.kind == "calibration":
            remedy = (
                f"leave out noise_sd= so that it is learned (these rows suggest {free.state.noise_sd:.3g})"
            )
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


def resists(case: Case, dropped: Verdict) -> bool:
    """Whether a fit has Student-t noise, and lies within half an sd of the fit without the outliers."""
    if not case.residuals.errors.are_pseudo or dropped.trial is None:
        return False
    _, own, others = np.intersect1d(case.positions, dropped.trial.positions, return_indices=True)
    clean = dropped.trial.residuals
    return bool(np.mean((case.residuals.fitted[own] - clean.fitted[others]) ** 2) < np.mean(clean.raw**2) / 4)


def _as_typical_rows(y: Array, misses: Array, rest: Case, targets_known: bool) -> Array:
    """The log density of targets whose predictors are wrong, from the spread of the other rows' targets.

    Args:
        y, misses: The rows' targets as they are modelled, and their residuals under the present fit.
        rest: The fit to the other rows.
        targets_known: False if the targets may be codes themselves. Each then counts as an average one.
    """
    others = rest.state.setup.noise.modelled(rest.block)
    sd = others.std() or 1.0
    # Tails like those of a Student-t with 4 degrees of freedom, so that a row may be wrong in y as well.
    surprises = 2.5 * np.log1p(((y - others.mean()) / sd) ** 2 / 4) if targets_known else np.full(len(y), 0.5)
    if len(y) > 1:
        # The predictors that are right may still tell something.
        sd = min(sd, max(math.sqrt(np.mean(misses**2)), rest.residuals.raw.std())) or 1.0
    return np.asarray(-math.log(math.sqrt(2 * math.pi) * sd) - surprises)


def _price_of_picking(picked: Array, columns: list[Array]) -> float:
    """Minus the log prior probability that just these rows are the outliers.

    They may be scattered over all the rows, or lie in one stretch of a predictor, as when an instrument
    was broken for a while. Then the predictor and the two ends of the stretch are paid for as well.
    """
    n, k = len(picked), int(picked.sum())
    stretches = [int(((x >= x[picked].min()) & (x <= x[picked].max())).sum()) for x in columns]
    scattered, *bunched = (-float(special.betaln(k + 1, max(m - k, 0) + 1)) for m in (n, *stretches))
    return min([scattered, *(price + math.log(len(columns) * n * n / 2) for price in bunched)])


def _harmless(verdicts: list[Verdict]) -> Verdict | None:
    """The first evident fault in the values, with its remedy only if that gains anything."""
    for verdict in verdicts:
        if verdict.evident and verdict.score > -_STRONG_GAIN:
            return verdict if verdict.score > 0 else Verdict(verdict.kind, verdict.fault)
    return None


def _best(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    """The one that gains the most, if any gains enough. Of two that are the same model, the first."""
    better = [verdict for verdict in verdicts if verdict and verdict.score > _LEAST_GAIN]
    return max(better, key=lambda verdict: round(verdict.score, 2), default=None)
