"""A term is a basis times coefficients that are Gaussian given the term's own scales."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Generic, TypeVar

import numpy as np

from pmlcore._native.densities import terms as compiled
from pmlcore._native.densities.density import Density, ScaleDensity
from pmlcore.formula.owners import MEAN, Owner
from pmlcore.model.index import Index, positions
from pmlcore.model.layout import Parameter
from pmlcore.priors import ScalePrior


@dataclass(frozen=True, eq=False)
class Dense:
    """A basis of `width` columns in the dense matrix.

    Convergence is checked at the rows `probes`.
    """

    width: int
    probes: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))

    @property
    def sizes(self) -> float:
        """The root mean square of what a coefficient with an sd of 1 adds to a row."""
        return 1.0


@dataclass(frozen=True, eq=False)
class Indexed:
    """A basis by level: row i gains values[i] @ coefficients[codes[i]].

    If `grouped` the coefficients are group effects, and otherwise a wide factor's.
    """

    codes: np.ndarray
    values: np.ndarray
    levels: int
    grouped: bool

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.sqrt(np.mean(self.values**2, axis=0))


class TermPrior(ABC):
    """The prior of a term's coefficients, and of its scales. Scales are kept without bounds."""

    description: str

    @property
    def scales(self) -> tuple[Parameter, ...]:
        """The term's hyperparameters, as they are reported."""
        return ()

    @property
    def sd_count(self) -> int:
        """The number of leading scales that are log sds in the linear predictor's units."""
        return 0

    @property
    def sd_prior(self) -> ScalePrior | None:
        return None

    @property
    def flat(self) -> bool:
        """Whether only the data can keep some coefficient finite."""
        return False

    @property
    def proper(self) -> bool:
        """Whether it is normalized, as the evidence requires."""
        return self.sd_prior is None or self.sd_prior.scale_form().proper

    @abstractmethod
    def gaussian(self, term: "Term", index: Index, hyperprior: bool = True) -> compiled.TermPrior:
        """The compiled log density, for one thread. It is conditional on any local scales."""

    def density(self, term: "Term", index: Index) -> Density:
        """The compiled log density with any local scales integrated out."""
        return self.gaussian(term, index)

    def top_density(self, term: "Term", index: Index, points: np.ndarray) -> np.ndarray:
        """The log density of the hierarchy's top level, to which a sensitivity analysis looks.

        It is that of the sds themselves. A few groups leave a log sd so uncertain that the
        Jacobian alone would pass for a conflict.
        """
        return self.sd_density(term).values(points) - points[:, term.log_sds].sum(axis=1)

    def sd_density(self, term: "Term") -> Density:
        form = self.sd_prior.scale_form() if self.sd_prior else ()
        return sum((ScaleDensity(j, *form) for j in term.log_sds), Density())

    def start(self, term: "Term", spread: float) -> np.ndarray:
        """Scales under which the term adds about `spread` to a row."""
        scales = np.zeros(len(self.scales))
        scales[: self.sd_count] = np.log(spread / term.basis.sizes)
        return scales

    def constrain(self, scales: np.ndarray) -> np.ndarray:
        """Turn scales, along the last axis, into the reported ones."""
        return np.exp(scales)

    @abstractmethod
    def sample(
        self, term: "Term", index: Index, points: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Draw the term's part of each point, in place, given the family's parameters."""


B = TypeVar("B", bound=Dense | Indexed)
P = TypeVar("P", bound=TermPrior)


@dataclass(frozen=True, eq=False)
class Term(Generic[B, P]):
    """A basis and a prior. `place` fills in `coefficients` and `scales`, as positions in a state.

    It adds to the linear predictor of its `owner`, or has a copy for each class's. A dense term's
    coefficients are (copy, column), and an indexed one's are (level, copy x component). The copies
    share the scales.
    """

    name: str
    basis: B
    prior: P
    coefficients: np.ndarray = field(default_factory=lambda: np.arange(0))
    scales: np.ndarray = field(default_factory=lambda: np.arange(0))
    owner: Owner = MEAN

    @property
    def log_sds(self) -> np.ndarray:
        return self.scales[: self.prior.sd_count]


def place(
    terms: Sequence[Term], copies: int, parameters: Sequence[str]
) -> tuple[tuple[Term, ...], Index]:
    """Lay out a state for so many `copies` of these terms, and the family's `parameters`."""
    dense = [term for term in terms if isinstance(term.basis, Dense)]
    indexed = [term for term in terms if term not in dense]
    wide, grouped = ([t for t in indexed if t.basis.grouped == kind] for kind in (False, True))
    counts = {term: copies * term.basis.width for term in dense}
    counts |= {term: copies * term.basis.width * term.basis.levels for term in indexed}
    sizes: list[int] = [sum(counts[term] for term in kind) for kind in (dense, wide, grouped)]
    sizes[2:2] = len(parameters), sum(len(term.prior.scales) for term in terms)
    parts = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
    sigma = parts[2].start + parameters.index("sigma") if "sigma" in parameters else None
    index = Index(parts[0], parts[1], parts[2], parts[3], parts[4], sigma)

    columns = positions(index.dense).reshape(copies, -1)
    found = dict(zip(dense, _split(columns, [term.basis.width for term in dense]), strict=True))
    for kind, part in (wide, index.levels), (grouped, index.effects):
        for term, own in zip(kind, _split(positions(part), map(counts.get, kind)), strict=True):
            found[term] = own.reshape(term.basis.levels, -1)
    scales = _split(positions(index.scales), [len(term.prior.scales) for term in terms])
    placed = (
        replace(t, coefficients=found[t], scales=s) for t, s in zip(terms, scales, strict=True)
    )
    return tuple(placed), index


def _split(values: np.ndarray, sizes: Any) -> list[np.ndarray]:
    return [values[..., start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
