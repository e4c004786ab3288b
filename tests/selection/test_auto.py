import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.selection.automatic import columns as auto_columns
from tests import tables

N = 400


@pytest.fixture
def table():
    """Three numbers, a group of four levels, and standard noise `e` for a test to build its target from."""
    rng = np.random.default_rng(1)
    x, z, u, e = rng.standard_normal((4, N))
    return x, z, u, rng.choice(list("abcd"), N), e


def auto(data, target="y", **options):
    return bl.auto(data, target, quiet=True, **options)


def terms(fit):
    return set(fit.state.setup.basis.names[1:])


def notes(fit):
    return " ".join(fit.summary().notes)


def test_finds_a_curve_a_line_and_a_group(table):
    x, z, u, g, e = table
    fit = auto({"x": x, "z": z, "u": u, "g": g, "y": np.sin(2 * x) + z + (g == "a") + 0.2 * e})
    assert fit.formula == "y ~ s(x) + z + (1 | g)"
    assert "shrunk for prediction" in notes(fit)
    assert fit.state.setup.noise.is_plain
    assert fit.noise_sd == pytest.approx(0.2, rel=0.1)
    assert "want of evidence: u" in notes(fit)
    assert np.isfinite(fit.predict({"x": 0, "z": 0, "g": "new"}).sd).all()


@pytest.mark.parametrize(
    ("effect", "term"),
    [
        (lambda x, z, g: x * z, "x:z"),
        (lambda x, z, g: np.cos(x) * np.cos(z), "te(x, z"),
        (lambda x, z, g: x * (g == "a"), "(0 + I(x"),
    ],
)
def test_finds_interactions(table, effect, term):
    x, z, u, g, e = table
    fit = auto({"x": x, "z": z, "u": u, "g": g, "y": 2 * effect(x, z, g) + 0.2 * e})
    assert term in fit.formula
    assert fit.noise_sd == pytest.approx(0.2, rel=0.15)


def test_noise_alone_seldom_yields_structure():
    found = 0
    for seed in range(20):
        fit = auto(dict(zip("abcdy", np.random.default_rng(seed).standard_normal((5, 150)), strict=True)))
        found += not fit.state.setup.noise.is_plain or ":" in fit.formula or "te(" in fit.formula
    assert found <= 2


def test_the_printed_model_reproduces_the_fit(table, capsys):
    x, z, _, _, e = table
    data = {"x": x, "z": z, "y": x + np.exp(z / 2) * e}
    fit = bl.auto(data, "y")
    formula, noise = capsys.readouterr().out.splitlines()[:2]
    assert (formula, noise) == (fit.formula, "noise: ~ z")
    again = bl.fit(formula, data, prior=bl.Shrink(), noise=noise.removeprefix("noise: "))
    assert again.log_evidence == fit.log_evidence
    np.testing.assert_allclose(again.predict(data).sd, fit.predict(data).sd)
    auto(data)
    assert not capsys.readouterr().out


def test_a_power_law_is_fitted_in_logs(table):
    x, _, _, _, e = table
    fit = auto({"x": np.exp(x), "y": np.exp(1 + 0.7 * x + 0.3 * e)})
    assert fit.formula.startswith("log(y) ~")
    assert "log(x + 0.01)" in fit.formula
    assert np.isfinite(fit.predict({"x": [0.0]}).mean).all()


def test_units_do_not_matter(table):
    x, z, _, g, e = table
    y = np.sin(2 * x) + z * (g == "a") + 0.3 * np.exp(x / 2) * e
    data, moved = {"x": x, "z": z, "g": g, "y": y}, {"x": 1e-6 * x, "z": 1e3 * z + 1e6, "g": g, "y": 1e8 * y}
    a, b = auto(data).predict(data), auto(moved).predict(moved)
    np.testing.assert_allclose(b.mean / 1e8, a.mean, atol=1e-6)
    np.testing.assert_allclose(b.sd / 1e8, a.sd, rtol=1e-6)


