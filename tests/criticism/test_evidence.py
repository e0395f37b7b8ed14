import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import SIGMAS, Quadrature, binary_log_posterior, reference, simulated

import pmlcore as pml
from pmlcore.priors import (
    Flat,
    HalfNormal,
    Horseshoe,
    Jeffreys,
    Laplace,
    Normal,
    NormalInverseGamma,
    Ridge,
)

X = np.linspace(-1, 1, 20)
SEPARATED = pd.DataFrame({"x": X, "y": X > 0})


def assert_evidence(fit, expected, slack=0.0):
    evidence = fit.log_evidence()
    assert evidence.se < 0.05
    assert abs(evidence.estimate - expected) <= SIGMAS * evidence.se + slack


def separated_evidence():
    density = binary_log_posterior("logit", np.c_[np.ones(20), X], SEPARATED["y"], 10.0)
    return Quadrature(density, np.linspace(-25, 25, 201), np.linspace(-5, 65, 201)).log_evidence


@pytest.mark.parametrize("name", [f"M{k}" for k in range(1, 10)])
def test_chib_nodal(name):
    table, expected = reference("chib_nodal")
    fit = pml.fit(expected["formula"][name], table, family="probit", prior=Normal(0.75, 5), seed=1)
    assert_evidence(fit, expected["recomputed"]["log_marginal_likelihood"][name], slack=5e-5)


@pytest.mark.parametrize("method", ["auto", "exact", "map", "vb"])
@pytest.mark.parametrize("name", ["M1", "M2"])
def test_radiata_pine_is_exact_whatever_the_method(name, method):
    table, expected = reference("radiata_pine")
    prior = NormalInverseGamma([3000, 185], [1 / 0.06, 1 / 6], 3, 180_000)
    fit = pml.fit(expected["formula"][name], table, prior=prior, method=method, seed=1)
    assert fit.log_evidence().se == 0
    assert_evidence(fit, expected["recomputed"]["log_marginal_likelihood"][name], slack=1e-6)


@pytest.mark.parametrize("method", ["auto", "map"])
def test_a_skewed_posterior_agrees_with_quadrature(method):
    fit = pml.fit("y ~ x", SEPARATED, prior=Normal(0, 10), method=method, seed=2)
    assert_evidence(fit, separated_evidence())


def test_a_linear_model_without_a_closed_form_agrees_with_quadrature():
    table = simulated("gaussian", 15)
    fit = pml.fit("y ~ x + z", table, prior=Normal(0, 2), scale_prior=HalfNormal(3), seed=3)
    covariance = 4 * (design := np.c_[np.ones(15), table[["x", "z"]]]) @ design.T

    def density(sigma):
        marginal = stats.multivariate_normal(cov=covariance + sigma**2 * np.eye(15))
        return marginal.logpdf(table["y"]) + stats.halfnorm.logpdf(sigma, scale=3)

    grid = Quadrature(lambda s: np.array([*map(density, s[:, 0])]), np.linspace(0.1, 8, 200))
    assert_evidence(fit, grid.log_evidence)


def test_known_noise_is_exact():
    table = simulated("gaussian", 12).assign(sd=np.linspace(0.5, 2, 12))
    family = pml.families.Gaussian(known_sd="sd")
    fit = pml.fit("y ~ x", table, family=family, prior=Normal(0, 2), seed=1)
    covariance = 4 * (1 + np.outer(table["x"], table["x"])) + np.diag(table["sd"] ** 2)
    assert fit.log_evidence().se == 0
    assert_evidence(fit, stats.multivariate_normal(cov=covariance).logpdf(table["y"]), slack=1e-6)


@pytest.mark.parametrize("prior", [Ridge(), Laplace(), Horseshoe()], ids=str)
def test_a_learned_scale_agrees_with_averaging_over_the_prior(prior):
    fit = pml.fit("y ~ x + z", simulated("gaussian", 8), prior=prior, seed=1)
    model = fit.model("a test")
    likelihood = np.exp(model.log_likelihood(model.sample_prior(np.random.default_rng(0), 400_000)))
    error = stats.sem(likelihood) / likelihood.mean()
    assert_evidence(fit, np.log(likelihood.mean()), slack=SIGMAS * error)


@pytest.mark.filterwarnings("ignore::pmlcore.FitWarning")
@pytest.mark.parametrize("method", ["auto", "gibbs"])
def test_the_error_is_calibrated_over_seeds(method):
    """Gibbs mixes slowly here, so its error must allow for autocorrelation."""
    options = {"prior": Normal(0, 10), "method": method, "draws": 1000}
    found = [pml.fit("y ~ x", SEPARATED, seed=seed, **options).log_evidence() for seed in range(30)]
    estimates, errors = np.transpose([(each.estimate, each.se) for each in found])
    z = (estimates - separated_evidence()) / errors
    assert abs(z.mean()) < SIGMAS / np.sqrt(30)
    assert abs(np.log(z.std())) < SIGMAS / np.sqrt(60)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("logit", {"prior": Flat()}),
        ("logit", {"prior": Jeffreys(), "method": "map"}),
        ("gaussian", {"prior": Jeffreys(), "method": "exact"}),
        ("gaussian", {"scale_prior": Flat()}),
    ],
)
def test_an_improper_prior_has_no_evidence(family, options):
    with pytest.raises(pml.ModelError, match="improper"):
        pml.fit("y ~ x", simulated(family), seed=1, **options).log_evidence()


def test_maximum_likelihood_has_no_evidence():
    with pytest.raises(pml.ModelError, match=r"no prior.*bic"):
        pml.fit("y ~ x", simulated("logit"), method="mle").log_evidence()


@pytest.mark.filterwarnings("ignore::pmlcore.FitWarning")
def test_too_few_draws_give_an_error_and_no_number():
    with pytest.raises(pml.ModelError, match="more `draws`"):
        pml.fit("y ~ x + z + g", simulated("logit"), draws=10, seed=1).log_evidence()


def test_a_loaded_fit_gives_the_same_evidence(tmp_path):
    table = simulated("probit")
    fit = pml.fit("y ~ x", table, family="probit", seed=1)
    fit.save(tmp_path / "fit.nc")
    assert pml.load(tmp_path / "fit.nc", data=table).log_evidence() == fit.log_evidence()
    with pytest.raises(pml.DataError, match="data="):
        pml.load(tmp_path / "fit.nc").log_evidence()
