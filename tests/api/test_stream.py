import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import bayeslin as bl

NORMAL = bl.Normal(mean=0.3, sd=1.5)
CONJUGATE = bl.NormalInverseGamma(0.2, 4.0, shape=2.5, scale=0.7)


def arrays(n_rows, n_columns=None, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, (n_rows, n_columns or 1))
    return x if n_columns else x[:, 0], 2 + np.sin(5 * x).sum(axis=1) + 0.3 * rng.normal(size=n_rows)


def table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    (x, y), g = arrays(n_rows, 2, seed + 100), rng.choice(["a", "b", "c"], n_rows)
    x[:2] = [[0], [1]]
    columns = {"x": x[:, 0], "z": x[:, 1], "g": g, "y": 3 + y + (g == "b"), "w": rng.uniform(1, 3, n_rows)}
    return pd.DataFrame({**columns, "t": np.arange(n_rows) * 1.0})


def fed(stream, x, y):
    for row, target in zip(x, y, strict=True):
        stream.learn(row, target)
    return stream


def assert_same(got, expected, fields=("mean", "scale", "dof", "sd", "extrapolated")):
    for name in fields:
        assert_allclose(getattr(got, name), getattr(expected, name), rtol=1e-8, atol=1e-10, err_msg=name)


def one_line(prior=NORMAL, noise_sd=0.4):
    return bl.Model(bl.Intercept() + bl.Linear(), {"Intercept": prior, "Linear": prior}, noise_sd)


MODELS = {
    "linear": (bl.Model(bl.Linear(), NORMAL, 0.4), 5),
    "intercept": (one_line(), 3),
    "conjugate": (one_line(CONJUGATE, None), 9),
    "covariance": (bl.Model(bl.Linear(), bl.Normal(mean=[1, 2, 3], cov=np.eye(3) + 0.5), 0.4), 3),
    "one column": (bl.Model(bl.Linear(), NORMAL, 0.4), None),
    "picked columns": (bl.Model(bl.Linear(on=(2, 0)) + bl.Polynomial(2, on=1), NORMAL, 0.4), 3),
    "polynomial": (bl.Model(bl.Polynomial(3), CONJUGATE), None),
    "rbf": (bl.Model(bl.RBF(30, span=(0, 1), bandwidth=0.02), NORMAL, 0.4), None),
    "compacted": (bl.Model(bl.RBF(50_000, span=(0, 1), bandwidth=0.3), bl.Normal(sd=0.02), 0.4), None),
    "spline": (bl.Model(bl.Spline(9, span=(0, 1)) + bl.Fourier(0.7, 2), NORMAL, 0.4), None),
    "custom": (bl.Model(bl.Custom(np.cos), NORMAL, 0.4), 2),
}


@pytest.mark.parametrize("forget", [1.0, 0.97])
@pytest.mark.parametrize("name", MODELS)
def test_a_stream_equals_the_batch_fit_with_decayed_counts(name, forget):
    model, n_columns = MODELS[name]
    x, y = arrays(600, n_columns)
    stream = model.online(forget)
    assert_same(stream.predict(x[0]), model.predict(x[:1]))
    for low, high in [(0, 2), (2, 599)]:
        fed(stream, x[low:high], y[low:high])
        batch = model.fit(x[:high], y[:high], counts=forget ** np.arange(high)[::-1])
        for noise in (True, False):
            assert_same(stream.predict(x[-1], noise=noise), batch.predict(x[-1:], noise=noise))
        fit = stream.posterior()
        assert_same(fit.coef, batch.coef)
        assert_same(stream.predict(x[:5]), batch.predict(x[:5]))
        for field in ("log_evidence", "n_rows", "noise_sd"):
            assert_allclose(getattr(fit, field), getattr(batch, field), rtol=1e-9)
        assert_allclose([stream.n_rows, stream.noise_sd], [batch.n_rows, batch.noise_sd])


