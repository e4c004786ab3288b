"""Updates and merges that grow the basis."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl


def table(seed=0, n=120):
    rng = np.random.default_rng(seed)
    x, z = np.sort(rng.uniform(0, 10, n)), rng.normal(size=n)
    g = np.array(list("dcbae"))[np.minimum((x / 2 + rng.uniform(0, 1.5, n)).astype(int), 4)]
    y = 5 + np.sin(x) + z / 2 + (g == "a") + 0.2 * rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": y, "w": rng.uniform(0.5, 2, n)})


def assert_equal(a, b, data):
    assert a.coef.names == b.coef.names
    assert (a.n_rows, a.n_dropped) == (b.n_rows, b.n_dropped)
    assert a.log_evidence == pytest.approx(b.log_evidence, abs=1e-6)
    for found, want in ((a.predict(data), b.predict(data)), (a.coef, b.coef)):
        assert_allclose([found.mean, found.sd], [want.mean, want.sd], atol=1e-6, rtol=1e-6)


GROWING = [
    "y ~ s(x, k=8) + g",
    "y ~ s(x, k=6, by=g)",
    "y ~ te(x, z, k=4)",
    "y ~ poly(x, 4) + z * g",
    "y ~ poly(x, 2, raw=True) * z",
    "log(y) ~ s(x, k=8) + (z | g)",
    "y ~ 0 + g + season(x, 6.28, n=2)",
    "y ~ x + (0 + poly(z, 2) | g)",
]


@pytest.mark.parametrize("formula", GROWING)
@pytest.mark.parametrize("solver", ["dense", "function", "sparse"])
@pytest.mark.parametrize("seed", [0, 1])
def test_any_order_and_batch_size_equals_a_batch_fit_on_the_grown_basis(formula, solver, seed):
    data, rng = table(seed), np.random.default_rng(seed)
    data.loc[[3, 100], "y"] = np.nan
    first = bl.fit(formula, data[40:80], weights="w", solver=solver)
    rest = rng.permutation(np.r_[:40, 80:120])
    batches = [data.iloc[rows] for rows in np.split(rest, [7, 10, 50])]
    fit = first
    for batch in batches:
        fit = fit.update(batch)
    assert first.n_rows == 40
    assert not fit.predict(data.dropna()).extrapolated.any()
    assert_equal(fit, first.model.fit(data), data)
    assert_equal(fit, bl.merge([first.model.fit(pd.concat(batches)), first]), data)


def test_new_levels_give_the_coefficients_of_a_fresh_fit():
    data = table()
    assert_equal(bl.fit("y ~ z * g", data[:30]).update(data[30:]), bl.fit("y ~ z * g", data), data)


def test_levels_that_were_numbers_can_be_joined_by_text():
    first, more = {"g": [10, 9, 10, 9], "y": [1, 2, 1.2, 2.1]}, {"g": ["x", "9"], "y": [5, 2.2]}
    whole = {"g": ["10", "9", "10", "9", "x", "9"], "y": first["y"] + more["y"]}
    assert_equal(bl.fit("y ~ C(g)", first).update(more), bl.fit("y ~ C(g)", whole), whole)


def test_a_smooth_will_not_grow_without_bound():
    with pytest.raises(bl.InputError, match=r"'x'.*Refit"):
        bl.fit("y ~ s(x)", table()).update({"x": [1e4], "y": [0]})


def test_shards_with_other_knots_or_options_are_refused():
    a, b = table(0), table(1)
    with pytest.raises(bl.InputError, match="span="):
        bl.merge([bl.fit("y ~ s(x)", a), bl.fit("y ~ s(x)", b)])
    with pytest.raises(bl.InputError, match="noise_sd"):
        bl.merge([bl.fit("y ~ x", a), bl.fit("y ~ x", b, noise_sd=1)])
    shards = [bl.fit("y ~ s(x, span=(0, 10)) + g", shard) for shard in (a, b)]
    assert_equal(bl.merge(shards), bl.fit("y ~ s(x, span=(0, 10)) + g", pd.concat([a, b])), a)


def test_a_learned_bandwidth_stays():
    data = table()
    fit = bl.fit("y ~ rbf(x, n=20)", data[::2])
    assert fit.update(data[1::2]).hyperparameters["bandwidth"] == fit.hyperparameters["bandwidth"]


@pytest.mark.parametrize("solver", ["dense", "function", "sparse"])
def test_a_fit_pickles(solver):
    data = table()
    fit = bl.fit("y ~ rbf(x, n=20, bandwidth=2) + (1 | g)", data, solver=solver)
    str(fit)
    assert_equal(pickle.loads(pickle.dumps(fit)), fit, data)
