"""Choosing between models by their evidence."""
