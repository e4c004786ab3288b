"""What a fit says: distributions of coefficients, predictions, other linear functions and hyperparameters."""
