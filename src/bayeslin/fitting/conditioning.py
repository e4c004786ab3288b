"""From rows to a posterior: the first fit, updates and merges."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce

from bayeslin.bases.basis import same
from bayeslin.data.sampler import sample_rows
from bayeslin.data.source import HeldSource, Source, read_all
from bayeslin.data.survey import Survey
from bayeslin.data.table_source import calendar_columns
from bayeslin.errors import InputError
from bayeslin.fitting.choices import settle_choices
from bayeslin.fitting.kernels import grown, with_kernels
from bayeslin.fitting.noise import Noise
from bayeslin.fitting.passes import gather, moved, no_rows, survey_of
from bayeslin.fitting.plan import FAIR, attempts, choose_solver, is_accurate, make_plan, rows_in
from bayeslin.fitting.replay import Replay
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State
from bayeslin.fitting.tally import Tally
from bayeslin.hyper.search import SETTLED
from bayeslin.linalg.factors import Imprecise

# Bumps are compacted from this many columns on, and in a trial from this many.
COMPACT, _COMPACT_IN_TRIAL = 500, 32
# A trial's evidence needs its mode to within this many nats.
_ROUGHLY = 1e-5
# Up to this many entries, rows that will be read more than once are kept.
_KEPT_ENTRIES = 2**18
# Beyond this many rows, the noise's turns are taken on a third as many, and then a few more on all of them.
SAMPLE_ROWS, _MOST_TURNS, _MOST_FULL_TURNS = 30_000, 30, 6


def fit(setup: Setup, source: Source) -> State:
    """The posterior, with the basis placed on the rows, and its orders, bandwidths and noise learned."""
    written = setup.basis
    setup, source, survey = covered(setup, source)
    if survey is None or not any(term.unplaced() or term.choice(survey) for term in setup.basis.terms):
        return fit_placed(setup, source)
    setup, lengths, cost = with_kernels(setup, source, lambda pilot: fit(pilot, source))
    setup, chosen = settle_choices(setup, survey, partial(_trial, source))
    state = fit_placed(setup, source)
    cost = 0.0 if setup.hyper == "maximise" else cost + sum(scan.log_occam for scan in chosen.values())
    chosen = {**lengths, **chosen, **state.chosen}
    return state.but(chosen=chosen, log_occam=state.log_occam + cost, unchosen=written)


def _trial(source: Source, setup: Setup, start: Mapping[str, float] | None) -> State:
    """A `start` lies near the mode, and the form of the noise is the one that has its hyperparameters."""
    if start is None:
        return fit_placed(setup, source, trial=True)
    forms = {
        frozenset(own.name for own in form.hyperparameters()): form for form, _ in setup.noise.placed(source)
    }
    noise = forms[frozenset().union(*forms) & frozenset(start)]
    return condition(
        replace(setup, basis=setup.compacted(_COMPACT_IN_TRIAL), noise=noise), source, trial=True, start=start
    )


def fit_placed(setup: Setup, source: Source, trial: bool = False) -> State:
    """The posterior for a basis with nothing left to choose. Of a `trial`, only the evidence counts."""
    if (basis := setup.compacted(_COMPACT_IN_TRIAL if trial else COMPACT)) is not setup.basis:
        setup = replace(setup, basis=basis)
    if setup.noise.is_plain:
        return condition(setup, source, trial=trial)
    (noise, probability), *others = setup.noise.placed(source)
    best = first = _with_turns(replace(setup, noise=noise), source, trial)
    if not others:
        return first
    # The forms share the prior on the coefficients, so the one for estimates can weigh them.
    scores = [first.log_score + math.log(probability)]
    for noise, probability in others:
        if (log_factor := noise.last.ruled_out(first)) is not None:
            scores.append(first.log_score + log_factor + math.log(probability))
            continue
        # Forms differ only in their last part, so what the turns have learned serves them all.
        shared = first.setup.noise.with_part(noise.last)
        start = dict(list(first.point_by_name.items())[: first.objective.n_penalty])
        start |= noise.last.start_after(first)
        state = condition(replace(setup, noise=shared), source, trial=trial, start=start)
        state = state.but(log_occam=first.log_occam)
        scores.append(state.log_score + math.log(probability))
        best = state if scores[-1] == max(scores) else best
    total = max(scores) + math.log(sum(math.exp(score - max(scores)) for score in scores))
    return best.but(log_occam=best.log_occam + (total - best.log_score) * (setup.hyper != "maximise"))


def _with_turns(setup: Setup, source: Source, trial: bool) -> State:
    """Fit the mean and refine the noise by turns, if the noise is learned in that way."""
    if not setup.noise.needs_turns:
        return condition(setup, source, trial=trial)
    noise, source = learned_noise(setup, source)
    state = condition(replace(setup, noise=noise.finished()), source, trial=trial)
    return state.but(log_occam=noise.log_occam, chosen=noise.chosen)


def learned_noise(setup: Setup, source: Source, earlier: State | None = None) -> tuple[Noise, Source]:
    """The noise after its turns on these rows, and the rows, which are now in memory if they are few."""
    if not setup.noise.needs_turns:
        return setup.noise, source
    # A sample's gaps would break a correlation, and its rows are in memory anyway.
    few = source.n_rows <= SAMPLE_ROWS or setup.noise.is_correlated
    sample = read_all(source) if few else sample_rows(source.blocks(2**15), SAMPLE_ROWS // 3).block
    held = HeldSource(sample)
    quick = replace(setup, hyper=setup.quick_hyper)
    # A sample may lack a rare level, which a stated flat prior could not do without.
    early = quick if few or earlier else replace(quick, prior=None)
    noise, state = setup.noise, None
    for own, rows, most in [(early, held, _MOST_TURNS), (quick, source, 0 if few else _MOST_FULL_TURNS)]:
        for turn in range(most):
            # The first turns can move the mean far, and the later ones hardly do.
            near = turn > 1 or (rows is source and own.prior is early.prior)
            start = state.point_by_name if state and near else None
            state = condition(replace(own, noise=noise), rows, earlier, True, start, climb=start is not None)
            noise, settled = state.setup.noise.refined(state, sample, rows)
            if settled:
                break
    return noise, held if few else source


def update(state: State, source: Source) -> State:
    """The posterior after more rows. Orders, bandwidths and the shape of the noise stay as they are."""
    setup, source = continuing(state, source)
    return following(state, condition(setup, source, state))


def continuing(state: State, source: Source) -> tuple[Setup, Source]:
    """The setup for more rows, with the basis grown and the noise's turns taken on them; and the rows."""
    setup, source, _ = covered(state.setup, source)
    setup = replace(setup, basis=grown(setup.basis, source, state))
    noise, source = learned_noise(replace(setup, noise=setup.noise.resumed(state)), source, state)
    return replace(setup, noise=noise.finished()), source


