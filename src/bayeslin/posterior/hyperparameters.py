"""What a fit has learned besides its coefficients: each value, and its distribution."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.errors import InputError
from bayeslin.fitting.state import State
from bayeslin.hyper.hyperparameter import Reported
from bayeslin.hyper.integration import NEGLIGIBLE_VARIANCE, cumulative, tabulate
from bayeslin.hyper.scan import Scan
from bayeslin.posterior.distribution import Distribution
from bayeslin.posterior.draws import Draws

NOISE_SD = "noise_sd"
# Each distribution takes some factorisations, so summaries and exports stop at this many.
MOST_LISTED = 40
# For each kind of quantity, a function that stretches its range over all numbers, and the inverse.
_LINKS: dict[str, tuple[Callable[..., Array], Callable[..., Array]]] = {
    "sd": (np.log, np.exp),
    "positive": (np.log, np.exp),
    "correlation": (np.arctanh, np.tanh),
    "share": (special.logit, special.expit),
}


def reported(state: State) -> dict[str, Reported]:
    """By name: σ if it is learned, then the prior's quantities and the noise's."""
    size = state.objective.n_penalty
    noise = [
        own._replace(entries=[size + entry for entry in own.entries]) for own in state.setup.noise.reported()
    ]
    level = [Reported(NOISE_SD, "sd", [], lambda _: 1.0)] if state.setup.noise_sd is None else []
    return {own.name: own for own in (*level, *state.coordinates.reported, *noise)}


def values_of(state: State) -> dict[str, float]:
    """Each quantity at the mode, and each order or bandwidth as it was chosen."""
    found = {name: own.at(state.mode, state.noise_sd) for name, own in reported(state).items()}
    return found | {
        name: scan.best if scan.continuous or scan.best % 1 else int(scan.best)
        for name, scan in state.chosen.items()
    }


def distribution_of(state: State, name: str) -> Distribution:
    if name in state.chosen:
        return _of_scan(state.chosen[name])
    quantities = {"".join(key.split()): own for key, own in reported(state).items()}
    if (key := "".join(str(name).split())) not in quantities:
        known = [*values_of(state)]
        shown = ", ".join(map(repr, known[:20])) + ", …" * (len(known) > 20)
        raise InputError(
            f"The fit has learned nothing named {name!r}. It has {shown or 'no hyperparameters'}."
        )
    return _marginal(state, quantities[key])


def drawn_values(draws: Draws, rng: np.random.Generator) -> dict[str, Array]:
    """Each hyperparameter for each drawn function.

    The functions share a few points. So the values are quantiles of each marginal, in the order of those
    points.
    """
    state, count, found = draws.state, len(draws.picks), {}
    quantities = reported(state)
    for name in list(values_of(state))[:MOST_LISTED]:
        own = np.zeros(count)
        if name in quantities:
            own = np.array([quantities[name].at(point, 1.0) for point in draws.points])[draws.picks]
            own *= draws.noise_sds if quantities[name].kind == "sd" else 1
        # A quantity whose doubt does not matter to the functions is independent of them.
        varies = name == NOISE_SD or (
            name in quantities and np.ptp(draws.points[:, quantities[name].entries], axis=0).any()
        )
        ranks = np.argsort(np.lexsort((rng.random(count), own * varies)))
        levels = (ranks + rng.random(count)) / count if name != NOISE_SD else None
        found[name] = own if levels is None else distribution_of(state, name)._quantile(levels)
    return found


@dataclass(frozen=True, eq=False, repr=False)
class Tabulated(Distribution):
    """One number, with a table of its distribution function. Between the values that is linear, or flat."""

    values: Array
    probabilities: Array
    continuous: bool = True

    @cached_property
    def _masses(self) -> tuple[Array, Array]:
        if not self.continuous:
            return self.values, np.diff(self.probabilities, prepend=0)
        return (self.values[1:] + self.values[:-1]) / 2, np.diff(self.probabilities)

    @cached_property
    def mean(self) -> Array:
        return np.atleast_1d(np.dot(*self._masses))

    @cached_property
    def sd(self) -> Array:
        return np.atleast_1d(np.sqrt((self._masses[0] - self.mean) ** 2 @ self._masses[1]))

    @property
    def scale(self) -> Array:
        return self.sd

    @property
    def dof(self) -> Array:
        return np.array([math.inf])

    @property
    def extrapolated(self) -> Array:
        return np.zeros(1, bool)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self._quantile(rng.uniform(size=(count, 1)))

    def _quantile(self, q: Array) -> Array:
        if self.continuous:
            return np.atleast_1d(np.interp(q, self.probabilities, self.values))
        return np.atleast_1d(self.values[np.searchsorted(self.probabilities[:-1], q)])

    def _cdf(self, y: Array) -> Array:
        if self.continuous:
            return np.atleast_1d(np.interp(y, self.values, self.probabilities))
        return np.atleast_1d(np.append(0, self.probabilities)[np.searchsorted(self.values, y, "right")])

    def _logpdf(self, y: Array) -> Array:
        places, masses = self._masses
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.continuous:
                return np.atleast_1d(np.log(np.interp(y, places, masses / np.diff(self.values), 0, 0)))
            return np.atleast_1d(np.log((y[..., None] == places) @ masses))


def _of_scan(scan: Scan) -> Distribution:
    if not scan.continuous or len(scan.values) < 2:
        masses = np.cumsum(np.exp(scan.scores - scan.scores.max()))
        return Tabulated(scan.values, masses / masses[-1], continuous=False)
    grid = np.linspace(math.log(scan.values[0]), math.log(scan.values[-1]), 20_001)
    return Tabulated(np.exp(grid), cumulative(np.interp(grid, np.log(scan.values), scan.scores)))


def _marginal(state: State, quantity: Reported) -> Distribution:
    """The posterior along the line on which all else follows the quantity, as in a Gaussian.

    That is exact for σ alone, and close to the marginal otherwise. Points here end with log σ², if σ has been
    integrated out, and have 0 there if not.
    """
    objective, level, link = state.objective, state.objective.level, _LINKS[quantity.kind]
    integrated = level.rule != "given"
    mode = np.append(state.mode, 2 * math.log(state.noise_sd) * integrated)

    def linked(point: Array) -> float:
        noise_sd = math.exp((point[-1] if integrated else objective.log_variance(point)) / 2)
        with np.errstate(divide="ignore"):
            return float(np.clip(link[0](quantity.at(point, noise_sd)), -700, 700))

    gradient = np.zeros(len(mode))
    for entry in {*quantity.entries, len(mode) - 1, objective.absolute or 0}:
        move = 1e-5 * (np.arange(len(mode)) == entry)
        gradient[entry] = (linked(mode + move) - linked(mode - move)) / 2e-5
    # Given the point, log σ² has the variance 2/n about the log of the mean square.
    count = level.dof
    follows, direction = state.noise_slopes * integrated, np.zeros(len(mode))
    if len(learned := objective.learned):
        direction[learned] = state.mode_covariance @ (gradient[:-1] + gradient[-1] * follows)[learned]
    direction[-1] = follows @ direction[:-1] + integrated * gradient[-1] * 2 / count
    if not (sd := math.sqrt(max(float(gradient @ direction), 0))):
        return Tabulated(np.array([quantity.at(state.mode, state.noise_sd)]), np.ones(1), continuous=False)
    direction /= sd
    # Where the other hyperparameters hardly move, their part is Gaussian and needs no factorisation.
    settled = abs(direction[:-1]).max(initial=0) ** 2 < NEGLIGIBLE_VARIANCE

    def height(step: float) -> float:
        point = mode + step * direction
        if settled:
            excess = point[-1] - mode[-1] - step * follows @ direction[:-1]
            own = count / 2 * (excess / step if step else 0) ** 2
            return float(-count / 2 * (excess + math.exp(-excess)) - (1 - own) * step**2 / 2)
        if (at := objective.within_reach(point[:-1], state.mode)) is None:
            return -math.inf
        excess = (point[-1] - math.log(objective.noise_variance(at))) * integrated
        return float(at.value - count / 2 * (excess + math.exp(-excess)))

    grid, heights = tabulate(height)
    coarse = grid[::20]
    values = np.maximum.accumulate(
        np.interp(grid, coarse, [linked(mode + step * direction) for step in coarse])
    )
    return Tabulated(link[1](values), cumulative(heights))
