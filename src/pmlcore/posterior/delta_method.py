"""The standard errors and degrees of freedom of any functions of a closed form's parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmlcore.inference import ClosedForm
from pmlcore.model import Layout

STEP = 1e-3  # of a standard error, to take a derivative


@dataclass(frozen=True, eq=False)
class DeltaMethod:
    """The delta method: evaluate the functions at the `points`, and give the values to `errors`."""

    form: ClosedForm
    layout: Layout

    @cached_property
    def points(self) -> np.ndarray:
        """A step ahead of the estimate along each of its independent errors, and then behind."""
        form, steps = self.form, self.form.root.T
        if np.isfinite(form.df):
            log_sigma = np.arange(len(form.location)) == self.layout.sigma
            steps = np.vstack([steps, log_sigma / np.sqrt(2 * form.df)])
        return self.layout.constrain(form.location + STEP * np.vstack([steps, -steps]))

    def errors(self, values: np.ndarray) -> np.ndarray:
        """From values (point, function), what each independent error adds to each function."""
        ahead, behind = np.split(values, 2)
        return (ahead - behind) / (2 * STEP)

    def degrees_of_freedom(self, errors: np.ndarray) -> np.ndarray:
        """Satterthwaite's degrees of freedom for each function.

        If only the parameters' own are known, each counts by its part in the function's variance.
        """
        form = self.form
        if np.isinf(form.own_df).all():
            return np.full(errors.shape[1], form.tail_df)
        sds = np.linalg.norm(form.root, axis=1, keepdims=True)
        sds, errors = np.where(sds > 0, sds, 1), np.nan_to_num(errors[: form.root.shape[1]])
        scaled = np.linalg.lstsq((form.root / sds).T, errors)[0]
        with np.errstate(all="ignore"):
            if form.covariance_errors.size:
                gradient = (scaled / sds)[: form.covariance_errors.shape[1]]
                changes = np.sum(form.covariance_errors @ gradient * gradient, axis=1)
                df = 2 * np.sum(errors**2, axis=0) ** 2 / np.sum(changes**2, axis=0)
            else:
                df = np.sum(scaled**2, axis=0) / np.sum(scaled.T**2 / form.own_df, axis=1)
        return np.fmin(np.maximum(df, 1), form.tail_df)
