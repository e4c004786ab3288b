import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.display.kinds import KINDS, fitted, table


def modelled(fit, x):
    function = fit.predict(x, noise=False)
    return getattr(function, "log", function)


def some(x, rows):
    return {name: values[rows] for name, values in x.items()} if isinstance(x, dict) else x[rows]


def assert_is_linear(found, fit, rows, rtol=1e-7):
    """`found` is the distribution of rows·w."""
    assert_allclose(found.mean, rows @ fit.coef.mean, rtol, atol=rtol)
    assert_allclose(found.sd**2, np.einsum("ij,jk,ik->i", rows, fit.coef.cov, rows), rtol, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_the_design_matrix_gives_the_function(kind):
    fit, x, _ = fitted(kind)
    assert_is_linear(modelled(fit, x), fit, fit.design_matrix(x))


def test_the_design_matrix_has_the_documented_columns():
    data = table()
    fit = bl.fit("y ~ poly(x, 2, raw=True) + g", data)
    expected = [np.ones(160), data["x"], data["x"] ** 2, data["g"] == "north", data["g"] == "south"]
    assert_allclose(fit.design_matrix(data), np.column_stack(expected), atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_a_difference_is_joint(kind):
    fit, x, _ = fitted(kind)
    a, b = some(x, slice(0, 20)), some(x, slice(20, 40))
    assert_is_linear(fit.difference(a, b), fit, fit.design_matrix(a) - fit.design_matrix(b))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("levels", "stated")])
def test_effects_add_up_to_the_function(kind):
    fit, x, _ = fitted(kind)
    names, function = fit.state.setup.basis.names, modelled(fit, x)
    assert_allclose(sum(fit.effect(name, x).mean for name in names), function.mean, 1e-9)
    assert_allclose(fit.effect(names, x).sd, function.sd, 1e-7)


@pytest.mark.parametrize(
    ("kind", "term"),
    [
        ("smooth", 1),
        ("by", 2),
        ("surface", 2),
        ("sparse", 1),
        ("banded", 1),
        ("function", 1),
        ("varying", 1),
        ("arrays", 2),
    ],
)
def test_an_effect_is_centred_on_the_fitted_rows(kind, term):
    fit, x, _ = fitted(kind)
    basis, matrix = fit.state.setup.basis, fit.design_matrix(x)
    rows = np.zeros_like(matrix)
    rows[:, basis.public_columns[term]] = (matrix - matrix.mean(axis=0))[:, basis.public_columns[term]]
    assert_is_linear(fit.effect(basis.names[term], x), fit, rows)


def test_distant_bumps_covary():
    x = np.linspace(0, 10, 25)
    model = bl.Model(bl.RBF(200, (0, 10), 0.2), prior=bl.Normal(sd=1), noise_sd=0.05, solver="sparse")
    fit, new = model.fit(x, np.sin(x)), np.linspace(0, 10, 40)

    def bumps(at):
        return np.exp(-((np.subtract.outer(at, np.linspace(0, 10, 200)) / 0.2) ** 2))

    cov = np.linalg.inv(np.eye(200) + bumps(x).T @ bumps(x) / 0.05**2)
    for found, origin in ((fit.difference(new, [4.4]), [4.4]), (fit.effect("RBF", new), x)):
        rows = bumps(new) - bumps(origin).mean(axis=0)
        assert_allclose(found.sd**2, np.diag(rows @ cov @ rows.T), 1e-8)


def test_a_group_s_effect_is_its_own_coefficient_or_the_population_s():
    fit, *_ = fitted("sparse")
    effect, known = fit.effect("(1|id)", {"id": [3, 999]}), fit.coef["(1 | id)[3]"]
    assert_allclose(effect.mean, [known.mean[0], 0])
    assert_allclose(effect.scale, [known.scale[0], fit.hyperparameters["(1 | id)"]])
    assert effect.extrapolated.tolist() == [False, True]


def test_a_new_level_cancels_against_itself_only():
    fit, *_ = fitted("sparse")
    gap = fit.difference({"x": [1, 1], "id": [998, 999]}, {"x": [1], "id": [999]})
    assert_allclose(gap.scale, [2**0.5 * fit.hyperparameters["(1 | id)"], 0], atol=1e-12)


