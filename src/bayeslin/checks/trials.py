"""Trial fits: the same rows under another model, or the same model without some rows."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np

from bayeslin.api.fit import fit
from bayeslin.api.rows import columns_of, training_rows
from bayeslin.arrays import Array
from bayeslin.caching import cached_property
from bayeslin.checks.axes import Axis, predictors
from bayeslin.checks.columns import TableColumns
from bayeslin.checks.recipe import Recipe
from bayeslin.checks.residuals import Residuals
from bayeslin.checks.scores import Scores
from bayeslin.checks.symptoms import Symptom, symptoms_of
from bayeslin.data.block import Block, On
from bayeslin.data.expression import quote
from bayeslin.data.labels import Labels
from bayeslin.data.source import HeldSource, read_all
from bayeslin.errors import InputError
from bayeslin.fitting import conditioning
from bayeslin.fitting.state import State
from bayeslin.formula import parse
from bayeslin.linalg.factors import Imprecise
from bayeslin.posterior.errors import errors_of, fitted_values

# In so many rows the smallest effect that is reported gains tens of nats, so more would change no verdict.
MOST_ROWS = 5000
# With fewer residual degrees of freedom than this, no test of the residuals' shape has any power.
LEAST_DOF = 3
# The multiplications that all the trials for one finding may take: some seconds' worth.
_BUDGET = 4e11
_MOST_TRIALS = 12


@dataclass(frozen=True, eq=False)
class Case:
    """A fit and the rows on which it is examined: the caller's own, or a trial."""

    recipe: Recipe
    state: State
    block: Block
    # Where each row is in the caller's data.
    positions: Array
    # None if the data are arrays.
    columns: TableColumns | None
    held_out: bool = False

    @cached_property
    def residuals(self) -> Residuals:
        errors = errors_of(self.state, self.state.at_mode, self.block)
        return Residuals(self.state, self.block, errors, self.held_out)

    @cached_property
    def scores(self) -> Scores:
        return Scores.of(self.residuals)

    @cached_property
    def table_axes(self) -> list[Axis]:
        return self.columns.axes(self.positions) if self.columns else []

    @cached_property
    def symptoms(self) -> list[Symptom]:
        blind = not self.held_out and (self.state.at_rounding_level or self.scores.dof < LEAST_DOF)
        return [] if blind else symptoms_of(self.scores, self.table_axes)

    @cached_property
    def numbers(self) -> dict[On, Array]:
        """The numeric predictors as the caller has them: x, where the model reads log(x)."""
        if self.columns is None:
            return predictors(self.block)
        block, kind = self.block, self.columns.table.kind
        names = [name for name in columns_of(list(block.numbers)) if kind(name) != "text"]
        read = self.columns.values(
            [name for name in names if quote(name) not in block.numbers], self.positions
        )
        return {name: np.asarray(read[name]) if name in read else block.vector(quote(name)) for name in names}

    @property
    def affordable_trials(self) -> int:
        """How many trials fit in the budget, at about a hundred factorisations each."""
        basis, n_rows = self.state.setup.basis, min(self.block.n_rows, MOST_ROWS)
        # The largest term that is held sparse is eliminated at little cost.
        free = max(int(self.state.plan.is_sparse[columns].sum()) for columns in basis.columns)
        size = min(basis.width - free, n_rows)
        work = n_rows * size * self.state.plan.row_entries + 100 * size**3 + 1e4 * len(basis.terms) ** 3
        return int(min(_BUDGET / work, _MOST_TRIALS))

    def refitted(self, recipe: Recipe, keep: Array) -> "Case | None":
        """The recipe fitted to the rows that the mask `keep` picks; None if it cannot be."""
        block, positions = self.block.take(keep), self.positions[keep]
        try:
            with warnings.catch_warnings():
                # The caller's own fit has given any warning about these rows.
                warnings.simplefilter("ignore")
                by = self._by_formula if recipe.formula else self._by_basis
                state, rows = by(recipe, block, positions)
                usable = np.array_equal(rows.target, block.target) and math.isfinite(state.log_evidence)
        except (InputError, Imprecise):
            return None
        return Case(recipe, state, rows, positions, self.columns) if usable else None

    def _by_formula(self, recipe: Recipe, block: Block, positions: Array) -> tuple[State, Block]:
        assert recipe.formula is not None
        assert self.columns is not None
        table = self.columns.as_table(parse(recipe.formula).columns, positions)
        state = fit(
            recipe.formula,
            table,
            prior=recipe.prior,
            noise=recipe.noises,
            weights=block.weights,
            counts=block.counts,
            missing="keep" if self.state.setup.fillable else "drop",
            hyper="laplace",
        ).state
        return state, read_all(training_rows(state.setup, table, None, block.weights, block.counts))

    def _by_basis(self, recipe: Recipe, block: Block, positions: Array) -> tuple[State, Block]:
        setup = replace(recipe.model.setup, hyper="laplace", features=self.state.setup.features)
        numbers, labels = dict(block.numbers), dict(block.labels)
        rows, known = np.searchsorted(self.positions, positions), predictors(block)
        known = {axis.on: axis.values[rows] for axis in self.table_axes} | known
        for on, levels in setup.inputs:
            if levels and on not in labels:
                labels[on] = Labels.of(known[on])
            elif not levels and on not in numbers:
                numbers[on] = known[on]
        block = replace(block, numbers=numbers, labels=labels, known_ranges={})
        return conditioning.fit(setup, HeldSource(block)), block


def masked_outliers(case: Case) -> Array:
    """The rows that lie far from a fit to the majority, the worst first.

    Several outliers together drag a fit so far that none stands out. So, as in least trimmed squares, the
    model is fitted again and again to the 60% of the rows that it fits best, from two starts.
    """
    block, own = case.block, case.state.setup
    setup = replace(own, noise=own.noise.scale, hyper="laplace")
    y = setup.noise.modelled(block)
    roots = 1.0 if block.weights is None else np.sqrt(block.weights)
    majority = int(max(0.6 * block.n_rows, (block.n_rows + case.state.edf) / 2)) + 1

    def distances(rows: Array) -> Array:
        state = conditioning.condition(setup, HeldSource(block.take(np.sort(rows))), trial=True)
        return np.asarray(abs(y - fitted_values(state, block)) * roots)

    ends = []
    try:
        for sizes in (abs(case.residuals.raw) * roots, abs(y - np.median(y))):
            for _ in range(3):
                sizes = distances(np.argsort(sizes)[:majority])
            ends.append(sizes)
        sizes = min(ends, key=lambda sizes: np.sort(sizes)[:majority].sum())
        sizes = distances(np.flatnonzero(sizes <= _far(sizes)))
    except (InputError, Imprecise):
        return np.empty(0, int)
    return np.argsort(-sizes)[: min(int((sizes > _far(sizes)).sum()), block.n_rows - majority)]


def _far(sizes: Array) -> float:
    """Three and a half sds, with the sd taken from the median size."""
    return 3.5 * 1.4826 * float(np.median(sizes))
