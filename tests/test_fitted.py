"""cv_fitted gives what the formula functions give, or refuses."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linearmodels import iv, panel
from statsmodels.miscmodels.ordinal_model import OrderedModel

import cvecon
from tests.data import assert_same, by_fold, make_series, text

GAMMA = sm.families.Gamma(sm.families.links.Log())
PAIRS = {
    "ols": (
        lambda d: smf.ols("y ~ bs(x, df=4) + g", d).fit(cov_type="HC1"),
        lambda d: cvecon.cv_ols("y ~ bs(x, df=4) + g", d),
    ),
    "arrays": (
        lambda d: sm.OLS(d.y.to_numpy(), sm.add_constant(d.x.to_numpy()), missing="drop").fit(),
        lambda d: cvecon.cv_ols("y ~ x", d),
    ),
    "wls": (
        lambda d: smf.wls("y ~ x", d, weights=d.weight).fit(),
        lambda d: cvecon.cv_ols("y ~ x", d, weights="weight"),
    ),
    "quantile": (
        lambda d: smf.quantreg("y ~ x", d).fit(q=0.8),
        lambda d: cvecon.cv_quantreg("y ~ x", d, q=0.8),
    ),
    "glm": (
        lambda d: smf.glm("level ~ x", d, family=GAMMA, var_weights=d.weight, offset=d.w).fit(),
        lambda d: cvecon.cv_glm("level ~ x", d, family=GAMMA, weights="weight", offset="w"),
    ),
    "trials": (
        lambda d: smf.glm("choice + I(2 - choice) ~ x", d, family=sm.families.Binomial()).fit(),
        lambda d: cvecon.cv_glm("choice + I(2 - choice) ~ x", d, family="binomial"),
    ),
    "unequal trials": (
        lambda d: smf.glm("count + I(t + 1) ~ x", d, family=sm.families.Binomial()).fit(),
        lambda d: cvecon.cv_glm("count + I(t + 1) ~ x", d, family="binomial"),
    ),
    "probit": (
        lambda d: smf.probit("binary ~ x", d).fit(disp=0),
        lambda d: cvecon.cv_probit("binary ~ x", d),
    ),
    "poisson": (
        lambda d: smf.poisson("count ~ x", d, exposure=d.exposure).fit(disp=0),
        lambda d: cvecon.cv_poisson("count ~ x", d, exposure="exposure"),
    ),
    "negative binomial": (
        lambda d: smf.negativebinomial("count ~ x", d, exposure=d.exposure).fit(disp=0),
        lambda d: cvecon.cv_mle(
            "count ~ x", d, model_class=sm.NegativeBinomial, exposure="exposure"
        ),
    ),
    "multinomial": (
        lambda d: sm.MNLogit(d.choice, sm.add_constant(d.x), missing="drop").fit(disp=0),
        lambda d: cvecon.cv_mle("choice ~ x", d, model_class=sm.MNLogit),
    ),
    "ordered": (
        lambda d: OrderedModel.from_formula("choice ~ x + g", d).fit(disp=0, method="bfgs"),
        lambda d: cvecon.cv_mle("choice ~ x + g", d, model_class=OrderedModel),
    ),
    "liml": (
        lambda d: iv.IVLIML.from_formula("y ~ 1 + x + [d ~ z1 + z2]", d, weights=d.weight).fit(),
        lambda d: cvecon.cv_iv("y ~ x + [d ~ z1 + z2]", d, estimator="liml", weights="weight"),
    ),
}


@pytest.mark.filterwarnings("ignore::linearmodels.shared.exceptions.MissingValueWarning")
@pytest.mark.parametrize("name", PAIRS)
def test_equals_the_formula_function(data, name):
    data.loc[[3, 50], "y" if name == "ols" else "x"] = np.nan
    fit, direct = PAIRS[name]
    fitted = fit(data)
    result = cvecon.cv_fitted(fitted)
    assert_same(result, direct(data), rel=1e-6)
    assert result.full_fit is fitted
    assert result.compare(direct(data)).difference == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize(
    ("model", "fit"),
    [
        ("pooled", lambda y, X: panel.PooledOLS(y, sm.add_constant(X)).fit()),
        ("fe", lambda y, X: panel.PanelOLS(y, sm.add_constant(X), entity_effects=True).fit()),
        ("twoway", lambda y, X: panel.PanelOLS(y, X, entity_effects=True, time_effects=True).fit()),
        ("re", lambda y, X: panel.RandomEffects(y, sm.add_constant(X)).fit(small_sample=True)),
        ("fd", lambda y, X: panel.FirstDifferenceOLS(y, X).fit()),
        ("between", lambda y, X: panel.BetweenOLS(y, sm.add_constant(X)).fit()),
    ],
)
def test_panels(data, model, fit):
    data = data.drop([1, 6, 7, 30]).set_index(["id", "t"])
    result = cvecon.cv_fitted(fit(data.y, data[["x", "w"]]), target="within")
    assert_same(result, cvecon.cv_panel("y ~ x + w", data, model=model, target="within"))


def test_autoreg():
    data = make_series()
    fit = sm.tsa.AutoReg(data.y, [1, 3], "ct", True, data.x, period=4).fit()
    direct = cvecon.cv_ar("y ~ x", data, k=5, lags=[1, 3], trend="ct", seasonal=True, period=4)
    assert_same(cvecon.cv_fitted(fit), direct)
    assert cvecon.cv_fitted(sm.tsa.AutoReg(data.y, 1, hold_back=5).fit()).nobs == len(data) - 5


def test_rlm_keeps_its_norm(data):
    def fit(rows):
        return smf.rlm("y ~ x", rows, M=sm.robust.norms.TukeyBiweight()).fit(conv="coefs")

    expected = by_fold(data, lambda train, test: fit(train).predict(test))
    assert cvecon.cv_fitted(
        fit(data), folds="fold"
    ).pointwise.predicted.to_numpy() == pytest.approx(expected, abs=1e-5)


def test_zero_inflation_keeps_its_regressors(data):
    def fit(rows):
        model = sm.ZeroInflatedPoisson(
            rows["count"], sm.add_constant(rows.x), sm.add_constant(rows.w)
        )
        return model.fit(disp=0, maxiter=500, gtol=1e-8)

    expected = by_fold(
        data, lambda tr, te: fit(tr).predict(sm.add_constant(te.x), exog_infl=sm.add_constant(te.w))
    )
    result = cvecon.cv_fitted(fit(data), folds=data.fold, loss="squared")
    assert result.pointwise.predicted.to_numpy() == pytest.approx(expected, rel=1e-4)


def test_options_name_the_frames_columns_and_later_edits_do_not_count(data):
    data.loc[2, "x"] = np.nan
    fit, expected = smf.ols("y ~ x", data).fit(), cvecon.cv_ols("y ~ x", data, groups="id")
    assert_same(cvecon.cv_fitted(fit, groups=data.dropna().id.to_numpy()), expected)
    data["x"] = data.w
    edited = cvecon.cv_fitted(fit, groups="id")
    assert_same(edited, expected)
    assert "as they were fitted" in text(edited)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "fit",
    [
        lambda d: smf.ols("y ~ x + w", d).fit_regularized(alpha=0.05),
        lambda d: smf.glm("count ~ x + w", d, family=sm.families.Poisson()).fit_constrained(
            "x = w"
        ),
        lambda d: smf.logit("binary ~ x + w", d).fit_regularized(alpha=3, disp=0),
        lambda d: smf.negativebinomial("count ~ x + w", d).fit(
            maxiter=1, disp=0, start_params=[0, 0, 0, 1]
        ),
        lambda d: iv.IVLIML.from_formula("y ~ 1 + [d ~ z1 + z2]", d, kappa=0.5).fit(),
    ],
)
def test_refuses_what_it_cannot_reproduce(data, fit):
    with pytest.raises(ValueError, match="does not reproduce"):
        cvecon.cv_fitted(fit(data))


def test_refuses_other_objects(data):
    with pytest.raises(TypeError, match="cannot refit this GLSAR"):
        cvecon.cv_fitted(smf.glsar("y ~ x", data).fit())
    with pytest.raises(TypeError, match="fit"):
        cvecon.cv_fitted(smf.ols("y ~ x", data))
    with pytest.raises(ValueError, match="own weights"):
        cvecon.cv_fitted(smf.ols("y ~ x", data).fit(), weights="weight")
    with pytest.raises(TypeError, match="cv_ar"):
        cvecon.cv_fitted(sm.tsa.ExponentialSmoothing(data.y).fit())
    with pytest.raises(ValueError, match="outcomes of other rows"):
        cvecon.cv_fitted(smf.ols("y ~ y.groupby(id).transform('mean')", data).fit())