def test_missing_values_keep_their_rows():
    fit, *_ = fitted("smooth")
    a, b = {"x": [1, np.nan, 3], "z": [0, 0, 0]}, {"x": [2, 2, 2], "z": [np.nan, 0, 0]}
    assert np.isnan(fit.difference(a, b).sd).tolist() == [True, True, False]
    for values in (
        fit.effect("s(x)", a).sample(2)[0],
        fit.derivative(a, "x").mean,
        fit.design_matrix(a)[:, 0],
    ):
        assert np.isnan(values).tolist() == [False, True, False]
    nothing = {"x": [np.nan], "z": [0.0]}
    for found in (
        fit.effect("s(x)", nothing),
        fit.derivative(nothing, "x"),
        fit.difference(nothing, nothing),
    ):
        assert np.isnan(found.mean).tolist() == [True]


def test_draws_of_effects_are_joint():
    # With the scales held, the draws and the sd come from one distribution.
    fit = bl.fit("y ~ s(x) + z", table(), hyper="laplace")
    x = {"x": np.array([1.0, 1.3]), "z": np.zeros(2)}
    draws = fit.effect("s(x)", x["x"]).sample(20_000, rng=0)
    assert_allclose(np.diff(draws).std(), fit.difference(some(x, [0]), some(x, [1])).sd, 0.02)


def test_the_derivative_runs_through_every_term():
    data = table()
    fit = bl.fit("y ~ x + I(x**2) + x:z + log(w) + I(x/w)", data)
    x, z, w = (np.array(v) for v in ([0, 1e-17, 4, 25], [1, -1, 0, 2], [1e-6, 1, 0.5, 300]))
    new, zero = {"x": x, "z": z, "w": w}, np.zeros(4)
    by_x = {"x": zero + 1, "I(x**2)": 2 * x, "x:z": z, "I(x/w)": 1 / w}
    for column, slopes in (("x", by_x), ("w", {"log(w)": 1 / w, "I(x/w)": -x / w**2})):
        rows = np.column_stack([slopes.get(name.replace(" ", ""), zero) for name in fit.coef.names])
        assert_is_linear(fit.derivative(new, column), fit, rows, 1e-6)


def test_the_derivative_of_a_spline_is_scipy_s():
    from scipy.interpolate import BSpline

    data, knots, x = table(), np.arange(-3.0, 14), np.array([0.4, 3, 9.9])
    fit = bl.Model(bl.Spline(knots=knots)).fit(data["x"], data["y"])
    assert_is_linear(fit.derivative(x), fit, BSpline(knots, np.eye(13), 3).derivative()(x), 1e-6)


def test_the_derivative_is_per_day_however_short_the_period():
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.integers(0, 86400 * 3650, 300)) + 1_600_000_000
    angle = 2 * np.pi * (seconds % 3600) / 3600
    data = {"t": seconds.astype("M8[s]"), "y": np.sin(angle) + 0.1 * rng.normal(size=300)}
    fit = bl.fit("y ~ season(t, '1h', n=1)", data)
    rows = 2 * np.pi * 24 * np.column_stack([0 * angle, np.cos(angle), -np.sin(angle)])
    assert_allclose(fit.derivative(data, "t").mean, rows @ fit.coef.mean, atol=1e-4)


@pytest.mark.parametrize(
    "kind", ["smooth", "by", "surface", "groups", "sparse", "banded", "function", "integrated"]
)
def test_the_derivative_is_the_limit_of_differences(kind):
    fit, data, _ = fitted(kind)
    at = some(data, slice(4)) | {"x": np.array([0.5, 4.2, 9.0, 12.3]), "id": np.array([1, 2, 999, 3])}
    slope, gap = (
        fit.derivative(at, "x"),
        fit.difference(at | {"x": at["x"] + 1e-4}, at | {"x": at["x"] - 1e-4}),
    )
    assert_allclose([slope.mean, slope.sd], [gap.mean / 2e-4, gap.sd / 2e-4], 1e-4, atol=1e-7)


def test_the_derivative_of_an_array_fit_takes_a_position():
    fit, x, _ = fitted("arrays")
    assert_allclose(fit.derivative(x[:3], 1).interval(), np.tile(fit.coef["x1"].interval(), 3), 1e-8)


def test_bad_requests_say_what_to_do():
    fit, data, _ = fitted("smooth")
    with pytest.raises(bl.InputError, match=r"no term 'q'.*s\(x\)"):
        fit.effect("q", data)
    with pytest.raises(bl.InputError, match=r"not 'g'\. Those are: 'x', 'z'"):
        fit.derivative(data, "g")
    with pytest.raises(bl.InputError, match="a has 2 rows and b has 3"):
        fit.difference(some(data, slice(2)), some(data, slice(3)))
    with pytest.raises(bl.InputError, match="no derivative where 'x' is 5"):
        bl.fit("y ~ I(x > 5)", data).derivative([4, 5])
