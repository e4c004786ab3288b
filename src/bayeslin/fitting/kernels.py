"""A Matérn term's length scales and centres, which come from the rows."""

from collections.abc import Callable
from dataclasses import replace
from itertools import starmap
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bases.basis import Basis
from bayeslin.bases.intercept import Intercept
from bayeslin.bases.matern import MOST_CENTRES, Matern
from bayeslin.bases.sum import Sum
from bayeslin.data.block import Block, describe
from bayeslin.data.sampler import RowSample, sample_rows
from bayeslin.data.source import Source
from bayeslin.errors import InputError
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import State
from bayeslin.hyper.length_scales import KernelRows, LengthScales, learn_length_scales
from bayeslin.hyper.scan import Scan
from bayeslin.linalg.factors import Imprecise, cholesky, invert_upper
from bayeslin.priors.stated import Shrink
from bayeslin.threads import serial_blas

# Centres are taken from a sample of this many rows.
_CANDIDATES = 4000
# Length scales are found on this many rows, and then refined on as many as there may be centres, up to this.
FIRST_ROWS, _MOST_EXACT_ROWS = 400, 2000
# Centres are added until what they miss has this share of the variance of the fitted function. An update
# adds more once that has this share of the noise's.
_NEGLIGIBLE = 0.1


class Placed(NamedTuple):
    """A setup whose kernels are ready, with their length scales by name, and what those cost."""

    setup: Setup
    chosen: dict[str, Scan]
    log_occam: float


def _is_open(term: Basis) -> bool:
    return isinstance(term, Matern) and term.centres is None


def with_kernels(setup: Setup, source: Source, fit: Callable[[Setup], State]) -> Placed:
    """Each kernel in turn is placed on what a pilot fit of the terms that are ready leaves unexplained.

    The pilot's noise neither varies nor is correlated, or it would take the misfit that the kernel is for.
    """
    terms, names = list(setup.basis.terms), setup.basis.names
    if any(map(_is_open, set(setup.basis.factors) - set(terms))):
        raise InputError("gp() cannot be part of an interaction. Give it the other column too: gp(x, z, g).")
    if not (places := [i for i, term in enumerate(terms) if _is_open(term)]):
        return Placed(setup, {}, 0.0)
    sample, chosen, log_occam = sample_rows(source.blocks(2**15), _CANDIDATES), dict[str, Scan](), 0.0
    for i in places:
        ready = Sum.of(Intercept(), *(term for term in terms if term.inputs and not _is_open(term)))
        plain = replace(setup, noise=setup.noise.resistant, hyper="laplace", solver="auto")
        pilot, kernel = fit(replace(plain, basis=ready, prior=Shrink())), terms[i]
        assert isinstance(kernel, Matern)
        terms[i], found = placed(kernel, pilot, sample)
        if kernel.length_scales is None:
            chosen |= _scans(kernel, found, f" in {names[i]}" * (len(places) > 1))
        log_occam += found.log_occam
    return Placed(replace(setup, basis=Sum(tuple(terms), names)), chosen, log_occam)


def placed(kernel: Matern, pilot: State, sample: RowSample) -> tuple[Matern, LengthScales]:
    """The kernel with its length scales and centres."""
    kernel = kernel.knowing(sample.block)
    found = length_scales(kernel, pilot, sample.smallest(FIRST_ROWS).block)
    if (size := min(kernel.n, _MOST_EXACT_ROWS, sample.block.n_rows)) > FIRST_ROWS:
        found = length_scales(kernel, pilot, sample.smallest(size).block, found)
    return centred(kernel, found, sample.block, pilot.tally.census.n_rows), found


def centred(kernel: Matern, found: LengthScales, block: Block, n_rows: float) -> Matern:
    """A fit with M columns knows the function to a variance of about σ²M/N, beside which little is missed."""
    kernel = replace(kernel, length_scales=found.values)
    return kernel.with_centres(
        kernel.points(block), kernel.n, _NEGLIGIBLE * (found.noise_sd / found.signal_sd) ** 2 / n_rows
    )


