"""Absorbed effects, clusters and counterfactuals."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from linearmodels.iv.absorbing import AbsorbingLS
from sklearn.linear_model import Ridge

import cvecon
from cvecon import cv_glm, cv_iv, cv_logit, cv_ols, cv_panel, cv_poisson
from cvecon.design import absorption
from cvecon.numerics import effects, leverage
from tests.data import assert_same, by_fold, text
from tests.samples import workers
from tests.stored.absorbed import FORMULAS, sample

EFFECTS = {
    "worker": "C(worker)",
    "worker + firm + year": "C(worker) + C(firm) + C(year)",
    "worker[w] + g^year": "C(worker) + C(worker):w + C(g):C(year)",
}


def absorbs(result):
    return result._run.task.design.sample.effects is not None


@pytest.fixture
def with_dummies(monkeypatch):
    """Runs a model with every level spelt out."""

    def run(function, *args, **options):
        with monkeypatch.context() as patch:
            patch.setattr(effects, "THIN", np.inf)
            patch.setattr(absorption, "MANY_LEVELS", np.inf)
            result = function(*args, **options)
        assert not absorbs(result)
        return result

    return run


@pytest.mark.parametrize(
    ("function", "formula", "options", "most"),
    [
        (cv_ols, "y ~ x + ability + g", {}, 3),
        (cv_ols, "y ~ 1", {"weights": "weight", "loss": "absolute"}, 3),
        (cv_ols, "np.log(level) ~ bs(x, df=4) + offset(z)", {"retransform": "duan"}, 2),
        (cv_iv, "y ~ x + [d ~ z + w]", {"estimator": "liml"}, 2),
        (cv_poisson, "count ~ x", {"exposure": "weight"}, 2),
        (cv_logit, "binary ~ x", {}, 1),
        (cv_glm, "level ~ x", {"family": "gamma", "link": "log", "weights": "weight"}, 2),
    ],
)
def test_predictions_equal_those_of_dummies(function, formula, options, most, with_dummies):
    data = workers().drop([1, 2, 3])  # which leaves a singleton
    for bar, dummies in list(EFFECTS.items())[:most]:
        ours = function(f"{formula} | {bar}", data, folds="fold", **options)
        plain = with_dummies(function, f"{formula} + {dummies}", data, folds="fold", **options)
        assert absorbs(ours) and "(singletons)" in text(ours)
        assert ours.pointwise.predicted.to_numpy() == pytest.approx(
            plain.pointwise.predicted, 1e-6, 1e-7
        )
        assert_same(ours, function(f"{formula} + {dummies}", data, folds="fold", **options))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), firms=st.integers(20, 90))
def test_loosely_linked_rows_equal_least_squares_on_what_identifies_them(seed, firms):
    data = workers(40, firms, 3, seed)
    result = cv_ols("y ~ x | worker + firm", data, folds="fold")
    dummies = [pd.get_dummies(data[name]).to_numpy(float) for name in ("worker", "firm")]
    base = np.column_stack([np.ones(len(data)), data.x])
    for row in range(0, len(data), 7):
        train, X = (data.fold != data.fold[row]).to_numpy(), base
        for block in dummies:
            wider = np.hstack([X, block])
            if np.linalg.matrix_rank(wider[train | (data.index == row)]) == np.linalg.matrix_rank(
                wider[train]
            ):
                X = wider
        expected = X[row] @ np.linalg.lstsq(X[train], data.y[train], rcond=1e-10)[0]
        assert result.pointwise.predicted[row] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("formula", FORMULAS)
def test_errors_equal_pyfixest(formula):
    stored = json.loads((Path(__file__).parent / "stored" / "absorbed.json").read_text())
    function = cv_ols if formula.startswith("y") else cv_poisson
    result = function(formula, sample(), folds="fold", loss="squared")
    assert result.cv_error == pytest.approx(stored["errors"][formula], rel=1e-6)


@pytest.mark.parametrize("bar", EFFECTS)
def test_thin_levels_are_centred_on_the_fit_without_one_row(bar, with_dummies):
    data = workers()
    exact = with_dummies(cv_ols, f"y ~ x + {EFFECTS[bar]}", data, k="loo").cv_error
    assert cv_ols(f"y ~ x | {bar}", data).adjusted == pytest.approx(exact, rel=1e-7)
    assert cv_ols(f"y ~ x | {bar}", data, k="loo").cv_error == pytest.approx(exact, rel=1e-7)


def test_a_likelihood_is_centred_near_its_leave_one_out_error():
    data = workers(30, 5, 5)
    for formula in ("trade ~ x | worker + firm", "count ~ x | worker"):
        result = cv_poisson(formula, data)
        assert abs(result.adjusted - cv_poisson(formula, data, k="loo").cv_error) < result.bse / 5


def test_estimated_leverages_give_the_same_error(monkeypatch):
    data = workers(1500, 600, 6)
    exact = cv_ols("y ~ x | worker + firm", data)
    monkeypatch.setattr(leverage, "MOST_EXACT_LEVELS", 0)
    rough = cv_ols("y ~ x | worker + firm", data)
    assert 0 < abs(rough.adjusted - exact.adjusted) < exact.bse / 2
    assert exact.cv_error - exact.adjusted > 3 * exact.bse


def test_the_better_model_wins_although_its_folds_lose():
    rng, worker = np.random.default_rng(0), np.arange(40_000) // 4
    y = 0.62 * rng.standard_normal(10_000)[worker] + rng.standard_normal(40_000)
    data = pd.DataFrame({"y": y, "worker": worker})
    tests = [
        cv_ols("y ~ 1 | worker", data, seed=seed).compare(cv_ols("y ~ 1", data, seed=seed))
        for seed in (0, 1)
    ]
    assert tests[0].difference > 0 > tests[0].conf_int()[1]
    assert tests[0].pvalue == pytest.approx(tests[1].pvalue)


@pytest.mark.parametrize(("function", "outcome"), [(cv_ols, "y"), (cv_poisson, "trade")])
def test_large_levels_have_the_inference_of_dummies(function, outcome, with_dummies):
    data = workers(260, 10, 40)
    data = pd.concat([data, workers(260, 10, 40, 1)], ignore_index=True)
    options = {"folds": "fold", "loss": "absolute"}
    ours = function(f"{outcome} ~ x | worker + firm", data, **options)
    plain = with_dummies(function, f"{outcome} ~ x + C(worker) + C(firm)", data, **options)
    assert absorbs(ours)
    assert_same(ours, plain, 1e-6)
    assert ours.std_error("li") == pytest.approx(plain.std_error("li"), 1e-6)


def test_many_separated_levels_stay_near_firths_fit(with_dummies):
    data = workers(260, 4, 6)
    ours = cv_poisson("count ~ x | worker", data, k=2)
    plain = with_dummies(cv_poisson, "count ~ x + C(worker)", data, k=2)
    assert ours.cv_error == pytest.approx(plain.cv_error, rel=2e-3)
    assert "Firth" in text(ours) and "separation" in str(ours.full_fit.summary())


def test_a_separating_regressor_is_found_among_absorbed_effects():
    data = workers(300, 4, 6).eval("never = (trade > 0) * 0 + (x > 1.5)")
    data.loc[data.never == 1, "trade"] = 0
    predicted = cv_poisson("trade ~ never + x | worker", data).pointwise.predicted
    assert 0 < predicted[data.never == 1].max() < 1


def test_a_solver_that_runs_out_of_iterations_raises(monkeypatch):
    monkeypatch.setattr(effects, "MOST_ITERATIONS", 3)
    with pytest.raises(cvecon.FitError, match="did not converge"):
        cv_ols("y ~ x | worker + firm", workers())


def test_scales_engines_workers_and_pickles_agree():
    data = workers(300, 30, 5)
    plain = cv_ols("y ~ x + w | worker[year] + firm", data)
    moved = data.assign(x=data.x + 1e6, w=data.w * 1e-8, y=data.y + 1e5, year=data.year * 1e4)
    assert_same(plain, cv_ols("y ~ x + w | worker[year] + firm", moved), 1e-6)
    assert_same(plain, cv_ols("y ~ x + w | worker[year] + firm", data, engine="refit"), 1e-7)
    assert_same(plain, cv_ols("y ~ x + w | worker[year] + firm", data, n_jobs=2))
    assert text(pickle.loads(pickle.dumps(plain))) == text(plain)


def test_rolling_origins_and_groups_equal_dummies(with_dummies):
    data = workers(300, 8, 6).assign(t=lambda d: np.arange(len(d)), slot=lambda d: d.index % 300)
    for options in ({"groups": "firm"}, {"time": "t", "scheme": "rolling", "initial": 1795}):
        ours = cv_ols("y ~ x | slot", data, **options)
        assert absorbs(ours)
        assert ours.cv_error == pytest.approx(
            with_dummies(cv_ols, "y ~ x + C(slot)", data, **options).cv_error
        )


def test_full_fit_has_the_slopes_and_standard_errors_of_dummies():
    data = workers()
    for ours, theirs in [
        (
            cv_ols("y ~ x + ability | worker + firm", data),
            smf.ols("y ~ x + C(worker) + C(firm)", data),
        ),
        (cv_ols("y ~ x | year", data), smf.ols("y ~ x + C(year)", data)),
        (
            cv_poisson("trade ~ x | worker", data),
            smf.glm("trade ~ x + C(worker)", data, family=sm.families.Poisson()),
        ),
    ]:
        fit = theirs.fit()
        assert list(ours.full_fit.params.index) == ["x"]
        assert [ours.full_fit.params.x, ours.full_fit.bse.x] == pytest.approx(
            [fit.params.x, fit.bse.x], 1e-5
        )
    assert len(cv_ols("y ~ x + C(worker)", data).full_fit.params) == 61


def test_fitted_models_take_the_same_path():
    data = workers()
    expected = cv_ols("y ~ x | worker + year", data, cluster=["firm", "team"])
    model = AbsorbingLS(data.y, data[["x"]], absorb=data[["worker", "year"]].astype("category"))
    assert_same(
        cvecon.cv_fitted(model.fit(cov_type="clustered", clusters=data[["firm", "team"]])), expected
    )
    fit = smf.ols("y ~ x + C(worker) + C(year)", data).fit()
    assert_same(cvecon.cv_fitted(fit, cluster=["firm", "team"]), expected)


def test_fixest_spellings():
    data = workers()
    assert_same(cv_iv("y ~ x | worker | d ~ z", data), cv_iv("y ~ x + [d ~ z] | worker", data))
    assert_same(cv_ols("y ~ x | 0", data), cv_ols("y ~ x", data))
    for formula, message in [
        ("y ~ x | a | b", "one bar"),
        ("y ~ x | g * year", r"cross them with \^"),
    ]:
        with pytest.raises(ValueError, match=message):
            cv_ols(formula, data)
    with pytest.raises(ValueError, match="only cv_ols"):
        cvecon.cv_ridge("y ~ x | worker", data)


@pytest.mark.parametrize("cluster", ["firm", ["firm", "team"]])
def test_clusters_leave_the_folds_alone_and_match_statsmodels(cluster):
    data = workers(200, 40, 5)
    result = cv_ols("y ~ x", data, cluster=cluster)
    assert result.cv_error == cv_ols("y ~ x", data).cv_error
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": data[cluster].to_numpy()}}
    mean = sm.OLS(result.pointwise.loss.to_numpy(), np.ones(len(data))).fit(**robust)
    assert result.std_error("wald") == pytest.approx(mean.bse[0])
    assert result.full_fit.bse.to_numpy() == pytest.approx(smf.ols("y ~ x", data).fit(**robust).bse)
    with pytest.raises(ValueError, match="same cluster="):
        result.compare(cv_ols("y ~ 1", data))


@pytest.mark.parametrize("count", [24, 280])
@pytest.mark.parametrize(
    ("formula", "model", "dummies"),
    [
        ("y ~ x", "twoway", "C(worker) + C(year)"),
        ("y ~ x + C(worker):year", "twoway", "C(worker) + C(worker):I(year - 2000) + C(year)"),
        ("y ~ x | worker[year]", "pooled", "C(worker) + C(worker):I(year - 2000)"),
        ("y ~ x + TimeEffects", "pooled", "C(year)"),
    ],
)
def test_a_counterfactual_is_the_imputation_estimator(count, formula, model, dummies):
    data = workers(count, 5, 7).query("worker % 7 > 0 or year > 2001")
    panel = {"entity": "worker", "time": "year", "first_origin": 2004, "weights": "weight"}
    result = cv_panel(
        formula, data, model=model, target="counterfactual", folds="team_fold", **panel
    )
    X, root = np.asarray(patsy.dmatrix(f"x + {dummies}", data)), np.sqrt(data.weight.to_numpy())
    assert result.nobs == 2 * count
    for fold in range(4):
        test = ((data.team_fold == fold) & (data.year > 2004)).to_numpy()
        coef = np.linalg.lstsq((X * root[:, None])[~test], (data.y * root)[~test], rcond=1e-10)[0]
        assert result.pointwise.predicted[data.index[test]].to_numpy() == pytest.approx(
            X[test] @ coef
        )
    assert abs(result.adjusted / result.cv_error - 1) < 0.05


@pytest.mark.parametrize("model", ["twoway", "re", "fd"])
def test_a_counterfactual_never_reads_the_later_outcomes_of_its_own_fold(model):
    data = workers(40, 5, 7)
    later = (data.team_fold == 0) & (data.year > 2003)
    panel = {"entity": "worker", "time": "year", "first_origin": 2003, "folds": "team_fold"}
    before, after = (
        cv_panel("y ~ x", each, model=model, target="counterfactual", **panel).pointwise.query(
            "fold == 0"
        )
        for each in (data, data.assign(y=data.y + 50 * later))
    )
    assert after.predicted.to_numpy() == pytest.approx(before.predicted)
    with pytest.raises(ValueError, match="lags of the outcome"):
        cv_panel("y ~ lag(y)", data, model=model, target="counterfactual", **panel)


def test_panels_with_more_periods_than_individuals_equal_dummies():
    data = workers(10, 3, 260).assign(f=lambda d: d.worker % 5)
    result = cv_panel(
        "y ~ x", data, entity="worker", time="year", model="twoway", target="within", folds="f"
    )

    def predict(train, test):
        fit = smf.ols("y ~ x + C(worker) + C(year)", train).fit()
        error = test.y - fit.predict(test.assign(worker=train.worker.iloc[0]))
        return test.y - error + error.groupby(test.worker).transform("mean")

    assert result.pointwise.predicted.to_numpy() == pytest.approx(by_fold(data, predict, "f"))


def test_a_rival_that_learns_the_same_effects_is_compared_at_the_same_size():
    data = workers(300, 5, 4)
    effects, pooled = cv_ols("y ~ x | worker", data), cv_ols("y ~ x", data)
    rivals = [
        cvecon.cv_learner("y ~ x + C(worker)", data, learner=Ridge(1e-4)),
        cvecon.cv_ridge("y ~ x + C(worker)", data, penalty=1e-7),
        cvecon.compare([effects, pooled]).average([0.99, 0.01]),
    ]
    for rival in rivals:
        pair = effects.compare(rival)
        assert pair.adjusted == pytest.approx(pair.difference) and "on the folds" in text(pair)
    blind = effects.compare(cvecon.cv_learner("y ~ x", data, learner=Ridge()))
    assert blind.adjusted < blind.difference - 0.05


def test_slopes_alone_refuse_to_predict_new_rows():
    with pytest.raises(ValueError, match="cannot predict new rows"):
        cv_ols("y ~ x + w | worker", workers()).full_fit.predict(workers()[["x", "w"]])


def test_quantiles_with_many_levels_equal_dummies(with_dummies):
    data = workers(260, 5, 6)
    options = {"k": 2, "q": 0.5}
    ours = cvecon.cv_quantreg("y ~ x + w + C(worker)", data, **options)
    plain = with_dummies(cvecon.cv_quantreg, "y ~ x + w + C(worker)", data, **options)
    assert absorbs(ours)
    assert ours.pointwise.predicted.to_numpy() == pytest.approx(plain.pointwise.predicted, abs=1e-6)


def counties(seed, count=60, periods=5):
    """Rates whose noise falls with the population. Some counties have no events."""
    rng, ids = np.random.default_rng(seed), np.repeat(np.arange(count), periods)
    people, x = np.exp(1.5 * rng.normal(size=count))[ids], rng.normal(size=len(ids))
    events = rng.poisson(np.exp(x / 2 + rng.normal(-0.5, 1, count)[ids]))
    columns = {"id": ids, "t": np.arange(len(ids)) % periods, "x": x, "people": people}
    y = x + rng.normal(size=len(ids)) / np.sqrt(people)
    return pd.DataFrame({**columns, "y": y, "events": events, "rate": events / people})


def test_weighted_clusters_get_the_sampling_spread():
    results = [
        cv_ols("y ~ x", counties(seed, 200, 10), weights="people", cluster="id")
        for seed in range(60)
    ]
    spread = np.std([each.adjusted for each in results])
    assert np.median([each.bse for each in results]) == pytest.approx(spread, rel=0.25)


@pytest.mark.parametrize("count", [60, 300])
@pytest.mark.parametrize("outcome", ["events", "rate"])
@pytest.mark.parametrize(
    ("family", "power"),
    [
        (sm.families.Poisson(), 1),
        (sm.families.Tweedie(var_power=1.5), 0.5),
    ],
)
def test_levels_of_zeros_follow_the_outcomes_unit(family, power, outcome, count):
    data = counties(0, count)
    plain, tiny = (
        cv_glm(f"I({outcome} * {unit}) ~ x | id", data, family=family) for unit in (1, 1e-6)
    )
    assert "Firth" in text(plain)
    for name in ("cv_error", "adjusted", "bse"):
        assert getattr(tiny, name) == pytest.approx(getattr(plain, name) * 1e-6**power, rel=1e-5)


@pytest.mark.parametrize("family", ["tweedie", "gaussian"])
def test_every_log_link_gives_a_level_of_zeros_half_an_event(family):
    data = counties(0).assign(fold=lambda d: d.t)
    kinds = {
        "tweedie": sm.families.Tweedie(var_power=1.5),
        "gaussian": sm.families.Gaussian(sm.families.links.Log()),
    }
    predicted = cv_glm("events ~ 1 | id", data, family=kinds[family], folds="fold").pointwise
    none = data.groupby("id").events.transform("sum") == data.events
    assert none.any() and predicted.predicted[none].to_numpy() == pytest.approx(0.5 / 4)


def test_counterfactuals_share_one_benchmark():
    data, panel = counties(0, 30, 12), {"entity": "id", "time": "t", "first_origin": 5}
    own_mean = data.id.map(data[data.t <= 5].groupby("id").y.mean())
    benchmark = np.square(data.y - own_mean)[data.t > 5].mean()
    for formula in ("y ~ x", "y ~ x | id[t]"):
        result = cv_panel(formula, data, model="twoway", target="counterfactual", **panel)
        assert result.score("r2").value == pytest.approx(1 - result.cv_error / benchmark)
    assert "EntityEffects" not in result.importance()


@pytest.mark.parametrize(
    ("formula", "message"), [("y ~ x | id[year]", "needs numbers"), ("y ~ x | (id + t)", "Join")]
)
def test_effects_that_would_mean_something_else_are_refused(formula, message):
    data = counties(0).assign(year=lambda d: pd.Categorical(d.t))
    with pytest.raises(ValueError, match=message):
        cv_ols(formula, data)


def test_thin_levels_cluster_whatever_predicts_the_rows():
    data = counties(0).assign(y=lambda d: d.x + 3 * np.sin(d.id) + np.cos(d.index))
    effects_model, plain = cv_ols("y ~ x | id", data), cv_ols("y ~ x", data)
    whole_levels = cv_ols("y ~ x | id", data, folds=data.id % 5)
    selected = cvecon.compare([effects_model, plain]).select()
    for each in (whole_levels, selected, plain.compare(effects_model)):
        assert "clustered, 60 groups" in text(each)


def test_an_absorbed_iv_counts_its_effects():
    data = counties(0, 1000, 2).assign(z=lambda d: d.x)
    data["y"] = data.x + np.random.default_rng(1).normal(size=2000)
    ours = cv_iv("y ~ 1 | id | x ~ z", data).full_fit
    dummies = smf.ols("y ~ x + C(id)", data).fit(cov_type="HC1")
    assert ours.std_errors["x"] == pytest.approx(dummies.bse["x"], rel=1e-3)
    assert ours.df_resid == dummies.df_resid
