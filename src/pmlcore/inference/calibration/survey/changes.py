"""Give a weighted model's draws the spread that the sample's design gives its estimate.

With the curvature H, the priors' precision P and the variance J of the score over samples, that is
H^-1 (J + P) H^-1 (Williams and Savitsky 2021). J is itself estimated, so the tails are Student's.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmlcore.design.survey import Survey
from pmlcore.errors import ModelError
from pmlcore.inference.calibration.sandwich import Whitening, matrix_power
from pmlcore.inference.calibration.survey.effects import Effects
from pmlcore.inference.calibration.survey.leverage import correction
from pmlcore.inference.calibration.survey.linearization import Linearization
from pmlcore.inference.calibration.survey.scores import RowScores
from pmlcore.inference.draws import Draws
from pmlcore.inference.mode import newton_step, rough_mode
from pmlcore.inference.result import ClosedForm, Result, Settings, draws_mean, student_tails
from pmlcore.model import Model

STATES = 200  # that stand for the draws
MOST_LEVERAGE = 0.5  # of smooths on the clusters. Beyond it a curve's 95% band covers 70% to 90%.
# What a likelihood's value says about a model holds only for equal, independent rows.
MEANINGLESS = ("aic", "bic", "elbo", "log_evidence", "log_evidence_se")


class Change(NamedTuple):
    """The points' centre moves by `shift`, and a step from it becomes `stretch` @ step.

    The unknowns, which come first, then get normal noise with the root `noise`.
    """

    shift: np.ndarray
    stretch: np.ndarray
    noise: np.ndarray | None = None


def design_based(model: Model, survey: Survey, result: Result, settings: Settings) -> Result:
    statistics = {key: x for key, x in result.statistics.items() if key not in MEANINGLESS}
    result = replace(result, statistics=statistics | {"survey": survey.description()})
    rng = np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=(*b"survey",)))
    if (form := result.closed_form) and not model.groups:
        mean = model.unconstrain(model.layout.constrain(form.location))
        draws = Draws.of(model, result) if model.size > model.index.parameters.stop else None
    else:
        mean = (draws := Draws.of(model, result)).mean(model)
    states = draws.spread_states(model, STATES) if draws else mean[None]
    rows = RowScores(model, _centre(model, result, mean), states)
    is_published = result.method == "mle" and not (model.multilevel or model.family.working)
    linear = Linearization(rows, survey, is_published)
    _require_clusters_left(linear)
    change = _change(linear, result.method == "bootstrap", mean - rows.state)
    if draws and (model.groups or not form):
        result = _changed_draws(linear, result, draws, change, rng)
    if not form:
        return result
    form = _changed_form(model, form, change, survey.df)
    estimate = None if result.estimate is None else model.layout.constrain(form.location)
    result = replace(result, closed_form=form, estimate=estimate)
    if model.groups:
        return result
    return replace(result, values=model.layout.constrain(form.sample(rng, settings.shape, None)))


def _require_clusters_left(linear: Linearization) -> None:
    """A smooth learns its wiggliness as if rows were independent, so it can chase the clusters."""
    if (share := linear.smooths_leverage()) > MOST_LEVERAGE:
        raise ModelError(
            f"The smooths take up {share:.0%} of the differences between the "
            f"{linear.survey.units:,} clusters, which leaves too little to show how clusters vary. "
            "Add a group term for the clusters, such as (1 | school), or give a smaller k."
        )


def _centre(model: Model, result: Result, mean: np.ndarray) -> np.ndarray:
    """The state at which the scores vanish, unless the draws' `mean` is as good or better."""
    state, own = mean.copy(), slice(model.index.parameters.stop)
    if result.estimate is not None:
        state[own] = model.unconstrain(result.estimate, [root[0, 0] for root in result.roots])[own]
    elif model.is_regression and model.family.separable and not model.prior.hierarchical:
        mode = rough_mode(model)
        state[own] = mode.point + newton_step(mode.expansion)[0]
    return state


