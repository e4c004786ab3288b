"""Exact Bayesian linear regression with basis functions."""

from importlib import import_module
from typing import TYPE_CHECKING

from bayeslin.errors import InputError as InputError

__version__ = "0.2.0"

if TYPE_CHECKING:
    from bayeslin.api.fit import fit as fit
    from bayeslin.api.frames import to_frame as to_frame
    from bayeslin.api.model import Model as Model
    from bayeslin.api.model import Posterior as Posterior
    from bayeslin.api.model import merge as merge
    from bayeslin.api.stream import Stream as Stream
    from bayeslin.bases.basis import Basis as Basis
    from bayeslin.bases.categorical import Categorical as Categorical
    from bayeslin.bases.custom import Custom as Custom
    from bayeslin.bases.fourier import Fourier as Fourier
    from bayeslin.bases.intercept import Intercept as Intercept
    from bayeslin.bases.linear import Linear as Linear
    from bayeslin.bases.matern import Matern as Matern
    from bayeslin.bases.polynomial import Polynomial as Polynomial
    from bayeslin.bases.rbf import RBF as RBF
    from bayeslin.bases.spline import Spline as Spline
    from bayeslin.bases.trend import DriftingFourier as DriftingFourier
    from bayeslin.bases.trend import Trend as Trend
    from bayeslin.checks.findings import check as check
    from bayeslin.checks.leave_one_out import loo as loo
    from bayeslin.checks.residuals import residuals as residuals
    from bayeslin.display.plots import plot as plot
    from bayeslin.display.plots import plot_calibration as plot_calibration
    from bayeslin.display.plots import plot_checks as plot_checks
    from bayeslin.display.plots import plot_coefficients as plot_coefficients
    from bayeslin.display.plots import plot_correlation as plot_correlation
    from bayeslin.display.plots import plot_draws as plot_draws
    from bayeslin.display.plots import plot_effect as plot_effect
    from bayeslin.display.plots import plot_effects as plot_effects
    from bayeslin.display.plots import plot_evidence as plot_evidence
    from bayeslin.display.plots import plot_learning as plot_learning
    from bayeslin.display.plots import plot_residuals as plot_residuals
    from bayeslin.display.plots import plot_weights as plot_weights
    from bayeslin.display.report import report as report
    from bayeslin.noise.ar1 import AR1 as AR1
    from bayeslin.noise.heavy_tails import HeavyTails as HeavyTails
    from bayeslin.noise.varying import Varying as Varying
    from bayeslin.posterior.distribution import Distribution as Distribution
    from bayeslin.priors.g_priors import HyperG as HyperG
    from bayeslin.priors.g_priors import ZellnerSiow as ZellnerSiow
    from bayeslin.priors.stated import ARD as ARD
    from bayeslin.priors.stated import Flat as Flat
    from bayeslin.priors.stated import GPrior as GPrior
    from bayeslin.priors.stated import Normal as Normal
    from bayeslin.priors.stated import NormalInverseGamma as NormalInverseGamma
    from bayeslin.priors.stated import Shrink as Shrink
    from bayeslin.questions.anova import anova as anova
    from bayeslin.questions.means import contrasts as contrasts
    from bayeslin.questions.means import means as means
    from bayeslin.readers.file import File as File
    from bayeslin.selection.automatic.auto import auto as auto
    from bayeslin.selection.comparison import compare as compare
    from bayeslin.selection.enumeration.subsets import subsets as subsets
    from bayeslin.selection.sensitivity import sensitivity as sensitivity
    from bayeslin.storage import load as load
    from bayeslin.storage import save as save

# Each name is imported when it is first used, so that the command line starts quickly.
_HOMES = {
    "AR1": "noise.ar1",
    "ARD": "priors.stated",
    "Basis": "bases.basis",
    "Categorical": "bases.categorical",
    "Custom": "bases.custom",
    "Distribution": "posterior.distribution",
    "DriftingFourier": "bases.trend",
    "File": "readers.file",
    "Flat": "priors.stated",
    "Fourier": "bases.fourier",
    "GPrior": "priors.stated",
    "HyperG": "priors.g_priors",
    "HeavyTails": "noise.heavy_tails",
    "Intercept": "bases.intercept",
    "Linear": "bases.linear",
    "Matern": "bases.matern",
    "Model": "api.model",
    "Normal": "priors.stated",
    "NormalInverseGamma": "priors.stated",
    "Polynomial": "bases.polynomial",
    "Posterior": "api.model",
    "RBF": "bases.rbf",
    "Shrink": "priors.stated",
    "Spline": "bases.spline",
    "Stream": "api.stream",
    "Trend": "bases.trend",
    "Varying": "noise.varying",
    "ZellnerSiow": "priors.g_priors",
    "anova": "questions.anova",
    "auto": "selection.automatic.auto",
    "check": "checks.findings",
    "compare": "selection.comparison",
    "contrasts": "questions.means",
    "fit": "api.fit",
    "load": "storage",
    "loo": "checks.leave_one_out",
    "means": "questions.means",
    "merge": "api.model",
    "plot": "display.plots",
    "plot_calibration": "display.plots",
    "plot_checks": "display.plots",
    "plot_coefficients": "display.plots",
    "plot_correlation": "display.plots",
    "plot_draws": "display.plots",
    "plot_effect": "display.plots",
    "plot_effects": "display.plots",
    "plot_evidence": "display.plots",
    "plot_learning": "display.plots",
    "plot_residuals": "display.plots",
    "plot_weights": "display.plots",
    "report": "display.report",
    "residuals": "checks.residuals",
    "save": "storage",
    "sensitivity": "selection.sensitivity",
    "subsets": "selection.enumeration.subsets",
    "to_frame": "api.frames",
}

__all__ = ["InputError"]
__all__ += _HOMES


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayeslin' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"bayeslin.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
