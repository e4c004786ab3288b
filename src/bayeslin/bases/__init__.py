"""Basis functions, one kind a file."""
