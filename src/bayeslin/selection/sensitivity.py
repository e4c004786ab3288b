"""How the evidence, the ranking and the coefficients move with the prior's scale and with the noise."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from bayeslin.api.fit import fit
from bayeslin.api.model import Model, Posterior
from bayeslin.api.rows import training_rows
from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.checking import finite_array
from bayeslin.errors import InputError
from bayeslin.fitting.tally import Census
from bayeslin.selection.comparison import Comparison, compare
from bayeslin.selection.perturbation import Response, respond
from bayeslin.text import Paragraph, Printed, TextTable, printable

_SCALES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)
_NOISE = (0.1, 0.3, 1, 3, 10)
# A learned value is ruled out where it costs this many nats: odds of twenty to one.
_RULED_OUT = 3.0


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Printed):
    """`scales` multiply every proper prior's sd, and `noise` multiplies σ. Dicts are by the fit's name."""

    comparison: Comparison
    scales: Array
    noise: Array
    # Each axis here has one more entry at its end, for the multiplier 1.
    _responses: dict[Any, Response]

    @property
    def log_evidence(self) -> dict[Any, Array]:
        """Over the scales, with the noise as in the fit: given, or learned again at each."""
        return {name: own.log_evidence[:-1, -1] for name, own in self._responses.items()}

    @property
    def log_evidence_by_noise(self) -> dict[Any, Array]:
        """Over the noise levels, at the fitted scale."""
        return {name: own.log_evidence[-1, :-1] for name, own in self._responses.items()}

    @property
    def log_evidence_grid(self) -> dict[Any, Array]:
        """Of shape (scales, noise)."""
        return {name: own.log_evidence[:-1, :-1] for name, own in self._responses.items()}

    @property
    def coef(self) -> dict[Any, Array]:
        """The coefficients' posterior means, of shape (scales, coefficients)."""
        return {name: own.coef_by_scale[:-1] for name, own in self._responses.items()}

    @property
    def coef_by_noise(self) -> dict[Any, Array]:
        """The same, of shape (noise, coefficients)."""
        return {name: own.coef_by_noise[:-1] for name, own in self._responses.items()}

    @property
    def best(self) -> Any:
        """The winner as fitted."""
        return self.comparison.best

    @cached_property
    def _scores(self) -> Array:
        values = np.array([own.log_evidence for own in self._responses.values()])
        return np.asarray(values + self.comparison.log_prior[:, None, None])

    @property
    def winners(self) -> list[list[Any]]:
        """The most probable model at each scale and noise level, or None where digits ran out."""
        return [[self._winner(i, j) for j in range(len(self.noise))] for i in range(len(self.scales))]

    def _winner(self, i: int, j: int) -> Any:
        scores = self._scores[:, i, j]
        return None if np.isnan(scores).any() else list(self._responses)[scores.argmax()]

    @cached_property
    def _plausible(self) -> Array:
        """What was assumed may be anything. What the winner learned moves only as far as the rows allow."""
        state, own = self.comparison.fits[self.best].state, self._responses[self.best].log_evidence
        plausible = np.ones(own.shape, bool)
        if all(own.prior for own in state.for_evidence.coordinates.hyperparameters):
            plausible &= own[:, -1:] > own[-1, -1] - _RULED_OUT
        if state.setup.noise_sd is None:
            plausible &= own > own[:, -1:] - _RULED_OUT
        return plausible

    @cached_property
    def _upsets(self) -> Array:
        own = self._scores[list(self._responses).index(self.best)]
        return np.asarray(self._plausible & (self._scores.max(axis=0) > own + 1e-6))

    @property
    def winner_changes(self) -> bool:
        """Whether another model wins anywhere, leaving aside learned values that the rows rule out."""
        return bool(self._upsets.any())

    def _nearest_upsets(self) -> list[tuple[int, int]]:
        """The least change that does it in each direction alone or, failing that, in both together."""
        ups, across = (np.log(np.append(axis, 1)) for axis in (self.scales, self.noise))
        nearest: dict[tuple[float, float], tuple[int, int]] = {}
        distances = np.add.outer(abs(ups), abs(across))
        for i, j in sorted(np.argwhere(self._upsets).tolist(), key=lambda at: distances[*at]):
            nearest.setdefault((np.sign(ups[i]), np.sign(across[j])), (i, j))
        alone = [nearest[way] for way in ((-1, 0), (1, 0), (0, -1), (0, 1)) if way in nearest]
        return alone or list(nearest.values())[:1]

    def _place(self, i: int, j: int) -> str:
        moves = {"prior sds": np.append(self.scales, 1)[i], "the noise sd": np.append(self.noise, 1)[j]}
        return " and ".join(f"{what} × {by:g}" for what, by in moves.items() if by != 1)

    @property
    def text(self) -> str:
        """The conclusion, in a sentence or two."""
        if len(self._responses) == 1:
            values = self._responses[self.best].log_evidence[:, -1]
            low, high = np.nanmin(values), np.nanmax(values)
            text = f"The log evidence runs from {low:.2f} to {high:.2f} over these priors."
        elif self.winner_changes:
            upsets = "; ".join(
                f"'{self._winner(*at)}' with {self._place(*at)}" for at in self._nearest_upsets()
            )
            text = f"The winner changes, so it depends on the prior: '{self.best}' as fitted, but {upsets}."
        else:
            where = "" if self._plausible.all() else " that the rows allow"
            text = f"'{self.best}' wins at every prior scale and noise level tried{where}."
        if chosen := self.comparison.fits[self.best].state.chosen:
            text += f" The {' and '.join(chosen)} stayed as chosen; to vary that, give a fit for each value."
        return printable(text)

    def paragraphs(self) -> list[Paragraph]:
        own, scale = self._responses[self.best], self.comparison.fits[self.best].coef.scale
        places = [(i, -1, own.coef_by_scale[i]) for i in range(len(self.scales))]
        places += [(-1, j, own.coef_by_noise[j]) for j in np.flatnonzero(self.noise != 1).tolist()]
        rows = []
        for i, j, coef in places:
            move = (abs(coef - own.coef_by_scale[-1]) / np.where(scale > 0, scale, np.inf)).max()
            rows.append(
                [
                    (self._place(i, j) or "as fitted") + ("" if self._plausible[i, j] else " (ruled out)"),
                    *(f"{response.log_evidence[i, j]:.2f}" for response in self._responses.values()),
                    f"{move:.2f} sd",
                    str(self._winner(i, j)),
                ]
            )
        header = ["log evidence with", *map(str, self._responses), "coefficients move", "winner"]
        shown = slice(None if len(self._responses) > 1 else -1)
        return [TextTable(header[shown], [row[shown] for row in rows]), self.text]


