"""The AUC, calibration, subgroups, importance and loss weights."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score

from cvecon import compare, cv_learner, cv_logit, cv_ols, cv_predictions
from cvecon.metrics.classification import auc
from tests.data import make_data, text
from tests.samples import applicants

PROC = json.loads((Path(__file__).parent / "stored" / "models.json").read_text())["auc"]


@pytest.fixture(scope="module")
def data():
    return applicants()


def test_the_auc_of_given_scores_equals_proc(data):
    scores = [
        cv_predictions(data.binary, predicted=each).score("auc")
        for each in (data.x0, data.x2.round())
    ]
    assert [each.value for each in scores] == pytest.approx(PROC["values"])
    assert [each.bse for each in scores] == pytest.approx(PROC["std_errors"])
    assert scores[0].compare(scores[1]).statistic == pytest.approx(PROC["z"])


@settings(max_examples=50, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), levels=st.integers(1, 30), folds=st.integers(1, 6))
def test_the_auc_counts_weighted_pairs_inside_each_fold(seed, levels, folds):
    rng = np.random.default_rng(seed)
    y, p, block, w = (
        rng.integers(2, size=40),
        rng.integers(levels, size=40),
        rng.integers(folds, size=40),
        rng.random(40),
    )
    pairs = np.outer(w * y, w * (1 - y)) * (block[:, None] == block)
    expected = (pairs * (np.sign(p[:, None] - p) + 1) / 2).sum() / pairs.sum()
    value, column = auc(y, p, w / w.sum(), block)
    assert (value, column.sum()) == pytest.approx((expected, 0), abs=1e-12)


def test_a_constant_has_an_auc_of_one_half_under_any_folds(data):
    for k in (5, "loo"):
        assert cv_logit("binary ~ 1", data, k).score("auc").value == pytest.approx(0.5)


def test_degenerate_classes_get_an_answer_or_an_error(data):
    perfect = cv_predictions(data.binary, predicted=data.binary * 0.5).score("auc")
    assert perfect.value == 1 > perfect.conf_int()[0] > 0.9
    result = cv_logit("binary ~ x0", data)
    with pytest.raises(ValueError, match="an event and a non-event"):
        result.by("binary")[1].score("auc")
    with pytest.raises(ValueError, match="two classes"):
        cv_ols("y ~ x0", data).score("auc")


def test_calibration_slopes_and_r2_equal_plain_regressions(data):
    result = cv_logit("binary ~ x0 + x1", data)
    fit = sm.Logit(data.binary, sm.add_constant(logit(result.pointwise.predicted))).fit(
        disp=0, cov_type="HC0"
    )
    slope = result.score("calibration_slope")
    assert [slope.value, slope.bse] == pytest.approx([fit.params.iloc[1], fit.bse.iloc[1]], 2e-3)
    result = cv_ols("y ~ x0", data)
    assert result.score("calibration_slope").value == pytest.approx(
        np.polyfit(result.pointwise.predicted, data.y, 1)[0]
    )
    given = cv_predictions("y", data, predicted=result.pointwise.predicted)
    assert given.score("r2").value == pytest.approx(r2_score(data.y, result.pointwise.predicted))


def test_a_logit_and_a_classifier_compare_as_they_are(data):
    first = cv_logit("binary ~ x0", data)
    second = cv_learner("binary ~ x0", data, learner=LogisticRegression(C=np.inf, tol=1e-10))
    pair = first.compare(second)
    assert pair.difference == pytest.approx(0, abs=1e-7) and "Brier" in text(pair)
    assert first.score("auc").compare(second).difference == 0
    assert first.rescore("brier").bse == pytest.approx(
        cv_logit("binary ~ x0", data, loss="brier").bse
    )
    with pytest.raises(ValueError, match="different losses"):
        cv_logit("binary ~ x0", data, loss="log").compare(second)


def test_subgroups_have_their_own_means_and_welchs_test(data):
    first, second = (cv_predictions("y", data, predicted=each) for each in (data.x0, data.x1))
    losses = first.pointwise.loss.groupby(data.g)
    found = first.by("g")
    assert [each.cv_error for each in found.values()] == pytest.approx(losses.mean())
    assert [each.bse for each in found.values()] == pytest.approx(losses.sem())
    differences = [
        each for _, each in (first.pointwise.loss - second.pointwise.loss).groupby(data.g)
    ]
    welch = stats.f_oneway(*differences, equal_var=False)
    assert first.compare(second).by("g").statistic == pytest.approx(welch.statistic, 0.02)


def test_a_subgroup_equals_loss_weights_of_zero_and_one(data):
    part = cv_ols("y ~ x0 + x1", data).by("g")["b"]
    weighted = cv_ols("y ~ x0 + x1", data, loss_weights=1.0 * (data.g == "b"))
    assert (part.cv_error, part.bse, part.nobs) == pytest.approx(
        (weighted.cv_error, weighted.bse, weighted.nobs)
    )


def test_subgroups_are_bound_at_the_call_and_name_what_they_leave_out(data):
    frame = data.assign(g=data.g.mask(data.index == 0, "alone").mask(data.index == 1))
    result, lazy = cv_ols("y ~ x0", frame), cv_ols("y ~ x0", pl.from_pandas(frame).lazy())
    frame.loc[:, "g"] = "same"
    assert list(result.by("g")) == list(lazy.by("g")) == ["a", "b", "c"]
    assert "period: alone" in text(result.by("g")) and "missing: 1" in text(result.by("g"))
    assert list(pickle.loads(pickle.dumps(result)).by(data.x0 > 0)) == [False, True]
    with pytest.raises(ValueError, match="Group its values"):
        result.by("x0")


def test_importance_is_the_comparison_without_each_term(data):
    whole = cv_ols("y ~ x0 * g + x1", data)
    found = whole.importance()
    for term, rest in {"x1": "x0 * g", "g": "x0 + x1", "x0:g": "x0 + g + x1"}.items():
        expected = cv_ols(f"y ~ {rest}", data).compare(whole)
        assert (found[term].difference, found[term].pvalue) == pytest.approx(
            (expected.difference, expected.pvalue)
        )
    table = found.to_frame()
    assert ((table.lower > 0) == ((table.pvalue_adjusted < 0.05) & (table.adjusted > 0))).all()
    assert table.lower["x1"] < found["x1"].conf_int()[0]


def test_loss_weights_let_weighted_and_plain_fits_compare(data):
    plain = cv_ols("y ~ x0", data, loss_weights="weight")
    expected = np.average(cv_ols("y ~ x0", data).pointwise.loss, weights=data.weight)
    assert plain.cv_error == pytest.approx(expected)
    assert 0 < plain.compare(cv_ols("y ~ x0", data, weights="weight")).pvalue < 1


def test_plots_and_notebook_tables(data):
    result = cv_logit("binary ~ x0 + x1", data)
    false, true = result.plot("roc").axes[0].lines[1].get_data()
    assert np.trapezoid(true, false) == pytest.approx(result.score("auc").value, abs=0.01)
    bins = pd.qcut(result.pointwise.predicted, 10)
    drawn = result.plot("calibration").axes[0].lines[1].get_ydata()
    assert drawn == pytest.approx(data.binary.groupby(bins).mean())
    for each in (result.by("g"), result.importance()):
        assert len(each.plot().axes[0].get_yticks()) == len(each)
        assert "<table" in each._repr_html_()


def test_a_subgroup_stays_one_in_a_comparison(data):
    first = cv_ols("y ~ x0", data)
    second = cv_ols("y ~ x1", data.assign(x1=data.x1.mask(data.index % 7 == 0)))
    expected = first.compare(second).by("g")["a"]
    found = first.by("g")["a"].compare(second.by("g")["a"])
    assert (found.difference, found.pvalue) == pytest.approx((expected.difference, expected.pvalue))
    assert "g = a" in text(found)
    for other in (first.by("g")["b"], first):
        with pytest.raises(ValueError, match="different subgroups"):
            first.by("g")["a"].compare(other)


def test_comparisons_survive_pickling(data):
    first, second = cv_logit("binary ~ x0 + g", data), cv_logit("binary ~ x1", data)
    pair = first.compare(second)
    for each in (
        pair,
        pair.by("g"),
        first.importance(),
        first.score("auc").compare(second),
        compare([first, second]),
    ):
        printed = text(each)
        assert text(pickle.loads(pickle.dumps(each))) == printed


def test_a_constant_has_no_calibration_slope(data):
    for k in (5, "loo"):
        with pytest.raises(ValueError, match="one constant"):
            cv_ols("y ~ 1", data, k).score("calibration_slope")


def test_the_auc_of_one_group_in_each_fold_has_its_sampling_spread():
    scores = []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=600)
        rows = {"x": x, "y": 1 * (x + rng.logistic(size=600) > 0), "g": np.arange(600) // 30}
        scores.append(cv_logit("y ~ x", rows, groups="g", folds="g").score("auc"))
    spread = np.std([each.value for each in scores])
    assert np.mean([each.bse for each in scores]) == pytest.approx(spread, rel=0.25)


def test_leaving_out_one_group_still_ranks_across_groups():
    data = make_data().assign(team=lambda d: d.id // 5)
    one, five = (cv_logit("binary ~ x", data, groups="team", k=k).score("auc") for k in ("loo", 5))
    assert one.value == pytest.approx(five.value)


def test_subgroups_made_from_the_predictions():
    data = make_data().assign(x=lambda d: d.x.mask(d.index % 7 == 0)).sample(frac=1, random_state=0)
    result = cv_ols("y ~ x", data, time="time")
    high = result.pointwise.predicted > 1
    expected = result.pointwise.loss.groupby(high).mean().to_dict()
    for column in (high, high.to_numpy(), high.sort_index()):
        found = {level: each.cv_error for level, each in result.by(column).items()}
        assert found == pytest.approx(expected)


def test_importance_keeps_the_constant_of_a_factor():
    own, usual = (cv_ols(f, make_data()).importance()["g"] for f in ("y ~ 0 + g + x", "y ~ g + x"))
    assert own.difference == pytest.approx(usual.difference)
