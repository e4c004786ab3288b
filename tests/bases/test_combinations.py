"""Groups told by several labels, against one column that spells out each combination."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl

TERMS = ["(1 | {})", "(x | {})", "(0 + x | {})"]


def pupils(n_rows, n_classes, seed=0):
    """Classes are numbered across all the schools, four to a school."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(2, n_classes))
    x, b = rng.normal(size=n_rows), np.sort(rng.integers(n_classes, size=n_rows))
    y = effects[0, b] + effects[1, b] * x + rng.normal(0, 0.6, n_rows)
    table = pd.DataFrame({"x": x, "a": [f"s{k // 4}" for k in b], "b": b, "y": y})
    return table.assign(both=table.a + ", " + table.b.astype(str))


def assert_same(found, expected, new):
    ours, theirs = found.predict(new, noise=False), expected.predict(new, noise=False)
    assert_allclose(ours.mean, theirs.mean, atol=1e-6)
    assert_allclose(ours.interval(), theirs.interval(), atol=1e-5)
    assert_allclose(found.log_evidence, expected.log_evidence, atol=1e-5)


@pytest.mark.parametrize("term", TERMS)
def test_combinations_are_the_levels_of_one_column(term, tmp_path):
    table, new = pupils(400, 40), pupils(30, 48, seed=1)
    # A known school with another's class, twice over, is one new group.
    new.loc[:1, ["a", "b", "both"]] = "s1", 20, "s1, 20"
    formula = "y ~ x + " + term.format("a:b")
    fit, expected = bl.fit(formula, table), bl.fit("y ~ x + " + term.format("both"), table)
    assert sorted(name.replace("a:b", "both") for name in fit.coef.names) == sorted(expected.coef.names)
    draws = fit.predict(new.assign(x=1.0), noise=False).sample(3, rng=0)
    assert_allclose(draws[:, 0], draws[:, 1])
    bl.save(fit, tmp_path / "fit.npz")
    first = bl.fit(formula, table[150:])
    for own in (
        fit,
        bl.load(tmp_path / "fit.npz"),
        first.update(table[:150]),
        bl.merge([first, bl.fit(formula, table[:150])]),
        bl.fit(formula, dd.from_pandas(table, npartitions=3)),
    ):
        assert_same(own, expected, new)


def test_a_stream_learns_a_new_combination():
    table, row = pupils(200, 12), {"x": 0.5, "a": "s1", "b": 0, "both": "s1, 0", "y": 4.0}
    streams = [bl.fit(f"y ~ x + (1 | {groups})", table).online() for groups in ("a:b", "both")]
    for stream in streams:
        stream.learn(row)
    assert_allclose(streams[0].predict(row).mean, streams[1].predict(row).mean, rtol=1e-6)


def test_nested_groups_have_a_column_for_each_group_only():
    table = pupils(40_000, 8000)
    fit = bl.fit("y ~ x + (1 | a/b)", table)
    assert len(fit.coef) == 2 + table.a.nunique() + table.b.nunique()
    assert_same(fit, bl.fit("y ~ x + (1 | a) + (1 | b)", table), table[:5])
