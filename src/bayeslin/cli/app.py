"""The commands and their help. Each imports its work when it runs, so that --help needs no NumPy."""

from collections.abc import Callable
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from bayeslin import __version__
from bayeslin.cli.console import reporting_errors
from bayeslin.cli.options import (
    AsJson,
    FileOptions,
    ModelOptions,
    QuestionOptions,
    RowOptions,
    Scheduler,
    text_option,
    with_groups,
)

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

_DATA = "A CSV, Parquet or Excel file, a quoted glob, or - for standard input."
Data = Annotated[str, Argument(metavar="DATA", help=_DATA, show_default=False)]
ManyData = Annotated[list[str], Argument(metavar="DATA...", help=_DATA, show_default=False)]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file from `fit -o`.", show_default=False)]
ColumnName = Annotated[
    str, Argument(metavar="COLUMN", help="A column that the model reads.", show_default=False)
]


def _examples(*lines: str) -> str:
    # Typer does not wrap a paragraph that starts with \b.
    return "\n".join(["\b", "Examples:", *(f"  {line}" for line in lines)])


def _command(*examples: str) -> Callable[[Callable[..., None]], object]:
    return lambda run: app.command(epilog=_examples(*examples))(reporting_errors()(with_groups(run)))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"bayeslin {__version__}")
        raise Exit


@app.callback(
    epilog=_examples(
        "bayeslin demo",
        'bayeslin fit data.csv "y ~ s(x) + g" -o model.npz --report report.html',
        "bayeslin predict model.npz new.csv",
        "bayeslin fit --help",
    )
)
def _root(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Exact Bayesian linear regression: a curve, honest error bars and the evidence, from a table."""


@_command(
    'bayeslin fit data.csv "y ~ s(x) + g" -o model.npz --report report.html',
    "bayeslin fit data.csv --target y",
    'bayeslin fit data.csv "y ~ x" --prior "x=Normal(sd=2)" --noise-sd 0.5 --json',
    'bayeslin fit "logs/*.parquet" "y ~ x + (1 | shop)" --no-check',
)
def fit(
    data: Data,
    formula: Annotated[
        list[str] | None, Argument(metavar="[FORMULA]", help='Such as "y ~ s(x) + g".', show_default=False)
    ] = None,
    *,
    target: Annotated[
        str | None, text_option("COLUMN", "In place of a formula: let the evidence choose a model of this.")
    ] = None,
    keep: Annotated[list[str] | None, text_option("COLUMN", "With --target: use this. Repeatable.")] = None,
    exclude: Annotated[list[str] | None, text_option("COLUMN", "With --target: do not use this.")] = None,
    output: Annotated[str | None, text_option("FILE", "Save the model here.", "-o", "--output")] = None,
    report: Annotated[str | None, text_option("FILE", "Write an HTML report here.")] = None,
    check: Annotated[bool, Option(help="Read the rows again to check the model.")] = True,
    as_json: AsJson = False,
    scheduler: Scheduler = None,
    model: ModelOptions,
    rows: RowOptions,
    files: FileOptions,
) -> None:
    """Fit a model, print its summary, and check it."""
    from bayeslin.cli import fitting

    columns = {name: given for name, given in (("keep", keep), ("exclude", exclude)) if given}
    words = [data, *(formula or [])]
    fitting.fit(words, target, columns, output, report, check, as_json, scheduler, model, rows, files)


@_command(
    "bayeslin predict model.npz new.csv > predictions.csv",
    "cat new.csv | bayeslin predict model.npz - --level 0.8 --no-noise",
)
def predict(
    model: ModelFile,
    data: ManyData,
    *,
    output: Annotated[str | None, text_option("FILE", "Write the CSV here.", "-o", "--output")] = None,
    level: Annotated[float, Option(metavar="P", help="The probability between low and high.")] = 0.95,
    noise: Annotated[bool, Option(help="Predict a new observation, or the function itself.")] = True,
    files: FileOptions,
) -> None:
    """Print the rows as CSV, with mean, sd, low and high."""
    from bayeslin.cli import saved

    saved.predict(model, data, output, level, noise, files)


@_command("bayeslin update model.npz more.csv", "bayeslin update model.npz more.csv -o newer.npz")
def update(
    model: ModelFile,
    data: ManyData,
    *,
    output: Annotated[
        str | None, text_option("FILE", "Save here, and leave MODEL as it is.", "-o", "--output")
    ] = None,
    as_json: AsJson = False,
    scheduler: Scheduler = None,
    rows: RowOptions,
    files: FileOptions,
) -> None:
    """Add rows to a saved model."""
    from bayeslin.cli import saved

    saved.update(model, data, output, as_json, scheduler, rows, files)


@_command('bayeslin compare data.csv "y ~ x" "y ~ s(x)"')
def compare(
    data: Data,
    formulas: Annotated[list[str], Argument(metavar="FORMULA...", help="Two or more.", show_default=False)],
    *,
    model_prior: Annotated[
        list[float] | None, text_option("P", "A prior probability, repeated for each formula in turn.")
    ] = None,
    as_json: AsJson = False,
    scheduler: Scheduler = None,
    model: ModelOptions,
    rows: RowOptions,
    files: FileOptions,
) -> None:
    """Rank formulas by their evidence."""
    from bayeslin.cli import fitting

    fitting.compare([data, *formulas], model_prior, as_json, scheduler, model, rows, files)


@_command(
    "bayeslin means model.npz data.csv dose --by supp",
    "bayeslin means model.npz data.csv age --at 30 --at 60",
)
def means(
    model: ModelFile,
    data: ManyData,
    column: ColumnName,
    *,
    as_json: AsJson = False,
    question: QuestionOptions,
    files: FileOptions,
) -> None:
    """Print the average at each value of a column."""
    from bayeslin import means
    from bayeslin.cli import questions

    questions.estimates(means, model, data, column, question, as_json, files)


@_command("bayeslin contrasts model.npz data.csv dose --by supp --balanced --json")
def contrasts(
    model: ModelFile,
    data: ManyData,
    column: ColumnName,
    *,
    as_json: AsJson = False,
    question: QuestionOptions,
    files: FileOptions,
) -> None:
    """Print differences between levels, or an average slope."""
    from bayeslin import contrasts
    from bayeslin.cli import questions

    questions.estimates(contrasts, model, data, column, question, as_json, files)


@_command("bayeslin anova model.npz", "bayeslin anova model.npz data.csv")
def anova(
    model: ModelFile,
    data: Annotated[
        list[str] | None,
        Argument(metavar="[DATA]...", help="The fitted rows, if they are needed.", show_default=False),
    ] = None,
    *,
    as_json: AsJson = False,
    files: FileOptions,
) -> None:
    """Print a Bayes factor for each term."""
    from bayeslin.cli import questions

    questions.anova(model, data, as_json, files)


@_command("bayeslin explain model.npz new.csv")
def explain(model: ModelFile, data: ManyData, *, as_json: AsJson = False, files: FileOptions) -> None:
    """Print each term's share of each row's prediction."""
    from bayeslin.cli import questions

    questions.explain(model, data, as_json, files)


@_command("bayeslin show model.npz --json")
def show(model: ModelFile, as_json: AsJson = False) -> None:
    """Print the summary of a saved model."""
    from bayeslin.cli import saved

    saved.show(model, as_json)


@_command("bayeslin demo")
def demo() -> None:
    """Fit CO2 at Mauna Loa; write a picture and a report."""
    from bayeslin.cli import demonstration

    demonstration.run()
