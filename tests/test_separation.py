"""Likelihoods with no maximum, against plain refits and a direct maximisation of Firth's."""

import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import expit
from statsmodels.discrete.truncated_model import TruncatedLFPoisson
from statsmodels.miscmodels.ordinal_model import OrderedModel

import cvecon
from tests.data import assert_same, by_fold, text

# For each model: its mean, a row's information, and a row's log-likelihood.
MODELS = {
    "logit": (expit, stats.logistic.pdf, lambda y, z: stats.logistic.logcdf((2 * y - 1) * z)),
    "probit": (
        stats.norm.cdf,
        lambda z: np.exp(2 * stats.norm.logpdf(z) - stats.norm.logcdf(z) - stats.norm.logsf(z)),
        lambda y, z: stats.norm.logcdf((2 * y - 1) * z),
    ),
    "poisson": (np.exp, np.exp, lambda y, z: y * z - np.exp(z)),
}


def firth(name, formula, train, test):
    (mean, information, log_likelihood), (y, X) = MODELS[name], patsy.dmatrices(formula, train)

    def objective(coef):
        penalty = np.linalg.slogdet(X.T * information(X @ coef) @ X)[1] / 2
        return -log_likelihood(y[:, 0], X @ coef).sum() - penalty

    coef = optimize.minimize(objective, np.zeros(X.shape[1]), jac="3-point", tol=1e-9).x
    return mean(patsy.dmatrix(X.design_info, test) @ coef)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("term", ["g", "C(g, Sum)", "rare"])
def test_a_level_of_all_zeros(data, name, term):
    data.loc[:15, ["g", "binary"]] = "A", 0
    data["rare"] = 1 * (data.g == "A")
    fit, formula = getattr(cvecon, f"cv_{name}"), f"binary ~ x + {term}"
    result = fit(formula, data, folds="fold")
    predicted, rest = result.pointwise.predicted, "binary ~ x" + " + g" * (term != "rare")
    penalised = by_fold(data, partial(firth, name, formula))
    limit = by_fold(data[16:], lambda tr, te: getattr(smf, name)(rest, tr).fit(disp=0).predict(te))
    assert predicted[:16].to_numpy() == pytest.approx(penalised[:16], rel=1e-4)
    assert predicted[16:].to_numpy() == pytest.approx(limit)
    assert "Firth's fit: 16." in text(result)
    assert_same(result, fit(formula, data, folds="fold", engine="refit"), 1e-6)

    full = pickle.loads(pickle.dumps(result.full_fit))
    plain = getattr(smf, name)(rest, data[16:]).fit(disp=0)
    assert full.predict(data[:16]).max() < 1e-12 and not full.mle_retvals["converged"]
    assert (full.params["x"], full.bse["x"]) == pytest.approx((plain.params["x"], plain.bse["x"]))
    assert "16 rows perfectly (separation)" in " ".join(str(full.summary()).split())
    with pytest.raises(cvecon.FitError, match="separation"):
        fit(formula, data, unseen="raise")


@pytest.mark.parametrize("name", ["logit", "probit"])
def test_a_fold_that_a_regressor_separates(data, name):
    odd = data.x.idxmax()
    data["binary"] = 1 * ((data.x > 0) != (data.index == odd))
    rows = getattr(cvecon, f"cv_{name}")("binary ~ x", data, folds="fold").pointwise
    own = data.fold == data.fold[odd]
    assert rows.predicted[own].to_numpy() == pytest.approx(
        firth(name, "binary ~ x", data[~own], data[own]), abs=1e-4
    )
    plain = by_fold(
        data,
        lambda tr, te: (
            0 if odd in te.index else getattr(smf, name)("binary ~ x", tr).fit(disp=0).predict(te)
        ),
    )
    assert rows.predicted[~own].to_numpy() == pytest.approx(plain[~own], abs=1e-6)


@given(st.integers(0, 10**6), st.sampled_from(list(MODELS)))
def test_rare_events_get_a_finite_answer(seed, name):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=100), "g": rng.choice(list("abc"), 100)})
    data["y"] = 1 * (rng.random(100) < 0.02)
    result = getattr(cvecon, f"cv_{name}")("y ~ x + g", data)
    assert np.isfinite(result.conf_int()).all() and result.pointwise.predicted.median() < 0.1


