"""Classify by Bayes' rule from a model of each class's rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pmlcore.classifiers.features import Features
from pmlcore.classifiers.learner import Learner, shared_from_state
from pmlcore.design import Classes, build_design
from pmlcore.design.histograms import Histograms
from pmlcore.errors import DataError, ModelError, listing
from pmlcore.files import PathLike
from pmlcore.inference.result import require_whole
from pmlcore.mixtures.frame import Frame
from pmlcore.mixtures.gaussians import Gaussians, from_arrays, require_choice, to_arrays
from pmlcore.mixtures.mixture import as_columns
from pmlcore.parallel import serial_blas
from pmlcore.posterior import storage

KIND = "generative"
COVARIANCES = ("shared", "class", "diagonal")
MAX_CLASSES = 1000
# A variance this small beside that of all rows is rounding.
SINGULAR = 1e-13
# A row beyond so many sds is drawn in to them, or its distances to all classes would round alike.
FARTHEST = 1e8


@dataclass(frozen=True, eq=False, repr=False)
class Generative(Learner):
    """What `fit_generative` returns. Arrays follow the order of `classes.labels`.

    Attributes:
        gaussians: in the coordinates of `frame`, weighted by the classes' shares of the rows.
        frequencies: for each factor, the probabilities (class, level).
        given_priors: the class priors, if they are not those shares.
    """

    classes: Classes
    covariance: str
    frame: Frame
    gaussians: Gaussians
    frequencies: list[np.ndarray]
    given_priors: np.ndarray | None = None

    @property
    def priors(self) -> pd.Series:
        """The probability of each class before a row is seen."""
        given = self.given_priors
        return pd.Series(self.gaussians.weights if given is None else given, self.classes.labels)

    @property
    def columns(self) -> list[str]:
        """The numeric terms, along the last axis of `means`."""
        return [self.encoder.terms[j] for j in self._features.numbers]

    @property
    def means(self) -> np.ndarray:
        """The means of the numeric terms, as (class, column)."""
        return self.frame.leave(self.gaussians.means)

    @property
    def covariances(self) -> np.ndarray:
        """The full matrices, as (class, column, column), even if they are shared or diagonal."""
        return self.frame.leave_covariances(self.gaussians.covariances)

    @property
    def redundant(self) -> list[str]:
        """Numeric terms that are constant, or that earlier ones give. They affect no prediction."""
        return self.frame.redundant(self.columns)

    def with_priors(self, priors: Mapping[Any, float] | pd.Series) -> Self:
        """The same model for a population in which the classes have other shares."""
        labels = self.classes.labels
        if not isinstance(priors, Mapping | pd.Series):
            raise ModelError(f"Give the priors by class, as in {{{labels[0]!r}: 0.1, ...}}.")
        given = {self.classes.position(label): share for label, share in priors.items()}
        if missing := [repr(label) for k, label in enumerate(labels) if k not in given]:
            raise ModelError(f"The priors lack the classes {listing(missing)}.")
        shares = [given[k] for k in range(len(labels))]
        if (
            not all(isinstance(p, Real) and float(p) >= 0 for p in shares)
            or abs(sum(shares) - 1) > 0.005
        ):
            raise ModelError(f"The priors must be probabilities that sum to 1: {listing(shares)}.")
        return replace(self, given_priors=np.array(shares, dtype=float) / sum(shares))

    def sample(self, size: int, seed: Any = None) -> pd.DataFrame:
        """Draw new rows: the class, then the terms. `seed` may be a NumPy Generator."""
        require_whole("size", size, 0)
        rng = np.random.default_rng(seed)
        codes = rng.choice(len(self.priors), size, p=self.priors)
        X = self.frame.leave(self.gaussians.draw(codes, rng))
        table = as_columns(X, self.columns, self.encoder)
        for factor, shares in zip(self._features.factors, self.frequencies, strict=True):
            levels = np.empty(size, dtype=int)
            for k, own in enumerate(shares):
                levels[codes == k] = rng.choice(len(own), np.count_nonzero(codes == k), p=own)
            table[factor.name] = pd.Index(factor.levels)[levels]
        table.insert(0, self.encoder.response_name, self._labelled(codes))
        return table

    def summary(self) -> pd.DataFrame:
        """A column for each class: its prior, its means and sds, and its shares of each level."""
        names = [f"{what}[{column}]" for what in ("mean", "sd") for column in self.columns]
        names += [f"{f.name}[{level}]" for f in self._features.factors for level in f.levels]
        sds = np.sqrt(np.diagonal(self.covariances, axis1=1, axis2=2))
        table = np.column_stack([self.priors, self.means, sds, *self.frequencies]).T
        return pd.DataFrame(table, pd.Index(["prior", *names], name="parameter"), self.priors.index)

    def refit(self, table: Any, seed: int | None = None) -> "Generative":
        model = fit_generative(self.formula, table, covariance=self.covariance, event=self.event)
        return model if self.given_priors is None else model.with_priors(self.priors)

    def save(self, path: PathLike) -> None:
        arrays = to_arrays(self.frame, self.gaussians)
        arrays |= {f"frequencies.{j}": shares for j, shares in enumerate(self.frequencies)}
        if self.given_priors is not None:
            arrays["priors"] = self.given_priors
        state = self._shared_state() | {"covariance": self.covariance}
        storage.write(path, storage.Stored(KIND, state, arrays))

    @classmethod
    def from_stored(cls, stored: storage.Stored, data: Any = None) -> Self:
        encoder, classes, rows, dropped, histograms = shared_from_state(stored.state)
        assert classes is not None
        arrays, factors = stored.arrays, Features.of(encoder).factors
        frequencies = [arrays[f"frequencies.{j}"] for j in range(len(factors))]
        found = *from_arrays(arrays), frequencies, arrays.get("priors")
        return cls(encoder, classes, rows, dropped, histograms, stored.state["covariance"], *found)

    @cached_property
    def _features(self) -> Features:
        return Features.of(self.encoder)

    @property
    def _name(self) -> str:
        return f"Gaussian classes with {self.covariance} covariance"

    def _details(self) -> dict[str, str]:
        return {"Redundant": f"{listing(self.redundant, 30)} (dropped)"} if self.redundant else {}

    def _influence(self) -> pd.Series:
        """Each variable's share of variance between the classes. A factor sums over its levels."""
        priors, shares = self.priors.to_numpy(), {}
        variances = np.diagonal(self.covariances, axis1=1, axis2=2)
        moments = {
            name: (self.means[:, [j]], variances[:, [j]])
            for j, name in enumerate(self.columns)
            if name not in self.redundant
        }
        for factor, p in zip(self._features.factors, self.frequencies, strict=True):
            moments[factor.name] = p, p * (1 - p)
        for name, (means, within) in moments.items():
            between = np.sum(priors @ (means - priors @ means) ** 2)
            shares[name] = between / (between + np.sum(priors @ within))
        return pd.Series(shares, dtype=float, name="Share of its variance between the classes")

    def _log_probabilities(self, X: np.ndarray) -> np.ndarray:
        points = self.frame.enter(X[:, self._features.numbers])
        reach = np.abs(points).max(axis=1, keepdims=True, initial=FARTHEST)
        logs = self.gaussians.log_joint(points * (FARTHEST / reach))
        with np.errstate(divide="ignore"):
            logs += np.log(self.priors.to_numpy() / self.gaussians.weights)
        for factor, shares in zip(self._features.factors, self.frequencies, strict=True):
            logs += np.log(shares).T[factor.codes(X)]
        logs -= logs.max(axis=1, keepdims=True)
        return logs - logsumexp(logs, axis=1, keepdims=True)


