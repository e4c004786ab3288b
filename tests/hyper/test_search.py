"""The search ends at the best mode, on seeded problems of every shape."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.hyper import integration, search


def problem(seed):
    """Correlated columns of very different sizes, more or fewer than the rows, and any level of noise."""
    rng = np.random.default_rng(seed)
    n, k = rng.integers(5, 80), rng.integers(1, 60)
    x = rng.normal(size=(n, k)) * np.exp(-np.arange(k) * rng.uniform(0, 0.6)) @ rng.normal(size=(k, k))
    x *= 10 ** rng.uniform(-2, 2, k)
    return x, x @ (rng.normal(size=k) / x.std(axis=0)) + 10 ** rng.uniform(-3, 1) * rng.normal(size=n)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("prior", [bl.Shrink(), bl.Normal()], ids=["shrink", "ridge"])
def test_one_scale_is_at_the_top_of_its_profile(seed, prior):
    x, y = problem(seed)
    state = bl.Model(bl.Intercept() + bl.Linear(), prior).fit(x, y).state
    objective, top = state.objective, state.best.value
    assert state.converged
    assert abs(objective.gradient(state.best, objective.free)).max() < 1e-5
    assert all(objective.at(state.mode + step).value <= top for step in np.arange(-8.5, 20))


@pytest.mark.parametrize("seed", range(15))
def test_several_scales_are_at_a_maximum(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(10, 300)
    a, b, g = rng.uniform(size=n), rng.lognormal(size=n), rng.integers(0, 8, n)
    y = (
        np.sin(rng.uniform(0, 30) * a)
        + np.log(b)
        + rng.normal(size=8)[g]
        + 10 ** rng.uniform(-2, 0) * rng.normal(size=n)
    )
    state = bl.fit("y ~ s(a) + s(b) + (1 | g)", {"a": a, "b": b, "g": g, "y": y}).state
    objective, top = state.objective, state.best.value
    assert state.converged
    assert abs(objective.gradient(state.best, objective.free)).max() < 1e-5
    assert all(objective.at(state.mode + step).value < top for step in 2 * rng.normal(size=(60, 3)))


def test_the_evidence_with_a_learned_scale_is_near_its_integral():
    x, y = problem(3)
    laplace, exact = (
        bl.Model(bl.Intercept() + bl.Linear(), hyper=h).fit(x, y) for h in ("laplace", "integrate")
    )
    assert laplace.log_evidence == pytest.approx(exact.log_evidence, abs=0.15)


def table(n=120):
    rng = np.random.default_rng(1)
    x, z, g, t = rng.uniform(size=n), rng.normal(size=n), rng.integers(0, 9, n), np.arange(n)
    effects = rng.normal(size=(3, 9))[:, g]
    y = np.sin(5 * x) + effects[0] + effects[1] * x + 0.3 * effects[2] * z + g % 2 + 0.4 * rng.normal(size=n)
    return {"x": x, "z": z, "g": g, "t": t, "treated": g % 2, "y": y}


@pytest.mark.parametrize("solver", ["dense", "function", "sparse"])
@pytest.mark.parametrize("for_evidence", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"prior": {"z": bl.Normal(1, 2)}}, {"noise_sd": 0.3}, {"hyper": "maximise"}]
)
def test_derivatives_match_differences(solver, for_evidence, options):
    state = bl.fit("y ~ treated + s(x, k=7) + z + (x + z | g)", table(), solver=solver, **options).state
    objective = (state.for_evidence if for_evidence else state).objective
    free, step = objective.free, 1e-4
    at = objective.at(
        objective.start
        + np.random.default_rng(0).normal(0, 0.5, len(objective.start))
        * np.isin(range(len(objective.start)), free)
    )
    sides = [
        (objective.moved(at.point, entry, -step), objective.moved(at.point, entry, step)) for entry in free
    ]
    gradient = [(above.value - below.value) / (2 * step) for below, above in sides]
    hessian = [
        (objective.gradient(above, free) - objective.gradient(below, free)) / (2 * step)
        for below, above in sides
    ]
    assert_allclose(objective.gradient(at, free), gradient, atol=1e-5)
    assert_allclose(objective.hessian(at, free)[0], hessian, atol=1e-3)


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(search, "_MOST_STEPS", 1)
    assert "did not converge" in str(bl.fit("y ~ s(x) + (x + z | g)", table()))


def test_any_number_of_hyperparameters_can_be_integrated(monkeypatch):
    """Importance sampling agrees with the lattice on three, and with the default's intervals on more."""
    formula, new = "y ~ s(x, k=7) + (z || g)", {"x": [0.1, 0.9], "z": [1, -1], "g": [0, 99]}
    lattice = bl.fit(formula, table(), hyper="integrate").state
    monkeypatch.setattr(integration, "_LATTICES", {})
    sampled = bl.fit(formula, table(), hyper="integrate").state
    assert sampled.log_score == pytest.approx(lattice.log_score, abs=0.02)
    a, b = (bl.Posterior(state).predict(new, noise=False) for state in (lattice, sampled))
    assert_allclose(b.interval(), a.interval(), atol=0.03 * a.sd.min())
    a, b = (
        bl.fit("y ~ s(x, k=7) + z + (x + z | g)", table(), hyper=h).coef["z"] for h in ("auto", "integrate")
    )
    assert_allclose(np.ptp(a.interval()), np.ptp(b.interval()), rtol=0.1)
