"""What `auto` has to work with: the usable columns of a table, and a sample of its rows."""

import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import starmap, takewhile
from typing import Any, Literal, NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block, On
from bayeslin.data.compiler import gap_of
from bayeslin.data.expression import number_text, quote
from bayeslin.data.gaps import fill_of
from bayeslin.data.labels import Labels
from bayeslin.data.sampler import RowSample, sample_rows, trimmed
from bayeslin.data.source import per_row, screened
from bayeslin.data.table import Chunk, Kind, Request, Table
from bayeslin.errors import InputError

# The columns are judged on this many rows. The search takes a share of the table's, within these bounds.
SAMPLE_ROWS, _FEWEST_SEARCHED, _SEARCHED_SHARE = 10_000, 2500, 0.4
# With fewer rows than this, a steady count or a perfect correlation can be chance or design.
_FEWEST_SUSPECT = 20
# A column of up to this many values that cannot all be read as numbers is one of levels.
_FEW_VALUES = 12
# One number, perhaps with a unit or a sign such as <.
_MEASUREMENT = re.compile(r"\W*\d[\d.,' ]*(?:[eE][-+]?\d+)?\D*")
# A column gives the target away if it leaves less than this share of the variance of the target's ranks.
_GIVEAWAY = 0.005
_ID_WORDS = {"id", "key", "idx", "rowid", "rownames", "unnamed", "uid", "serial"}


@dataclass(frozen=True, eq=False)
class Predictor:
    """A predictor. `text` is its name as a formula spells it, and `values` are numbers or codes of levels."""

    text: str
    kind: Literal["number", "date", "text"]
    values: Array
    distinct: int
    # For a skewed column that is never negative, the text of its logarithm.
    log: str | None = None
    # Whether every model must have it.
    kept: bool = False
    # Whether its numbers are taken for levels, and whether it is another column's is.na().
    is_coded: bool = False
    marks_gaps: bool = False

    @property
    def variance(self) -> float:
        """Half the mean squared distance between two rows, where two levels are 1 apart."""
        if self.kind != "text":
            return float(self.values.var())
        shares = np.unique(self.values, return_counts=True)[1] / len(self.values)
        return float(1 - shares @ shares) / 2


@dataclass(frozen=True, eq=False)
class SearchData:
    """`block` holds every usable column under its `text`. Gaps are filled, and marked by columns is.na()."""

    table: Table
    # How each of the table's columns is read, by its name.
    kinds: dict[str, Kind]
    target: str
    block: Block
    columns: Sequence[Predictor]
    # Whether the target is positive in every row of the table.
    positive: bool
    notes: Sequence[str]


class _FirstPass(NamedTuple):
    """Rows that have a target, gaps and all; the length of the table; and the ranges of all its numbers."""

    rows: RowSample
    n_read: int
    limits: dict[On, tuple[float, float]]


