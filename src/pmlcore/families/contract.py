"""What every family tells the model, the methods and prediction."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from pmlcore._native.likelihoods.likelihood import Likelihood
from pmlcore._native.prediction.means import Mean
from pmlcore.design import Classes, numeric_response
from pmlcore.errors import DataError, ModelError
from pmlcore.families.bounds import Segment
from pmlcore.families.katz import Katz
from pmlcore.families.parameters import LARGEST_LOG, DistributionalParameter, LinkNormal
from pmlcore.families.statistics import Statistics
from pmlcore.families.working import WorkingLoss
from pmlcore.io.labels import Label

# The family's parameters in their own units, each shaped to broadcast against eta. The
# rows' trials or known sd follow them, where an outcome is asked about.
Parameters = Sequence[np.ndarray]


class Caution(NamedTuple):
    """How the rows contradict a family, and what to use instead.

    `fault` names the predictive check that finds the same thing, if one does. The first sentence
    of such a caution says what is wrong, and the rest is the remedy.
    """

    text: str
    fault: str | None = None


class FittedRows(NamedTuple):
    """Training rows with their fitted eta and parameters. `y` is the family's `columns`."""

    X: np.ndarray
    y: np.ndarray
    eta: np.ndarray
    parameters: Parameters
    frequency: np.ndarray


@dataclass(frozen=True)
class NullModel:
    """The intercept-only model, on which priors centre and from which searches start."""

    centre: Any  # the linear predictor, or an array if each class has one
    unit: float  # the size of a large change in it
    information: float  # in one row, about the linear predictor
    parameters: tuple[float, ...] = ()
    parameter_priors: tuple[LinkNormal, ...] = ()  # for each distributional parameter but sigma
    # The response's only value, if it then gives no centre or unit, so that those are made up.
    only_value: Label | None = None
    further: tuple["NullModel", ...] = ()  # those of the `modelled` parameters' linear predictors


class Resistance(Protocol):
    """What a family that resists outliers tells the model."""

    @property
    def level(self) -> float:
        """The share of responses that lie below the linear predictor."""

    def narrowed(self, widest: float) -> "Family":
        """The family whose priors' unit is at most `widest`."""


