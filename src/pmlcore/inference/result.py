"""What every method is given, and what it returns."""

from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import special

from pmlcore.diagnostics import Check
from pmlcore.errors import ModelError, shown
from pmlcore.memory import memory_bytes

DEFAULT_DRAWS = 1000
MAX_CHAINS = 1000
# Points, reported values and their summaries are in memory together.
COPIES_OF_DRAWS = 4
DRAWS_PER_DIMENSION = 10
RAREST_SCALE = 0.005  # The scales of a t are held at this quantile, or exp(t) would have no mean.


@dataclass(frozen=True)
class Settings:
    """The seed, chains and `draws` per chain.

    None asks for the default, and more if checks fail.
    """

    seed: int
    draws: int | None = None
    chains: int = 4

    def __post_init__(self) -> None:
        require_whole("seed", self.seed, 0)
        require_whole("chains", self.chains, 1, MAX_CHAINS)
        if self.draws is not None:
            require_whole("draws", self.draws, 1)

    @property
    def shape(self) -> tuple[int, int]:
        return self.chains, self.draws or DEFAULT_DRAWS

    def generator(self) -> np.random.Generator:
        """The root of a fit's random streams. Each chain spawns its own from it."""
        return np.random.default_rng(self.seed)

    def most_draws(self, parameters: int) -> int:
        """The draws per chain that fit in memory."""
        return memory_bytes() // (8 * COPIES_OF_DRAWS * self.chains * parameters)

    def require_room(self, parameters: int) -> None:
        chains, draws = self.shape
        if draws > (most := self.most_draws(parameters)):
            raise ModelError(
                f"{chains} chains of {draws:,} draws of {parameters:,} parameters would need "
                f"{8e-9 * COPIES_OF_DRAWS * chains * draws * parameters:,.0f} GB of memory. "
                f"Set `draws` to at most {most:,}."
            )


@dataclass(frozen=True)
class ShortSettings(Settings):
    """The settings of one fit among many, whose `first` run is shorter than the default."""

    first: int = DEFAULT_DRAWS

    @property
    def shape(self) -> tuple[int, int]:
        return self.chains, self.draws or self.first


@dataclass(frozen=True, eq=False)
class ClosedForm:
    """The parameters, positive ones as logarithms, are location + root @ z.

    z is standard normal if `df` is infinite. Otherwise the model is linear, and log sigma's
    row in `root` is zero: sigma^2 ~ df s^2 / chi^2(df), where log s is its location,
    and z has sd sigma / s, so that each coefficient is a Student t. For a linear mixed model,
    `own_df` gives each parameter the degrees of freedom of its interval, and `covariance_errors`
    has what each independent error of the scales adds to the coefficients' covariance. Under a
    survey's design z is a Student t with `design_df`.
    """

    location: np.ndarray
    root: np.ndarray
    df: float = np.inf
    own_df: np.ndarray | float = np.inf
    design_df: float = np.inf
    covariance_errors: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def tail_df(self) -> float:
        """The degrees of freedom of whatever is linear in the coefficients."""
        return min(self.df, self.design_df)

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...], sigma: int | None
    ) -> np.ndarray:
        z = rng.standard_normal((*shape, self.root.shape[1]))
        if np.isinf(self.df):
            return (
                self.location + student_tails(_standardized(z), self.design_df, rng) @ self.root.T
            )
        ratio = np.sqrt(self.df / rng.chisquare(self.df, shape))
        steps = z @ self.root.T * ratio[..., None]
        steps[..., sigma] = np.log(ratio)
        return self.location + steps


def student_tails(steps: np.ndarray, df: float, rng: np.random.Generator) -> np.ndarray:
    """Turn normal steps from a centre, along the last axis, into Student's with the same scale."""
    if np.isinf(df):
        return steps
    squares = rng.chisquare(df, (*steps.shape[:-1], 1)).clip(special.chdtri(df, 1 - RAREST_SCALE))
    steps = steps * np.sqrt(df / squares)
    return steps - draws_mean(steps)


def draws_mean(values: np.ndarray) -> np.ndarray:
    """The mean over all axes but the last. NumPy's own is slow if the last is short."""
    rows = values.reshape(-1, values.shape[-1])
    return np.full(len(rows), 1 / len(rows)) @ rows


def _standardized(z: np.ndarray) -> np.ndarray:
    """Give draws exactly zero mean and unit covariance, if they are many enough to stay Gaussian.

    An estimate's errors then reach whatever is linear in it with no Monte Carlo noise.
    """
    rows = z.reshape(-1, z.shape[-1])
    if len(rows) < DRAWS_PER_DIMENSION * z.shape[-1]:
        return z
    rows = rows - rows.mean(axis=0)
    factor = np.linalg.cholesky(rows.T @ rows / len(rows))
    return (rows @ np.linalg.inv(factor).T).reshape(z.shape)


@dataclass(frozen=True, eq=False)
class Result:
    """A method's answer. `values` is (chain, draw, parameter), in the order of the model's layout.

    Where the answer is a `closed_form`, they are draws from it, in no order. A method that
    optimizes gives its `estimate` too. `advice` says what to change if a check failed.
    """

    method: str
    values: np.ndarray
    estimate: np.ndarray | None = None
    closed_form: ClosedForm | None = None
    diagnostics: dict[str, np.ndarray] = field(default_factory=dict)
    statistics: dict[str, Any] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()
    advice: str = ""
    seconds_checking: float = 0.0
    # For each group term (chain, draw, level, component), at the draws values[:, ::effects_every].
    effects: tuple[np.ndarray, ...] = ()
    effects_every: int = 1
    # For each group term (chain, draw, component, component), R of its covariance R R'.
    roots: tuple[np.ndarray, ...] = ()

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    def stretched(self, values: np.ndarray, listed: slice) -> Self:
        """The result with `values` that are a map of its own, and so are as well mixed."""
        diagnostics = dict(self.diagnostics)
        if diagnostics:
            old, new = (draws_mean((x - draws_mean(x)) ** 2)[listed] for x in (self.values, values))
            diagnostics["mcse"] = diagnostics["mcse"] * np.sqrt(new / np.maximum(old, 1e-300))
        return replace(self, values=values, diagnostics=diagnostics)


def require_whole(name: str, value: Any, least: int, most: float = np.inf) -> None:
    """Refuse a setting that is not a whole number in its range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        bounds = f"from {least} to {most:,}" if np.isfinite(most) else f"of at least {least}"
        raise ModelError(f"`{name}` must be a whole number {bounds}, not {shown(value)}.")
