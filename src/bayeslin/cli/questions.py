"""The commands that put a question to a saved model: means, contrasts, anova and explain."""

from collections.abc import Callable, Sequence

import numpy as np

import bayeslin as bl
from bayeslin.api.frames import summary_columns
from bayeslin.cli.console import emit
from bayeslin.cli.options import FileOptions, QuestionOptions
from bayeslin.cli.results import as_json_text, records
from bayeslin.cli.saved import model_and_table
from bayeslin.questions.estimates import Estimates
from bayeslin.text import as_text


def estimates(
    ask: Callable[..., Estimates],
    model: str,
    paths: Sequence[str],
    column: str,
    question: QuestionOptions,
    as_json: bool,
    files: FileOptions,
) -> None:
    """`ask` is `bl.means` or `bl.contrasts`."""
    with model_and_table(model, paths, files) as (fit, table):
        found = ask(
            fit, table, column, by=question.by, balanced=bool(question.balanced), at=question.at or None
        )
    if not as_json:
        emit(as_text(found.paragraphs(len(found))))
        return
    columns = {
        "name": np.array(found.names),
        "estimate": found.estimate,
        **summary_columns(found),
        "probability_positive": found.probability_positive,
        "extrapolated": found.extrapolated,
    }
    about = {"title": found.title, "column": column, "by": question.by, "note": found.note}
    emit(as_json_text({**about, "rows": records(columns)}))


def anova(model: str, paths: Sequence[str] | None, as_json: bool, files: FileOptions) -> None:
    if paths:
        with model_and_table(model, paths, files, with_target=True) as (fit, table):
            found = bl.anova(fit, table)
    else:
        found = bl.anova(bl.load(model))
    parts = ("log_bayes_factors", "probabilities", "left_out")
    emit(as_json_text({part: getattr(found, part) for part in parts}) if as_json else str(found))


def explain(model: str, paths: Sequence[str], as_json: bool, files: FileOptions) -> None:
    with model_and_table(model, paths, files) as (fit, table):
        found = fit.explain(table)
    if as_json:
        emit(as_json_text({"terms": {name: records(summary_columns(own)) for name, own in found.items()}}))
    else:
        emit(as_text(found.paragraphs(len(found.mean))))
