"""Data as users bring it gives the result of clean data, or an error that names the cause."""

from decimal import Decimal

import dask.dataframe
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    RepeatedKFold,
    TimeSeriesSplit,
)

import cvecon
from cvecon import cv_ols, cv_quantreg
from tests.data import assert_same, by_fold, make_data, text

both = pytest.mark.parametrize("fit", [cv_ols, cv_quantreg])


@both
def test_one_mask_for_everything(data, fit):
    for row, column in enumerate(["x", "y", "id", "weight", "g", "z1"]):
        data[column] = data[column].mask(data.index == row)
    options = {"groups": "id", "weights": "weight"}
    result = fit("y ~ bs(x, df=4) + g + I(x > 0) + center(x):w", data, **options)
    assert_same(result, fit("y ~ bs(x, df=4) + g + I(x > 0) + center(x):w", data[5:], **options))
    assert "5 with missing values" in text(result)


def test_terms_may_handle_or_make_missing_values(data):
    data.loc[:9, "x"] = np.nan
    assert cv_ols("y ~ x.fillna(0) + x.isna()", data).nobs == 240
    assert cv_ols("y ~ np.where(np.isnan(x), 0, x)", data).nobs == 240
    assert cv_ols("y ~ x.shift(1)", data).nobs == 229
    assert cv_ols("y ~ pd.cut(w, [-1, 0, 1])", data).nobs == data.w.between(-1, 1).sum()


@pytest.mark.parametrize(
    "formula",
    [
        "np.log(level) ~ x",
        "y ~ np.log(level)",
        "y ~ bs(np.log(level), df=4)",
        "y ~ np.log(level - 0.01)",
        "y ~ I(1 / level)",
    ],
)
def test_non_finite_values_name_the_term_and_rows(data, formula):
    data.loc[[7, 19], "level"] = 0
    with pytest.raises(ValueError, match=r"level.*rows 7, 19"):
        cv_ols(formula, data)


@both
@pytest.mark.parametrize(
    "index",
    [
        np.arange(240)[::-1],
        np.arange(240) % 7,
        pd.MultiIndex.from_product([range(60), list("abcd")]),
    ],
)
def test_any_index(data, fit, index):
    data.loc[4, "x"] = np.nan
    relabelled = data.set_axis(index)
    result = fit("y ~ x + g", relabelled)
    assert_same(result, fit("y ~ x + g", data))
    assert result.pointwise.index.equals(relabelled.index.delete(4))
    assert result.compare(fit("y ~ w", relabelled)).nobs == 239


CONVERSIONS = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda d: d.astype(object),
    "decimal": lambda d: d.assign(w=d.w.map(Decimal)),
    "narrow": lambda d: d.assign(t=d.t.astype(np.int8)),
    "unused category": lambda d: d.assign(g=pd.Categorical(d.g, list("_abc"))),
    "polars": pl.from_pandas,
    "polars categories": lambda d: pl.from_pandas(d).with_columns(pl.col("g").cast(pl.Categorical)),
    "lazy polars": lambda d: pl.from_pandas(d).lazy(),
    "arrow table": pa.Table.from_pandas,
    "duckdb": lambda d: duckdb.from_arrow(pa.Table.from_pandas(d)),
    "dask": lambda d: dask.dataframe.from_pandas(d.convert_dtypes(), 3),
    "dict": lambda d: d.to_dict("list"),
}


@pytest.mark.parametrize("name", CONVERSIONS)
def test_any_dtypes(data, name):
    data = data.assign(flag=(data.z1 > 0).astype(object), t=data.t * 30)
    for row, column in enumerate(["x", "g", "flag", "count"]):
        data[column] = data[column].mask(data.index == row)
    formula = "y ~ x + w + g + flag + C(count > 1) + I(t ** 2) + I(g == 'a'):x"
    converted = cv_ols(formula, CONVERSIONS[name](data), groups="id")
    assert_same(converted, cv_ols(formula, data.dropna().astype({"flag": bool}), groups="id"))


@pytest.mark.parametrize(
    "convert",
    [pa.table, duckdb.from_df, lambda d: pa.table(d).to_pandas(types_mapper=pd.ArrowDtype)],
)
def test_a_declared_order_survives_any_frame(data, convert):
    levels = pd.Categorical.from_codes(data.binary, ["low", "high"], ordered=True)
    for frame in (data.assign(pay=levels), data.assign(pay=levels)[::-1]):
        frame = frame.reset_index(drop=True)
        found, expected = (cvecon.cv_logit("pay ~ x", each) for each in (convert(frame), frame))
        assert found.pointwise.predicted.to_numpy() == pytest.approx(expected.pointwise.predicted)


