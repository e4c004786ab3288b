"""The candidates' fits: which is printed, and what share each has in a prediction."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from bayeslin.api.gaps import for_gaps
from bayeslin.arrays import Array
from bayeslin.bases.matern import Matern
from bayeslin.checks.leave_one_out import left_out
from bayeslin.data.sampler import sample_rows
from bayeslin.data.source import HeldSource, Source, read_all
from bayeslin.fitting import conditioning
from bayeslin.fitting.noise import Noise
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import Rivals, State
from bayeslin.posterior.rivals import log_variances
from bayeslin.selection.automatic.search import Specification

# The candidates are compared on this many rows.
_COMPARED_ROWS = 10_000
# A candidate with over this share is at least as good as any other.
_FAIR_SHARE = 0.4
# The prior on the shares is even, and counts for two rows and for this part of the others.
_PRIOR_WEIGHT = 0.02
# A rival is not worth its cost with less than this share, or than this if it has yet to read all the rows.
_LEAST_SHARE, _LEAST_SHARE_IF_LONG = 0.05, 0.25
# The limits on a model of log y that are tried, and how much more squared error than the best they may have.
_LIMIT_QUANTILES, _FAR_WORSE = (0.99, 0.9, 0.75, 0.5, 0.25, 0.01), 1.5
# A noise variance under this share of the target's is next to none.
_EXACT = 1e-8


class _Trial(NamedTuple):
    choice: Specification
    setup: Setup
    source: Source
    # The fit to the rows that are compared, and whether those are all the rows.
    state: State
    whole: bool
    # Each row's leave-one-out log density and squared error, and its count.
    log_densities: Array
    squares: Array
    counts: Array
    # For a model of log y: the variance of log y in each of those predictions.
    log_variances: Array | None

    def finished(self) -> State:
        return self.state if self.whole else _fitted(self.setup, self.source)

    @property
    def is_exact(self) -> bool:
        """Whether most rows have next to no noise, so that more columns could gain nothing."""
        return bool(self.state.noise_sd**2 < _EXACT * self.state.row_statistics.variances[-1])

    @property
    def lacks_centres(self) -> bool:
        return any(isinstance(term, Matern) and term.width == term.n for term in self.state.setup.basis.terms)


def _fitted(setup: Setup, source: Source) -> State:
    return conditioning.fit(for_gaps(setup, source), source)


def _trial(choice: Specification, setup: Setup, source: Source) -> _Trial:
    whole = source.n_rows <= _COMPARED_ROWS
    block = read_all(source) if whole else sample_rows(source.blocks(2**15), _COMPARED_ROWS).block
    state, block = _fitted(setup, HeldSource(block)), replace(block, kept=None)
    predictions = left_out(state, block)
    densities, variances = predictions.logpdf(block.target), log_variances(predictions)
    with np.errstate(over="ignore"):
        squares = (predictions.mean - block.target) ** 2
    logged = variances if setup.noise.is_logged else None
    return _Trial(choice, setup, source, state, whole, densities, squares, block.each_count, logged)


def _limit(trial: _Trial, trials: list[_Trial]) -> float:
    """For a model of log y, the most variance of log y at which it keeps a row; otherwise 0.

    That is what hardly any fitted row exceeds, or less if a model of y has far smaller errors beyond it.
    """
    if (variances := trial.log_variances) is None:
        return 0.0
    if not (known := np.isfinite(variances)).any():
        return 1.0
    limits = np.quantile(variances[known], _LIMIT_QUANTILES)
    if of_y := [own.squares for own in trials if own.log_variances is None]:
        errors = np.nansum(
            np.where(variances <= limits[:, None], trial.squares, of_y[0]) * trial.counts, axis=1
        )
        limits = limits[errors <= _FAR_WORSE * errors.min()]
    return float(limits[0])


def stacked(
    choice: Specification, prepared: Callable[[Specification], tuple[Setup, Source]]
) -> tuple[Specification, State]:
    """The candidate with the most evidence, and its fit with the others as its rivals."""
    if choice.fitted is not None:
        return choice, choice.fitted.state
    if not choice.rivals:
        return choice, _fitted(*prepared(choice))
    trials = [_trial(own, *prepared(own)) for own in (choice, *choice.rivals)]
    shares = _shares(trials)
    # Only the last can have a finer form. It earns a trial by leading, in evidence or in its share.
    last, leads = trials[-1], shares[-1] > _FAIR_SHARE
    leads |= last is max(trials, key=lambda trial: trial.state.log_evidence)
    if last.choice.finer and leads and (last.lacks_centres or last.choice.noise) and not last.is_exact:
        finer = _trial(last.choice.finer, *prepared(last.choice.finer))
        if finer.state.log_evidence > last.state.log_evidence:
            shares = _shares(trials := [*trials[:-1], finer])

    # The formula that is printed must speak for a good part of the predictions.
    order = np.lexsort(([-trial.state.log_evidence for trial in trials], shares < shares.max() / 3))
    trials, shares = [trials[i] for i in order], shares[order]
    kept = shares >= min(_LEAST_SHARE if trials[0].whole else _LEAST_SHARE_IF_LONG, shares[0])
    limits = np.array([_limit(trial, trials) for trial in trials])
    if limits[kept].all():
        # A model of y must stand by for the rows at which those of log y run wild. Its noise matters little.
        at = int(np.argmax(shares * (limits == 0)))
        kept[at], trials[at] = True, trials[at]._replace(setup=replace(trials[at].setup, noise=Noise()))
    trials = list(compress(trials, kept))
    state, *others = (trial.finished() for trial in trials)
    rivals = Rivals(tuple(others), shares[kept] / shares[kept].sum(), limits[kept])
    return trials[0].choice, state.but(rivals=rivals if others else None)


def _shares(trials: list[_Trial]) -> Array:
    """By EM: the mixture of the models that gives the held-out rows the most density."""
    log_densities, counts = np.array([trial.log_densities for trial in trials]), trials[0].counts
    scored = np.isfinite(log_densities).all(axis=0)
    densities = np.exp(log_densities[:, scored] - log_densities[:, scored].max(axis=0))
    counts = counts[scored]
    prior, shares = 2 + _PRIOR_WEIGHT * counts.sum(), np.full(len(densities), 1 / len(densities))
    for _ in range(200):
        claims = shares * (densities @ (counts / (shares @ densities)))
        shares = (claims + prior / len(shares)) / (counts.sum() + prior)
    return np.asarray(shares)
