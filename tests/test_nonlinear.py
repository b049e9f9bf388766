"""Likelihood, moment, kernel and user-defined estimators against their libraries."""

from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import curve_fit, least_squares, linprog
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.miscmodels.ordinal_model import OrderedModel

import cvecon
from benchmarks import designs
from tests.cases import cubic, exponential, iv_moments, linear
from tests.data import assert_same, by_fold, make_data, text

families, links = sm.families, sm.families.links
GLMS = [
    ("binary", families.Binomial(links.CLogLog())),
    ("binary", families.Binomial(links.Cauchy())),
    ("count", families.Poisson()),
    ("count", families.NegativeBinomial(alpha=0.7)),
    ("count", families.Tweedie(var_power=1.5)),
    ("level", families.Gaussian(links.Log())),
    ("level", families.Gamma(links.Log())),
    ("level", families.InverseGaussian(links.Log())),
    ("exposure", families.Gamma()),
    ("exposure", families.InverseGaussian()),
]


@pytest.mark.filterwarnings("ignore:The .* link function does not respect")
@pytest.mark.parametrize(("outcome", "family"), GLMS)
def test_glm_matches_statsmodels(data, outcome, family):
    formula = f"{outcome} ~ x + g"

    def fit(rows):
        return smf.glm(formula, rows, family=family).fit(tol=1e-13, maxiter=500)

    result = cvecon.cv_glm(formula, data, folds="fold", family=family, loss="deviance")
    expected = by_fold(data, lambda train, test: fit(train).predict(test))
    assert result.cv_error == pytest.approx(family.deviance(data[outcome], expected) / len(data))
    assert result.full_fit.params.to_numpy() == pytest.approx(fit(data).params, abs=1e-5)
    assert result.full_fit.bse.to_numpy() == pytest.approx(fit(data).bse, rel=1e-4)
    assert "Generalized Linear Model" in str(result.full_fit.summary())


@pytest.mark.parametrize(
    ("name", "outcome"), [("logit", "binary"), ("probit", "binary"), ("poisson", "count")]
)
def test_discrete_results_are_statsmodels_own(data, name, outcome):
    fit = getattr(cvecon, f"cv_{name}")(f"{outcome} ~ x + g", data).full_fit
    plain = getattr(smf, name)(f"{outcome} ~ x + g", data).fit(disp=0)
    assert type(fit) is type(plain)
    assert str(fit.summary().tables[1]) == str(plain.summary().tables[1])
    assert fit.llr_pvalue == pytest.approx(plain.llr_pvalue, rel=1e-4)
    assert fit.predict(data[:3]).to_numpy() == pytest.approx(plain.predict(data[:3]))


def test_held_out_rows_use_their_own_offset_and_exposure(data):
    def predict(train, test):
        fit = smf.poisson("count ~ x", train, offset=train.w / 5, exposure=train.exposure).fit(
            disp=0
        )
        return fit.predict(test, offset=test.w / 5, exposure=test.exposure)

    result = cvecon.cv_poisson(
        "count ~ x", data, folds="fold", offset=data.w / 5, exposure="exposure", loss="log"
    )
    assert result.cv_error == pytest.approx(
        -families.Poisson().loglike(data["count"], by_fold(data, predict)) / len(data)
    )


def test_successes_and_failures_equal_their_trials(data):
    cells = data.groupby(["fold", "g", "t"], as_index=False).binary.agg(["sum", "size"])
    cells = cells.assign(yes=cells["sum"], no=cells["size"] - cells["sum"])
    grouped = cvecon.cv_glm("yes + no ~ g + t", cells, folds="fold", family="binomial")
    assert grouped.cv_error == pytest.approx(
        cvecon.cv_logit("binary ~ g + t", data, folds="fold").cv_error
    )


