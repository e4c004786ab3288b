"""Questions about models with R's offsets, declared levels and comparisons with text."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests import tables

ORDER = ["wc", "prof", "bc"]


@pytest.fixture(scope="module")
def jobs():
    rows = tables.load("carData/Prestige").dropna()
    return rows.assign(type=pd.Categorical(rows.type, ORDER))


@pytest.mark.parametrize(
    "right",
    [
        "type * scale(income) + offset(education)",
        "type + I(type == 'bc'):women + ns(education, 3)",
        "women + ifelse(type == 'wc', income, 0)",
    ],
)
def test_means_are_averaged_predictions(jobs, right, tmp_path):
    fit = bl.fit(f"prestige ~ {right}", jobs)
    got = bl.means(fit, jobs, "type")
    assert got.names == (ORDER if right.startswith("type") else sorted(ORDER))
    assert_allclose(got.mean, [fit.predict_mean(jobs.assign(type=level)).mean() for level in got.names])
    assert_allclose(fit.explain(jobs).mean.sum(axis=1), fit.predict_mean(jobs))
    assert "Averages" in bl.report(fit, jobs, tmp_path / "out.html").read_text("utf-8")


def test_an_offset_stays_in_every_model(jobs):
    fit, moved = (
        bl.fit("prestige ~ type + offset(education)", jobs),
        jobs.assign(y=jobs.prestige - jobs.education),
    )
    assert bl.anova(fit).log_bayes_factors == pytest.approx(
        bl.anova(bl.fit("y ~ type", moved)).log_bayes_factors
    )
    assert_allclose(bl.contrasts(fit, jobs, "education").mean, 1)
    residuals = jobs.prestige - fit.predict_mean(jobs)
    assert fit.summary().r_squared == pytest.approx(1 - np.var(residuals) / np.var(jobs.prestige))
