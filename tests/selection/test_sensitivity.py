import numpy as np
import pytest

import bayeslin as bl
from tests import tables

RNG = np.random.default_rng(0)
X = np.linspace(-1, 1, 60)
Y = 4 + X - 2 * X**2 + 0.2 * RNG.normal(size=60)
DATA = {"x": X, "z": RNG.normal(size=60), "y": Y}
SCALES, NOISE = [30, 0.01, 1], [0.5, 4]


@pytest.mark.parametrize("solver", ["dense", "function", "sparse"])
def test_a_stated_prior_moves_as_refits_do(solver):
    def fit(scale, noise):
        basis = bl.Intercept() + bl.RBF(40, bandwidth=0.05)
        return bl.Model(basis, bl.Normal(0.3, 2 * scale), 0.2 * noise, solver=solver).fit(X, Y)

    found = bl.sensitivity({"m": fit(1, 1)}, scales=SCALES, noise=NOISE)
    grid = np.array([[fit(scale, noise).log_evidence for noise in NOISE] for scale in SCALES])
    assert found.log_evidence_grid["m"] == pytest.approx(grid, abs=1e-5)
    assert found.log_evidence_by_noise["m"] == pytest.approx(grid[2], abs=1e-6)
    assert found.coef["m"] == pytest.approx(np.array([fit(s, 1).coef.mean for s in SCALES]), abs=1e-5)
    assert found.coef_by_noise["m"] == pytest.approx(np.array([fit(1, n).coef.mean for n in NOISE]), abs=1e-6)


@pytest.mark.parametrize(
    "prior",
    [
        lambda s: bl.GPrior(9 * s**2),
        lambda s: bl.Normal(sd=3 * s),
        lambda s: bl.NormalInverseGamma(0.5, 4 * s**2, 2, 0.1),
    ],
)
@pytest.mark.parametrize("hyper", ["laplace", "maximise"])
def test_unknown_noise_is_learned_again_at_each_scale(prior, hyper):
    def fit(scale):
        return bl.fit("log(y) ~ x + z", DATA, prior=prior(scale), hyper=hyper, weights=2 + X)

    found = bl.sensitivity({"m": fit(1)}, scales=SCALES)
    assert found.log_evidence["m"] == pytest.approx([fit(scale).log_evidence for scale in SCALES], abs=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"hyper": "integrate"}, {"noise": "ar1(x)"}, {"prior": bl.ARD()}, {"prior": bl.Shrink()}]
)
def test_a_clear_winner_with_learned_scales_is_reported_as_stable(options):
    fits = bl.compare([bl.fit(f, DATA, **options) for f in ("y ~ 1", "y ~ z", "y ~ poly(x, 2)")])
    found = bl.sensitivity(fits, DATA)
    assert not found.winner_changes
    assert "wins at every" in str(found)
    for name, values in found.log_evidence.items():
        assert values[found.scales == 1] == pytest.approx([fits.log_evidences[name]])
    # The default estimates owe nothing to the prior for the evidence.
    left = abs(found.coef[fits.best][0, 1:]).max() / abs(fits.fits[fits.best].coef.mean[1:]).max()
    assert left < 0.1 if "prior" in options else left == pytest.approx(1)


def test_it_moves_the_prior_that_gives_the_evidence():
    """For one slope, that is Zellner and Siow's with r = √2/4."""
    found = bl.sensitivity({"m": bl.fit("y ~ z", DATA, hyper="integrate")}, scales=SCALES)
    priors = [bl.ZellnerSiow(scale * 2**0.5 / 4) for scale in SCALES]
    want = [bl.fit("y ~ z", DATA, prior=prior, hyper="integrate").log_evidence for prior in priors]
    assert found.log_evidence["m"] == pytest.approx(want, abs=0.1)


def test_a_wide_prior_overturns_the_winner_and_the_text_says_where():
    y = 0.15 * X + 0.2 * np.sin(1 + np.arange(60) ** 2)
    models = {f"<{d}>": bl.Model(bl.Polynomial(d), bl.Normal(sd=0.2), noise_sd=0.2) for d in (0, 1)}
    found = bl.sensitivity(models, X, y, scales=[1, 1e4], noise=1)
    assert found.winners == [["<1>"], ["<0>"]]
    assert found.winner_changes
    assert "'<0>' with prior sds × 10000" in found.text
    assert "<0>" not in found._repr_html_()


def test_the_olympic_winner_depends_on_the_prior():
    models = {d: bl.Model(bl.Polynomial(d), bl.Normal(sd=10), noise_sd=0.05**0.5) for d in range(9)}
    fits = {d: model.fit(*tables.olympics()) for d, model in models.items()}
    assert "depends on the prior" in str(bl.sensitivity(fits))
    for (prior_variance, noise_variance), want in tables.olympic_evidence().items():
        found = bl.sensitivity(fits, scales=prior_variance**0.5 / 10, noise=(noise_variance / 0.05) ** 0.5)
        assert found.winners == [[np.argmax(want)]]
        assert np.ravel(list(found.log_evidence_grid.values())) == pytest.approx(want, abs=1e-7)


def test_one_fit_has_no_winner_to_change():
    found = bl.sensitivity("y ~ poly(x, 2) + s(z)", DATA)
    assert not found.winner_changes
    assert "log evidence runs from" in str(found)


def test_refusals():
    fit = bl.fit("y ~ x", DATA)
    with pytest.raises(bl.InputError, match="not the rows"):
        bl.sensitivity(fit, {**DATA, "y": Y + 1})
    with pytest.raises(bl.InputError, match="multipliers"):
        bl.sensitivity(fit, scales=[0, 1])
    with pytest.raises(bl.InputError, match="their rows"):
        bl.sensitivity(bl.Model(bl.Linear()))
