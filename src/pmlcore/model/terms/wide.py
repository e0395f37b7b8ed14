"""Wide factors: a coefficient for every level, with a known sd, and no column for any.

The other columns keep a constant, so each factor has one coefficient too many. It is reported
unlisted, and the others as the formula's contrasts.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from pmlcore.design import Cells, Design
from pmlcore.design.indexed import IndexedMatrix
from pmlcore.families import Family, NullModel
from pmlcore.model.factor import Factor
from pmlcore.model.redundancy import Redundancy
from pmlcore.model.terms.contract import Indexed, Term
from pmlcore.model.terms.fixed import Fixed
from pmlcore.priors import Prior

ABSORBED = 1e-12  # A column with this share of its size left within levels has none.
SINGULAR = 1e-9  # the same for a further wide factor's sums of squares


@dataclass(frozen=True, eq=False)
class WideFactor:
    """Each row's level, and each level's column of the design, which is -1 for the reference."""

    name: str
    codes: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, name: str, ones: np.ndarray) -> Self:
        columns = np.flatnonzero(np.bincount(ones + 1)) - 1
        return cls(name, np.searchsorted(columns, ones), columns)

    def members(self) -> sparse.csr_array:
        """The indicator matrix (level, row)."""
        rows = len(self.codes)
        return sparse.csc_array((np.ones(rows), self.codes, np.arange(rows + 1))).tocsr()

    def term(
        self, prior: Prior, family: Family, null_model: NullModel, copies: int
    ) -> Term[Indexed, Fixed]:
        """The factor as a term.

        Under a flat prior the first level still has a proper one, which changes no contrast.
        """
        sizes = np.bincount(self.codes)
        sds = prior.level_sds(sizes / sizes.sum(), family, null_model.unit)
        assert sds is not None
        root = 1 / sds
        root[0] = root[0] or np.sqrt(sizes[0] * null_model.information)
        root = np.repeat(root, copies)
        basis = Indexed(self.codes, np.ones((len(self.codes), 1)), len(sizes), grouped=False)
        return Term(self.name, basis, Fixed(root, 0 * root, np.log(root[root > 0]).sum(), ""))


@dataclass(frozen=True, eq=False)
class Split:
    """A design as its wide `factors` and the `narrow` design of its other columns.

    `columns` gives the place in the design of each of the mean's unpenalized narrow columns, or -1
    for an intercept that was added. The `redundancy` is among the mean's unpenalized columns.
    The design's `constant` columns add up to 1 in every row.
    """

    factors: tuple[WideFactor, ...]
    narrow: Design
    columns: np.ndarray
    constant: np.ndarray
    redundancy: Redundancy

    @classmethod
    def of(cls, design: Design) -> Self | None:
        """Set the wide factors apart, or give None if there are none.

        Columns that their levels absorb are dropped.
        """
        X, terms = design.matrix, design.of_predictor(0).encoder.terms
        if not isinstance(X, IndexedMatrix) or len(X) < 2 * len(terms):
            return None
        whole = (
            c.columns for c in design.of_predictor(0).cells if len(c.columns) == c.codes.max() + 1
        )
        constant = np.array(next(whole, ()), dtype=int)
        if not (X @ np.bincount(constant, minlength=X.width) == 1).all():
            return None
        factors = list(map(WideFactor.of, design.encoder.indexed, X.ones.T))
        factors.sort(key=lambda factor: -len(factor.columns))
        for count in range(len(factors), 0, -1):
            if found := cls._with_factors(design, tuple(factors[:count]), constant):
                return found
        return None

    @classmethod
    def _with_factors(
        cls, design: Design, factors: tuple[WideFactor, ...], constant: np.ndarray
    ) -> Self | None:
        width = design.encoder.spans[0].stop
        wide = np.concatenate([factor.columns for factor in factors])
        others = np.setdiff1d(np.arange(width), [*wide, *constant[:1]])
        dense, members = np.asarray(design.X[:, others]), factors[0].members()
        means = members @ dense / members.sum(axis=1)[:, None]
        within = dense - means[factors[0].codes]
        sizes = np.sqrt(np.mean(dense**2, axis=0))
        within[:, np.sqrt(np.mean(within**2, axis=0)) <= ABSORBED * sizes] = 0
        factor = Factor.of(within, None)
        found = Redundancy.find(factor.root, factor.rows)
        if np.isin(others[found.dropped], constant).any():
            return None
        if not _are_independent(factors, within[:, found.kept]):
            return None
        recipes = np.zeros((width, len(found.dropped)))
        recipes[others[found.kept]] = found.recipes
        levels = means[:, found.dropped] - means[:, found.kept] @ found.recipes
        shared = levels[0] * (factors[0].columns[0] < 0)
        recipes[constant] += shared
        listed = factors[0].columns >= 0
        recipes[factors[0].columns[listed]] += (levels - shared)[listed]
        kept = np.setdiff1d(np.arange(width), dropped := others[found.dropped])
        redundancy = Redundancy(kept, dropped, recipes[kept], sizes[found.dropped])
        columns = np.sort([*others[found.kept], -1 if constant[0] in wide else constant[0]])
        return cls(factors, _narrowed(design, columns), columns, constant, redundancy)

    def contrasts(self, kept: np.ndarray) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The matrix from a linear predictor's coefficients to the reported ones, and its inverse.

        The coefficients are the narrow ones and then each factor's. The reported ones are those of
        the design's `kept` columns, and then the unlisted ones.
        """
        last = kept[len(self.redundancy.kept) :]
        columns = np.concatenate([self.columns, last, *(f.columns for f in self.factors)])
        places = np.searchsorted(kept, columns)
        places[columns < 0] = len(kept) + np.arange(np.sum(columns < 0))
        # What an unlisted coefficient adds to every row, less what its own factor takes back.
        owners = [f.columns[1:] for f in self.factors if f.columns[0] < 0]
        owners = [last[:0]] * int(self.columns[0] < 0) + owners
        spread = sparse.lil_array((len(places), len(places)))
        for k, own in enumerate(owners):
            spread[np.searchsorted(kept, self.constant), len(kept) + k] = 1
            spread[np.searchsorted(kept, own), len(kept) + k] = -1
        identity = sparse.eye_array(len(places), format="csr")
        order = identity[:, places]
        return (identity + spread) @ order, order.T @ (identity - spread)


