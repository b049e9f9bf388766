"""Forecasts use only what was known, on the dates that the user meant."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from statsmodels.tsa.filters.hp_filter import hpfilter  # noqa: F401

import cvecon
from cvecon import cv_ar
from tests.data import assert_same, make_series, text

ROLL = {"scheme": "rolling", "first_origin": "1984Q4"}


@pytest.fixture
def macro():
    data = sm.datasets.macrodata.load_pandas().data
    return data.set_axis(pd.period_range("1959Q1", periods=len(data), freq="Q"))


def test_a_comparison_does_not_retrain_rolling_forecasts(macro):
    names, ahead = ["infl", "unemp", "tbilrate"], {"horizon": 8, **ROLL}
    values = macro[names].to_numpy()
    forecasts = [
        sm.tsa.VAR(values[:t]).fit(4).forecast(values[:t], 8)[-1, 0] for t in range(104, 196)
    ]
    macro["late"] = macro.m1.mask(macro.year < 1990)
    models = {
        "VAR": cvecon.cv_var(names, macro, lags=4, multistep="iterated", **ahead).equations["infl"],
        "walk": cvecon.cv_naive("infl", macro, **ahead),
    }
    errors = (macro.infl[111:] - forecasts) ** 2
    assert cvecon.compare(models).table.cv_error["VAR"] == pytest.approx(errors.mean())
    late = cv_ar(
        "infl ~ lag(late)", macro, lags=1, horizon=8, scheme="rolling", first_origin="1999Q4"
    )
    race = cvecon.compare({**models, "late": late})
    assert race.table.cv_error["VAR"] == pytest.approx(errors["2001Q4":].mean())
    assert "kept its own training rows" in text(race)


def test_panel_futures_keep_their_training_rows(data):
    data = data.assign(id=data.time // 8, t=data.time % 8)
    data["late"] = data.w.mask((data.t < 2) | (data.id == 3))
    fit = partial(cvecon.cv_panel, data=data, entity="id", time="t", model="fe", target="future")
    whole, late = fit("y ~ x", first_origin=3), fit("y ~ late", first_origin=3)
    expected = (whole.pointwise.loss - late.pointwise.loss).dropna()
    test = whole.compare(late)
    assert (test.difference, test.nobs) == pytest.approx((expected.mean(), len(expected)))
    assert test.bse == pytest.approx(late.compare(whole).bse)


@pytest.mark.parametrize(
    "formula",
    [
        "infl ~ lag(hpfilter(realgdp)[0], 1)",
        "infl ~ lag(unemp.rolling(5, center=True).mean(), 1)",
        "infl ~ lag(unemp.rolling(3, center=True).mean(), 1)",
        "infl ~ lag(macro.unemp.rolling(5, center=True).mean(), 1)",
        "infl ~ unemp.shift(-1)",
        "infl ~ lag(unemp.groupby(year).transform('mean'), 1)",
        "infl ~ lag(holes.interpolate(), 1)",
        "infl ~ I(lag(unemp - unemp.mean(), 1) ** 2)",
        "infl ~ pd.qcut(lag(unemp, 1), 4)",
        "infl.shift(-4) ~ unemp",
    ],
)
def test_terms_that_look_ahead_are_refused(macro, formula):
    macro["holes"] = macro.unemp.mask(macro.index == "1970Q1")
    with pytest.raises(ValueError, match="later periods"):
        cvecon.cv_ols(formula, macro, time=macro.index, **ROLL)


@pytest.mark.parametrize(
    ("term", "same"),
    [
        ("lag((unemp - unemp.mean()) / unemp.std(), 1)", "lag(unemp, 1)"),
        ("lag(unemp.rolling(3, center=True).mean(), 2)", "lag(unemp.rolling(3).mean(), 1)"),
        ("lag(macro.unemp.diff(), 1)", "lag(unemp.diff(), 1)"),
    ],
)
def test_terms_that_only_seem_to_are_not(macro, term, same):
    first, second = (cv_ar(f"infl ~ {each}", macro, lags=1, **ROLL) for each in (term, same))
    assert first.cv_error == pytest.approx(second.cv_error)


def test_caveats_reach_every_table(macro):
    peeks, honest = (cv_ar(f, macro, lags=2, horizon=4) for f in ("infl ~ unemp.diff()", "infl"))
    note = "Assumed known in the period that is predicted: unemp.diff()"
    assert f"peeks: {note}" in text(cvecon.compare({"peeks": peeks, "honest": honest}))
    assert f"Second model: {note}" in text(honest.compare(peeks))


@pytest.mark.parametrize(
    "index",
    [
        lambda dates: dates.date,
        lambda dates: pd.Index(dates, dtype=pd.ArrowDtype(pa.timestamp("ns"))),
        lambda dates: dates.strftime("%Y-%m-%d"),
        lambda dates: dates.strftime("%b %Y"),
    ],
)
def test_a_newest_first_frame(macro, index):
    dated = macro.set_axis(index(macro.index.to_timestamp()))[::-1]
    options = {"lags": 2, "scheme": "rolling"}
    assert_same(cv_ar("infl", dated, **options), cv_ar("infl", macro, **options))


def test_an_index_that_is_not_dates():
    series = make_series()
    assert "row order" in text(cv_ar("y", series[::-1], lags=1))
    assert "row order" not in text(cv_ar("y", series, lags=1, time="t"))
    with pytest.raises(ValueError, match="time="):
        cv_ar("y", series.set_axis(range(2000, 1850, -1)), lags=1)


def test_a_trending_outcome_is_forecast_in_real_time(macro):
    cpi = macro.cpi.to_numpy()
    errors = [cpi[t] - sm.tsa.AutoReg(cpi[:t], 2).fit().forecast(1)[0] for t in range(101, 203)]
    result = cv_ar("cpi", macro, lags=2)
    assert result.cv_error == pytest.approx(np.mean(np.square(errors)))
    r2 = float(result.summary().as_frame(digits=8).loc["Out-of-sample R2", "estimate"])
    assert r2 == pytest.approx(1 - result.cv_error / np.mean(np.diff(cpi)[100:] ** 2))
    assert "against the random walk" in text(result)
    assert "origins" in text(cvecon.cv_ols("cpi ~ lag(m1, 1)", macro, time=macro.index))
    assert "blocks" in text(cv_ar("infl", macro, lags=2))
    assert "understate the error" in text(cv_ar("cpi", macro, 10, lags=2))
    system = cvecon.cv_var(["infl", "cpi"], macro, lags=2).equations["infl"]
    assert "origins" in text(system.compare(cv_ar("infl", macro, lags=2)))


def test_which_outcomes_count_as_trending():
    def share_rolled(series):
        return np.mean(["origins" in text(cv_ar(each, lags=1)) for each in series])

    noise = np.random.default_rng(0).normal(size=(100, 200))
    assert share_rolled(noise.cumsum(axis=1)) >= 0.96  # the rule is a test at 1%
    assert share_rolled(noise + np.arange(200) / 80) >= 0.96
    assert share_rolled(make_series(200, (0.7,), seed).y for seed in range(100)) <= 0.02


def test_first_origin_in_a_fiscal_year():
    series = make_series().set_axis(pd.period_range("1990Q1", periods=150, freq="Q-MAR"))
    for origin, first in (("2010Q1", "2010Q2"), ("2010", "2011Q1")):
        result = cv_ar("y", series, lags=1, scheme="rolling", first_origin=origin)
        assert str(result.pointwise.index[0]) == first


def test_polars_dates_with_a_time_zone():
    series = make_series().assign(when=pd.bdate_range("2020-01-01", periods=150, tz="Asia/Tokyo"))
    options = {"lags": 2, "time": "when", "scheme": "rolling", "first_origin": "2020-04-15"}
    assert_same(cv_ar("y", pl.from_pandas(series), **options), cv_ar("y", series, **options))


MONTHS, WEEKS = (pd.date_range("1970-01-01", periods=150, freq=f) for f in ("MS", "W-MON"))
PACKED = {
    "yyq": 10 * (60 + np.arange(150) // 4) + np.arange(150) % 4 + 1,
    "yymm": MONTHS.strftime("%y%m").astype(int),
    "yyyyww": WEEKS.strftime("%G%V").astype(int),
    "iso weeks": WEEKS.strftime("%G-W%V"),
    "yyyyddd": pd.date_range("1971-10-01", periods=150).strftime("%Y%j").astype(int),
    "month starts in days": (MONTHS - pd.Timestamp("1960")).days,
    "working days in days": (pd.bdate_range("2020", periods=150) - pd.Timestamp("1960")).days,
    "2005:01": MONTHS.strftime("%Y:%m"),
    "Jan 2005": MONTHS.strftime("%b %Y"),
    "01jan2005": MONTHS.strftime("%d%b%Y").str.lower(),
}


@pytest.mark.parametrize("name", PACKED)
def test_packed_times_lose_no_rows(name):
    series = make_series().assign(when=PACKED[name])
    assert_same(cv_ar("y", series[::-1], lags=2, time="when"), cv_ar("y", series, lags=2))


@pytest.mark.parametrize(
    ("dates", "layout", "remedy"),
    [
        (pd.date_range("1995", periods=150, freq="MS"), "%y%m", "Add the century"),
        (pd.date_range("1995", periods=150), "%y%m%d", "pd.to_datetime"),
    ],
)
def test_packed_times_that_are_ambiguous(dates, layout, remedy):
    series = make_series().assign(when=dates.strftime(layout).astype(int))
    with pytest.raises(ValueError, match=remedy):
        cv_ar("y", series, lags=2, time="when")


def test_advice_does_not_name_a_lag_that_the_model_has():
    shocks = np.random.default_rng(0).normal(size=1012)
    series = shocks[12:] + 0.95 * shocks[:-12]
    assert "Add lag 12" in cv_ar(series, lags=2).ts_diagnostics().verdict
    found = cv_ar(series, lags=13).ts_diagnostics(20).verdict
    assert "most at lag 12" in found and "already in the model" in found
