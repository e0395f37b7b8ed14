"""The parameters as the user sees them: their names, and their places in one vector."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np

from pmlcore.families import Family

CUTPOINT = "cutpoint"


@dataclass(frozen=True)
class Parameter:
    """One entry of a fit's draws. `axes` gives the labels along each axis after chain and draw."""

    key: str
    axes: dict[str, tuple[str, ...]]
    positive: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))


@dataclass(frozen=True)
class Layout:
    """The coefficients "beta" first, and then the other parameters.

    Models work with natural values, which are the reported ones unless there are cutpoints. Then
    (intercept, slopes, gaps) are reported as (slopes, cutpoints), the first being -intercept.
    Free values are the natural ones, with logarithms for those that must be positive.
    """

    parameters: tuple[Parameter, ...]

    @classmethod
    def of(cls, terms: tuple[str, ...], family: Family) -> Self:
        if family.cutpoints:
            slopes = Parameter("beta", {"term": terms[1:]})
            return cls((slopes, Parameter(CUTPOINT, {"between": family.cutpoints})))
        axes = {"equation": family.linear_predictors} if family.linear_predictors else {}
        scalars = (Parameter(name, {}, positive=True) for name in family.parameters)
        return cls((Parameter("beta", {**axes, "term": terms}), *scalars))

    def with_scale(self, key: str) -> Self:
        """The layout with one more positive parameter, such as a prior's own scale."""
        return type(self)((*self.parameters, Parameter(key, {}, positive=True)))

    @classmethod
    def from_plain(cls, state: list[dict[str, Any]]) -> Self:
        def parameter(key: str, axes: dict[str, list[str]], positive: bool) -> Parameter:
            return Parameter(key, {axis: tuple(labels) for axis, labels in axes.items()}, positive)

        return cls(tuple(parameter(**entry) for entry in state))

    def to_plain(self) -> list[dict[str, Any]]:
        return [asdict(parameter) for parameter in self.parameters]

    @property
    def terms(self) -> tuple[str, ...]:
        return self.parameters[0].axes["term"]

    @property
    def design_terms(self) -> tuple[str, ...]:
        """The terms of the design, with an intercept that cutpoints stand in for."""
        return ("Intercept", *self.terms) if self._cutpoints else self.terms

    @property
    def names(self) -> list[str]:
        """A distinct name for each element. A column may itself be called sigma."""
        coefficients = list(map(": ".join, product(*self.parameters[0].axes.values())))
        taken = set(coefficients)
        others = (
            ": ".join((parameter.key, *labels))
            for parameter in self.parameters[1:]
            for labels in product(*parameter.axes.values())
        )
        return [*coefficients, *(f"{key} (model)" if key in taken else key for key in others)]

    @cached_property
    def positive(self) -> np.ndarray:
        """Which reported values are positive."""
        return np.concatenate([np.full(p.shape, p.positive).ravel() for p in self.parameters])

    @cached_property
    def logged(self) -> np.ndarray:
        """Which free values are logarithms."""
        logged = self.positive.copy()
        if place := self._cutpoints:
            logged[place.start + 1 : place.stop] = True
        return logged

    def split(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Views of the vectors along the last axis, by key."""
        return {
            parameter.key: values[..., place].reshape((*values.shape[:-1], *parameter.shape))
            for parameter, place in self._places()
        }

    def join(self, draws: Any) -> np.ndarray:
        """The inverse of `split`, for a mapping of arrays (chain, draw, ...)."""
        parts = [np.asarray(draws[parameter.key], dtype=float) for parameter in self.parameters]
        return np.concatenate([part.reshape(*part.shape[:2], -1) for part in parts], axis=-1)

    def constrain(self, free: np.ndarray) -> np.ndarray:
        """Turn free values into reported ones."""
        return self.reported(np.exp(free, out=free.copy(), where=self.logged))

    def unconstrain(self, values: np.ndarray) -> np.ndarray:
        natural = self.natural(values)
        return np.log(natural, out=natural.copy(), where=self.logged)

    def reported(self, natural: np.ndarray) -> np.ndarray:
        """The inverse of `natural`. Both are linear, and work along the last axis."""
        if not (place := self._cutpoints):
            return natural
        intercept, slopes, gaps, rest = np.split(natural, [1, place.start + 1, place.stop], -1)
        cutpoints = np.concatenate([-intercept, gaps], -1).cumsum(-1)
        return np.concatenate([slopes, cutpoints, rest], -1)

    def natural(self, values: np.ndarray) -> np.ndarray:
        if not (place := self._cutpoints):
            return values
        slopes, cutpoints, rest = np.split(values, [place.start, place.stop], -1)
        return np.concatenate([-cutpoints[..., :1], slopes, np.diff(cutpoints), rest], -1)

    @cached_property
    def _cutpoints(self) -> slice | None:
        return next((place for p, place in self._places() if p.key == CUTPOINT), None)

    def _places(self) -> Iterator[tuple[Parameter, slice]]:
        start = 0
        for parameter in self.parameters:
            size = math.prod(parameter.shape)
            yield parameter, slice(start, start + size)
            start += size