@pytest.mark.parametrize("fit", [cv_ols, cvecon.cv_logit])
def test_boolean_and_text_outcomes(data, fit):
    plain = fit("binary ~ x", data)
    assert_same(fit("I(binary == 1) ~ x", data), plain)
    worded = fit("binary ~ x", data.assign(binary=data.binary.map({0: "no", 1: "yes"})))
    assert_same(worded, plain)
    assert "1 for yes" in text(worded)
    with pytest.raises(ValueError, match="3 categories"):
        fit("g ~ x", data)


@pytest.mark.parametrize("term", ["x", "np.log(x)", "x:w", "center(x)"])
@pytest.mark.parametrize("bad", ["1,5", "n/a"])
def test_numbers_that_arrived_as_text(data, term, bad):
    data["x"] = data.x.abs().round(2).astype(str).mask(data.index == 9, bad)
    with pytest.raises(ValueError, match=f"'x' holds numbers as text, such as '{bad}'"):
        cv_ols(f"y ~ {term}", data)


def test_codes_as_text_need_c(data):
    assert_same(cv_ols("y ~ C(t)", data.astype({"t": str})), cv_ols("y ~ C(t)", data))


@both
def test_a_level_seen_once_is_predicted_without_its_term(data, fit):
    data.loc[0, "g"] = "A"
    result = fit("y ~ x + C(g)", data, folds="fold")
    assert result.pointwise.predicted[0] == pytest.approx(
        fit("y ~ x", data, folds="fold").pointwise.predicted[0]
    )
    assert "1 row was not identified" in text(result)
    for formula in ("y ~ x + C(g, Sum)", "y ~ 0 + g + x", "y ~ x + C(g, Treatment('c'))"):
        assert_same(fit(formula, data, folds="fold"), result)
    assert_same(fit("y ~ x + g", data.replace({"g": {"A": "z"}}), folds="fold"), result)
    with pytest.raises(ValueError, match=r"cannot identify C\(g\) for row 0"):
        fit("y ~ x + C(g)", data, unseen="raise")


def test_an_empty_cell_drops_only_the_interaction(data):
    data = data[
        (data.g != "a") | (data.t != 0) | (data.index == data.query("g == 'a' and t == 0").index[0])
    ]
    row = data.query("g == 'a' and t == 0").index[0]
    expected = cv_ols("y ~ g + C(t) + x * w", data, folds="fold").pointwise.predicted[row]
    for formula in ("y ~ g * C(t) + x * w", "y ~ g:C(t) + x * w"):
        assert cv_ols(formula, data, folds="fold").pointwise.predicted[row] == pytest.approx(
            expected
        )


@pytest.mark.parametrize("k", [5, "loo"])
@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_leverage_one_and_a_slope_from_one_row(data, k, engine):
    data = data.assign(spike=1.0 * (data.index == 3), g=data.g.mask(data.index < 2, "pair"))
    options = {"k": k, "engine": engine}
    assert cv_ols("y ~ spike + x", data, **options).pointwise.predicted[3] == pytest.approx(
        cv_ols("y ~ x", data, k).pointwise.predicted[3]
    )
    slopes, common = (
        cv_ols(f, data, "loo", engine=engine).pointwise.predicted
        for f in ("y ~ g * x", "y ~ g + x")
    )
    assert slopes[0] == pytest.approx(common[0]) and slopes[5] != pytest.approx(common[5])


def test_group_dummies_with_held_out_groups(data):
    result = cv_ols("y ~ x + C(id)", data, groups="id")
    assert_same(result, cv_ols("y ~ x", data, groups="id"))
    assert "cv_panel" in text(result)


@both
def test_collinear_columns_change_nothing(data, fit):
    assert_same(
        fit("y ~ x + w + I(x - 2 * w) + g + I(g == 'a') + I(0 * x)", data),
        fit("y ~ x + w + g", data),
    )


