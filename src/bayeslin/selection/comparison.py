"""Bayes factors, model probabilities and averaged predictions for several fits of the same rows."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.api.model import Posterior
from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.checking import finite_array
from bayeslin.errors import InputError
from bayeslin.posterior.distribution import Distribution
from bayeslin.posterior.mixture import Mixture
from bayeslin.selection.comparable import require_comparable
from bayeslin.text import Paragraph, Printed, TextTable


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printed):
    """Every dict is by name, in the order in which the fits were given."""

    fits: dict[Any, Posterior]
    # The models' prior probabilities, which sum to 1.
    prior: dict[Any, float]

    @cached_property
    def log_evidences(self) -> dict[Any, float]:
        return {name: fit.log_evidence for name, fit in self.fits.items()}

    @cached_property
    def log_bayes_factors(self) -> dict[Any, float]:
        """Against the model with the highest evidence, so that none is above 0."""
        top = max(self.log_evidences.values())
        return {name: value - top for name, value in self.log_evidences.items()}

    @property
    def bayes_factors(self) -> dict[Any, float]:
        """Against the model with the highest evidence, so that none is above 1."""
        return {name: math.exp(value) for name, value in self.log_bayes_factors.items()}

    @cached_property
    def probabilities(self) -> dict[Any, float]:
        """The posterior probability of each model."""
        scores = np.array(list(self.log_bayes_factors.values())) + self.log_prior
        weights = np.exp(scores - scores.max())
        return dict(zip(self.fits, (weights / weights.sum()).tolist(), strict=True))

    @property
    def log_prior(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(list(self.prior.values())))

    @property
    def best(self) -> Any:
        """The name of the most probable model."""
        return max(self.fits, key=self.probabilities.__getitem__)

    def predict(self, x: Any, *, noise: bool = True, weights: Any = None) -> Distribution:
        """The mixture of the models' predictions, each weighted by its probability."""
        shares = {name: share for name, share in self.probabilities.items() if share > 0}
        parts = [self.fits[name].predict(x, noise=noise, weights=weights) for name in shares]
        return Mixture.of(parts, np.array(list(shares.values())))

    def paragraphs(self) -> list[Paragraph]:
        columns = {
            "log evidence": (self.log_evidences, ".3f"),
            "log Bayes factor": (self.log_bayes_factors, ".3f"),
            "prior": (self.prior, ".3g"),
            "probability": (self.probabilities, ".4g"),
        }
        ranked = sorted(self.fits, key=lambda name: (-self.probabilities[name], -self.log_evidences[name]))
        rows = [[str(name), *(format(by[name], spec) for by, spec in columns.values())] for name in ranked]
        return [TextTable(["model", *columns], rows)]


def compare(fits: Mapping[Any, Posterior] | Iterable[Posterior], prior: Any = None) -> Comparison:
    """Weigh fits of the same rows by their evidence.

    Fits of different rows, and fits whose improper priors do not cancel, are refused.

    Args:
        fits: A dict by name, or a list, whose fits are named for their formula or basis.
        prior: Each model's prior probability, by name or in order, to any scale. By default all are equal.

    >>> bl.compare([bl.fit("y ~ x", data), bl.fit("y ~ s(x)", data)]).probabilities
    """
    named = named_fits(fits)
    require_comparable(named)
    return Comparison(named, dict(zip(named, _prior_probabilities(prior, list(named)), strict=True)))


def named_fits(fits: Any) -> dict[Any, Posterior]:
    if isinstance(fits, str) or not isinstance(fits, Iterable):
        raise InputError(f"Give a dict of fits by name, or a list of fits, not a {type(fits).__name__}.")
    given = dict(fits) if isinstance(fits, Mapping) else dict(enumerate(fits))
    if not given:
        raise InputError("There are no fits to compare. Give a dict of them by name, or a list.")
    for name, fit in given.items():
        if not isinstance(fit, Posterior):
            raise InputError(
                f"Entry {name!r} is a {type(fit).__name__}, not a fit. Give what bl.fit or model.fit returns."
            )
    if isinstance(fits, Mapping):
        return given
    titles = [fit.formula or " + ".join(fit.state.setup.basis.names) for fit in given.values()]
    return {
        title if titles.count(title) == 1 else f"{title} [{i}]": given[i] for i, title in enumerate(titles)
    }


def _prior_probabilities(prior: Any, names: list[Any]) -> list[float]:
    if prior is None:
        return [1 / len(names)] * len(names)
    if isinstance(prior, Mapping):
        if set(prior) != set(names):
            raise InputError(f"prior needs a probability for each of {names}, but it names {list(prior)}.")
        prior = [prior[name] for name in names]
    values = finite_array("prior", prior, (1,))
    if len(values) != len(names) or (values < 0).any() or not values.any():
        raise InputError(
            f"prior needs {len(names)} probabilities, none negative and not all 0, not {values.tolist()}."
        )
    values /= values.max()
    return list((values / values.sum()).tolist())
