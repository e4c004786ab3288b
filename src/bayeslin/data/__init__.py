"""Rows as models read them: blocks, their sources, levels, expressions and the `Table` protocol."""