def _are_independent(factors: tuple[WideFactor, ...], within: np.ndarray) -> bool:
    """Whether the further factors add all their contrasts to the first and to these columns."""
    if len(factors) == 1:
        return True
    first, rest = factors[0].members(), sparse.vstack([f.members()[1:] for f in factors[1:]])
    shared, beside = rest @ first.T, rest @ np.linalg.qr(within).Q
    left = (rest @ rest.T - shared / first.sum(axis=1) @ shared.T).toarray() - beside @ beside.T
    try:
        return bool((np.diag(np.linalg.cholesky(left)) ** 2 > SINGULAR * rest.sum(axis=1)).all())
    except np.linalg.LinAlgError:
        return False


def _narrowed(design: Design, columns: np.ndarray) -> Design:
    """The design with only these of the mean's unpenalized columns. A first -1 is an intercept."""
    terms, added = design.encoder.terms, int(columns[0] < 0)
    columns = np.r_[columns, design.encoder.spans[0].stop : len(terms)]
    places = {int(column): place for place, column in enumerate(columns)}
    chosen = [*columns[added:], *range(len(terms), design.X.shape[1])]
    X = np.hstack([np.ones((len(design.X), added)), np.asarray(design.X[:, chosen])])

    def moved(parts: tuple) -> tuple:
        own = ([places[j] for j in part.columns if j in places] for part in parts)
        return tuple(replace(p, columns=tuple(c)) for p, c in zip(parts, own, strict=True) if c)

    ones = (Cells((0,), np.zeros(len(X), dtype=np.int8)),) * added
    names = tuple("Intercept" if j < 0 else terms[j] for j in columns)
    return replace(
        design,
        matrix=np.asfortranarray(X),
        encoder=replace(design.encoder, terms=names),
        cells=ones + moved(design.cells),
        slopes=moved(design.slopes),
    )
