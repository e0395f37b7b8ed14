"""Losses, empirical risk, concordance and mixtures."""

from pmlcore._native import compiled_folder

__path__.insert(0, compiled_folder(__file__))
