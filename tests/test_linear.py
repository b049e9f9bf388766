"""Linear estimators against statsmodels, scikit-learn and linearmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from linearmodels import iv
from scipy.optimize import linprog
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import cvecon
from tests.data import assert_same, by_fold, make_data, text

FORMULAS = [
    "y ~ x + C(g)",
    "y ~ 0 + g:x + w",
    "y ~ C(g, Sum) * (x + I(w > 0))",
    "y ~ C(g, Treatment('b')):C(t) + np.exp(w)",
    "y ~ center(x):w + I(standardize(w) ** 2)",
    "y ~ bs(x, df=5, lower_bound=-9, upper_bound=9):g",
    "y ~ cr(x, df=4, lower_bound=-9, upper_bound=9) + Q('w') - 1",
    "y ~ 1",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_ols_means_what_statsmodels_means(formula, data):
    result, plain = cvecon.cv_ols(formula, data, folds="fold"), smf.ols(formula, data).fit()
    expected = by_fold(data, lambda train, test: smf.ols(formula, train).fit().predict(test))
    assert result.pointwise.predicted.to_numpy() == pytest.approx(expected)
    pd.testing.assert_series_equal(result.full_fit.params, plain.params)
    pd.testing.assert_series_equal(result.full_fit.HC3_se, plain.HC3_se)
    pd.testing.assert_series_equal(result.full_fit.predict(data[5:9]), plain.predict(data[5:9]))
    assert str(result.full_fit.summary().tables[1]) == str(plain.summary().tables[1])


def test_sparse_dummies_equal_dense_ones():
    data = make_data(6000).assign(many=lambda d: d.index % 40)
    formula = "y ~ C(many) * x + g + I(w + 2000) + C(many // 2)"
    result = cvecon.cv_ols(formula, data, folds="fold", weights="weight", loss="absolute")
    columns = pd.DataFrame(smf.ols(formula, data).exog).add_prefix("c").join(data)
    dense = "y ~ 0 + " + " + ".join(columns.filter(regex=r"c\d"))
    assert_same(
        result, cvecon.cv_ols(dense, columns, folds="fold", weights="weight", loss="absolute")
    )


def test_leave_one_out_is_press(data):
    fit = smf.ols("y ~ x + g", data).fit()
    result, influence = cvecon.cv_ols("y ~ x + g", data, k="loo"), fit.get_influence()
    assert result.cv_error == pytest.approx(np.mean(influence.resid_press**2))
    burman = np.mean(influence.hat_matrix_diag * influence.resid_press**2) / len(data)
    assert result.adjusted == pytest.approx(result.cv_error - burman, rel=1e-10)


@pytest.mark.parametrize("weighted_loss", [True, False])
def test_weights(data, weighted_loss):
    predicted = by_fold(
        data, lambda tr, te: smf.wls("y ~ x", tr, weights=tr.weight).fit().predict(te)
    )
    result = cvecon.cv_ols(
        "y ~ x", data, folds="fold", weights="weight", weighted_loss=weighted_loss
    )
    weights = data.weight if weighted_loss else None
    assert result.cv_error == pytest.approx(np.average((data.y - predicted) ** 2, weights=weights))
    assert result.full_fit.bse.to_numpy() == pytest.approx(
        smf.wls("y ~ x", data, weights=data.weight).fit().bse
    )


@pytest.mark.parametrize("log", ["np.log", "np.log10"])
def test_smearing_uses_each_folds_own_factor(data, log):
    def predict(train, test):
        fit = smf.ols("np.log(level) ~ x", train).fit()
        return np.exp(fit.predict(test)) * np.exp(fit.resid).mean()

    result = cvecon.cv_ols(f"{log}(level) ~ x", data, folds="fold", retransform="duan")
    assert result.cv_error == pytest.approx(np.mean((data.level - by_fold(data, predict)) ** 2))
    assert result.full_fit.params.to_numpy() == pytest.approx(
        smf.ols(f"{log}(level) ~ x", data).fit().params
    )
    with pytest.raises(ValueError, match=r"np\.log\(y\)"):
        cvecon.cv_ols("level ~ x", data, retransform="duan")


@given(
    seed=st.integers(0, 10**6),
    q=st.sampled_from([0.05, 0.25, 0.5, 0.9]),
    n=st.sampled_from([40, 400, 1500]),
    scale=st.sampled_from([1e-6, 1, 1e7]),
    discrete=st.booleans(),
)
def test_quantile_fit_is_the_exact_optimum(seed, q, n, scale, discrete):
    data = make_data(n, seed)
    data = data.round({"y": 0, "x": 0}) if discrete else data
    fit = cvecon.cv_quantreg("y ~ x + g", data.assign(y=data.y * scale), q=q).full_fit
    X = fit.model.exog
    best = -linprog(-data.y, A_eq=X.T, b_eq=np.zeros(X.shape[1]), bounds=(q - 1, q)).fun
    assert cvecon.check_loss(q)(data.y, fit.fittedvalues / scale).sum() == pytest.approx(
        best, rel=1e-9
    )


@given(seed=st.integers(0, 10**6), n=st.sampled_from([48, 1200]))
def test_quantile_ties_ignore_row_order_and_coding(seed, n):
    data = make_data(n, seed).assign(g=lambda d: d.index // 4 % 3)
    first = cvecon.cv_quantreg("y ~ C(g) + C(t)", data, folds="id_fold")
    shuffled = data.sample(frac=1, random_state=seed)
    second = cvecon.cv_quantreg(
        "y ~ C(t, Sum) + C(g, Helmert)", shuffled, folds="id_fold", engine="refit"
    )
    assert_same(first, second, rel=1e-7)


def test_quantile_tie_goes_to_the_least_squares_side():
    data = pd.DataFrame({"y": [0, 1, 3, 20.0]})
    assert cvecon.cv_quantreg("y ~ 1", data, k=2).full_fit.params.item() == pytest.approx(3)


def test_quantile_result_is_statsmodels(data):
    fit = cvecon.cv_quantreg("y ~ x", data, q=0.3).full_fit
    plain = smf.quantreg("y ~ x", data).fit(q=0.3)
    assert fit.params.to_numpy() == pytest.approx(plain.params, abs=1e-3)
    resampled = (data.sample(frac=1, replace=True, random_state=seed) for seed in range(100))
    draws = [
        sm.QuantReg(d.y, sm.add_constant(d.x)).fit(q=0.3, p_tol=1e-3).params for d in resampled
    ]
    assert fit.bse.to_numpy() == pytest.approx(np.std(draws, axis=0), rel=0.3)
    assert "QuantReg Regression Results" in str(fit.summary())


@pytest.mark.parametrize("standardize", [True, False])
def test_ridge_matches_scikit_learn(data, standardize):
    def predict(train, test):
        model = make_pipeline(StandardScaler(with_std=standardize), Ridge(0.3 * len(train)))
        return model.fit(train[["x", "d"]], train.y).predict(test[["x", "d"]])

    result = cvecon.cv_ridge("y ~ x + d", data, folds="fold", penalty=0.3, standardize=standardize)
    assert result.pointwise.predicted.to_numpy() == pytest.approx(by_fold(data, predict))


def test_ridge_is_tuned_inside_each_fold_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((60, 70))).add_prefix("x")
    names, penalties = list(data), np.geomspace(0.01, 100, 15)
    data = data.assign(
        y=data.iloc[:, :30].sum(axis=1) + rng.standard_normal(60), fold=np.arange(60) % 3
    )

    def predict(train, test):
        model = make_pipeline(StandardScaler(), RidgeCV(penalties * len(train)))
        return model.fit(train[names], train.y).predict(test[names])

    result = cvecon.cv_ridge("y ~ " + " + ".join(names), data, folds="fold", penalty=penalties)
    assert result.pointwise.predicted.to_numpy() == pytest.approx(by_fold(data, predict))


@pytest.mark.parametrize("n", [120, 1200])
def test_svr_matches_libsvm(n):
    data = make_data(n)

    def predict(train, test):
        model = SVR(kernel="linear", epsilon=0.2, C=1 / (4 * 0.05 * len(train)), tol=1e-9)
        return model.fit(train[["x", "d"]], train.y).predict(test[["x", "d"]])

    result = cvecon.cv_svr("y ~ x + d", data, folds="fold", penalty=0.05, epsilon=0.1)
    # The slopes are unique, and libsvm has its own rule for an intercept that is not.
    gap = (result.pointwise.predicted - by_fold(data, predict)).groupby(data.fold)
    assert gap.std().max() < 1e-5 and gap.mean().abs().max() < 0.05


def test_svr_without_penalty_or_tube_is_quantile_regression(data):
    svr = cvecon.cv_svr("y ~ x + w", data, penalty=0, epsilon=0, q=0.3)
    assert_same(svr, cvecon.cv_quantreg("y ~ x + w", data, q=0.3))


@pytest.mark.parametrize(
    ("name", "model"), [("2sls", iv.IV2SLS), ("liml", iv.IVLIML), ("gmm", iv.IVGMM)]
)
def test_iv_matches_linearmodels(data, name, model):
    formula = "y ~ 1 + x + C(g) + [d + w ~ z1 + z2 + I(w + z1 ** 2)]"

    def fit(rows):
        return model.from_formula(formula, rows, weights=rows.weight).fit()

    result = cvecon.cv_iv(formula, data, folds="fold", estimator=name, weights="weight")
    expected = by_fold(data, lambda train, test: fit(train).predict(data=test).iloc[:, 0])
    assert result.pointwise.predicted.to_numpy() == pytest.approx(expected)
    assert type(result.full_fit.model) is model
    assert result.full_fit.params.to_dict() == pytest.approx(fit(data).params.to_dict())


def test_iv_states_its_limits(data):
    strong = text(cvecon.cv_iv("y ~ x + [d ~ z1]", data))
    first_stage = smf.ols("d ~ x + z1", data).fit().tvalues["z1"] ** 2
    assert "causal" in strong and f"{first_stage:.1f}" in strong and "Weak" not in strong
    assert "Weak instruments" in text(cvecon.cv_iv("y ~ x + [d ~ weight]", data))
    with pytest.raises(ValueError, match="need as many instruments"):
        cvecon.cv_iv("y ~ x + [d + w ~ z1]", data)
    with pytest.raises(ValueError, match="needs instruments"):
        cvecon.cv_iv("y ~ x", data)
    with pytest.raises(ValueError, match="Use cv_iv"):
        cvecon.cv_ols("y ~ [d ~ z1]", data)


def test_engel_matches_published_quantile_coefficients():
    """Koenker's quantreg vignette gives 81.48225 and 0.56018 for the median."""
    engel = sm.datasets.engel.load_pandas().data
    params = cvecon.cv_quantreg("foodexp ~ income", engel).full_fit.params
    assert params.to_numpy() == pytest.approx([81.48225, 0.56018], abs=1e-5)


def test_a_row_with_its_own_dummy_does_not_move_gmm(data):
    data.loc[0, "g"] = "once"
    with_row, without = (
        cvecon.cv_iv("y ~ g + [d ~ z1 + z2]", rows, folds="fold", estimator="gmm").pointwise
        for rows in (data, data[1:])
    )
    assert with_row.predicted[1:].to_numpy() == pytest.approx(without.predicted, abs=1e-5)


def test_only_the_bracket_is_endogenous(data):
    formula = "y ~ 1 + w + d:w + [d ~ z1 + z2]"
    expected = iv.IV2SLS.from_formula(formula, data).fit().params
    assert cvecon.cv_iv(formula, data).full_fit.params.to_dict() == pytest.approx(
        expected.to_dict()
    )
    data.loc[0, "g"] = "once"  # without g, the slope on d must still be instrumented
    reduced = cvecon.cv_iv("y ~ g + [d:g ~ z1:g]", data, folds="fold").pointwise.predicted[0]
    assert reduced == pytest.approx(
        cvecon.cv_iv("y ~ g + [d + d:g ~ z1 + z1:g]", data, folds="fold").pointwise.predicted[0]
    )
