"""Each row predicted from all the others, without refitting."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin.api.model import Posterior
from bayeslin.api.rows import training_rows
from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.checks import deletion
from bayeslin.checks.deletion import RowPredictions
from bayeslin.checks.residuals import state_of
from bayeslin.data.block import Block
from bayeslin.data.source import HeldSource, read_all
from bayeslin.errors import InputError
from bayeslin.fitting.passes import gather
from bayeslin.fitting.plan import make_plan
from bayeslin.fitting.state import Conditional, State
from bayeslin.fitting.tally import Census
from bayeslin.linalg.factors import Imprecise
from bayeslin.linalg.solver import Singular
from bayeslin.memory import require_memory
from bayeslin.posterior.distribution import Delegating, Distribution, StudentT
from bayeslin.posterior.errors import Errors, errors_of
from bayeslin.posterior.marginals import restored
from bayeslin.posterior.mixture import Mixture
from bayeslin.text import Paragraph, Printed, TextTable

# Rows with leverage this close to 1 are left out by refitting, within this many multiplications.
_TIGHT, _AFFORDABLE = 1e-6, 2e10


@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOut(Printed, Delegating):
    """For each input row, the distribution of its y given every other row.

    A row has NaN if it was not fitted, or if only it determines a coefficient with a flat prior.
    The totals are over the other rows, each as often as its count.
    """

    inner: Distribution
    y: Array
    counts: Array

    @cached_property
    def log_densities(self) -> Array:
        """Each row's log density at its own y."""
        return self._logpdf(self.y)

    @cached_property
    def _scored(self) -> Array:
        return np.asarray(~np.isnan(self.log_densities))

    @property
    def n_rows(self) -> float:
        """How many rows the totals cover."""
        return float(self.counts[self._scored].sum())

    @property
    def n_undetermined(self) -> int:
        """How many fitted rows cannot be predicted from the others."""
        return int((~self._scored & ~np.isnan(self.y)).sum())

    def _average(self, values: Array) -> float:
        return float(values[self._scored] @ self.counts[self._scored]) / (self.n_rows or math.nan)

    @property
    def elpd(self) -> float:
        """The sum of `log_densities`. Higher is better."""
        return self.n_rows * self._average(self.log_densities)

    @property
    def elpd_se(self) -> float:
        """The standard error of `elpd`: √N times the sd of its terms."""
        variance = self._average((self.log_densities - self._average(self.log_densities)) ** 2)
        return self.n_rows * math.sqrt(variance / (self.n_rows - 1)) if self.n_rows > 1 else math.nan

    @property
    def rmse(self) -> float:
        return math.sqrt(self._average((self.y - self.mean) ** 2))

    @property
    def coverage(self) -> float:
        """The share of rows that lie inside their 95% intervals."""
        return self._average(abs(self._cdf(self.y) - 0.5) <= 0.475)

    def paragraphs(self) -> list[Paragraph]:
        lines = [
            ["rows", f"{self.n_rows:,.10g}"],
            ["log density (elpd)", f"{self.elpd:,.2f} ± {self.elpd_se:,.2f}"],
            ["RMSE", f"{self.rmse:.4g}"],
            ["inside 95% intervals", f"{self.coverage:.1%}"],
        ]
        if self.n_undetermined:
            lines.append(["rows that the others cannot predict", f"{self.n_undetermined:,}"])
        return [TextTable(["Leave-one-out", ""], lines)]


def loo(fit: Posterior, data: Any, y: Any = None, *, weights: Any = None, counts: Any = None) -> LeaveOneOut:
    """Leave-one-out predictions for the rows that `fit` was fitted to, in any order.

    The basis, the prior, its learned scales and the noise model are held. σ is estimated afresh
    without each row wherever the fit integrates it out. A row with a count loses one copy.

    Args:
        fit: The fit.
        data, y: A table, or x and y for a model of arrays.
        weights, counts: As they were given to the fit, if they were arrays.

    >>> print(bl.loo(bl.fit("y ~ s(x) + z", data), data))
    """
    state = state_of(fit)
    source = training_rows(state.setup, data, y, weights, counts)
    size = (16 + 6 * len(state.probabilities) + 2 * len(state.setup.inputs)) * source.n_rows
    require_memory(size, f"Leave-one-out for {source.n_rows:,} rows", "Predict a held-out sample instead.")
    block = read_all(source)
    rows = left_out(state, block, _own_errors(state, block))
    return LeaveOneOut(rows, restored(block, block.target), restored(block, block.each_count))


