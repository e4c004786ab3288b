"""Formulas from R's help pages, as help_pages.R collected them, and R's answers for the plain ones."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.bases.cardinal import CardinalSpline
from bayeslin.data.block import Block
from bayeslin.errors import InputError
from bayeslin.formula import parse
from tests import tables

ANSWERS = json.loads(Path(__file__).with_name("help_pages.json").read_text())
# The names that the examples give to factors, where they make up their own tables.
FACTORS = re.compile(r"fac|f\d?|g|a|b|r|Rail|Subject|Sex|idx\d|Animal ID")
# Where bayeslin's columns are not R's, though they span the same functions.
OTHER_COLUMNS = re.compile(r"\b(ns|poly)\(|offset|/factor|\*.*\*")


def table_for(case):
    if "columns" in case:
        return pd.DataFrame(case["columns"])
    if "table" in case:
        table = tables.load(case["table"])
        for name, levels in (case["levels"] or {}).items():
            table[name] = pd.Categorical(table[name].astype(str), levels)
        return table
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            name: rng.choice(["b", "c", "Female"], 150) if FACTORS.fullmatch(name) else rng.random(150)
            for name in parse(case["formula"]).columns
        }
    )


@cache
def outcome(part, number):
    """The fit, or the message with which it is refused."""
    case = ANSWERS[part][number]
    try:
        return bl.fit(case["formula"], table_for(case))
    except InputError as error:
        return str(error)


def sixty():
    """Twenty for each of lm, lme4 and mgcv, evenly spaced in the order of the pages."""
    for family in ("lm", "lme4", "mgcv"):
        own = [i for i, case in enumerate(ANSWERS["help"]) if case["family"] == family]
        yield from (own[i] for i in np.linspace(0, len(own) - 1, 20).round().astype(int))


def test_fifty_of_sixty_fit_as_written():
    assert len(set(sixty())) == 60
    assert sum(isinstance(outcome("help", i), bl.Posterior) for i in sixty()) >= 50


def test_every_refusal_names_a_replacement():
    for i, case in enumerate(ANSWERS["help"]):
        if isinstance(message := outcome("help", i), str):
            advice = re.split(r"\(character .*?['\"]\)\. ", message)[-1]
            assert re.search(r"\b([Ww]rite|[Ll]eave)\b", advice), case["formula"]


@pytest.mark.parametrize(
    ("part", "number"),
    [
        pytest.param(part, i, id=case["formula"])
        for part in ("help", "more")
        for i, case in enumerate(ANSWERS[part])
        if "fitted" in case and case["formula"] not in ("y ~ 0", "breaks ~ wool + C(tension, base = 2)")
    ],
)
def test_plain_terms_give_the_fitted_values_of_lm(part, number):
    case, fit = ANSWERS[part][number], outcome(part, number)
    fitted = fit.design_matrix(table_for(case)) @ fit.coef.mean
    assert fitted == pytest.approx(case["fitted"], rel=1e-8, abs=1e-9)
    if not case["formula"].startswith("log("):
        assert fit.predict_mean(table_for(case)) == pytest.approx(case["fitted"], rel=1e-8, abs=1e-9)
    if not OTHER_COLUMNS.search(case["formula"]) and None not in case["coefficients"]:
        assert sorted(fit.coef.mean) == pytest.approx(sorted(case["coefficients"]), rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("kind", ["cr", "cc"])
def test_cardinal_splines_are_those_of_mgcv(kind):
    answer = ANSWERS["bases"][kind]
    spline = CardinalSpline(6, knots=answer["knots"], cyclic=kind == "cc")
    x = np.array(answer["x"])
    assert spline.design(Block({None: x}, {}, len(x))).dense() == pytest.approx(
        np.array(answer["columns"]), abs=1e-9
    )
    # The bends are white noise under mgcv's penalty, on a range of 1, and the rest is not penalised.
    *rest, bends = (own.directions for own in spline.components())
    penalty = np.array(answer["penalty"]) * np.ptp(answer["knots"]) ** 3
    assert bends.T @ penalty @ bends == pytest.approx(np.eye(4), abs=1e-8)
    assert penalty @ np.hstack(rest) == pytest.approx(0, abs=1e-6)
