"""The plain record of a fit: its specification, encoders and draws, its summary and its file."""

from pmlcore.posterior.record import Posterior
from pmlcore.posterior.specification import Specification

__all__ = ["Posterior", "Specification"]
