"""Give a weighted model's draws the spread that the sample's design gives its estimate.

With the curvature H, the priors' precision P and the variance J of the score over samples, that is
H^-1 (J + P) H^-1 (Williams and Savitsky 2021). J is itself estimated, so the tails are Student's.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pmlcore.design.survey import Survey
from pmlcore.inference.calibration.leverage import correction
from pmlcore.inference.calibration.linearization import Linearization
from pmlcore.inference.calibration.sandwich import Whitening, matrix_power
from pmlcore.inference.draws import Draws
from pmlcore.inference.mode import newton_step, rough_mode
from pmlcore.inference.result import ClosedForm, Result, Settings, student_tails
from pmlcore.model import Model

STATES = 200  # that stand for the draws
# What a likelihood's value says about a model holds only for equal, independent rows.
MEANINGLESS = ("aic", "bic", "elbo", "log_evidence", "log_evidence_se")


class Change(NamedTuple):
    """The unknowns' centre moves by `shift`, and a step from it becomes `stretch` @ step.

    Normal noise with the root `noise` is added to that.
    """

    shift: np.ndarray
    stretch: np.ndarray
    noise: np.ndarray


def design_based(model: Model, survey: Survey, result: Result, settings: Settings) -> Result:
    form, draws = result.closed_form, Draws.of(model, result)
    if form and np.isfinite(form.df):
        form = _as_normal(form, model)
    state = draws.mean(model)
    if (centre := _centre(model, result)) is not None:
        state[: len(centre)] = centre
    is_published = result.method == "mle" and not (model.multilevel or model.family.working)
    linear = Linearization(model, survey, state, draws.spread_states(model, STATES), is_published)
    change = _change(linear, result, form, draws)
    rng = np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=(*b"survey",)))
    statistics = {key: x for key, x in result.statistics.items() if key not in MEANINGLESS}
    result = replace(result, statistics=statistics | {"survey": _description(survey)})
    if form:
        form = _changed_form(model, form, change, survey.df)
        result = replace(result, closed_form=form)
        if not model.groups:
            values = form.sample(rng, settings.shape, None)
            return replace(result, values=model.layout.constrain(values))
    return _changed_draws(linear, result, draws, change, rng)


def _description(survey: Survey) -> dict[str, float | None]:
    return {
        "clusters": None if survey.clusters is None else survey.units,
        "strata": len(survey.sizes),
        "df": survey.df,
        "effective_rows": survey.effective_rows,
    }


def _as_normal(form: ClosedForm, model: Model) -> ClosedForm:
    """A linear model's, in which log sigma varies like the coefficients."""
    sigma = (np.arange(len(form.root)) == model.layout.sigma) / np.sqrt(2 * form.df)
    return ClosedForm(form.location, np.column_stack([form.root, sigma]))


def _centre(model: Model, result: Result) -> np.ndarray | None:
    """The unknowns at which the scores vanish, unless their mean is as good or better."""
    if result.estimate is not None:
        point = model.unconstrain(result.estimate, [root[0, 0] for root in result.roots])
        return point[: model.index.parameters.stop]
    if model.is_regression and model.family.separable and not model.prior.hierarchical:
        mode = rough_mode(model)
        return mode.point + newton_step(mode.expansion)[0]
    return None


def _change(linear: Linearization, result: Result, form: ClosedForm | None, draws: Draws) -> Change:
    model, survey, size = linear.model, linear.survey, linear.size
    variance = survey.covariance(linear.totals())
    corrected = correction(linear.channels(), survey, variance, linear.expected)
    white, nothing = Whitening.of(linear.curvature), np.zeros((size, 0))
    if result.method == "bootstrap":  # Its replicates already vary as the design has it.
        stretch = white.steps(white.scores @ corrected.scaling @ white.scores_back)
        noise = white.scores.T @ white.scores @ corrected.borrowed
        return Change(np.zeros(size), stretch / np.sqrt(survey.replicate_variance), noise)
    assumed, actual = white(linear.assumed), white(corrected(variance) + linear.prior)
    if linear.expected and form:
        root = white.scores_back.T @ model.steps(form.root.T).T[:size]
        assumed = root @ root.T
    stretch = white.steps(matrix_power(actual, 0.5) @ matrix_power(assumed, -0.5))
    # Rows of little weight make a posterior too wide, and so its mean too far from its mode.
    skew = draws.points[..., :size].mean(axis=(0, 1)) - linear.state[:size]
    excess = white.steps(np.eye(size) - matrix_power(actual, 1, most=1))
    return Change(-excess @ skew * (result.estimate is None), stretch, nothing)


