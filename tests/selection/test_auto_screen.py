"""The closed forms of the screen, against dense Gaussian densities and whole fits."""

from dataclasses import replace

import numpy as np
import pytest

import bayeslin as bl
from bayeslin.bases.sum import Sum
from bayeslin.fitting.setup import Setup
from bayeslin.readers.tables import open_table
from bayeslin.selection.automatic.columns import sample_of
from bayeslin.selection.automatic.screen import Additions, Removals
from bayeslin.selection.automatic.steps import Stepper, TermCache
from bayeslin.selection.automatic.terms import Menu


@pytest.fixture
def stepper():
    rng = np.random.default_rng(0)
    x, z, u, e = rng.standard_normal((4, 200))
    g = rng.choice(list("abcdef"), 200)
    y = 5 + x + 0.2 * z + 0.3 * u + (g == "a") + 0.7 * e
    sample = sample_of(open_table({"x": x, "z": z, "u": u, "g": g, "y": y}), "y", None, None)
    setup = Setup(Sum.of(bl.Intercept()), bl.Shrink(), 0.7, "laplace", "dense")
    return Stepper(TermCache(sample), Menu(sample.columns), setup, sample.block, 100)


def naive_evidence(stepper, names, penalty):
    columns = np.column_stack([stepper.target.vector(name) for name in names])
    columns = (columns - columns.mean(axis=0)) / columns.std(axis=0)
    covariance = 0.7**2 * (np.eye(200) + columns @ columns.T / penalty)
    y = stepper.target.y - stepper.target.y.mean()
    return -(np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y)) / 2


def test_slopes_added_and_removed_in_turn(stepper):
    x, z, u, _ = stepper.menu.mains()
    held = replace(stepper, setup=replace(stepper.setup, held={"linear terms": np.log(3)}))
    steps = np.diff([naive_evidence(stepper, names, 3) for names in ("x", "xz", "xzu")])

    shapes = [stepper.cache.shape(term) for term in (z, u)]
    additions = Additions(held.fit({x.slot: x}).state, stepper.target)
    for shape, step in zip(shapes, steps, strict=True):
        offer = additions.offer(shape)
        assert offer.gain == pytest.approx(step)
        additions.accept(offer)

    removals = Removals(held.fit({term.slot: term for term in (x, z, u)}).state)
    for place, step in ((3, steps[1]), (2, steps[0])):
        assert removals.gain(place, bends_only=False) == pytest.approx(-step)
        removals.accept(place, bends_only=False)


def test_a_term_with_its_own_scale_gains_about_what_a_whole_fit_does(stepper):
    x, *_, g = stepper.menu.mains()
    without, with_ = (stepper.fit({term.slot: term for term in terms}).state for terms in ([x], [x, g]))
    gain = with_.log_evidence - without.log_evidence
    assert Additions(without, stepper.target).offer(stepper.cache.shape(g)).gain == pytest.approx(
        gain, abs=0.2
    )
    assert Removals(with_).gain(2, bends_only=False) == pytest.approx(-gain, abs=0.5)
