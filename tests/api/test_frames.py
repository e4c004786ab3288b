import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from bayeslin.api.frames import to_frame
from tests.display.kinds import SCRIPT, awkward, fitted, table

NEW = {"x": [1.0, np.nan, 3.0], "z": [0.0, 1.0, 2.0]}


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_are_of_the_caller_s_kind(make):
    fit, new = fitted("smooth")[0], make(NEW)
    frame, expected = fit.predict_frame(new, level=0.8), fit.predict(NEW)
    assert type(frame) is type(fit.coef_frame(new)) is type(to_frame(expected, new)) is type(new)
    found = [np.asarray(frame[name]) for name in ("mean", "sd", "low", "high")]
    assert_allclose(found, [expected.mean, expected.sd, *expected.interval(0.8)])
    assert np.asarray(fit.coef_frame(new)["name"]).tolist() == fit.coef.names


def test_predictions_keep_the_index_and_coefficients_do_not_take_it():
    fit, new = bl.fit("y ~ x + z", table()), pd.DataFrame(NEW, index=[7, 5, 9])
    assert fit.predict_frame(new).index.tolist() == [7, 5, 9]
    assert fit.coef_frame(new).index.tolist() == [0, 1, 2]
    with pytest.raises(bl.InputError, match="'panda'"):
        fit.coef_frame("panda")


def test_a_dask_frame_s_predictions_are_lazy():
    fit, data, _ = fitted("levels")
    frame, calls = pd.DataFrame(data), []
    lazy = dd.from_pandas(frame, 3)
    with dask.config.set(scheduler=lambda *args, **options: calls.append(args)):
        result = fit.predict_frame(lazy)
        with pytest.raises(bl.InputError, match="'g'"):
            fit.predict_frame(lazy[["x"]])
    assert not calls
    pd.testing.assert_frame_equal(result.compute(scheduler="sync"), fit.predict_frame(frame))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_holds_draws_that_belong_together():
    data = table()
    fit = bl.fit("log(y) ~ x + z", data, weights="w")
    exported = fit.to_arviz(data, draws=2000, chains=2, rng=0)
    coef, sds = (exported.posterior[name].values for name in ("coef", "noise_sd"))
    assert exported.posterior["coefficient"].values.tolist() == fit.coef.names
    assert_allclose(coef.std(axis=(0, 1)), fit.coef.sd, 0.04)
    medians = np.exp(coef[1, 7] @ [np.ones(160), data["x"], data["z"]])
    expected = stats.lognorm.logpdf(data["y"], sds[1, 7] / np.sqrt(data["w"]), scale=medians)
    assert_allclose(exported.log_likelihood["y"].values[1, 7], expected, 1e-8)
    assert_allclose(exported.posterior_predictive["y"].values.std(axis=(0, 1)), fit.predict(data).sd, 0.06)
    assert list(fit.to_arviz(draws=5)) == ["posterior"]
    assert exported.attrs["log_evidence"] == fit.log_evidence


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_s_log_likelihoods_add_up_under_correlated_noise():
    fit, data, _ = fitted("correlated")
    exported, lags = (
        fit.to_arviz(data, draws=1, chains=1, rng=0),
        abs(np.subtract.outer(*[np.arange(160)] * 2)),
    )
    mean = fit.design_matrix(data) @ exported.posterior["coef"].values[0, 0]
    cov = exported.posterior["noise_sd"].item() ** 2 * fit.hyperparameters["correlation"] ** lags
    assert_allclose(
        exported.log_likelihood["y"].sum(), stats.multivariate_normal(mean, cov).logpdf(data["y"])
    )


def test_a_notebook_shows_names_as_text():
    fit, _ = awkward()
    page = fit._repr_html_()
    assert "&lt;script&gt;alert(1)" in page
    assert "<script" not in page
    assert "<img" not in page
    assert f"{fit.log_evidence:.2f}" in page
    assert SCRIPT in repr(fit.summary())


def test_the_summary_tells_the_ends_of_a_narrow_interval_apart():
    data = table()
    fit = bl.fit("y ~ z", data | {"y": data["y"] + 1e8})
    _, _, _, low, high = fit.summary().tables()["coefficients"].rows[0]
    assert_allclose([[float(low)], [float(high)]], fit.coef[0].interval(), rtol=0, atol=0.01)
