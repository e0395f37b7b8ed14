"""The columns of smooth terms: unpenalized ones among the other terms', and penalized ones last."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pmlcore.errors import FormulaError
from pmlcore.formula.limits import MAX_CURVES, MAX_PENALIZED
from pmlcore.formula.smooths import Smooth
from pmlcore.formula.transforms import SmoothBasis
from pmlcore.io.labels import Label


@dataclass(frozen=True)
class Curve:
    """The penalized `columns` of a smooth, or of one `level` of its `by`, counted from 0."""

    name: str
    smooth: Smooth
    basis: SmoothBasis
    level: int | None
    columns: range

    @property
    def title(self) -> str:
        return self.smooth.owner.named(self.name)

    @property
    def lines(self) -> int:
        """The number of unpenalized columns. Only a slope that varies keeps the constant."""
        is_slope = self.smooth.by is not None and self.level is None
        return max(self.basis.unpenalized - (not is_slope), 0)


def curve_labels(
    smooth: Smooth, levels: Mapping[str, tuple[Label, ...]], logicals: tuple[str, ...]
) -> tuple[Label, ...]:
    """The levels of `by` that have a curve each. A number, or no `by`, has none."""
    name = smooth.by.name if smooth.by else ""
    return (False, True) if name in logicals else levels.get(name, ())


def curves_of(smooth: Smooth, basis: SmoothBasis, labels: tuple[Label, ...]) -> list[Curve]:
    """A curve for each of the `curve_labels`, or else a single one. They have no columns yet."""
    one = Curve(smooth.name, smooth, basis, None, range(0))
    return [replace(one, name=f"{one.name}: {x}", level=k) for k, x in enumerate(labels)] or [one]


def require_few_curves(curves: list[Curve]) -> None:
    columns = sum(len(curve.columns) for curve in curves)
    if len(curves) > MAX_CURVES or columns > MAX_PENALIZED:
        raise FormulaError(
            f"The smooths have {len(curves):,} curves with {columns:,} columns by "
            f"{curves[-1].smooth.name}, and the limits are {MAX_CURVES} and {MAX_PENALIZED:,}. "
            "Give a small k. For a factor with many levels, write s(x) + (1 + x | f)."
        )
