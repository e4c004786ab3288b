"""Noise that is not independent and alike: one model a file."""