@dataclass(frozen=True)
class Family(ABC):
    """The distribution of one row's response, given its linear predictor eta.

    The log likelihood, its derivatives and the latent variables' draws are in the `kernel`.

    A subclass gives its `name`, the abstract methods, and either `tails` or `as_katz`. The other
    members have defaults, which suit a numeric response without further parameters.

    The log likelihood, its derivatives and the latent variables' draws are in the `kernel`.
    """

    name: ClassVar[str]
    # What exp(coefficient) is, if it is anything.
    ratio: ClassVar[str | None] = None
    # Whether `mean` grows as exp(eta), so that a long tail of eta can make it infinite.
    log_link: ClassVar[bool] = False
    # Whether `mean` needs one linear predictor and no more, so that an interval carries over.
    mean_of_eta_alone: ClassVar[bool] = True
    # Whether an outcome is eta plus noise whose distribution does not depend on eta.
    additive: ClassVar[bool] = False
    # Whether the median needs one linear predictor and no more.
    median_of_eta_alone: ClassVar[bool] = False
    # Whether some rows can gain for ever as eta runs off, as a level without events does.
    separable: ClassVar[bool] = True
    # Why the likelihood would have no maximum in some {terms}.
    unbounded: ClassVar[str] = (
        "The data show separation: {terms} can predict the response perfectly in some rows"
    )
    # Why the rows would say nothing about some {terms}.
    uninformed: ClassVar[str] = "The response is 0 in all the rows that are set apart by {terms}"
    # Whether a baseline hazard takes the intercept's place, and so ties the rows together.
    has_baseline: ClassVar[bool] = False
    # Whether its errors are Student's t, under which a far row or group makes a second mode.
    heavy_tailed: ClassVar[bool] = False
    # Whether its log likelihood is quadratic in eta, so that Laplace's approximation is exact.
    quadratic: ClassVar[bool] = False

    classes: Classes | None = field(default=None, kw_only=True, repr=False)
    # What serves instead if the likelihood peaks past a `Boundary` and the user chose no family.
    limit: "Family | None" = field(default=None, kw_only=True, repr=False, compare=False)

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        """The parameters beside the mean. Any sigma is first, and takes `scale_prior`."""
        return ()

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the `declared` parameters."""
        return tuple(parameter.name for parameter in self.declared)

    @property
    def modelled(self) -> tuple[DistributionalParameter, ...]:
        """The parameters that have linear predictors, after the mean's on eta's first axis."""
        return ()

    @property
    def mean_parameters(self) -> tuple[str, ...]:
        """The parameters on which `mean` depends."""
        return () if self.mean_of_eta_alone else self.parameters

    @property
    def base(self) -> "Family":
        """This family without formulas for its parameters."""
        return self

    def of_rows(self, eta: np.ndarray, parameters: Parameters) -> tuple[np.ndarray, Parameters]:
        """The mean's linear predictor and the parameters, as the `base` takes them."""
        return eta, parameters

    def compiled(self, kernel: Mean) -> Mean:
        """Wrap a prediction kernel of the `base`, so that it takes all the linear predictors."""
        return kernel

    @property
    def linear_predictors(self) -> tuple[str, ...]:
        """The names of the classes' linear predictors, if each has one."""
        return ()

    @property
    def cutpoints(self) -> tuple[str, ...]:
        """The names of an ordinal model's cutpoints, which are reported in place of the intercept.

        The first is minus the intercept, and the family's parameters are the gaps between them.
        """
        return ()

    @property
    def roles(self) -> dict[str, str]:
        """The columns that the family reads beside the response, by role."""
        return {}

    @property
    def scores(self) -> dict[Label, float]:
        """The classes that have a probability, each with the number that `encode` gives it."""
        labels = self.classes.labels if self.classes else ()
        return {label: float(code) for code, label in enumerate(labels)}

    @property
    def linear(self) -> bool:
        """Whether y = eta + Gaussian noise, so that a QR factor can stand for all the rows."""
        return False

    @property
    def resistant(self) -> "Resistance | None":
        """The family as a `Resistance`, if outliers must not set the model's scales."""
        return None

    @property
    def working(self) -> "WorkingLoss | None":
        """The loss behind a working likelihood, whose intervals must be calibrated, or None."""
        return None

    def describe(self, response: str | None) -> str:
        """The family in words, with whatever a reader needs to make sense of the coefficients."""
        return self.name

    def with_trials(self) -> Self:
        """The family for a response that counts the successes among several trials."""
        raise ModelError(
            f"The {self.name} family takes no trials. Use logit, probit or cloglog for successes "
            "among trials, or `offset` for a count's exposure."
        )

    def with_times(self) -> "Family":
        """The family for a response that is written Surv(...)."""
        raise ModelError(
            f"The {self.name} family takes no Surv(...). For a time to an event use cox, weibull "
            "or lognormal, and for another number with limits, gaussian."
        )

    @property
    def uncensored(self) -> "Family":
        """This family without censoring: the inverse of `with_times`."""
        return self

    def learn(self, response: pd.Series, event: object = None) -> Self:
        """The family with the classes that a training response holds."""
        self.refuse_event(event)
        return self

    def refuse_event(self, event: object) -> None:
        if event is not None:
            raise ModelError(f"The {self.name} family has no event. Leave `event` out.")

    def encode(self, response: pd.Series) -> np.ndarray:
        """Give the response as numbers on the scale of `mean` and `quantile`."""
        if self.classes:
            return np.array([*self.scores.values()])[self.classes.codes(response)]
        return numeric_response(response)

    def columns(self, y: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        """The encoded response as the kernel reads it, and as `statistics` and the bounds take it.

        It may be (row, column), to hold the trials, or constants that are dear to compute.
        """
        return y

    @abstractmethod
    def kernel(self) -> Likelihood:
        """The compiled log likelihood of one row, with its derivatives."""

    def contrasts(self, symmetric: bool) -> tuple[np.ndarray, Likelihood]:
        """A kernel, and the matrix that turns its linear predictors into the reported ones.

        If `symmetric`, equal and independent priors on the kernel's treat all classes alike.
        """
        return np.eye(1), self.kernel()

    def observations(self, y: np.ndarray, frequency: np.ndarray | None) -> np.ndarray | None:
        """How many observations each row stands for, or None for one each."""
        return frequency

    def resample(
        self, y: np.ndarray, frequency: np.ndarray | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows' columns and weights in one replicate of the Bayesian bootstrap."""
        if frequency is None:
            return y, rng.standard_exponential(len(y))
        return y, rng.standard_gamma(frequency)

    @abstractmethod
    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        """Sufficient summaries of some rows, which add over partitions to feed `null_model`."""

    @abstractmethod
    def null_model(self, statistics: Statistics) -> NullModel:
        """A rough fit without predictors, from the `statistics` of all the rows."""

    @abstractmethod
    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        """E y, which is the event's probability for a binary response. It rises with eta.

        Several `linear_predictors` are eta's first axis, and the classes are then the result's.
        """

    def log_normal_mean(
        self, eta: np.ndarray, variance: np.ndarray, parameters: Parameters
    ) -> np.ndarray | None:
        """The `mean`, averaged over normal effects on eta, if it is proportional to exp(eta)."""
        if not self.log_link:
            return None
        return self.mean(np.minimum(eta + variance / 2, LARGEST_LOG), parameters)

    def mean_kernel(self) -> Mean | None:
        """A compiled `mean`, if there is one, for faster predictions of many rows."""
        return None

    def probability_kernel(self) -> Mean | None:
        """The compiled probabilities of the classes in `scores`. It may leave out the first."""
        return None

    @abstractmethod
    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        """Var y, given eta and the parameters."""

    def latent_variance(self, eta: np.ndarray, parameters: Parameters) -> Any:
        """The variance of the noise on eta's scale: log(1 + variance / mean^2) under a log link."""
        variance = self.variance(eta, parameters)
        return np.log1p(variance / self.mean(eta, parameters) ** 2) if self.log_link else variance

    @abstractmethod
    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        """The inverse distribution function, which turns uniform u into outcomes."""

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        """P(Y < y) and P(Y > y) on a first axis, for encoded responses y (row, column).

        The lower tail takes the share `split` of any chance of y itself, and the upper the rest.
        """
        counts = self.as_katz(eta, parameters)
        assert counts is not None
        return between(counts.tails(y - 1), counts.tails(y), split)

    def simulate(
        self, rng: np.random.Generator, eta: np.ndarray, parameters: Parameters, draws: int
    ) -> np.ndarray:
        """Independent outcomes (row, draw)."""
        shape = eta.shape[-2], draws
        if counts := self.as_katz(eta, parameters):
            return counts.sample(rng, shape)
        return self.quantile(rng.uniform(np.finfo(float).tiny, 1, shape), eta, parameters)

    def as_katz(self, eta: np.ndarray, parameters: Parameters) -> Katz | None:
        """The outcome's distribution, if above 0 it is binomial, Poisson or negative binomial."""
        return None

    def events(self, y: np.ndarray) -> float:
        """How many observations the rows hold within themselves, as counts of events do.

        Rows with a known spread tell about their own linear predictors without any others.
        """
        return 0

    @property
    def has_bounds(self) -> bool:
        """Whether the family bounds its `third_derivative`, so that its rows can be subsampled."""
        return type(self).third_derivative is not Family.third_derivative

    @property
    def has_information(self) -> bool:
        return type(self).information is not Family.information

    def information(self, eta: np.ndarray) -> np.ndarray:
        """A row's Fisher information about eta, for Jeffreys' prior."""
        model = self.at_fault(self.base.linear)
        raise ModelError(f"Jeffreys() is not offered for {model}. Use the default or Flat().")

    def at_fault(self, base_serves: bool) -> str:
        """What a refusal names: the further formulas, if the `base` would serve without them."""
        if self.modelled and base_serves:
            return f"a model with a formula for {' and '.join(own.name for own in self.modelled)}"
        return f"this {self.name} model"

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        """For each row, a bound on the log likelihood's third derivative along these segments.

        `logs` are the `parameters`, on their links' scales.
        Rows with finite bounds can be subsampled.
        """
        return np.full(len(y), np.inf)

    @property
    def has_latent_weights(self) -> bool:
        return type(self).latent_weights is not Family.latent_weights

    def latent_weights(
        self, y: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray | None:
        """The expected precision of eta given the latent variables, for EM, if there are any."""
        return None

    @property
    def has_cautions(self) -> bool:
        """Whether the family has `cautions`, for which `diagnostics` takes a pass over the rows."""
        return type(self).cautions is not Family.cautions

    def diagnostics(self, rows: FittedRows) -> Statistics:
        """The sums that `cautions` needs of some rows."""
        return ()

    def cautions(
        self, diagnostics: Statistics, fitted_parameters: int, terms: Sequence[str]
    ) -> list[Caution]:
        """The ways in which the rows contradict the family. `terms` names the columns of X."""
        return []


def between(start: Any, end: Any, split: np.ndarray) -> np.ndarray:
    """The two tails at a point that lies the share `split` of the way through a step."""
    return np.array([a * (1 - split) + b * split for a, b in zip(start, end, strict=True)])


def nothing_to_explain(response: object, value: Label, advice: str = "") -> DataError:
    shown = f"{value:g}" if isinstance(value, float) else value
    return DataError(
        f"The response {response!r} has only the value {shown} in every row used, so there is "
        f"nothing to explain.{advice}"
    )
