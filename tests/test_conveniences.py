"""Formula shorthands, folds as pairs, and what learners are given."""

import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from cvecon import cv_learner, cv_ols, cv_poisson, cv_quantreg
from cvecon.design.polynomial import poly
from tests.data import assert_same, by_fold, make_series


def test_poly_is_rs(data):
    expected = np.array([[-2, -1, 0, 1, 2], [2, -1, -2, -1, 2]]).T / np.sqrt([10, 14])
    assert poly(np.arange(5), 2) == pytest.approx(expected)
    assert_same(cv_ols("y ~ poly(x, 3)", data), cv_ols("y ~ x + I(x**2) + I(x**3)", data))
    assert_same(
        cv_ols("y ~ poly(x + 2000, 8)", data), cv_ols("y ~ poly(x, 8, raw=True)", data), 1e-6
    )


def test_offsets(data):
    assert_same(
        cv_poisson("count ~ x + offset(np.log(exposure))", data),
        cv_poisson("count ~ x", data, exposure="exposure"),
    )
    for function in (cv_ols, cv_quantreg):
        assert_same(function("y ~ x + offset(2 * w)", data), function("I(y - 2 * w) ~ x", data))


def test_the_dot_leaves_out_columns_with_other_roles(data):
    frame = data[["level", "x", "g", "w", "weight", "id", "t"]].rename(columns={"w": "my w"})
    options = {"weights": "weight", "groups": "id"}
    expected = cv_ols("np.log(level) ~ x + g + Q('my w') | t", frame, **options)
    for each in (frame, pl.from_pandas(frame).lazy()):
        assert_same(cv_ols("np.log(level) ~ . | t", each, **options), expected)
    assert_same(
        cv_ols("level ~ . - g - t - Q('my w')", frame, **options),
        cv_ols("level ~ x", frame, **options),
    )


def test_ranges_of_lags():
    data, most = make_series(), 2
    listed = cv_ols("y ~ lag(y, range(1, most + 1)) + lag(x, [0, 3])", data, time="t")
    assert_same(listed, cv_ols(f"y ~ lag(y, 1) + lag(y, {most}) + x + lag(x, 3)", data, time="t"))


def test_pairs_number_the_rows_of_the_frame(data):
    holes = data.assign(x=data.x.mask(data.index % 9 == 0)).set_axis(data.index[::-1])
    expected = cv_ols("y ~ x", holes, folds=np.arange(240) // 60)
    assert_same(cv_ols("y ~ x", holes, folds=KFold(4).split(holes)), expected)
    assert_same(cv_ols("y ~ x", holes, folds=list(KFold(4).split(holes))), expected)
    with pytest.raises(ValueError, match="test each row once"):
        cv_ols("y ~ x", holes, folds=list(KFold(4).split(holes))[1:])


def test_learners_see_names_or_arrays_as_they_need(data):
    expected = cv_ols("y ~ x", data).cv_error
    by_name = make_pipeline(make_column_transformer((StandardScaler(), ["x"])), LinearRegression())
    by_place = make_pipeline(FunctionTransformer(lambda X: X[:, :1]), LinearRegression())
    for learner in (by_name, by_place):
        assert cv_learner("y ~ x + w", data, learner=learner).cv_error == pytest.approx(expected)
    assert cv_learner("y ~ x + w", data, learner=by_name).importance()["w"].difference == 0
    assert list(cv_learner("y ~ x + w", data, learner=Ridge()).full_fit.feature_names_in_) == [
        "x",
        "w",
    ]


def test_missing_values_reach_the_learners_own_imputer(data):
    holes = data.assign(x=data.x.mask(data.index % 5 == 0), g=data.g.mask(data.index % 7 == 0))
    holes = holes.assign(y=holes.y.mask(holes.index == 3))
    learner = make_pipeline(SimpleImputer(), LinearRegression())
    result = cv_learner(
        "y ~ x + g + I(x > 0)", holes, learner=learner, missing="keep", folds="fold"
    )
    rows = holes.dropna(subset="y")
    X = np.column_stack(
        [
            rows.x,
            (rows.x > 0).mask(rows.x.isna()),
            *((rows.g == level).mask(rows.g.isna()) for level in "bc"),
        ]
    ).astype(float)

    def predict(train, test):
        own = rows.index.isin(train.index)
        return learner.fit(X[own], train.y).predict(X[~own])

    assert result.pointwise.predicted.to_numpy() == pytest.approx(by_fold(rows, predict))


def test_learners_take_smearing_and_exposures(data):
    smeared = cv_learner("np.log(level) ~ x", data, learner=LinearRegression(), retransform="duan")
    assert smeared.cv_error == pytest.approx(
        cv_ols("np.log(level) ~ x", data, retransform="duan").cv_error
    )
    counts = cv_learner(
        "count ~ x", data, learner=PoissonRegressor(alpha=0, tol=1e-10), exposure="exposure"
    )
    assert counts.compare(
        cv_poisson("count ~ x", data, exposure="exposure")
    ).difference == pytest.approx(0, abs=1e-7)


def test_a_label_says_what_a_pipeline_is(data):
    learner = make_pipeline(StandardScaler(), GridSearchCV(Ridge(), {"alpha": [1, 2]}))
    assert (
        cv_learner("y ~ x", data, learner=learner).to_frame().model[0]
        == "StandardScaler + GridSearchCV(Ridge)"
    )


def test_full_fit_predicts_with_the_formulas_offset(data):
    new = data[:5]
    linear = cv_ols("y ~ x + offset(w)", data).full_fit
    assert linear.predict(new).to_numpy() == pytest.approx(
        linear.params @ [1 + 0 * new.x, new.x] + new.w
    )
    counts = cv_poisson("count ~ x + offset(np.log(exposure))", data).full_fit
    assert counts.predict(new).to_numpy() == pytest.approx(counts.predict()[:5])
    with pytest.raises(ValueError, match="pass exposure="):
        cv_learner("count ~ x + offset(w)", data, learner=Ridge())
    with pytest.raises(ValueError, match="the outcome itself"):
        cv_ols("y ~ lag(y, range(3))", data, time="time")