def sample_of(
    table: Table,
    target: str,
    weights: Any,
    counts: Any,
    keep: Sequence[str] = (),
    exclude: Sequence[str] = (),
    keeps_gaps: bool = True,
) -> SearchData:
    """One pass over the table. `weights` and `counts` are column names, arrays or None."""
    roles = {"weights": weights, "counts": counts}
    named = {role: table.resolve(value) for role, value in roles.items() if isinstance(value, str)}
    names = [name for name in dict.fromkeys(table.names) if name not in (target, *named.values(), *exclude)]
    for name in (name for name in keep if name not in names):
        raise InputError(
            f"keep names {name!r}, which is excluded, or is the target, the weights or the counts."
        )
    kinds = {name: table.kind(name) for name in (target, *names, *named.values())}
    for name in (name for name in kinds if kinds[name] == "text" and name not in names):
        raise InputError(f"Column {name!r} holds text, but it must hold numbers. Convert it to numbers.")
    try:
        scan = _scan(table, target, kinds)
    except InputError:
        kinds |= {name: _readable_kind(table, name) for name in names}
        scan = _scan(table, target, kinds)
    raw, notes = scan.rows.block, []
    if not raw.n_rows:
        raise InputError(f"Column {target!r} has no values, so there is nothing to fit.")

    reasons = {
        name: _useless(name, kinds[name], scan, target, name in keep or len(names) == 1) for name in names
    }
    for reason in dict.fromkeys(filter(None, reasons.values())):
        notes.append(f"Left out as {reason}: {listed([n for n in names if reasons[n] == reason])}.")
    names = [name for name in names if not reasons[name]]
    suspects = [name for name in names if len(names) > 1 and kinds[name] != "date"]
    if telling := [name for name in suspects if _gives_away(raw, name, target)]:
        notes.append(
            f"The target is all but given away by {listed(telling)}. If that is not known until the "
            f"target is, pass exclude={telling[:12]!r}."
        )

    sizes: dict[str, Any] = {role: raw.numbers[name] for role, name in named.items()}
    for role, value in roles.items():
        if role not in named and (values := per_row(role, value, scan.n_read)) is not None:
            sizes[role] = values[scan.rows.positions]
    block = replace(_filled(raw, names), y=raw.vector(target), **sizes)
    block = screened(block, None, lambda row: f"row {scan.rows.positions[row]}", refuse_missing=False)
    keys = scan.rows.keys if block.kept is None else scan.rows.keys[block.kept]
    size = max(_FEWEST_SEARCHED, int(_SEARCHED_SHARE * scan.rows.n_rows))
    block = block.take(np.sort(np.argsort(keys, kind="stable")[:size]))
    if block.n_rows < len(keys) or raw.n_rows < scan.rows.n_rows:
        notes.append(f"The terms were chosen on a sample of {block.n_rows:,} rows, and then fitted to all.")
    columns = [replace(_column(name, table, scan, block), kept=name in keep) for name in names]
    marks = {block.vector(text).tobytes(): text for text in map(gap_of, names[::-1]) if text in block.numbers}
    columns += [
        Predictor(text, "number", block.vector(text), 2, marks_gaps=True)
        for text in list(marks.values())[::-1]
        if keeps_gaps
    ]
    return SearchData(table, kinds, quote(target), block, columns, scan.limits[target][0] > 0, notes)


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + f" and {len(names) - 12:,} more" * (len(names) > 12)


def _readable_kind(table: Table, name: str) -> Kind:
    """Codes such as 195/60 are levels. So are a few values of which some are no numbers: 4, 6, "rotary"."""

    def read(kind: Kind) -> Iterator[Chunk]:
        return table.chunks([Request(name, kind)], 2**16)

    try:
        deque(read(table.kind(name)), maxlen=0)
    except InputError as error:
        levels: set[str] = set()
        with suppress(InputError):
            for chunk in takewhile(lambda _: len(levels) <= _FEW_VALUES, read("text")):
                levels.update(map(str, chunk.labels[name].present().tolist()))
            n_measured = len(list(filter(_MEASUREMENT.fullmatch, levels)))
            are_codes = table.kind(name) == "number" and 2 * n_measured < len(levels)
            if are_codes or len(levels) <= _FEW_VALUES:
                return "text"
        cause = str(error).partition(" Correct the value")[0]
        raise InputError(f"{cause} Correct the column, or leave it out with exclude={name!r}.") from None
    return table.kind(name)


