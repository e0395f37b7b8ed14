"""Predictions, decisions and marginal effects, from a `Posterior` and rows of a table."""
