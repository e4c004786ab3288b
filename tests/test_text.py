"""Every result shows users' text as it is, in a terminal and in a notebook."""

import numpy as np
import pytest

import bayeslin as bl

NAME = "$<b>\x1b$"
FORMULA = f"y ~ `{NAME}` + x"
RESULTS = {
    "fit": lambda fit, data: fit.summary(),
    "anova": lambda fit, data: bl.anova(fit),
    "contrasts": lambda fit, data: bl.contrasts(fit, data, NAME),
    "explain": lambda fit, data: fit.explain(data),
    "compare": lambda fit, data: bl.compare({NAME: fit}),
    "sensitivity": lambda fit, data: bl.sensitivity({NAME: fit}),
    "subsets": lambda fit, data: bl.subsets(FORMULA, data),
    "averaged coefficients": lambda fit, data: bl.subsets(FORMULA, data).coef,
}


@pytest.mark.parametrize("result", RESULTS)
def test_a_name_is_neither_markup_nor_mathematics_nor_a_control_sequence(result):
    data = dict(zip(["y", NAME, "x"], np.random.default_rng(0).normal(size=(3, 20)), strict=True))
    found = RESULTS[result](bl.fit(FORMULA, data), data)
    assert "$<b>\\x1b$" in repr(found)
    assert "\x1b" not in repr(found)
    page = found._repr_html_()
    assert "$&lt;b&gt;" in page
    assert "<b>" not in page
    assert page.startswith('<div class="tex2jax_ignore mathjax_ignore">')
