"""What people ask of a fit: marginal means, contrasts, and the evidence for each term."""
