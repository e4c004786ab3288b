"""bayeslin as a scikit-learn estimator."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from bayeslin.api.fit import fit
from bayeslin.api.gaps import Missing
from bayeslin.api.model import Model, Posterior
from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis
from bayeslin.bases.intercept import Intercept
from bayeslin.bases.linear import Linear
from bayeslin.bases.sum import Sum
from bayeslin.data.expression import Expression, quote, tokenize
from bayeslin.errors import InputError
from bayeslin.fitting.setup import Hyper, PriorChoice, Solver
from bayeslin.posterior.distribution import Distribution
from bayeslin.priors.stated import Shrink
from bayeslin.selection.automatic.auto import auto


class BayesianRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Exact Bayesian linear regression, with the prior's scales and the noise learned from the evidence.

    Parameters
    ----------
    basis : Basis, default=None
        The functions of X to regress on. None means `Linear()`.
    formula : str, default=None
        Terms such as "s(age) + region", in place of a basis. They name a frame's columns, which may
        hold text and dates, or an array's as x0, x1, …. Starting with "log(y) ~" models the logarithm.
        "auto" leaves the terms, the scale and the noise to `bl.auto`, unless X has a column of that name.
    prior : Prior or dict, default=None
        As in `Model`, but None means `Shrink()`, which suits prediction. For `Model`'s default, pass {}.
    noise_sd : float, default=None
        The noise's standard deviation. None learns it.
    noise : noise model, str or list, default=None
        Such as "t" or bl.Varying(bl.Linear()). With a formula, any text that `bl.fit` takes.
    missing : {"drop", "keep"}, default=None
        What a formula does with rows that lack a predictor, as in `bl.fit`. None keeps them only for "auto".
    hyper : {"auto", "laplace", "maximise", "integrate"}, default="auto"
        How what is left out is learned, as in `Model`.
    fit_intercept : bool, default=True
        Whether to add `Intercept()`, whose prior is flat unless `prior` names it.
    solver : {"auto", "dense", "function", "sparse"}, default="auto"

    Attributes
    ----------
    posterior_ : Posterior, or a list of one for each target if y has two dimensions
    coef_ : array of shape (n_columns,) or (n_targets, n_columns)
        The posterior mean of the coefficients, without the intercept.
    intercept_, noise_sd_, log_evidence_ : float, or array of shape (n_targets,)
    n_features_in_ : int
    feature_names_in_ : array of shape (n_features_in_,), if X's columns have names
    """

    def __init__(
        self,
        basis: Basis | None = None,
        *,
        formula: str | None = None,
        prior: PriorChoice = None,
        noise_sd: float | None = None,
        hyper: Hyper = "auto",
        fit_intercept: bool = True,
        solver: Solver = "auto",
        noise: Any = None,
        missing: Missing | None = None,
    ) -> None:
        self.basis = basis
        self.formula = formula
        self.prior = prior
        self.noise_sd = noise_sd
        self.hyper = hyper
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.noise = noise
        self.missing = missing

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self._reads_table
        tags.input_tags.allow_nan = self._reads_table
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")

    @property
    def _reads_table(self) -> bool:
        named = isinstance(self.basis, Basis) and any(isinstance(on, str) for on, _ in self.basis.inputs)
        return named or self.formula is not None

    def _rows(self, X: Any, reset: bool) -> Any:
        """X as the model takes it. The model checks each value as it reads it, so no pass is made here."""
        if not self._reads_table:
            levels = isinstance(self.basis, Basis) and any(wanted.levels for wanted in self.basis.inputs)
            dtype = None if levels else "numeric"
            return validate_data(
                self, X, reset=reset, accept_sparse="csr", dtype=dtype, ensure_all_finite=False
            )
        own = getattr(X, "column_names", getattr(X, "columns", None))
        if own is None:
            X = check_array(X, dtype=None, ensure_all_finite=False)
        validate_data(self, X, reset=reset, skip_check_array=True)
        columns = X.T if own is None else [X[name] for name in own]
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        return dict(zip(names, columns, strict=True))

    def _targets(self, y: Any) -> Array:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return np.asarray(check_array(y, dtype=float, ensure_2d=False, input_name="y", estimator=self))

    def _first_fits(self, rows: Any, columns: Array, counts: Any, noise_sd: float | None) -> list[Posterior]:
        options: dict[str, Any] = {"hyper": self.hyper, "solver": self.solver, "noise": self.noise}
        prior = Shrink() if self.prior is None else self.prior
        if self.formula is not None:
            if self.basis is not None:
                raise InputError("Give a basis or a formula, not both.")
            if self.formula == "auto" and "auto" not in rows:
                return self._automatic_fits(rows, columns, counts)
            formula, target = _whole_formula(self.formula, rows, self.fit_intercept)
            options |= {
                "prior": prior,
                "noise_sd": noise_sd,
                "counts": counts,
                "missing": self.missing or "drop",
            }
            return [fit(formula, {**rows, target: y}, **options) for y in columns]
        if self.missing is not None:
            raise InputError(
                "missing= is for formulas. For a basis, fill the gaps first, with SimpleImputer."
            )
        basis = Linear() if self.basis is None else self.basis
        if isinstance(basis, str):
            raise InputError(
                f"A formula goes in formula={basis!r}. basis= takes a basis, such as bl.Linear()."
            )
        if self.fit_intercept and isinstance(basis, Basis) and all(t.inputs for t in Sum.of(basis).terms):
            basis = Sum.of(Intercept(), basis)
        return Model(basis, prior, noise_sd, **options).fit_each(rows, columns.T, counts=counts)

    def _automatic_fits(self, rows: dict[str, Any], columns: Array, counts: Any) -> list[Posterior]:
        defaults = type(self)(formula="auto", missing=self.missing).get_params()
        for name in (name for name, value in self.get_params().items() if value != defaults.get(name)):
            raise InputError(
                f"formula='auto' chooses the whole model, so it cannot take {name}. Write a formula."
            )
        target, missing = _whole_formula("1", rows, True)[1], self.missing or "keep"
        return [
            auto({**rows, target: y}, target, missing=missing, counts=counts, quiet=True) for y in columns
        ]

    def _keep(self, fits: list[Posterior], several: bool, provisional: bool = False) -> Self:
        def gathered(values: list[Any]) -> Any:
            return np.array(values) if several else values[0]

        basis = fits[0].state.setup.basis
        constant = [
            at.start for term, at in zip(basis.terms, basis.public_columns, strict=True) if not term.inputs
        ]
        self.coef_ = _stacked([np.delete(each.coef.mean, constant) for each in fits], several)
        self.intercept_ = gathered([float(each.coef.mean[constant].sum()) for each in fits])
        self.noise_sd_ = gathered([math.inf if provisional else each.noise_sd for each in fits])
        self.log_evidence_ = gathered([math.nan if provisional else each.log_evidence for each in fits])
        self.posterior_, self._provisional = fits if several else fits[0], provisional
        return self

    @property
    def _fits(self) -> list[Posterior]:
        return self.posterior_ if isinstance(self.posterior_, list) else [self.posterior_]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each target. A row stands for `sample_weight` copies of itself."""
        return self._learn(X, y, sample_weight, partial=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is one fit to all of them, on the basis that the first batch placed."""
        return self._learn(X, y, sample_weight, partial=True)

    def _learn(self, X: Any, y: Any, counts: Any, partial: bool) -> Self:
        if not partial and hasattr(self, "posterior_"):
            del self.posterior_
        earlier = self._fits if hasattr(self, "posterior_") else None
        rows, targets = self._rows(X, reset=earlier is None), self._targets(y)
        columns, several = targets.reshape(len(targets), -1).T, targets.ndim == 2
        if earlier is not None and len(earlier) != len(columns):
            raise InputError(f"y has {len(columns)} targets, but the earlier rows had {len(earlier)}.")

        def fitted(noise_sd: float | None) -> list[Posterior]:
            if earlier is None:
                return self._first_fits(rows, columns, counts, noise_sd)
            starts = [_with_noise(each, noise_sd) if self._provisional else each for each in earlier]
            return [
                each.update(rows, column, counts=counts) for each, column in zip(starts, columns, strict=True)
            ]

        try:
            return self._keep(fitted(self.noise_sd), several)
        except InputError as error:
            if self.noise_sd is not None or "The noise cannot be learned" not in str(error):
                raise
            if not partial:
                raise InputError(
                    f"{error} Here n_samples = {len(targets)}, and sample_weight counts rows, so weights "
                    "that sum to 1 stand for one sample."
                ) from None
        # The rows' statistics do not depend on the noise, so any level holds them until there are enough.
        return self._keep(fitted(1.0), several, provisional=True)

    def _each(self, X: Any, read: Callable[[Posterior, Any], list[Array]]) -> list[Array]:
        """`read`'s arrays for every target, side by side."""
        check_is_fitted(self)
        rows = self._rows(X, reset=False)
        found = [read(each, rows) for each in self._fits]
        if not self._reads_table and (missing := np.isnan(found[0][0])).any():
            raise InputError(
                f"X has NaN in row {int(missing.argmax())}. Fill it in, with SimpleImputer for example."
            )
        several = isinstance(self.posterior_, list)
        return [np.column_stack(parts) if several else parts[0] for parts in zip(*found, strict=True)]

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean of a new observation at each row and, with `return_std`, its standard deviation."""
        if not return_std:
            return self._each(X, lambda each, rows: [each.predict_mean(rows)])[0]
        mean, sd = self._each(X, lambda each, rows: _mean_and_sd(each.predict(rows)))
        return mean, sd + math.inf if self._provisional else sd

    def predict_interval(self, X: Any, level: float = 0.95, *, noise: bool = True) -> tuple[Array, Array]:
        """The ends of the central interval for a new observation, or with noise=False for the function."""
        low, high = self._each(X, lambda each, rows: [*each.predict(rows, noise=noise).interval(level)])
        return (low - math.inf, high + math.inf) if self._provisional else (low, high)


def _mean_and_sd(prediction: Distribution) -> list[Array]:
    return [prediction.mean, prediction.sd]


def _stacked(vectors: list[Array], several: bool) -> Any:
    """As rows; or as a list, if the evidence chose bases of different sizes for the targets."""
    if not several:
        return vectors[0]
    return np.array(vectors) if len({len(vector) for vector in vectors}) == 1 else vectors


def _with_noise(posterior: Posterior, noise_sd: float | None) -> Posterior:
    """Only for `update`, which infers everything again."""
    return Posterior(replace(posterior.state, setup=replace(posterior.state.setup, noise_sd=noise_sd)))


def _whole_formula(text: Any, columns: dict[str, Any], intercept: bool) -> tuple[str, str]:
    """The formula with a left side, and the name that it gives to y."""
    if not isinstance(text, str):
        raise InputError(f"formula must be text such as 's(x) + g', not {text!r}.")
    tilde = next((t.start for t in tokenize(text) if (t.kind, t.value) == ("symbol", "~")), -1)
    left, right = text[: max(tilde, 0)].strip(), text[tilde + 1 :].strip()
    if left:
        expression = Expression.parse(left)
        target = (expression.log_of or expression).name
        if target is None:
            raise InputError(
                f"The left side may be a name or its log, not {left!r}. Use TransformedTargetRegressor."
            )
    else:
        target = "y"
        while target in columns:
            target += "_"
    return f"{left or quote(target)} ~ {right}{'' if intercept else ' + 0'}", target
