"""The public Model and Posterior."""