def fit_generative(
    formula: str,
    data: Any,
    *,
    covariance: str = "shared",
    priors: Mapping[Any, float] | pd.Series | None = None,
    event: Any = None,
) -> Generative:
    """Model each class's numbers as Gaussian, and each factor by its frequencies in the class.

    Means and covariances are maximum likelihood estimates. Frequencies count one more row of each
    level. Within a class, factors are independent of each other and of the numbers.

    Args:
        covariance: "shared" by all classes (linear discriminant analysis), one for each "class"
            (quadratic), or "diagonal" for each class (naive Bayes).
        priors: the probability of each class, by label. By default its share of the rows.
        event: of two classes, the one whose probability `predict` gives.
    """
    require_choice("covariance", covariance, COVARIANCES)
    design = build_design(formula, data, groups=False)
    assert design.response is not None
    classes, features = Classes.learn(design.response, event), Features.of(design.encoder)
    count, rows = len(classes.labels), len(design.X)
    if count > MAX_CLASSES or count > max(2, rows / 2):
        raise DataError(
            f"{design.response.name!r} has {count:,} values in {rows:,} rows, which are too many "
            "to be classes. For a response that is a number, use pml.fit."
        )
    codes, X = classes.codes(design.response), design.X[:, features.numbers]
    with serial_blas():
        # With too few rows, columns would seem redundant that are not.
        apart = covariance == "diagonal" or X.shape[1] > rows - count
        frame = Frame.standardizing(X) if apart else Frame.whitening(X)
        gaussians = _estimate(frame.enter(X), codes, covariance)
    frequencies = []
    for factor in features.factors:
        counts = np.ones((count, len(factor.levels)))
        np.add.at(counts, (codes, factor.codes(design.X)), 1)
        frequencies.append(counts / counts.sum(axis=1, keepdims=True))
    found = covariance, frame, gaussians, frequencies
    model = Generative(design.encoder, classes, rows, design.dropped, Histograms.of(design), *found)
    return model if priors is None else model.with_priors(priors)


def _estimate(Z: np.ndarray, codes: np.ndarray, covariance: str) -> Gaussians:
    counts, identity = np.bincount(codes), np.eye(Z.shape[1])
    means, own = np.empty((len(counts), Z.shape[1])), np.empty((len(counts), *identity.shape))
    for k, rows in enumerate(np.split(Z[codes.argsort(kind="stable")], counts.cumsum()[:-1])):
        means[k] = rows.mean(axis=0)
        own[k] = (rows - means[k]).T @ (rows - means[k]) / len(rows)
    diagonal = covariance == "diagonal"
    own *= identity if diagonal else 1
    pooled = _regular(np.tensordot(counts / len(Z), own, 1), len(Z), identity, diagonal)
    for k, count in enumerate(counts):
        own[k] = pooled if covariance == "shared" else _regular(own[k], count, pooled, diagonal)
    return Gaussians(counts / len(Z), means, own)


def _regular(covariance: np.ndarray, rows: int, wider: np.ndarray, diagonal: bool) -> np.ndarray:
    """Add a row's worth of a `wider` covariance for each direction that has no spread."""
    if diagonal:
        lacking = covariance.diagonal() < SINGULAR
    else:
        least = SINGULAR * max(1, covariance.trace())
        lacking = np.asarray(np.sum(np.linalg.eigvalsh(covariance) < least))
    return (rows * covariance + lacking * wider) / (rows + lacking)
