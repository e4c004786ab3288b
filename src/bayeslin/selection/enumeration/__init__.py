"""`subsets`: the evidence for every subset of the terms."""