def _scan(table: Table, target: str, kinds: dict[str, Kind]) -> _FirstPass:
    requests = list(starmap(Request, kinds.items()))
    limits: dict[On, tuple[float, float]] = {}
    lengths = []

    def blocks() -> Iterator[Block]:
        for chunk in table.chunks(requests, min(2**16, max(2**21 // len(requests), 1024))):
            for name, values in chunk.numbers.items():
                low, high = limits.get(name, (np.inf, -np.inf))
                limits[name] = np.fmin.reduce(values, initial=low), np.fmax.reduce(values, initial=high)
            lengths.append(chunk.n_rows)
            block = Block(dict(chunk.numbers.items()), dict(chunk.labels.items()), chunk.n_rows)
            usable = ~np.isnan(chunk.numbers[target])
            yield block if usable.all() else replace(block.take(usable), kept=usable)

    rows = sample_rows(blocks(), SAMPLE_ROWS)
    return _FirstPass(rows._replace(block=trimmed(rows.block, 0)), sum(lengths), limits)


def _gaps(block: Block, name: str) -> Array:
    return block.labels[name].codes < 0 if name in block.labels else np.isnan(block.vector(name))


def values_of(block: Block, name: str) -> Array:
    """Numbers, or codes of levels."""
    return block.labels[name].codes if name in block.labels else block.vector(name)


def _filled(raw: Block, names: Sequence[str]) -> Block:
    """These columns as missing="keep" reads them."""
    block = Block({}, {}, raw.n_rows)
    for name in names:
        values, gaps = values_of(raw, name), _gaps(raw, name)
        if gaps.any():
            block.numbers[gap_of(name)] = 1.0 * gaps
            values = np.where(gaps, fill_of(values[~gaps], name in raw.labels), values)
        if name in raw.labels:
            block.labels[quote(name)] = Labels(values, raw.labels[name].levels)
        else:
            block.numbers[quote(name)] = values
    return block


def _named_as_id(name: str) -> bool:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    return bool(_ID_WORDS.intersection(words)) or words in (["index"], ["row"], [])


def _useless(name: str, kind: Kind, scan: _FirstPass, target: str, wanted: bool) -> str | None:
    """Why the column cannot be a predictor, if it cannot."""
    rows = scan.rows
    values = values_of(rows.block, name)[~_gaps(rows.block, name)]
    distinct = len(np.unique(values))
    if distinct < 2:
        return "constant" if distinct else "empty"
    if wanted:
        return None
    if kind == "text":
        # In a sample, even levels that the table repeats are seldom met twice.
        share = 0.9 if rows.n_rows == rows.block.n_rows else 0.995
        return "id-like" if distinct > share * len(values) else None
    if kind != "number" or distinct < max(rows.block.n_rows, _FEWEST_SUSPECT):
        return None
    # A count of the rows may be their time. It is not if it is named as an id too, or if they are sorted.
    steps, rises = np.diff(values) / np.diff(rows.positions), np.diff(rows.block.vector(target))
    counts_rows = np.ptp(steps) == 0 and float(steps[0]).is_integer()
    by_target = ((rises >= 0).all() or (rises <= 0).all()) and np.std(rises) > abs(np.mean(rises))
    return "id-like" if counts_rows and (_named_as_id(name) or by_target) else None


def ranks_of(values: Array) -> Array:
    """From −½ to ½."""
    _, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(sizes) - sizes / 2)[codes] / len(codes) - 0.5)


def _gives_away(block: Block, name: str, target: str) -> bool:
    """Whether the target is a function of the column: a monotone one, or one of its levels."""
    known = ~_gaps(block, name)
    x, y = values_of(block, name)[known], ranks_of(block.vector(target)[known])
    if len(y) < _FEWEST_SUSPECT or not y.any():
        return False
    if name in block.labels:
        sizes = np.bincount(x)
        n_levels, between = np.count_nonzero(sizes), np.bincount(x, y) ** 2 @ (1 / np.maximum(sizes, 1))
        return bool(2 * n_levels < len(y) and (y @ y - between) / (len(y) - n_levels) < _GIVEAWAY * y.var())
    return bool(1 - np.corrcoef(ranks_of(x), y)[0, 1] ** 2 < _GIVEAWAY)


def _column(name: str, table: Table, scan: _FirstPass, block: Block) -> Predictor:
    values, kind = values_of(block, quote(name)), table.kind(name)
    distinct, log = len(np.unique(values)), None
    codes = kind == "number" and 2 < distinct < len(values) and (values == np.rint(values)).all()
    if (codes and _named_as_id(name)) or (kind != "text" and quote(name) in block.labels):
        return Predictor(quote(name), "text", values, distinct, is_coded=True)
    if kind == "number" and distinct >= 10 and (least := scan.limits[name][0]) >= 0 and _skew(values) > 1:
        # A round offset below the least positive value leaves room for a zero, and hardly bends the rest.
        offset = 10.0 ** math.floor(math.log10(least / 3 if least else 3 * values[values > 0].min()))
        if abs(_skew(np.log(values + offset))) < _skew(values):
            log = f"log({quote(name)} + {number_text(offset)})"
    return Predictor(quote(name), "number" if kind == "boolean" else kind, values, distinct, log)


def _skew(values: Array) -> float:
    scaled = (values - values.mean()) / np.ptp(values)
    return float(np.mean(scaled**3) / np.mean(scaled**2) ** 1.5)