def test_says_what_it_left_out(table):
    x, z, _, _, e = table
    y = np.sort(x + e)
    data = {
        "row": np.arange(N),
        "customer": 7000 + np.arange(N),
        "orderID": 37 * np.arange(N),
        "name": [f"person {i}" for i in range(N)],
        "unit": np.ones(N),
        "blank": np.full(N, np.nan),
        "x": y + z,
        "y": y,
    }
    fit = auto(data)
    assert set(fit.state.setup.reading.kinds) == {"x", "y"}
    for note in ("id-like: row, customer, orderID, name", "constant: unit", "empty: blank"):
        assert note in str(fit)


@pytest.mark.parametrize("name", ["price_index", "id", "row", "code"])
@pytest.mark.parametrize("count", [N, 10**5])
def test_a_name_alone_leaves_no_column_out(table, name, count):
    _, z, _, _, e = table
    x = np.random.default_rng(0).choice(count, N, replace=False)
    plain, renamed = ({own: x, "z": z, "y": 5 * x / count + e} for own in ("x", name))
    np.testing.assert_allclose(auto(renamed).predict(renamed).mean, auto(plain).predict(plain).mean)
    assert name in terms(auto(renamed))


def test_keeps_and_excludes_what_it_is_told_to(table):
    x, z, u, g, e = table
    data = {"id": np.arange(N), "x": x, "z": z, "u": u, "g": g, "y": x + z + 0.3 * e}
    assert terms(auto(data)) == {"x", "z"}
    assert terms(auto(data, keep=["u", "g", "id"], exclude="z")) == {"id", "x", "u", "(1 | g)"}
    for options, message in [
        ({"keep": "x", "exclude": "x"}, "keep names 'x'"),
        ({"exclude": "w"}, "no column 'w'"),
        ({"keep": 3}, "list of names"),
    ]:
        with pytest.raises(bl.InputError, match=message):
            auto(data, **options)


def test_notes_a_column_that_gives_the_target_away(table):
    x, z, _, _, e = table
    data = {"x": x, "z": z, "y": x + e}
    assert "given away" not in notes(auto(data))
    assert "exclude=['copy']" in notes(auto({**data, "copy": np.exp(data["y"]).round(2)}))


def test_every_row_with_a_gap_is_fitted_and_predicted(table):
    x, z, u, g, e = table
    y = 2 * x + z + (g == "a") + 0.3 * e
    data = pd.DataFrame({"x": np.where(np.arange(N) % 4, x, np.nan), "z": z, "g": g, "y": y})
    data.loc[u > 1.5, "g"] = None
    fit = auto(data[:300])
    assert (fit.formula, fit.n_rows) == ("y ~ x + z + (1 | g)", 300)
    low, high = fit.predict(data[300:]).interval()
    assert np.mean((low < y[300:]) & (y[300:] < high)) > 0.9
    assert fit.predict({"x": 0, "z": None, "g": "a"}).sd > 2 * fit.predict({"x": 0, "z": 0, "g": "a"}).sd
    assert auto(data[:300], missing="drop").n_dropped == data[:300].isna().any(axis=1).sum()


def test_a_gap_alone_can_be_the_predictor(table):
    x, z, u, _, e = table
    assert "is.na(z)" in terms(auto({"x": x, "z": np.where(u > 0, z, np.nan), "y": x + 2 * (u > 0) + e}))


def test_many_columns_that_interact_get_a_gaussian_process():
    x = np.random.default_rng(0).uniform(-1, 1, (4, 900))
    truth = np.sin(3 * x[0] * x[1] + 2 * x[2] * x[0] + 2 * x[1] * x[2])
    data = pd.DataFrame(x.T, columns=list("abcd")).assign(y=truth + 0.05 * np.sin(1 + np.arange(900) ** 2))
    fit = auto(data[:600])
    assert "gp(a, b, c" in fit.formula
    assert np.std(fit.predict(data[600:]).mean - truth[600:]) < 0.08


