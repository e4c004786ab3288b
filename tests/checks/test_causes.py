"""`check` names the cause, and its remedies lead somewhere. benchmarks/faults.py runs more of the same."""

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.checks import causes, trials
from tests import tables
from tests.checks.faults import NAMES, followed, outcome
from tests.checks.right_models import SIZES, alarms


def table(n=200, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(1, 10, n), rng.normal(size=n)
    return {"x": x, "z": z, "y": 20 + 2 * x + z + rng.normal(size=n)}, rng


def findings(formula, data, **options):
    return bl.check(bl.fit(formula, data, **options), data).findings


@pytest.mark.parametrize("name", NAMES)
def test_a_planted_fault_is_named_and_its_remedy_removes_it(name):
    named, removed = outcome(name, seed=1)
    assert named
    assert removed is not False


def test_right_models_seldom_draw_a_finding():
    assert np.mean([bool(kinds) for *_, kinds in alarms(range(6), SIZES[:6])]) < 0.03


@pytest.mark.parametrize("formula", ["calls ~ year", "calls ~ s(year)"])
def test_phones_has_outliers_and_no_curve(formula):
    """From 1964 to 1969 minutes were recorded in place of calls, and so were parts of 1963 and 1970."""
    data = tables.load("MASS/phones")
    (finding,) = findings(formula, data)
    assert finding.kind == "outliers"
    assert set(range(64, 70)) <= set(data.year[list(finding.refit.without)]) <= set(range(63, 71))


def test_a_swapped_height_and_weight_in_davis():
    first = findings("weight ~ height", tables.load("carData/Davis"))[0]
    assert (first.kind, first.refit.without) == ("leverage", (11,))


def test_brains_follow_a_power_law():
    (finding,) = findings("brain ~ body", tables.load("MASS/mammals"))
    assert finding.refit.formula == "log(brain) ~ log(body)"


def test_a_subject_that_the_formula_forgot():
    first = findings("distance ~ age * Sex", tables.load("nlme/Orthodont"))[0]
    assert first.refit.formula == "distance ~ age * Sex + (1 | Subject)"


def test_one_code_in_several_columns_is_one_finding():
    data, _ = table()
    data["y"][::25], data["z"][3::40] = -200, -200
    (finding,) = findings("y ~ x + z", data)
    assert finding.refit.missing == (("z", -200), ("y", -200))
    assert finding.refit.without == tuple(np.flatnonzero((data["y"] == -200) | (data["z"] == -200)))


def test_a_code_is_found_behind_an_expression():
    data, _ = table()
    data["x"][::20] = 9999
    assert findings("y ~ log(x) + z", data)[0].refit.missing == (("x", 9999),)


def test_a_value_that_stands_apart_but_follows_the_model_is_no_fault():
    data, rng = table()
    for rows in (slice(0, 1), slice(0, 8)):
        data["x"][rows] = 99
        data["y"] = 2 * data["x"] + rng.normal(size=200)
        assert not findings("y ~ x", data)


def test_the_kind_of_target_comes_first_even_behind_a_code():
    data, _ = table()
    data["y"] = 1.0 * (data["y"] > 30)
    data["y"][::25] = -9
    assert [finding.kind for finding in findings("y ~ x", data)] == ["target", "code"]


def test_a_target_at_a_ceiling():
    data, _ = table()
    data["y"] = np.minimum(data["y"], 36)
    (finding,) = findings("y ~ x + z", data)
    assert "censored" in finding.remedy
    assert finding.refit is None


def test_student_t_noise_is_the_remedy_for_outliers_and_ends_the_matter():
    data, _ = table()
    data["y"][[5, 50]] += 12
    (finding,) = findings("y ~ x + z", data)
    assert (finding.kind, finding.refit.noise, finding.refit.without) == ("outliers", ("t",), ())
    assert not findings("y ~ x + z", data, noise="t")


def test_a_remedy_keeps_the_noise_that_is_there():
    data, rng = table(400)
    data["y"] = np.exp(data["x"] / 4 + data["z"] / 2) * rng.normal(size=400)
    assert findings("y ~ x + z", data, noise="~ s(x)")[0].refit.noise == ("~ s(x) + s(z)",)


def test_a_term_that_is_there_is_not_asked_for():
    """The noise varies along x faster than a smooth can follow."""
    data, rng = table(600)
    data["y"] = np.where(data["x"] < 5, 1, 30) * np.where(data["x"] % 0.5 < 0.25, 1, 5) * rng.normal(size=600)
    for finding in findings("y ~ s(x)", data, noise="~ s(x)"):
        assert finding.refit is None or (finding.refit.formula, finding.refit.noise) != (
            "y ~ s(x)",
            ("~ s(x)",),
        )
        assert "s(x) + s(x)" not in finding.text


def test_without_a_trial_there_is_no_remedy(monkeypatch):
    monkeypatch.setattr(trials, "_BUDGET", 0)
    data, _ = table()
    data["y"] += (data["x"] - 5) ** 2
    result = bl.check(bl.fit("y ~ x + z", data), data)
    assert [(f.kind, f.remedy, f.refit) for f in result] == [("curve", "", None)]
    assert "too large" in str(result)


def test_a_prior_that_is_too_narrow_is_blamed():
    data, _ = table()
    (finding,) = findings("y ~ x + z", data, prior=bl.Normal(sd=0.01))
    assert "prior" in finding.remedy


def test_trials_on_a_sample_keep_groups_whole(monkeypatch):
    monkeypatch.setattr(causes, "MOST_ROWS", 300)
    data, rng = table(6000)
    data["pair"] = rng.permutation(6000) // 2
    data["y"] += 2 * rng.normal(size=3000)[data["pair"]]
    assert findings("y ~ x + z", data)[0].remedy == "add (1 | pair)"


def test_trials_read_a_table_as_the_fit_did():
    """With levels that look like numbers, booleans, a local calendar, gaps, weights and odd names."""
    data, rng = table(300)
    frame = pd.DataFrame(data).rename(columns={"x": "dose (mg)"})
    frame["arm"], frame["flag"] = pd.Categorical(rng.integers(1, 4, 300)), rng.random(300) < 0.5
    frame["when"] = pd.date_range("2021-03-01", periods=300, freq="7h", tz="Asia/Tokyo")
    frame["w"] = rng.uniform(1, 2, 300)
    frame["y"] += (data["x"] - 5) ** 2 + 3 * (frame.arm == 2) + frame.when.dt.hour / 4
    frame.loc[::17, "z"] = np.nan
    fit = bl.fit("y ~ `dose (mg)` * flag + z + arm + hour(when)", frame, weights="w")
    refit = bl.check(fit, frame).findings[0].refit
    gain = bl.fit(refit.formula, frame, weights="w").log_evidence - fit.log_evidence
    assert refit.log_evidence_gain == pytest.approx(gain, abs=1e-3)
    assert "s(`dose (mg)`)" in refit.formula


def test_a_column_cut_from_the_target_is_no_grouping():
    data, _ = table()
    data["grade"] = np.array(list("abcdef"))[np.digitize(data["y"], [24, 28, 31, 34, 38])]
    assert not findings("y ~ x", data)


def test_the_last_refit_holds_every_remedy():
    data, _ = table(400)
    data["y"] += (data["x"] - 5) ** 2
    data["y"][::25] = -999
    found = findings("y ~ x + z", data)
    assert [finding.kind for finding in found] == ["code", "curve"]
    assert bl.check(*followed(found[-1].refit, data)).ok


def test_a_code_that_does_no_harm_is_named_unless_the_model_knows_it():
    data, _ = table()
    data["y"] -= 2 * data["x"]
    data["x"][::25] = -999
    (finding,) = findings("y ~ x + z", data)
    assert finding.kind == "code"
    assert finding.refit is None or finding.refit.log_evidence_gain > 0
    assert not findings("y ~ x + I(x == -999) + z", data)


def test_a_mistyped_year_is_named_though_a_smooth_absorbs_it():
    rng = np.random.default_rng(0)
    data = {
        "date": np.datetime64("2020-01-01") + np.arange(300),
        "y": np.arange(300) / 50 + rng.normal(size=300),
    }
    data["date"][7] = np.datetime64("1920-01-08")
    (finding,) = findings("y ~ s(date)", data)
    assert finding.kind == "leverage"
    assert "row 8 of the table (1920-01-08," in finding.text


def test_an_offset_stays_in_the_remedy():
    data, _ = table()
    data["y"] += (data["x"] - 5) ** 2
    assert findings("y ~ offset(x) + z", data)[0].refit.formula == "y ~ offset(x) + z + s(x)"


@pytest.mark.parametrize("formula", ["repwt ~ weight", "repwt ~ weight * sex", "weight ~ height * sex"])
def test_a_swapped_row_is_not_taken_for_a_curve_or_a_spread(formula):
    # Fox and Weisberg: the height and weight of subject 12 were entered in each other's place.
    first = findings(formula, tables.load("carData/Davis"))[0]
    assert first.kind in ("outliers", "leverage")
    assert "row 12 " in first.text


def test_a_power_law_is_offered():
    (finding,) = findings("Volume ~ Girth + Height", tables.load("datasets/trees"))
    assert finding.refit.formula == "log(Volume) ~ log(Girth) + log(Height)"


def test_fainter_traces_of_one_fault_get_no_trial(monkeypatch):
    rng, tried, refitted = np.random.default_rng(0), [], trials.Case.refitted
    x = rng.normal(size=1000)
    data = {"x": x, "u": x + rng.normal(size=1000), "y": x + np.exp(np.tanh(x)) * rng.normal(size=1000)}

    def noted(case, recipe, keep):
        tried.append(recipe.noises)
        return refitted(case, recipe, keep)

    monkeypatch.setattr(trials.Case, "refitted", noted)
    found = findings("y ~ x + u", data)
    assert [finding.refit.noise for finding in found] == [("~ s(x)",)]
    assert ("~ s(u)",) not in tried
