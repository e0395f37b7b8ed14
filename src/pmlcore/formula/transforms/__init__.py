"""Transforms that learn from the training rows, such as scale, poly, the splines and cut.

Each is a frozen record of what was learned. The parameters of its `learn` are its options in a
formula, and calling it transforms any rows. A ValueError says what is wrong, and the caller adds
where. Records also come from files, so each checks itself when made.
"""

from pmlcore.formula.transforms.labels import Intervals, Positions
from pmlcore.formula.transforms.moments import Center, Polynomial, Scale
from pmlcore.formula.transforms.splines import BSpline, NaturalBSpline, NaturalSpline

__all__ = [
    "BASES",
    "TRANSFORMS",
    "BSpline",
    "Basis",
    "Center",
    "Polynomial",
    "Positions",
    "Scale",
    "Transform",
]

Basis = Polynomial | BSpline | NaturalSpline | NaturalBSpline
Transform = Center | Scale | Basis | Intervals | Positions
TRANSFORMS: dict[str, type[Transform]] = {
    "center": Center,
    "scale": Scale,
    "poly": Polynomial,
    "bs": BSpline,
    "cr": NaturalSpline,
    "ns": NaturalBSpline,
    "cut": Intervals,
    "as.numeric": Positions,
}
BASES = ("poly", "bs", "cr", "ns")  # which give several columns
