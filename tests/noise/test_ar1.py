"""AR(1) noise against the N × N covariance of the rows."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

import bayeslin as bl
from bayeslin.fitting.replay import Replay
from bayeslin.noise.series_sums import SeriesSums

MEAN, SD, NOISE_SD, N, NEW = 0.3, 1.7, 0.6, 30, 6
CASES = {
    "even": (0.7, "even", False),
    "gaps": (0.8, "gaps", False),
    "uneven": (0.6, "uneven", False),
    "weights": (0.7, "uneven", True),
    "negative": (-0.6, "gaps", True),
    "zero": (0.0, "gaps", False),
}


def covariance(t, correlation, step, weights):
    steps = abs(t[:, None] - t) / step
    signs = (-1.0) ** np.round(steps) if correlation < 0 else 1
    return signs * abs(correlation) ** steps / np.sqrt(np.outer(weights, weights))


@pytest.fixture(params=CASES)
def case(request):
    """N shuffled rows, then NEW later ones, also shuffled, with the joint prior of all their targets."""
    correlation, spacing, weighted = CASES[request.param]
    rng, size = np.random.default_rng(3), N + NEW
    gaps = {
        "even": np.ones(size),
        "gaps": rng.choice([1, 1, 1, 1, 2, 5], size),
        "uneven": rng.gamma(2, 1, size),
    }
    t = 100 + 0.5 * np.cumsum(gaps[spacing])
    step = np.median(np.diff(t[:N]))
    t = t[np.concatenate([rng.permutation(N), N + rng.permutation(NEW)])]
    x = np.column_stack([t, 5 + rng.normal(size=size)])
    weights = rng.uniform(0.3, 3, size) if weighted else np.ones(size)
    phi = np.column_stack([np.ones(size), x[:, 1]])
    noise = covariance(t, correlation, step, weights)
    y = phi @ [1, 0.5] + NOISE_SD * np.linalg.cholesky(noise) @ rng.normal(size=size)
    model = bl.Model(
        bl.Polynomial(1, on=1), bl.Normal(mean=MEAN, sd=SD), NOISE_SD, noise=bl.AR1(0, correlation)
    )

    def given(rows):
        return {"weights": weights[rows] if weighted else None}

    old, new = slice(N), slice(N, None)
    mean, joint = phi.sum(axis=1) * MEAN, NOISE_SD**2 * noise + SD**2 * phi @ phi.T
    gain = np.linalg.solve(joint[old, old], joint[old, new]).T
    ahead = stats.multivariate_normal(
        mean[new] + gain @ (y - mean)[old], joint[new, new] - gain @ joint[old, new]
    )
    return SimpleNamespace(**locals(), fit=model.fit(x[old], y[old], **given(old)))


def test_evidence_and_coefficients(case):
    c, old = case, case.old
    prior = stats.multivariate_normal(c.mean[old], c.joint[old, old])
    assert c.fit.log_evidence == pytest.approx(prior.logpdf(c.y[old]), abs=1e-9)
    gain = np.linalg.solve(c.joint[old, old], c.phi[old] * SD**2).T
    np.testing.assert_allclose(c.fit.coef.mean, MEAN + gain @ (c.y - c.mean)[old], rtol=1e-9)
    np.testing.assert_allclose(c.fit.coef.cov, SD**2 * (np.eye(2) - gain @ c.phi[old]), rtol=1e-8)


def test_forecasts(case):
    c = case
    forecast = c.fit.predict(c.x[c.new], **c.given(c.new))
    np.testing.assert_allclose(forecast.mean, c.ahead.mean, rtol=1e-9)
    np.testing.assert_allclose(forecast.sd**2, c.ahead.cov.diagonal(), rtol=1e-9)
    np.testing.assert_allclose(c.fit.predict(c.x, noise=False).mean, c.phi @ c.fit.coef.mean, rtol=1e-9)


def test_joint_draws(case):
    c, count = case, 40_000
    draws = c.fit.predict(c.x[c.new], **c.given(c.new)).sample(count, rng=0)
    white = np.linalg.solve(np.linalg.cholesky(c.ahead.cov), (draws - c.ahead.mean).T)
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=4 / count**0.5)
    np.testing.assert_allclose(np.cov(white), np.eye(NEW), atol=5 / count**0.5)


def test_log_density(case):
    c = case
    found = c.fit.log_density(c.x[c.new], c.y[c.new], **c.given(c.new))
    assert found == pytest.approx(c.ahead.logpdf(c.y[c.new]), abs=1e-9)


def test_earlier_times_are_a_fresh_series(case):
    c, rows, count = case, slice(8), 40_000
    phi = c.phi[rows]
    fresh = stats.multivariate_normal(
        phi @ c.fit.coef.mean, phi @ c.fit.coef.cov @ phi.T + NOISE_SD**2 * c.noise[rows, rows]
    )
    predicted = c.fit.predict(c.x[rows], **c.given(rows))
    np.testing.assert_allclose(predicted.sd**2, fresh.cov.diagonal(), rtol=1e-9)
    assert c.fit.log_density(c.x[rows], c.y[rows], **c.given(rows)) == pytest.approx(fresh.logpdf(c.y[rows]))
    white = np.linalg.solve(np.linalg.cholesky(fresh.cov), (predicted.sample(count, rng=0) - fresh.mean).T)
    np.testing.assert_allclose(np.cov(white), np.eye(8), atol=5 / count**0.5)


def test_density_of_earlier_and_later_rows_agrees_with_their_predictions(case):
    c, rows = case, [2, N + 1]
    predicted = c.fit.predict(c.x[rows], **c.given(rows))
    draws = predicted.sample(200_000, rng=0)
    joint = stats.multivariate_normal(predicted.mean, np.cov(draws.T)).logpdf(predicted.mean)
    assert c.fit.log_density(c.x[rows], predicted.mean, **c.given(rows)) == pytest.approx(joint, abs=0.01)


def test_update_equals_one_fit(case):
    c = case
    updated = c.fit.update(c.x[c.new], c.y[c.new], **c.given(c.new))
    assert updated.log_evidence == pytest.approx(
        stats.multivariate_normal(c.mean, c.joint).logpdf(c.y), abs=1e-9
    )
    gain = np.linalg.solve(c.joint, c.phi * SD**2).T
    np.testing.assert_allclose(updated.coef.mean, MEAN + gain @ (c.y - c.mean), rtol=1e-9)
    with pytest.raises(bl.InputError, match="must come after"):
        updated.update(c.x[c.new], c.y[c.new])


def test_leave_one_out_uses_both_neighbours(case):
    c, old = case, case.old
    inverse = np.linalg.inv(c.joint[old, old])
    result = bl.loo(c.fit, c.x[old], c.y[old], **c.given(old))
    np.testing.assert_allclose(result.mean, c.y[old] - inverse @ (c.y - c.mean)[old] / inverse.diagonal())
    np.testing.assert_allclose(result.sd, inverse.diagonal() ** -0.5)


def test_flat_prior_is_generalised_least_squares(case):
    c, old = case, case.old
    model = bl.Model(bl.Polynomial(1, on=1), bl.Flat(), noise=bl.AR1(0, c.correlation))
    fit = model.fit(c.x[old], c.y[old], **c.given(old))
    root = np.linalg.cholesky(c.noise[old, old])
    phi, y = np.linalg.solve(root, c.phi[old]), np.linalg.solve(root, c.y[old])
    weights, (rss,), *_ = np.linalg.lstsq(phi, y)
    np.testing.assert_allclose(fit.coef.mean, weights)
    np.testing.assert_allclose(fit.coef.scale**2, np.linalg.inv(phi.T @ phi).diagonal() * rss / (N - 2))


@pytest.fixture(params=[("dense", 0.0), ("dense", 0.3), ("sparse", 0.0), ("sparse", 0.3)], ids=str)
def panel(request):
    """Shuffled series with uneven steps. The rows left out lie before, between and after the rest."""
    (solver, nugget), rng = request.param, np.random.default_rng(5)
    g, t, weights = np.repeat([2, 10, 11, 30], 12), rng.gamma(2, 1, 48).cumsum(), rng.uniform(0.3, 3, 48)
    new = np.array([17, 0, 4, 5, 11, 30, 34, 35, *range(36, 48)])
    old = rng.permutation(np.setdiff1d(np.arange(48), new))
    t[9] = t[8] if nugget else t[9]
    # The first factor is constant within a series, and the second is not.
    x = np.column_stack([t, g, g % 2, np.arange(48) % 3])
    basis = bl.Categorical(range(2), on=2, pooled=True) + bl.Categorical(range(3), on=3, pooled=True)
    noise = bl.AR1(0, 0.7, by=1, nugget=nugget, step=2.0)
    model = bl.Model(
        basis, dict.fromkeys(basis.names, bl.Normal(sd=SD)), NOISE_SD, noise=noise, solver=solver
    )
    process = (1 - nugget) * covariance(t, 0.7, 2.0, weights) * (g[:, None] == g)
    shared = sum(own[:, None] == own for own in x.T[2:])
    joint = NOISE_SD**2 * (process + np.diag(nugget / weights)) + SD**2 * shared
    y = np.linalg.cholesky(joint) @ rng.normal(size=48)

    def given(rows, known=old):
        gain = np.linalg.solve(joint[np.ix_(known, known)], joint[np.ix_(known, rows)]).T
        cov = joint[np.ix_(rows, rows)] - gain @ joint[np.ix_(known, rows)]
        return stats.multivariate_normal(gain @ y[known], cov)

    return SimpleNamespace(**locals(), fit=model.fit(x[old], y[old], weights=weights[old]))


def test_evidence_and_leave_one_out_within_groups(panel):
    p, old = panel, panel.old
    joint = p.joint[np.ix_(old, old)]
    assert p.fit.log_evidence == pytest.approx(stats.multivariate_normal(cov=joint).logpdf(p.y[old]))
    result, inverse = bl.loo(p.fit, p.x[old], p.y[old], weights=p.weights[old]), np.linalg.inv(joint)
    np.testing.assert_allclose(result.mean, p.y[old] - inverse @ p.y[old] / inverse.diagonal())
    np.testing.assert_allclose(result.sd, inverse.diagonal() ** -0.5)


def test_predictions_and_draws_in_gaps_and_for_a_new_series(panel):
    p, count = panel, 40_000
    found, want = p.fit.predict(p.x[p.new], weights=p.weights[p.new]), p.given(p.new)
    np.testing.assert_allclose(found.mean, want.mean)
    np.testing.assert_allclose(found.sd**2, want.cov.diagonal())
    white = np.linalg.solve(np.linalg.cholesky(want.cov), (found.sample(count, rng=0) - want.mean).T)
    np.testing.assert_allclose(np.cov(white), np.eye(len(p.new)), atol=6 / count**0.5)


@pytest.mark.parametrize("rows", [[35, 11, 34, 40, 41], [17, 0, 4, 5, 11, 30, 34, 40]], ids=["later", "gaps"])
def test_log_density_within_groups(panel, rows):
    found = panel.fit.log_density(panel.x[rows], panel.y[rows], weights=panel.weights[rows])
    assert found == pytest.approx(panel.given(rows).logpdf(panel.y[rows]))


def test_updates_and_streams_within_groups(panel):
    p, later, rest = panel, [11, 34, 35, 38, 40], [4, 30, 39, 45]
    stream, want = p.fit.online(), p.given(rest, np.append(p.old, later))
    for row in later:
        stream.learn(p.x[row], p.y[row], weights=p.weights[row])
    for fit in (stream.posterior(), p.fit.update(p.x[later], p.y[later], weights=p.weights[later])):
        found = fit.predict(p.x[rest], weights=p.weights[rest])
        np.testing.assert_allclose([found.mean, found.sd**2], [want.mean, want.cov.diagonal()])
        assert fit.log_evidence - p.fit.log_evidence == pytest.approx(p.given(later).logpdf(p.y[later]))


def test_a_new_series_with_a_name_leaves_the_forecasts_of_numbered_ones():
    data = {**series(40, 0.7), "g": np.repeat(["2", "10"], 20)}
    fit = bl.fit("y ~ 1", data, noise=bl.AR1("t", 0.7, by="g", nugget=0.2))
    alone, both = fit.predict({"t": [20], "g": ["2"]}), fit.predict({"t": [20, 20], "g": ["2", "a"]})
    assert both.mean[0] == pytest.approx(alone.mean[0])


@pytest.mark.parametrize("extra", [0.0, 0.25])
def test_the_score_test_for_a_nugget_changes_nothing(extra, monkeypatch):
    data = series(3000, 0.7)
    data["y"] += extra * np.random.default_rng(1).normal(size=3000)
    quick = bl.fit("y ~ t", data, noise="ar1(t)")
    monkeypatch.setattr(bl.AR1, "ruled_out", lambda *_: None)
    full = bl.fit("y ~ t", data, noise="ar1(t)")
    assert quick.hyperparameters == full.hyperparameters
    assert ("nugget" in quick.hyperparameters) == bool(extra)
    assert quick.log_evidence == pytest.approx(full.log_evidence, abs=0.05)


def series(n, correlation, seed=0):
    noise = np.random.default_rng(seed).normal(size=n)
    for i in range(1, n):
        noise[i] = correlation * noise[i - 1] + np.sqrt(1 - correlation**2) * noise[i]
    return {"t": np.arange(n) * 1.0, "y": 2 + np.arange(n) / n + 0.5 * noise}


@pytest.mark.parametrize("correlation", [-0.97, -0.5, 0, 0.6, 0.95])
def test_the_learned_correlation_is_the_best_on_a_grid(correlation):
    data = series(400, correlation)
    fit = bl.fit("y ~ t", data, noise="ar1(t)", hyper="maximise")
    grid = np.tanh(np.linspace(-3, 3, 61))
    best = max(bl.fit("y ~ t", data, noise=bl.AR1("t", rho), hyper="maximise").log_evidence for rho in grid)
    assert fit.log_evidence > best - 0.05
    assert fit.hyperparameters["correlation"] == pytest.approx(correlation, abs=0.1)


def test_long_series_are_the_same_in_pieces():
    n, split = 150_000, 149_000
    data = series(n, 0.8)
    model = bl.Model(bl.Polynomial(1), bl.Normal(sd=1), 0.5, noise=bl.AR1(correlation=0.8))
    t, y = data["t"] / n, data["y"]
    whole, first = model.fit(t, y), model.fit(t[:split], y[:split])
    later = first.log_density(t[split:], y[split:])
    assert first.log_evidence + later == pytest.approx(whole.log_evidence, abs=1e-5)
    errors = y - whole.predict(t, noise=False).mean
    told = 0.8 / (1 + 0.8**2) * (errors[2:] + errors[:-2])
    np.testing.assert_allclose(bl.loo(whole, t, y).mean[1:-1], (y - errors)[1:-1] + told, atol=1e-4)


def test_units_of_weights_do_not_matter():
    data = {**series(60, 0.7), "w": np.full(60, 1 / 8)}
    plain, weighted = (bl.fit("y ~ t", data, noise="ar1(t)", weights=w) for w in (None, "w"))
    for new in ({"t": [60, 62]}, {"t": [60, 62], "w": [1 / 8, 1 / 8]}):
        np.testing.assert_allclose(weighted.predict(new).mean, plain.predict(new).mean, rtol=1e-6)
        np.testing.assert_allclose(weighted.predict(new).sd, plain.predict(new).sd, rtol=1e-6)


def test_a_forecast_without_weights_takes_the_mean_weight():
    weights = np.random.default_rng(0).uniform(1, 9, 60)
    fit = bl.fit("y ~ t", series(60, 0.7), noise="ar1(t)", weights=weights)
    new = {"t": [60, 62]}
    np.testing.assert_allclose(fit.predict(new).mean, fit.predict(new, weights=weights.mean()).mean)


def test_a_forecast_carries_the_bends_beyond_a_spline():
    data = series(80, 0.8)
    fit = bl.fit("y ~ s(t)", data, noise="ar1(t)")
    new = {"t": [83.0], "y": [3.2]}
    assert fit.log_density(new) == pytest.approx(fit.predict(new).logpdf(3.2)[0])


def test_an_update_with_no_complete_row_is_refused():
    fit = bl.fit("y ~ t", series(20, 0.5), noise="ar1(t)")
    with pytest.raises(bl.InputError, match="no complete row"):
        fit.update({"t": [30.0], "y": [np.nan]})


def test_shards_cannot_be_merged():
    data = series(40, 0.5)
    first = bl.fit("y ~ t", {k: v[:20] for k, v in data.items()}, noise="ar1(t)")
    with pytest.raises(bl.InputError, match="noise"):
        bl.merge([first, first.model.fit({k: v[20:] for k, v in data.items()})])


def test_a_fits_model_starts_a_new_series():
    data = series(40, 0.5)
    fit = bl.fit("y ~ t", data, noise=bl.AR1("t", 0.5))
    assert fit.model.fit(data).log_evidence == pytest.approx(fit.log_evidence)


def test_a_new_row_may_have_a_weight_where_the_fit_had_none():
    data, new = series(40, 0.7), {"t": [40.0]}
    plain, weighted = (bl.fit("y ~ t", data, noise=bl.AR1("t", 0.7), weights=w) for w in (None, np.ones(40)))
    assert plain.predict(new, weights=4).mean == pytest.approx(weighted.predict(new, weights=4).mean)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"t": [1, 2, 2, 3]}, {"noise": bl.AR1("t", nugget=0)}, "more than once"),
        ({"t": [1, 2, 3, 4]}, {"noise": "ar1(t)", "counts": [1, 2, 1, 1]}, "counts"),
        ({"t": [1, 2, 3.3, 4.3]}, {"noise": bl.AR1("t", -0.5)}, "whole numbers"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.fit("y ~ 1", {**data, "y": [1, 3, 2, 5]}, **options)


@pytest.mark.parametrize(("correlation", "most"), [(0, 0), (0.03, 130), (0.6, 1)])
def test_even_steps_read_the_rows_again_only_for_a_nugget(correlation, most, monkeypatch):
    rng, passes, chain = np.random.default_rng(1), [], bl.AR1.chain
    monkeypatch.setattr(bl.AR1, "chain", lambda *a: passes.append(1) or chain(*a))
    y = lfilter([1], [1, -correlation], rng.normal(size=100_000))
    fit = bl.fit("y ~ 1", {"t": np.arange(len(y)), "y": y}, noise="ar1(t)")
    assert fit.hyperparameters["correlation"] == pytest.approx(correlation, abs=0.02)
    assert len(passes) <= most


@pytest.mark.parametrize("solver", ["dense", "sparse"])
@pytest.mark.parametrize("n_rows", [300, 24_000])
@pytest.mark.parametrize(
    "steps", [(0.1,), (1, 1, 1, 3), np.geomspace(1, 9, 40)], ids=["even", "two", "forty"]
)
def test_each_way_to_the_sums_gives_those_of_the_working_rows(solver, n_rows, steps):
    rng = np.random.default_rng(2)
    x, weights = rng.uniform(0.5, 2, (2, n_rows))
    data = {"t": np.cumsum(rng.choice(steps, n_rows)), "x": x, "g": np.sort(rng.integers(0, 7, n_rows))}
    data["y"] = 1e3 + np.sin(3 * x) + rng.normal(size=n_rows)
    noise = bl.AR1("t", 0.5, by="g")
    state = bl.fit("y ~ s(x, k=6) + (1 | g)", data, noise=noise, weights=weights, solver=solver).state
    quick, part = state.assembly.replay, state.setup.noise.last
    assert isinstance(quick, SeriesSums)
    for correlation, nugget in [(0.999, 0), (0, 0), (0.7, 0.4), *[(-0.8, 0)] * part.signed]:
        other = replace(part, correlation=correlation, nugget=nugget)
        (ours, logs), (expected, expected_logs) = quick.sums(other), Replay.sums(quick, other)
        ours, expected = (own.gram() if solver == "dense" else own.dense().gram() for own in (ours, expected))
        sizes = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
        assert abs((ours - expected) / sizes).max() < 1e-8
        assert logs == pytest.approx(expected_logs, rel=1e-9)
