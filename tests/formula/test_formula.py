import random
from pathlib import Path

import pytest

from bayeslin.bases.cardinal import CardinalSpline
from bayeslin.bases.categorical import Categorical
from bayeslin.bases.combinations import Combinations
from bayeslin.bases.fourier import Fourier
from bayeslin.bases.intercept import Intercept
from bayeslin.bases.linear import Linear
from bayeslin.bases.polynomial import Polynomial
from bayeslin.bases.product import Product
from bayeslin.bases.rbf import RBF
from bayeslin.bases.spline import Spline
from bayeslin.data import compiler, expression
from bayeslin.errors import InputError
from bayeslin.formula import limits, parse


class Columns:
    """As much of a table as binding needs. It counts the questions asked of it."""

    def __init__(self, kinds):
        self.kinds, self.names, self.questions = kinds, tuple(kinds), 0

    def resolve(self, name):
        self.questions += 1
        for spelling in (name, name.lower()):
            if spelling in self.kinds:
                return spelling
        raise InputError(f"There is no column {name!r}.")

    def kind(self, name):
        return self.kinds[self.resolve(name)]

    def declared_levels(self, name):
        return None

    def zone(self, name):
        return None


def numbers(*names):
    return Columns(dict.fromkeys(names, "number"))


TABLE = Columns(
    dict.fromkeys(["y", "x", "z", "w", "id"], "number")
    | dict.fromkeys("abc", "text")
    | {"flag": "boolean", "date": "date"}
)


def bind(text, table=TABLE, exclude=()):
    return parse(text).bind(table, exclude)


def factors(basis):
    return basis.factors if isinstance(basis, Product) else (basis,)


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("1", "Intercept"),
        ("x + 1 + x", "Intercept; x"),
        ("0 + x", "x"),
        ("x - 1", "x"),
        ("-1 + x", "x"),
        ("x + -1", "x"),
        ("a*b + x", "Intercept; a; b; a:b; x"),
        ("a:b + x + b + a + b:a", "Intercept; x; b; a; a:b"),
        ("a*b*c - a:b:c - c", "Intercept; a; b; a:b; a:c; b:c"),
        ("(a + b):c", "Intercept; a:c; b:c"),
        ("(a + b + c)^2", "Intercept; a; b; c; a:b; a:c; b:c"),
        ("(a + b)**3", "Intercept; a; b; a:b"),
        ("x*a:b", "Intercept; x; a:b; x:a:b"),
        ("log( x )+I(x^2)+I(x**2)", "Intercept; log(x); I(x**2)"),
        ("s(x,k = 20,by=a) + s(x, by=a, k=20)", "Intercept; s(x, k=20, by=a)"),
        ("poly(x,[1,2,3],raw=TRUE)", "Intercept; poly(x, [1, 2, 3], raw=True)"),
        ('season(date,"1y")', "Intercept; season(date, '1y')"),
        ("C(id) + factor(id) + id + a + C(a)", "Intercept; C(id); id; a"),
        ("(x|a)", "Intercept; (x | a)"),
        ("(0 + b | a)", "Intercept; (0 + b | a)"),
        ("1 | a", "Intercept; (1 | a)"),
        ("a/b", "Intercept; a; a:b"),
        ("a/x + b %in% c", "Intercept; a; a:x; b:c"),
        ("a*b/c", "Intercept; a; b; a:b; a:b:c"),
        ("x + Error(id/(a + b))", "Intercept; x; (1 | id); (1 | id:a); (1 | id:b)"),
        ("s(id, bs='re') + s(a, b, bs='re')", "Intercept; (1 | id); (1 | a:b)"),
        ("s(x, factor(id), bs='re') + s(a, by=z, bs='re')", "Intercept; (0 + x | factor(id)); (0 + z | a)"),
        (
            "relevel(factor(id), '3') + C(a, ref=\"it's\")",
            "Intercept; relevel(id, ref='3'); C(a, ref=\"it's\")",
        ),
        ("(0 + dummy(a, 'b') | c)", 'Intercept; (0 + I(a == "b") | c)'),
        ("(1 + x || a) + (1|a)", "Intercept; (1 | a); (0 + x | a)"),
        ("0 + (x - 1 | a)", "(0 + x | a)"),
        ("(1 | a/b/c)", "Intercept; (1 | a); (1 | a:b); (1 | a:b:c)"),
        ("a + (1 | a)", "Intercept; a; (1 | a)"),
        ("X + x + log(x)", "Intercept; X; log(X)"),
        (". - a - b - c - ID + s(x) - x", "Intercept; z; w; flag; date; s(x)"),
    ],
)
def test_terms_and_their_names(right, names):
    bound = bind(f"y ~ {right}")
    assert "; ".join(bound.basis.names) == names
    assert repr(bind(bound.text)) == repr(bound)


