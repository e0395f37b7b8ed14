"""The tables that speed is measured on. Each has a response `y` and predictors `x1`, `x2`, ..."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import toeplitz


class Recipe(NamedTuple):
    rows: int
    columns: int
    intercept: float
    strength: float = 1.0  # the linear predictor's sd


RECIPES = {
    "small": Recipe(500, 7, -0.5),
    "mid": Recipe(10_000, 20, -0.3),
    "rare": Recipe(20_000, 10, -3.15, strength=0.7),
    "wide": Recipe(1000, 100, 0.0, strength=1.5),
    "tall": Recipe(200_000, 20, -0.3),
    "linear": Recipe(10_000, 20, 1.0),
    "grouped": Recipe(20_000, 5, -0.5),
}
QUICK_ROWS = 1200


def table(name: str, quick: bool = False, seed: int = 0) -> pd.DataFrame:
    """One of `RECIPES`, or "separated": the Wisconsin breast cancer data, standardized."""
    if name == "separated":
        from sklearn.datasets import load_breast_cancer

        cancer = load_breast_cancer()
        return frame(standardize(cancer.data), cancer.target)
    rng = np.random.default_rng([seed, *name.encode()])
    X, eta = predictors(RECIPES[name], rng, quick)
    if name == "grouped":
        return crossed(X, eta, (200, 30), rng)
    latent = rng.normal(eta)
    return frame(X, latent if name == "linear" else np.where(latent > 0, 1, 0))


def predictors(
    recipe: Recipe, rng: np.random.Generator, quick: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Columns whose correlation halves with each step apart, and a linear predictor in them."""
    rows = min(recipe.rows, QUICK_ROWS) if quick else recipe.rows
    root = np.linalg.cholesky(toeplitz(0.5 ** np.arange(recipe.columns)))
    X = rng.standard_normal((rows, recipe.columns)) @ root.T
    direction = X @ rng.standard_normal(recipe.columns)
    return X, recipe.intercept + recipe.strength * direction / direction.std()


def crossed(
    X: np.ndarray, eta: np.ndarray, levels: tuple[int, int], rng: np.random.Generator
) -> pd.DataFrame:
    """A logit response with intercepts by `g1` and `g2`, whose sds are 0.7 and 0.3."""
    first, second = (rng.integers(count, size=len(X)) for count in levels)
    effects = rng.normal(0, 0.7, levels[0])[first] + rng.normal(0, 0.3, levels[1])[second]
    data = frame(X, binary(eta + effects, rng))
    return data.assign(g1=np.char.mod("a%d", first), g2=np.char.mod("b%d", second))


def uneven_groups(
    rows: int, levels: int, rng: np.random.Generator, evenness: float, sd: float
) -> tuple[pd.Categorical, np.ndarray]:
    """Each row's group and its intercept. The groups' sizes are gamma, with shape `evenness`."""
    sizes = rng.gamma(evenness, size=levels)
    codes = rng.choice(levels, rows, p=sizes / sizes.sum())
    return labels(codes), rng.normal(0, sd, levels)[codes]


def varying(
    X: np.ndarray, codes: np.ndarray, sds: list[float], rng: np.random.Generator
) -> np.ndarray:
    """What each row gains from its group's own intercept and slopes, which have these sds."""
    effects = rng.normal(0, sds, (codes.max() + 1, len(sds)))[codes]
    return effects[:, 0] + np.sum(X * effects[:, 1:], axis=1)


def labels(codes: np.ndarray) -> pd.Categorical:
    return pd.Categorical(np.char.mod("level%05d", codes))


def binary(eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A logit model's response."""
    return np.where(rng.logistic(eta) > 0, 1, 0)


def standardize(X: np.ndarray) -> np.ndarray:
    return (X - X.mean(axis=0)) / X.std(axis=0)


def frame(X: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    data = pd.DataFrame(X, columns=range(1, X.shape[1] + 1)).add_prefix("x")
    data.insert(0, "y", y)
    return data


def arrays(data: pd.DataFrame) -> dict[str, np.ndarray]:
    """The design `X`, with an intercept, and the other columns as numbers."""
    slopes = data.filter(regex=r"^x\d")
    others = {
        name: np.array(column if column.dtype.kind in "if" else column.factorize()[0])
        for name, column in data.drop(columns=slopes.columns).items()
    }
    return {"X": np.ascontiguousarray(np.column_stack([np.ones(len(data)), slopes])), **others}