@pytest.mark.parametrize(
    "model",
    [
        sm.NegativeBinomial,
        sm.NegativeBinomialP,
        sm.ZeroInflatedPoisson,
        sm.MNLogit,
        partial(OrderedModel, distr="logit"),
    ],
)
def test_mle_matches_statsmodels(data, model):
    outcome = "choice" if model is sm.MNLogit or isinstance(model, partial) else "count"
    data = data.assign(one=1.0, x=data.x + 3)
    columns = ["x", "w"] if isinstance(model, partial) else ["one", "x", "w"]

    def fit(rows):
        return model(rows[outcome], rows[columns]).fit(
            disp=0, method="bfgs", gtol=1e-8, maxiter=500
        )

    whole = fit(data)

    def loss(train, test):
        return (
            -whole.model.loglikeobs(np.ravel(fit(train).params, "F"))
            .reshape(len(data), -1)
            .sum(axis=1)[test.index]
        )

    result = cvecon.cv_mle(f"{outcome} ~ x + w", data, folds="fold", model_class=model)
    assert result.cv_error == pytest.approx(by_fold(data, loss).mean(), rel=1e-6)
    assert np.asarray(result.full_fit.params) == pytest.approx(np.asarray(whole.params), abs=1e-4)
    if model is not sm.ZeroInflatedPoisson:  # whose own Hessian lacks a block
        assert np.asarray(result.full_fit.bse) == pytest.approx(np.asarray(whole.bse), rel=1e-3)
    assert "x" in str(result.full_fit.summary())


def test_own_likelihood_with_both_kinds_of_information():
    data = designs.mixture(np.random.default_rng(0), 3000)
    settings = {"model_class": designs.Mixture, "start": [0.5, 1, 2, 1, 1]}
    fit = partial(cvecon.cv_mle, "y ~ 0 + x", data, **settings)
    hessian, opg = (
        fit(predict=designs.mixture_mean, loss="squared", information=kind)
        for kind in ("hessian", "opg")
    )
    assert hessian.full_fit.params == pytest.approx([0.5, 1, 2, 1, 1], abs=0.1)
    assert hessian.bse != opg.bse and hessian.bse == pytest.approx(opg.bse, rel=0.02)
    assert np.isfinite(fit().conf_int()).all()
    with pytest.raises(ValueError, match="predict="):
        fit(loss="squared")


def test_text_classes_keep_their_labels(data):
    named = data.assign(choice=data.choice.map({0: "bus", 1: "car", 2: "rail"}))
    result = cvecon.cv_mle("choice ~ x", named, model_class=sm.MNLogit, loss="zero_one")
    rows = result.pointwise
    assert result.cv_error == pytest.approx((rows.observed != rows.predicted).mean())
    assert set(rows.predicted) == {"bus", "car", "rail"}
    with pytest.raises(ValueError, match="no offset"):
        cvecon.cv_mle("choice ~ x", named, model_class=sm.MNLogit, offset="w")
    with pytest.raises(ValueError, match="no order"):
        cvecon.cv_mle("choice ~ x", named, model_class=OrderedModel)


def test_nls_matches_curve_fit(data):
    def predict(train, test):
        params = curve_fit(
            lambda x, a, b: np.exp(a + b * x), train.x, train.level, [0, 0], ftol=1e-14, xtol=1e-14
        )[0]
        return np.exp(params[0] + params[1] * test.x)

    result = cvecon.cv_nls("level ~ x", data, folds="fold", mean=exponential, start=[0, 0])
    assert result.pointwise.predicted.to_numpy() == pytest.approx(by_fold(data, predict), rel=1e-6)


def test_linear_nls_and_gmm_equal_ols_and_2sls(data):
    nls = cvecon.cv_nls("y ~ x", data, mean=linear, start=[0, 0], loss=cubic)
    assert_same(nls, cvecon.cv_ols("y ~ x", data, loss=cubic), rel=1e-6)
    assert nls.full_fit.bse == pytest.approx(smf.ols("y ~ x", data).fit().HC0_se, rel=1e-5)
    gmm = cvecon.cv_gmm(
        "y ~ [d ~ z1]",
        data,
        moments=iv_moments,
        predict=linear,
        start=[0, 0],
        weight_matrix=[[2, 1], [1, 3]],
    )
    assert_same(gmm, cvecon.cv_iv("y ~ [d ~ z1]", data), rel=1e-6)
    assert "p1" in str(gmm.full_fit.summary())


@pytest.mark.parametrize("degree", [0, 1])
def test_kernel_matches_kernelreg(data, degree):
    def predict(train, test):
        model = sm.nonparametric.KernelReg(
            train.y, train[["x", "w"]], "cc", ("lc", "ll")[degree], [0.6, 0.9], rng=0
        )
        return model.fit(test[["x", "w"]])[0]

    result = cvecon.cv_kernel("y ~ x + w", data, folds="fold", degree=degree, bandwidth=[0.6, 0.9])
    assert result.pointwise.predicted.to_numpy() == pytest.approx(by_fold(data, predict))


