"""Gaussian approximations of the coefficients given the scales, p(x | h, y).

`quadratic` expands the log likelihood. `arrow` factorizes the result for a model with several
terms, `dense` for a regression, and `wide` for one with more columns than rows.
"""
