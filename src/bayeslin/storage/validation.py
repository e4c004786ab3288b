"""Whether the parts of a loaded state agree. The solvers trust them, and compiled loops check no index."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import MOST_COLUMNS, Basis, factors_of
from bayeslin.bases.panels import NODES
from bayeslin.bases.rbf import RBF
from bayeslin.bases.spline import MOST_GROWTH, Spline
from bayeslin.bases.sum import Sum
from bayeslin.data.block import Block, On
from bayeslin.data.expression import Expression
from bayeslin.data.labels import Labels
from bayeslin.data.source import HeldSource
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State
from bayeslin.fitting.tally import Tally
from bayeslin.linalg.moments import Moments
from bayeslin.linalg.sparse_moments import SparseMoments
from bayeslin.posterior.predictive import predict
from bayeslin.storage.archive import Damaged, blaming_the_file, require

T = TypeVar("T")


def consistent(state: object, columns: object) -> State:
    """The state, if its sizes and indices agree. Nothing is allocated by them here."""
    if not isinstance(state, State):
        raise Damaged("it holds no fit")
    with blaming_the_file("its parts do not agree"), np.errstate(all="ignore"):
        for each in (state, *_noise_parts(state.setup, State)):
            _check_basis(each.setup.basis)
            _check_tally(each.setup, each.tally)
        require(state.setup.basis.size == columns, "its basis does not have the columns that it declares")
        _check_reading(state.setup)
        _check_noise(state.setup, state.tally)
        require(0 <= state.search_dof < 1e9, "its search has spent no possible degrees of freedom")
        if state.rivals is not None:
            others, shares, limits = state.rivals
            for values in (shares, limits):
                _require_floats(values, (len(others) + 1,), "rivals' shares")
            require((shares > 0).all() and (limits >= 0).all(), "a rival's share is not positive")
            for other in others:
                consistent(other, other.setup.basis.size)
    return state


def tried_out(state: State, names: object, has_functions: bool) -> State:
    """Values of the right shape can still have no posterior. Better to say so now than at a later use.

    Returns the state with its mode in the order of its hyperparameters, given the `names` of the file's
    entries.
    """
    with np.errstate(all="ignore"):
        # Planning makes the solver's own refusal of what the machine cannot hold, which is no fault of the
        # file's.
        assert state.plan
        with blaming_the_file("it gives no posterior"):
            wanted = [own.name for own in state.objective.hyperparameters]
            if names is not None and names != wanted:
                require(
                    isinstance(names, list) and sorted(names) == sorted(wanted),
                    "its hyperparameters are not its model's",
                )
                order = [list(names).index(name) for name in wanted]  # type: ignore[call-overload]
                nodes = state.nodes and state.nodes._replace(points=state.nodes.points[:, order])
                state = replace(state, mode=state.mode[order], nodes=nodes)
            fits = [state, *_noise_parts(state.setup, State)]
            for fit in fits:
                _check_hyperparameters(fit)
            state.setup.noise.describe()
            # A user's function need not be defined at a row that no one has asked for.
            if state.tally.census.n_rows and not has_functions:
                _predict_at_the_ends(state, fits)
            for other in state.rivals.states if state.rivals else ():
                tried_out(other, None, has_functions)
    return state


def _noise_parts(setup: Setup, kind: type[T]) -> list[T]:
    """A noise model may hold rows, or a fit of its own."""
    return [own for part in setup.noise.parts for own in vars(part).values() if isinstance(own, kind)]


def _require_floats(values: Any, shape: tuple[int, ...], name: str) -> None:
    require(values.dtype == float and values.shape == shape, f"its {name} should be floats of shape {shape}")


def _check_basis(basis: Sum) -> None:
    require(0 < len(basis.terms) == len(set(basis.names)) == len(basis.names), "its terms and names differ")
    for term in basis.terms:
        factors = factors_of(term)
        require(factors and (len(factors) == 1 or all(f.inputs for f in factors)), "a product is empty")
        for factor in factors:
            _check_factor(factor)
        require(max(term.size, term.width) <= MOST_COLUMNS, f"a term has over {MOST_COLUMNS:,} columns")


def _check_factor(factor: Basis) -> None:
    """The fields that a fit sets, which no constructor checks."""
    require(not isinstance(factor, Sum) and factor.unplaced() is None, "a term was never fitted")
    if isinstance(factor, Spline):
        require(factor.width <= MOST_GROWTH * factor.k, "a spline has too many knots")
    if isinstance(factor, RBF) and factor.panel:
        require(NODES < factor.panel <= factor.size, "an RBF's panels do not fit it")


def _check_reading(setup: Setup) -> None:
    reading = setup.reading
    require(
        all(isinstance(on, str) == (reading is not None) for on, _ in setup.inputs),
        "its terms read both a table and an array",
    )
    if reading is None:
        widths = {term.n_inputs for term in setup.basis.terms} - {None}
        require(len(widths) <= 1, "its terms disagree on the shape of x")
        return
    roles = [(text, False) for text in (reading.target, reading.weights, reading.counts) if text is not None]
    for on, levels in (*setup.inputs, *roles):
        expression = Expression.parse(str(on))
        if not levels or expression.name is None:
            require(
                "text" not in map(reading.kinds.get, expression.number_columns), "it reads text as numbers"
            )


def _check_tally(setup: Setup, tally: Tally) -> None:
    width, survey = setup.basis.width, tally.census.survey
    require(tally.sums is None or tally.rows is None, "it holds both statistics and rows")
    for sums in (tally.sums, tally.standard):
        if isinstance(sums, SparseMoments):
            _check_sparse(sums, width)
        elif sums is not None:
            _check_moments(sums, width)
    # A stream's posterior may have no rows yet.
    n_rows, weight = tally.census.n_rows, tally.sums.weight if tally.sums else float(bool(tally.rows))
    require(n_rows == weight == 0 or (0 < n_rows < 1e150 and weight > 0), "its number of rows is wrong")
    numeric = {on for on, levels in setup.inputs if not levels}
    require(numeric <= survey.ranges.keys() or not n_rows, "its ranges are not those of its inputs")
    for on, (low, high) in survey.ranges.items():
        for end in (low, high):
            _require_floats(end, (max(low.size, 1),) if on is None else (), "ranges")
    if None in survey.ranges:
        widths = {term.n_inputs for term in setup.basis.terms}
        require(widths <= {None, survey.ranges[None][0].size}, "its ranges are not those of its inputs")
    for levels in survey.levels.values():
        _check_levels(levels)
    if tally.rows is not None:
        _check_rows(setup, tally, tally.rows)


def _check_moments(moments: Moments, width: int) -> None:
    _require_floats(moments.origin, (width + 1,), "origin")
    _require_floats(moments.matrix, (width + 2, width + 2), "statistics")


def _check_sparse(sums: SparseMoments, width: int) -> None:
    require(sums.is_sparse.dtype == bool and sums.is_sparse.shape == (width,), "its sparse columns are wrong")
    size = int(sums.is_sparse.sum())
    _check_moments(sums.border, width - size)
    _require_floats(sums.cross, (size, width - size + 2), "cross products")
    depth = max(sums.gram.shape[1], 1) if isinstance(sums.gram, np.ndarray) else size
    _require_floats(sums.gram, (size, depth), "sparse statistics")


def _check_levels(levels: Array) -> None:
    require(levels.ndim == 1 and levels.dtype.kind in "iU", "its levels are neither whole numbers nor text")


def _check_rows(setup: Setup, tally: Tally, block: Block) -> None:
    n_rows, ranges = block.n_rows, tally.census.survey.ranges
    require(n_rows and block.y is not None, "its rows have no target")
    require(block.numbers.keys() == ranges.keys(), "its rows do not have its inputs")
    require(block.labels.keys() == {on for on, levels in setup.inputs if levels}, "its rows lack levels")
    for on, values in block.numbers.items():
        _require_floats(values, (n_rows, *ranges[on][0].shape), "rows")
    for values in (block.y, block.weights, block.counts):
        if values is not None:
            _require_floats(values, (n_rows,), "rows")
            positive = values is not block.y or (block is tally.rows and setup.noise.is_logged)
            require(not positive or (values > 0).all(), "a row has a value that must be positive and is not")
    for labels in block.labels.values():
        _check_levels(labels.levels)
        codes = labels.codes
        require(codes.dtype.kind == "i" and codes.shape == (n_rows,), "its rows lack levels")
        require(codes.min() >= 0 and codes.max() < len(labels.levels), "a row's level is out of range")


def _check_noise(setup: Setup, tally: Tally) -> None:
    stages = [part.stage for part in setup.noise.parts]
    require(stages == sorted(set(stages)), "its noise models are out of order")
    require(setup.noise.is_plain or tally.sums is not None, "a noise model needs sums")
    for block in _noise_parts(setup, Block):
        _check_rows(setup, tally, block)
    for fit in _noise_parts(setup, State):
        require(fit.tally.rows is None and not fit.setup.noise.parts, "its noise model's fit is not plain")
        require(set(fit.setup.inputs) <= set(setup.inputs), "its noise model's fit has other inputs")


def _check_hyperparameters(state: State) -> None:
    objective = state.objective
    _require_floats(state.mode, objective.start.shape, "hyperparameters")
    require((abs(state.mode - objective.start) <= 400).all(), "a hyperparameter is out of range")
    if state.nodes is not None:
        points, probabilities = state.nodes
        _require_floats(probabilities, (probabilities.size,), "quadrature weights")
        _require_floats(points, (probabilities.size, len(state.mode)), "quadrature points")
        require(
            (probabilities >= 0).all() and abs(probabilities.sum() - 1) < 1e-9,
            "its quadrature does not sum to 1",
        )
    for scan in state.chosen.values():
        _require_floats(scan.scores, (max(scan.values.size, 1),), "scores")
        _require_floats(scan.values, scan.scores.shape, "choices")
    require(0 < state.noise_sd < math.inf and math.isfinite(state.edf), "its noise level is not a number")


def _predict_at_the_ends(state: State, fits: Sequence[State]) -> None:
    """A noise model may treat a row beyond the fitted ones differently, so it gets one of those."""
    numbers: dict[On, Any] = {
        on: np.stack([low, np.nextafter(high, np.inf) if state.setup.noise.is_correlated else high])
        for on, (low, high) in state.tally.census.survey.ranges.items()
    }
    labels = {
        on: Labels(np.zeros(2, int), levels[:1])
        for fit in fits
        for on, levels in fit.setup.basis.known_levels().items()
    }
    for block in _noise_parts(state.setup, Block):
        labels = {on: own[np.zeros(2, int)] for on, own in block.labels.items()} | labels
    predict(state, HeldSource(Block(numbers, labels, 2)), noise=True)
