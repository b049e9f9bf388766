"""The lasso, stepwise selection, and selecting or averaging models."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import ElasticNet, Lasso
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cvecon import (
    compare,
    cv_ar,
    cv_lasso,
    cv_logit,
    cv_naive,
    cv_ols,
    cv_panel,
    cv_ridge,
    cv_stepwise,
)
from tests.data import by_fold, make_data, make_series, text
from tests.samples import applicants

R = json.loads((Path(__file__).parent / "stored" / "models.json").read_text())
OUTCOMES = {"gaussian": "y", "binomial": "binary", "poisson": "count"}
NAMES = [f"x{j}" for j in range(8)]
RIGHT = " + ".join(NAMES)


@pytest.mark.parametrize("case", R["lasso"])
def test_the_lasso_equals_glmnet(case):
    family, share = case.split()
    options = {"folds": "fold", "loss": "squared", "weights": "weight", "weighted_loss": False}
    formula = f"{OUTCOMES[family]} ~ {RIGHT} + g"
    result = cv_lasso(
        formula, applicants(), penalty=0.03, l1_ratio=float(share), family=family, **options
    )
    assert result.cv_error == pytest.approx(R["lasso"][case], rel=1e-7)


@pytest.mark.parametrize("case", R["step"])
def test_stepwise_equals_r(case):
    family, criterion, direction = case.split()
    formula = f"{OUTCOMES[family]} ~ x0 * g + x1 * x2 + x3 + x4 + poly(x5, 2) + x6 + x7"
    settings = {"family": family, "criterion": criterion, "direction": direction, "keep": "x7"}
    result = cv_stepwise(formula, applicants(), folds="fold", loss="squared", **settings)
    assert result.cv_error == pytest.approx(R["step"][case], rel=1e-7)
    kept = result.selection
    assert (kept.loc["x7"] == 1).all() and (kept.loc["x0:g"] <= kept.loc["g"]).all()


@pytest.mark.parametrize("share", [1.0, 0.3])
def test_tuning_equals_a_nested_grid_search_by_group(share):
    data, grid = applicants().assign(id=lambda d: d.index // 4), [0.003, 0.03, 0.06, 0.1, 0.3]
    data["fold"] = data.id % 4

    def predict(train, test):
        inner = PredefinedSplit(train.id.rank(method="dense").astype(int) % 5)
        model = make_pipeline(StandardScaler(), ElasticNet(l1_ratio=share, tol=1e-12))
        search = GridSearchCV(
            model, {"elasticnet__alpha": grid}, cv=inner, scoring="neg_mean_squared_error"
        )
        return search.fit(train[NAMES], train.y).predict(test[NAMES])

    result = cv_lasso(f"y ~ {RIGHT}", data, penalty=grid, l1_ratio=share, folds="fold", groups="id")
    assert result.pointwise.predicted.to_numpy() == pytest.approx(by_fold(data, predict), abs=1e-7)


def test_post_lasso_is_least_squares_on_what_was_kept():
    def predict(train, test):
        slopes = (
            make_pipeline(StandardScaler(), Lasso(0.1, tol=1e-12))
            .fit(train[NAMES], train.y)[-1]
            .coef_
        )
        return smf.ols(f"y ~ {' + '.join(np.array(NAMES)[slopes != 0])}", train).fit().predict(test)

    result = cv_lasso(f"y ~ {RIGHT}", applicants(), penalty=0.1, post=True, folds="fold")
    assert result.pointwise.predicted.to_numpy() == pytest.approx(by_fold(applicants(), predict))
    assert len(result.full_fit.predict(applicants())) == 400


@pytest.mark.parametrize("post", [False, True])
def test_an_empty_selection_is_the_mean(post):
    for family, plain in (("gaussian", cv_ols), ("binomial", cv_logit)):
        outcome = OUTCOMES[family]
        result = cv_lasso(
            f"{outcome} ~ {RIGHT}", applicants(), penalty=99, post=post, family=family
        )
        assert result.cv_error == pytest.approx(plain(f"{outcome} ~ 1", applicants()).cv_error)
        assert "Never chosen" in text(result) and len(result.full_fit.params)


def race(data, **options):
    return compare(
        {name: cv_ols(f"y ~ {name}", data, **options) for name in ("x1", "x2", "x3 + x4")}
    )


PROCEDURES = {
    "lasso": lambda data: cv_lasso(f"y ~ {RIGHT}", data, folds="fold"),
    "wide lasso": lambda data: cv_lasso(f"y ~ ({RIGHT})**3", data[:60], folds="fold"),
    "ridge": lambda data: cv_ridge(f"y ~ {RIGHT}", data, folds="fold"),
    "stepwise": lambda data: cv_stepwise(f"y ~ {RIGHT}", data, folds="fold"),
    "select": lambda data: race(data, folds="fold").select(),
    "stacking": lambda data: race(data, folds="fold").average("stacking"),
}


@pytest.mark.parametrize("run", PROCEDURES.values(), ids=PROCEDURES)
def test_no_choice_reads_a_held_out_outcome(run):
    data = applicants()
    before, after = run(data), run(data.assign(y=data.y + 9 * data.x2 * (data.fold == 0)))
    own = before.pointwise.fold == 0
    assert after.pointwise.predicted[own].to_numpy() == pytest.approx(
        before.pointwise.predicted[own]
    )
    assert not np.allclose(after.pointwise.predicted[~own], before.pointwise.predicted[~own])
    assert list(before.selection) == [*(f"fold {k}" for k in range(4)), "mean", "all rows"]
    assert text(pickle.loads(pickle.dumps(before))) == text(before)


def test_selection_and_stacking_equal_loops_by_hand():
    data = make_data(400).assign(
        x1=lambda d: d.w, x2=lambda d: d.z2, x3=lambda d: d.z1, x4=lambda d: d.d
    )
    models = race(data, folds="id_fold", groups="id")
    chosen, stacked = models.select(), models.average("stacking")
    for fold, test in data.groupby("id_fold"):
        train = data.drop(test.index)
        train = train.assign(inner=train.id.rank(method="dense") % 5)
        inner = np.transpose(
            [
                cv_ols(f"y ~ {name}", train, folds="inner").pointwise.predicted
                for name in models.results
            ]
        )
        errors = train.y.to_numpy()[:, None] - inner
        best = list(models.results.values())[np.square(errors).mean(axis=0).argmin()]
        assert chosen.pointwise.predicted[test.index].to_numpy() == pytest.approx(
            best.pointwise.predicted[test.index]
        )
        weights = stacked.selection[f"fold {fold}"].to_numpy()
        slopes = (
            errors.T @ errors @ weights
        )  # equal wherever a weight is free, and no lower elsewhere
        assert slopes[weights > 0] == pytest.approx(slopes.min(), 1e-5)


def test_an_average_of_probabilities_is_scored_as_a_probability():
    data = applicants()
    models = {name: cv_logit(f"binary ~ {name}", data) for name in ("x0", "x1")}
    mean = 0.25 * models["x0"].pointwise.predicted + 0.75 * models["x1"].pointwise.predicted
    result = compare(models).average({"x0": 1, "x1": 3})
    assert result.cv_error == pytest.approx(-np.log(np.where(data.binary, mean, 1 - mean)).mean())
    with pytest.raises(ValueError, match="weights must be for"):
        compare(models).average([1])


def test_an_average_of_one_model_with_itself_keeps_its_influence():
    one = cv_ridge("y ~ x0 + x1", applicants(), penalty=1)
    assert compare([one, one]).average().bse == pytest.approx(one.bse)


def test_a_combination_runs_again_on_common_rows():
    data = applicants()
    fewer = data[data.x7 > -50]
    again = compare([race(data).select(), cv_ols("y ~ x0", fewer)])
    assert next(iter(again.results.values())).cv_error == pytest.approx(
        race(fewer).select().cv_error
    )


def test_combined_forecasts_use_only_what_was_known():
    def combined(data):
        options = {"time": "t", "scheme": "rolling", "horizon": 2}
        models = compare([cv_ar("y", data, lags=2, **options), cv_naive("y", data, **options)])
        return [each.pointwise.predicted for each in (models.select(), models.average("stacking"))]

    data = make_series()
    changed = data.assign(y=data.y + (data.t > 110) * 5 * np.sqrt(data.t))
    for before, after in zip(combined(data), combined(changed), strict=True):
        assert after.loc[:112].to_numpy() == pytest.approx(before.loc[:112])


@pytest.mark.parametrize("target", ["within", "future", "counterfactual"])
def test_panel_averages_keep_each_models_own_predictions(target):
    options = {"entity": "id", "time": "t", "target": target}
    models = [cv_panel("y ~ x", make_data(), model=model, **options) for model in ("fe", "pooled")]
    mean = sum(each.pointwise.predicted for each in models) / 2
    assert compare(models).average().pointwise.predicted.to_numpy() == pytest.approx(mean)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("l1_ratio", [0, 0.1, 0.5])
def test_the_default_grid_suits_any_unit(l1_ratio, unit):
    data = make_data()
    plain, scaled = (
        cv_lasso(f"I(y * {each}) ~ x + w + z1 + z2", data, l1_ratio=l1_ratio) for each in (1, unit)
    )
    assert scaled.cv_error / unit**2 == pytest.approx(plain.cv_error, rel=0.01)


def test_a_series_of_weights_goes_by_name():
    race = compare({name: cv_ols(f"y ~ {name}", make_data()) for name in ("x", "w")})
    alone = race.average(pd.Series({"w": 1, "x": 0}))
    assert alone.cv_error == pytest.approx(race.results["w"].cv_error)


def test_pairs_with_other_training_rows_are_other_folds():
    data = make_data()
    pairs = list(PredefinedSplit(data.fold).split())
    fewer = [(train[:30], test) for train, test in pairs]
    first, second = cv_ols("y ~ x", data, folds=fewer), cv_ols("y ~ w", data, folds=fewer[::-1])
    assert first.compare(second).difference == pytest.approx(first.cv_error - second.cv_error)
    with pytest.raises(ValueError, match="different folds"):
        first.compare(cv_ols("y ~ x", data, folds=pairs))
