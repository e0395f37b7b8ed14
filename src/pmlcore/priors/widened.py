"""The default prior, with a wider sd for some terms.

Where the default is u ~ N(0, I), a term spans some orthonormal directions D. Widening its sd by the
factor f adds (f^2 - 1) D D' to the covariance.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from pmlcore.errors import listing
from pmlcore.priors.contract import GaussianForm, Geometry, Prior
from pmlcore.priors.default import Default


class Span(NamedTuple):
    name: str
    directions: np.ndarray


@dataclass(frozen=True)
class Widened(Prior):
    """The default prior, wider by one of the `factors` in each of a design's `spans`.

    A factor has the Cauchy-like prior tail P(factor > f) = 1 / f, which the evidence pays.
    """

    factors: tuple[float, ...]
    name = "default"

    def form(self, geometry: Geometry) -> GaussianForm:
        default = Default().form(geometry)
        names, directions = zip(*spans(geometry, default.root), strict=True)
        shrink = shrinking(directions, self.factors)
        widest = sorted(zip(self.factors, names, strict=True), reverse=True)
        notes = (f"{f:,.{2 * (f < 10)}f} times for {name}" for f, name in widest if f > 1)
        return GaussianForm(
            shrink @ default.root,
            shrink @ default.target,
            f"{default.description}, widened by the data {listing(notes, most=3)}",
            log_weight=-np.log(self.factors).sum(),
        )


def spans(geometry: Geometry, root: np.ndarray) -> Iterator[Span]:
    """Each term with those that it contains, and then all orthogonal columns.

    `root` is the default prior's. Every span has the constant, so that a slope can turn about any
    value of its column. The last is for an effect of the small difference between similar columns.

    The first span that can serve is the one to widen. So factors come from the smallest, which
    keeps their rare cells moderate. Slopes come from the largest, since where a slope is huge, its
    differences between levels may be too.
    """
    constant = root @ solve_triangular(geometry.root, geometry.constant)
    numeric = {
        own for own, cell in zip(geometry.sources, geometry.indicators, strict=True) if not cell
    }
    terms = dict.fromkeys(geometry.sources)
    level = "the baseline's level" if geometry.family.has_baseline else "Intercept"
    for sources in sorted(
        terms, key=lambda own: (1, -len(own)) if own in numeric else (0, len(own))
    ):
        contained = [own <= sources for own in geometry.sources]
        name = ":".join(sorted(sources)) or level
        yield Span(name, _orthonormal(root[:, contained], constant))
    if (frame := Default().frame(geometry)).orthogonal.sum() > 1:
        columns = root @ np.linalg.inv(frame.root)[:, frame.orthogonal]
        yield Span("the numeric terms", _orthonormal(columns, constant))


def shrinking(spans: Iterable[np.ndarray], factors: Iterable[float]) -> np.ndarray:
    """The matrix that makes u standard normal again, once the spans are widened."""
    added = [np.sqrt(f**2 - 1) * span.T for span, f in zip(spans, factors, strict=True)]
    identity = np.eye(added[0].shape[1])
    spread = np.linalg.qr(np.vstack([identity, *filter(np.any, added)]), mode="r")
    return solve_triangular(spread, identity, trans="T")


def _orthonormal(columns: np.ndarray, constant: np.ndarray) -> np.ndarray:
    """A basis of independent columns and the constant, which they may span already."""
    basis = np.linalg.qr(columns).Q
    rest = constant - basis @ (constant @ basis)
    if (length := np.linalg.norm(rest)) <= 1e-7 * np.linalg.norm(constant):
        return basis
    return np.column_stack([basis, rest / length])
