"""From rows to a posterior: the first fit, updates and merges."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from bayeslin.bases.basis import same
from bayeslin.data.source import HeldSource, Source, read_all
from bayeslin.data.survey import Survey
from bayeslin.data.table_source import calendar_columns
from bayeslin.errors import InputError
from bayeslin.inference.choices import settle_choices
from bayeslin.inference.layout import Layout, block_rows, choose_solver, lay_out
from bayeslin.inference.setup import Setup
from bayeslin.inference.state import State
from bayeslin.inference.tally import Tally, gather
from bayeslin.linalg.factors import Imprecise
from bayeslin.linalg.moments import Moments
from bayeslin.linalg.sparse_moments import SparseMoments

# In multiplications over the rows: where QR costs next to nothing, and where it is still worth its time.
_CHEAP, _AFFORDABLE = 3e7, 2e10
# How much rounding may be magnified: where QR is cheap, where it is not, and in a trial.
_FINE, _FAIR, _ROUGH = 1e5, 1e7, 1e9
# A basis is compacted from this many columns on, and in a trial from this many.
COMPACT, _COMPACT_IN_SEARCH = 500, 32
# Up to this many entries, rows that will be read more than once are kept.
_KEPT_ENTRIES = 2**18


def fit(setup: Setup, source: Source) -> State:
    """The posterior, with orders, bandwidths and the noise model learned."""
    setup, source, survey = _covered(setup, source)
    if survey is not None and any(term.choice(survey) for term in setup.basis.terms):
        setup = settle_choices(setup, survey, lambda trial: _fit_placed(trial, source, trial=True))
    return _fit_placed(setup, source)


def _fit_placed(setup: Setup, source: Source, trial: bool = False) -> State:
    """Of a `trial`, only the evidence counts."""
    if (basis := setup.compacted(_COMPACT_IN_SEARCH if trial else COMPACT)) is not setup.basis:
        setup = replace(setup, basis=basis)
    if setup.noise is not None:
        return setup.noise.learn(setup, source)
    return condition(setup, source, trial=trial)


def update(state: State, source: Source) -> State:
    """The posterior after more rows. Orders, bandwidths and the noise model stay as they are."""
    setup, source, _ = _covered(state.setup, source)
    return condition(setup, source, state)


def _covered(setup: Setup, source: Source) -> tuple[Setup, Source, Survey | None]:
    """Place the basis on the rows or grow it, by a first pass, if any term needs that."""
    if setup.noise is None and not any(term.needs_survey for term in setup.basis.terms):
        return setup, source, None
    if setup.reading is not None and source.n_rows * len(setup.inputs) <= _KEPT_ENTRIES:
        source = HeldSource(read_all(source))
    survey = source.reduce(4 * block_rows(len(setup.inputs)), Survey.fold, Survey.merge, threads=True)
    if any(not len(levels) for levels in survey.levels.values()) or any(
        not (low <= high).all() for low, high in survey.ranges.values()
    ) or (setup.inputs and not (survey.ranges or survey.levels)):  # fmt: skip
        raise _no_rows(sum(block.n_dropped for block in source.blocks(2**16)))
    return replace(setup, basis=setup.basis.each(lambda term: term.cover(survey))), source, survey


def _no_rows(n_dropped: int) -> InputError:
    if n_dropped:
        return InputError(
            f"There is no complete row: each of the {n_dropped:,} has a missing value (NaN). Fill some in."
        )
    return InputError("There are no rows to fit, or all have a weight or count of zero.")


def _layout_after(setup: Setup, tallies: Sequence[Tally], new_rows: int) -> tuple[Layout, int]:
    """The layout for these tallies and some new rows together, and how many rows that is in all."""
    n_rows = new_rows + sum([t.rows.n_rows if t.rows else int(t.census.n_rows) for t in tallies])
    solver = choose_solver(setup, n_rows)
    # Rows that have been summed cannot be held again, and sparse sums are too many to make dense.
    if summed := {tally.solver for tally in tallies} - {"function"}:
        solver = "sparse" if "sparse" in {solver, *summed} else "dense"
    return lay_out(setup, solver, n_rows if solver == "function" else new_rows), n_rows


def condition(setup: Setup, source: Source, earlier: State | None = None, trial: bool = False) -> State:
    """The posterior for a placed basis: from sums of squares if they have the digits, and else by QR."""
    old = None if earlier is None else earlier.tally
    layout, n_rows = _layout_after(setup, [] if old is None else [old], source.n_rows)
    solver = layout.solver
    if earlier is not None:
        old = _moved(earlier, setup, layout)

    def attempt(layout: Layout) -> State:
        new = (
            gather(setup, source, layout)
            if setup.noise is None
            else setup.noise.gather(setup, source, layout)
        )
        if not new.census.n_rows:
            raise _no_rows(new.census.n_dropped)
        moved_on = setup if setup.noise is None else replace(setup, noise=setup.noise.after(setup, source))
        return State.infer(moved_on, new if old is None else old.merge(new))

    width = setup.basis.width
    work = source.n_rows * (width + 2) ** 2
    # QR at once where it is nearly free and either no search repeats it or the rows leave little residual.
    direct = (
        work < _CHEAP and width < 100 and (n_rows < 2 * width + 8 or _all_fixed(setup) or old is not None)
    )
    if not direct:
        try:
            state = attempt(layout)
            stuck = solver == "sparse" and (work > _AFFORDABLE or old is not None or setup.solver != "auto")
            if stuck or state.amplification < (_ROUGH if trial else _FINE if work < _CHEAP else _FAIR):
                return state
        except Imprecise:
            pass
        if solver == "sparse" and work <= _AFFORDABLE and old is None and setup.solver == "auto":
            layout = lay_out(setup, "dense", n_rows)
    try:
        return attempt(layout.by_qr(width))
    except Imprecise:
        raise _too_wide() from None


def _all_fixed(setup: Setup) -> bool:
    return all(
        prior is not None and not prior.searched
        for t, prior in zip(setup.basis.terms, setup.priors, strict=True)
        if t.inputs
    )


def _too_wide() -> InputError:
    return InputError(
        "These columns are too nearly dependent for the sparse solver, with this wide a prior and this "
        "little noise. Narrow the prior, remove terms that repeat each other, or pass solver='dense'."
    )


def _moved(state: State, setup: Setup, layout: Layout) -> Tally:
    """A posterior's tally, in a basis that has grown from its own and in this layout."""
    tally = state.tally
    if tally.rows is not None and layout.solver != "function":
        return replace(
            gather(setup, HeldSource(tally.rows), layout.by_qr(setup.basis.width)), census=tally.census
        )
    if isinstance(tally.sums, Moments) and layout.solver == "sparse":
        kinds = layout.is_sparse[
            [columns.start - (columns.start == columns.stop) for columns in setup.basis.columns]
        ]
        is_sparse = kinds.repeat([term.width for term in state.setup.basis.terms])
        tally = Tally(tally.census, SparseMoments.of(tally.sums, is_sparse, layout.reach))
    return tally.carried(state.setup.basis, setup.basis)


