"""Checks of a fit to a Surv(...) response, from which no tables can be simulated."""