def following(earlier: State, state: State) -> State:
    """The state, with what was chosen for the earlier one and what that cost."""
    kept = ("chosen", "log_occam", "notes", "unchosen", "search_dof")
    return state.but(**{name: getattr(earlier, name) for name in kept})


def covered(setup: Setup, source: Source) -> tuple[Setup, Source, Survey | None]:
    """Place the basis on the rows or grow it, by a first pass, if any term needs that."""
    if setup.noise.is_plain and not any(term.needs_survey for term in setup.basis.terms):
        return setup, source, None
    if setup.noise.is_correlated or (setup.reading and source.n_rows * len(setup.inputs) <= _KEPT_ENTRIES):
        source = HeldSource(read_all(source))
    survey = survey_of(setup.basis, source)
    return replace(setup, basis=setup.basis.each(lambda term: term.cover(survey))), source, survey


def condition(
    setup: Setup,
    source: Source,
    earlier: State | None = None,
    trial: bool = False,
    start: Mapping[str, float] | None = None,
    climb: bool = False,
) -> State:
    """The posterior for a placed basis and a settled noise: of these rows, and of those of an `earlier` fit.

    `start` and `climb` are as for `State.infer`.
    """
    seen, settled = setup, _ROUGHLY if trial and setup.for_evidence else SETTLED
    if setup.noise.is_correlated:
        seen = replace(setup, noise=setup.noise.having_seen(read_all(source)))
    for plan, most in attempts(setup, source, earlier.tally if earlier else None, trial):
        # The first rows of a correlated noise are summed as they are, and then replayed like any others.
        replayed = setup.noise.is_correlated and earlier is None
        if replayed:
            independent = replace(setup, noise=setup.noise.scale)
            tally = gather(independent, source, plan.unmixed(setup, source.n_rows))
        else:
            tally = gather(setup, source, plan)
        if not tally.census.n_rows:
            raise no_rows(tally.census.n_dropped)
        if earlier is not None:
            tally = moved(earlier.tally, earlier.setup.basis, setup, plan).merge(tally)
        with suppress(Imprecise):
            replay = Replay.of(seen, replace(tally, standard=tally.sums)) if replayed else None
            tally = replay.tally(seen.noise.last) if replay else tally
            state = State.infer(seen, tally, start, climb, earlier is not None, replay, settled)
            if most == math.inf or is_accurate(state.amplification, most, len(state.objective.free) > 0):
                return state
    raise _too_wide()


def _too_wide() -> InputError:
    return InputError(
        "These columns are too nearly dependent for the sparse solver, with this wide a prior and this "
        "little noise. Narrow the prior, remove terms that repeat each other, or pass solver='dense'."
    )


def merge(states: Sequence[State]) -> State:
    """The posterior of all the shards' rows."""
    survey = reduce(Survey.merge, [state.tally.census.survey for state in states])
    for state in states:
        basis = state.setup.basis
        survey = survey.merge(Survey(levels=basis.known_levels(), combinations=basis.known_combinations()))
    setup, *others = (
        replace(s.setup, basis=s.setup.basis.each(lambda term: term.cover(survey))) for s in states
    )
    for number, other in enumerate(others, 1):
        if difference := _difference(setup, other):
            raise InputError(f"Shards 0 and {number} cannot be merged: {difference}")
    tallies = [state.tally for state in states]
    plan = make_plan(setup, choose_solver(setup, rows_in(tallies), tallies), rows_in(tallies))
    tally = reduce(Tally.merge, [moved(state.tally, state.setup.basis, setup, plan) for state in states])
    # What was chosen is paid for once, by the shard that chose it.
    chooser = min(states, key=lambda state: state.log_occam)
    for own, most in ((tally, FAIR), (tally.rooted(), math.inf)):
        with suppress(Imprecise):
            if (state := State.infer(setup, own, hold_noise=True)).amplification < most:
                return following(chooser, state)
    raise _too_wide()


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
    if a.noise.is_correlated:
        return "correlated noise ties each row to those before it. Add the later rows with update."
    a, b = (replace(own, noise=own.noise.frozen()) for own in (a, b))
    for name in ("prior", "noise_sd", "hyper", "noise", "held"):
        if not same(getattr(a, name), getattr(b, name)):
            return f"their {name} differs. Fit them with the same options."
    if a.reading and b.reading and a.reading.zone != b.reading.zone and calendar_columns(a.inputs):
        return f"one has the calendar of {a.reading.zone} and the other that of {b.reading.zone}."
    if a.reading and b.reading and a.reading.target != b.reading.target:
        return f"one is of '{a.reading.target}' and the other of '{b.reading.target}'."
    return None
