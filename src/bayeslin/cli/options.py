"""Options that several commands share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from typer import Option


def text_option(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Scheduler = Annotated[str | None, text_option("ADDRESS", "Have this Dask scheduler's workers read the rows.")]


class RowOptions(NamedTuple):
    """Arguments of `fit` and `update`."""

    weights: Annotated[str | None, text_option("COLUMN", "Precisions: a row has variance σ²/weight.")] = None
    counts: Annotated[str | None, text_option("COLUMN", "How many rows each row stands for.")] = None


class ModelOptions(NamedTuple):
    """Arguments of `bl.fit`."""

    prior: Annotated[
        list[str] | None,
        text_option(
            "[TERM=]PRIOR",
            "Such as 'Normal(mean=0, sd=1)', Flat, GPrior or ARD: for all terms but the intercept, "
            "or, repeated, term by term.",
            "--prior",
        ),
    ] = None
    noise_sd: Annotated[float | None, text_option("SD", "The noise level, if it is known.")] = None
    noise: Annotated[
        list[str] | None,
        text_option(
            "MODEL",
            "'t' for outliers, '~ s(x)' if it varies, 'ar1(date)' if it is correlated. May be repeated.",
        ),
    ] = None
    missing: Annotated[
        str | None, text_option("RULE", "For rows that lack a predictor: drop (the default) or keep.")
    ] = None
    hyper: Annotated[
        str | None, text_option("METHOD", "auto (the default), laplace, maximise or integrate.")
    ] = None
    solver: Annotated[str | None, text_option("NAME", "auto (default), dense, function or sparse.")] = None


class QuestionOptions(NamedTuple):
    """Arguments of `bl.means` and `bl.contrasts`."""

    by: Annotated[str | None, text_option("COLUMN", "Answer for each value of this column.")] = None
    balanced: Annotated[
        bool | None,
        Option("--balanced", help="Weigh other factors' levels equally, with numbers at their means."),
    ] = None
    at: Annotated[list[str] | None, text_option("VALUE", "A value of COLUMN to use. Repeatable.")] = None


class FileOptions(NamedTuple):
    """Arguments of `bl.File`."""

    separator: Annotated[str | None, text_option("CHAR", "Between fields: a character, tab or space.")] = None
    encoding: Annotated[str | None, text_option("NAME", "Such as cp1252 or utf-16, if not UTF-8.")] = None
    decimal: Annotated[str | None, text_option("CHAR", "The decimal mark: '.' or ','.")] = None
    thousands: Annotated[str | None, text_option("CHAR", "The mark that groups digits.")] = None
    dayfirst: Annotated[
        bool | None,
        Option("--dayfirst/--no-dayfirst", help="Whether 01/02/2024 is in February.", show_default=False),
    ] = None
    sheet: Annotated[str | None, text_option("NAME", "A workbook's sheet, by name or number from 1.")] = None
    skip: Annotated[int | None, text_option("N", "The number of lines above the header.")] = None
    na: Annotated[list[str] | None, text_option("TEXT", "A spelling of a missing value. Repeatable.")] = None


_GROUPS = (RowOptions, ModelOptions, QuestionOptions, FileOptions)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it: with a parameter for each field of the groups that it takes."""
    declared = inspect.signature(command).parameters
    groups = {name: p.annotation for name, p in declared.items() if p.annotation in _GROUPS}

    def flat(**given: Any) -> None:
        gathered = {name: group(*map(given.pop, group._fields)) for name, group in groups.items()}
        command(**gathered, **given)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [p for name, p in declared.items() if name not in groups] + [
        inspect.Parameter(field, keyword, default=None, annotation=hint)
        for group in groups.values()
        for field, hint in group.__annotations__.items()
    ]
    vars(flat)["__signature__"] = inspect.Signature(parameters)
    flat.__annotations__ = {p.name: p.annotation for p in parameters}
    flat.__name__, flat.__doc__ = command.__name__, command.__doc__
    return flat
