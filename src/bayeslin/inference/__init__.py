"""Priors, conditioning, the search for hyperparameters, and distributions."""
