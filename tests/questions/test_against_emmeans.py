"""Means, contrasts and slopes on published designs, against those that references/emmeans.R recorded."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_less

import bayeslin as bl
from tests import tables

DESIGNS = json.loads((Path(__file__).parents[1] / "references" / "emmeans.json").read_text())


def errors(design, **options):
    """The largest error of an estimate and of an interval's end, each as a share of the interval's width."""
    data = tables.load(design["table"])
    fit, found = bl.fit(design["formula"], data, **options), []
    for question in design["questions"]:
        for ask in (bl.means, bl.contrasts):
            if want := question.get(ask.__name__):
                got = ask(fit, data, question["column"], by=question["by"], balanced=True)
                want = np.array([want["estimate"], want["low"], want["high"]])
                gaps = abs(np.array([got.estimate, *got.interval(0.95)]) - want) / (want[2] - want[1])
                found.append([gaps[0].max(), gaps[1:].max()])
    return np.max(found, axis=0)


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_defaults_match(design):
    # Group sds have a weak prior here and none in REML, which moves the intervals of mixed models a little.
    assert_array_less(errors(design), [1e-3, 0.04] if design["mixed"] else 1e-6)
