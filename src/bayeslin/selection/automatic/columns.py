"""What `auto` has to work with: the usable columns of a table, and a sample of its complete rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.block import Block, On
from bayeslin.data.expression import number_text, quote
from bayeslin.data.sampler import sample_rows, trimmed
from bayeslin.data.source import per_row, screened
from bayeslin.data.table import Request, Table
from bayeslin.errors import InputError

# The columns are judged on this many rows. The search takes a share of the table's, within these bounds.
SAMPLE_ROWS, _FEWEST_SEARCHED, _SEARCHED_SHARE = 10_000, 2500, 0.4
# Dated rows are sampled in runs, so that correlation between neighbours still shows.
_RUN = 16
# Columns with gaps are left out until this share of the rows is complete.
_LEAST_COMPLETE = 0.5

_KEY_WORDS = {"id", "key", "index", "idx", "row", "rowid", "rownames", "unnamed", "uid", "serial", "code"}
_MEASURE = re.compile(
    r"[a-hj-mo-z]\d*|(time|year|quarter|month|week|day|hour|minute|second|step|period|trend|age)s?"
)


@dataclass(frozen=True, eq=False)
class Column:
    """A predictor. `text` is its name as a formula spells it, and `values` are numbers or codes of levels."""

    text: str
    kind: Literal["number", "date", "text"]
    values: Array
    distinct: int
    # Whether it is a date that no two rows of the table share.
    clock: bool = False
    # For a skewed column that is never negative, the text of its logarithm.
    log: str | None = None


@dataclass(frozen=True, eq=False)
class Sample:
    """`block` holds every usable column under its `text`, for rows that have them all."""

    table: Table
    target: str
    block: Block
    columns: Sequence[Column]
    # Whether the target is positive in every row of the table.
    positive: bool
    notes: Sequence[str]


class _Scan(NamedTuple):
    """Rows that have a target, gaps and all, with facts about the whole table."""

    block: Block
    positions: Array
    # Random numbers, the smallest of which make a smaller sample.
    keys: Array
    n_read: int
    n_usable: int
    limits: dict[On, tuple[float, float]]
    ordered: set[On]


def sample_of(table: Table, target: str, weights: Any, counts: Any) -> Sample:
    """One pass over the table. `weights` and `counts` are column names, arrays or None."""
    roles = {"weights": weights, "counts": counts}
    named = {role: table.resolve(value) for role, value in roles.items() if isinstance(value, str)}
    names = [name for name in dict.fromkeys(table.names) if name != target and name not in named.values()]
    scan = _scan(table, target, names, list(named.values()))
    raw, notes = scan.block, []
    if not raw.n_rows:
        raise InputError(f"Column {target!r} has no values, so there is nothing to fit.")

    reasons = {name: _useless(name, table, scan, alone=len(names) == 1) for name in names}
    gaps = {name: _gaps(raw, name) for name in names if not reasons[name]}
    while gaps and np.any(list(gaps.values()), axis=0).mean() > 1 - _LEAST_COMPLETE:
        worst = max(gaps, key=lambda name: gaps[name].sum())
        reasons[worst] = f"missing in {gaps.pop(worst).mean():.0%} of the rows"
    for reason in dict.fromkeys(filter(None, reasons.values())):
        notes.append(f"Left out as {reason}: {listed([n for n in names if reasons[n] == reason])}.")

    sizes: dict[str, Any] = {role: raw.numbers[name] for role, name in named.items()}
    for role, value in roles.items():
        if role not in named and (values := per_row(role, value, scan.n_read)) is not None:
            sizes[role] = values[scan.positions]
    block = Block(
        {quote(name): raw.numbers[name] for name in gaps if name in raw.numbers},
        {quote(name): raw.labels[name] for name in gaps if name in raw.labels},
        raw.n_rows,
        raw.vector(target),
        sizes.get("weights"),
        sizes.get("counts"),
    )
    block = screened(block, None, lambda row: f"row {scan.positions[row]}", refuse_missing=False)
    kept, block = block.kept, replace(block, kept=None, n_dropped=0)
    size = max(_FEWEST_SEARCHED, int(_SEARCHED_SHARE * scan.n_usable))
    if scan.n_usable > raw.n_rows or block.n_rows > size:
        keys = scan.keys if kept is None else scan.keys[kept]
        block = block.take(np.sort(np.argsort(keys, kind="stable")[:size]))
        notes.append(f"The terms were chosen on a sample of {block.n_rows:,} rows, and then fitted to all.")
    columns = [_column(name, table, scan, block) for name in gaps]
    return Sample(table, quote(target), block, columns, scan.limits[target][0] > 0, notes)


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + f" and {len(names) - 12:,} more" * (len(names) > 12)


def _scan(table: Table, target: str, names: list[str], roles: list[str]) -> _Scan:
    requests = [Request(name, table.kind(name)) for name in dict.fromkeys([target, *names, *roles])]
    for name, kind in requests:
        if kind == "text" and name not in names:
            raise InputError(f"Column {name!r} holds text, but it must hold numbers. Convert it to numbers.")
    dates = [name for name, kind in requests if kind == "date"]
    limits: dict[On, tuple[float, float]] = {}
    latest: dict[str, Array] = {name: np.empty(0) for name in dates}
    directions: dict[str, set[float]] = {name: set() for name in dates}
    lengths = []

    def blocks() -> Iterator[Block]:
        for chunk in table.chunks(requests, min(2**16, max(2**21 // len(requests), 1024))):
            for name, values in chunk.numbers.items():
                low, high = limits.get(name, (np.inf, -np.inf))
                limits[name] = np.fmin.reduce(values, initial=low), np.fmax.reduce(values, initial=high)
            for name in dates:
                times = np.append(latest[name], chunk.numbers[name][~np.isnan(chunk.numbers[name])])
                directions[name].update(np.unique(np.sign(np.diff(times))).tolist())
                latest[name] = times[-1:]
            lengths.append(chunk.n_rows)
            block = Block(dict(chunk.numbers.items()), dict(chunk.labels.items()), chunk.n_rows)
            usable = ~np.isnan(chunk.numbers[target])
            yield block if usable.all() else replace(block.take(usable), kept=usable)

    block, positions, keys, n_usable = sample_rows(blocks(), SAMPLE_ROWS, _RUN if dates else 1)
    ordered: set[On] = {name for name in dates if directions[name] in ({1}, {-1})}
    return _Scan(trimmed(block, 0), positions, keys, sum(lengths), n_usable, limits, ordered)


def _gaps(block: Block, name: str) -> Array:
    return block.labels[name].codes < 0 if name in block.labels else np.isnan(block.vector(name))


def _values(block: Block, name: str) -> Array:
    return block.labels[name].codes if name in block.labels else block.vector(name)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _useless(name: str, table: Table, scan: _Scan, alone: bool) -> str | None:
    """Why the column cannot be a predictor, if it cannot."""
    values = _values(scan.block, name)[~_gaps(scan.block, name)]
    distinct = len(np.unique(values))
    if distinct < 2:
        return "constant" if distinct else "empty"
    kind, whole = table.kind(name), scan.n_usable == scan.block.n_rows
    if kind == "text":
        # In a sample, even levels that the table repeats are seldom met twice.
        return "id-like" if distinct > (0.9 if whole else 0.995) * len(values) else None
    if kind != "number" or distinct < len(values) or (values != np.rint(values)).any():
        return None
    words = _words(name)
    if _KEY_WORDS.intersection(words):
        return "id-like"
    low, high = scan.limits[name]
    # Whole numbers with no repeats and few gaps number the rows, unless they are years or named as a measure.
    numbered = len(values) >= 20 and high - low < 1.5 * scan.n_read
    measure = (1500 <= low < high <= 2200) or (name != "X" and any(map(_MEASURE.fullmatch, words)))
    return "id-like" if numbered and not (measure or alone) else None


def _column(name: str, table: Table, scan: _Scan, block: Block) -> Column:
    values, kind = _values(block, quote(name)), table.kind(name)
    clock = name in scan.ordered
    if kind == "date" and scan.n_usable == scan.block.n_rows:
        times = scan.block.vector(name)[~_gaps(scan.block, name)]
        clock = len(np.unique(times)) == len(times)
    distinct, log = len(np.unique(values)), None
    if kind == "number" and distinct > 2 and "id" in _words(name) and (values == np.rint(values)).all():
        kind = "text"
    if kind == "number" and distinct >= 10 and scan.limits[name][0] >= 0 and _skew(values) > 1:
        # Adding the least positive value leaves room for a zero, whatever the unit.
        offset = values[values > 0].min()
        if abs(_skew(np.log(values + offset))) < _skew(values):
            log = f"log({quote(name)} + {number_text(offset)})"
    return Column(quote(name), "number" if kind == "boolean" else kind, values, distinct, clock, log)


def _skew(values: Array) -> float:
    scaled = (values - values.mean()) / np.ptp(values)
    return float(np.mean(scaled**3) / np.mean(scaled**2) ** 1.5)