def test_outliers_get_heavy_tails(table):
    x, z, _, _, e = table
    fit = auto({"x": x, "z": z, "y": x + 0.2 * e + 30 * (np.arange(N) % 50 == 0)})
    assert "Student-t" in fit.summary().noise
    assert fit.coef["x"].mean == pytest.approx(1, abs=0.04)


@pytest.fixture(scope="module")
def doubtful():
    """A fit for which y and log y are both credible, and its rows."""
    rng = np.random.default_rng(5)
    x, e = rng.uniform(0, 1, 120), rng.standard_normal(120)
    data = pd.DataFrame({"x": x, "y": np.exp(1 + x**4) + 0.4 * np.exp(x**4 / 2) * e})
    return auto(data), data


def test_predictions_mix_the_rivals(doubtful):
    fit, data = doubtful
    others, shares, _ = fit.state.rivals
    assert "doubt about the choice" in notes(fit)
    parts = [bl.Posterior(own.but(rivals=None)).predict(data) for own in (fit.state, *others)]
    assert {own.setup.reading.log_target for own in (fit.state, *others)} == {False, True}
    mixed, inner = fit.predict(data), (data.x > 0.1) & (data.x < 0.8)
    np.testing.assert_allclose(mixed.mean[inner], (shares @ [own.mean for own in parts])[inner])
    np.testing.assert_allclose(mixed.cdf(mixed.quantile(0.9)), 0.9)
    np.testing.assert_allclose(mixed.sample(4000, rng=0).std(axis=0), mixed.sd, rtol=0.1)
    np.testing.assert_array_equal(fit.predict_mean(data), mixed.mean)


@pytest.mark.parametrize("noise", [True, False])
def test_a_model_of_log_y_does_not_run_wild_far_from_the_rows(doubtful, noise):
    prediction = doubtful[0].predict({"x": [3, 50, 1e4, np.nan]}, noise=noise)
    assert (abs(prediction.mean) < 50 * np.array([3, 50, 1e4, 1])).all()
    assert np.isfinite([*prediction.interval(), prediction.sd, *prediction.sample(20, rng=0)]).all()


def test_rivals_are_saved_and_updated(doubtful, tmp_path):
    fit, data = doubtful
    bl.save(fit, tmp_path / "auto.npz")
    np.testing.assert_allclose(bl.load(tmp_path / "auto.npz").predict(data).sd, fit.predict(data).sd)
    assert [own.tally.census.n_rows for own in fit.update(data[:10]).state.rivals.states] == [130]


def test_columns_that_were_passed_over_widen_the_predictions():
    x = np.random.default_rng(6).standard_normal((9, 40))
    data = pd.DataFrame(x[:8].T, columns=list("abcdefgh")).assign(y=3 * x[0] + x[8])
    fit = auto(data)
    again = bl.fit(fit.formula, data, prior=bl.Shrink())
    np.testing.assert_allclose(fit.coef.mean, again.coef.mean)
    widening, later = (
        a.predict(data).sd / b.predict(data).sd
        for a, b in [(fit, again), (fit.update(data), again.update(data))]
    )
    assert ((later > 1) & (later < widening) & (widening < 1.12)).all()


def test_intervals_cover_with_thirty_rows():
    rng, hits = np.random.default_rng(0), []
    for run in range(40):
        x = rng.standard_normal((5, 130))
        data = pd.DataFrame(x[:4].T, columns=list("abcd")).assign(
            y=x[0] + np.sin(2 * x[1]) * (run % 2) + x[4]
        )
        hits.append(np.mean(abs(auto(data[:30]).predict(data[30:]).cdf(data.y[30:]) - 0.5) < 0.475))
    assert np.mean(hits) > 0.92


@pytest.mark.parametrize(("name", "start"), [("t", 0), ("day", 1), ("vintage", 1600)])
def test_a_time_that_counts_up_is_no_id(table, name, start):
    _, z, _, _, e = table
    data = {name: start + np.arange(N), "z": z, "y": np.sin(np.arange(N) / 40) + e / 5}
    assert np.std(auto(data).predict(data).mean - np.sin(np.arange(N) / 40)) < 0.07


