import itertools
import math

import mpmath
import numpy as np
import pytest
from scipy import special

import bayeslin as bl
from bayeslin.selection.enumeration import sweep
from bayeslin.selection.enumeration.bayes_factors import UnknownG
from tests import tables


def table(n=40, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, n))
    level = np.arange(n) % 3
    y = 3 + 0.6 * a + 0.3 * b**2 + 0.5 * (level == 1) + 0.8 * rng.normal(size=n)
    return {"a": a + 5, "b": b, "c": 10 * (c + a), "g": np.array(list("pqr"))[level], "y": y}


def columns(data):
    levels = np.column_stack([data["g"] == level for level in "qr"]) * 1.0
    b = data["b"][:, None]
    return {
        "a": data["a"][:, None],
        "g": levels,
        "c": data["c"][:, None],
        "poly(b, 2, raw=True)": b ** [1, 2],
    }


def brute_force(data, grid, log_prior, weights, intercept):
    """Each subset at each g of a grid: its probability, and the moments of all its weights and of σ²."""
    parts, y = columns(data), data["y"]
    owner = np.array([name for name, part in parts.items() for _ in part.T])
    design, dof = np.hstack(list(parts.values())), len(y) - intercept
    centre, level = (intercept * np.average(v, axis=0, weights=weights) for v in (design, y))
    x, t = (design - centre) * np.sqrt(weights)[:, None], (y - level) * np.sqrt(weights)
    total, inclusion, first, second, noise = 0, 0, 0, 0, 0
    for bits in itertools.product([False, True], repeat=len(parts)):
        own = np.isin(owner, np.array(list(parts))[list(bits)])
        inverse = np.zeros((len(own), len(own)))
        inverse[np.ix_(own, own)] = np.linalg.inv(x[:, own].T @ x[:, own])
        estimate = inverse @ x.T @ t
        r2 = (x @ estimate) @ t / (t @ t)
        logs = (dof - own.sum()) / 2 * np.log1p(grid) - dof / 2 * np.log1p(grid * (1 - r2))
        p, s = np.exp(logs + log_prior) * special.beta(2 + sum(bits), 7 - sum(bits)), grid / (1 + grid)
        variance = t @ t * (1 - s * r2) / (dof - 2)
        total, inclusion, noise = total + p.sum(), inclusion + p.sum() * np.array(bits), noise + p @ variance
        first = first + p @ s * estimate
        second = second + p @ s**2 * np.outer(estimate, estimate) + p @ (s * variance) * inverse
    mean, noise = first / total, noise / total
    cov = second / total - np.outer(mean, mean)
    rows = design[:3] - centre
    variances = np.diag(rows @ cov @ rows.T) + noise * (intercept / weights.sum() + 1 / weights.mean())
    return inclusion / total, mean, cov, level + rows @ mean, np.sqrt(variances)


G = np.exp(np.arange(-40, 80, 0.1))
PRIORS = [
    (bl.GPrior(7), np.array([7.0]), 0),
    (bl.HyperG(3.5), G, np.log(G) - 1.75 * np.log1p(G)),
    (bl.ZellnerSiow(0.5), G, -np.log(G) / 2 - 40 * 0.25 / 2 / G),
]


@pytest.mark.parametrize(("prior", "grid", "log_prior"), PRIORS)
@pytest.mark.parametrize("batch", [8, 2**16])
def test_everything_equals_brute_force(prior, grid, log_prior, batch, monkeypatch):
    monkeypatch.setattr(sweep, "_BATCH_ENTRIES", batch)
    data, weights = table(), np.linspace(1, 4, 40)
    found = bl.subsets(
        "y ~ " + " + ".join(columns(data)), data, prior=prior, model_prior=(2, 3), weights=weights
    )
    inclusion, mean, cov, predicted, sd = brute_force(data, grid, log_prior, weights, intercept=True)
    assert list(found.inclusion.values()) == pytest.approx(inclusion, abs=1e-10)
    assert found.coef.mean[1:] == pytest.approx(mean, abs=1e-10)
    assert found.coef.cov[1:, 1:] == pytest.approx(cov, abs=1e-10)
    prediction = found.predict({name: values[:3] for name, values in data.items()})
    assert prediction.mean == pytest.approx(predicted, abs=1e-9)
    assert prediction.sd == pytest.approx(sd, abs=1e-9)
    assert prediction.sample(40_000, rng=0).std(axis=0) == pytest.approx(sd, rel=0.02)
    assert found.coef.mean[0] == pytest.approx(
        predicted[0] - np.hstack(list(columns(data).values()))[0] @ mean
    )


@pytest.mark.parametrize("start", ["y ~ 1", "y ~ 0", "log(y) ~ 1"])
@pytest.mark.parametrize("prior", [bl.GPrior(), bl.ZellnerSiow(0.7)])
def test_it_agrees_with_single_fits(start, prior):
    data, options = table(), {"prior": prior, "counts": np.arange(40) % 3 + 0.5}
    found = bl.subsets(f"{start} + a + b + c", data, top=8, **options)
    models = [model for model in found.top if model.terms]
    fits = [bl.fit(" + ".join([start, *m.terms]), data, hyper="integrate", **options) for m in models]
    assert np.ptp([fit.log_evidence - m.log_bayes_factor for fit, m in zip(fits, models, strict=True)]) < 1e-7
    assert sum(model.probability for model in found.top) == pytest.approx(1)
    if start == "y ~ 0":
        mean = sum(m.probability * fit.predict(data).mean for fit, m in zip(fits, models, strict=True))
        assert found.predict(data).mean == pytest.approx(mean, abs=1e-7)


