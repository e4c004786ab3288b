"""Which terms are shown together, and against what."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayeslin.api.effects import effect_at
from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis, factors_of, is_pooled
from bayeslin.bases.linear import Linear
from bayeslin.bases.wandering import wandering_factor
from bayeslin.caching import cached_property
from bayeslin.data.block import Block, Input
from bayeslin.data.expression import Expression
from bayeslin.display.sample import Sample, Variable
from bayeslin.posterior.distribution import Distribution
from bayeslin.posterior.marginals import restored

# A variable as a term reads it: plainly, or through a cycle of some period.
Strand = tuple[Variable, float | None]


@dataclass(frozen=True, eq=False)
class Panel:
    """The sum of some terms against one or two variables, or against any number of groupings."""

    sample: Sample
    terms: Sequence[int]
    variables: Sequence[Variable]
    # Each working column's centre; see api.effects.centres.
    centres: Array
    # The period of the one numeric variable, if the terms repeat in it.
    period: float | None = None
    # Whether that cycle changes from one period to the next.
    drifts: bool = False

    @property
    def bases(self) -> list[Basis]:
        return [self.sample.state.setup.basis.terms[i] for i in self.terms]

    @property
    def numbers(self) -> list[Variable]:
        return [variable for variable in self.variables if variable.names is None]

    @property
    def groups(self) -> list[Variable]:
        return [variable for variable in self.variables if variable.names is not None]

    @property
    def inputs(self) -> list[Input]:
        return list(dict.fromkeys(wanted for term in self.bases for wanted in term.inputs))

    @property
    def pooled(self) -> bool:
        return is_pooled(self.bases[0])

    @property
    def title(self) -> str:
        return " + ".join(self.sample.state.setup.basis.names[i] for i in self.terms)

    def rows(self, given: Mapping[Variable, Array]) -> Block:
        return self.sample.at(given, self.inputs)

    def effect(self, given: Mapping[Variable, Array]) -> Distribution:
        return effect_at(self.sample.state, self.terms, self.rows(given))

    def means(self, given: Mapping[Variable, Array]) -> Array:
        """`effect(given).mean`, which needs no solves."""
        block, columns = self.rows(given), self.sample.state.setup.basis.columns
        total = np.zeros(block.n_rows)
        for i, term in zip(self.terms, self.bases, strict=True):
            weights = self.sample.coefficients[1:][columns[i]]
            total += term.design(block).times(weights) - self.centres[columns[i]] @ weights
        return restored(block, total)

    @cached_property
    def at_rows(self) -> Array:
        """The effect's mean at each row of the sample."""
        return self.means({variable: variable.values for variable in self.variables})

    @cached_property
    def size(self) -> float:
        """How much the effect varies over the rows."""
        return float(np.nanstd(self.at_rows))


def _strands(sample: Sample, term: Basis) -> list[Strand] | None:
    found: list[Strand] = []
    for factor in factors_of(term):
        if (variables := sample.variables(factor.inputs)) is None:
            return None
        # A cycle in log(x) is no cycle in x.
        computed = any(isinstance(on, str) and not Expression.parse(on).name for on, _ in factor.inputs)
        found += [(variable, None if computed else getattr(factor, "period", None)) for variable in variables]
    return list(dict.fromkeys(found))


def panels_of(sample: Sample, centres: Array, only: Sequence[int] | None = None) -> list[Panel]:
    """A panel for each term that is no part of a larger one, or with `only` for just those terms' sum.

    A main effect means little apart from its interactions, so a panel holds every term that reads one of
    its variables. Cycles and pooled groups are kept apart from the rest.
    """
    terms = sample.state.setup.basis.terms
    strands = {i: own for i in only or range(len(terms)) if (own := _strands(sample, terms[i]))}
    if only:
        merged = list(dict.fromkeys(strand for own in strands.values() for strand in own))
        return _views(sample, centres, list(strands), merged) if merged else []
    # A cycle that changes over time, such as t:season(t), belongs with the cycle and not with the trend.
    for i, own in strands.items():
        cyclic = {variable for variable, period in own if period}
        strands[i] = [(variable, period) for variable, period in own if period or variable not in cyclic]
    readers: dict[Strand, list[int]] = defaultdict(list)
    for i, own in strands.items():
        for strand in own * (not is_pooled(terms[i])):
            readers[strand].append(i)
    found: dict[object, Panel] = {}
    for i, own in strands.items():
        together = [i] if is_pooled(terms[i]) else sorted({j for strand in own for j in readers[strand]})
        if not any(set(own) < set(strands[j]) for j in together):
            for panel in _views(sample, centres, together, own):
                found.setdefault((tuple(together), frozenset(panel.variables)), panel)
    return list(found.values())


def _views(sample: Sample, centres: Array, terms: Sequence[int], strands: Sequence[Strand]) -> list[Panel]:
    """One panel if the variables fit in one; otherwise one for each, with the others held."""
    variables = list(dict.fromkeys(variable for variable, _ in strands))
    numbers = [variable for variable in variables if variable.names is None]
    bases = [sample.state.setup.basis.terms[i] for i in terms]
    # Linear() reads many columns, but none of them changes what another does.
    additive = (
        len(variables) > 1
        and all(len(factors_of(term)) == 1 for term in bases)
        and any(isinstance(term, Linear) and term.width > 1 for term in bases)
    )
    constant = any(variable.low == variable.high for variable in numbers) and len(variables) > 1
    if additive or constant or (numbers and len(variables) > 2):
        return [Panel(sample, terms, [variable], centres) for variable in variables]
    periods = {p for term in bases for v, p in _strands(sample, term) or () if [v] == numbers}
    cycles = periods - {None}
    period = cycles.pop() if len(cycles) == 1 else None
    if period and (None in periods or any(map(wandering_factor, bases))):
        # Only over several periods, and for one curve, can the first be set against the last.
        if len(variables) == 1 and variables[0].high - variables[0].low >= 3 * period:
            return [Panel(sample, terms, variables, centres, period, drifts=True)]
        period = None
    return [Panel(sample, terms, variables, centres, period)]


def largest(panels: Sequence[Panel], most: int) -> list[Panel]:
    """The panels whose effects vary most, in the model's order."""
    if len(panels) <= most:
        return list(panels)
    chosen = set(sorted(panels, key=lambda panel: -panel.size)[:most])
    return [panel for panel in panels if panel in chosen]