def left_out(state: State, block: Block, errors: Errors | None = None) -> Distribution:
    """Each of the fit's own rows given the others. `errors` are those at the mode, if they are known."""
    reuse = state.nodes is None and not state.setup.noise.is_correlated
    forecasts = [
        _forecast(state, c, errors if errors and reuse else errors_of(state, c, block, True), block)
        for c in state.conditionals()
    ]
    return state.setup.noise.on_target_scale(_distribution(state, block, forecasts))


def _own_errors(state: State, block: Block) -> Errors:
    census, fitted = Census.of(state.setup, block), state.tally.census.n_rows
    if state.tally.census.has_same_targets(census) and block.n_rows:
        errors = errors_of(state, state.at_mode, block)
        if (what := deletion.difference(state, block, errors)) is None:
            return errors
        fault = f"these have other {what}"
    elif math.isclose(census.n_rows, fitted):
        fault = "these have other targets or counts"
    else:
        fault = f"it has {fitted:,.10g} and these are {census.n_rows:,.10g}"
    raise InputError(
        f"loo needs the rows that the model was fitted to, but {fault}. Pass all of them, with the same "
        "weights= and counts=. To score new rows, use fit.predict(new).logpdf(y) or bl.check."
    )


def _forecast(state: State, conditional: Conditional, errors: Errors, block: Block) -> RowPredictions:
    """The closed form, with refits for the few rows at which it would lose its digits."""
    forecast, width = deletion.left_out(state, conditional, errors, block), state.setup.basis.width
    tight = np.flatnonzero(deletion.slack(errors, block) < _TIGHT)
    work = len(tight) * ((block.n_rows + 10 * width) * width**2 + 1e7)
    if work > _AFFORDABLE or block.n_rows < 2 or state.setup.noise.is_correlated:
        return forecast
    for row in tight.tolist():
        forecast.misses[row], forecast.scales[row] = _refitted(state, conditional, block, row)
    return forecast


def _refitted(state: State, conditional: Conditional, block: Block, row: int) -> tuple[float, float]:
    setup = replace(state.setup, noise=conditional.noise)
    others = HeldSource(block.take(np.arange(block.n_rows) != row))
    sums = gather(setup, others, make_plan(setup, "dense", block.n_rows).by_qr()).sums
    assert sums is not None
    try:
        system = sums.shifted(state.coordinates.origin).system(state.coordinates.problem)
        factor = system.factor(conditional.point)
    except (Singular, Imprecise):
        return math.nan, math.nan
    alone = block.take(slice(row, row + 1))
    errors = errors_of(state, conditional._replace(factor=factor), alone)
    share = np.minimum(alone.each_count, 1)
    misses, scales, _ = deletion.after_deletion(state, conditional, errors, np.array([factor.rss]), share)
    return misses.item(), scales.item()


def _distribution(state: State, block: Block, forecasts: list[RowPredictions]) -> Distribution:
    y = state.setup.noise.modelled(block)
    means = restored(block, np.array([y - forecast.misses for forecast in forecasts]))
    scales = restored(block, np.array([forecast.scales for forecast in forecasts]))
    dof = restored(block, forecasts[0].dof) if isinstance(forecasts[0].dof, np.ndarray) else forecasts[0].dof
    parts = StudentT(means, scales, dof, np.zeros(means.shape[1], bool), _no_joint_draws)
    if state.nodes is None:
        return replace(parts, mean=means[0], scale=scales[0])
    # Without a row, the posterior of the hyperparameters is divided by that row's density.
    with np.errstate(divide="ignore"):
        logs = np.log(state.probabilities)[:, None] - parts._logpdf(restored(block, y))
    shares = np.exp(logs - logs.max(axis=0))
    return Mixture([parts], shares / shares.sum(axis=0), _no_joint_draws)


def _no_joint_draws(count: int, rng: np.random.Generator) -> Array:
    raise InputError(
        "Leave-one-out predictions have no joint draws, since each comes from a different fit. "
        "Use fit.predict(data).sample(n)."
    )
