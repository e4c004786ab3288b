"""Dates as people write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

from bayeslin.data.zones import EPOCH, time_zone

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:n]: i for i, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_NAME = r"(?P<name>(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)\.?"
_DAY_OF_MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FULL_YEAR = r"(?P<year>[12]\d{3})"
_TIME = (
    r"(?:(?:,? |t)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:(?P<utc>z|utc|gmt)|(?P<abbreviation>[a-z]{2,3}t))?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?"
)
_FORMS = (
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    rf"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<next>\d\d?)(?P=mark) ?{_YEAR}",
    rf"{_DAY_OF_MONTH}[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
    rf"{_NAME}[-/ ]{_DAY_OF_MONTH}(?:, ?|[-/ ]){_YEAR}",
    rf"{_FULL_YEAR}[-/ ]{_NAME}(?:[-/ ]{_DAY_OF_MONTH})?",
    rf"{_NAME},?[-/ ]{_FULL_YEAR}",
    rf"{_FULL_YEAR}[-/m](?P<month>0[1-9]|1[0-2])",
    rf"(?P<month>0?[1-9]|1[0-2])[-/]{_FULL_YEAR}",
    rf"{_FULL_YEAR}[- ]?q(?P<quarter>[1-4])",
    rf"{_FULL_YEAR}[- ]?w(?P<week>\d\d)",
)


def date_fields(text: str) -> dict[str, str] | None:
    """The parts of `text` if it has the shape of a date, whether or not there is such a day."""
    text = " ".join(text.lower().split())
    for form in _FORMS:
        if found := re.fullmatch(_WEEKDAY + form + _TIME, text):
            return {name: part for name, part in found.groupdict().items() if part}
    return None


def parse_date(text: str, dayfirst: bool) -> datetime | None:
    """The time that `text` gives, with its offset from UTC if it has one; None if it is no date."""
    if text[4:5] == "-" and text[10:11] in " T":
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    try:
        return _moment(fields, dayfirst) if (fields := date_fields(text)) else None
    except (KeyError, ValueError, OverflowError):
        return None


def days_since_epoch(time: datetime, zone: str) -> float:
    """Days since 1970-01-01 in UTC. A time without an offset is taken to be in `zone`."""
    zoned = time if time.tzinfo else time.replace(tzinfo=time_zone(zone))
    return (zoned - EPOCH.replace(tzinfo=UTC)) / timedelta(days=1)


def _moment(fields: dict[str, str], dayfirst: bool) -> datetime | None:
    if "abbreviation" in fields:
        return None
    year = int(fields["year"])
    if len(fields["year"]) == 2:
        # Programs disagree about the century of these years.
        if 30 <= year < 69:
            return None
        year += 2000 if year < 30 else 1900
    if "week" in fields:
        return datetime.fromisocalendar(year, int(fields["week"]), 1)
    day = int(fields.get("day", 1))
    if "first" in fields:
        day, month = (int(fields[part]) for part in (("first", "next") if dayfirst else ("next", "first")))
    elif "quarter" in fields:
        month = 3 * int(fields["quarter"]) - 2
    else:
        month = _MONTH_NUMBERS[fields["name"]] if "name" in fields else int(fields["month"])
    hour = int(fields.get("hour", 0))
    if "half" in fields:
        hour = hour % 12 + 12 * (fields["half"] == "pm")
    minute, second = int(fields.get("minute", 0)), float(fields.get("second", "0").replace(",", "."))
    # 24:00:00 is the end of the day.
    late = (hour, minute, second) == (24, 0, 0)
    moment = datetime(year, month, day, 0 if late else hour, minute) + timedelta(days=late, seconds=second)
    offset = timedelta(hours=int(fields.get("hours", 0)), minutes=int(fields.get("minutes", 0)))
    zone = timezone(-offset if fields.get("sign") == "-" else offset)
    return moment.replace(tzinfo=zone if "sign" in fields or "utc" in fields else None)