def test_forgetting_against_the_textbook_formula():
    x, y = arrays(40, 3)
    stream = fed(bl.Model(bl.Linear(), NORMAL, 0.4).online(0.9), x, y)
    weighted = x.T * 0.9 ** np.arange(40)[::-1] / 0.4**2
    cov = np.linalg.inv(np.eye(3) / 1.5**2 + weighted @ x)
    mean = cov @ (0.3 / 1.5**2 + weighted @ y)
    p, normal = stream.predict(x[0]), stats.norm(x[0] @ mean, np.sqrt(x[0] @ cov @ x[0] + 0.4**2))
    assert p.mean.shape == p.sd.shape == (1,)
    assert_allclose(np.ravel(p.interval(0.9)), normal.interval(0.9))
    assert_allclose([p.logpdf(2.0)[0], p.cdf(2.0)[0]], [normal.logpdf(2), normal.cdf(2)])
    assert stats.kstest(p.sample(2000, rng=0)[:, 0], normal.cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {}),
        ("y ~ 1", {}),
        ("y ~ s(x) + g + exp(z)", {}),
        ("y ~ s(x) + z", {"hyper": "maximise"}),
        ("y ~ x * g", {"prior": bl.Flat()}),
        ("y ~ x + z", {"prior": bl.GPrior(7)}),
        ("y ~ x + z", {"prior": bl.ARD()}),
        ("y ~ poly(x, 3) + (1 | g)", {"noise_sd": 0.4}),
        ("y ~ x + (1 | g)", {"solver": "sparse"}),
        ("y ~ x + (1 | g) + (0 + z | g)", {"solver": "sparse"}),
        ("y ~ x + (x | g)", {}),
        ("y ~ x + z", {"prior": bl.Shrink()}),
        ("y ~ rbf(x, n=12)", {"solver": "function"}),
        ("y ~ s(x)", {"weights": "w"}),
        ("log(y) ~ x + z", {}),
        ("y ~ x + z", {"noise": "~ z"}),
        ("y ~ x + z", {"noise": "ar1(t)"}),
    ],
)
@pytest.mark.parametrize("hyper", ["auto", "laplace"])
def test_a_fit_carries_on_with_its_scales_frozen(formula, options, hyper):
    data = table(90)
    first = bl.fit(formula, data[:50], **{"hyper": hyper, **options})
    stream, rows = first.online(), data[50:].to_dict("records")
    assert_same(stream.predict(rows[-1]), first.predict(data[-1:]))
    evidence = first.log_evidence
    for row in rows[:-1]:
        stream.learn(row)
    fit, got = stream.posterior(), stream.predict(rows[-1])
    expected = fit.predict(data[-1:])
    assert_same(
        getattr(got, "log", got), getattr(expected, "log", expected), ("mean", "scale", "extrapolated")
    )
    assert fit.n_rows == 89
    learned = len(fit.state.objective.learned)
    if hyper == "auto" and (learned or "noise" in options):
        return
    if np.isfinite(got.dof[0]):
        assert_allclose(got.dof, 89 - (fit.edf if learned else fit.state.coordinates.n_flat))
    if "maximise" not in options.values() and "log" not in formula:
        # By the chain rule, which holds only if the prior has stayed as it was.
        held = first.online().posterior()
        assert_allclose(held.log_evidence, evidence)
        if not learned or "noise_sd" in options:
            assert_allclose(fit.log_evidence, evidence + held.log_density(data[50:-1]))


@pytest.mark.parametrize("forget", [1.0, 0.95])
def test_frozen_scales_against_the_textbook_formula(forget):
    x, y = arrays(80, 4)
    first = bl.Model(bl.Linear(), bl.Normal(), hyper="laplace").fit(x[:30], y[:30])
    penalty = (first.noise_sd / first.hyperparameters["Linear"]) ** 2
    p = fed(first.online(forget), x[30:], y[30:]).predict(x[0], noise=False)
    counts = forget ** np.minimum(np.arange(80)[::-1], 50)
    inverse = np.linalg.inv(x.T * counts @ x + penalty * np.eye(4))
    mean = inverse @ (x.T * counts @ y)
    variance = (counts @ (y - x @ mean) ** 2 + penalty * mean @ mean) / counts.sum()
    dof = counts.sum() - (4 - penalty * inverse.trace())
    assert_allclose([p.mean, p.scale**2, p.dof], np.c_[[x[0] @ mean, variance * x[0] @ inverse @ x[0], dof]])


