"""Student-t noise against its own likelihood, maximised and integrated directly."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import bayeslin as bl
from bayeslin.fitting import conditioning

WILD = [7, 50, 123]


def line(n, dof=4, seed=0, start=0.0):
    rng = np.random.default_rng(seed)
    x = start + rng.uniform(size=n)
    return pd.DataFrame({"x": x, "y": 2 + 3 * x + 0.5 * rng.standard_t(dof, n)})


def spoiled(size=20.0):
    data = line(200, dof=1000)
    data.loc[WILD, "y"] += size
    return data


def test_the_fit_is_at_the_top_of_the_likelihood():
    data = line(5000)
    fit = bl.fit("y ~ x", data, noise="t")
    best = optimize.minimize(
        lambda p: -stats.t.logpdf(data.y, p[3], p[0] + p[1] * data.x, p[2]).sum(),
        [2, 3, 0.5, 4],
        method="Nelder-Mead",
    ).x
    assert_allclose((fit.coef.mean - best[:2]) / fit.coef.sd, 0, atol=0.05)
    assert_allclose([fit.noise_sd, fit.hyperparameters["noise_dof"]], best[2:], rtol=0.02)
    information = len(data) * data.x.var() * (best[3] + 1) / (best[3] + 3) / best[2] ** 2
    assert fit.coef["x"].sd == pytest.approx(information**-0.5, rel=0.03)


@pytest.mark.parametrize(("dof", "seed"), [(2, 1), (5, 2), (1000, 3)])
def test_the_evidence_and_the_degrees_of_freedom_agree_with_quadrature(dof, seed):
    y = 3 + 0.7 * np.random.default_rng(seed).standard_t(dof, 60)
    means, logs = np.linspace(2, 4, 41)[:, None, None], np.linspace(-1.5, 1.5, 41)[:, None]
    inverses = 1e-4 + (np.arange(40) + 0.5) / 40 * (1 / 2.5 - 1e-4)
    by_dof = [special.logsumexp(stats.t.logpdf(y, 1 / v, means, np.exp(logs)).sum(axis=-1)) for v in inverses]
    gaussian = special.logsumexp(stats.norm.logpdf(y, means, np.exp(logs)).sum(axis=-1))
    heavy, plain = (bl.fit("y ~ 1", {"y": y}, noise=noise) for noise in ("t", None))
    exact = special.logsumexp(by_dof, b=1 / 40) - gaussian
    assert heavy.log_evidence - plain.log_evidence == pytest.approx(exact, abs=0.25)
    median = 1 / np.interp(0.5, special.softmax(by_dof).cumsum() - special.softmax(by_dof) / 2, inverses)
    assert heavy.hyperparameter("noise_dof").quantile(0.5) == pytest.approx(median, rel=0.15)


@pytest.mark.parametrize("size", [20, 1e4, 1e12])
@pytest.mark.parametrize("noise_sd", [None, 0.5])
def test_outliers_of_any_size_are_discounted_and_named(size, noise_sd):
    data = spoiled(size)
    fit, clean = bl.fit("y ~ x", data, noise="t", noise_sd=noise_sd), bl.fit("y ~ x", data.drop(WILD))
    assert_allclose((fit.coef.mean - clean.coef.mean) / clean.coef.sd, 0, atol=1)
    weights = bl.residuals(fit, data).weights
    assert np.flatnonzero(weights < 0.01).tolist() == WILD
    assert f"{np.sum(weights < 0.1)} rows discounted" in str(fit)


def test_predictions_and_their_draws_have_the_tails():
    fit, new = bl.fit("y ~ x", line(3000), noise="t"), line(100_000, seed=1)
    for level in (0.5, 0.95, 0.999):
        assert new.y.between(*fit.predict(new).interval(level)).mean() == pytest.approx(
            level, abs=(1 - level) / 2
        )
    one = fit.predict(new[:1])
    assert np.quantile(one.sample(100_000, rng=0), 0.995) == pytest.approx(one.quantile(0.995)[0], abs=0.1)


def test_a_level_with_one_row_is_fitted_exactly():
    data = spoiled().assign(g=np.arange(200) == 0)
    assert bl.fit("y ~ x + g", data, noise="t").predict_mean(data)[0] == pytest.approx(data.y[0], abs=0.05)


def test_units_weights_and_counts():
    data, counts = line(150), np.arange(150) % 3
    a = bl.fit("y ~ x", data.loc[data.index.repeat(counts)], noise="t")
    b = bl.fit("y ~ x", data.assign(y=1e-6 * data.y + 1), noise="t", counts=counts, weights=4.0)
    assert_allclose(b.predict(data).interval(0.9)[1] - 1, 1e-6 * a.predict(data).interval(0.9)[1], rtol=1e-5)
    assert b.log_evidence - a.log_evidence == pytest.approx(149 * np.log(1e6), abs=1e-3)


def test_many_rows_are_streamed_to_the_same_answer(monkeypatch):
    data = line(3000)
    held = bl.fit("y ~ s(x)", data, noise="t")
    monkeypatch.setattr(conditioning, "SAMPLE_ROWS", 300)
    streamed, want = bl.fit("y ~ s(x)", data, noise="t"), held.predict(data, noise=False)
    assert_allclose((streamed.predict_mean(data) - want.mean) / want.sd, 0, atol=0.1)
    assert streamed.log_evidence == pytest.approx(held.log_evidence, abs=0.2)


def test_more_rows_far_from_the_first_are_not_taken_for_outliers():
    old, new, noise = line(60), line(300, seed=1, start=30), bl.HeavyTails(4)
    new.loc[WILD, "y"] += 100
    first, whole = bl.fit("y ~ x", old, noise=noise), bl.fit("y ~ x", pd.concat([old, new]), noise=noise)
    stream = first.online()
    for row in new.to_dict("records"):
        stream.learn(row)
    for later in (first.update(new), bl.merge([first, first.model.fit(new)]), stream.posterior()):
        assert_allclose((later.coef.mean - whole.coef.mean) / whole.coef.sd, 0, atol=0.5)
        assert_allclose(later.coef.sd, whole.coef.sd, rtol=0.2)
    assert first.update(new).log_evidence == pytest.approx(whole.log_evidence, abs=1.5)


def test_one_more_wild_row_changes_little():
    fit = bl.fit("y ~ x", line(300), noise="t")
    later = fit.update({"x": [0.9], "y": [1e9]})
    assert_allclose((later.coef.mean - fit.coef.mean) / fit.coef.sd, 0, atol=0.01)
    assert later.noise_sd == pytest.approx(fit.noise_sd, rel=0.01)


def test_the_joint_density_of_new_rows_is_the_t_likelihood_averaged_over_the_posterior():
    fit, new = bl.fit("y ~ x", line(2000), noise="t"), spoiled()[:60]
    draws, dof = fit.sample_functions(4000, rng=0)(new), fit.hyperparameters["noise_dof"]
    logs = stats.t.logpdf(new.y.to_numpy(), dof, draws, fit.noise_sd).sum(axis=1)
    assert fit.log_density(new) == pytest.approx(special.logsumexp(logs, b=1 / 4000), abs=0.2)


def test_leave_one_out_is_near_refitting():
    data, noise = spoiled()[:60], bl.HeavyTails(4)
    found, rows = bl.loo(bl.fit("y ~ x", data, noise=noise), data), [0, 1, 2, 3, 7]
    refits = [bl.fit("y ~ x", data.drop(i), noise=noise).predict(data[i : i + 1]) for i in rows]
    assert_allclose(found.mean[rows], [own.mean[0] for own in refits], atol=0.03)
    want = [own.logpdf(data.y[i])[0] for own, i in zip(refits, rows, strict=True)]
    assert_allclose(found.log_densities[rows], want, rtol=0.03, atol=0.08)
    with pytest.raises(bl.InputError, match="other weights or predictors"):
        bl.loo(bl.fit("y ~ x", data, noise=noise), data.assign(x=data.x + 1))


def test_arviz_gets_the_t_likelihood():
    pytest.importorskip("arviz")
    data = spoiled()
    fit = bl.fit("y ~ x", data, noise=bl.HeavyTails(4))
    found = fit.to_arviz(data, draws=5, chains=1, rng=0)
    means = found.posterior["coef"].values[0] @ fit.design_matrix(data).T
    want = stats.t.logpdf(data.y, 4, means, found.posterior["noise_sd"].values.T)
    assert_allclose(found.log_likelihood["y"].values[0], want)


def test_check_accepts_the_tails_and_still_finds_other_faults():
    data = line(1000, dof=3)

    def kinds(rows):
        return [finding.kind for finding in bl.check(bl.fit("y ~ x", rows, noise="t"), rows)]

    assert kinds(data) == []
    assert kinds(data.assign(y=data.y + np.sin(9 * data.x))) == ["curve"]
    assert kinds(data.assign(y=(data.y - 2 - 3 * data.x) * np.exp(2 * data.x))) == ["spread"]


@pytest.mark.parametrize("y", [np.ones(30), 2 * np.arange(30.0)])
def test_exact_rows_still_fit(y):
    data = {"x": np.arange(30.0), "y": y}
    assert_allclose(bl.fit("y ~ x", data, noise="t").predict_mean(data), y, atol=1e-8)


def test_the_scale_does_not_vanish_where_most_ratings_are_the_same():
    data = {"y": np.repeat([3.0, 4, 5], [10, 30, 260])}
    assert 0.2 < bl.fit("y ~ 1", data, noise="t").noise_sd < 0.5


def test_too_few_degrees_of_freedom_are_refused():
    with pytest.raises(bl.InputError, match="over 2"):
        bl.HeavyTails(1)
