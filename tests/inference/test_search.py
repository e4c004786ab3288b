"""The search ends at the best mode, on seeded problems of every shape."""

import numpy as np
import pytest

import bayeslin as bl


def problem(seed):
    """Correlated columns of very different sizes, more or fewer than the rows, and any level of noise."""
    rng = np.random.default_rng(seed)
    n, k = rng.integers(5, 80), rng.integers(1, 60)
    x = rng.normal(size=(n, k)) * np.exp(-np.arange(k) * rng.uniform(0, 0.6)) @ rng.normal(size=(k, k))
    x *= 10 ** rng.uniform(-2, 2, k)
    return x, x @ (rng.normal(size=k) / x.std(axis=0)) + 10 ** rng.uniform(-3, 1) * rng.normal(size=n)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("prior", [None, bl.Normal()], ids=["default", "ridge"])
def test_one_scale_is_at_the_top_of_its_profile(seed, prior):
    x, y = problem(seed)
    state = bl.Model(bl.Intercept() + bl.Linear(), prior).fit(x, y).state
    _, system, objective = state.machinery
    top = objective.value(state.factor)
    assert abs(objective.gradient(state.factor)).max() < 1e-5
    assert all(objective.value(system.factor(state.mode + step)) <= top for step in np.arange(-8.5, 20))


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
    _, system, objective = state.machinery
    top = objective.value(state.factor)
    assert abs(objective.gradient(state.factor)).max() < 1e-5
    assert all(
        objective.value(system.factor(state.mode + step)) < top for step in 2 * rng.normal(size=(60, 4))
    )


def test_the_evidence_with_a_learned_scale_is_near_its_integral():
    x, y = problem(3)
    laplace, exact = (
        bl.Model(bl.Intercept() + bl.Linear(), hyper=h).fit(x, y) for h in ("laplace", "integrate")
    )
    assert laplace.log_evidence == pytest.approx(exact.log_evidence, abs=0.15)
