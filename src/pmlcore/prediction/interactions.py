"""A variable's effect at each of some values of another, with which it interacts."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from pmlcore.errors import ExtrapolationWarning
from pmlcore.formula.expressions import columns_of
from pmlcore.posterior import Posterior
from pmlcore.posterior.record import own_stream
from pmlcore.prediction.averages import REPORT, Averages, outcomes
from pmlcore.prediction.changes import DRAWN_ROWS, Change, changes, drawn_rows
from pmlcore.prediction.comparisons import predictions
from pmlcore.prediction.contrasts import Contrast, number_in_words, round_quantiles
from pmlcore.prediction.curves import Curves, curves
from pmlcore.prediction.days import as_dates
from pmlcore.prediction.level_order import reading_order
from pmlcore.prediction.population import default_groups
from pmlcore.prediction.quantities import Of, Quantity
from pmlcore.prediction.spans import spans
from pmlcore.prediction.subgroups import Subgroups
from pmlcore.prediction.variables import Variable, variables_of

MOST_SETTINGS = 6  # levels of the other variable
SHARES = 0.1, 0.5, 0.9  # the quantiles at which a number is set
PROBED_ROWS, PROBED_DRAWS, PROBED_SHARES = 500, 1000, (0.05, 0.275, 0.5, 0.725, 0.95)


def moderators(fit: Posterior, variable: Variable, of: Of = "mean") -> list[Variable]:
    """The other variables that share a term with this variable."""
    layout, used = fit.encoder.layout, Quantity(fit.family, of).predictors
    terms = (
        columns_of(*x.term) for x in (layout.terms if layout else ()) if x.owner.position in used
    )
    names = {name for columns in terms if variable.name in columns for name in columns}
    names -= {variable.name}
    return [v for v in variables_of(fit, of, with_strata=True) if v.name in names] if names else []


@dataclass(frozen=True, eq=False)
class Interaction:
    """What x does if every row has each of some common values of `by`, which label the results."""

    fit: Posterior
    x: Variable
    by: Variable

    def curves(self, of: Of = "mean") -> dict[str, Curves]:
        each = self._variables(of, self._drawn_settings)
        return {label: curves(self.fit, [x], of, over)[x] for label, x, over in each}

    def changes(self, of: Of = "mean", contrast: Contrast | None = None) -> dict[str, list[Change]]:
        """A number needs a `contrast`."""
        return {
            label: self._as_x(changes(self.fit, [x], of, {x: contrast} if contrast else {}, over))
            for label, x, over in self._variables(of, self._settings)
        }

    def spans(self, found: Mapping[str, Curves], of: Of = "mean") -> dict[str, list[Change]]:
        """The spans of the interaction's `curves`, by label."""
        return {
            label: self._as_x(spans(self.fit, {x: found[label]}, of, over))
            for label, x, over in self._variables(of, self._settings)
        }

    def p_value(self, of: Of = "link") -> float:
        """The chance of as clear an interaction in noise, judged by its clearest contrast.

        A contrast sets a change in x at one value of `by` against the same change at another. They
        are corrected for their number by the largest that the posterior's own noise gives. It is
        NaN if the rows determine none of them.
        """
        fit, grid = self.fit, self.x.levels
        if grid is None:
            grid = np.unique(np.quantile(self.x.seen, PROBED_SHARES, method="nearest"))
        rows = Subgroups.training(fit).sample(PROBED_ROWS, own_stream(fit, "rows"))
        groups, effort, found = default_groups(fit), REPORT._replace(draws=PROBED_DRAWS), []
        for _, x, over in self._variables(of, self._set_in(rows)):
            # A change may be determined where the predictions themselves are not.
            rises = replace(predictions(x, grid), compare=lambda means: means - means[:1])
            averages = Averages.over_draws(fit, [rises], over, groups, effort, of)
            found.append(next(averages.values())[1:].reshape(-1, len(outcomes(fit, of)), len(grid)))
        before, after = np.triu_indices(len(grid), 1)
        steps = [means[..., after] - means[..., before] for means in found]
        gaps = np.hstack([(b - a).reshape(len(a), -1) for a, b in combinations(steps, 2)] or [[[]]])
        spread = np.nanmax(np.std(found, axis=1), initial=0)
        gaps = gaps[:, gaps.std(axis=0) > 1e-9 * spread]
        if not gaps.size:
            return np.nan if np.isnan(found).any() else 1.0
        scores = gaps / gaps.std(axis=0)
        noise = np.abs(scores - scores.mean(axis=0)).max(axis=1)
        return float(np.mean(noise >= np.abs(scores.mean(axis=0)).max()))

    @cached_property
    def _settings(self) -> dict[str, Subgroups]:
        return self._set_in(Subgroups.training(self.fit))

    @cached_property
    def _drawn_settings(self) -> dict[str, Subgroups]:
        is_whole = self.fit.rows <= DRAWN_ROWS
        return self._settings if is_whole else self._set_in(drawn_rows(self.fit))

    def _set_in(self, rows: Subgroups) -> dict[str, Subgroups]:
        """The rows with `by` set to each value."""
        by = self.by.commonest(MOST_SETTINGS)
        if by.levels is None:
            marks = np.unique(round_quantiles(by, SHARES))
            values = {number_in_words(by, x): x for x in (marks if len(marks) > 1 else by.bounds)}
        else:
            values = {by.label(k): by.levels[k] for k in reading_order(by)}
        found = {}
        for label, value in values.items():
            is_days = by.kind == "date" and isinstance(value, float)
            setting = {by.name: as_dates(value) if is_days else value}
            # What the rows do not determine comes out as NaN.
            with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
                found[label] = rows.with_values(self.fit, "own", setting)
        return found

    def _variables(
        self, of: Of, settings: Mapping[str, Subgroups]
    ) -> Iterator[tuple[str, Variable, Subgroups]]:
        """x as a variable of each setting's rows."""
        for label, over in settings.items():
            own = next(v for v in variables_of(self.fit, of, over) if v.name == self.x.name)
            yield label, replace(own, levels=self.x.levels), over

    def _as_x(self, found: Sequence[Change]) -> list[Change]:
        return [replace(change, variable=self.x) for change in found]