def test_spline_knots_come_from_each_training_fold(data):
    bounded = f"y ~ bs(x, df=6, lower_bound={data.x.min()}, upper_bound={data.x.max()})"
    expected = by_fold(data, lambda train, test: smf.ols(bounded, train).fit().predict(test))
    assert cv_ols(
        "y ~ bs(x, df=6)", data, folds="fold"
    ).pointwise.predicted.to_numpy() == pytest.approx(expected)


def test_other_transforms_see_all_rows_once(data):
    made = data.assign(square=(data.x - data.x.mean()) ** 2, quartile=pd.qcut(data.w, 4))
    assert_same(
        cv_ols("y ~ I((x - x.mean()) ** 2) + pd.qcut(w, 4)", data),
        cv_ols("y ~ square + quartile", made),
    )


@pytest.mark.parametrize(
    "term",
    [
        "y.groupby(g).transform('mean')",
        "I(y - y.mean())",
        "y.shift(1)",
        "pd.qcut(y, 3)",
        "data.y.rank()",
    ],
)
def test_terms_that_read_other_outcomes_are_refused(data, term):
    with pytest.raises(ValueError, match="outcomes of other rows"):
        cv_ols(f"y ~ x + {term}", data)


def test_an_outcome_may_share_a_column_with_a_regressor(data):
    assert cv_ols("I(y / level) ~ np.log(level) + center(level)", data).nobs == 240


@both
def test_bad_scaling(data, fit):
    plain = fit("y ~ x + w", data)
    assert_same(fit("y ~ I(x * 1e-8) + I(w + 1e9)", data), plain, rel=1e-6)
    assert_same(fit("I(y + 1e8) ~ x + w", data), plain, rel=1e-6)
    assert fit("I(y * 1e-6) ~ x + w", data, loss="absolute").bse == pytest.approx(
        1e-6 * fit("y ~ x + w", data, loss="absolute").bse
    )
    data["age"] = 40 + 20 * np.tanh(data.x)
    raw = " + ".join(f"I(age ** {power})" for power in range(1, 11))
    assert_same(
        fit(f"y ~ {raw}", data),
        fit("y ~ np.polynomial.legendre.legvander((age - 40) / 20, 10)", data),
        1e-4,
    )


def test_values_are_bound_at_the_call(data):
    data.loc[0, "w"] = np.nan
    other, clean, results = cv_ols("y ~ w", data), data[1:].copy(), []
    for power in (2, 3):

        def raised(values):
            return values**power  # noqa: B023

        results.append(cv_ols("y ~ bs(raised(x), df=power + 2) + z1", data))
    expected = cv_ols("y ~ bs(x ** 2, df=4) + z1", clean).compare(other).difference
    data.loc[:, ["x", "y", "z1"]] = 0.0
    assert results[0].compare(other).difference == pytest.approx(expected)


def test_vectors_from_the_caller_and_columns_named_like_functions(data):
    outside, C = data.w.to_numpy(), 3  # noqa: F841
    data.loc[0, "x"] = np.nan
    renamed = data.rename(columns={"x": "I", "z1": "my z"})
    assert_same(
        cv_ols("y ~ I(I * C) + C(g) + outside + Q('my z')", renamed),
        cv_ols("y ~ x + g + w + z1", data),
    )


@given(
    labels=st.sampled_from(
        [[10, 20, 30, 40], list("dcba"), [0.5, -1, 7, 2], pd.date_range("2000", periods=4)]
    )
)
def test_fold_labels_of_any_type(labels):
    data = make_data()
    named = pd.Series(labels)[data.fold].to_numpy()
    result = cv_ols("y ~ x", data, folds=named)
    assert_same(result, cv_ols("y ~ x", data, folds="fold"))
    assert (result.pointwise.fold.to_numpy() == named).all()


def test_splitters(data):
    assert_same(
        cv_ols("y ~ x", data, folds=PredefinedSplit(data.fold)), cv_ols("y ~ x", data, folds="fold")
    )
    assert (
        cv_ols("y ~ x", data, folds=GroupKFold(3), groups="id")
        .pointwise.fold.groupby(data.id)
        .nunique()
        .max()
        == 1
    )
    assert_same(*(cv_ols("y ~ x", data, folds=KFold(3, shuffle=True)) for _ in range(2)))

    class Purged:
        def split(self, X, y, groups):
            return ((train[10:], test) for train, test in KFold(3).split(X))

    first = smf.ols("y ~ x", data[90:]).fit().predict(data[:80])
    assert cv_ols("y ~ x", data, folds=Purged()).pointwise.predicted[
        :80
    ].to_numpy() == pytest.approx(first)


