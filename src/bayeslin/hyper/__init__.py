"""Hyperparameters: their objective, the search for its mode, and averages over them."""