def test_the_noise_goes_on_being_learned_under_an_absolute_prior():
    x, y = arrays(2000, 3)
    y[:10] = 2 + 0.01 * np.sin(np.arange(10))
    model = bl.Model(bl.Intercept() + bl.Linear(), NORMAL)
    stream, batch = fed(model.fit(x[:10], y[:10]).online(), x[10:], y[10:]), model.fit(x, y)
    assert_allclose(stream.predict(x[0]).sd, batch.predict(x[:1]).sd, rtol=0.02)
    assert_allclose(stream.posterior().log_evidence, batch.log_evidence)
    assert_allclose(stream.posterior().coef.mean, batch.coef.mean, rtol=1e-6)


def test_a_new_pooled_level_is_predicted_and_then_learned():
    data = table(60)
    first = bl.fit("y ~ x + (1 | g)", data, noise_sd=0.4, hyper="laplace")
    stream, row = first.online(), {"x": 0.5, "g": "aa"}
    before = stream.predict(row, noise=False)
    assert_same(before, first.predict(row, noise=False))
    stream.learn(row, 9.0)
    after, precision = stream.predict(row, noise=False), before.sd**-2 + 0.4**-2
    assert_allclose(after.sd, precision**-0.5)
    assert_allclose(after.mean, (before.mean / before.sd**2 + 9 / 0.4**2) / precision)
    assert len(stream.sample(0)) == len(first.coef) + 1


@pytest.mark.parametrize("x", [np.linspace(1896, 2012, 27), np.geomspace(0.1, 500, 27)])
def test_high_powers_of_large_inputs_keep_their_digits(x):
    y, model = 4 - 0.01 * (x - x[0]) + 0.1 * np.sin(x), bl.Model(bl.Polynomial(6), bl.Normal(sd=1.5), 0.2)
    stream, batch = fed(model.online(), x, y), model.fit(x, y)
    assert_allclose(stream.predict(x[9]).mean, batch.predict(x[9]).mean, rtol=0, atol=2e-7)
    assert_allclose(stream.posterior().log_evidence, batch.log_evidence)


def test_a_spline_widens_beyond_its_ends_as_the_fit_does():
    first = bl.fit("y ~ s(x)", table(60))
    assert_same(first.online().predict({"x": 1.3}), first.predict({"x": 1.3}))


def test_categorical_and_sparse_rows():
    model = bl.Model(bl.Categorical(["a", "b", "c"]), NORMAL, 0.4)
    arms, y = ["a", "b", "a"], [1.0, 2.0, 1.5]
    assert_same(fed(model.online(), arms, y).predict("a"), model.fit(arms, y).predict(["a"]))
    (x, y), model = arrays(20, 6), bl.Model(bl.Linear(), NORMAL, 0.4)
    rows = [sparse.csr_array(row[None]) for row in x]
    assert_same(fed(model.online(), rows, y).predict(rows[0]), model.fit(x, y).predict(x[:1]))


def test_every_form_of_a_row_means_the_same():
    x, y = arrays(30, 2)
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y})
    of_arrays = [[1, 0], (1.0, 0.0), np.array([1, 0]), np.array([[1.0, 0]]), np.eye(2)[:, 0], [True, False]]
    row = {"b": 0, "a": 1.0}
    of_tables = [row, {"a": [1], "b": [0]}, pd.DataFrame([row]), pl.DataFrame([row]), pd.Series(row)]
    named = bl.Model(bl.Intercept() + bl.Linear(), bl.Flat()).fit(frame[["a", "b"]], y)
    expected = named.update([[1, 0]], [3.0]).predict([[1, 0]])
    for fit, forms in [
        (named, [*of_arrays, pd.DataFrame([row]), pd.Series(row), row]),
        (bl.fit("y ~ a + b", frame, prior=bl.Flat()), of_tables),
    ]:
        for form in forms:
            stream = fit.online()
            stream.learn(form, 3)
            assert_same(stream.predict(form), expected)


def test_dates():
    data = {"date": np.datetime64("2020-01-01") + 7 * np.arange(200), "y": arrays(200)[1]}
    fit, row = bl.fit("y ~ date + season(date, '1y')", data), {"date": data["date"][100]}
    assert_same(fit.online().predict(row), fit.predict(row))


