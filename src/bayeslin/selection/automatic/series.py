"""The search for a series or a panel: its trend, seasons, scale, covariates and noise.

Every model has a trend that wanders. One change at a time is then tried, and kept if the evidence rises.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin.api.fit import fit
from bayeslin.api.gaps import Missing
from bayeslin.api.model import Posterior
from bayeslin.api.rows import columns_of, training_rows, zone_for
from bayeslin.arrays import Array
from bayeslin.bases.trend import DAMPINGS, Trend
from bayeslin.caching import cached_property
from bayeslin.checks.deletion import slack
from bayeslin.data.block import Block
from bayeslin.data.source import read_all
from bayeslin.data.table import Table
from bayeslin.errors import InputError
from bayeslin.noise.ar1 import AR1
from bayeslin.posterior.errors import errors_of
from bayeslin.posterior.functions import function_at, moments_of
from bayeslin.priors.stated import Shrink
from bayeslin.readers.arrow import arrow_times
from bayeslin.readers.tables import open_table
from bayeslin.selection.automatic.columns import SearchData, sample_of
from bayeslin.selection.automatic.search import Specification, search
from bayeslin.selection.automatic.series_form import MOST_ROWS, Form, seasons_of
from bayeslin.selection.automatic.series_layout import Layout, layout_of

# Models are compared on about this many rows: the latest of a series, or of this many groups of a panel.
_TRIAL_ROWS, _TRIAL_GROUPS = 2500, 12
# Up to this many rows, a drift in each group's seasons is affordable.
_DRIFTING_ROWS = 1000
# Log prior odds against each addition to the model.
_COST = 2.0
# The same in favour of a short damping for a slope that leads a business series. That seldom lasts.
_FICKLE_ODDS = 4.0
# A line is tried if the fitted trend's correlation with time is over this. Months and coarser steps need the
# second, since their damping carries a slope far already.
_STRAIGHT, _VERY_STRAIGHT = 0.98, 0.995
# The most variance that a forecast of log y may have a year and a half ahead, or 18 steps if that is sooner.
# Beyond it, a forecast's mean would lie far above its median, by a tail that the rows cannot vouch for.
_MOST_LOG_VARIANCE = 0.2
# With fewer rows than this, a noise model cannot be told from chance.
_FEWEST_FOR_NOISE = 100
# A noise level for each group is refused if it multiplies the squared error by this much.
_SWALLOWED = 4.0
# Heavy tails are tried if a row lies this many sds from what the others predict.
_OUTLYING = 5.0


@dataclass(frozen=True, eq=False)
class _SeriesFit:
    form: Form
    table: Table
    fit: Posterior

    @property
    def score(self) -> float:
        """The density at the scales' mode. The evidence needs a Hessian, which would double the cost."""
        state, census = self.fit.state, self.fit.state.tally.census
        return state.best.value + state.log_occam - census.log_jacobians * (1 - 1 / census.n_rows)

    @cached_property
    def rows(self) -> Block:
        return read_all(training_rows(self.fit.state.setup, self.table))

    @property
    def trend(self) -> int:
        """The position of the common trend among the terms."""
        return [type(term) for term in self.fit.state.setup.basis.terms].index(Trend)

    @cached_property
    def sds(self) -> tuple[float, float]:
        """Those of the common trend's level and slope."""
        name, values = self.fit.state.setup.basis.names[self.trend], self.fit.hyperparameters
        return values[f"{name}[level]"], values[f"{name}[slope]"]

    @cached_property
    def squared_error(self) -> float:
        """That of each row's prediction from the others, on the scale on which y is modelled."""
        state = self.fit.state
        errors = errors_of(state, state.at_mode, self.rows)
        return float(np.sum((errors.values / np.maximum(slack(errors, self.rows), 1e-6)) ** 2))

    def effect(self, term: int) -> Array:
        """A term's value at each row, up to a constant."""
        basis, coefficients = self.fit.state.setup.basis, self.fit.state.factor.coefficients[1:]
        return basis.terms[term].design(self.rows).times(coefficients[basis.columns[term]])


@dataclass(frozen=True, eq=False)
class _SeriesSearch:
    """`block` has the rows on which models are compared. `table` has the same, to be read by formulas."""

    sample: SearchData
    layout: Layout
    block: Block
    table: Table

    def fit(self, form: Form) -> _SeriesFit:
        found = fit(form.formula, self.table, prior=Shrink(), noise=form.noise, missing="keep")
        return _SeriesFit(form, self.table, found)

    def better(self, best: _SeriesFit, form: Form, cost: float = _COST) -> _SeriesFit:
        """The fit of this form if it gains more than the cost, and otherwise `best` itself."""
        with suppress(InputError):
            if (trial := self.fit(form)).score > best.score + cost:
                return trial
        return best


