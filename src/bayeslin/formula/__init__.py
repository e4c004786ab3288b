"""The text of a formula becomes bases."""

from bayeslin.formula.formula import BoundFormula, Formula, parse

__all__ = ["BoundFormula", "Formula", "parse"]
