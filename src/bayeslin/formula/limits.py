"""The most that a formula may ask for. data/compiler.py has the limits on arithmetic."""

MAX_LENGTH = 200_000  # characters, also once `.` is written out
MAX_NESTING = 50  # parentheses around terms
MAX_TERMS = 25_000
MAX_FACTORS = 10  # in one interaction
MAX_EXPANSION = 250_000  # terms formed on the way, counting duplicates and those taken out again
MAX_DEGREE = 100
MAX_SPLINE_COLUMNS = 10_000  # in one te; a single spline has a lower limit of its own
MAX_CENTRES = 10_000_000
MAX_HARMONICS = 5_000
