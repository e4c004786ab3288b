"""Time zones, for times that are held as days since 1970-01-01.

A zone is named as in "Europe/Berlin" or "UTC", or is a fixed offset such as "+05:30".
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.cells import text_of
from bayeslin.errors import InputError

EPOCH = datetime(1970, 1, 1)
MICROSECONDS_A_DAY = 86_400e6
WITH_OFFSET = re.compile(r"\d{4}-\d\d-\d\d[ T][\d:.]+(?:Z|[-+][\d:]+)")
# The years 2 to 9998, within which `datetime` can add any offset.
_FIRST_DAY, _LAST_DAY = -718_797, 2_932_531
# Many zones keep the same clock. These are the names that people know them by.
_FAMILIAR = ("Europe/Berlin", "Europe/London", "Europe/Athens", "Australia/Sydney")
_FAMILIAR_IN_AMERICA = ("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles")


def is_offset(zone: str) -> bool:
    return zone.startswith(("+", "-"))


def time_zone(zone: str) -> tzinfo:
    try:
        if is_offset(zone):
            return datetime.strptime(zone, "%z").tzinfo or UTC
        return UTC if zone == "UTC" else ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise InputError(f"The time zone {zone!r} is unknown. Use a name such as 'Europe/Berlin'.") from None


def utc_offsets(days: Array, zone: str, local: bool = False) -> Array:
    """How many seconds the zone's clocks are ahead of UTC at these times, which are in UTC unless `local`."""
    if zone == "UTC":
        return np.zeros(np.shape(days))
    clock = time_zone(zone)

    def offsets_at(days: Array) -> Array:
        times = (EPOCH + timedelta(seconds=round(day * 86_400, 3)) for day in days.tolist())
        zoned = (t.replace(tzinfo=clock) if local else t.replace(tzinfo=UTC).astimezone(clock) for t in times)
        return np.array([(time.utcoffset() or timedelta()).total_seconds() for time in zoned])

    # Each day is looked up once. Only on a day when the clocks change is each time looked up.
    times = np.clip(np.nan_to_num(days), _FIRST_DAY, _LAST_DAY).ravel()
    midnights, day_of = np.unique(np.floor(times), return_inverse=True)
    at_start = offsets_at(midnights)
    offsets, changing = at_start[day_of], (at_start != offsets_at(midnights + 1))[day_of]
    offsets[changing] = offsets_at(times[changing])
    return offsets.reshape(np.shape(days))


def local_to_utc(days: Array, zone: str) -> Array:
    """Times on the zone's clocks as times in UTC. Of a time that occurs twice, the first is taken."""
    if zone == "UTC":
        return days
    microseconds = np.round(days * MICROSECONDS_A_DAY) - 1e6 * utc_offsets(days, zone, local=True)
    return np.asarray(microseconds / MICROSECONDS_A_DAY)


def utc_to_local(days: Array, zone: str) -> Array:
    """Times in UTC as the zone's clocks show them."""
    return days if zone == "UTC" else np.asarray(days + utc_offsets(days, zone) / 86_400)


def local_text(day: float, zone: str) -> str:
    """A time as the zone's clocks show it, to the second. Midnight is left out."""
    seconds = round(float(utc_to_local(np.array(day), zone)) * 86_400)
    return str(np.datetime64(seconds, "s")).removesuffix("T00:00:00").replace("T", " ")


def local_name(text: str, zone: str) -> str:
    """A level that is a time with an offset, named by the zone's clocks. Any other text stays as it is."""
    if not WITH_OFFSET.fullmatch(text):
        return text
    try:
        time = datetime.fromisoformat(text).astimezone(time_zone(zone))
    except (ValueError, OverflowError):
        return text
    # Only its offset tells the second of a time that occurs twice.
    return text_of(time if time.fold else time.replace(tzinfo=None))


def zone_of_offsets(times: Sequence[datetime]) -> str | None:
    """A zone in which all these times have the offsets that they were written with, if there is one."""
    if len({time.utcoffset() for time in times}) == 1:
        offset = times[0].strftime("%z")
        return f"{offset[:3]}:{offset[3:5]}" if times[0].utcoffset() else "UTC"
    for zone in (*_FAMILIAR, *_FAMILIAR_IN_AMERICA, *sorted(available_timezones() - {"localtime"})):
        clock = ZoneInfo(zone)
        if all(time.astimezone(clock).utcoffset() == time.utcoffset() for time in times):
            return zone
    return None