@given(n=st.integers(30, 200), k=st.integers(2, 7), seed=st.integers(0, 99))
def test_generated_folds_are_even_and_keep_groups_and_strata(n, k, seed):
    data = make_data(n)
    assert np.ptp(cv_ols("y ~ x", data, k, seed=seed).pointwise.fold.value_counts()) <= 1
    assert (
        cv_ols("y ~ x", data, k, seed=seed, groups="id")
        .pointwise.fold.groupby(data.id)
        .nunique()
        .max()
        == 1
    )
    counts = pd.crosstab(data.g, cv_ols("y ~ x", data, k, seed=seed, strata="g").pointwise.fold)
    assert np.ptp(counts.to_numpy(), axis=1).max() <= 1


def test_zero_weights_drop_the_row(data):
    data.loc[:4, "weight"] = 0
    result = cv_ols("y ~ x", data, weights="weight")
    assert_same(result, cv_ols("y ~ x", data[5:], weights="weight"))
    assert "5 with zero weight" in text(result)


def test_a_shuffled_series_is_matched_by_label(data):
    assert_same(
        cv_ols("y ~ x", data, weights=data.weight[::-1]), cv_ols("y ~ x", data, weights="weight")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 1}, "at least 2"),
        ({"k": 241}, "240 rows"),
        ({"k": 2.5}, "integer"),
        ({"k": "fold"}, "folds="),
        ({"folds": np.zeros(240)}, "single label"),
        ({"folds": "fold", "groups": "id"}, "split a group"),
        ({"folds": [0, 1]}, "each of the 240 rows"),
        ({"folds": TimeSeriesSplit()}, "each row once"),
        ({"folds": RepeatedKFold()}, "each row once"),
        ({"folds": "fold", "repeats": 2}, "no effect"),
        ({"k": "loo", "repeats": 2}, "only one split"),
        ({"weights": "x"}, "not negative"),
        ({"weights": "wieght"}, "'weight'"),
        ({"weight": "weight"}, "'weights'"),
        ({"loss": "sqared"}, "'squared'"),
        ({"loss": "log"}, "probabilities"),
        ({"loss": lambda y, p: np.mean(y - p)}, "each of the 240 rows"),
        ({"engine": "fast"}, "'auto'"),
        ({"gap": 2}, "time="),
        ({"scheme": "rolling"}, "time="),
        ({"time": "time", "groups": "id"}, "cv_panel"),
        ({"time": "time", "window": 50}, "rolling"),
        ({"q": 0}, "between 0 and 1"),
        ({"q": 50}, "q=0.5"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cv_quantreg("y ~ x", data, **options)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ levle", "'level'"),
        ("x + w", "needs an outcome"),
        ("y ~ x +", "noun"),
        ("y ~ lag(x, 1)", "time="),
    ],
)
def test_bad_formulas(data, formula, message):
    with pytest.raises(ValueError, match=message):
        cv_ols(formula, data)


def test_more_coefficients_than_rows(data):
    with pytest.raises(ValueError, match="cannot identify 6 coefficients"):
        cv_ols("y ~ x + w + d + z1 + z2", data[:6], k=3)


def test_size_limits():
    big = pd.DataFrame({"y": np.arange(300_000.0), "id": np.arange(300_000)})
    for formula in ("y ~ C(id)", "y ~ C(id % 3000):C(id % 2999)"):
        with pytest.raises(ValueError, match=r"GB.*cv_panel"):
            cv_ols(formula, big)
    with pytest.raises(ValueError, match="300,000 rows are more than"):
        cvecon.cv_kernel("y ~ id", big)
    first, second = (cv_ols(formula, big[:100]) for formula in ("y ~ 1", "y ~ I(id % 7)"))
    with pytest.raises(ValueError, match="draws are more than"):
        first.compare(second, method="subsampling", draws=10**9)