def search_series(sample: SearchData, missing: Missing) -> Specification | None:
    """The model for a table that is a series or a panel, or None for any other."""
    if (layout := layout_of(sample)) is None:
        return None
    block = _trial_rows(layout)
    whole = block is layout.block
    own = _SeriesSearch(sample, layout, block, sample.table if whole else open_table(_columns(sample, block)))
    # Months, quarters and years are few. Their damping is that which suits business series, and their
    # evidence on other seasons or on the noise is too slight to repay a search.
    frequent = layout.step < layout.clock.year / 13
    damping = DAMPINGS[1] * layout.step if frequent else max(3 * layout.clock.year, 12 * layout.step)
    log = sample.positive and _is_multiplicative(layout)
    best = own.fit(Form(layout, sample.target, log, damping, seasons_of(layout)))
    if layout.covariates:
        best = _with_covariates(own, best)
    if best.form.covariates and not layout.groups and _time_is_idle(own, best):
        return None
    if sample.positive and (frequent or best.form.covariates):
        best = own.better(best, replace(best.form, log=not log), 0.0)
    if best.form.log and not layout.groups and _is_wild(own, best):
        best = own.fit(replace(best.form, log=False))
    if not frequent and _is_led_by_slope(best):
        best = own.better(best, replace(best.form, damping=DAMPINGS[0] * layout.step), -_FICKLE_ODDS)
    if frequent:
        best = _with_seasons(own, best)
    if layout.groups and best.form.seasons and layout.block.n_rows <= _DRIFTING_ROWS:
        best = own.better(best, replace(best.form, own_drift=True))
    if _straightness(own, best) > (_STRAIGHT if frequent else _VERY_STRAIGHT):
        best = own.better(best, replace(best.form, line=True))
    if frequent:
        best = _with_damping(own, best)
    shows_noise = block.n_rows >= _FEWEST_FOR_NOISE and not best.fit.state.at_rounding_level
    if shows_noise and (frequent or layout.groups):
        best = _with_noise(own, best)
    noise: list[Any] = list(best.form.noise)
    if not whole and (stated := AR1.as_learned(best.fit.state.setup.noise)):
        # The trial's rows have settled it, and learning it again would take a hundred passes over the rest.
        noise = [stated]
    finished = whole and missing == "keep" and sample.block.total_weights is None
    return Specification(
        best.form.formula, noise[0] if len(noise) == 1 else noise or None, best.fit if finished else None
    )


