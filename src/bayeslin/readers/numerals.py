"""Numbers as people write them."""

import re
from functools import cache

from bayeslin.data.cells import INVISIBLE, Exact

_PLAIN = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)
_CURRENCY = r"(?:[$€£¥₹] ?)?"
_DRESSED = re.compile(rf"([-+]?){_CURRENCY}([-+]?)([\d.,' ]*\d[.,]?)([eE][-+]?\d+)? ?(%?){_CURRENCY}(-?)")
_TYPOGRAPHY = {**INVISIBLE, 0x2212: "-", 0x2013: "-", 0x2019: "'", 0xA0: " ", 0x2009: " ", 0x202F: " "}
# East Asian keyboards type the full-width forms of ASCII.
_TYPOGRAPHY |= {0xFEE0 + code: chr(code) for code in range(0x21, 0x7F)}
_BOOLEANS = {"true": 1.0, "false": 0.0}


def parse_boolean(text: str) -> float | None:
    return _BOOLEANS.get(text.strip().lower())


def parse_number(text: str, decimal: str, thousands: str | None = None) -> float | None:
    """The correctly rounded value of `text`, or None if it is no number with these marks.

    Spaces and apostrophes may always group digits. With `thousands` None, so may whichever of the
    point and the comma is not the decimal mark.
    """
    if isinstance(text, Exact) or (decimal == "." and _PLAIN.fullmatch(text)):
        return float(text) if _PLAIN.fullmatch(text) else None
    text = text.translate(_TYPOGRAPHY).strip()
    if "." not in text and _PLAIN.fullmatch(text):
        return float(text)
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    if not (parts := _DRESSED.fullmatch(text)):
        return None
    before, after, digits, exponent, percent, behind = parts.groups("")
    sign = before + after + behind
    whole, _, fraction = digits.partition(decimal)
    if len(sign) > 1 or (fraction and not fraction.isdigit()) or len(exponent) > 8:
        return None
    if whole and not whole.isdigit():
        marks = ",.".replace(decimal, "") if thousands is None else thousands
        if not (grouped := _grouping(marks).fullmatch(whole)):
            return None
        whole = whole.replace(grouped[1], "")
    return float(f"{sign}{whole}.{fraction}e{int(exponent[1:] or 0) - 2 * len(percent)}")


def decimal_marks(text: str) -> str:
    """The decimal marks with which `text` is a number: "1,5" gives ",", and "1,234" gives ".,"."""
    return "".join(mark for mark in ".," if parse_number(text, mark) is not None)


@cache
def _grouping(marks: str) -> re.Pattern[str]:
    """Groups of three digits, or of two before the last as in India."""
    return re.compile(rf"[1-9]\d{{0,2}}([{re.escape(marks)}' ])(?:(?:\d{{3}}\1)*|(?:\d\d\1)*)\d{{3}}")
