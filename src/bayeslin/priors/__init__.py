"""Priors on the coefficients: stated ones, the defaults, and the coordinates that both become."""