def _trial_rows(layout: Layout) -> Block:
    """The latest rows, of groups that are spread evenly over the panel."""
    block, n_series = layout.block, layout.series.max() + 1
    if block.n_rows <= _TRIAL_ROWS:
        return block
    count = min(max(_TRIAL_GROUPS, n_series * _TRIAL_ROWS // block.n_rows), n_series)
    (rows,) = np.isin(layout.series, np.arange(count) * n_series // count).nonzero()
    return block.take(rows[np.argsort(layout.clock.times(block)[rows], kind="stable")[-_TRIAL_ROWS:]])


def _columns(sample: SearchData, block: Block) -> dict[str, Any]:
    """The rows as a dict of columns, such as a user would pass."""
    columns: dict[str, Any] = {}
    for on in (*block.numbers, *block.labels):
        (name,) = columns_of([on])
        if labels := block.labels.get(on):
            columns[name] = np.append(labels.levels.astype(object), [None])[labels.codes]
        elif sample.table.kind(name) == "date":
            columns[name] = arrow_times(block.vector(on), zone_for(sample.table, {name: "date"}, ()))
        else:
            columns[name] = block.vector(on)
    return columns


def _is_multiplicative(layout: Layout) -> bool:
    """Whether a random walk in log y has more evidence than one in y."""
    order = np.lexsort((layout.clock.times(layout.block), layout.series))
    y, follows = layout.block.target[order], np.diff(layout.series[order]) == 0
    plain, logged = (np.diff(values)[follows].std() for values in (y / np.exp(np.log(y).mean()), np.log(y)))
    return bool(logged < plain)


def _runs_away(trial: _SeriesFit) -> bool:
    """Whether a usual slope of log y, carried on while it fades, gives a forecast too large a variance."""
    steps = trial.form.damping / trial.form.layout.step
    return trial.form.log and (trial.sds[1] * steps) ** 2 > _MOST_LOG_VARIANCE


def _is_wild(own: _SeriesSearch, trial: _SeriesFit) -> bool:
    """Whether a forecast of log y, some way after the last row, has too large a variance."""
    state, layout = trial.fit.state, own.layout
    steps = min(max(1.5 * layout.clock.year / layout.step, 1), 18)
    level, slope = trial.sds
    # The walks' own share of that variance spares most series the forecast itself.
    if level**2 * steps + (slope * steps) ** 2 < _MOST_LOG_VARIANCE / 6:
        return False
    on = state.setup.basis.terms[trial.trend].inputs[0].on
    last = trial.rows.take(trial.rows.vector(on).argmax(axis=0, keepdims=True))
    last.numbers[on] = last.vector(on) + steps * layout.step
    variances = moments_of(state, state.at_mean_scales, function_at(state, last))[1]
    return bool(variances[0] * state.noise_sd**2 > _MOST_LOG_VARIANCE)


def _is_led_by_slope(trial: _SeriesFit) -> bool:
    """Whether the slope moves the series more in a step than the level and the noise do."""
    level, slope = trial.sds
    return slope > math.hypot(level, trial.fit.noise_sd)


def _straightness(own: _SeriesSearch, trial: _SeriesFit) -> float:
    trend, times = (v - v.mean() for v in (trial.effect(trial.trend), own.layout.clock.times(own.block)))
    return float(abs(trend @ times) / (math.sqrt((trend @ trend) * (times @ times)) or 1))


def _with_seasons(own: _SeriesSearch, best: _SeriesFit) -> _SeriesFit:
    """Without the seasons that the rows do not show, and with more harmonics for those that need them."""
    span = np.ptp(own.layout.clock.times(own.block))
    for season in best.form.seasons:
        # One that is too long for the trial's rows stays, and its own scales decide.
        if span < 1.9 * season.period:
            continue
        if (simpler := own.better(best, best.form.with_season(season), 0.0)) is not best:
            best = simpler
        elif season.n < season.most:
            best = own.better(best, best.form.with_season(season, season._replace(n=season.most)))
    return best


def _with_damping(own: _SeriesSearch, best: _SeriesFit) -> _SeriesFit:
    """Ever longer dampings while the evidence rises. A shorter one would only stand in for the noise."""
    if _runs_away(best):
        return own.fit(replace(best.form, damping=DAMPINGS[0] * own.layout.step))
    for steps in DAMPINGS[2:]:
        if (damping := steps * own.layout.step) > 2 * own.layout.span:
            break
        longer = own.better(best, replace(best.form, damping=damping))
        if longer is best or _runs_away(longer):
            break
        best = longer
    return best


def _with_covariates(own: _SeriesSearch, best: _SeriesFit) -> _SeriesFit:
    """Covariates are chosen as for a plain table, on what the time terms leave.

    Those are fitted beside a line in every covariate, so that they do not take the covariates' share.
    """
    covariates = own.layout.covariates
    lines = tuple(f"(1 | {c.text})" if c.kind == "text" else c.text for c in covariates)
    joint = own.fit(replace(best.form, covariates=lines))
    of_time = sum(map(joint.effect, range(1, len(best.fit.state.setup.basis.terms))))
    rest = joint.fit.state.setup.noise.modelled(joint.rows) - of_time
    (target,), columns = columns_of([own.sample.target]), _columns(own.sample, own.block)
    table = {name: columns[name] for name in columns_of([column.text for column in covariates])}
    # Centred, the target takes both signs, and so is not logged.
    table[target] = rest - rest.mean()
    kept = columns_of([column.text for column in covariates if column.kept])
    formula = search(sample_of(open_table(table), target, None, None, kept, (), True)).formula
    if (terms := formula.removeprefix(f"{own.sample.target} ~ ")) == "1":
        return best
    return own.better(best, replace(best.form, covariates=(terms,)), -math.inf if kept else 0.0)


def _time_is_idle(own: _SeriesSearch, best: _SeriesFit) -> bool:
    """Whether the covariates alone do as well, so that the time is no more than a stamp on a table's rows."""
    alone = fit(best.form.without_time, own.table, prior=Shrink(), missing="keep")
    return alone.log_evidence > best.fit.log_evidence - _COST


def _with_noise(own: _SeriesSearch, best: _SeriesFit) -> _SeriesFit:
    """A noise level for each group of a panel; correlation or heavy tails for a series."""
    form, state, by_turns = best.form, best.fit.state, own.layout.block.n_rows <= MOST_ROWS
    if form.groups:
        varying = own.better(best, replace(form, noise=(f"~ (1 | {form.groups})",))) if by_turns else best
        # Groups share their trends' sds, so the whole course of a far larger one can pass for its noise.
        return varying if varying.squared_error <= _SWALLOWED * best.squared_error else best
    squares = errors_of(state, state.at_mode, best.rows).studentised()[0]
    if own.sample.block.counts is None:
        best = own.better(best, replace(form, noise=(f"ar1({own.layout.clock.text})",)))
    if by_turns and squares.max() > _OUTLYING**2 * squares.mean():
        best = own.better(best, replace(form, noise=("t",)))
    return best
