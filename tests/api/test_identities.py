"""One suite of identities, over every basis and every solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.interpolate import CubicSpline

import bayeslin as bl
from bayeslin.bases.cardinal import CardinalSpline
from tests import naive

NOISE, MEAN, SD = 0.3, 0.2, 1.7
CENTRES = np.random.default_rng(5).uniform(0, 2, (9, 2))


def level(x, column=2):
    return naive.indicators(x[:, column], range(4))


def waves(x):
    return np.column_stack([f(2 * np.pi * j * x / 1.5) for j in (1, 2) for f in (np.sin, np.cos)])


def bumps(n, bandwidth):
    basis = bl.RBF(n, span=(0, 2), bandwidth=bandwidth, on=0)
    return basis, lambda x: naive.bumps(x[:, 0], np.linspace(0, 2, n), bandwidth)


BASES = {
    "linear": (bl.Linear(), lambda x: x),
    "sparse linear": (bl.Linear(), lambda x: x),
    "polynomial": (bl.Polynomial(3, on=0), lambda x: np.vander(x[:, 0], 4, increasing=True)),
    "spline": (bl.Spline(8, span=(0, 2), on=0), lambda x: naive.splines(x[:, 0], 8, 0, 2)),
    "knots": (bl.Spline(knots=np.arange(-3, 9) * 0.4, on=0), lambda x: naive.splines(x[:, 0], 8, 0, 2)),
    "fourier": (bl.Fourier(1.5, 2, on=0), lambda x: waves(x[:, 0])),
    "categorical": (bl.Categorical(range(4), on=2), level),
    "pooled": (bl.Categorical(range(4), on=2, pooled=True), level),
    "crossed": (
        bl.Categorical(range(4), on=2, pooled=True)
        + bl.Linear(on=0)
        + bl.Categorical(range(4), on=3, pooled=True),
        lambda x: np.hstack([level(x), x[:, :1], level(x, 3)]),
    ),
    "nested": (
        bl.Categorical(range(4), on=2, pooled=True) * (bl.Intercept() + bl.Linear(on=0)),
        lambda x: np.hstack([level(x), x[:, :1] * level(x)]),
    ),
    "pooled curves": (
        bl.Polynomial(2, on=0) * bl.Categorical(range(4), on=2, pooled=True),
        lambda x: naive.products(np.vander(x[:, 0], 3, increasing=True), level(x)),
    ),
    "local curves": (
        bumps(40, 0.1)[0] * bl.Polynomial(1, on=1, constant=False),
        lambda x: bumps(40, 0.1)[1](x) * x[:, 1:2],
    ),
    "two rbfs": (
        bumps(90, 0.03)[0] + bumps(110, 0.04)[0],
        lambda x: np.hstack([bumps(90, 0.03)[1](x), bumps(110, 0.04)[1](x)]),
    ),
    "narrow rbf": bumps(120, 0.02),
    "wide rbf": bumps(12, 0.5),
    "cardinal": (
        CardinalSpline(5, (-1, 3), on=0),
        lambda x: CubicSpline(np.linspace(-1, 3, 5), np.eye(5), bc_type="natural")(x[:, 0]),
    ),
    "compacted rbf": bumps(601, 0.06),
    "low-rank rbf": bumps(601, 1.0),
    "rbf in a plane": (
        bl.RBF(centres=CENTRES, bandwidth=0.7, on=(0, 1)),
        lambda x: np.exp(-((x[:, None, :2] - CENTRES) ** 2).sum(axis=2) / 0.49),
    ),
    "custom": (bl.Custom(np.tanh), np.tanh),
    "product": (
        bl.Polynomial(2, on=0) * bl.Categorical(range(4), on=2),
        lambda x: naive.products(np.vander(x[:, 0], 3, increasing=True), level(x)),
    ),
    "slopes": (bl.Linear(on=1) * bl.Categorical(range(4), on=2, pooled=True), lambda x: x[:, 1:2] * level(x)),
    "sum": (
        bumps(120, 0.06)[0] + bl.Spline(6, span=(0, 2), on=1),
        lambda x: np.hstack([bumps(120, 0.06)[1](x), naive.splines(x[:, 1], 6, 0, 2)]),
    ),
}


def rows(n, seed):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.uniform(0, 2, (n, 2)), rng.integers(0, 4, (n, 2))])
    y = 1 + np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2] / 3 + NOISE * rng.normal(size=n)
    return x, y, rng.uniform(0.5, 2, n)


X, Y, W = rows(50, 0)
NEW, NEW_Y, NEW_W = rows(7, 1)


@pytest.fixture(params=["dense", "function", "sparse"])
def solver(request):
    return request.param


@pytest.fixture(params=BASES)
def case(request):
    """A basis, its design matrix by definition, and the form in which it takes x."""
    return *BASES[request.param], sparse.csr_array if request.param == "sparse linear" else np.asarray


def close(actual, expected, tolerance=1e-8):
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def stated(basis, prior=None, noise_sd=NOISE, **options):
    """Naming the terms covers the pooled ones too."""
    names = bl.Model(basis).basis.names
    covered = names[1:] if len(names) > 1 and names[0] == "Intercept" else names
    return bl.Model(basis, {covered: prior or bl.Normal(MEAN, sd=SD)}, noise_sd, **options)


def test_a_stated_prior_gives_the_textbook_posterior(case, solver):
    basis, design, form = case
    model = stated(basis, solver=solver)
    fit, phi, new = model.fit(form(X), Y, weights=W), design(X), design(NEW)
    want = naive.gaussian(phi, Y, MEAN, SD**2 * np.eye(phi.shape[1]), NOISE, W)
    assert fit.solver == solver
    assert len(fit.coef.names) == phi.shape[1]
    close(fit.log_evidence, want.log_evidence)
    close(fit.edf, want.edf)
    close(fit.coef.mean, want.mean)
    close(fit.coef.cov, want.cov)
    close(fit.coef.sd, np.sqrt(want.cov.diagonal()))
    joint = new @ want.cov @ new.T
    close(fit.predict(form(NEW)).mean, new @ want.mean)
    close(fit.predict_mean(form(NEW)), new @ want.mean)
    close(fit.predict(form(NEW), noise=False).sd, np.sqrt(joint.diagonal()))
    close(fit.predict(form(NEW)).sd, np.sqrt(joint.diagonal() + NOISE**2))
    density = stats.multivariate_normal(new @ want.mean, joint + np.diag(NOISE**2 / NEW_W)).logpdf(NEW_Y)
    close(fit.log_density(form(NEW), NEW_Y, weights=NEW_W), density)


def test_the_prior_predictive(case, solver):
    basis, design, form = case
    model, new = stated(basis, solver=solver), design(NEW)
    prediction = model.predict(form(NEW))
    close(prediction.mean, MEAN * new.sum(axis=1))
    close(prediction.sd, np.sqrt(SD**2 * (new**2).sum(axis=1) + NOISE**2))
    close(model.log_density(form(NEW), NEW_Y), model.fit(form(NEW), NEW_Y).log_evidence)


def test_the_density_of_many_rows_is_a_ratio_of_evidences(case, solver):
    basis, _, form = case
    more, more_y, _ = rows(350, 2)
    prior = bl.NormalInverseGamma(MEAN, 2.5, shape=3, scale=0.4)
    fit = stated(bl.Intercept() + basis, prior, None, solver=solver).fit(form(X), Y)
    close(fit.log_density(form(more), more_y), fit.update(form(more), more_y).log_evidence - fit.log_evidence)


def test_draws_have_the_posterior_moments(case, solver):
    basis, _, form = case
    fit = stated(bl.Intercept() + basis, solver=solver).fit(form(X), Y)
    functions = fit.sample_functions(2000, rng=0)
    close(functions(form(NEW[2:4])), functions(form(NEW))[:, 2:4])
    for draws, want in [
        (functions(form(NEW)), fit.predict(form(NEW), noise=False)),
        (fit.predict(form(NEW)).sample(2000, rng=1), fit.predict(form(NEW))),
        (fit.coef.sample(2000, rng=2), fit.coef),
    ]:
        assert abs((draws.mean(axis=0) - want.mean) / want.sd).max() < 5 / 2000**0.5
        assert abs(draws.std(axis=0) / want.sd - 1).max() < 5 / 4000**0.5


def assert_equal_fits(a, b, x, tolerance, evidence_shift=0.0, unit=1.0):
    close(a.log_evidence, b.log_evidence + evidence_shift, tolerance)
    close(a.edf, b.edf, tolerance)
    close(a.predict(x).mean, b.predict(x).mean / unit, tolerance)
    close(a.predict(x).sd, b.predict(x).sd / unit, tolerance)


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"prior": bl.Normal(MEAN, sd=SD), "noise_sd": NOISE}, 1e-9),
        ({"prior": bl.Normal(sd=SD), "noise_sd": None}, 1e-6),
        ({"prior": bl.Shrink()}, 1e-6),
        ({}, 1e-6),
    ],
    ids=["fixed", "noise learned", "shrunk", "defaults"],
)
def test_solvers_updates_and_merges_equal_one_dense_fit(case, solver, options, tolerance):
    basis, _, form = case
    make = stated if "noise_sd" in options else bl.Model
    whole = make(bl.Intercept() + basis, solver="dense", **options).fit(form(X), Y, weights=W)
    model = make(bl.Intercept() + basis, solver=solver, **options)
    parts = [(form(X[part]), Y[part], W[part]) for part in (slice(30, 50), slice(0, 4), slice(4, 30))]
    shards = [model.fit(x, y, weights=w) for x, y, w in parts]
    updated = shards[0]
    for x, y, w in parts[1:]:
        updated = updated.update(x, y, weights=w)
    for fit in (model.fit(form(X), Y, weights=W), updated, bl.merge(shards)):
        assert_equal_fits(fit, whole, form(NEW), tolerance)
        close(fit.coef.mean, whole.coef.mean, 10 * tolerance)
        close(fit.coef.sd, whole.coef.sd, 10 * tolerance)


def test_default_coefficients_reproduce_the_predictions(case, solver):
    basis, design, form = case
    for intercept in (True, False):
        fit = bl.Model(bl.Intercept() + basis if intercept else basis, solver=solver).fit(form(X), Y)
        new = np.column_stack([np.ones((len(NEW), int(intercept))), design(NEW)])
        prediction = fit.predict(form(NEW), noise=False)
        close(prediction.mean, new @ fit.coef.mean)
        close(prediction.sd**2, ((new @ fit.coef.cov) * new).sum(axis=1))


def test_defaults_ignore_the_units_of_y_and_of_the_weights(case, solver):
    basis, _, form = case
    model = bl.Model(bl.Intercept() + basis, solver=solver)
    plain, scaled = model.fit(form(X), Y, weights=W), model.fit(form(X), Y * 1e5, weights=W / 300)
    assert_equal_fits(plain, scaled, form(NEW), 1e-6, (len(Y) - 1) * np.log(1e5), unit=1e5)


def test_counts_equal_copies(case, solver):
    basis, _, form = case
    counts = np.arange(len(Y)) % 3
    # Exact copies would tell a flexible basis that there is no noise.
    model = bl.Model(bl.Intercept() + basis, noise_sd=NOISE, solver=solver)
    copies = model.fit(form(X.repeat(counts, axis=0)), Y.repeat(counts))
    assert_equal_fits(model.fit(form(X), Y, counts=counts), copies, form(NEW), 1e-6)
