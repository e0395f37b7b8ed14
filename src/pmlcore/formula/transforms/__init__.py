"""Transforms that learn from the training rows, such as scale, poly, the splines and cut.

Each is a frozen record of what was learned. The parameters of its `learn` are its options in a
formula, and calling it transforms any rows. A ValueError says what is wrong, and the caller adds
where. Records also come from files, so each checks itself when made.
"""

from pmlcore.formula.transforms.labels import Intervals, Positions
from pmlcore.formula.transforms.moments import Center, Polynomial, Scale
from pmlcore.formula.transforms.processes import FourierProcess
from pmlcore.formula.transforms.smooth_basis import SmoothBasis
from pmlcore.formula.transforms.smooths import PenalizedSpline
from pmlcore.formula.transforms.splines import BSpline, NaturalBSpline, NaturalSpline
from pmlcore.formula.transforms.typical import Typical

__all__ = [
    "BASES",
    "SMOOTHS",
    "TRANSFORMS",
    "BSpline",
    "Basis",
    "Center",
    "FourierProcess",
    "PenalizedSpline",
    "Polynomial",
    "Positions",
    "Scale",
    "SmoothBasis",
    "Transform",
    "Typical",
]

Basis = Polynomial | BSpline | NaturalSpline | NaturalBSpline
Transform = Center | Scale | Basis | SmoothBasis | Intervals | Positions | Typical
TRANSFORMS: dict[str, type[Transform]] = {
    "center": Center,
    "scale": Scale,
    "poly": Polynomial,
    "bs": BSpline,
    "cr": NaturalSpline,
    "ns": NaturalBSpline,
    "s": PenalizedSpline,
    "gp": FourierProcess,
    "cut": Intervals,
    "as.numeric": Positions,
}
SMOOTHS = tuple(name for name, kind in TRANSFORMS.items() if issubclass(kind, SmoothBasis))
BASES = ("poly", "bs", "cr", "ns", *SMOOTHS)  # which give several columns
