"""Whether a fit agrees with its rows."""
