from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.threads import workers


def test_fits_in_the_callers_threads_agree_and_leave_blas_as_it_was():
    x = np.random.default_rng(0).normal(size=(12_000, 60))
    model, before = bl.Model(bl.Intercept() + bl.Linear()), workers()
    with ThreadPoolExecutor(4) as pool:
        means = list(pool.map(lambda j: model.fit(x, x[:, j] + x[::-1, 0]).coef.mean, range(8)))
    assert workers() == before
    assert_allclose(means[7], model.fit(x, x[:, 7] + x[::-1, 0]).coef.mean, atol=1e-10)
