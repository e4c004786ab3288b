import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeslin as bl
from bayeslin.fitting.state import State
from bayeslin.storage.kinds import KINDS
from tests.storage.editing import SAMPLES, pack, slots, unpack
from tests.storage.samples.make import FUNCTIONS, MODELS, MORE, NEW, ROWS, results, table


def reloaded(fit, tmp_path, functions=()):
    bl.save(fit, tmp_path / "model.npz")
    return bl.load(tmp_path / "model.npz", functions)


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_fit_does_exactly_what_the_saved_one_does(name, tmp_path, monkeypatch):
    make, given = MODELS[name]
    saved, new = make(ROWS), given(NEW)[0]
    with monkeypatch.context() as patch:
        patch.delattr(State, "infer")
        loaded = reloaded(saved, tmp_path, FUNCTIONS.get(name, ()))
        assert str(loaded) == str(saved)
        assert results(name, loaded) == results(name, saved)
    assert_array_equal(loaded.predict(new).sample(2, rng=1), saved.predict(new).sample(2, rng=1))
    assert_array_equal(loaded.sample_functions(2, rng=1)(new), saved.sample_functions(2, rng=1)(new))
    updated = saved.update(*given(MORE))
    assert results(name, loaded.update(*given(MORE))) == results(name, updated)
    assert results(name, reloaded(updated, tmp_path, FUNCTIONS.get(name, ()))) == results(name, updated)
    if name != "ar1":  # One series cannot have each time twice.
        assert results(name, bl.merge([loaded, saved])) == results(name, bl.merge([saved, saved]))


@pytest.mark.parametrize("name", MODELS)
def test_the_samples_of_version_1_open(name):
    expected = json.loads((SAMPLES / "expected.json").read_text())[name]
    fit = bl.load(SAMPLES / f"{name}.npz", FUNCTIONS.get(name, ()))
    for key, values in results(name, fit).items():
        assert_allclose(values, expected[key], rtol=1e-8)
    assert fit.update(*MODELS[name][1](MORE)).n_rows > fit.n_rows


def test_a_fit_that_auto_chose(tmp_path):
    fit = bl.auto(table(200, 0), "y", quiet=True)
    assert str(reloaded(fit, tmp_path)) == str(fit)


@pytest.mark.parametrize("n_rows", [0, 3])
def test_the_posterior_of_a_stream(tmp_path, n_rows):
    stream = bl.Model(bl.Linear(), bl.Normal(sd=[1, 2]), noise_sd=0.3).online(forget=0.9)
    for i in range(n_rows):
        stream.learn([1.0, i], 2.0)
    fit = stream.posterior()
    assert_array_equal(reloaded(fit, tmp_path).predict([[1, 2]]).sd, fit.predict([[1, 2]]).sd)


def test_a_fit_that_would_not_load_is_not_written(tmp_path):
    broken = bl.Posterior(replace(bl.fit("y ~ x", ROWS).state, log_evidence=np.nan))
    with pytest.raises(bl.InputError, match="not saved"):
        bl.save(broken, tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


def test_the_samples_hold_every_kind():
    headers = [unpack(path)[0] for path in SAMPLES.glob("*.npz")]
    assert {node[key] for node, key in slots(headers) if key == "kind"} >= set(KINDS)


def test_every_public_basis_prior_and_noise_model_has_a_kind():
    names = {home.rpartition(".")[2] for home in KINDS.values()}
    homes = ("bases.", "inference.priors", "inference.noise.")
    assert {name for name, home in bl._HOMES.items() if home.startswith(homes)} - names == {"Basis"}


def test_an_absent_field_takes_its_default(tmp_path):
    header, arrays = unpack(SAMPLES / "linear.npz")
    for field in ("notes", "held", "occam", "hyper"):
        del header["state"]["setup"][field]
    assert str(bl.load(pack(tmp_path / "m.npz", header, arrays))) == str(bl.load(SAMPLES / "linear.npz"))


def test_a_file_that_was_compressed_afterwards_opens(tmp_path):
    path = pack(tmp_path / "m.npz", *unpack(SAMPLES / "smooth.npz"), write=np.savez_compressed)
    assert str(bl.load(path)) == str(bl.load(SAMPLES / "smooth.npz"))


def test_the_size_does_not_grow_with_the_rows(tmp_path):
    for n in (100, 10_000):
        bl.save(bl.fit("y ~ s(x) + g", table(n, 0)), tmp_path / str(n))
    assert (tmp_path / "10000").stat().st_size < (tmp_path / "100").stat().st_size + 100


def test_custom_functions_are_given_again_in_order(tmp_path):
    basis = bl.Custom(np.sin) * (bl.Intercept() + bl.Linear()) + bl.Custom(np.cos)
    fit = bl.Model(basis).fit(ROWS["x"], ROWS["y"])
    loaded = reloaded(fit, tmp_path, [np.sin, np.cos])
    assert_array_equal(loaded.predict(NEW["x"]).mean, fit.predict(NEW["x"]).mean)
    for functions in ((), np.sin):
        with pytest.raises(bl.InputError, match=r"functions=.*'sin', 'cos'"):
            bl.load(tmp_path / "model.npz", functions)


def test_a_basis_of_the_users_own_is_refused_before_anything_is_written(tmp_path):
    @dataclass(frozen=True, eq=False)
    class Mine(bl.Linear):
        pass

    with pytest.raises(bl.InputError, match=r"Mine.*Custom"):
        bl.save(bl.Model(Mine()).fit(ROWS["x"], ROWS["y"]), tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


def test_arguments_in_the_wrong_order_are_named():
    with pytest.raises(bl.InputError, match="a fit and then a path"):
        bl.save("model.npz", bl.load(SAMPLES / "linear.npz"))
