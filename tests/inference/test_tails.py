import math

import mpmath
import pytest
from scipy import stats

from bayeslin.checks.tails import t_quantile


@pytest.mark.parametrize("dof", [0.5, 1, 2.3, 6, 30, 999.5, 9000, 3e4, 1e6, 1e12])
@pytest.mark.parametrize("tail", [0.499, 0.3, 0.025, 1e-4, 1e-12])
def test_the_t_quantile_inverts_the_tail(dof, tail):
    t = mpmath.mpf(t_quantile(tail, dof))
    if dof > 1e4:
        assert float(t) == pytest.approx(stats.t.isf(tail, dof), rel=1e-9)
        return
    with mpmath.workdps(40):
        found = mpmath.betainc(dof / 2, 0.5, 0, dof / (dof + t * t), regularized=True) / 2
    assert float(found) == pytest.approx(tail, rel=1e-10)


def test_its_ends():
    assert [t_quantile(0.5, 3), t_quantile(0, 3)] == [0, math.inf]
    assert t_quantile(0.025, math.inf) == pytest.approx(stats.norm.isf(0.025), rel=1e-14)
