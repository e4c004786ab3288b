import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeslin as bl
from bayeslin.fitting.state import State
from bayeslin.storage.schema import KINDS, SCHEMA
from tests.storage.editing import SAMPLES, pack, slots, unpack
from tests.storage.samples.make import FUNCTIONS, MODELS, MORE, NEW, ROWS, results, table


def reloaded(fit, tmp_path, functions=()):
    bl.save(fit, tmp_path / "model.npz")
    return bl.load(tmp_path / "model.npz", functions)


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_fit_does_exactly_what_the_saved_one_does(name, tmp_path, monkeypatch):
    make, given = MODELS[name]
    saved, new = make(ROWS), given(NEW)[0]
    bl.save(saved, tmp_path / "saved.npz")
    with monkeypatch.context() as patch:
        patch.delattr(State, "infer")
        loaded = bl.load(tmp_path / "saved.npz", FUNCTIONS.get(name, ()))
        found = results(name, loaded)
    assert found == results(name, saved)
    assert str(loaded) == str(saved)
    assert_array_equal(loaded.predict(new).sample(2, rng=1), saved.predict(new).sample(2, rng=1))
    assert_array_equal(loaded.sample_functions(2, rng=1)(new), saved.sample_functions(2, rng=1)(new))
    updated = saved.update(*given(MORE))
    assert results(name, loaded.update(*given(MORE))) == results(name, updated)
    assert results(name, reloaded(updated, tmp_path, FUNCTIONS.get(name, ()))) == results(name, updated)
    if "ar1" not in name:  # One series cannot have each time twice.
        assert results(name, bl.merge([loaded, saved])) == results(name, bl.merge([saved, saved]))


@pytest.mark.parametrize(
    "path", sorted(SAMPLES.parent.glob("v*/*.npz")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_the_samples_of_every_version_open(path):
    name, expected = path.stem, json.loads(path.with_name("expected.json").read_text())
    fit = bl.load(path, FUNCTIONS.get(name, ()))
    for key, values in results(name, fit).items():
        assert_allclose(values, expected[name][key], rtol=1e-8)
    assert fit.update(*MODELS[name][1](MORE)).n_rows > fit.n_rows


@pytest.mark.parametrize("name", ["linear", "slopes", "by", "order"])
def test_the_defaults_of_format_1_can_still_be_asked_for(name):
    old = bl.load(SAMPLES.with_name("v1") / f"{name}.npz")
    even = f"span=(0, {ROWS['x'].max()}), shared=TRUE, by="
    new = bl.fit(
        old.formula.replace(" | ", " || ").replace("by=", even), ROWS, prior=bl.Shrink(), hyper="laplace"
    )
    assert_allclose(new.predict(ROWS).interval(), old.predict(ROWS).interval(), rtol=1e-6)
    assert new.log_evidence == pytest.approx(old.log_evidence, abs=1e-5)


def test_the_mode_is_saved_by_name(tmp_path):
    header, arrays = unpack(SAMPLES / "groups.npz")
    header["hyperparameters"].reverse()
    member = header["state"]["mode"]["member"]
    arrays[member] = arrays[member][::-1].copy()
    assert str(bl.load(pack(tmp_path / "m.npz", header, arrays))) == str(bl.load(SAMPLES / "groups.npz"))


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
    broken = bl.Posterior(replace(bl.fit("y ~ x", ROWS).state, known_evidence=np.nan))
    with pytest.raises(bl.InputError, match="not saved"):
        bl.save(broken, tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


def test_the_samples_hold_every_kind():
    headers = [unpack(path)[0] for path in SAMPLES.glob("*.npz")]
    assert {node[key] for node, key in slots(headers) if key == "kind"} >= set(SCHEMA)


def test_every_public_basis_prior_and_noise_model_has_a_kind():
    names = {cls.__name__ for cls in KINDS}
    homes = ("bases.", "priors.stated", "noise.")
    assert {name for name, home in bl._HOMES.items() if home.startswith(homes)} - names == {"Basis"}


def test_an_absent_field_takes_its_default(tmp_path):
    header, arrays = unpack(SAMPLES / "linear.npz")
    del header["state"]["notes"], header["state"]["log_occam"]
    del header["state"]["setup"]["held"], header["state"]["setup"]["hyper"]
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


def test_format_1_keeps_times_as_levels_as_they_were_written():
    fit = bl.load(SAMPLES.with_name("v1_times_as_levels.npz"))
    new = {"t": ["2024-01-01 00:00:00+01:00", "2024-01-05 00:00:00+01:00"]}
    assert_allclose(fit.predict(new).mean, [10.4848728, 49.52549547])
