"""The parameters as the user sees them: their names, and their places in one vector."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np

from pmlcore.families import Family
from pmlcore.families.parameters import DistributionalParameter, Link

CUTPOINT = "cutpoint"
# The keys of the smooths' penalized coefficients, and of a wide factor's spare one.
BASIS, REFERENCE = "basis", "reference"
LEVEL = "level"  # an intercept that a baseline hazard makes up for, which comes first and unlisted


@dataclass(frozen=True)
class Parameter:
    """One entry of a fit's draws. `axes` gives the labels along each axis after chain and draw.

    One that is not `listed` has no rows in a summary. One with `bounds` lies between the two.
    """

    key: str
    axes: dict[str, tuple[str, ...]]
    positive: bool = False
    correlation: bool = False
    listed: bool = True
    bounds: tuple[float, ...] = ()

    @classmethod
    def of(cls, declared: DistributionalParameter) -> Self:
        if np.isinf(declared.link.high):
            return cls(declared.name, {}, positive=True)
        return cls(declared.name, {}, bounds=tuple(declared.link))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Layout:
    """The coefficients "beta" first, then the other parameters, and last the unlisted coefficients.

    Models work with natural values, which are the reported ones unless there are cutpoints. Then
    (intercept, slopes, gaps) are reported as (slopes, cutpoints), the first being -intercept.
    Free values are the natural ones, with logarithms for those that must be positive, logits
    for those with bounds, and the inverse tanh of correlations.
    """

    parameters: tuple[Parameter, ...]

    @classmethod
    def of(cls, terms: tuple[str, ...], family: Family) -> Self:
        if family.cutpoints:
            slopes = Parameter("beta", {"term": terms[1:]})
            return cls((slopes, Parameter(CUTPOINT, {"between": family.cutpoints})))
        if family.has_baseline:
            return cls((Parameter(LEVEL, {}, listed=False), Parameter("beta", {"term": terms[1:]})))
        axes = {"equation": family.linear_predictors} if family.linear_predictors else {}
        scalars = map(Parameter.of, family.declared)
        return cls((Parameter("beta", {**axes, "term": terms}), *scalars))

    def extended(self, *parameters: Parameter) -> Self:
        return type(self)((*self.parameters, *parameters))

    def unlisted(self, key: str, axis: str, labels: Sequence[str]) -> Self:
        """The layout with more coefficients for each linear predictor, if there are any labels."""
        axes = {name: each for name, each in self.beta.axes.items() if name != "term"}
        more = Parameter(key, axes | {axis: tuple(labels)}, listed=False)
        return self.extended(more) if labels else self

    @classmethod
    def from_plain(cls, state: list[dict[str, Any]]) -> Self:
        def parameter(key: str, axes: Any, bounds: Sequence[float] = (), **kind: bool) -> Parameter:
            labelled = {axis: tuple(labels) for axis, labels in axes.items()}
            return Parameter(key, labelled, bounds=tuple(bounds), **kind)

        return cls(tuple(parameter(**entry) for entry in state))

    def to_plain(self) -> list[dict[str, Any]]:
        entries = map(asdict, self.parameters)
        return [{k: v for k, v in entry.items() if v or k != "bounds"} for entry in entries]

    @property
    def beta(self) -> Parameter:
        """The listed coefficients."""
        return next(parameter for parameter in self.parameters if parameter.key == "beta")

    @property
    def terms(self) -> tuple[str, ...]:
        return self.beta.axes["term"]

    @property
    def design_terms(self) -> tuple[str, ...]:
        """The terms of the design, with an intercept that is not listed as one."""
        return ("Intercept", *self.terms) if self._cutpoints or self.listed.start else self.terms

    @property
    def names(self) -> list[str]:
        """A distinct name for each listed element. A column may itself be called sigma."""
        coefficients = list(map(": ".join, product(*self.beta.axes.values())))
        taken = set(coefficients)
        others = (
            ": ".join((parameter.key, *labels))
            for parameter in self.parameters
            if parameter.listed and parameter is not self.beta
            for labels in product(*parameter.axes.values())
        )
        return [*coefficients, *(f"{key} (model)" if key in taken else key for key in others)]

    @cached_property
    def positive(self) -> np.ndarray:
        """Which reported values are positive."""
        return np.concatenate([np.full(p.shape, p.positive).ravel() for p in self.parameters])

    @cached_property
    def correlations(self) -> np.ndarray:
        return np.concatenate([np.full(p.shape, p.correlation).ravel() for p in self.parameters])

    @cached_property
    def links(self) -> dict[int, Link]:
        """The link of each value that has bounds, by position."""
        return {place.start: Link(*p.bounds) for p, place in self._places() if p.bounds}

    @cached_property
    def constrained(self) -> np.ndarray:
        """Which reported values cannot take any sign and size."""
        bounded = np.isin(np.arange(len(self.positive)), [*self.links])
        return self.positive | self.correlations | bounded

    @cached_property
    def listed(self) -> slice:
        start = int(self.parameters[0].key == LEVEL)
        return slice(start, start + sum(p.size for p in self.parameters if p.listed))

    @cached_property
    def coefficients(self) -> np.ndarray:
        """The positions of the kept columns' coefficients among the natural values.

        It is (column), or (linear predictor, column) if the family has several.
        """
        shape = self.beta.shape[:-1]
        beta = np.arange(math.prod(shape) * len(self.design_terms))
        basis = [np.r_[place] for parameter, place in self._places() if parameter.key == BASIS]
        return np.concatenate([part.reshape(*shape, -1) for part in (beta, *basis)], axis=-1)

    @cached_property
    def sigma(self) -> int | None:
        """Where the residual sd is, if there is one."""
        return next((place.start for p, place in self._places() if p.key == "sigma"), None)

    def family_parameters(self, family: Family) -> slice:
        """The positions of the family's parameters among the natural values."""
        start = math.prod(self.beta.shape[:-1]) * len(self.design_terms)
        return slice(start, start + len(family.parameters))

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
        parts = [(np.asarray(draws[p.key], dtype=float), p.size) for p in self.parameters]
        return np.concatenate([x.reshape(*x.shape[:2], size) for x, size in parts], axis=-1)

    def constrain(self, free: np.ndarray, overwrite: bool = False) -> np.ndarray:
        """Turn free values into reported ones."""
        natural = free if overwrite else free.copy()
        natural[..., self.logged] = np.exp(free[..., self.logged])
        natural[..., self.correlations] = np.tanh(free[..., self.correlations])
        for j, link in self.links.items():
            natural[..., j] = link.constrain(free[..., j])
        return self.reported(natural)

    def unconstrain(self, values: np.ndarray) -> np.ndarray:
        natural = self.natural(values)
        free = np.log(natural, out=natural.copy(), where=self.logged)
        inside = np.clip(natural[..., self.correlations], -1 + 1e-16, 1 - 1e-16)
        free[..., self.correlations] = np.arctanh(inside)
        for j, link in self.links.items():
            free[..., j] = link.unconstrain(natural[..., j])
        return free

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
            yield parameter, slice(start, start + parameter.size)
            start += parameter.size
