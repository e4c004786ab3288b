"""From a model and rows to a fitted state: the pass over the rows, updates and merges."""
