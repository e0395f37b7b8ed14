"""A family, and predictors that are sums of terms: the log density and its derivatives."""

from pmlcore.model.building import Blueprint
from pmlcore.model.layout import Layout
from pmlcore.model.model import Expansion, Model
from pmlcore.model.redundancy import Redundancy
from pmlcore.model.row_blocks import RowBlocks

__all__ = ["Blueprint", "Expansion", "Layout", "Model", "Redundancy", "RowBlocks"]