def test_weights_and_counts():
    (x, y), model = arrays(20, 2), one_line(CONJUGATE, None)
    weights, counts = np.linspace(0.5, 4, 20), np.arange(20) % 3 / 2
    stream, batch = model.online(), model.fit(x, y, weights=weights, counts=counts)
    for i in range(20):
        stream.learn(x[i], y[i], weights=weights[i], counts=counts[i])
    assert_same(stream.predict(x[0], weights=3), batch.predict(x[:1], weights=3))
    assert_allclose(stream.posterior().log_evidence, batch.log_evidence)


@pytest.mark.parametrize("name", ["conjugate", "polynomial", "covariance"])
def test_draws_follow_the_posterior(name):
    model, n_columns = MODELS[name]
    x, y = arrays(12, n_columns)
    stream, batch, rng = fed(model.online(), x, y), model.fit(x, y), np.random.default_rng(1)
    coef, draws = batch.coef, np.array([stream.sample(rng) for _ in range(4000)])
    assert abs((draws.mean(axis=0) - coef.mean) / coef.sd).max() < 0.06
    assert abs((np.cov(draws.T) - coef.cov) / np.outer(coef.sd, coef.sd)).max() < 0.1
    assert_array_equal(stream.sample(5), stream.sample(5))
    values, p = stream.sample_functions(4000, rng)(x[:3]), batch.predict(x[:3], noise=False)
    assert abs((values.mean(axis=0) - p.mean) / p.sd).max() < 0.06
    assert_allclose(values.std(axis=0), p.sd, rtol=0.06)


def test_a_draw_before_any_row_needs_the_width():
    with pytest.raises(bl.InputError, match="n_columns"):
        bl.Model(bl.Linear(), NORMAL, 0.4).online().sample(0)
    assert bl.Model(bl.Linear(n_columns=4), NORMAL, 0.4).online().sample(0).shape == (4,)
    assert MODELS["compacted"][0].online().sample(0).shape == (50_000,)


def test_an_idle_feature_returns_to_its_prior_and_no_further():
    x, y = arrays(100_000, 2)
    x[50:, 1] = 0
    stream = bl.Model(bl.Linear(), NORMAL, 0.4).online(0.99)
    for low in range(0, len(x), 500):
        fed(stream, x[low : low + 500], y[low : low + 500])
        p = stream.predict([0, 1], noise=False)
        assert p.sd[0] <= 1.5 * (1 + 1e-12)
    coef = stream.posterior().coef
    assert_allclose([p.mean[0], p.sd[0], coef.mean[1], coef.sd[1]], [0.3, 1.5, 0.3, 1.5])


def test_a_million_nearly_collinear_rows_equal_the_batch_fit():
    rng = np.random.default_rng(0)
    x = 100 + rng.normal(size=(10**6, 1)) + 1e-6 * rng.normal(size=(10**6, 5))
    y = x @ np.arange(5.0) + 0.1 * rng.normal(size=10**6)
    model = bl.Model(bl.Linear(), bl.Normal(sd=1e4), 0.1)
    stream, expected = fed(model.online(), x, y.tolist()), model.fit(x, y).predict(x[:50], noise=False)
    for got in ([stream.predict(row).mean[0] for row in x[:50]], stream.posterior().predict(x[:50]).mean):
        assert_allclose(got, expected.mean, rtol=0, atol=1e-7)
    assert_allclose(stream.predict(x[0], noise=False).sd, expected.sd[:1], rtol=1e-5)


@pytest.mark.parametrize(
    "bad", [np.nan, np.inf, -np.inf, 1e200, "text", None, pytest.param(10**400, id="huge")]
)
def test_a_bad_value_is_refused_and_changes_nothing(bad):
    data, (x, y) = table(30), arrays(30, 2)
    good = {"x": 0.5, "z": 0.5, "g": "a"}
    for stream, row, wrong in [
        (fed(one_line().online(0.9), x, y), x[0], [0.5, bad]),
        (fed(MODELS["polynomial"][0].online(0.9), x[:, 0], y), 0.5, bad),
        (bl.fit("y ~ x + z", data).online(0.9), good, {**good, "z": bad}),
        (bl.fit("y ~ s(z) + (1 | g)", data).online(0.9), good, {"g": "new", "z": bad}),
    ]:
        twin = copy.deepcopy(stream)
        for arguments in [(wrong, 1.0), (row, bad)]:
            with pytest.raises(bl.InputError):
                stream.learn(*arguments)
        for each in (stream, twin):
            each.learn(row, 1.0)
        assert stream.predict(row).sd == twin.predict(row).sd
        assert stream.posterior().log_evidence == twin.posterior().log_evidence


