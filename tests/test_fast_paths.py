"""Each shortcut against the plain computation that it stands for."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

import cvecon
from cvecon.studies.process import Process
from tests.cases import IV, iv_moments, linear
from tests.data import assert_same, by_fold, make_data, make_series

seeds = st.integers(0, 10**6)


def assert_equals_refits(function, *args, rel=1e-7, **options):
    assert_same(function(*args, **options), function(*args, engine="refit", **options), rel)


@pytest.mark.parametrize("options", [{}, {"weights": "weight"}, {"time": "time"}])
@pytest.mark.parametrize(
    "terms", ["x + C(many)", "0 + C(many)", "x + C(ten) + C(many)", "w + x:C(many)"]
)
def test_a_factor_with_many_levels(terms, options):
    data = make_data(25_000 if "ten" in terms else 2_500)
    data["many"], data["ten"] = data.time * 7 % 113, data.time % 10
    data.loc[5, "many"] = 500
    assert_equals_refits(cvecon.cv_ols, f"y ~ {terms}", data, 3, **options)


@given(st.integers(-3, 8), st.integers(-3, 8))
def test_one_sweep_keeps_its_digits_far_from_the_origin(y_power, x_power):
    data = make_data().round(2).assign(x=lambda d: np.round(d.x * 4) / 4, y=lambda d: np.round(d.y))
    moved = data.assign(y=data.y + 2.0 ** (3 * y_power), x=data.x + 2.0 ** (3 * x_power))
    assert_same(cvecon.cv_ols("y ~ x + w", data), cvecon.cv_ols("y ~ x + w", moved))


@pytest.mark.parametrize("groups", [None, "id"])
@pytest.mark.parametrize("weighted_loss", [True, False])
def test_burmans_correction_for_many_folds(groups, weighted_loss):
    data = make_data(120)
    share = data.weight / data.weight.sum() if weighted_loss else pd.Series(1 / 120, data.index)

    def mean_loss(train):
        fit = smf.wls("y ~ x + w", train, weights=train.weight).fit()
        return share @ (data.y - fit.predict(data)) ** 2

    folds = data.groupby(groups or "time").groups.values()
    expected = mean_loss(data) - sum(share[f].sum() * mean_loss(data.drop(f)) for f in folds)
    options = {"weights": "weight", "weighted_loss": weighted_loss, "groups": groups}
    result = cvecon.cv_ols("y ~ x + w", data, "loo", **options)
    assert result.adjusted - result.cv_error == pytest.approx(expected, rel=1e-8)


@given(
    seeds,
    st.sampled_from(["EntityEffects + TimeEffects", "TimeEffects"]),
    st.sampled_from(["level", "within"]),
    st.sampled_from([None, "weight"]),
    st.sampled_from([2, 5, "loo"]),
)
@settings(max_examples=10)
def test_period_effects_in_ragged_panels(seed, effects, target, weights, k):
    data = make_data(120, seed)
    data["t"] += data.id % 3
    data.loc[1, "t"] = 9  # a period that one individual has
    data = data.sample(frac=0.85, random_state=seed)
    options = {"entity": "id", "time": "t", "target": target, "weights": weights}
    assert_equals_refits(cvecon.cv_panel, f"y ~ x + w + {effects}", data, k, **options)


def test_between_when_a_training_fold_has_equal_weights(data):
    data = data.assign(weight=data.weight.where(data.id_fold == 0, 1)).drop([4, 9, 10, 13])
    options = {"entity": "id", "model": "between", "folds": "id_fold", "weights": "weight"}
    assert_equals_refits(cvecon.cv_panel, "y ~ x + w", data, **options)


@given(
    seeds,
    st.sampled_from(["y ~ x + w + g", "y ~ 0 + x + w", "np.round(y) ~ binary + g"]),
    st.sampled_from([1e-4, 0.05, 10]),
    st.sampled_from([0, 0.2]),
    st.booleans(),
    st.sampled_from([{}, {"weights": "weight"}, {"time": "time"}]),
)
def test_support_vector_folds_solved_together(seed, formula, penalty, epsilon, scaled, options):
    model = {"penalty": penalty, "epsilon": epsilon, "standardize": scaled, "q": 0.6}
    assert_equals_refits(cvecon.cv_svr, formula, make_data(700, seed), rel=1e-5, **model, **options)


@given(seeds, st.integers(1, 4), st.integers(0, 5), st.integers(0, 3))
def test_splines_match_patsy(seed, degree, knots, decimals):
    data = make_data(seed=seed)
    data["x"] = np.round(data.x, decimals)
    term = f"bs(x, df={degree + knots}, degree={degree})"
    ours = cvecon.cv_ridge(f"y ~ {term}", data, penalty=1).full_fit.model.exog
    assert ours == pytest.approx(np.asarray(patsy.dmatrix(term, data)), abs=1e-13)


def test_multinomial_logit_matches_statsmodels(data):
    def chance(train, test):
        chances = smf.mnlogit("choice ~ x + w + g", train).fit(disp=0).predict(test).to_numpy()
        return chances[np.arange(len(test)), test.choice]

    result = cvecon.cv_mle("choice ~ x + w + g", data, folds="fold", model_class=sm.MNLogit)
    plain = smf.mnlogit("choice ~ x + w + g", data).fit(disp=0)
    assert result.cv_error == pytest.approx(-np.log(by_fold(data, chance)).mean(), rel=1e-7)
    assert np.asarray(result.full_fit.bse) == pytest.approx(np.asarray(plain.bse), rel=1e-6)


def test_moments_may_overwrite_the_instruments(data):
    def in_place(params, endog, exog, instruments):
        instruments *= (endog - exog @ params)[:, None]
        return instruments

    model = {"predict": linear, "start": [0] * 4}
    assert_same(*(cvecon.cv_gmm(IV, data, moments=f, **model) for f in (in_place, iv_moments)))


@pytest.mark.parametrize("options", [{}, {"scheme": "hblock"}, {"scheme": "rolling"}])
@pytest.mark.parametrize("horizon", [2, 5])
def test_unrolled_forecasts_of_a_system(horizon, options):
    data = make_series().drop([40, 90])
    model = {"lags": [1, 3], "trend": "ct", "horizon": horizon, "multistep": "iterated"}
    assert_equals_refits(cvecon.cv_var, ["y", "x"], data, time="t", **model, **options)


@pytest.mark.parametrize("options", [{}, {"scheme": "kfold", "weights": "weight"}])
def test_bootstrap_draws_together_equal_draws_alone(options, monkeypatch):
    monkeypatch.setattr("cvecon.studies.bootstrap.DRAWS", 60)
    data = make_series(ar=(0.9,)).assign(weight=lambda d: 1 + d.t % 3).drop([40, 90])
    result = cvecon.cv_var(["y", "x"], data, lags=2, time="t", **options)
    together = result.ts_diagnostics().finite_sample_bias
    monkeypatch.setattr("cvecon.splits.splits.Splits.sweeps", lambda *_: False)
    assert result.ts_diagnostics().finite_sample_bias == pytest.approx(together, rel=1e-8)


@pytest.mark.parametrize("model", ["fe", "twoway"])
def test_a_dominant_weight_far_from_the_origin(model, data):
    data = data.assign(y=data.y + 1e9, weight=np.where(data.time == 3, 1e7, 1))
    options = {"entity": "id", "time": "t", "weights": "weight", "weighted_loss": False}
    assert_equals_refits(cvecon.cv_panel, "y ~ x + w", data, model=model, rel=1e-5, **options)


def test_bootstrap_draws_follow_the_fitted_recursion():
    data = make_series(1300).drop([40, 510, 900])
    run = cvecon.cv_var(["y", "x"], data, lags=[1, 7], time="t")._run
    sample, coef, lags = (
        run.crossfit.main.sample,
        run.crossfit.main.fit.coef,
        run.task.design.own_lags,
    )
    X, innovations = next(Process(sample, coef, lags, 0).simulate(slice(0, 2)))
    drawn = pd.DataFrame(X[1].T @ coef + innovations[1].T, sample.step)
    for lag in lags:
        column = sample.names.index(lag.column)
        earlier = drawn[lag.equation].reindex(sample.step - lag.periods).to_numpy()
        expected = np.where(np.isnan(earlier), sample.exog[:, column], earlier)
        assert X[1, column] == pytest.approx(expected, abs=1e-10)


def test_unlinked_periods_under_a_dominant_weight(data):
    data = data.assign(t=data.t + 5 * (data.id > 30), weight=np.where(data.time == 3, 1e7, 1))
    options = {"entity": "id", "time": "t", "weights": "weight", "weighted_loss": False}
    first, second = (
        cvecon.cv_panel("y ~ x", data.assign(y=data.y + shift), model="twoway", **options)
        for shift in (0, 70)
    )
    assert_same(first, second, 1e-6)


@pytest.mark.parametrize("discrete", [False, True])
def test_quantile_folds_from_the_rows_near_the_plane_equal_refits(discrete):
    data = make_data(8000)
    data = data.assign(y=data.y.round(1), x=data.x.round()) if discrete else data
    options = {"k": 10, "q": 0.75, "weights": None if discrete else "weight"}
    fast = cvecon.cv_quantreg("y ~ x + g", data, **options)
    assert not np.isnan(fast._run.crossfit.main.fit.fold_coefs(fast._run.splits[0])).all()
    assert_same(fast, cvecon.cv_quantreg("y ~ x + g", data, engine="refit", **options), 1e-7)


def test_a_large_linear_result_works_out_its_folds_again():
    data = make_data(50_000)
    first, second = cvecon.cv_ols("y ~ x", data), cvecon.cv_ols("y ~ w", data)
    assert not isinstance(first._run.crossfit.passes[0].by_fold, np.ndarray)
    plain = [cvecon.cv_ols(f, data, loss="absolute", engine="refit") for f in ("y ~ x", "y ~ w")]
    assert_same(first.rescore("absolute"), plain[0])
    found = cvecon.compare([first, second], loss="absolute").test_pairs("refined").bse[0]
    assert found == pytest.approx(plain[0].compare(plain[1], method="refined").bse)
