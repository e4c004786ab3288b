"""The textbook formulas, written as they are defined, and the design matrices that they take."""

from types import SimpleNamespace

import mpmath
import numpy as np
from scipy import interpolate, stats


def gaussian(phi, y, mean, cov, noise_sd, weights=None):
    """The posterior and the evidence, through the N × N covariance of y."""
    noise = np.diag(noise_sd**2 / (np.ones(len(y)) if weights is None else weights))
    mean = np.broadcast_to(mean, phi.shape[1])
    marginal = noise + phi @ cov @ phi.T
    gain = np.linalg.solve(marginal, phi @ cov).T
    return SimpleNamespace(
        mean=mean + gain @ (y - phi @ mean),
        cov=cov - gain @ phi @ cov,
        log_evidence=stats.multivariate_normal(phi @ mean, marginal).logpdf(y),
        edf=np.trace(phi @ gain),
    )


@mpmath.workdps(80)
def polynomial_evidence(x, y, order, prior_variance, noise_variance):
    """The log evidence for 1, x, …, x^order. Raw powers leave too few digits in double precision."""
    phi, y = mpmath.matrix([[mpmath.mpf(v) ** k for k in range(order + 1)] for v in x]), mpmath.matrix(y)
    marginal = noise_variance * mpmath.eye(len(x)) + phi * phi.T * prior_variance
    misfit = mpmath.fdot(y, mpmath.lu_solve(marginal, y))
    return float(-(misfit + mpmath.log(mpmath.det(2 * mpmath.pi * marginal))) / 2)


def bumps(x, centres, bandwidth):
    return np.exp(-(((x[:, None] - centres) / bandwidth) ** 2))


def splines(x, k, low, high):
    knots = low + (high - low) / (k - 3) * np.arange(-3, k + 1)
    return interpolate.BSpline.design_matrix(x, knots, 3, extrapolate=True).toarray()


def indicators(labels, levels):
    return (np.asarray(labels)[:, None] == np.asarray(levels)).astype(float)


def products(a, b):
    return (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)