POOLED_A = Categorical(on="a", pooled=True)


@pytest.mark.parametrize(
    ("right", "basis"),
    [
        ("1", Intercept()),
        ("flag", Linear(on="flag")),
        ("date", Linear(on="date")),
        ("sqrt(x+1)", Linear(on="sqrt(x + 1)")),
        ("C(month(date))", Categorical(on="month(date)", contrasts=True)),
        ("poly(x, 3)", Polynomial(3, on="x", raw=False, constant=False)),
        ("poly(x, degree=3, raw=True)", Polynomial(3, on="x", raw=True, constant=False)),
        ("poly(x, c(1, 2))", Polynomial((1, 2), on="x", raw=False, constant=False)),
        ("poly(x)", Polynomial(None, on="x", raw=False, constant=False)),
        ("s(log(x))", Spline(on="log(x)")),
        ("s(x, k=8, span=(-1, 2*5))", Spline(k=8, span=(-1.0, 10.0), on="x")),
        ("s(x, knots=[0, 1, 2, 3, 5, 6, 8, 10])", Spline(knots=(0, 1, 2, 3, 5, 6, 8, 10), on="x")),
        ("s(x, by=a)", Product((Spline(on="x"), Categorical(on="a")))),
        ("s(x, by=flag)", Product((Spline(on="x"), Categorical(on="flag")))),
        ("s(x, by=C(id))", Product((Spline(on="x"), Categorical(on="id")))),
        ("s(x, by=z)", Product((Spline(on="x"), Linear(on="z")))),
        ("s(x, by=a, shared=TRUE)", Product((Spline(on="x"), Categorical(on="a")), shared=True)),
        ("s(x, by=a, id=1)", Product((Spline(on="x"), Categorical(on="a")), shared=True)),
        ("s(x, bs='cr', k=8)", Spline(k=8, on="x")),
        ("s(x, k=3)", CardinalSpline(3, on="x")),
        ("s(x, m=1)", CardinalSpline(10, on="x", derivative=1)),
        ("s(x, k=5, fx=T)", CardinalSpline(5, on="x", derivative=None)),
        ("s(x, bs='cc', span=(0, 12))", CardinalSpline(10, (0.0, 12.0), on="x", cyclic=True)),
        ("s(x, z, k=30)", Product((Spline(k=6, on="x"), Spline(k=6, on="z")))),
        ("ti(x, z)", Product(tuple(CardinalSpline(5, on=on, zero="average") for on in "xz"))),
        (
            "te(x, z, w, d=c(1, 2), k=c(4, 25))",
            Product((Spline(4, on="x"), Spline(5, on="z"), Spline(5, on="w"))),
        ),
        ("te(x, z, span=[(0, 1), (2, 3)])", Product((Spline(7, (0, 1), on="x"), Spline(7, (2, 3), on="z")))),
        ("te(x, z)", Product((Spline(k=7, on="x"), Spline(k=7, on="z")))),
        ("te(x, z, k=(5, 9)):w", Product((Spline(k=5, on="x"), Spline(k=9, on="z"), Linear(on="w")))),
        ("rbf(x, n=1e3, bandwidth=0.5, span=[0, 1])", RBF(n=1000, bandwidth=0.5, span=(0.0, 1.0), on="x")),
        ("rbf(x, z, bandwidth=[1, 2])", RBF(bandwidth=(1.0, 2.0), on=("x", "z"))),
        ("season(x, 365.25/7, n=2)", Fourier(365.25 / 7, n=2, on="x")),
        ("(1 | id)", Categorical(on="id", pooled=True)),
        ("(1 | flag)", Categorical(on="flag", pooled=True)),
        ("(0 + x | a)", Product((Linear(on="x"), POOLED_A))),
        ("(1 | a:id)", Combinations((POOLED_A, Categorical(on="id", pooled=True)))),
    ],
)
def test_bases(right, basis):
    assert repr(bind(f"y ~ {right}").basis.terms[-1]) == repr(basis)