@pytest.mark.parametrize("outcome", ["y", "count"])
def test_local_quantile_matches_a_linear_programme(data, outcome):
    result = cvecon.cv_kernel(
        f"{outcome} ~ x + w", data, folds="fold", degree=1, q=0.7, bandwidth=0.8
    )
    for row in range(0, 240, 20):
        train = data[data.fold != data.fold[row]]
        X = (train[["x", "w"]] - data.loc[row, ["x", "w"]].astype(float)).to_numpy()
        weights = np.exp(-0.5 * ((X / 0.8) ** 2).sum(axis=1))
        dual = linprog(
            -train[outcome],
            A_eq=sm.add_constant(X).T,
            b_eq=np.zeros(3),
            bounds=np.outer(weights, [-0.3, 0.7]),
        )
        assert result.pointwise.predicted[row] == pytest.approx(-dual.eqlin.marginals[0], abs=1e-6)


def test_kernel_far_from_the_data_uses_the_nearest_row(data):
    data.loc[0, "x"] = 1e3
    train = data[data.fold != data.fold[0]]
    result = cvecon.cv_kernel("y ~ x", data, folds="fold", bandwidth=0.1)
    assert result.pointwise.predicted[0] == pytest.approx(train.y[train.x.idxmax()])


@pytest.mark.parametrize(
    "fit",
    [
        cvecon.cv_kernel,
        partial(cvecon.cv_ridge, penalty=[0.01, 1]),
        partial(cvecon.cv_svr, penalty=0.1, epsilon=0.1, standardize=True),
    ],
)
def test_a_held_out_row_cannot_affect_its_fold(data, fit):
    changed = data.copy()
    changed.loc[0, ["x", "y"]] = 40
    mates = data.index[data.fold == data.fold[0]][1:]
    before, after = (
        fit("y ~ x", rows, folds="fold").pointwise.predicted[mates] for rows in (data, changed)
    )
    assert after.to_numpy() == pytest.approx(before, abs=1e-6)


def test_learners_match_scikit_learn_and_are_seeded(data):
    X, cv = data[["x", "w"]], PredefinedSplit(data.fold)
    forest = RandomForestRegressor(5)
    result = cvecon.cv_learner("y ~ x + w", data, folds="fold", learner=forest, seed=7)
    expected = cross_val_predict(RandomForestRegressor(5, random_state=7), X, data.y, cv=cv)
    assert result.pointwise.predicted.to_numpy() == pytest.approx(expected)
    assert forest.random_state is None and not hasattr(forest, "estimators_")
    classifier = RandomForestClassifier(5, random_state=1)
    chances = cross_val_predict(classifier, X, data.binary, cv=cv, method="predict_proba")[:, 1]
    result = cvecon.cv_learner("binary ~ x + w", data, folds="fold", learner=classifier)
    assert result.cv_error == pytest.approx(np.mean((data.binary - chances) ** 2))


def test_tuned_weighted_and_named_pipelines(data):
    search = GridSearchCV(
        make_pipeline(StandardScaler(), Lasso()),
        {"lasso__alpha": [0.01, 1]},
        cv=KFold(3, shuffle=True),
    )
    runs = [
        cvecon.cv_learner("y ~ x + w", data, learner=search, weights="weight") for _ in range(2)
    ]
    assert runs[0].cv_error == runs[1].cv_error
    picks_x = make_pipeline(make_column_transformer((StandardScaler(), ["x"])), LinearRegression())
    assert cvecon.cv_learner("y ~ w + x", data, learner=picks_x).cv_error == pytest.approx(
        cvecon.cv_ols("y ~ x", data).cv_error
    )


