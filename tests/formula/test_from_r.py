"""What R's formulas add, through fits: the order of levels, offsets, frozen summaries and mgcv's smooths."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayeslin as bl
from bayeslin.errors import InputError

ARMS = ["unused", "placebo", "drug", "both"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    x, z, w = rng.random((3, 240)) * [[1], [1], [30]]
    arm, g = rng.choice(ARMS[1:], 240), rng.integers(0, 8, 240)
    y = 5 + 2 * x + w + (arm == "drug") * (1 + x) + rng.normal(0, 0.3, 240) + np.sin(g) / 3
    return pd.DataFrame({"x": x, "z": z, "w": w, "g": g, "arm": pd.Categorical(arm, ARMS), "y": y})


def least_squares(y, *columns):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), *columns]).astype(float), y)[0]


def reloaded(fit, folder):
    bl.save(fit, folder / "fit.npz")
    return bl.load(folder / "fit.npz")


def test_the_first_declared_level_is_the_reference(data, tmp_path):
    drug, both, formula = data.arm == "drug", data.arm == "both", "y ~ arm*x"
    expected = least_squares(data.y, drug, both, data.x, drug * data.x, both * data.x)
    enum = pl.DataFrame({"y": data.y, "x": data.x, "arm": pl.Series(data.arm.tolist(), dtype=pl.Enum(ARMS))})
    first, rest = data[data.arm != "placebo"], data[data.arm == "placebo"]
    fits = [
        bl.fit(formula, data),
        bl.fit(formula, enum),
        bl.fit(formula, data, solver="sparse"),
        reloaded(bl.fit(formula, first), tmp_path).update(rest.astype({"arm": str})),
        bl.merge([bl.fit(formula, data[drug]), bl.fit(formula, data[~drug])]),
    ]
    for fit in fits:
        assert fit.coef.names == ["Intercept", "arm[drug]", "arm[both]", "x", "arm:x[drug]", "arm:x[both]"]
        assert fit.coef.mean == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    "term", ["relevel(arm, 'drug')", "C(arm, ref='drug')", "factor(arm, levels=c('drug', 'placebo'))"]
)
def test_a_chosen_reference_changes_only_the_reported_coefficients(data, term):
    fit, plain = (bl.fit(f"y ~ w + {own} + s(x, by=arm)", data) for own in (term, "arm"))
    assert [name.rpartition("[")[2] for name in fit.coef.names[2:4]] == ["placebo]", "both]"]
    assert fit.predict(data).sd == pytest.approx(plain.predict(data).sd, rel=1e-4)
    assert fit.log_evidence == pytest.approx(plain.log_evidence, abs=1e-4)
    expected = least_squares(data.y, data.arm == "placebo", data.arm == "both")
    assert bl.fit(f"y ~ {term}", data).coef.mean == pytest.approx(expected)


def test_many_levels_keep_their_declared_order():
    rng = np.random.default_rng(0)
    order, g, y = rng.permutation(300), np.arange(900) % 300, rng.normal(size=900)
    fit = bl.fit("y ~ g", pd.DataFrame({"y": y, "g": pd.Categorical(g, order)}))
    means = y.reshape(3, 300).mean(axis=0)[order]
    assert fit.coef.names[1:] == [f"g[{level}]" for level in order[1:]]
    assert fit.coef.mean == pytest.approx([means[0], *(means[1:] - means[0])], abs=1e-8)


def test_a_reference_that_no_row_has_is_refused(data):
    with pytest.raises(InputError, match=r"'unused' is in no complete row of 'arm'.*'placebo', 'drug'"):
        bl.fit("y ~ C(arm, ref='unused')", data)


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("s(x) + arm + (1 | g)", {}),
        ("x + (1 | g)", {"solver": "sparse"}),
        ("x + z", {"solver": "function"}),
        ("0 + x + z", {"prior": bl.Normal(1, 2)}),
        ("x + z", {"prior": bl.Shrink()}),
        ("x + z", {"prior": bl.GPrior()}),
        ("x", {"noise": "~ z"}),
        ("x", {"noise": "ar1(z)"}),
    ],
)
def test_an_offset_is_a_shift_of_the_target(data, tmp_path, right, options):
    fit = reloaded(bl.fit(f"y ~ {right} + offset(w)", data, **options), tmp_path)
    shifted, new = bl.fit(f"I(y - w) ~ {right}", data, **options), data[:9].assign(z=data.z + 1)
    assert fit.log_evidence == pytest.approx(shifted.log_evidence, abs=1e-4)
    assert fit.predict(new).mean == pytest.approx(shifted.predict(new).mean + new.w.to_numpy(), rel=1e-5)
    assert fit.predict(new).sd == pytest.approx(shifted.predict(new).sd, rel=1e-4)
    assert (fit.coef["offset(w)"].mean, fit.coef["offset(w)"].sd) == (1, 0)


def test_an_offset_far_larger_than_the_noise_keeps_the_digits(data):
    table = data.assign(y=data.y - data.w + 1e7 * data.w)
    fit, shifted = bl.fit("y ~ s(x) + offset(1e7*w)", table), bl.fit("I(y - w) ~ s(x)", data)
    assert fit.noise_sd == pytest.approx(shifted.noise_sd, rel=1e-5)


def test_an_offset_updates_compares_and_takes_no_prior(data):
    whole, first = bl.fit("y ~ x + offset(w)", data), bl.fit("y ~ x + offset(w)", data[:-1])
    stream = first.online()
    stream.learn(data.iloc[-1].to_dict())
    assert first.update(data[-1:]).coef.mean == pytest.approx(whole.coef.mean)
    assert stream.predict(data[:1]).mean == pytest.approx(whole.predict(data[:1]).mean)
    assert bl.compare({"with": whole, "without": bl.fit("y ~ x", data)}).probabilities["with"] > 0.99
    with pytest.raises(InputError, match="coefficient 1"):
        bl.fit("y ~ x + offset(w)", data, prior={"offset(w)": bl.Normal(0, 1)})
    with pytest.raises(InputError, match="Subtract"):
        bl.subsets("y ~ x + z + offset(w)", data)


def test_scale_is_frozen_from_all_the_first_rows(data, tmp_path):
    table = data[["x", "w", "y"]].sort_values("w").reset_index(drop=True)
    table.loc[0, "y"] = table.loc[1, "w"] = np.nan
    table.to_csv(tmp_path / "rows.csv", index=False)
    later, mean, sd = data[["x", "w", "y"]].assign(w=data.w + 9), table.w.mean(), table.w.std()
    every = pd.concat([table, later]).dropna()
    for rows in (table, tmp_path / "rows.csv", dd.from_pandas(table, npartitions=3)):
        fit = reloaded(bl.fit("y ~ scale(w)", rows), tmp_path).update(later)
        assert fit.coef.names == ["Intercept", "scale(w)"]
        assert fit.coef.mean == pytest.approx(least_squares(every.y, (every.w - mean) / sd), rel=1e-10)
        assert fit.derivative({"w": [3.0]}).mean == pytest.approx(fit.coef.mean[1] / sd)
    with pytest.raises(InputError, match="does not vary"):
        bl.fit("y ~ scale(w)", table.assign(w=0.1))


def test_a_comparison_with_text_is_saved_and_differentiated(data, tmp_path):
    fit = reloaded(bl.fit("y ~ w + x + I(x*(arm == 'drug'))", data), tmp_path)
    *_, slope, extra = least_squares(data.y, data.w, data.x, data.x * (data.arm == "drug"))
    new = {"w": [1, 1], "x": [0.5, 0.5], "arm": ["new", "drug"]}
    assert fit.derivative(new, "x").mean == pytest.approx([slope, slope + extra])


def test_a_column_named_true_is_not_the_constant(data):
    fit = bl.fit("y ~ I(x + TRUE)", data.assign(TRUE=data.w))
    assert fit.coef.mean == pytest.approx(least_squares(data.y, data.x + data.w))


def test_ti_leaves_the_main_effects_to_their_own_terms():
    rng = np.random.default_rng(1)
    x, z = rng.exponential(size=1500) / 3, rng.random(1500)
    joint = 6 * (x - x.mean()) * (z**2 - (z**2).mean())
    table = {"x": x, "z": z, "y": np.sin(3 * x) + np.cos(5 * z) + joint + rng.normal(0, 0.1, 1500)}
    fit = bl.fit("y ~ s(x) + s(z) + ti(x, z)", table)
    assert np.std(fit.effect("ti(x, z)", table).mean - joint) < 0.03
    assert np.std(fit.effect("s(z)", table).mean - np.cos(5 * z)) < 0.03


def test_a_cyclic_curve_repeats():
    rng = np.random.default_rng(2)
    hour, grid = rng.integers(0, 24, 500), np.linspace(-24, 48, 50)
    table = {"hour": hour, "y": np.sin(hour * np.pi / 12) + rng.normal(0, 0.1, 500)}
    fit = bl.fit("y ~ s(hour, bs='cc', span=(0, 24))", table)
    assert fit.predict_mean({"hour": grid}) == pytest.approx(np.sin(grid * np.pi / 12), abs=0.05)


def test_m_penalises_the_integral_of_the_squared_slope(data):
    fit, grid = bl.fit("y ~ s(x, m=1, span=(0, 1))", data), np.linspace(0, 1, 20_001)
    bends = fit.design_matrix({"x": grid})[:, 1:] @ fit.model.basis.terms[1].components()[-1].directions
    slopes = np.diff(bends, axis=0) * 20_000
    assert slopes.T @ slopes / 20_000 == pytest.approx(np.eye(9), abs=1e-5)