def test_trials_count_in_firths_fit(data):
    data["binary"] *= data.g != "c"
    cells = data.groupby(["fold", "g"], as_index=False).binary.agg(["sum", "size"])
    grouped = cvecon.cv_glm(
        "Q('sum') + I(Q('size') - Q('sum')) ~ g", cells, folds="fold", family="binomial"
    )
    assert grouped.cv_error == pytest.approx(
        cvecon.cv_logit("binary ~ g", data, folds="fold").cv_error
    )
    trained = (data.g == "c").sum() - cells.query("g == 'c'")["size"]
    assert grouped.pointwise.predicted[cells.g == "c"].to_numpy() == pytest.approx(
        0.5 / (trained + 1)
    )


def test_a_multinomial_level_that_lacks_a_class(data):
    data.loc[(data.g == "c") & (data.choice == 2), "choice"] = 1

    def chance(train, test):
        with warnings.catch_warnings(action="ignore"):
            fit = smf.mnlogit("choice ~ x + g", train).fit(disp=0, maxiter=25)
        return fit.predict(test).to_numpy()[np.arange(len(test)), test.choice]

    result = cvecon.cv_mle("choice ~ x + g", data, folds="fold", model_class=sm.MNLogit)
    ours, plain, own = result.pointwise.loss, -np.log(by_fold(data, chance)), data.g == "c"
    assert ours[~own].to_numpy() == pytest.approx(plain[~own], rel=1e-4)
    assert ours[own].mean() == pytest.approx(plain[own].mean(), abs=0.02)
    assert f"Firth's fit: {own.sum()}." in text(result)
    assert result.full_fit.predict(data[own])[2].max() < 1e-9


@pytest.mark.parametrize(
    ("model", "outcome", "lowest"),
    [
        (sm.NegativeBinomial, "count", 0),
        (sm.ZeroInflatedPoisson, "count", 0),
        (OrderedModel, "choice", 0),
        (TruncatedLFPoisson, "positive", 1),
    ],
)
def test_other_likelihoods_with_a_level_at_its_lowest(data, model, outcome, lowest):
    data["positive"] = data["count"] + 1
    data.loc[:39, ["g", outcome]] = "z", lowest
    result, rest = (
        cvecon.cv_mle(f"{outcome} ~ x + g", rows, folds="fold", model_class=model)
        for rows in (data, data[40:])
    )
    assert result.pointwise.loss[40:].to_numpy() == pytest.approx(rest.pointwise.loss, rel=1e-4)
    assert 0 < result.pointwise.loss[:40].mean() < 0.05
    assert result.full_fit.llf == pytest.approx(rest.full_fit.llf)


@pytest.mark.parametrize("model", [sm.MNLogit, OrderedModel])
def test_classes_that_a_regressor_separates(data, model):
    data["choice"] = np.digitize(data.x, [-0.5, 0.5])
    result = cvecon.cv_mle("choice ~ x", data, model_class=model, loss="zero_one")
    assert result.cv_error < 0.05 and "Firth's fit: 240." in text(result)


@pytest.mark.parametrize(
    "model", [sm.NegativeBinomial, sm.NegativeBinomialP, sm.ZeroInflatedPoisson]
)
@pytest.mark.parametrize("weights", [None, "weight"])
def test_counts_at_a_boundary_get_the_poisson_limit(data, model, weights):
    data["count"] = np.random.default_rng(0).binomial(4, 0.5, len(data))
    result = cvecon.cv_mle("count ~ x", data, model_class=model, weights=weights, folds="fold")
    poisson = cvecon.cv_poisson("count ~ x", data, loss="log", weights=weights, folds="fold")
    assert_same(result, poisson, 1e-6)
    assert "so the full fit" in text(result)


def test_no_error_seen_is_not_certainty(data):
    data = data[:100].assign(binary=lambda d: 1 * (d.time % 2), x=lambda d: d.binary + d.weight / 9)
    result = cvecon.cv_logit("binary ~ x", data, loss="zero_one")
    wilson = sm.stats.proportion_confint(0, 100, method="wilson")
    assert result.cv_error == 0 and result.conf_int() == pytest.approx(wilson, abs=1e-12)
    grouped = cvecon.cv_logit(
        "binary ~ x", data, groups="id", loss=lambda y, p: 1.0 * (y != (p > 0.5))
    )
    assert grouped.conf_int()[1] == pytest.approx(
        sm.stats.proportion_confint(0, 25, method="wilson")[1]
    )


@pytest.mark.parametrize("fit", [cvecon.cv_logit, cvecon.cv_probit])
def test_a_threshold_of_a_whole_number_always_has_a_fit(fit):
    for seed in range(12):
        score = np.random.default_rng(seed).normal(100, 15, 900).round()
        result = fit("y ~ score", {"score": score, "y": 1 * (score > 100)}, loss="zero_one")
        assert result.cv_error == 0