def _changed_form(model: Model, form: ClosedForm, change: Change, df: int) -> ClosedForm:
    size, steps = len(change.shift), model.steps(form.root.T)
    steps[:, :size] = steps[:, :size] @ change.stretch.T
    for term in model.groups:
        steps[:, term.scales] *= _scale_stretch(term.prior.level_weights)
    location = form.location + model.directions(np.pad(change.shift, (0, model.size - size)))
    return ClosedForm(location, model.directions(steps).T, own_df=form.own_df, design_df=df)


def _changed_draws(
    linear: Linearization, result: Result, draws: Draws, change: Change, rng: np.random.Generator
) -> Result:
    model, size, points = linear.model, linear.size, draws.points.copy()
    centre = points[..., :size].mean(axis=(0, 1))
    before = points[..., :size] - centre
    after = before @ change.stretch.T
    if change.noise.any():
        after += rng.standard_normal(after.shape) @ change.noise.T
    after = change.shift + student_tails(after, linear.survey.df, rng)
    points[..., :size] = centre + after
    if result.closed_form:  # Its groups' scales are drawn as they are reported, and not as points.
        free = model.layout.unconstrain(result.values) + model.directions(points - draws.points)
        values, roots = model.layout.constrain(free), result.roots
    else:
        for term in model.groups:
            middle = np.median(scales := points[..., term.scales], axis=(0, 1))
            stretch = _scale_stretch(term.prior.level_weights)
            points[..., term.scales] = middle + stretch * (scales - middle)
        values, roots = model.constrain(points), model.roots(points)
    if model.groups:
        _change_effects(linear, draws, before[:, :: draws.every], after[:, :: draws.every])
    return replace(result.stretched(values, model.layout.listed), roots=roots)


def _scale_stretch(level_weights: np.ndarray | None) -> float:
    """Uneven groups say as much about their spread as their effective number of equal ones."""
    return 1.0 if level_weights is None else float(np.sqrt(np.mean(level_weights**2)))


def _change_effects(
    linear: Linearization, draws: Draws, before: np.ndarray, after: np.ndarray
) -> None:
    """In place: they follow the unknowns' new steps, and the rest of their spread is stretched."""
    model, effects = linear.model, linear.effects
    follow, (assumed, actual) = effects.root @ effects.follow, _effect_variances(linear)
    for term, drawn in zip(model.groups, draws.effects, strict=True):
        own = term.coefficients - model.index.effects.start
        falls = term.prior.loadings @ follow[own] * term.prior.level_scales[..., None]
        stretch = np.sqrt(actual[own].sum(axis=1) / assumed[own].sum(axis=1))[:, None]
        mean = drawn.mean(axis=(0, 1))
        for chain, old, new in zip(drawn, before, after, strict=True):
            chain *= stretch
            chain += (1 - stretch) * mean + np.tensordot(old, stretch[..., None] * falls, (1, 2))
            chain -= np.tensordot(new, falls, (1, 2))


def _effect_variances(linear: Linearization) -> tuple[np.ndarray, np.ndarray]:
    """Those of each effect's score: as the draws assume, and under the design.

    One level has too few units to go by, so a term's levels share their design effect.
    """
    effects, survey, start = linear.effects, linear.survey, linear.model.index.effects.start
    squares = [Z.power(2).T for Z in effects.designs]
    assumed, working = (
        sum(Z @ (own * weights) for Z, own in zip(squares, linear.information, strict=True))
        for weights in (1, linear.weights)
    )
    places = survey.unit_of_row, np.arange(len(linear.weights))
    by_unit = (sparse.csr_array((own, places)) for own in linear.scores)
    totals = sum(own @ Z for own, Z in zip(by_unit, effects.designs, strict=False))
    seen = totals.power(2).sum(axis=0)
    for term in linear.model.groups:
        own = term.coefficients - start
        working[own] *= max(1, seen[own].sum() / max(working[own].sum(), 1e-300))
    return assumed + 1, working + effects.weights
