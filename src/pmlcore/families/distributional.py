"""A family some of whose parameters have linear predictors (Rigby and Stasinopoulos 2005)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore._native.likelihoods.likelihood import Likelihood
from pmlcore._native.prediction.distributional import Constrained, Modelled
from pmlcore._native.prediction.means import Mean
from pmlcore.errors import ModelError, listing, suggestion
from pmlcore.families import FAMILIES, Tobit
from pmlcore.families.bounds import Segment
from pmlcore.families.contract import Caution, Family, FittedRows, NullModel, Parameters
from pmlcore.families.katz import Katz
from pmlcore.families.parameters import DistributionalParameter
from pmlcore.families.statistics import Moments, Statistics
from pmlcore.io.labels import Label

SYNONYMS = {
    **dict.fromkeys(("sd", "scale"), "sigma"),
    **dict.fromkeys(("zi", "hu", "zeros"), "zero"),
    **dict.fromkeys(("theta", "size"), "shape"),
    "nu": "df",
    "phi": "precision",
}


@dataclass(frozen=True)
class Distributional(Family):
    """The `inner` family with a further linear predictor for each of the parameters in `names`.

    Its eta is (linear predictor, ...), and its own `parameters` are those that are left.
    """

    inner: Family
    names: tuple[str, ...]

    mean_of_eta_alone = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    @property
    def ratio(self) -> str | None:  # type: ignore[override]
        return self.inner.ratio

    @property
    def log_link(self) -> bool:  # type: ignore[override]
        return self.inner.log_link

    @property
    def unbounded(self) -> str:  # type: ignore[override]
        return self.inner.unbounded

    @property
    def base(self) -> Family:
        return self.inner

    @property
    def modelled(self) -> tuple[DistributionalParameter, ...]:
        return tuple(self.inner.declared[k] for k in self._chosen)

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        return tuple(own for own in self.inner.declared if own.name not in self.names)

    @property
    def roles(self) -> dict[str, str]:
        return self.inner.roles

    @property
    def scores(self) -> dict[Label, float]:
        return self.inner.scores

    @property
    def resistant(self) -> Self | None:
        return self if self.inner.resistant else None

    @property
    def level(self) -> float:
        assert self.inner.resistant
        return self.inner.resistant.level

    def narrowed(self, widest: float) -> Self:
        assert self.inner.resistant
        return replace(self, inner=self.inner.resistant.narrowed(widest))

    def describe(self, response: str | None) -> str:
        scales = (f"the {own.link.name} of {own.name}" for own in self.modelled)
        return f"{self.inner.describe(response)}; other terms add up to {listing(scales)}"

    def encode(self, response: pd.Series) -> np.ndarray:
        return self.inner.encode(response)

    def columns(self, y: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        return self.inner.columns(y, known)

    def kernel(self) -> Likelihood:
        return self.inner.kernel().modelling(self._chosen)

    @property
    def has_bounds(self) -> bool:
        return self.inner.has_bounds

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        first, *further = map(Segment, eta.start, eta.reach)
        own = dict(zip((*self.names, *self.parameters), (*further, *logs), strict=True))
        return self.inner.third_derivative(y, first, [own[name] for name in self.inner.parameters])

    def observations(self, y: np.ndarray, frequency: np.ndarray | None) -> np.ndarray | None:
        return self.inner.observations(y, frequency)

    def resample(
        self, y: np.ndarray, frequency: np.ndarray | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.inner.resample(y, frequency, rng)

    def events(self, y: np.ndarray) -> float:
        return self.inner.events(y)

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        offsets = [*offset.T] if offset is not None and offset.ndim == 2 else [offset]
        offsets += [None] * (1 + len(self.names) - len(offsets))
        further = (Moments.of(each, frequency) for each in offsets[1:])
        return self.inner.statistics(y, frequency, offsets[0]), *further

    def null_model(self, statistics: Statistics) -> NullModel:
        """A further predictor is centred where its parameter's prior is, or on its null value."""
        whole = self.inner.null_model(statistics[0])
        values = dict(zip(self.inner.parameters, whole.parameters, strict=True))
        priors = dict(zip(reversed(values), reversed(whole.parameter_priors), strict=False))
        further = []
        for own, offset in zip(self.modelled, statistics[1:], strict=True):
            typical = priors[own.name].median if own.name in priors else values[own.name]
            centre = own.link.unconstrain(typical) - offset.mean
            further.append(NullModel(centre, own.unit, own.information))
        return replace(
            whole,
            parameters=tuple(values[name] for name in self.parameters),
            parameter_priors=tuple(priors[name] for name in self.parameters if name in priors),
            further=tuple(further),
        )

    def of_rows(self, eta: np.ndarray, parameters: Parameters) -> tuple[np.ndarray, Parameters]:
        own = dict(zip(self.parameters, parameters, strict=False))
        for parameter, free in zip(self.modelled, eta[1:], strict=True):
            own[parameter.name] = Constrained(*parameter.link)(free)[0]
        known = parameters[len(self.parameters) :]
        return eta[0], [*(own[name] for name in self.inner.parameters), *known]

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        if len(parameters) == len(self.parameters) and (kernel := self.mean_kernel()):
            return kernel(eta, parameters)[0]
        return self.inner.mean(*self.of_rows(eta, parameters))

    def mean_kernel(self) -> Mean | None:
        return self.compiled(self.inner.mean_kernel())

    def probability_kernel(self) -> Mean | None:
        return self.compiled(self.inner.probability_kernel())

    def compiled(self, kernel: Any) -> Any:
        bounds = [own.link for own in self.inner.declared]
        return kernel and Modelled(kernel, self._chosen, bounds)

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self.inner.variance(*self.of_rows(eta, parameters))

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self.inner.quantile(u, *self.of_rows(eta, parameters))

    def simulate(
        self, rng: np.random.Generator, eta: np.ndarray, parameters: Parameters, draws: int
    ) -> np.ndarray:
        return self.inner.simulate(rng, *self.of_rows(eta, parameters), draws)

    def as_katz(self, eta: np.ndarray, parameters: Parameters) -> Katz | None:
        return self.inner.as_katz(*self.of_rows(eta, parameters))

    def log_normal_mean(
        self, eta: np.ndarray, variance: np.ndarray, parameters: Parameters
    ) -> np.ndarray | None:
        first, own = self.of_rows(eta, parameters)
        return self.inner.log_normal_mean(first, variance, own)

    @property
    def has_cautions(self) -> bool:
        return self.inner.has_cautions

    def diagnostics(self, rows: FittedRows) -> Statistics:
        eta, parameters = self.of_rows(rows.eta, rows.parameters)
        return self.inner.diagnostics(rows._replace(eta=eta, parameters=parameters))

    def cautions(
        self, diagnostics: Statistics, fitted_parameters: int, terms: Sequence[str]
    ) -> list[Caution]:
        return self.inner.cautions(diagnostics, fitted_parameters, terms)

    @property
    def _chosen(self) -> list[int]:
        return [self.inner.parameters.index(name) for name in self.names]


def with_formulas(family: Family, names: tuple[str, ...]) -> Family:
    """The family in which these parameters, and no others, have linear predictors."""
    base = family.base
    able = _with_formula(base)
    for name in names:
        if name not in able:
            raise ModelError(
                f"The {base.name} family has no parameter {name!r} that takes a formula. "
                + _instead(name, able)
            )
    return Distributional(base, names, classes=base.classes) if names else base


def _with_formula(family: Family) -> tuple[str, ...]:
    """The parameters that can take a formula."""
    return () if family.working or family.cutpoints else family.parameters


def _instead(name: str, able: tuple[str, ...]) -> str:
    meant = SYNONYMS.get(name, name)
    every = (Tobit(lower=0) if cls is Tobit else cls() for cls in FAMILIES.classes.values())
    others = [repr(family.name) for family in every if meant in _with_formula(family)]
    if meant in able or (able and not others):
        return suggestion(meant if meant in able else name, able)
    own = f"It has {listing(map(repr, able))}." if able else "Leave that formula out."
    return f"{own} For {meant!r}, set `family` to one of {listing(others, 10)}." if others else own
