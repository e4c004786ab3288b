import math
import pickle
import random
from datetime import datetime, timedelta

import numpy as np
import pytest

from bayeslin.data.expression import Expression, quote
from bayeslin.errors import InputError

X, Z = [0.5, 2.0, 3.25], [4.0, 2.0, -1.5]
COLUMNS = {"x": np.array(X), "z": np.array(Z)}


def evaluate(text, **columns):
    return Expression.parse(text).evaluate({name: np.array(values) for name, values in columns.items()})


@pytest.mark.parametrize(
    ("text", "canonical", "row"),
    [
        ("((x))", "x", lambda x, z: x),
        ("2 * x^2+1", "2*x**2 + 1", lambda x, z: 2 * x**2 + 1),
        ("-x^2", "-x**2", lambda x, z: -(x**2)),
        ("(-x)^2", "(-x)**2", lambda x, z: x**2),
        ("x^z^2", "x**z**2", lambda x, z: x ** (z**2)),
        ("(x^z)^2", "(x**z)**2", lambda x, z: (x**z) ** 2),
        ("x^-1.0", "x**-1", lambda x, z: 1 / x),
        ("x-(z-1)", "x - (z - 1)", lambda x, z: x - (z - 1)),
        ("x/(z*.5e1)", "x/(z*5)", lambda x, z: x / (z * 5)),
        ("z %% 3 + z//x", "z%3 + z//x", lambda x, z: z % 3 + z // x),
        ("(x>=z)+(x==z)", "(x >= z) + (x == z)", lambda x, z: (x >= z) + (x == z)),
        ("(x<z)!=(x>1)", "(x < z) != (x > 1)", lambda x, z: (x < z) != (x > 1)),
        ("I( +`x` )", "I(x)", lambda x, z: x),
        ("min(x,z)-max(x,1)", "min(x, z) - max(x, 1)", lambda x, z: min(x, z) - max(x, 1)),
        ("sin(2*pi*x/7)", "sin(2*pi*x/7)", lambda x, z: math.sin(2 * math.pi * x / 7)),
        ("abs(z)", "abs(z)", lambda x, z: abs(z)),
    ],
)
def test_text_and_values(text, canonical, row):
    expression = Expression.parse(text)
    assert expression.text == Expression.parse(canonical).text == canonical
    values = pickle.loads(pickle.dumps(expression)).evaluate(COLUMNS)
    assert values.dtype == np.float64
    np.testing.assert_allclose(values, list(map(row, X, Z)), rtol=1e-14)


@pytest.mark.parametrize(
    "name", ["log", "log2", "log10", "log1p", "exp", "sqrt", "sin", "cos", "tan", "tanh", "floor", "ceil"]
)
def test_functions_agree_with_math(name):
    np.testing.assert_allclose(evaluate(f"{name}(x)", x=X), list(map(getattr(math, name), X)), rtol=1e-14)


def test_canonical_text_keeps_the_meaning_of_random_expressions():
    rng = random.Random(0)

    def grow(depth):
        if depth == 0:
            return rng.choice(["x", "z", "1.5", "pi"])
        operator = rng.choice(["+", "-", "*", "/", "^", "%", "<", "=="])
        return f"{rng.choice(['', '-'])}(({grow(depth - 1)}) {operator} ({grow(rng.randrange(depth))}))"

    for _ in range(300):
        expression = Expression.parse(f"x + {grow(4)}")
        again = Expression.parse(expression.text)
        assert (again.text, again.program) == (expression.text, expression.program)


NAMES = ["dose (mg)", "M.F", "a b", "a-b", "a_b", "class", "None", "pi", "log", "2024", "", " ", "`", "a`b"]
NAMES += ["``", "x\ny", "\x00", "ﬁ", "fi", "µ", "μ", "é", "e\u0301", "'", "\\", ".", "1e5", "_", "a\xa0b"]


def test_any_name_is_its_own_column():
    columns = {name: np.array([2.0**i]) for i, name in enumerate(NAMES)}
    for name in NAMES:
        expression = Expression.parse(quote(name))
        assert (expression.name, expression.text) == (name, quote(name))
        assert expression.evaluate(columns) is columns[name]
    total = Expression.parse("+".join(map(quote, NAMES)))
    assert total.columns == tuple(NAMES)
    assert total.evaluate(columns) == 2 ** len(NAMES) - 1


@pytest.mark.parametrize(
    "name", ["M.F", "class", "yield", "lambda", "True", "ﬁ", "x²", "温度", "ราคาที่", "log"]
)
def test_names_that_need_no_backticks(name):
    assert Expression.parse(f"log({name})").columns == (name,)
    assert quote(name) == name


def test_pi_is_a_column_when_quoted_or_alone():
    assert Expression.parse("pi*x").columns == ("x",)
    assert Expression.parse("`pi`*x").columns == ("pi", "x")
    assert Expression.parse("log(pi)").columns == ("pi",)
    assert Expression.parse("pi*x").rename({"pi": "pi"}).text == "`pi`*x"


def test_rename_leaves_functions_alone():
    assert Expression.parse("log(log) + x").rename({"log": "a b"}).text == "log(`a b`) + x"


@pytest.mark.parametrize("text", ["x > 0", "x != 1", "min(x, 1)", "max(1, x)", "x**0", "1**x", "year(x)"])
def test_missing_values_stay_missing(text):
    assert np.isnan(evaluate(text, x=[np.nan, 2.0])).tolist() == [True, False]


def test_undefined_values_pass_without_warnings():
    np.testing.assert_equal(evaluate("log(x)", x=[0.0, -1.0]), [-np.inf, np.nan])
    np.testing.assert_equal(evaluate("x*9^9^9 + 1/0", x=[1.0]), [np.inf])
    np.testing.assert_equal(evaluate("month(x)", x=[np.inf, 1e300]), [np.inf, np.nan])


def test_integer_columns_do_not_overflow():
    assert evaluate("x**2", x=[2**40]) == 2.0**80


def test_calendar_agrees_with_datetime():
    epoch = datetime(1970, 1, 1)
    times = [datetime(1890, 1, 1) + timedelta(hours=hours) for hours in range(0, 1_500_000, 701)]
    times += [datetime(2024, 12, 31, 23, 59, 59, 999_999), datetime(2024, 2, 29), epoch]
    days = [(time - epoch) / timedelta(days=1) for time in times]
    fields = {"year": "tm_year", "month": "tm_mon", "weekday": "tm_wday", "hour": "tm_hour"}
    for name, member in (fields | {"dayofyear": "tm_yday"}).items():
        assert evaluate(f"{name}(t)", t=days).tolist() == [getattr(t.timetuple(), member) for t in times]


@pytest.mark.parametrize(
    ("text", "powers"),
    [
        ("x", {"x": 1}),
        ("I(x**2)", {"x": 2}),
        ("I(x*z)", {"x": 1, "z": 1}),
        ("-3*x/sqrt(2)", {"x": 1}),
        ("x*(x*z^2)^(1 + 2)", {"x": 4, "z": 6}),
        ("(x - 3)^2*log(z)^3", {"x": 2, "log(z)": 3}),
        ("x + z", {"x + z": 1}),
        *[(text, {text: 1}) for text in ["x/z", "1/x", "x**0.5", "2**x", "log(x)", "x > 0"]],
    ],
)
def test_powers(text, powers):
    assert Expression.parse(text).powers == powers


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("3 + 4", "uses no column"),
        ("x +", "ends too soon"),
        ("log(x", "never closed"),
        ("`x", "never closed"),
        ("log(dose mg)", r"'mg' \(character 10 .*backticks"),
        ("1 + logit(x)", r"Unknown function logit\(\) \(character 5"),
        ("os.system(x)", "Unknown function"),
        ("__import__('os')", "Unknown function"),
        ("log('os')", "cannot use the text"),
        ("x[0]", "Unexpected"),
        ("2(x)", "operator missing"),
        ("log(*x)", "not arithmetic"),
        ("sqrt(x, 2)", "one argument"),
        ("x = 1", "=="),
        ("0 < x < 1", "with &"),
        ("x*1e999", "too large"),
        ("(x^99)^99", "power 100"),
        pytest.param("(" * 500 + "x" + ")" * 500, "200 operations", id="nested"),
        pytest.param("-" * 1900 + "x", "200 operations", id="signs"),
        pytest.param("x" + "^x" * 900, "200 operations", id="tower"),
        pytest.param("x" + "+x" * 5000, "2,000", id="long"),
    ],
)
def test_errors(text, message):
    with pytest.raises(InputError, match=message):
        Expression.parse(text)
