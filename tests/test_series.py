"""Time series against plain loops."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import cvecon
from cvecon import cv_ar
from tests.cases import cubic
from tests.data import assert_same, make_series, text


@pytest.fixture
def series():
    return make_series()


def embedded(y, lags):
    return np.column_stack([np.ones(len(y)), *(np.roll(y, lag) for lag in lags)])[
        max(lags) :
    ], np.asarray(y)[max(lags) :]


@pytest.mark.parametrize(
    ("options", "blocks", "gap"),
    [
        ({}, 10, 6),
        ({"gap": 0, "k": 4}, 4, 0),
        ({"scheme": "hblock", "gap": 3}, None, 3),
        ({"scheme": "kfold", "k": "loo"}, None, 0),
        ({"horizon": 8}, 10, 9),
    ],
)
def test_blocks_leave_a_gap(series, options, blocks, gap):
    horizon = options.get("horizon", 1)
    X, y = embedded(series.y, [horizon, horizon + 1])
    rows, expected = np.arange(len(y)), []
    for test in np.array_split(rows, blocks or len(y)):
        train = (rows < test[0] - gap) | (rows > test[-1] + gap)
        expected.extend(X[test] @ np.linalg.lstsq(X[train], y[train], rcond=None)[0])
    result = cv_ar("y", series, lags=2, **options)
    assert result.pointwise.predicted.to_numpy() == pytest.approx(expected)
    assert result.adjusted == result.cv_error


def test_hv_block_averages_each_row_over_the_sliding_blocks(series):
    X, y = embedded(series.y[:60], [1])
    rows, losses = np.arange(59), np.zeros(59)
    for centre in range(-2, 61):
        test, train = np.abs(rows - centre) <= 2, np.abs(rows - centre) > 2 + 3
        losses[test] += (
            y[test] - X[test] @ np.linalg.lstsq(X[train], y[train], rcond=None)[0]
        ) ** 2 / 5
    assert cv_ar(
        "y", series[:60], lags=1, scheme="hvblock", gap=3
    ).pointwise.loss.to_numpy() == pytest.approx(losses)


def test_cosine_variance(series):
    result = cv_ar("y", series, lags=1)
    loss = result.pointwise.loss.to_numpy()
    n, count = len(loss), int(1.5 * len(loss) ** (1 / 3))
    cosines = np.sqrt(2 / n) * np.cos(
        np.pi * np.outer(np.arange(1, count + 1), np.arange(n) + 0.5) / n
    )
    assert result.std_error("wald") ** 2 == pytest.approx(
        np.sum((cosines @ loss) ** 2) / (count * n)
    )


@pytest.mark.parametrize("window", [None, 50])
@pytest.mark.parametrize(("horizon", "multistep"), [(1, "direct"), (3, "direct"), (4, "iterated")])
def test_rolling_origin_knows_only_the_past(series, window, horizon, multistep):
    y, expected = series.y.to_numpy(), []
    for known in range(70, len(y) - horizon + 1):
        past = y[known - (window or known) : known]
        if multistep == "iterated":
            expected.append(sm.tsa.AutoReg(past, [1, 3]).fit().forecast(horizon)[-1])
        else:
            expected.append(
                np.linalg.lstsq(*embedded(past, [horizon, horizon + 2]), rcond=None)[0]
                @ [1, past[-1], past[-3]]
            )
    options = {
        "lags": [1, 3],
        "horizon": horizon,
        "multistep": multistep,
        "scheme": "rolling",
        "window": window,
    }
    result = cv_ar("y", series, initial=70, **options)
    assert result.pointwise.predicted.to_numpy() == pytest.approx(expected)
    assert_same(result, cv_ar("y", series, first_origin=69, time="t", engine="refit", **options))
    learner = cv_ar("y", series, initial=70, learner=LinearRegression(), **options)
    assert learner.cv_error == pytest.approx(result.cv_error)


def test_var_matches_statsmodels(series):
    values = series[["y", "x"]].to_numpy()
    forecasts = [sm.tsa.VAR(values[:t]).fit(2).forecast(values[:t], 3)[-1] for t in range(100, 148)]
    errors = np.mean((values[102:] - forecasts) ** 2, axis=0)
    result = cvecon.cv_var(
        ["y", "x"], series, lags=2, horizon=3, multistep="iterated", scheme="rolling", initial=100
    )
    assert result.cv_error == pytest.approx(errors.mean())
    assert [each.cv_error for each in result.equations.values()] == pytest.approx(errors)
    assert result.full_fit.params.to_numpy() == pytest.approx(sm.tsa.VAR(values).fit(2).params)
    one_step = cvecon.cv_var(["y", "x"], series, lags=1, loss="absolute")
    assert_same(one_step.equations["y"], cv_ar("y ~ lag(x, 1)", series, lags=1, loss="absolute"))
    assert_same(
        one_step, cvecon.cv_var(["y", "x"], series, lags=1, loss="absolute", engine="refit")
    )
    assert one_step.equations["y"].compare(cv_ar("y", series, lags=3, loss="absolute")).nobs == 147
    assert one_step.ts_diagnostics(5).robust.df == 16 and one_step.ts_diagnostics().plot().axes


def test_iterated_influence_follows_the_recursion(series):
    result = cvecon.cv_var(["y", "x"], series, lags=2, horizon=3, multistep="iterated", loss=cubic)
    values, fit = series[["y", "x"]].to_numpy(), result.full_fit
    X, params = np.asarray(fit.endog_lagged), fit.params.to_numpy()

    def mean_loss(params):
        state = X[:-2]
        for _ in range(3):
            state = np.column_stack([state[:, 0], state @ params, state[:, 1:3]])
        return cubic(values[4:], state[:, 1:3]).mean()

    step = 1e-6 * len(X) * np.outer(np.linalg.solve(X.T @ X, X[10]), fit.resid.to_numpy()[10])
    assert result.pointwise.influence[12] == pytest.approx(
        (mean_loss(params + step) - mean_loss(params - step)) / 2e-6, rel=1e-5
    )


def test_trends_seasons_and_predictors(series):
    dated = series.set_axis(pd.period_range("1980Q1", periods=150, freq="Q"))
    result = cv_ar(dated.y, lags=[1, 4], trend="ct", seasonal=True)
    assert result.full_fit.forecast(2).to_numpy() == pytest.approx(
        sm.tsa.AutoReg(dated.y, [1, 4], "ct", True).fit().forecast(2)
    )
    made = series.assign(a=series.y.shift(2), b=series.x.shift(3))
    lagged = cv_ar("y ~ lag(x, 2) + t", series, lags=1, horizon=2, folds="fold")
    assert lagged.cv_error == pytest.approx(
        cvecon.cv_ols("y ~ a + b + t", made, folds="fold").cv_error
    )
    assert "Assumed known in the period that is predicted: t." in text(lagged)
    with pytest.raises(ValueError, match=r"future of lag\(x, 1\)"):
        cv_ar("y ~ lag(x, 1)", series, lags=1, horizon=2, multistep="iterated")


BUSINESS = pd.bdate_range("2020-01-01", periods=153).delete([13, 60, 61])
TIMES = {
    "years": np.arange(1850, 2000),
    "five-yearly": np.arange(150) * 5,
    "year text": [str(year) for year in range(1850, 2000)],
    "decimal months": np.round(1990 + np.arange(150) / 12, 3),
    "packed months": pd.period_range("1990-01", periods=150, freq="M").strftime("%Y%m").astype(int),
    "dotted quarters": 1980.1 + np.arange(150) // 4 + np.arange(150) % 4 / 10,
    "dotted quarter text": [f"{1980 + t // 4}.{t % 4 + 1}" for t in range(150)],
    "two days of quarter hours": pd.date_range("2020-01-01 09:00", periods=150, freq="15min"),
    "quarter text": pd.period_range("1980Q1", periods=150, freq="Q").astype(str),
    "periods": pd.period_range("1990-01", periods=150, freq="M"),
    "month ends": pd.period_range("1990-01", periods=150, freq="M")
    .to_timestamp(how="end")
    .normalize(),
    "iso text": pd.date_range("1990-01-01", periods=150, freq="QS").strftime("%Y-%m-%d"),
    "dates": pd.date_range("2020-01-01", periods=150).date,
    "weeks": pd.date_range("2020-01-03", periods=150, freq="7D")
    - pd.to_timedelta(1 * (np.arange(150) == 20), "D"),
    "trading days": BUSINESS,
    "hours over a clock change": pd.date_range(
        "2021-03-25", periods=150, freq="60min", tz="Europe/Paris"
    ),
    "opening hours": BUSINESS[:25].repeat(6) + pd.to_timedelta(np.tile(np.arange(10, 16), 25), "h"),
}


@pytest.mark.parametrize("name", TIMES)
def test_any_calendar_in_any_order(series, name):
    dated = series.assign(when=TIMES[name])
    assert_same(
        cv_ar("y", dated.sample(frac=1, random_state=0), lags=2, time="when"),
        cv_ar("y", series, lags=2),
    )
    hole = list(range(40, 50)) if name == "trading days" else [40]
    gapped = cv_ar("y", dated.drop(hole), lags=2, time="when")
    assert_same(gapped, cv_ar(series.y.mask(series.index.isin(hole)), lags=2))
    assert gapped.nobs == 150 - len(hole) - 4


def test_first_origin_as_a_date(series):
    dated = series.assign(when=pd.date_range("1990-01-01", periods=150, freq="MS"))
    for origin in ("1996", "1996-12", pd.Timestamp("1996-12-01")):
        assert (
            cv_ar("y", dated, lags=1, time="when", scheme="rolling", first_origin=origin).nobs
            == 150 - 84
        )


@pytest.mark.parametrize(
    ("when", "message"),
    [
        (np.arange(150) // 2, "repeated"),
        (pd.date_range("2020-01-01", periods=150).strftime("%d/%m/%Y"), "ambiguous"),
        (np.cumsum(np.random.default_rng(0).exponential(size=150)), "evenly spaced"),
    ],
)
def test_bad_times(series, when, message):
    with pytest.raises(ValueError, match=message):
        cv_ar("y", series.assign(when=when), lags=1, time="when")


def test_benchmarks_and_lag_selection(series):
    walk, mean = (
        cvecon.cv_naive("y", series, horizon=2),
        cvecon.cv_naive(series.y, forecast="mean", horizon=2),
    )
    assert walk.cv_error == pytest.approx((series.y.diff(2) ** 2).mean())
    models = {
        "walk": walk,
        "mean": mean,
        "iterated": cv_ar("y", series, lags=3, horizon=2, multistep="iterated"),
    }
    table = cvecon.compare(models, baseline="walk").table
    assert table.nobs.nunique() == 1 and table.relative["walk"] == 1 > table.relative["iterated"]
    orders = cvecon.select_lags("y ~ lag(x, 1)", series, maxlag=4, trend="ct")
    separate = cvecon.compare(
        {p: cv_ar("y ~ lag(x, 1)", series, lags=p, trend="ct") for p in range(1, 5)}
    )
    pd.testing.assert_frame_equal(orders.table.drop(columns="whiteness_pvalue"), separate.table)
    assert orders.table.whiteness_pvalue[2] == pytest.approx(
        separate.results[2].ts_diagnostics().robust.pvalue
    )
    assert 2 in orders.confidence_set()
    with pytest.raises(ValueError, match="horizon"):
        walk.compare(cv_ar("y", series, lags=1))


@pytest.mark.parametrize("options", [{}, {"scheme": "rolling"}])
def test_subsampling_in_blocks(series, options):
    first, second = cv_ar("y", series, lags=2, **options), cvecon.cv_naive("y", series, **options)
    low, high = first.compare(second, method="subsampling", draws=30).conf_int(0.2)
    assert low < high < 0.3


def test_whiteness_statistics(series):
    result = cv_ar("y", series, lags=2, folds="fold")
    e = (result.pointwise.observed - result.pointwise.predicted).to_numpy()
    found, theirs = result.ts_diagnostics(12), sm.stats.acorr_ljungbox(e, [12], model_df=2).iloc[0]
    assert (found.ljung_box.statistic, found.ljung_box.pvalue, found.ljung_box.df) == pytest.approx(
        (*theirs, 10)
    )
    products = [(e - e.mean())[k:] * (e - e.mean())[:-k] for k in range(1, 13)]
    assert found.robust.statistic == pytest.approx(sum(p.sum() ** 2 / (p @ p) for p in products))
    ahead = cv_ar("y", series, lags=2, horizon=3, folds="fold")
    r = sm.tsa.acf(ahead.pointwise.observed - ahead.pointwise.predicted, nlags=12)
    n = ahead.nobs
    expected = (
        n * (n + 2) * sum(r[k] ** 2 / (n - k) for k in range(3, 13)) / (1 + 2 * np.sum(r[1:3] ** 2))
    )
    assert (
        ahead.ts_diagnostics().ljung_box.statistic,
        ahead.ts_diagnostics().ljung_box.df,
    ) == pytest.approx((expected, 10))


def test_verdicts(series):
    white = cv_ar("y", series, lags=2).ts_diagnostics()
    assert (
        "does not prove" in white.verdict
        and not white.near_unit_root
        and "row order" in text(white)
    )
    seasonal = cv_ar("y", make_series(200, (0.3, *[0] * 10, 0.6)), lags=1).ts_diagnostics()
    assert "most at lag 12" in seasonal.verdict
    persistent = cv_ar("y", make_series(100, (0.98,)), lags=1, scheme="kfold").ts_diagnostics()
    assert "unit root" in persistent.verdict and -0.1 < persistent.finite_sample_bias < -0.005
    assert cvecon.cv_ols("y ~ x", series).ts_diagnostics().finite_sample_bias is None


def test_fifteen_points(series):
    result = cv_ar(series.y[:15], lags=2)
    assert np.isfinite(result.conf_int()).all()
    assert 1 <= result.ts_diagnostics().robust.df < 10 and "Ljung-Box" in text(
        result.ts_diagnostics()
    )


@pytest.mark.parametrize("multistep", ["direct", "iterated"])
def test_a_lag_in_the_outcome_does_not_move_with_the_horizon(series, multistep):
    options = {"lags": 2, "horizon": 3, "multistep": multistep, "gap": 6}
    differenced = cv_ar("I(x - lag(x, 1)) ~ 1", series, **options)
    assert_same(differenced, cv_ar(series.x.diff(), **options))


def test_rolling_comparison_is_symmetric_when_one_series_starts_late(series):
    late = series.assign(x=series.x.mask(series.t < 20))
    first, second = (cv_ar(f, late, lags=1, scheme="rolling", initial=50) for f in ("y", "y ~ x"))
    assert first.compare(second).nobs == second.compare(first).nobs == second.nobs
    assert first.compare(second).difference == pytest.approx(-second.compare(first).difference)


@pytest.mark.parametrize(
    "entry",
    [
        partial(cv_ar, "y", lags=2, horizon=2, multistep="iterated"),
        partial(cvecon.cv_var, ["y", "x"], lags=1),
        partial(cvecon.cv_naive, "y", forecast="mean"),
        partial(cvecon.select_lags, "y", maxlag=2),
    ],
)
def test_every_option_changes_the_result_or_is_refused(series, entry):
    series = series.assign(weight=1 + series.t % 3, backwards=-series.t)
    seen = []
    for options in (
        {},
        {"k": 4},
        {"gap": 1},
        {"loss": "absolute"},
        {"folds": "fold"},
        {"time": "backwards", "k": 7},
        {"weights": "weight"},
        {"weights": "weight", "weighted_loss": False},
        *({"scheme": scheme} for scheme in ("kfold", "hblock", "hvblock", "rolling")),
        *(
            {"scheme": "kfold", **more}
            for more in ({"seed": 1}, {"repeats": 2}, {"strata": "fold"})
        ),
        *({"scheme": "rolling", name: 60} for name in ("initial", "first_origin", "window")),
    ):
        error = entry(series, **options).to_frame().cv_error.min()
        assert np.isfinite(error) and error not in seen, options
        seen.append(error)
    assert entry(series, engine="refit").to_frame().cv_error.min() == pytest.approx(seen[0])
    for options in ({"groups": "fold"}, {"repeats": 2}, {"strata": "fold"}, {"window": 60}):
        with pytest.raises(ValueError, match=r"no effect|cv_panel"):
            entry(series, **options)
