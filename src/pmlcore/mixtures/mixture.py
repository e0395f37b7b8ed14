"""A fitted Gaussian mixture."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from pmlcore import losses
from pmlcore.design import Encoder, Rows
from pmlcore.design.histograms import Histograms
from pmlcore.diagnostics import Check, diagnose_chains
from pmlcore.errors import listing
from pmlcore.files import PathLike
from pmlcore.inference.result import require_whole
from pmlcore.io.sources import are_records
from pmlcore.mixtures.frame import Frame
from pmlcore.mixtures.gaussians import Gaussians, from_arrays, to_arrays
from pmlcore.mixtures.parameters import Parameters
from pmlcore.mixtures.structures import STRUCTURES
from pmlcore.pages import printout
from pmlcore.posterior import storage
from pmlcore.posterior.summary import COLUMNS, tails
from pmlcore.prediction.rows import on_all_rows
from pmlcore.report import display
from pmlcore.report.digits import format_summary

if TYPE_CHECKING:
    import xarray as xr

    from pmlcore.pages.chapters import Chapter

KIND = "mixture"
PREDICTIVE_DRAWS = 200
SIMULATED_ROWS = 4000  # on which a report measures how far the clusters overlap
CELLS = 2**20  # rows x Gaussians in one piece of a prediction


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(display.Shown):
    """What `fit_mixture` returns. Components count from 0, in the order of their first mean.

    Attributes:
        options: the arguments of `fit_mixture`, with the seed that was used.
        covariance: the form of the covariances, as it was given or chosen.
        found: the optimum or the draws, in the coordinates of `frame`.
        log_likelihood: the total over the rows at the estimate, with all constants.
        scores: if a range was given, each number's best `covariance`, its `bic`, and its held-out
            `log_density` per row.
    """

    encoder: Encoder
    rows: int
    dropped: dict[str, int]
    options: dict[str, Any]
    covariance: str
    frame: Frame
    found: Gaussians
    log_likelihood: float
    checks: tuple[Check, ...]
    scores: pd.DataFrame | None
    histograms: Histograms | None

    @property
    def columns(self) -> list[str]:
        """The names along the last axis of `means`."""
        return list(self.encoder.terms)

    @property
    def redundant(self) -> list[str]:
        """Columns that are constant, or that earlier ones give. Densities leave them out."""
        return self.frame.redundant(self.columns)

    @property
    def method(self) -> str:
        return self.options["method"]

    @property
    def seed(self) -> int:
        """The seed that gives this fit again."""
        return self.options["seed"]

    @property
    def components(self) -> int:
        return self.found.weights.shape[-1]

    @property
    def weights(self) -> np.ndarray:
        """(component). Like the means and covariances, the optimum or the posterior mean."""
        return self._estimate.weights.copy()

    @property
    def means(self) -> np.ndarray:
        """(component, column)."""
        return self.frame.leave(self._estimate.means)

    @property
    def covariances(self) -> np.ndarray:
        """(component, column, column), whatever their form."""
        return self.frame.leave_covariances(self._estimate.covariances)

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """The "weights", "means" and "covariances" as (chain, draw, ...). EM gives none."""
        if self.method == "em":
            return {}
        return {
            "weights": self.found.weights,
            "means": self.frame.leave(self.found.means),
            "covariances": self.frame.leave_covariances(self.found.covariances),
        }

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The `estimate` of each weight, mean, sd and correlation. Gibbs adds a fit's columns."""
        layout = Parameters(self.frame, self.columns, self.components, STRUCTURES[self.covariance])
        ends, values = tails(level), layout.values(self.found)
        index = pd.Index(layout.names, name="parameter")
        if self.method == "em":
            return pd.DataFrame({"estimate": values}, index)
        pooled = values.reshape(-1, len(index))
        table = np.vstack([pooled.mean(axis=0), pooled.std(axis=0), np.quantile(pooled, ends, 0)])
        return pd.DataFrame(table.T, index, COLUMNS).assign(**diagnose_chains(values))

    # New rows. A row with a missing value gives NaN. Gibbs averages over the posterior.

    def predict(self, data: Any) -> pd.DataFrame:
        """The likeliest component, as `estimate`, and its `probability`."""
        logs, rows = self._log_joint(data)
        likeliest = pd.array(logs.argmax(axis=1), "int64" if rows.complete.all() else "Int64")
        probability = np.exp(logs.max(axis=1) - logsumexp(logs, axis=1))
        return on_all_rows(pd.DataFrame({"estimate": likeliest, "probability": probability}), rows)

    def predict_proba(self, data: Any) -> pd.DataFrame:
        """Each row's memberships, with a column for each component."""
        logs, rows = self._log_joint(data)
        return on_all_rows(pd.DataFrame(softmax(logs, axis=1)), rows)

    def log_density(self, data: Any) -> pd.Series:
        """The log density of each row."""
        logs, rows = self._log_joint(data)
        density = pd.DataFrame({"log_density": logsumexp(logs, axis=1) + self.frame.log_jacobian})
        return on_all_rows(density, rows)["log_density"]

    def decide(self, data: Any, loss: Any) -> pd.DataFrame:
        """The `action` with the least `expected_loss`, with the components as the classes."""
        return losses.resolve(loss).at(data).decide(self.predict_proba(data))

    def sample(self, size: int, seed: Any = None) -> pd.DataFrame:
        """Draw new rows. `seed` may be a NumPy Generator."""
        require_whole("size", size, 0)
        rng, source = np.random.default_rng(seed), self._predictive
        Z = source.draw(rng.choice(len(source.weights), size, p=source.weights), rng)
        return as_columns(self.frame.leave(Z), self.columns, self.encoder)

    def refit(self, table: Any, seed: int | None = None) -> Mixture:
        """Fit to other rows with the same settings, choosing again if a range was given."""
        from pmlcore.mixtures.fitting import fit_mixture

        options: dict[str, Any] = self.options | {"seed": self.seed if seed is None else seed}
        return fit_mixture(table, **options)

    def describe(self) -> dict[str, str]:
        """What was fitted to what, and how, as labelled lines."""
        form = self.covariance.replace("_", " ")
        picked = ", chosen from the data" * (self.options["covariance"] == "auto")
        chosen = ""
        if self.scores is not None:
            chosen = f", chosen by {'BIC and ' * ('bic' in self.scores)}held-out log density"
        lines = {
            "Model": f"Gaussian mixture with {form} covariance{picked}",
            "Components": f"{self.components}{chosen}",
            "Rows": printout.describe_rows(self.rows, self.dropped),
            "Columns": listing(self.columns, most=30),
        }
        if self.redundant:
            lines["Redundant"] = f"{listing(self.redundant, most=30)} (left out of densities)"
        if self.method == "em":
            lines["Method"] = f"EM, the best of {self.options['starts']} starts, seed {self.seed}"
        else:
            chains, draws = self.found.weights.shape[:2]
            lines["Method"] = (
                f"Gibbs sampling, {chains} chains of {draws:,} draws, seed {self.seed}"
            )
        return lines

    def _page(self) -> display.Page:
        table = self.summary() if self.method == "em" else format_summary(self.summary())
        note = f"log likelihood {self.log_likelihood:,.2f}"
        return display.Page(self.describe(), table, note, self.checks)

    # Files

    def report(self, path: PathLike, *, title: str | None = None) -> None:
        """Write one self-contained HTML page: what sets each cluster apart, and why so many."""
        from pmlcore.pages.chapters import write_chapters

        write_chapters({"model": self.chapter()}, path, title)

    def chapter(self) -> Chapter:
        """What a report says of the mixture."""
        from pmlcore.pages.mixture import MixtureRecord, chapter

        record = MixtureRecord(
            columns=self.columns,
            redundant=self.redundant,
            dates=[name for name, kind in self.encoder.types.items() if kind == "date"],
            varies=np.any(self.frame.loadings, axis=0),
            rows=self.rows,
            method=self.method,
            covariance=self.covariance,
            weights=self.weights,
            means=self.means,
            covariances=self.covariances,
            scores=self.scores,
            checks=self.checks,
            certainty=self.predict(self.sample(SIMULATED_ROWS, self.seed))["probability"].mean(),
            description=self.describe(),
            summary=self.summary,
            source=self.encoder.source,
        )
        return chapter(record)

    def save(self, path: PathLike) -> None:
        """Write a NetCDF file that holds none of the rows, and that `pml.load` reads."""
        state = {
            "encoder": self.encoder.to_dict(),
            "rows": self.rows,
            "dropped": self.dropped,
            "options": self.options,
            "covariance": self.covariance,
            "log_likelihood": self.log_likelihood,
            "checks": [asdict(check) for check in self.checks],
            "scores": None if self.scores is None else self.scores.to_dict("tight"),
            "histograms": self.histograms and self.histograms.to_plain(),
        }
        arrays = to_arrays(self.frame, self.found)
        storage.write(path, storage.Stored(KIND, state, arrays, self._posterior()))

    @classmethod
    def from_stored(cls, stored: storage.Stored, data: Any = None) -> Self:
        state = stored.state
        return cls(
            Encoder.from_dict(state["encoder"]),
            state["rows"],
            state["dropped"],
            state["options"],
            state["covariance"],
            *from_arrays(stored.arrays),
            state["log_likelihood"],
            tuple(Check(**check) for check in state["checks"]),
            state["scores"] and pd.DataFrame.from_dict(state["scores"], "tight"),
            Histograms.from_plain(state.get("histograms")),
        )

    def _posterior(self) -> xr.Dataset | None:
        import xarray as xr

        if not (draws := self.draws):
            return None
        axes = ["chain", "draw", "component", "column", "other_column"]
        labels = [*map(np.arange, self.found.weights.shape), self.columns, self.columns]
        variables = {name: (axes[: array.ndim], array) for name, array in draws.items()}
        return xr.Dataset(variables, dict(zip(axes, labels, strict=True)))

    @cached_property
    def _estimate(self) -> Gaussians:
        return self.found if self.method == "em" else self.found.each(lambda x: x.mean(axis=(0, 1)))

    @cached_property
    def _predictive(self) -> Gaussians:
        """Evenly spaced draws as one long mixture, draw after draw."""
        if self.method == "em":
            return self.found
        step = max(1, self.found.weights[..., 0].size // PREDICTIVE_DRAWS)
        long = self.found.each(lambda x: x[:, ::step].reshape(-1, *x.shape[3:]))
        return Gaussians(long.weights / long.weights.sum(), long.means, long.covariances)

    def _log_joint(self, data: Any) -> tuple[np.ndarray, Rows]:
        """log p(z, component) for the complete rows."""
        if self.encoder.formula and is_array(data) and np.shape(data)[1:] == self.means.shape[1:]:
            data = pd.DataFrame(data, columns=self.columns)
        named = self.encoder.formula and isinstance(data, pd.Series)
        rows = self.encoder.encode(data.to_frame() if named else data)
        source, Z = self._predictive, self.frame.enter(rows.X)
        draws = len(source.weights) // self.components
        parts = []
        for piece in np.array_split(Z, 1 + len(Z) * len(source.weights) // CELLS):
            logs = source.log_joint(piece).reshape(len(piece), draws, self.components)
            parts.append(logsumexp(logs, axis=1) if draws > 1 else logs[:, 0])
        return np.concatenate(parts), rows


def is_array(data: Any) -> bool:
    """Whether data has no column names."""
    unnamed = isinstance(data, pd.Series) and data.name is None
    return unnamed or (isinstance(data, np.ndarray | list | tuple) and not are_records(data))


def as_columns(X: np.ndarray, names: list[str], encoder: Encoder) -> pd.DataFrame:
    """Simulated columns of a design as a table, in which dates are dates again."""
    table = pd.DataFrame(X, columns=names)
    for name in names:
        if encoder.types.get(name) == "date":
            table[name] = np.rint(table[name] * 86_400e3).to_numpy("int64").view("datetime64[ms]")
    return table