@pytest.mark.parametrize(
    ("period", "days"),
    [("1y", 365.2425), ("3mo", 91.310625), ("2 weeks", 14), ("1.5D", 1.5), ("24h", 1), ("30min", 1 / 48)],
)
def test_periods(period, days):
    assert bind(f"y ~ season(date, '{period}')").basis.terms[1].period == pytest.approx(days, rel=1e-15)


# For each term, which of its categorical factors lose their first level, as in R's model.matrix.
@pytest.mark.parametrize(
    ("right", "contrasts"),
    [
        ("a + b", ["a", "b"]),
        ("0 + x + a + b", ["", "", "b"]),
        ("a*b", ["a", "b", "ab"]),
        ("0 + a*b", ["", "b", "ab"]),
        ("a + a:b", ["a", "b"]),
        ("a:b", [""]),
        ("x + x:a", ["", "a"]),
        ("a + x:a", ["a", ""]),
        ("s(x) + a + x:a", ["", "a", "a"]),
        ("x:a + x:b", ["", "b"]),
        ("0 + (1 | b) + a", ["", ""]),
    ],
)
def test_contrasts(right, contrasts):
    terms = [term for term in bind(f"y ~ {right}").basis.terms if not isinstance(term, Intercept)]
    assert ["".join(f.on for f in factors(t) if getattr(f, "contrasts", False)) for t in terms] == contrasts


@pytest.mark.parametrize(
    ("left", "target", "logged"),
    [
        ("y", "y", False),
        ("log(y)", "y", True),
        ("log(y+1)", "y + 1", True),
        ("log(y) - log(z)", "log(y) - log(z)", False),
        ("log10(y)", "log10(y)", False),
        ("I(y - x)", "I(y - x)", False),
        ("flag", "flag", False),
        ("", None, False),
    ],
)
def test_targets(left, target, logged):
    bound = bind(f"{left} ~ x")
    assert (bound.target, bound.log_target) == (target, logged)


def test_columns_and_kinds():
    formula = parse("log(Y) ~ s(x, by=flag) + season(date, '1y') + z + (1 | a) - z")
    assert formula.columns == ("Y", "x", "flag", "date", "z", "a")
    kinds = {"Y": "number", "x": "number", "flag": "boolean", "date": "date", "a": "text"}
    assert formula.bind(TABLE).kinds == kinds


def test_dot_leaves_out_columns_with_other_roles():
    table = numbers("y", "x", "z", "w")
    assert bind("log(Y/z) ~ .", table, ["W"]).text == "log(Y/z) ~ x"
    assert bind("y ~ .^2 - 1 - w", table, ["w"]).text == "y ~ 0 + x + z + x:z"
    assert bind("~ .", table, ["y", "w"]).text == "~ x + z"
    assert bind("y ~ .", numbers("y")).text == "y ~ 1"


def test_awkward_names_stay_apart():
    names = ["dose (mg)", "M.F", "a b", "a-b", "class", "ﬁ", "fi", "it`s", "~", "1", ".", "pi", "s"]
    table = numbers("y", *names)
    bound = bind("y ~ .", table)
    assert bound.basis.names[1:] == tuple(names)
    assert [expression.Expression.parse(term.on).name for term in bound.basis.terms[1:]] == names
    assert repr(bind(bound.text, table)) == repr(bound)