def test_a_missing_input_is_named_or_predicts_nan():
    stream = bl.fit("y ~ x + z", table(30)).online()
    with pytest.raises(bl.InputError, match="'z' is missing"):
        stream.learn({"x": 0.5, "z": np.nan}, 1.0)
    assert np.isnan(stream.predict({"x": 0.5, "z": np.nan}).interval()).all()


def test_a_refused_first_row_does_not_set_the_width():
    stream = one_line().online()
    with pytest.raises(bl.InputError, match="NaN"):
        stream.learn(np.array([1, np.nan, 3]), 1.0)
    stream.learn(np.ones(2), 1.0)
    for row in (np.ones(3), np.ones(1), 1.0, np.ones((2, 2))):
        with pytest.raises(bl.InputError):
            stream.learn(row, 1.0)
    assert stream.n_rows == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: one_line().online(1.5), "forget"),
        (lambda: one_line().online(0), "forget"),
        (lambda: bl.Model(bl.Linear()).online(), "proper, fixed prior"),
        (lambda: bl.Model(bl.Linear(), NORMAL).online(), "noise_sd"),
        (lambda: bl.Model(bl.RBF(10**6, span=(0, 1), bandwidth=1e-6), NORMAL, 1).online(), "fit.update"),
        (lambda: bl.fit("y ~ x + z", table(30), prior=bl.Flat()).online(0.5), "too few"),
        (lambda: bl.fit("y ~ g", table(30)).online().learn({"g": "new"}, 1.0), "level 'new'"),
        (lambda: bl.fit("log(y) ~ x", table(30)).online().learn({"x": 1.0}, -1.0), "positive"),
        (lambda: bl.fit("y ~ x", table(30), noise="ar1(t)").online().learn({"x": 1, "t": 3}, 1.0), "after"),
    ],
)
def test_refusals_say_why(make, message):
    with pytest.raises(bl.InputError, match=message):
        make()


def test_streams_pickle_and_their_posteriors_save_and_update(tmp_path):
    (x, y), model = arrays(60, 2), one_line()
    stream = fed(pickle.loads(pickle.dumps(model.online())), x[:20], y[:20])
    early, p = stream.posterior(), stream.predict(x[0])
    stream = fed(pickle.loads(pickle.dumps(fed(stream, x[20:30], y[20:30]))), x[30:40], y[30:40])
    assert_same(stream.predict(x[0]), model.fit(x[:40], y[:40]).predict(x[:1]))
    assert_same(p, early.predict(x[:1]))
    bl.save(stream.posterior(), tmp_path / "fit.npz")
    updated, batch = bl.load(tmp_path / "fit.npz").update(x[40:], y[40:]), model.fit(x, y)
    assert_same(updated.coef, batch.coef)
    assert_allclose(list(bl.compare({"a": updated, "b": batch}).probabilities.values()), 0.5)


def test_a_stream_keeps_the_shrinkage_of_a_fit_with_too_few_rows():
    rng = np.random.default_rng(4)
    x, y = rng.normal(size=(7, 9)), 3 + rng.normal(size=7)
    fit = bl.Model(bl.Intercept() + bl.Linear(), hyper="laplace").fit(x[:6], y[:6])
    stream = fit.online()
    assert_allclose(stream.predict(x[6]).mean, fit.predict(x[6:]).mean, rtol=1e-8)
    stream.learn(x[6], y[6])
    # One row moves the mean towards its target by the function's share of its variance.
    before, noisy = fit.predict(x[6:], noise=False), fit.predict(x[6:])
    expected = before.mean + (before.scale / noisy.scale) ** 2 * (y[6] - before.mean)
    assert_allclose(stream.predict(x[6]).mean, expected, rtol=1e-8)