def length_scales(
    kernel: Matern, pilot: State, block: Block, near: LengthScales | None = None
) -> LengthScales:
    """In the inputs' own units. The search starts from those that are `near`."""
    block = _without_copies(kernel, block)
    points, given = kernel.points(block), kernel.length_scales
    count = points.shape[1] - len(kernel.categorical)
    if given is not None and len(given) not in (1, points.shape[1]):
        raise InputError(f"The kernel has {points.shape[1]} inputs, but {len(given)} length scales.")
    units = np.append(points[:, :count].std(axis=0), np.ones(len(kernel.categorical)))
    units[np.ptp(points, axis=0) == 0] = 1
    # Indicators of height √½ put any two levels at the distance 1.
    columns = [*((points[:, :count] - points[:, :count].mean(axis=0)) / units[:count]).T[:, :, None]]
    columns += [(own[:, None] == np.unique(own)) / np.sqrt(2) for own in points[:, count:].T]
    owners = np.repeat(np.arange(len(columns)), [own.shape[1] for own in columns])
    with serial_blas(block.n_rows <= FIRST_ROWS):
        rows = KernelRows(np.hstack(columns), owners, *_unexplained(pilot, block))
        start = near and near._replace(values=near.values / units)
        found = learn_length_scales(rows, None if given is None else given / units, start)
    return found._replace(values=found.values * units)


def _without_copies(kernel: Matern, block: Block) -> Block:
    """Exact copies as counts. As rows of their own, they would show that there is no noise at all."""
    if len(np.unique(block.target)) == block.n_rows:
        return block
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    rows = np.column_stack([kernel.points(block), block.target, weights])
    _, firsts, places = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    counts = np.bincount(firsts[places.ravel()], block.counts).astype(float)
    return replace(block.take(np.sort(firsts)), counts=counts[np.sort(firsts)])


def _unexplained(pilot: State, block: Block) -> tuple[Array, Array, Array]:
    """These rows' errors when the pilot predicts them from all its other rows, in units of their size.

    Also returns their noise's variances, and the covariance of those predictions. With H the rows' block of
    the hat matrix, the errors are (I − H)⁻¹ times the residuals, and that covariance is (I − H)⁻¹ − I.
    """
    (rows,) = pilot.at_mode.noise.working_rows(block, block.n_rows)
    design, identity = rows.design(pilot.setup.basis), np.eye(block.n_rows)
    roots = np.ones(block.n_rows) if rows.total_precision is None else np.sqrt(rows.total_precision)
    residuals = (rows.y - pilot.coordinates.origin[-1] - pilot.factor.predict(design)[0]) * roots
    hat, ridge = pilot.factor.covariance(design) * roots * roots[:, None], 1e-4
    # The ridge gives a wide prior to what no other row determines. Pseudo-observations can need more of it,
    # as their weights have moved since the pilot's last turn.
    while True:
        try:
            half = invert_upper(cholesky((1 + ridge) * identity - hat))
            break
        except Imprecise:
            ridge *= 10
    inverse, size = half @ half.T * (1 + ridge), np.sqrt(np.mean(residuals**2)) or 1.0
    roots = roots / np.sqrt(np.mean(roots**2))
    others = (inverse - identity) / roots / roots[:, None]
    return inverse @ residuals / roots / size, roots**-2, others


def _scans(kernel: Matern, found: LengthScales, where: str) -> dict[str, Scan]:
    """Each length scale's lognormal posterior, by name."""
    z, inputs = np.linspace(-4, 4, 17), [on for on, _ in kernel.inputs]
    inputs = list(range(len(found.values))) if inputs == [None] else inputs
    return {
        f"length scale of {on if isinstance(on, str) else describe(on)}{where}": Scan(
            value * np.exp(sd * z), -(z**2) / 2, True
        )
        for on, value, sd in zip(inputs, found.values, found.sds, strict=True)
    }


def grown(basis: Sum, source: Source, earlier: State) -> Sum:
    """The basis for an update. A kernel takes more centres if its own represent the new rows badly."""

    def extended(i: int, term: Basis) -> Basis:
        if not isinstance(term, Matern):
            return term
        block, room = sample_rows(source.blocks(2**15), _CANDIDATES).block, MOST_CENTRES - term.width
        if any(term.is_beyond(term.points(own)) for own in source.blocks(2**15) if own.n_rows):
            known = term.knowing(block)
            return known.with_centres(known.points(block), min(term.n, room))
        prior, unseen = earlier.coordinates.unseen.get(i), term.unseen(block) if block.n_rows else None
        if not (prior and unseen) or (missed := prior.variances(unseen, earlier.mode).mean()) < _NEGLIGIBLE:
            return term
        # The process's variance over σ², and then the same rule as in `centred`.
        signal = missed / unseen.features.power(2).sum(axis=1).mean()
        enough = _NEGLIGIBLE / signal / (earlier.tally.census.n_rows + source.n_rows)
        return (
            term.with_centres(term.points(block), term.n - term.width, enough)
            if term.width < term.n
            else term
        )

    terms = starmap(extended, enumerate(basis.terms))
    return basis.each(lambda _: next(terms))
