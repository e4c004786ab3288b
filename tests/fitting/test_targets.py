"""`fit_each` against `fit`, target by target."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayeslin as bl
from bayeslin.fitting import passes, targets
from bayeslin.sklearn import BayesianRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 110)) * RNG.uniform(0.5, 20, 110) + RNG.normal(0, 100, 110)
X[:, 0], X[:, 1] = RNG.uniform(size=900), RNG.integers(150, size=900)
Y = X[:, 2:] @ RNG.normal(0, [0.001, 0.02, 1], (108, 3)) + np.sin(6 * X[:, :1]) + RNG.normal(0, 0.7, (900, 3))
Y += [0, 1e6, -40] + RNG.normal(size=(150, 3))[X[:, 1].astype(int)]
LINE, GROUPS = bl.Intercept() + bl.Linear(), bl.Categorical(on=1, pooled=True)

# By name: a model, and whether its targets share a pass.
MODELS = {
    "flat": (bl.Model(LINE), True),
    "shrink": (bl.Model(LINE, bl.Shrink()), True),
    "integrated": (bl.Model(LINE, bl.Shrink(), hyper="integrate"), True),
    "known noise": (bl.Model(LINE, bl.Shrink(), 0.8), True),
    "stated": (bl.Model(LINE, bl.Normal(mean=0.01, sd=2.0)), True),
    "g-prior": (bl.Model(LINE, bl.ZellnerSiow()), True),
    "smooth": (bl.Model(bl.Intercept() + bl.Spline(on=0)), True),
    "two scales": (bl.Model(bl.Intercept() + bl.Spline(on=0) + GROUPS), True),
    "sparse": (bl.Model(bl.Intercept() + bl.Linear(on=2) + GROUPS, solver="sparse"), True),
    "QR": (bl.Model(bl.Intercept() + bl.Linear(on=2), bl.Normal(sd=3.0), 1.0), False),
    "order": (bl.Model(bl.Intercept() + bl.Polynomial(on=0)), False),
    "noise": (bl.Model(bl.Intercept() + bl.Linear(on=2), noise=bl.Varying(bl.Linear(on=0))), False),
}


def assert_same(found, expected, x):
    for read in (lambda fit: fit.coef, lambda fit: fit.predict(x), lambda fit: fit.predict(x, noise=False)):
        ours, theirs = read(found), read(expected)
        assert (abs(np.array(ours.interval()) - theirs.interval()) <= 1e-5 * theirs.sd).all()
        assert_allclose(ours.sd, theirs.sd, rtol=1e-5)
    assert found.hyperparameters == pytest.approx(expected.hyperparameters, rel=1e-5)
    assert (found.log_evidence, found.edf) == pytest.approx((expected.log_evidence, expected.edf), abs=1e-4)
    assert (found.n_rows, found.n_dropped, found.solver) == (
        expected.n_rows,
        expected.n_dropped,
        expected.solver,
    )
    assert found.state.tally.census.has_same_targets(expected.state.tally.census)


@pytest.fixture
def single_passes(monkeypatch):
    """Grows with each pass that `fit` makes."""
    made = []
    monkeypatch.setattr(
        passes, "tally_of", lambda *given, **more: made.append(1) or targets.tally_of(*given, **more)
    )
    return made


@pytest.mark.parametrize("name", MODELS)
def test_each_fit_is_that_of_its_target_alone(name, single_passes):
    model, shares = MODELS[name]
    fits = model.fit_each(X, Y)
    assert (len(single_passes) < 2) == shares
    for fit, y in zip(fits, Y.T, strict=True):
        assert_same(fit, model.fit(X, y), X[:5])


def test_weights_counts_and_several_blocks():
    x, y = np.tile(X, (6, 1)), np.tile(Y, (6, 1)) + RNG.normal(size=(5400, 3))
    given = {"weights": RNG.uniform(0.1, 3, 5400), "counts": RNG.integers(3, size=5400)}
    model = MODELS["shrink"][0]
    for fit, own in zip(model.fit_each(x, y, **given), y.T, strict=True):
        assert_same(fit, model.fit(x, own, **given), X[:5])


@pytest.mark.parametrize(
    "x",
    [X[:60], X[:, [2, 3] * 55], sparse.csr_array(X * (abs(X) < 10)), da.from_array(X, (300, 110))],
    ids=["wide", "repeated columns", "sparse", "dask"],
)
def test_awkward_inputs(x):
    model, y = MODELS["shrink"][0], Y[: x.shape[0], :2]
    for fit, own in zip(model.fit_each(x, y), y.T, strict=True):
        assert_same(fit, model.fit(x, own), x[:5])


def test_a_constant_or_exact_target_is_left_to_its_own_fit():
    model, y = MODELS["shrink"][0], np.column_stack([Y[:, 0], np.full(900, 3.0), X[:, 5] * 2])
    for fit, own in zip(model.fit_each(X, y), y.T, strict=True):
        assert_allclose(fit.coef.mean, model.fit(X, own).coef.mean, atol=1e-7)
        assert_allclose(fit.noise_sd, model.fit(X, own).noise_sd, rtol=1e-6)


def test_frames_pair_by_index_and_each_target_drops_its_own_rows():
    table = pd.DataFrame(
        {"x": np.where(np.arange(900) == 7, np.nan, X[:, 0]), "g": X[:, 1], "n": X[:, 1] % 3}
    )
    frame = pd.DataFrame(Y).sample(frac=1, random_state=0)
    frame.iloc[:10, 1] = np.nan
    model = bl.Model(bl.Intercept() + bl.Spline(on="x") + bl.Categorical(on="g", pooled=True))
    for j, fit in enumerate(model.fit_each(table, frame, counts="n")):
        assert_same(fit, model.fit(table, frame[j], counts="n"), table[:5])


def test_a_shared_fit_does_all_that_a_fit_does(tmp_path):
    model = MODELS["shrink"][0]
    fit, alone = model.fit_each(X[:600], Y[:600])[1], model.fit(X[:600], Y[:600, 1])
    bl.save(fit, tmp_path / "fit.npz")
    for copy in bl.load(tmp_path / "fit.npz"), pickle.loads(pickle.dumps(fit)):
        assert_same(copy, alone, X[:5])
    whole = model.fit(X, Y[:, 1])
    assert_same(fit.update(X[600:], Y[600:, 1]), whole, X[:5])
    assert_same(bl.merge([fit, model.fit_each(X[600:], Y[600:])[1]]), whole, X[:5])
    assert_allclose(fit.coef[:9].cov, alone.coef[:9].cov, rtol=1e-5)
    assert_allclose(fit.online().predict(X[:5]).sd, alone.online().predict(X[:5]).sd, rtol=1e-6)
    assert_allclose(bl.loo(fit, X[:600], Y[:600, 1]).mean, bl.loo(alone, X[:600], Y[:600, 1]).mean, rtol=1e-9)
    assert str(fit) == str(alone)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Y[:, 0], r"shape \(rows, targets\)"),
        (Y[:, :0], r"shape \(rows, targets\)"),
        (Y[:50], "each of the 900 rows"),
        (np.where(np.arange(Y.size).reshape(Y.shape) == 14, np.nan, Y), "Target 2.*NaN in row 4"),
        ([["a", "b"]] * 900, "Y should hold numbers"),
    ],
)
def test_bad_targets_are_refused(y, message):
    with pytest.raises(bl.InputError, match=message):
        MODELS["shrink"][0].fit_each(X, y)


def test_the_estimator_shares_its_pass(single_passes):
    together = BayesianRegressor().fit(X, Y)
    assert len(single_passes) < 2
    for j, y in enumerate(Y.T):
        alone = BayesianRegressor().fit(X, y)
        for name in ("coef_", "intercept_", "noise_sd_", "log_evidence_"):
            assert_allclose(getattr(together, name)[j], getattr(alone, name), rtol=1e-6, atol=1e-9)
