"""Noise models, one a file. `fitting.noise` says what each must offer."""