@pytest.mark.parametrize("options", [{}, {"time": "time"}])
@pytest.mark.parametrize(
    "term",
    [
        "rows.groupby('id').w.transform('mean')",
        "group_mean(w)",
        "from_frame(rows)",
        "means",
        "rows[['m']]",
        "I(0 * w + rows.m - rows.m.mean())",
        "I(added(w) - w)",
    ],
)
def test_the_callers_pandas_objects_keep_their_rows(data, term, options):
    data.loc[5, "x"] = np.nan
    rows = (
        data.assign(m=data.groupby("id").w.transform("mean"))
        .drop([4, 6, 7])
        .sample(frac=1, random_state=0)
    )
    means = rows[["m"]]  # noqa: F841

    def group_mean(values):
        return values.groupby(rows.id).transform("mean")

    def from_frame(frame):
        return frame.m.to_numpy()

    def added(values):
        return values + rows.m

    if options and term.startswith(("rows.groupby", "group_mean")):  # a mean over later periods
        with pytest.raises(ValueError, match="later periods"):
            cv_ols(f"y ~ x + {term}", rows, **options)
        return
    assert_same(cv_ols(f"y ~ x + {term}", rows, **options), cv_ols("y ~ x + m", rows, **options))


def test_a_result_that_lost_its_index_is_refused(data):
    with pytest.raises(ValueError, match="lost the rows' index"):
        cv_ols("y ~ pd.Series(x.to_numpy())", data[::-1])


def test_booleans_with_missing_values_stay_booleans(data):
    data["flag"] = (data.w > 0).astype("boolean").mask(data.index == 3)
    formula = "y ~ np.where(flag == 1, x, 0) + I(~flag) + I(flag * z1)"
    assert_same(cv_ols(formula, data), cv_ols(formula, data.dropna().astype({"flag": bool})))


def test_integer_powers_do_not_overflow(data):
    data["income"] = (1e5 * data.exposure).astype(int)
    assert_same(
        *(cv_ols("y ~ I(income ** 4)", rows) for rows in (data, data.astype({"income": float})))
    )


@pytest.mark.parametrize(
    "term",
    [
        "lag(y.rolling(3, center=True).mean(), 1)",
        "I(lag(y, 1).shift(-1))",
        "lag(y - y.mean(), 1)",
        "lag(y, 1).groupby(id).transform('mean')",
        "lag(data.y.shift(-1), 1)",
        "data.groupby('id').y.transform('mean')",
    ],
)
def test_lags_cannot_hide_later_outcomes(data, term):
    with pytest.raises(ValueError, match="outcomes of other rows"):
        cv_ols(f"y ~ {term}", data, time="time")


def test_lags_of_past_outcomes_are_allowed(data):
    formula = "y ~ lag(y.rolling(3).mean(), 1) + lag(y, 1).diff() + bs(lag(y ** 2, 1), df=4)"
    assert cv_ols(formula, data, time="time").nobs == 237
    with pytest.raises(ValueError, match="not a number in rows"):
        cv_ols("y ~ lag(np.log(x), 1)", data, time="time")


def test_a_rerun_result_can_be_compared_again(data):
    holes = data.assign(x=data.x.mask(data.index < 5), w=data.w.mask(data.index > 229))
    race = cvecon.compare({"a": cv_ols("y ~ z1", holes), "b": cv_ols("y ~ x", holes)})
    assert race.results["a"].compare(cv_ols("y ~ w", holes)).nobs == 225


def test_full_fit_predicts_from_index_levels(data):
    indexed = data.set_index(["id", "t"])
    fit = cv_ols("y ~ x + t", indexed).full_fit
    assert fit.predict(indexed).to_numpy() == pytest.approx(fit.fittedvalues)


@pytest.mark.parametrize("term", ["np.log(x).diff()", "(x**0.5).groupby(id).shift()"])
def test_an_undefined_value_inside_a_difference_is_not_taken_as_missing(data, term):
    with pytest.raises(ValueError, match="is not a number in rows"):
        cvecon.cv_ols(f"y ~ I({term})", data)
    assert cvecon.cv_ols(f"y ~ I({term})", data.assign(x=data.level)).nobs >= 0.75 * len(data)


@pytest.mark.parametrize(
    "code", ["x.groupby(id).transform(lambda x: x.cumsum())", "np.sqrt(x).ffill().shift()"]
)
def test_terms_that_read_neighbours_equal_their_columns(data, code):
    data.loc[7, "w"] = np.nan
    with np.errstate(invalid="ignore"):
        data["made"] = eval(code, {"np": np, **data})
    assert_same(*(cvecon.cv_ols(f"y ~ w + {term}", data) for term in (code, "made")))
