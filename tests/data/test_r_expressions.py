"""Expressions that are pasted from R mean what they do there."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.data.expression import Expression
from bayeslin.data.labels import Labels

K, X = np.arange(1.0, 7), np.array([-1, 2, 0.5, np.nan, 8, 0])
COLUMNS = {"k": K, "x": X, "g": Labels.of(["a", "b", None, "a", "c d", "b"])}
GAP = np.nan


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2*k%%3", 2 * (K % 3)),
        ("2*k%3", (2 * K) % 3),
        ("(2*k)%%3", (2 * K) % 3),
        ("(2)*k%%4%%3*5", 2 * (K % 4 % 3) * 5),
        ("6/(2*k)%%13", 6 / (2 * K)),
        ("-k%%3 + k^2%%5", -K % 3 + K**2 % 5),
        ("ifelse(x > 0, log(x, 2), -k)", [-1, 1, -1, GAP, 3, -6]),
        ("log(k, base=10)", np.log10(K)),
        ("pmax(x, 0, k - 4) + pmin(k, 2)", [1, 4, 2.5, GAP, 10, 4]),
        ("x > 0 & k < 5 | k == 6", [0, 1, 1, GAP, 0, 1]),
        ("x > 0 & (k < 5 | k == 6)", [0, 1, 1, GAP, 0, 0]),
        ("(!x > 0) * k", [1, 0, 0, GAP, 0, 6]),
        ("g == 'a'", [1, 0, GAP, 1, 0, 0]),
        ('k * ("c  d" != g)', [1, 2, GAP, 4, 0, 6]),
        ("day(k + 28)", [30, 31, 1, 2, 3, 4]),
    ],
)
def test_values_and_the_text_that_is_saved(text, expected):
    expression = Expression.parse(text)
    assert_allclose(expression.evaluate(COLUMNS), expected)
    assert Expression.parse(expression.text).program == expression.program


def test_columns_that_are_compared_with_text():
    expression = Expression.parse('ifelse(g == "x", x, 0)').rename({"g": "a b", "x": "k"})
    assert expression.text == 'ifelse(`a b` == "x", k, 0)'
    assert (expression.text_columns, expression.number_columns) == (("a b",), ("k",))
    assert Expression.parse('g == "a"').name is None
    for text in ('g < "a"', '2 * k == "a"', 'k == "1"', "pmax(k, na.rm=1)"):
        with pytest.raises(bl.InputError):
            Expression.parse(text).evaluate(COLUMNS)


def test_a_fit_reads_the_levels_that_it_compares():
    data = {"g": ["a", "b", None, "a", "c"], "y": [3.1, 0, 9, 2.9, 0]}
    fit = bl.Model(bl.Linear(on='I(g == "a")'), bl.Flat()).fit(data, "y")
    assert (fit.n_dropped, fit.coef.mean[0]) == (1, pytest.approx(3))
