"""Design + family + prior: the log density and its derivatives, in well-scaled coordinates."""

from pmlcore.model.building import build_model
from pmlcore.model.layout import Layout
from pmlcore.model.model import Expansion, Model, ScannedModel
from pmlcore.model.redundancy import Redundancy
from pmlcore.model.row_blocks import RowBlocks

__all__ = ["Expansion", "Layout", "Model", "Redundancy", "RowBlocks", "ScannedModel", "build_model"]