def test_a_useless_column_with_gaps_costs_no_rows(table):
    x, z, _, _, e = table
    fit = auto({"x": x, "z": np.where(np.arange(N) % 3, z, np.nan), "y": x + e})
    assert (fit.formula, fit.n_rows) == ("y ~ x", N)


@pytest.mark.parametrize(("levels", "as_text"), [(30, False), (300, False), (300, True)])
def test_groups_of_many_levels(levels, as_text):
    rng = np.random.default_rng(2)
    codes, x = np.arange(5 * levels) % levels, rng.standard_normal(5 * levels)
    y = x + rng.standard_normal(levels)[codes] + 0.3 * rng.standard_normal(len(x))
    fit = auto({"x": x, "g": np.char.add("s", codes.astype(str)) if as_text else codes, "y": y})
    assert "(1 | g)" in terms(fit)
    assert fit.noise_sd == pytest.approx(0.3, rel=0.15)


def test_awkward_names_in_a_file(table, tmp_path):
    x, z, _, g, e = table
    plain = pd.DataFrame({"x": x, "z": z, "g": g, "y": np.sin(2 * x) + x * z + (g == "a") * z + 0.2 * e})
    awkward = plain.set_axis(["dose (mg)", "pi", "it`s", "a-b"], axis=1)
    awkward.to_csv(tmp_path / "rows.csv", index=False)
    fit = auto(tmp_path / "rows.csv", "a-b")
    np.testing.assert_allclose(fit.predict(awkward).mean, auto(plain).predict(plain).mean, atol=1e-6)


def test_weights_explain_the_spread(table):
    x, z, _, _, e = table
    data = {"x": x, "w": np.exp(z), "y": x + e * np.exp(-z / 2)}
    for fit in (auto(data, weights="w"), auto(data, weights=data["w"])):
        assert fit.state.setup.noise.is_plain
        assert fit.noise_sd == pytest.approx(1, rel=0.1)


def test_eight_rows():
    fit = auto({"x": np.arange(8), "y": [1.1, 2.7, 5.4, 6.8, 9.3, 10.6, 13.2, 15.1]})
    assert fit.formula == "y ~ x"


def test_exact_and_constant_targets(table):
    x, z, *_ = table
    assert auto({"x": x, "z": z, "y": 2 * x + 1}).formula == "y ~ x"
    assert auto({"x": x, "y": np.ones(N)}).formula == "y ~ 1"


def test_many_columns():
    x = np.random.default_rng(3).standard_normal((61, 300))
    y = x[0] + np.sin(2 * x[1]) + x[2] * x[3] + 0.3 * x[60]
    found = terms(auto({**{f"x{i}": x[i] for i in range(60)}, "y": y}))
    assert found >= {"x0", "s(x1)", "x2:x3"}
    assert len(found) <= 8


def test_searches_a_sample_and_fits_every_row(monkeypatch):
    monkeypatch.setattr(auto_columns, "SAMPLE_ROWS", 500)
    rng = np.random.default_rng(4)
    x = np.linspace(-3, 3, 70_000)
    y = np.exp(np.sin(2 * x) + 0.1 * rng.standard_normal(len(x)))
    y[-1] = 0
    fit = auto({"id": np.arange(len(x)), "x": x, "y": y})
    assert fit.formula == "y ~ s(x)"
    assert fit.n_rows == len(x)
    assert "sample of 500 rows" in notes(fit)


@pytest.mark.parametrize(
    ("data", "target", "message"),
    [
        ({"x": [1, 2, 3], "y": ["a", "b", "a"]}, "y", "'y' holds text"),
        ({"x": [1, 2, 3], "y": [1, 2, 4]}, "w", "no column 'w'"),
        ({"x": [1, 2, 3], "y": [np.nan] * 3}, "y", "'y' has no values"),
        ({"x": [1.5, np.inf, 3], "y": [1, 2, 4]}, "y", "'x' is inf in row 1"),
        ({"x": [1, 2, 3], "y": [1, 2, 4]}, [1, 2, 4], "name of a column"),
    ],
)
def test_refusals(data, target, message):
    with pytest.raises(bl.InputError, match=message):
        auto(data, target)


