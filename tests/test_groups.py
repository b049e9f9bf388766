"""Groups and time reach everything: tuning, fitted models, and the full fit's covariance."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linearmodels import iv, panel
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    PredefinedSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.discrete.truncated_model import TruncatedLFPoisson

import cvecon
from tests.data import assert_same, by_fold, text

NAMES = [f"x{j}" for j in range(25)]
PENALTIES = np.geomspace(1e-4, 100, 13)


@pytest.fixture
def villages():
    """40 groups of 10, whose regressors are useless and constant within a group."""
    rng, ids = np.random.default_rng(0), np.arange(400) // 10
    data = pd.DataFrame(rng.normal(size=(40, 25))[ids], columns=NAMES)
    y = rng.normal(size=40)[ids] + 0.3 * rng.normal(size=400)
    return data.assign(y=y, id=ids, fold=ids // 8, t=np.arange(400))


def test_ridge_is_tuned_by_group(villages):
    def predict(train, test):
        inner = PredefinedSplit(train.id.rank(method="dense") % 10)

        def model(penalty, rows):
            return make_pipeline(StandardScaler(), Ridge(penalty * len(rows))).fit(
                rows[NAMES], rows.y
            )

        def error(penalty):
            folds = [(train.iloc[a], train.iloc[b]) for a, b in inner.split()]
            return sum(((b.y - model(penalty, a).predict(b[NAMES])) ** 2).sum() for a, b in folds)

        return model(min(PENALTIES[::3], key=error), train).predict(test[NAMES])

    formula = "y ~ " + " + ".join(NAMES)
    result = cvecon.cv_ridge(formula, villages, penalty=PENALTIES[::3], groups="id", folds="fold")
    assert result.pointwise.predicted.to_numpy() == pytest.approx(by_fold(villages, predict))


@pytest.mark.parametrize("design", [{"groups": "id"}, {"time": "t"}])
@pytest.mark.parametrize(
    "fit",
    [
        partial(cvecon.cv_ridge, "y ~ " + " + ".join(NAMES), penalty=PENALTIES),
        partial(cvecon.cv_kernel, "y ~ x0 + x1 + x2"),
        partial(
            cvecon.cv_learner,
            "y ~ x0 + x1 + x2",
            learner=GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [3, 150]}),
        ),
    ],
)
def test_tuning_is_not_fooled_by_shared_errors(villages, fit, design):
    shuffled = villages.sample(frac=1, random_state=0)
    assert (
        fit(shuffled, **design).cv_error < 1.3 * cvecon.cv_ols("y ~ 1", shuffled, **design).cv_error
    )


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_gets_the_groups(villages, routing):
    search = GridSearchCV(Ridge(), {"alpha": [0.1, 30, 1e4]}, cv=GroupKFold(3))
    expected = by_fold(
        villages,
        lambda tr, te: sklearn.clone(search).fit(tr[NAMES], tr.y, groups=tr.id).predict(te[NAMES]),
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        result = cvecon.cv_learner(
            "y ~ " + " + ".join(NAMES), villages, learner=search, groups="id", folds="fold"
        )
    assert result.pointwise.predicted.to_numpy() == pytest.approx(expected)


def clustered(data):
    return {"cov_type": "cluster", "cov_kwds": {"groups": data.id}}


def test_a_fit_keeps_its_clusters(data):
    fit = smf.ols("y ~ x", data).fit(**clustered(data))
    assert_same(cvecon.cv_fitted(fit), cvecon.cv_ols("y ~ x", data, groups="id"))
    fit = smf.logit("binary ~ x", data).fit(disp=0, **clustered(data))
    assert_same(cvecon.cv_fitted(fit), cvecon.cv_logit("binary ~ x", data, groups="id"))
    fit = iv.IV2SLS.from_formula("y ~ 1 + [d ~ z1]", data).fit(
        cov_type="clustered", clusters=data.id
    )
    assert_same(cvecon.cv_fitted(fit), cvecon.cv_iv("y ~ [d ~ z1]", data, groups="id"))
    fit = smf.ols("y ~ x", data).fit(cov_type="HAC", cov_kwds={"maxlags": 2})
    assert_same(cvecon.cv_fitted(fit), cvecon.cv_ols("y ~ x", data, time="time"))
    indexed = data.assign(state=data.id // 3).set_index(["id", "t"])
    model = panel.PanelOLS.from_formula("y ~ 1 + x + EntityEffects", indexed)
    assert_same(
        cvecon.cv_fitted(model.fit(cov_type="clustered", clusters=indexed.state)),
        cvecon.cv_panel("y ~ x", indexed, model="fe", groups="state"),
    )
    with pytest.raises(ValueError, match="clustered by time"):
        cvecon.cv_fitted(model.fit(cov_type="clustered", cluster_time=True))


GAMMA = sm.families.Gamma(sm.families.links.Log())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (partial(cvecon.cv_ols, "y ~ x"), lambda d: smf.ols("y ~ x", d).fit(**clustered(d))),
        (
            partial(cvecon.cv_ols, "y ~ x", weights="weight"),
            lambda d: smf.wls("y ~ x", d, weights=d.weight).fit(**clustered(d)),
        ),
        (
            partial(cvecon.cv_probit, "binary ~ x"),
            lambda d: smf.probit("binary ~ x", d).fit(disp=0, **clustered(d)),
        ),
        (
            partial(cvecon.cv_glm, "level ~ x", family=GAMMA),
            lambda d: smf.glm("level ~ x", d, family=GAMMA).fit(tol=1e-12, **clustered(d)),
        ),
        (
            partial(cvecon.cv_mle, "count ~ x", model_class=sm.NegativeBinomialP),
            lambda d: sm.NegativeBinomialP.from_formula("count ~ x", d).fit(
                disp=0, gtol=1e-9, **clustered(d)
            ),
        ),
        (
            partial(cvecon.cv_iv, "y ~ [d ~ z1]"),
            lambda d: iv.IV2SLS.from_formula("y ~ 1 + [d ~ z1]", d).fit(
                cov_type="clustered", clusters=d.id
            ),
        ),
        (
            partial(cvecon.cv_panel, "y ~ x", entity="id", time="t", model="fe"),
            lambda d: panel.PanelOLS.from_formula(
                "y ~ 1 + x + EntityEffects", d.set_index(["id", "t"])
            ).fit(cov_type="clustered", cluster_entity=True),
        ),
    ],
)
def test_the_full_fit_is_clustered_by_the_groups(data, ours, theirs):
    first, second = (
        np.asarray(fit.bse if hasattr(fit, "bse") else fit.std_errors)
        for fit in (ours(data, groups="id").full_fit, theirs(data))
    )
    assert first == pytest.approx(second, rel=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_trials_count_in_the_full_fit(data, weighted):
    formula, weights = "count + I(t + 1) ~ x", data.weight if weighted else None
    plain = smf.glm(formula, data, family=sm.families.Binomial(), var_weights=weights).fit()
    ours = cvecon.cv_glm(formula, data, family="binomial", weights=weights).full_fit
    assert ours.bse.to_numpy() == pytest.approx(plain.bse, rel=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "fit",
    [
        lambda d: smf.ols("y ~ x + w", d).fit_regularized(alpha=1e-4, refit=True),
        lambda d: smf.negativebinomial("count ~ x + w", d).fit_regularized(alpha=0.01, disp=0),
        lambda d: iv.IVGMM.from_formula("y ~ 1 + [d ~ z1 + z2]", d).fit(iter_limit=20),
        lambda d: iv.IVLIML.from_formula("y ~ 1 + [d ~ z1]", d, fuller=0.01).fit(),
    ],
)
def test_a_nearly_equal_estimator_is_still_another(data, fit):
    with pytest.raises(ValueError, match="does not reproduce"):
        cvecon.cv_fitted(fit(data))


def test_liml_with_kappa_one_is_2sls(data):
    fit = iv.IVLIML.from_formula("y ~ 1 + [d ~ z1 + z2]", data, kappa=1).fit()
    assert_same(cvecon.cv_fitted(fit), cvecon.cv_iv("y ~ [d ~ z1 + z2]", data))


def test_a_truncated_model_keeps_its_rows_labels(data):
    fit = TruncatedLFPoisson.from_formula("count ~ x", data).fit(disp=0)
    positive = data[data["count"] > 0]
    result = cvecon.cv_fitted(fit, groups="id")
    assert result.pointwise.observed.to_dict() == positive["count"].to_dict()
    assert_same(
        result, cvecon.cv_mle("count ~ x", positive, model_class=TruncatedLFPoisson, groups="id")
    )


def test_leaks_through_a_fitted_model_are_refused(data):
    fit = smf.ols("y ~ y.groupby(id).transform('mean')", {"y": data.y, "id": data.id}).fit()
    with pytest.raises(ValueError, match="outcomes of other rows"):
        cvecon.cv_fitted(fit)
    frozen = FrozenEstimator(KNeighborsRegressor(1).fit(data[["x"]].to_numpy(), data.y))
    with pytest.raises(ValueError, match="already fitted"):
        cvecon.cv_learner("y ~ x", data, learner=make_pipeline(frozen))


def test_a_term_that_every_row_lost_is_named_in_comparisons(data):
    plain, dummies = (cvecon.cv_ols(f, data, groups="id") for f in ("y ~ x", "y ~ x + C(id):w"))
    race = cvecon.compare({"plain": plain, "dummies": dummies})
    assert "dummies: 240 rows were not identified" in text(race)


def test_a_classifier_sees_the_users_labels_and_decides_for_itself(data):
    X, cv, data["label"] = data[["x"]], PredefinedSplit(data.fold), data.binary + 1
    weighted = LogisticRegression(class_weight={1: 5})
    chances = by_fold(
        data, lambda tr, te: weighted.fit(tr[["x"]], tr.label).predict_proba(te[["x"]])[:, 1]
    )
    result = cvecon.cv_learner("label ~ x", data, learner=weighted, folds="fold")
    assert result.pointwise.predicted.to_numpy() == pytest.approx(chances)
    cautious = FixedThresholdClassifier(LogisticRegression(), threshold=0.9)
    result = cvecon.cv_learner("label ~ x", data, learner=cautious, folds="fold", loss="zero_one")
    assert result.cv_error == pytest.approx(
        np.mean(cross_val_predict(cautious, X, data.label, cv=cv) != data.label)
    )


@pytest.mark.parametrize(
    ("learner", "keyword"),
    [
        (Ridge(50), "sample_weight"),
        (make_pipeline(StandardScaler(), Ridge(50)), "ridge__sample_weight"),
        (
            TransformedTargetRegressor(make_pipeline(Ridge(50)), transformer=StandardScaler()),
            "ridge__sample_weight",
        ),
    ],
)
def test_a_learner_gets_the_weights_as_they_are(data, learner, keyword):
    weights, cv = 7 * data.weight.to_numpy(), PredefinedSplit(data.fold)
    expected = cross_val_predict(learner, data[["x"]], data.y, cv=cv, params={keyword: weights})
    result = cvecon.cv_learner("y ~ x", data, learner=learner, folds="fold", weights=weights)
    assert result.pointwise.predicted.to_numpy() == pytest.approx(expected)


def test_forests_inside_a_grid_are_seeded(data):
    search = GridSearchCV(
        Pipeline([("model", LinearRegression())]), {"model": [RandomForestRegressor(3)]}, cv=2
    )
    assert_same(*(cvecon.cv_learner("y ~ x", data, learner=search) for _ in range(2)))


def test_periods_that_no_individual_links(data):
    data["t"] += 5 * (data.id > 30)
    fit = partial(cvecon.cv_panel, "y ~ x", data, entity="id", time="t")
    assert_same(fit(model="twoway"), fit(model="fe"))
    assert "not identified" in text(fit(model="twoway"))
    assert "not identified" not in text(fit(model="twoway", target="within"))
    with pytest.raises(cvecon.FitError, match="not identified"):
        fit(model="twoway", unseen="raise")