@pytest.mark.parametrize(
    ("formula", "settings", "message"),
    [
        (
            "y ~ x",
            {"learner": KNeighborsRegressor(), "weights": "weight"},
            "takes no sample_weight",
        ),
        ("binary ~ x", {"learner": SVC()}, "no predict_proba"),
        ("binary ~ x", {"learner": DecisionTreeClassifier(), "loss": "log"}, "not finite"),
        ("y ~ x", {"learner": DecisionTreeRegressor}, "estimator object"),
    ],
)
def test_learner_refusals(data, formula, settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cvecon.cv_learner(formula, data, **settings)


class Mean(cvecon.Estimator):
    name = "Sample mean"

    def fit(self, sample):
        return sample.y.mean()

    def predict(self, fit, sample):
        return np.full(len(sample), fit)

    def linearize(self, fit, sample):
        return cvecon.Linearization.from_arrays(
            (sample.y - fit)[:, None], np.ones((len(sample), 1))
        )


def test_users_own_estimator(data):
    own = cvecon.cv_estimator("y ~ 1", data, estimator=Mean(), loss=cubic)
    assert_same(own, cvecon.cv_ols("y ~ 1", data, loss=cubic))
    assert "Sample mean" in text(own)
    with pytest.raises(ValueError, match="uses_weights"):
        cvecon.cv_estimator("y ~ 1", data, estimator=Mean(), weights="weight")


def test_a_failing_fold_is_named(data):
    class Fragile(Mean):
        def fit(self, sample):
            return 1 / int(data.y[0] in sample.y)

    labels = pd.Series(list("pqrs"))[data.fold].to_numpy()
    with pytest.raises(cvecon.FitError, match=f"fold {labels[0]} failed: ZeroDivisionError"):
        cvecon.cv_estimator("y ~ 1", data, estimator=Fragile(), folds=labels)


@pytest.mark.parametrize(
    ("name", "distribution"), [("logit", stats.logistic), ("probit", stats.norm)]
)
def test_log_loss_of_a_confident_mistake_is_exact(data, name, distribution):
    row = data.index[data.binary == 0][0]
    data.loc[row, "x"] = 100
    params = getattr(smf, name)("binary ~ x", data[data.fold != data.fold[row]]).fit(disp=0).params
    rows = getattr(cvecon, f"cv_{name}")("binary ~ x", data, folds="fold").pointwise
    assert rows.predicted[row] == 1
    assert rows.loss[row] == pytest.approx(-distribution.logsf(params @ [1, 100]))


CONTROLS = {
    "age": lambda w: np.round(40 + 10 * w),
    "income": lambda w: 3e4 * np.exp(w),
    "year": lambda w: np.round(2005 + 3 * w),
}


@pytest.mark.parametrize("control", CONTROLS)
@given(st.integers(0, 10**6), st.sampled_from([0.1, 1]), st.sampled_from([5, "loo"]))
@settings(max_examples=6)
def test_gmm_with_moments_of_very_different_sizes(control, seed, strength, k):
    data = make_data(60, seed)
    data = data.assign(w=CONTROLS[control](data.w), d=data.d - (1 - strength) * 0.8 * data.z1)
    formula, model = "y ~ w + [d ~ z1]", {"moments": iv_moments, "predict": linear}
    ours = cvecon.cv_gmm(formula, data, k, start=[0, 0, 0], **model)
    exact = cvecon.cv_iv(formula, data, k)
    assert (ours.cv_error, ours.bse) == pytest.approx((exact.cv_error, exact.bse), rel=1e-5)


@pytest.mark.parametrize("control", CONTROLS)
def test_overidentified_gmm_against_exact_arithmetic(control, data):
    data["w"] = CONTROLS[control](data.w)

    def exact(train, test):
        def rational(names):
            return np.vectorize(Fraction)(train.assign(one=1.0)[names].to_numpy())

        cross = rational(["one", "w", "z1", "z2"]).T @ rational(["one", "w", "d", "y"])
        system = cross[:, :3].T @ cross
        for row in range(3):
            pivot = system[row] / system[row, row]
            system -= np.outer(system[:, row], pivot)
            system[row] = pivot
        return sm.add_constant(test[["w", "d"]]) @ system[:, 3].astype(float)

    model = {"moments": iv_moments, "predict": linear, "start": [0, 0, 0]}
    ours = cvecon.cv_gmm("y ~ w + [d ~ z1 + z2]", data, folds="fold", **model)
    assert ours.pointwise.predicted.to_numpy() == pytest.approx(by_fold(data, exact), abs=1e-5)


@pytest.mark.parametrize("terms", ["{0}", "{0} + I({0}**2)"])
def test_nls_does_not_need_a_centred_year(terms, data):
    data = data.assign(centred=np.round(3 * data.x), year=np.round(3 * data.x) + 2005)
    model = {"mean": exponential, "start": [0] * (1 + terms.count("{")), "loss": cubic}
    raw, centred = (
        cvecon.cv_nls(f"level ~ {terms.format(name)}", data, **model)
        for name in ("year", "centred")
    )
    assert_same(raw, centred, 1e-5)
    assert raw.full_fit.bse[-1] == pytest.approx(centred.full_fit.bse[-1], rel=1e-4)


def test_a_redundant_parameter_leaves_the_predictions_identified(data):
    result = cvecon.cv_nls(
        "y ~ x", data, mean=lambda p, X: p[0] + p[1] * p[2] * X[:, 1], start=[0, 1, 1], loss=cubic
    )
    assert_same(result, cvecon.cv_ols("y ~ x", data, loss=cubic), 1e-6)
    assert "parameters are not" in text(result)


@pytest.mark.parametrize("engine", ["auto", "refit"])
@pytest.mark.parametrize("column", ["(fold == 0) * z1", "x + (fold == 0) * z1"])
def test_nls_refuses_a_parameter_that_only_held_out_rows_identify(column, engine, data):
    model = {"mean": linear, "start": [0, 0, 0], "folds": "fold", "engine": engine}
    with pytest.raises(ValueError, match=r"fold 0.*not identified"):
        cvecon.cv_nls(f"y ~ x + I({column})", data, **model)


class Normal(GenericLikelihoodModel):
    def loglikeobs(self, params):
        return -((self.endog - self.exog @ params) ** 2) / 2


def test_a_likelihood_does_not_need_a_centred_year(data):
    data["year"] = np.round(3 * data.x) + 2005
    ours = cvecon.cv_mle("y ~ year + w", data, model_class=Normal, predict=linear, loss=cubic)
    assert_same(ours, cvecon.cv_ols("y ~ year + w", data, loss=cubic), 1e-5)


def test_standard_errors_leave_out_a_separated_level(data):
    data["binary"] *= data.g != "c"
    ours = cvecon.cv_mle("binary ~ x + g", data, model_class=sm.Probit).full_fit.bse
    plain = smf.probit("binary ~ x + g", data[data.g != "c"]).fit(disp=0).bse
    assert ours[plain.index].to_numpy() == pytest.approx(plain, rel=1e-5)


@pytest.mark.parametrize("column", ["(fold == 0) * 1.0", "(fold != 0) * 1.0"])
def test_no_estimator_borrows_a_parameter_from_held_out_rows(column, data):
    formula, shared = f"y ~ x + I({column})", {"folds": "fold", "predict": linear}

    def moments(params, endog, exog):
        return iv_moments(params, endog, exog, exog)

    with pytest.raises(ValueError, match=r"fold 0.*not identified"):
        cvecon.cv_mle(formula, data, model_class=Normal, **shared)
    with pytest.raises(ValueError, match=r"fold 0.*not identified"):
        cvecon.cv_gmm(formula, data, moments=moments, start=[0, 0, 0], **shared)


def test_underidentified_gmm_is_refused(data):
    model = {"moments": iv_moments, "predict": linear, "start": [1, 1, 1]}
    with pytest.raises(ValueError, match="not identified"):
        cvecon.cv_gmm("y ~ [x + w ~ binary + I(1 - binary)]", data, **model)


def test_collinear_columns_in_a_likelihood_change_no_prediction(data):
    ours = cvecon.cv_mle("y ~ x + I(2 * x)", data, model_class=Normal, predict=linear, loss=cubic)
    assert_same(ours, cvecon.cv_ols("y ~ x", data, loss=cubic), 1e-5)
    assert np.isnan(ours.full_fit.bse).all()
    assert "parameters are not" in text(ours)


@pytest.mark.parametrize("level", [1e6, 1e8])
def test_nls_far_above_its_noise(level, data):
    def shifted(params, exog):
        return level + exponential(params, exog)

    plain = cvecon.cv_nls("level ~ x", data, mean=exponential, start=[0, 0])
    high = cvecon.cv_nls("y ~ x", data.assign(y=data.level + level), mean=shifted, start=[0, 0])
    assert_same(high, plain, 1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_a_regression_kink(seed):
    def kinked(params, exog):
        return params[0] + params[1] * np.maximum(exog[:, 1] - params[2], 0)

    def plain(train):
        X = sm.add_constant(train[["x"]]).to_numpy()
        return least_squares(lambda p: kinked(p, X) - train.y.to_numpy(), [0, 1, 0.1])

    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.uniform(-2, 2, 3000), "fold": np.arange(3000) % 5})
    data["y"] = np.maximum(data.x, 0) + 0.3 * rng.standard_normal(3000)
    ours = cvecon.cv_nls("y ~ x", data, folds="fold", mean=kinked, start=[0, 1, 0.1])
    predicted = by_fold(
        data, lambda train, test: kinked(plain(train).x, sm.add_constant(test[["x"]]).to_numpy())
    )
    found = plain(data)
    influence = np.linalg.pinv(found.jac) * found.fun
    # The objective has local minima between rows, so two optimisers agree only this far.
    assert ours.cv_error == pytest.approx(np.mean((data.y - predicted) ** 2), rel=1e-3)
    assert ours.full_fit.bse == pytest.approx(np.linalg.norm(influence, axis=1), rel=0.03)