@pytest.mark.parametrize("name", ["MASS/mcycle", "lattice/ethanol", "ISLR/Hitters"])
def test_beats_mgcv_on_held_out_rows(name):
    mgcv = tables.answers()["held_out"][name]
    data = tables.load(name, mgcv["columns"])
    target, densities, errors = data.columns[0], [], []
    for fold in range(5):
        held_out = data[data.index % 5 == fold]
        prediction = auto(data.drop(held_out.index), target).predict(held_out)
        densities += list(prediction.logpdf(held_out[target]))
        errors += list(held_out[target] - prediction.mean)
    assert np.mean(densities) > mgcv["mean_log_density"] + 0.15
    assert np.sqrt(np.mean(np.square(errors))) < 1.05 * mgcv["rmse"]


@pytest.mark.parametrize("wrong", [100, 9999])
def test_one_wild_row_hides_no_effect(table, wrong):
    x, z, _, _, e = table
    y = np.sin(2 * x) + z + 0.3 * e
    fit = auto({"x": x, "z": z, "y": np.append(wrong, y[1:])})
    assert terms(fit) == {"s(x)", "z"}
    assert np.std(fit.predict({"x": x, "z": z}).mean - y) < 0.32


def test_copies_of_rows_are_not_taken_for_an_exact_function(table):
    x, z, _, _, e = (np.tile(own[:150], 2) for own in table)
    assert auto({"x": x, "z": z, "y": np.sin(2 * x) + z + 0.3 * e}).noise_sd > 0.2


def test_a_time_stamp_that_tells_nothing_makes_no_series(table):
    x, z, _, _, e = table
    days = np.sort(np.random.default_rng(0).uniform(0, 600, N))
    rows = {"x": x, "z": z, "y": x + z**2 + 0.3 * e}
    assert (
        auto(rows | {"date": pd.Timestamp("2020") + pd.to_timedelta(days, "D")}).formula == auto(rows).formula
    )


def test_numbers_with_a_word_among_them(table):
    x, _, _, g, e = table
    size = pd.Series(g).map({"a": "4", "b": "6", "c": "8", "d": "rotary"})
    fit = auto({"size": size, "y": 3 * (g == "d") + e})
    assert terms(fit) == {"(1 | size)"}
    assert fit.predict({"size": ["rotary"]}).mean == pytest.approx([3], abs=0.3)
    with pytest.raises(bl.InputError, match=r"'x'.*row 1 has 'lost'.*exclude='x'"):
        auto({"x": ["lost", *map(str, x[1:])], "y": e})


def test_a_rival_does_not_predict_below_zero_far_from_positive_rows():
    animals = tables.load("MASS/Animals")[["body", "brain"]]
    fitted = np.random.default_rng(0).permutation(len(animals)) % 4 > 0
    prediction = auto(animals[fitted], "brain").predict(animals[~fitted])
    assert (prediction.interval()[0] > 0).all()


def test_codes_with_digits_in_them_are_levels(table):
    _, _, _, _, e = table
    width = 150 + 5 * (np.arange(N) % 20)
    assert terms(auto({"tyre": [f"{w}/60" for w in width], "y": np.sin(width) + e / 4})) == {"(1 | tyre)"}
    with pytest.raises(bl.InputError, match="exclude='load'"):
        auto({"load": [f"{i} kg" for i in range(N)], "y": e})


def test_the_mean_of_a_logged_target_does_not_run_wild_among_the_rows():
    patients = tables.load("mstate/ebmt3")
    held = np.arange(len(patients)) % 4 == 0
    errors = auto(patients[~held], "rfstime").predict(patients[held]).mean - patients.rfstime[held]
    assert errors.std() < patients.rfstime.std()
