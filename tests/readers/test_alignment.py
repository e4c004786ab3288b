"""Values with an index are paired with rows by label, or refused."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=400), RNG.choice([0.01, 100], 400)
D = pd.DataFrame({"x": X, "w": W, "k": RNG.integers(7, size=400), "y": 2 * X + RNG.normal(size=400) / W**0.5})
SORTED, MODEL = D.sort_values("x"), bl.Model(bl.Intercept() + bl.Linear())


def assert_same(fit, expected):
    assert_allclose([fit.coef.mean, fit.coef.sd], [expected.coef.mean, expected.coef.sd], rtol=1e-6)


def test_series_follow_the_frame():
    expected = bl.fit("y ~ x", D, weights="w")
    assert_same(bl.fit("y ~ x", SORTED, weights=D.w), expected)
    assert_same(bl.fit("y ~ x", SORTED, weights=D[["w"]]), expected)
    assert_same(bl.fit("y ~ x", {"x": SORTED.x, "y": D.y}, weights=D.w[::-1]), expected)
    assert_same(bl.fit("y ~ x", SORTED[:99], weights=D.w).update(SORTED[99:], weights=D.w), expected)
    assert_allclose(expected.predict(SORTED, weights=D.w).sd, expected.predict(SORTED).sd)
    assert_same(
        bl.auto(SORTED[["x", "y"]], "y", weights=D.w), bl.auto(SORTED[["x", "w", "y"]], "y", weights="w")
    )
    for x in (SORTED[["x"]], SORTED.x):
        assert_same(MODEL.fit(x, D.y, weights=D.w), MODEL.fit(X, D.y.to_numpy(), weights=W))


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: bl.fit("y ~ x", D, weights=D.w.set_axis(D.index + 1)),
        lambda: bl.fit("y ~ x", D.set_index("k"), weights=SORTED.set_index("k").w),
        lambda: bl.fit("y ~ x + w", {"x": SORTED.x, "y": D.y, "w": W}),
        lambda: MODEL.fit(X, D.y, weights=SORTED.w),
    ],
)
def test_labels_that_leave_doubt_are_refused(attempt):
    with pytest.raises(bl.InputError, match="cannot be paired"):
        attempt()


def test_predictions_take_a_list_of_dicts():
    fit = bl.fit("y ~ x + C(k)", D)
    found = fit.predict([{"x": 1, "k": 2}, {"k": 3}, {"k": 3, "x": 0.5, "note": []}]).mean
    assert_allclose(found, fit.predict({"x": [1, None, 0.5], "k": [2, 3, 3]}).mean)
    assert_allclose(bl.fit("y ~ x", D).predict([{"x": 1}]).mean, bl.fit("y ~ x", D).predict({"x": 1}).mean)


def shuffled(how):
    frame = dd.from_pandas(D, npartitions=6)
    if how == "merge":
        return frame.merge(dd.from_pandas(pd.DataFrame({"k": range(7), "z": 1}), 3), on="k", broadcast=False)
    return frame.sort_values("k") if how == "sort" else frame.set_index("k")


@pytest.fixture(params=["sync", "threads", "cluster"])
def scheduler(request):
    spread = request.param == "cluster"
    with (
        request.getfixturevalue("cluster").get_client()
        if spread
        else dask.config.set(scheduler=request.param)
    ):
        yield


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("how", ["sort", "merge", "index"])
def test_shuffled_dask_columns_stay_paired(how):
    frame, expected = shuffled(how), MODEL.fit(X, D.y, weights=W)
    assert_same(MODEL.fit(frame[["x"]], frame.y, weights=frame.w), expected)
    assert_same(bl.fit("y ~ x", frame, weights=frame.w), expected)
    assert_same(bl.fit("y ~ x", {"x": frame.x, "y": 1 * frame.y}, weights=frame.w), expected)
    for attempt in (
        lambda: MODEL.fit(frame[["x"]].values, frame.y.values),
        lambda: MODEL.fit(frame[["x"]], D.y.to_numpy()),
        lambda: MODEL.fit(X, frame.y),
        lambda: bl.fit("y ~ x", frame, weights=W),
    ):
        with pytest.raises(bl.InputError, match="cannot be paired"):
            attempt()


def test_dask_series_of_other_frames_pair_by_label():
    x, expected = dd.from_pandas(D[["x"]], npartitions=3), MODEL.fit(X, D.y)
    for y in (dd.from_pandas(D.y, npartitions=5), SORTED.y):
        assert_same(MODEL.fit(x, y), expected)
    assert_same(MODEL.fit(SORTED[["x"]], dd.from_pandas(D.y, npartitions=5)), expected)
    with pytest.raises(bl.InputError, match="cannot be paired"):
        MODEL.fit(x.clear_divisions(), dd.from_pandas(SORTED.y, npartitions=3, sort=False))
