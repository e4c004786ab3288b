"""Every plot. Each takes `ax=`, returns Matplotlib's Axes or Figure, and leaves showing and saving to you."""

from bayeslin.display.curves import plot, plot_draws
from bayeslin.display.diagnostics import plot_calibration, plot_checks, plot_correlation, plot_residuals
from bayeslin.display.effects import plot_effect, plot_effects
from bayeslin.display.evidence import plot_evidence
from bayeslin.display.weights import plot_coefficients, plot_learning, plot_weights

__all__ = [
    "plot",
    "plot_calibration",
    "plot_checks",
    "plot_coefficients",
    "plot_correlation",
    "plot_draws",
    "plot_effect",
    "plot_effects",
    "plot_evidence",
    "plot_learning",
    "plot_residuals",
    "plot_weights",
]
