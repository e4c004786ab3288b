"""The general sparse factorisation: its pattern, its cost, and what a long one does meanwhile."""

import io
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayeslin as bl
from bayeslin.linalg import ldl, ordering


def crossed(levels, n_rows):
    rng = np.random.default_rng(0)
    g, h = rng.integers(levels, size=(2, n_rows))
    return {
        "g": g,
        "h": h,
        "y": rng.normal(size=(2, levels))[[[0], [1]], [g, h]].sum(axis=0) + rng.normal(size=n_rows),
    }


def matrices():
    rng, line = np.random.default_rng(0), sparse.eye_array(22) + sparse.eye_array(22, k=1)
    yield "grid", sparse.kron(line, line)
    yield "diagonal", sparse.eye_array(200)
    yield "full", sparse.csr_array(rng.normal(size=(20, 20)))
    for density in (0.002, 0.005, 0.02):
        yield f"random {density}", sparse.random_array((400, 400), density=density, rng=rng)
    yield "hubs", sparse.hstack([sparse.random_array((500, 500), density=0.003, rng=rng), np.ones((500, 2))])


@pytest.mark.parametrize("rows", [pytest.param(rows, id=name) for name, rows in matrices()])
def test_any_pattern_gives_the_inverse(rows):
    rng, gram = np.random.default_rng(1), sparse.csr_array(rows.T @ rows)
    size = gram.shape[0]
    matrix = ldl.GeneralMatrix(gram, np.array([[size - 1], [0]]), np.arange(size) < size // 2)
    factor, dense = matrix.factor(np.ones(size), np.array([0.3])), gram.toarray() + np.eye(size)
    dense[[0, -1], [-1, 0]] += 0.3
    inverse, asked = np.linalg.inv(dense), sparse.random_array((30, size), density=3 / size, rng=rng).tocsr()
    assert_allclose(np.log(factor.pivots).sum(), np.linalg.slogdet(dense)[1], rtol=1e-11)
    assert_allclose(factor.solve(np.eye(size)), inverse, atol=1e-11)
    assert_allclose(
        np.concatenate(factor.inverse_entries()), [*inverse.diagonal(), inverse[0, -1]], atol=1e-11
    )
    assert_allclose(factor.quadratic(asked), (asked @ inverse @ asked.T).diagonal(), atol=1e-11)
    root = factor.colour(np.eye(size))
    assert_allclose(root @ root.T, inverse, atol=1e-11)


def test_crossed_groups_leave_no_more_than_the_smaller_term_dense():
    fit = bl.fit("y ~ (1 | g) + (1 | h)", crossed(300, 6000))
    assert fit.state.factor._system._general.pattern.n_dense <= 350


def test_a_factorisation_past_the_limit_is_refused_at_once():
    bl.fit("y ~ (1 | g) + (1 | h)", crossed(300, 3000))
    data, start = crossed(20_000, 400_000), time.process_time()
    with pytest.raises(bl.InputError, match=f"40,000 sparse columns .* {ordering.MOST_FILLED:,} dense"):
        bl.fit("y ~ (1 | g) + (1 | h)", data)
    assert time.process_time() - start < 10


def test_as_many_levels_with_few_links_are_fitted():
    fit = bl.fit("y ~ (1 | g) + (1 | h)", crossed(20_000, 25_000))
    assert_allclose(
        [fit.hyperparameters["(1 | g)"], fit.hyperparameters["(1 | h)"], fit.noise_sd], 1, atol=0.06
    )


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_factorisation_shows_progress_on_a_terminal(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(ldl, "_MOMENT", 1e6)
    bl.fit("y ~ (1 | g) + (1 | h)", crossed(300, 3000))
    assert ("Trial 2 of the scales: factoring" in stream.getvalue()) == is_terminal