def test_a_column_never_takes_the_name_of_another_term():
    bound = bind("y ~ . + log(x)", numbers("y", "x", "log(x)", "Intercept"))
    assert bound.basis.names == ("Intercept", "x", "`log(x)`", "`Intercept`", "log(x)")


def test_pi_never_hides_a_column():
    assert bind("y ~ I(pi*x)").kinds.keys() == {"y", "x"}
    bound = bind("y ~ I(pi*x)", numbers("y", "x", "pi"))
    assert bound.kinds.keys() == {"y", "x", "pi"}
    assert bound.basis.terms[1].on == "I(`pi`*x)"


def test_dot_over_many_columns():
    table = numbers("y", *(f"x{i}" for i in range(5000)))
    bound = bind("y ~ .", table)
    assert bound.basis.names[1:] == table.names[1:]
    assert table.questions < 5010
    assert repr(bind(bound.text, table)) == repr(bound)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "is text"),
        ("y + x", "has no ~"),
        ("y ~", "ends too soon"),
        ("y ~ x ~ z", "only one ~"),
        ("y ~ 0", "no terms"),
        ("y ~ x z", r"'z' \(character 7 .*backticks"),
        ("y ~ dose (mg)", "Unknown function dose.*backticks"),
        ("y ~ (x + z", "never closed"),
        ("y ~ s(x", "never closed"),
        ("y ~ s(x]", "Unexpected"),
        ("y ~ 2*x", r"I\(2\*x\)"),
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ x/z", r"I\(a/b\)"),
        ("y ~ x - z", r"I\(a - b\)"),
        ("y ~ x > 0", r"I\(x > 0\)"),
        ("y ~ a:(x - 1)", "no meaning here"),
        ("y ~ x | a", "own parentheses"),
        ("y ~ (0 | a)", "no effects"),
        ("y ~ (1 | s(x))", "cannot name groups"),
        ("y ~ nope", "no column 'nope'"),
        ("y ~ . - nope", "no column 'nope'"),
        ("y ~ s(x, a, bs='fs', xt=1)", r"character 16 .*by=g, shared=TRUE"),
        ("y ~ s(x, z, bs='re')", r"\(0 \+ x \| g\)"),
        ("y ~ s(x, id=1) + s(z, id=1)", "Leave id out"),
        ("y ~ s(x, kk=5)", "no kk=.*It takes k, by, span"),
        ("y ~ a:offset(x)", "a term of its own"),
        ("y ~ (offset(x) | a)", "a term of its own"),
        ("y ~ relevel(a, 2)", "in quotes"),
        ("y ~ C(a, ref=b)", "in quotes: 'b'"),
        ("y ~ I(x == '1')", "'x' holds numbers.*without quotes"),
        ("y ~ I(a %in% c('u', 'v'))", 'g == "a"'),
        ("y ~ s(x, 20)", "needs a keyword"),
        ("y ~ s(x, k=5, k=6)", "exactly one value"),
        ("y ~ s(x, k=5.5)", "whole number"),
        ("y ~ s(x, k=z)", "Expected a number"),
        ("y ~ s(x, span=3)", "two numbers"),
        ("y ~ s(x, k=0)", r"Cannot use s\(x, k=0\)"),
        ("y ~ s()", "number of columns"),
        ("y ~ te(x, z, k=(5, 5, 5))", "one for each"),
        ("y ~ poly(x, 2, raw=1)", "True or False"),
        ("y ~ bs(x, df=5)", r"write s\(x\), or ns"),
        ("y ~ center(x)", r"scale\(x, scale=FALSE\)"),
        ("y ~ __import__('os').system('true')", "Unknown function"),
        ("y ~ season(x)", "needs a period"),
        ("y ~ season(date, 7)", r"season\(date, '7d'\)"),
        ("y ~ season(x, '1y')", r"season\(x, 12\)"),
        ("y ~ season(date, '1m')", "mo, w, d, h, min"),
        ("y ~ season(date, 1y)", "in quotes"),
        ("y ~ month(x)", "needs dates"),
        ("y ~ log(a)", r"'a' holds text, but log\(a\)"),
        ("y ~ s(a)", "'a' holds text"),
        ("y ~ C(a + 1)", "'a' holds text"),
        ("a ~ x", "'a' holds text, but the target"),
        ("log(y) ~ x + s(Y)", "also on the right"),
    ],
)
def test_errors_say_what_to_write(text, message):
    with pytest.raises(InputError, match=message):
        bind(text)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        pytest.param("x0 + " * 200_000 + "x0", "200,000 at most", id="long"),
        pytest.param("x0+" * 30_000 + "x0", "25,000 terms", id="many"),
        pytest.param("(" * 5000 + "x0" + ")" * 5000, "50 deep", id="deep"),
        pytest.param("+".join("." * 2000), "expands too far", id="repeated"),
        (".^3", "expands too far"),
        (".^99999999999", "10 at most"),
        (":".join(f"x{i}" for i in range(11)), "10 factors"),
        ("(x0:x1:x2:x3:x4:x5):(x6:x7:x8:x9:x10)", "10 factors"),
        ("poly(x0, [2, 101])", "100 at most"),
        ("I(x0**1000000000)", "100 at most"),
        ("s(x0, k=9**9**9)", "not a finite number"),
        ("s(x0, k=1000001)", "10,000 at most"),
        ("te(x0, x1, k=1001)", "10,000 at most"),
        ("rbf(x0, n=1e12)", "10,000,000 at most"),
        ("season(x0, 7, n=5001)", "5,000 at most"),
    ],
)
def test_limits(right, message):
    with pytest.raises(InputError, match=message):
        bind(f"y ~ {right}", numbers("y", *(f"x{i}" for i in range(200))))


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[2] / "docs" / "formulas.md").read_text(encoding="utf-8")
    for name, value in (vars(limits) | vars(compiler)).items():
        assert not name.startswith("MAX_") or f"| {value:,} |" in manual, name


