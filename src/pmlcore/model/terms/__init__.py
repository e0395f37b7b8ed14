"""The terms of a predictor. Each kind is one file, with its prior and how it is made."""

from pmlcore.model.terms.contract import Dense, Indexed, Term, TermPrior, place

__all__ = ["Dense", "Indexed", "Term", "TermPrior", "place"]
