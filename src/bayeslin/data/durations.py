"""Lengths of time, in days."""

YEAR = 365.2425
MONTH = YEAR / 12
# As a formula abbreviates them, the longest first.
UNITS = {"y": YEAR, "mo": MONTH, "w": 7.0, "d": 1.0, "h": 1 / 24, "min": 1 / 1440, "s": 1 / 86_400}
# The calendar's cycles, as a formula spells them.
CYCLES = {"1y": YEAR, "1w": 7.0, "24h": 1.0}
