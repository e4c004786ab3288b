"""`auto`: a stepwise search for the terms, the target's scale and the noise model."""
