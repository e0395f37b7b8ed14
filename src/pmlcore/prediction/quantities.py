"""What is predicted of a row, as a function of its linear predictors and of the parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pmlcore._native.prediction.distributional import Parameter
from pmlcore._native.prediction.means import Mean
from pmlcore.design import Grouping
from pmlcore.errors import ModelError, listing, shown
from pmlcore.families import Family
from pmlcore.families.contract import Parameters
from pmlcore.families.survival import Survival
from pmlcore.io.labels import Label

TIMED = "survival", "restricted_mean"


class Timed(NamedTuple):
    """One of the `TIMED` methods of a survival family, at a `time`."""

    name: str
    time: float

    @classmethod
    def asked(cls, family: Family, of: object, time: object) -> Self:
        """With a time, the default is the survival."""
        if not isinstance(family := family.base, Survival):
            raise ModelError("`time` is for a response such as Surv(time, event). Leave it out.")
        if not isinstance(of, str) or of not in ("mean", *TIMED):
            raise ModelError(
                f'With a `time`, `of` must be "survival" or "restricted_mean", not {shown(of)}.'
            )
        if time is None:
            raise ModelError("Say by when the event would happen, as in time=365.")
        if isinstance(time, timedelta | np.timedelta64):  # A column of them is read in days.
            time = pd.Timedelta(time) / pd.Timedelta(days=1)
        if not isinstance(time, Real) or isinstance(time, bool) or not np.isfinite(float(time)):
            raise ModelError(f"`time` must be a number in the response's units, not {shown(time)}.")
        if family.positive and float(time) < 0:
            raise ModelError(f"`time` is counted from 0, and cannot be {shown(time)}.")
        return cls("survival" if of == "mean" else of, float(time))


Of = str | Timed


@dataclass(frozen=True)
class Quantity:
    """`of` is "mean", "median", "link", a parameter, or `Timed`.

    Under a log link it may be "log_mean", and among three or more classes their "probability".
    """

    family: Family
    of: Of = "mean"

    @classmethod
    def asked(
        cls, family: Family, of: object, others: tuple[str, ...] = (), time: object = None
    ) -> Self:
        """The quantity that a user names. `others` are further names that the caller accepts."""
        base = family.base
        if time is not None:
            return cls(family, Timed.asked(base, of, time))
        median = () if base.scores or base.working else ("median",)
        timed = TIMED if isinstance(base, Survival) else ()
        own = ("probability",) if base.cutpoints or base.linear_predictors else base.parameters
        choices = "mean", *others, *median, *timed, *own
        if not isinstance(of, str) or of not in choices:
            offered = listing((f'"{choice}"' for choice in choices), most=10)
            raise ModelError(f"`of` must be one of {offered}, not {shown(of)}.")
        if of in timed:
            raise ModelError(f'of="{of}" needs a `time`, in the units of the response.')
        return cls(family, of)

    def __call__(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        if isinstance(self.of, Timed):
            at_time = getattr(self.family.base, self.of.name)
            return at_time(self.of.time, *self.family.of_rows(eta, parameters))
        if self.is_first_predictor:
            return eta[0] if self.family.modelled else eta
        if self.of == "mean" or self.family.linear_predictors:
            return self.family.mean(eta, parameters)
        if self.of == "probability":
            kernel = self.family.probability_kernel()
            assert kernel is not None
            return kernel(eta, parameters)
        if self.of == "median":
            return self.family.quantile(np.array(0.5), eta, parameters)
        if self.is_parameter:
            first, own = self.family.of_rows(eta, parameters)
            return np.broadcast_to(own[self._position], first.shape)
        return np.log(np.maximum(self.family.mean(eta, parameters), np.finfo(float).tiny))

    def kernel(self) -> Mean | None:
        """The quantity as a compiled function, if there is one."""
        if self.is_parameter:
            return self.family.compiled(Parameter(self._position))
        return self.family.mean_kernel() if self.of == "mean" or self.is_first_predictor else None

    def bend(self, predictor: int, eta: np.ndarray, parameters: Parameters) -> Any:
        """The change in a linear predictor over which it bends: one unit, or one sigma."""
        family = self.family
        if predictor and family.modelled:
            return family.modelled[predictor - 1].unit
        by_name = dict(
            zip(family.base.parameters, family.of_rows(eta, parameters)[1], strict=False)
        )
        return 1 if family.log_link and not isinstance(self.of, Timed) else by_name.get("sigma", 1)

    @property
    def classes(self) -> list[Label]:
        """The classes along the first axis, if each has a value. A reference class has no link."""
        if not (self.family.linear_predictors or self.of == "probability"):
            return []
        return [*self.family.scores][self.of == "link" :]

    @property
    def is_probability(self) -> bool:
        if isinstance(self.of, Timed):
            return self.of.name == "survival"
        base = self.family.base
        if self.is_parameter:
            return tuple(base.declared[self._position].link) == (0, 1)
        is_share = base.ratio == "odds ratio" or bool(base.scores)
        return self.of == "probability" or (self.of == "mean" and is_share and not base.cutpoints)

    @property
    def is_parameter(self) -> bool:
        return self.of in self.family.base.parameters

    @property
    def is_first_predictor(self) -> bool:
        """Whether it is the mean's linear predictor itself."""
        base = self.family.base
        if self.of == "log_mean":
            return base.mean_of_eta_alone
        return self.of == "link" or (base.additive and self.of in ("mean", "median"))

    @property
    def is_exponential(self) -> bool:
        """Whether it grows as the exponential of a linear predictor, so that it needs a fence."""
        if self.is_parameter:
            own = self.family.base.declared[self._position]
            return own in self.family.modelled and bool(np.isinf(own.link.high))
        return self.family.log_link and self.of in ("mean", "median")

    @property
    def predictors(self) -> list[int]:
        """The positions of the linear predictors that it depends on."""
        base = self.family.base
        if base.linear_predictors:
            return [*range(len(base.linear_predictors))]
        of_median = () if base.median_of_eta_alone else base.parameters
        names = of_median if self.of == "median" else base.mean_parameters
        names = base.parameters if isinstance(self.of, Timed) else names
        names = (str(self.of),) if self.is_parameter else () if self.is_first_predictor else names
        further = [k for k, own in enumerate(self.family.modelled, 1) if own.name in names]
        return further if self.is_parameter else [0, *further]

    def among(self, terms: Sequence[Grouping]) -> list[Grouping]:
        """The group terms that it depends on."""
        return [term for term in terms if term.owner.position in self.predictors]

    @property
    def _position(self) -> int:
        return self.family.base.parameters.index(self.of)
