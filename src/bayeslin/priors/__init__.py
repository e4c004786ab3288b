"""Priors on the coefficients: those that a user states, the defaults, and the coordinates that both become."""
