import math

import numpy as np
import pytest
from scipy import integrate, special

import bayeslin as bl
from bayeslin.hyper.scan import NO_POSTERIOR, best_between

X = np.linspace(0, 1, 50)
NOISE = 0.1 * np.random.default_rng(0).normal(size=50)


def cubic(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-5, 5, 100)
    return x, 5 * x**3 - x**2 + x + 150**0.5 * rng.normal(size=100)


@pytest.mark.parametrize(
    "options", [{}, {"hyper": "maximise"}, {"prior": bl.Normal(sd=1), "noise_sd": 150**0.5}]
)
def test_a_cubic_is_found_among_orders_0_to_8(options):
    model = bl.Model(bl.Polynomial(range(9)), **options)
    orders = [model.fit(*cubic(seed)).hyperparameters["order"] for seed in range(10)]
    assert orders.count(3) >= 9


@pytest.mark.parametrize("hyper", ["laplace", "maximise"])
def test_a_chosen_order_is_paid_for_unless_maximised(hyper):
    each = [bl.Model(bl.Polynomial(d), hyper=hyper).fit(*cubic(0)).log_evidence for d in range(9)]
    expected = max(each) if hyper == "maximise" else special.logsumexp(each) - math.log(9)
    assert bl.Model(bl.Polynomial(range(9)), hyper=hyper).fit(*cubic(0)).log_evidence == pytest.approx(
        expected
    )


def test_orders_without_a_posterior_are_passed_over():
    fit = bl.Model(bl.Polynomial(), noise_sd=0.1, prior=bl.Flat()).fit(X[:4], NOISE[:4])
    assert fit.hyperparameters["order"] <= 3


@pytest.mark.parametrize("options", [{}, {"prior": bl.Normal(sd=1), "noise_sd": 0.1}])
def test_wide_bumps_win_on_a_line_and_lose_on_a_fast_sine(options):
    def fit(bandwidth, y):
        return bl.Model(bl.RBF(100, span=(0, 1), bandwidth=bandwidth), **options).fit(X, y)

    line, sine = 2 * X + NOISE, np.sin(40 * X) + NOISE
    assert bl.compare({h: fit(h, line) for h in (0.01, 1)}).best == 1
    assert np.std(fit(0.01, line).predict(X).mean - line) < np.std(fit(1, line).predict(X).mean - line)
    assert bl.compare({h: fit(h, sine) for h in (0.01, 1)}).best == 0.01
    assert [fit([0.01, 1], y).hyperparameters["bandwidth"] for y in (line, sine)] == [1, 0.01]


@pytest.mark.parametrize("hyper", ["laplace", "maximise"])
@pytest.mark.parametrize("ripple", [0, 0.1, 0.14])
def test_a_learned_bandwidth_matches_a_fine_grid(hyper, ripple):
    def fit(bandwidth):
        y = np.sin(4 * X) + ripple * np.sin(45 * X) + NOISE / 2
        return bl.Model(bl.RBF(25, bandwidth=bandwidth), hyper=hyper).fit(X, y)

    grid = np.array([fit(h).log_evidence for h in np.geomspace(0.008, 20, 100)])
    learned = fit(None)
    assert fit(learned.hyperparameters["bandwidth"]).log_evidence > grid.max() - 0.02
    if hyper == "laplace":
        assert learned.log_evidence == pytest.approx(special.logsumexp(grid) - math.log(99), abs=0.2)


def test_two_bandwidths_are_learned_together():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(200, 2))
    y = np.sin(3 * x[:, 0]) + np.sin(25 * x[:, 1]) + 0.1 * rng.normal(size=200)
    found = bl.Model(bl.RBF(8, on=0) + bl.RBF(20, on=1)).fit(x, y).hyperparameters
    assert found["bandwidth of RBF"] > 3 * found["bandwidth of RBF 2"]


def test_integrating_keeps_the_choice_that_laplace_makes():
    laplace, integrated = (
        bl.Model(bl.RBF(20), hyper=hyper).fit(X, np.sin(9 * X) + NOISE) for hyper in ("laplace", "integrate")
    )
    assert integrated.hyperparameters["bandwidth"] == laplace.hyperparameters["bandwidth"]
    assert integrated.log_evidence == pytest.approx(laplace.log_evidence, abs=0.1)
    assert integrated.state.nodes is not None


@pytest.mark.parametrize(
    "curve",
    [
        lambda u: -((u - 1.03) ** 2) / 0.001,
        lambda u: -((u + 0.4) ** 2) / 4,
        lambda u: np.logaddexp(-((u + 2) ** 2), 1 - (u - 1.52) ** 2 / 0.02),
        lambda u: 3 * u,
        lambda u: -40 * u,
        lambda u: 0 * u,
        lambda u: np.where(u > 2, NO_POSTERIOR, -((u - 0.5) ** 2) * 9),
    ],
)
def test_the_search_finds_the_top_and_the_area_inside_its_limits(curve):
    tried = []
    scan = best_between(lambda h: tried.append(h) or float(curve(math.log(h))), (math.exp(-3), math.exp(3)))
    top, at, cost, u = scan.scores.max(), scan.best, scan.log_occam, np.linspace(-3, 3, 60_001)
    assert top == pytest.approx(curve(u).max(), abs=0.01)
    assert top == pytest.approx(curve(math.log(at)))
    assert cost == pytest.approx(math.log(integrate.trapezoid(np.exp(curve(u) - top), u) / 6), abs=0.1)
    assert abs(np.log(tried)).max() < 3 + 1e-12
    assert len(tried) < 60
