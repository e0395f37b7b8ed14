"""Classes in an order, such as ratings (McCullagh 1980)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore._native.likelihoods import classes
from pmlcore._native.prediction.composites import Cumulative
from pmlcore.errors import DataError, ModelError, listing, shown, suggestion
from pmlcore.families.binary import Binary, Logit, Probit
from pmlcore.families.bounds import GUMBEL_THIRD, LOGISTIC_THIRD, Bounds, Segment, log_normal_cdf
from pmlcore.families.contract import Caution, Family, FittedRows, NullModel, Parameters
from pmlcore.families.multinomial import class_tails, learn_classes
from pmlcore.families.parameters import DistributionalParameter, LinkNormal
from pmlcore.families.proportional import MOST_ROWS, MOST_SPLITS, split_sums, uneven_terms
from pmlcore.families.statistics import Moments, Statistics
from pmlcore.io.labels import Label, plain

LINKS = {"logit": (Logit(), classes.OrdinalLogit), "probit": (Probit(), classes.OrdinalProbit)}
GAP_SD = 1.5  # of the prior on a gap's logarithm


@dataclass(frozen=True)
class Ordinal(Family):
    """P(y <= class k) = F(cutpoint k - eta), where F is the `link`'s, and eta has no intercept.

    As numbers, the classes are their own values if they have any, and otherwise their `ranks`: 1,
    2, 3 and so on among the declared classes, which may include some that no row has.
    """

    name = "ordinal"
    mean_of_eta_alone = False

    link: str = "logit"
    ranks: tuple[int, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "ranks", tuple(self.ranks))
        if not isinstance(self.link, str) or self.link not in LINKS:
            hint = suggestion(self.link, LINKS, {"logistic": "logit", "normal": "probit"})
            raise ModelError(f"There is no link {shown(self.link)}. {hint}")

    @property
    def ratio(self) -> str | None:  # type: ignore[override]
        return self._binary.ratio

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        return tuple(DistributionalParameter(f"gap {k}") for k in range(1, len(self.scores) - 1))

    @property
    def cutpoints(self) -> tuple[str, ...]:
        return tuple(f"{low}|{high}" for low, high in pairwise(self.scores))

    @property
    def scores(self) -> dict[Label, float]:
        labels = self.classes.labels if self.classes else ()
        numbers = [float(label) for label in labels if not isinstance(label, str)]
        if len(numbers) < len(labels) or numbers != sorted(numbers):
            numbers = [float(rank) for rank in self.ranks or range(1, len(labels) + 1)]
        return dict(zip(labels, numbers, strict=True))

    def describe(self, response: str | None) -> str:
        return f"ordinal {self.link}, with the classes " + " < ".join(map(str, self.scores))

    def learn(self, response: pd.Series, event: object = None) -> Self:
        self.refuse_event(event)
        learned = learn_classes(response, self.name)
        labels = learned.labels
        if any(isinstance(label, str) for label in labels) and not is_ordered(response):
            raise DataError(
                f"Nothing says in which order the classes of {response.name!r} come "
                f"({listing(map(repr, labels))}). List them from the lowest, as in "
                f"C({response.name}, levels=[...]) ~ ..., or use an ordered categorical."
            )
        declared = [*map(plain, response.cat.categories)] if is_ordered(response) else labels
        ranks = tuple(declared.index(label) + 1 for label in labels)
        return replace(self, classes=learned, ranks=ranks if ranks[-1] > len(ranks) else ())

    def columns(self, y: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        return np.searchsorted(self._values, y).astype(float)

    def kernel(self) -> classes.Ordinal:
        return LINKS[self.link][1](len(self.scores))

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        """x is either end of a row's interval of the noise, and `gap` its width if it has two."""
        codes, reaches = y.astype(int), np.array([0, *(log.reach for log in logs), 0])
        widths = np.array([0, *(np.exp(log.highest) for log in logs), 0])
        gaps = widths * reaches ** np.arange(4)[:, None]
        gap, x = Bounds(*gaps[:, codes]), Bounds(*gaps.cumsum(axis=1)[:, codes]) + eta.bounds()
        is_inner = gap.size > 0
        if self.link == "logit":  # F(upper) F(-lower) (1 - exp(-gap))
            end = x.through(Bounds(np.inf, 1.0, 0.25, LOGISTIC_THIRD)).third
            return end + is_inner * (end + GUMBEL_THIRD * reaches[codes] ** 3)
        # The gap times the mean of exp(-x^2 / 2) across it: its logarithm's derivatives are
        # cumulants of those of x^2 / 2, which vary across the gap by at most those of x * gap.
        spread = x * gap
        cumulants = (0.75 * spread.second + LOGISTIC_THIRD * spread.first**2) * spread.first
        return np.where(is_inner, (x * x).third / 2 + cumulants, log_normal_cdf(x).third)

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        counts = np.bincount(y.astype(int), frequency, len(self.scores))
        return counts, Moments.of(offset, frequency)

    def null_model(self, statistics: Statistics) -> NullModel:
        counts, offset = statistics
        shares = counts / counts.sum()
        cuts = np.array([self._binary.link(share) for share in shares.cumsum()[:-1]])
        gaps, unit = tuple(np.diff(cuts)), self._binary.unit
        information = (1 - np.sum(shares**3)) / 3 / unit**2  # exact for logit
        priors = tuple(LinkNormal(gap, GAP_SD) for gap in gaps)
        return NullModel(-cuts[0] - offset.mean, unit, information, gaps, priors)

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self.mean_kernel()(eta, parameters)[0]

    def mean_kernel(self) -> Cumulative:
        return self._expecting(self._values[None])

    def probability_kernel(self) -> Cumulative:
        return self._expecting(np.eye(len(self.scores)))

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        values = self._values - self._values[0]
        first, second = self._expecting(np.array([values, values**2]))(eta, parameters)
        return np.maximum(second - first**2, 0)

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        passed = np.array([*self._above(eta, parameters)])
        return class_tails(-np.diff(passed, axis=0, prepend=1, append=0), self._values, y, split)

    def latent_variance(self, eta: np.ndarray, parameters: Parameters) -> Any:
        return self._binary.noise

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self._values[sum(u > 1 - above for above in self._above(eta, parameters))]

    def latent_weights(
        self, y: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray | None:
        return np.ones_like(eta) if self.link == "probit" else None

    @property
    def has_cautions(self) -> bool:
        return len(self.scores) > 2

    def diagnostics(self, rows: FittedRows) -> Statistics:
        cuts = np.cumsum([0, *rows.parameters])
        splits = np.linspace(0, len(cuts) - 1, min(len(cuts), MOST_SPLITS)).round().astype(int)
        count = len(rows.eta)
        some = np.sort(np.random.default_rng(0).choice(count, min(count, MOST_ROWS), replace=False))
        eta, passed = rows.eta[some, None] - cuts[splits], rows.y[some, None] > splits
        chances = self._binary.probability(eta)
        densities = np.sqrt(self._binary.information(eta) * chances * (1 - chances))
        X = np.asarray(rows.X[some])
        return split_sums(X, passed, chances, densities, rows.frequency[some])

    def cautions(
        self, diagnostics: Statistics, fitted_parameters: int, terms: Sequence[str]
    ) -> list[Caution]:
        if not (uneven := [terms[j] for j in uneven_terms(diagnostics, self._binary.unit)]):
            return []
        names = dict.fromkeys(re.sub(r"\[T\.[^\]]*\]", "", term) for term in uneven)
        text = (
            f"The odds are not proportional: the effect of {listing(names)} differs from one "
            "cutpoint to another, so the classes' probabilities are off. Use "
            'family="multinomial", or a binary model for each cutpoint.'
        )
        return [Caution(text)]

    @property
    def _binary(self) -> Binary:
        return LINKS[self.link][0]

    @property
    def _values(self) -> np.ndarray:
        return np.array([*self.scores.values()])

    def _above(self, eta: np.ndarray, parameters: Parameters) -> Iterator[np.ndarray]:
        """The probability of passing each cutpoint."""
        return (
            self._binary.mean(eta - cut, ()) for cut in accumulate(parameters, initial=np.zeros(()))
        )

    def _expecting(self, values: np.ndarray) -> Cumulative:
        return Cumulative(self._binary.inverse_link, values)


def is_ordered(response: pd.Series) -> bool:
    return isinstance(response.dtype, pd.CategoricalDtype) and bool(response.dtype.ordered)
