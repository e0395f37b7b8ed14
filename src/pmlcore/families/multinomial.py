"""Classes without an order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from pmlcore._native.likelihoods import classes
from pmlcore._native.prediction.composites import Softmax
from pmlcore.design import Classes
from pmlcore.errors import DataError, ModelError
from pmlcore.families.bounds import LOGISTIC_THIRD, Segment
from pmlcore.families.contract import Family, NullModel, Parameters
from pmlcore.families.inverses import GUMBEL_VARIANCE
from pmlcore.families.statistics import Statistics


@dataclass(frozen=True)
class Multinomial(Family):
    """log(P(class k) / P(first class)) = eta k, with one equation for each class but the first."""

    name = "multinomial"
    ratio = "odds ratio"
    mean_of_eta_alone = False

    @property
    def linear_predictors(self) -> tuple[str, ...]:
        return tuple(map(str, self.scores))[1:]

    def describe(self, response: str | None) -> str:
        return f"multinomial, with each class against {next(iter(self.scores))}"

    def learn(self, response: pd.Series, event: object = None) -> Self:
        self.refuse_event(event)
        return replace(self, classes=learn_classes(response, self.name))

    def kernel(self) -> classes.Multinomial:
        return self.contrasts(symmetric=False)[1]

    def contrasts(self, symmetric: bool) -> tuple[np.ndarray, classes.Multinomial]:
        """Orthogonal contrasts give the log odds of every pair of classes the same prior."""
        count = len(self.scores)
        contrasts = -helmert(count).T / np.sqrt(2) if symmetric else np.eye(count)[:, 1:]
        return contrasts[1:] - contrasts[0], classes.Multinomial(np.ascontiguousarray(contrasts))

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        """The third cumulant of the steps in the classes' eta, bounded through their range."""
        return LOGISTIC_THIRD * np.sort(np.atleast_2d(eta.reach), axis=0)[-2:].sum(axis=0) ** 3

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        if offset is not None:
            raise ModelError(
                "The multinomial family has a linear predictor for each class, so one offset has "
                "no meaning. Enter it as a term."
            )
        return (np.bincount(y.astype(int), frequency, len(self.scores)),)

    def null_model(self, statistics: Statistics) -> NullModel:
        (counts,) = statistics
        shares = counts / counts.sum()
        return NullModel(np.log(shares[1:] / shares[0]), 1.0, np.mean(shares * (1 - shares)))

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self.mean_kernel()(eta if len(eta) > 1 else eta[0])

    def mean_kernel(self) -> Softmax:
        return Softmax(len(self.scores))

    probability_kernel = mean_kernel

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        probabilities = self.mean(eta, parameters)
        return probabilities * (1 - probabilities)

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        """With the classes in the order of their codes."""
        return class_tails(self.mean(eta, parameters), np.arange(len(self.scores)), y, split)

    def latent_variance(self, eta: np.ndarray, parameters: Parameters) -> Any:
        """The variance of the latent log odds of any two classes, pi^2 / 3."""
        return 2 * GUMBEL_VARIANCE

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        """The quantiles of the classes' codes."""
        below = accumulate(self.mean(eta, parameters)[:-1])
        return np.sum([u > share for share in below], axis=0, dtype=float)


def class_tails(
    chances: np.ndarray, values: np.ndarray, y: np.ndarray, split: np.ndarray
) -> np.ndarray:
    """`Family.tails`, from the chances (class, row, draw) of classes with these values."""
    below = np.where(values[:, None, None] == y, split, values[:, None, None] < y)
    return np.array([np.sum(chances * share, axis=0) for share in (below, 1 - below)])


def learn_classes(response: pd.Series, family: str) -> Classes:
    learned = Classes.in_order(response)
    if (count := len(learned.labels)) > classes.MAX_CLASSES:
        raise DataError(
            f"The response {response.name!r} has {count:,} classes, and the {family} family takes "
            f"at most {classes.MAX_CLASSES}. Merge some, or choose a family for numbers."
        )
    return learned