@pytest.mark.parametrize("n", [6, 47, 10**4, 10**7])
@pytest.mark.parametrize("n_subsets", [1, 2**25])
def test_hyper_g_factors_equal_the_hypergeometric_function(n, n_subsets):
    rng = np.random.default_rng(n)
    sizes = rng.integers(1, min(n - 1, 26), 12)
    gains = np.exp(rng.uniform(math.log(0.1 / n), math.log(min(30, 2000 / n)), 12))
    found = UnknownG(bl.HyperG(3), n, n - 1, int(sizes.max()), gains.max(), n_subsets).logs(sizes, gains)
    with mpmath.workdps(40):
        expected = [
            float(
                mpmath.log(
                    mpmath.hyp2f1((n - 1) / 2, 1, (k + 3) / 2, -mpmath.expm1(-gain), maxterms=10**6) / (k + 1)
                )
            )
            for k, gain in zip(sizes.tolist(), gains.tolist(), strict=True)
        ]
    assert found == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("prior", [bl.GPrior(), bl.HyperG()])
def test_dependent_and_oversized_subsets_have_no_probability(prior):
    data = table()
    data |= {"sum": data["a"] + data["b"], "same": np.full(40, 0.1)}
    found = bl.subsets("y ~ a + b + sum + same", data, prior=prior, top=16)
    assert found.inclusion["same"] == found.coef.sd[-1] == 0
    assert sorted(len(model.terms) for model in found.top) == [0, 1, 1, 1, 2, 2, 2]
    assert np.isfinite(found.coef.cov).all()
    few = bl.subsets("y ~ a + b + c + g", table(5), prior=prior, top=16)
    assert max(len(model.terms) + ("g" in model.terms) for model in few.top) == 3


@pytest.mark.parametrize("prior", [bl.GPrior(), bl.HyperG(), bl.ZellnerSiow()])
def test_units_offsets_and_exact_fits(prior):
    data = table()
    moved = {**data, "a": data["a"] + 1e6, "b": data["b"] * 1e-8, "y": data["y"] * 1e8}
    plain = bl.subsets("y ~ .", data, prior=prior).inclusion
    assert bl.subsets("y ~ .", moved, prior=prior).inclusion == pytest.approx(plain, abs=1e-8)
    exact = bl.subsets("y ~ .", {**data, "y": 2 * data["a"] - data["b"]}, prior=prior)
    assert exact.top[0].terms == ("a", "b")


def test_a_smooth_is_one_term_and_missing_rows_stay_in_place():
    data = table(300)
    found = bl.subsets("y ~ a + s(b, k=5) + c", data)
    assert found.top[0].terms == ("a", "s(b, k=5)")
    prediction = found.predict({"a": [5, math.nan, 50], "b": [0, 0, 0], "c": [0, 0, 0]})
    assert np.isnan(prediction.mean).tolist() == [False, True, False]
    assert prediction.extrapolated.tolist() == [False, False, True]
    assert "s(b, k=5)" in str(found)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ 1", {}, "no terms"),
        ("y ~ a + (1 | g)", {}, r"C\(g\)"),
        ("y ~ rbf(a, n=5)", {}, "bandwidth"),
        ("y ~ a", {"prior": bl.Flat()}, "GPrior"),
        ("y ~ a", {"model_prior": "flat"}, "model_prior"),
        ("y ~ a", {"model_prior": (1, 0)}, "positive"),
        ("y ~ " + " + ".join(f"sin({i + 1} * a)" for i in range(26)), {}, "ARD"),
        ("one ~ a", {}, "constant"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises(bl.InputError, match=words):
        bl.subsets(formula, {**table(), "one": np.ones(40)}, **options)


def test_hyper_g_refuses_a_single_fit():
    with pytest.raises(bl.InputError, match="subsets"):
        bl.fit("y ~ a", table(), prior=bl.HyperG())


@pytest.mark.parametrize(
    ("key", "options"),
    [
        ("g_n", {"prior": bl.GPrior(47)}),
        ("g_n_default_model_prior", {"model_prior": "beta-binomial"}),
        ("hyper_g_3", {"prior": bl.HyperG(3)}),
    ],
)
def test_uscrime(key, options):
    expected = tables.answers()["uscrime"][key]
    found = bl.subsets("y ~ .", tables.uscrime(), top=5, **options)
    assert found.inclusion == pytest.approx(expected["pip"], abs=1e-9)
    assert [list(model.terms) for model in found.top] == [model["vars"] for model in expected["top5"]]
    assert [m.log_bayes_factor for m in found.top] == pytest.approx(
        [m["log_bf"] for m in expected["top5"]], abs=1e-9
    )
    # BMS's own hyper-g inclusion probabilities are off by 3e-5, so its averages are no reference.
    if key != "hyper_g_3":
        assert [m.probability for m in found.top] == pytest.approx(
            [m["prob"] for m in expected["top5"]], abs=1e-9
        )
        assert found.coef.mean[1:] == pytest.approx(expected["post_mean"], abs=1e-9)
        assert found.coef.sd[1:] == pytest.approx(expected["post_sd"], abs=1e-9)


@pytest.mark.parametrize(("key", "r"), [("log_bf_r1", 1), ("log_bf_medium", 2**0.5 / 4)])
def test_uscrime_zellner_siow(key, r):
    expected = tables.answers()["uscrime"]["zellner_siow"]
    found = bl.subsets("y ~ .", tables.uscrime(), prior=bl.ZellnerSiow(r), top=2**15)
    logs = {frozenset(model.terms): model.log_bayes_factor for model in found.top}
    for model in expected:
        assert logs[frozenset(model["vars"])] == pytest.approx(model[key], abs=1e-9)
