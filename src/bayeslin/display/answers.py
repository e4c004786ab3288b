"""The report's tables: factors' means and their differences, average slopes, and each term's evidence."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from bayeslin.api.derivative import numeric_columns
from bayeslin.api.model import Posterior
from bayeslin.display.panels import Panel
from bayeslin.display.sample import Sample
from bayeslin.errors import InputError
from bayeslin.questions.anova import anova, needs_refits
from bayeslin.questions.averages import Averages
from bayeslin.questions.means import contrasts_of, means_of
from bayeslin.text import TextTable

# Factors with more levels than these have no table of means, and none of pairs.
_MOST_MEANS, _MOST_PAIRED = 12, 4
# Each term takes a search for the hyperparameters, which larger models would make the reader wait for.
_MOST_TERMS, _MOST_COLUMNS, _MOST_REFITTED_ROWS = 20, 1000, 5000


def answers(sample: Sample, panels: Sequence[Panel]) -> Iterator[tuple[str, TextTable]]:
    """Captions and tables for the columns of these panels."""
    population, slopes = sample.population, []
    numeric = numeric_columns(sample.state)
    # A slope says little of a cycle, or of groups' departures from their population.
    shown = [panel for panel in panels if not (panel.pooled or panel.period)]
    cyclic = {variable for panel in panels if panel.period for variable in panel.numbers}
    for variable in dict.fromkeys(variable for panel in shown for variable in panel.variables):
        n_levels = len(variable.names or ())
        varies = variable.low < variable.high and variable not in cyclic
        sloped = not n_levels and varies and population.column(variable.on).key in numeric
        if variable.marks_gaps or not (sloped or 1 < n_levels <= _MOST_MEANS):
            continue
        # Some columns have no answer, such as one at which the function jumps.
        with suppress(InputError):
            averages = Averages(population, population.axis(variable.on), None, False, slope=sloped)
            if sloped:
                slopes.append(contrasts_of(averages))
            else:
                means = means_of(averages)
                # Whether a mean is positive is seldom in question.
                header, rows, left = means.table()
                yield means.title, TextTable(header[:-1], [row[:-1] for row in rows], left)
            if 1 < n_levels <= _MOST_PAIRED:
                pairs = contrasts_of(averages)
                yield pairs.title, pairs.table()
    if slopes:
        tables = [found.table() for found in slopes]
        header = ["Column", *tables[0].header[1:]]
        yield slopes[0].title, TextTable(header, [table.rows[0] for table in tables], (0,))


def evidence(fit: Posterior, data: Any, y: Any, weights: Any, counts: Any) -> tuple[TextTable | None, str]:
    """`anova` as a table, or else why there is none."""
    basis, refitted = fit.state.setup.basis, fit.n_rows * needs_refits(fit.state)
    if len(basis.terms) > _MOST_TERMS or basis.width > _MOST_COLUMNS or refitted > _MOST_REFITTED_ROWS:
        return None, "For a model of this size, the evidence for each term is left to bl.anova(fit, data)."
    try:
        found = anova(fit, data, y, weights=weights, counts=counts)
    except InputError as error:
        return None, str(error)
    return found.table() if found.log_bayes_factors else None, ""
