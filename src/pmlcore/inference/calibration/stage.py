"""The stage after every method, which corrects the spread of quantile and survey draws."""

from pmlcore.errors import ModelError
from pmlcore.inference.calibration.regression import quantile_calibrated
from pmlcore.inference.calibration.survey.changes import design_based
from pmlcore.inference.calibration.survey.leverage import LEAST_DF
from pmlcore.inference.result import Result, Settings
from pmlcore.model import Model

MOST_UNKNOWNS, MOST_CELLS = 2500, 4e8  # with a wide factor, whose columns the stage writes out


def calibrated(model: Model, result: Result, settings: Settings) -> Result:
    """Correct a quantile regression's or a survey's draws. Any other result stays as it is."""
    if model.family.working and not model.multilevel and result.method != "bootstrap":
        result = quantile_calibrated(model, result, settings)
    return design_based(model, model.survey, result, settings) if model.survey else result


def require_calibrable(model: Model) -> None:
    """Refuse a design that cannot give intervals."""
    if not (survey := model.survey):
        return
    units = "rows" if survey.clusters is None else "clusters"
    if survey.df < LEAST_DF:
        strata = f" in {len(survey.sizes):,} strata" * (len(survey.sizes) > 1)
        raise ModelError(
            f"{survey.units:,} {units}{strata} are too few to show how {units} vary: intervals "
            f"need {LEAST_DF} more of them than strata. If clusters are numbered within strata, "
            "give `strata`. Otherwise make so few a factor in the formula, and leave `cluster` out."
        )
    if (effective := survey.effective_units) < LEAST_DF:
        raise ModelError(
            f"So few {units} hold nearly all the weight that they are worth {effective:.2g} equal "
            f"ones, too few to show how {units} vary. Check or cap the largest weights."
        )
    if model.flat and model.rows.observations <= model.coefficients:
        raise ModelError("The terms can fit every row, so nothing shows how rows vary. Use fewer.")
    size, rows = model.index.parameters.stop, len(survey.unit_of_row)
    is_wide = model.index.levels.stop > model.index.levels.start
    if size > MOST_UNKNOWNS or (is_wide and size * rows > MOST_CELLS):
        raise ModelError(
            f"Design-based intervals for {size:,} coefficients on {rows:,} rows would take too "
            "much memory. Use fewer terms, or make a wide factor a group term: (1 | g)."
        )
