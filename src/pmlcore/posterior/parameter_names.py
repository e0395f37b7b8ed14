"""What a name stands for: one parameter, or all the coefficients of a term."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np

from pmlcore.formula.parsing import term_name
from pmlcore.posterior.record import Posterior

MOST_REORDERED = 3  # variables of an interaction whose name may be written in any order


@dataclass(frozen=True, eq=False)
class ParameterNames:
    """A fit's names, as positions among the reported values and then the redundant coefficients."""

    fit: Posterior

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """A summary's names come first, and keep their meaning where a term has the same."""
        fit, classes = self.fit, self.fit.family.linear_predictors
        found = {name: [k] for k, name in enumerate(fit.layout.names, fit.layout.listed.start)}
        for name, columns in self._columns.items():
            own = self._by_column[:, columns]
            found.setdefault(name, own.ravel().tolist())
            for label, places in zip(classes, own, strict=False):
                found.setdefault(f"{label}: {name}", places.tolist())
        return found

    @cached_property
    def edf(self) -> dict[str, float]:
        """Each smooth's effective degrees of freedom, summed over its curves."""
        found: dict[str, float] = defaultdict(float)
        for curve in self.fit.encoder.curves:
            found[curve.smooth.owner.named(curve.smooth.name)] += self.fit.edf[curve.title]
        return dict(found)

    @cached_property
    def free_directions(self) -> np.ndarray:
        """(direction, position): changes that leave every training row's prediction as it is."""
        layout, redundancy = self.fit.layout, self.fit.redundancy
        kept, count = np.atleast_2d(layout.coefficients), len(redundancy.dropped)
        natural = np.zeros((len(kept), count, len(self.fit.centre)))
        for own, places in zip(natural, kept, strict=True):
            own[:, places] = -redundancy.recipes.T
        directions = layout.reported(natural.reshape(-1, len(self.fit.centre)))
        return np.hstack([directions, np.eye(len(directions))])

    def blamed(self, directions: np.ndarray) -> list[str]:
        """The redundant terms behind some of the `free_directions`, which are marked."""
        marked = directions.reshape(-1, len(self.fit.redundant)).any(axis=0)
        return [self.fit.redundant[j] for j in np.flatnonzero(marked)]

    @cached_property
    def _by_column(self) -> np.ndarray:
        """(class, column of the design)."""
        fit, redundancy = self.fit, self.fit.redundancy
        kept, size = np.atleast_2d(fit.layout.coefficients), len(fit.centre)
        places = np.empty((len(kept), len(redundancy.kept) + len(redundancy.dropped)), dtype=int)
        places[:, redundancy.kept] = kept
        if fit.family.cutpoints:  # They are reported after the slopes, in the intercept's place.
            places[:, redundancy.kept] -= kept < len(fit.layout.design_terms)
        dropped = np.arange(len(kept) * len(redundancy.dropped)).reshape(len(kept), -1)
        places[:, redundancy.dropped] = size + dropped
        return places

    @property
    def _columns(self) -> dict[str, list[int]]:
        """The design's columns, by their own names and by those of their terms."""
        encoder, found = self.fit.encoder, defaultdict[str, list[int]](list)
        smooths = {curve.smooth.term: curve.smooth.name for curve in encoder.curves}
        for term in encoder.layout.terms if encoder.layout else ():
            orders = permutations(term.term) if len(term.term) <= MOST_REORDERED else [term.term]
            names = [smooths[term.term]] if term.term in smooths else map(term_name, orders)
            for name in names:
                found[term.owner.named(name)] += [j + encoder.adds_intercept for j in term.columns]
        own = {name: [j] for j, name in enumerate(encoder.terms)}
        columns = {name: each for name, each in (own | found).items() if each}
        if self.fit.family.cutpoints or self.fit.family.has_baseline:
            del columns["Intercept"]
        return columns