def sensitivity(
    fits: Any, data: Any = None, y: Any = None, *, scales: Any = _SCALES, noise: Any = _NOISE
) -> Sensitivity:
    """Multiply every proper prior's sd by each of `scales`, and σ by each of `noise`.

    Args:
        fits: A fit, a dict or list of fits, or a Comparison.
        data, y: Rows, which are not needed. Models and formulas are fitted to them, and fits checked against
            them.
        scales: Multipliers of the priors that the evidence uses.
        noise: Multipliers of σ.

    >>> bl.sensitivity([bl.fit("y ~ x", data), bl.fit("y ~ x + z", data)]).winner_changes
    """
    scales, noise = _multipliers("scales", scales), _multipliers("noise", noise)
    prior, fits = (fits.prior, fits.fits) if isinstance(fits, Comparison) else (None, fits)
    if isinstance(fits, Mapping):
        fitted: Any = {name: _fitted(one, data, y) for name, one in fits.items()}
    else:
        several = isinstance(fits, Iterable) and not isinstance(fits, str)
        fitted = [_fitted(one, data, y) for one in (fits if several else [fits])]
    comparison = compare(fitted, prior)
    every_scale, i = np.unique(np.append(scales, 1), return_inverse=True)
    every_noise, j = np.unique(np.append(noise, 1), return_inverse=True)
    responses = {}
    for name, one in comparison.fits.items():
        values, by_scale, by_noise = respond(one.state, every_scale, every_noise)
        responses[name] = Response(values[np.ix_(i, j)], by_scale[i], by_noise[j])
    return Sensitivity(comparison, scales, noise, responses)


def _multipliers(name: str, given: Any) -> Array:
    values = np.atleast_1d(finite_array(name, given, (0, 1)))
    if not 1e-12 <= values.min() <= values.max() <= 1e12:
        raise InputError(
            f"{name} must hold multipliers from 1e-12 to 1e12, such as [0.1, 1, 10], not {given!r}."
        )
    return values


def _fitted(one: Any, data: Any, y: Any) -> Any:
    if data is None:
        if y is not None or isinstance(one, Model | str):
            raise InputError("Give fits alone, or models or formulas together with their rows.")
        return one
    if isinstance(one, str):
        if y is not None:
            raise InputError("A formula names its own target, so leave y out.")
        return fit(one, data)
    if isinstance(one, Model):
        return one.fit(data, y)
    if isinstance(one, Posterior):
        setup = one.state.setup
        blocks = training_rows(setup, data, y).blocks(2**16)
        census = reduce(Census.merge, (Census.of(setup, block) for block in blocks), Census())
        if census.digest != one.state.tally.census.digest:
            raise InputError(
                "These are not the rows that were fitted. Leave them out: a fit needs none here."
            )
    return one