SEEDS = [
    "log(y) ~ s(x, k=20, by=a, span=(0, 1)) + (1 + z | a/b) - 1",
    "y ~ (a + b + `x`)^2 + poly(z, [1, 2], raw=TRUE) + C(id)*flag",
    "y ~ . - id + season(date, '1y', n=3) + I(-x**2/max(z, pi) > 1e3)",
    "~ te(x, z, k=c(5, 6)):a + rbf(x, w, n=9, bandwidth=[.5, 2]) + s(w, knots=[0,1,2,3,4,5,6,8], by=C(id))",
    "y ~ a/b + offset(x) + relevel(factor(c, levels=c('u', 2)), 'v') + s(x, a, bs='re') + Error(id/a)",
    "y ~ ti(x, z, bs=c('cc', 'cr'), m=1) + te(x, z, w, d=c(1, 2)) + I(a == 'u' & flag == TRUE) %in% b",
]
PIECES = [*"()[]+-*/^:|~.,=<`'\"\\ \n\x00\ud800é019xac", "1e308", "-1", "pi", "s(", "k=", "None", "()", "[]"]


def mutate(rng):
    text = rng.choice(SEEDS)
    for _ in range(rng.randint(1, 3)):
        at, donor = rng.randrange(len(text) + 1), rng.choice(SEEDS)
        piece = rng.choice(["", rng.choice(PIECES), donor[rng.randrange(len(donor)) :][: rng.randrange(12)]])
        text = text[:at] + piece + text[at + rng.randrange(4) :]
    return text


def test_mutated_formulas_bind_or_raise_input_error():
    rng, accepted = random.Random(0), 0
    for _ in range(2000):
        try:
            bound = bind(mutate(rng))
        except InputError:
            continue
        accepted += 1
        assert repr(bind(bound.text)) == repr(bound)
    assert accepted > 50