def merge(states: Sequence[State]) -> State:
    """The posterior of all the shards' rows."""
    survey = reduce(Survey.merge, [state.tally.census.survey for state in states])
    for state in states:
        survey = survey.merge(Survey(levels=state.setup.basis.known_levels()))
    setups = [replace(s.setup, basis=s.setup.basis.each(lambda term: term.cover(survey))) for s in states]
    setup = setups[0]
    for number, other in enumerate(setups[1:], 1):
        if difference := _difference(setup, other):
            raise InputError(f"Shards 0 and {number} cannot be merged: {difference}")
    layout, _ = _layout_after(setup, [state.tally for state in states], 0)
    solver = layout.solver
    tally = reduce(Tally.merge, [_moved(state, setup, layout) for state in states])
    try:
        state = State.infer(setup, tally)
        if solver == "sparse" or state.amplification < _FAIR:
            return state
    except Imprecise:
        if solver == "sparse":
            raise _too_wide() from None
    sums = tally.sums.rooted() if isinstance(tally.sums, Moments) else None
    return State.infer(setup, replace(tally, sums=sums, precise_rows=True))


def _difference(a: Setup, b: Setup) -> str | None:
    if a.basis.names != b.basis.names:
        return (
            f"their terms differ ({' + '.join(a.basis.names[:10])} against {' + '.join(b.basis.names[:10])})."
        )
    for name, one, other in zip(a.basis.names, a.basis.terms, b.basis.terms, strict=True):
        if not same(one, other):
            return (
                f"their bases for '{name}' differ. Give every shard the same span= and bandwidth=, "
                "or fit the others with the first one's basis: first.model.fit(rows)."
            )
    for name in ("prior", "noise_sd", "hyper", "noise", "log_target", "held"):
        if not same(getattr(a, name), getattr(b, name)):
            return f"their {name} differs. Fit them with the same options."
    if a.reading and b.reading and a.reading.target != b.reading.target:
        return f"one is of '{a.reading.target}' and the other of '{b.reading.target}'."
    if a.reading and b.reading and a.reading.zone != b.reading.zone and calendar_columns(a.inputs):
        return f"one has the calendar of {a.reading.zone} and the other that of {b.reading.zone}."
    return None
