"""Matrices: mergeable statistics, and the solvers that factor them."""