def _change(linear: Linearization, replicated: bool, skew: np.ndarray) -> Change:
    """`skew` is the draws' mean less the state. If they are `replicated`, they have the design."""
    model, survey, own = linear.rows.model, linear.survey, slice(linear.rows.size)
    variance, white = linear.variance(), Whitening.of(linear.curvature)
    corrected = correction(linear.channels(), survey, variance, linear.as_published)
    corrected = corrected.with_bias(linear.overfitting_scores(corrected.scaled(variance)))
    shift, stretch = np.zeros(model.size), np.eye(model.size)
    inverse = white.scores.T @ white.scores
    if replicated:
        stretch = inverse @ corrected.scaling @ linear.curvature / survey.replicate_variance**0.5
        return Change(-skew, stretch, inverse @ corrected.borrowed)
    actual = white(corrected(variance) + linear.prior)
    matrix = matrix_power(actual, 0.5)
    if linear.curvature is not linear.assumed:  # Fisher's is the bread, and a loss's the meat.
        matrix = matrix @ matrix_power(white(linear.assumed), 0.5 if linear.as_published else -0.5)
    stretch[own, own] = white.steps(matrix)
    # Rows of little weight make a posterior too wide, and so its mean too far from its mode.
    shift[own] = white.steps(matrix_power(actual, 1, most=1)) @ skew[own] - skew[own]
    if effects := linear.effects:
        missing, by_effect = effects.missing_scores()
        shift[own] += inverse @ missing
        for term in model.groups:
            shift[term.log_sds] = effects.log_sd_shifts(term, by_effect)
            stretch[term.scales, term.scales] = effects.scale_stretch(term)
    return Change(shift, stretch)


def _changed_form(model: Model, form: ClosedForm, change: Change, df: int) -> ClosedForm:
    root = form.root
    if np.isfinite(form.df):  # In a linear model's, log sigma now varies as the others do.
        sigma = (np.arange(len(root)) == model.layout.sigma) / np.sqrt(2 * form.df)
        root = np.column_stack([root, sigma])
    root = model.directions(model.steps(root.T) @ change.stretch.T).T
    location = form.location + model.directions(change.shift)
    return ClosedForm(location, root, own_df=form.own_df, design_df=df)


def _changed_draws(
    linear: Linearization, result: Result, draws: Draws, change: Change, rng: np.random.Generator
) -> Result:
    model, size, points = linear.rows.model, linear.rows.size, draws.points
    if result.closed_form:  # Its points have the scales at their mode, and its values do not.
        free = model.layout.unconstrain(result.values)
        before = model.steps(free - result.closed_form.location)
    else:
        centre = draws_mean(points)
        for term in model.groups:  # A log sd has a long tail.
            centre[term.scales] = np.median(points[..., term.scales], axis=(0, 1))
        before = points - centre
    after = before @ change.stretch.T
    if change.noise is not None:
        after += rng.standard_normal(after.shape) @ change.noise.T
    after[..., :size] = student_tails(after[..., :size], linear.survey.df, rng)
    if model.family.cutpoints:  # Wider logs of their gaps would push them apart, gap after gap.
        gaps = slice(model.coefficients, size)
        old, new = (draws_mean(np.exp(x[..., gaps])) for x in (before, after))
        after[..., gaps] -= np.log(new / old).clip(0)
    after += change.shift
    if result.closed_form:
        values = model.layout.constrain(result.closed_form.location + model.directions(after))
        roots = model.roots(points + change.shift)
    else:
        values, roots = model.constrain(centre + after), model.roots(centre + after)
    if linear.effects:
        _change_effects(
            linear.effects, draws, *(x[:, :: draws.every, :size] for x in (before, after))
        )
    return replace(result.stretched(values, model.layout.listed), roots=roots)


def _change_effects(effects: Effects, draws: Draws, before: np.ndarray, after: np.ndarray) -> None:
    """In place: they follow the unknowns' new steps, and the rest of their spread is stretched."""
    follow, terms = effects.root @ effects.follow, effects.rows.model.groups
    for term, drawn, stretch in zip(terms, draws.effects, effects.stretches(), strict=True):
        prior, stretch = term.prior, stretch[:, None]
        falls = prior.loadings @ follow[effects.of_term(term)] * prior.level_scales[..., None]
        both = np.concatenate([stretch[..., None] * falls, -falls], axis=-1)
        kept = (1 - stretch) * drawn.mean(axis=(0, 1))
        for chain, steps in zip(drawn, np.concatenate([before, after], axis=-1), strict=True):
            by_draw = chain.transpose(1, 2, 0)
            by_draw *= stretch[..., None]
            by_draw += kept[..., None] + both @ steps.T
