"""Mixed models and estimating equations."""

import json
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.othermod.betareg import BetaModel

from cvecon import cv_fitted, cv_mixed, cv_ols
from tests.data import assert_same, by_fold, text
from tests.samples import SAMPLES, workers

LME4 = json.loads((Path(__file__).parent / "stored" / "models.json").read_text())["mixed"]
RUNS = {
    "rows": {"folds": "fold"},
    "teams": {"folds": "team_fold", "groups": "team"},
    "weighted_ml": {"folds": "fold", "weights": "weight", "reml": False},
}


@pytest.fixture(scope="module")
def people():
    return SAMPLES["mixed"]()


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("random", LME4)
def test_errors_equal_lme4(random, run, people):
    result = cv_mixed(f"y ~ x + w + {random}", people, **RUNS[run])
    assert result.cv_error == pytest.approx(LME4[random][run], rel=1e-6)


def test_new_rows_are_centred_on_the_fit_without_one_row():
    data = workers(30, 4, 4)
    result = cv_mixed("y ~ x + (1 | worker)", data)
    assert (
        abs(result.adjusted - cv_mixed("y ~ x + (1 | worker)", data, k="loo").cv_error)
        < result.bse / 5
    )


def test_folds_that_hold_out_whole_clusters_need_no_groups(people):
    first, second = (
        cv_mixed("y ~ x + (1 | worker)", people, folds="team_fold", **more)
        for more in ({}, {"groups": "worker"})
    )
    assert_same(first, second)


@pytest.mark.parametrize(
    ("random", "settings"),
    [
        ("(1 + w | worker)", {"groups": "worker", "re_formula": "1 + w"}),
        (
            "(1 | team/worker)",
            {"groups": "team", "re_formula": "1", "vc_formula": {"w": "0 + C(worker)"}},
        ),
    ],
)
def test_full_fit_is_statsmodels_own_and_can_be_cross_validated(random, settings, people):
    fit = smf.mixedlm("y ~ x + w", people, **settings).fit(method=["bfgs", "powell"])
    result = cv_mixed(f"y ~ x + w + {random}", people)
    assert type(result.full_fit) is type(fit)
    assert result.full_fit.llf == pytest.approx(fit.llf, abs=1e-3)
    assert result.full_fit.predict(people[:3]).to_numpy() == pytest.approx(
        fit.predict(people[:3]), abs=1e-3
    )
    assert_same(cv_fitted(fit), result, 1e-5)


def test_a_variance_of_zero_gives_least_squares(people):
    data = people.assign(y=people.y - people.groupby("worker").y.transform("mean"))
    result = cv_mixed("y ~ x + (1 | worker)", data, groups="worker")
    assert result.cv_error == pytest.approx(cv_ols("y ~ x", data, groups="worker").cv_error, 1e-7)
    assert "estimated at zero" in text(result)
    assert result.full_fit.cov_re.iloc[0, 0] < 1e-6


def test_scale_does_not_matter(people):
    moved = people.assign(w=people.w * 1e6 + 1e9, y=people.y * 1e-6)
    first, second = (cv_mixed("y ~ x + w + (w | worker)", each) for each in (people, moved))
    assert second.cv_error * 1e12 == pytest.approx(first.cv_error, 1e-6)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x", "needs a random effect"),
        ("y ~ x + (1 | weight)", "more than one row"),
        ("y ~ x * (1 | worker)", "its own term"),
        ("y ~ (1 | worker) + (x | worker)", "each column once"),
    ],
)
def test_bad_formulas_name_their_remedy(formula, message, people):
    with pytest.raises(ValueError, match=message):
        cv_mixed(formula, people)


@pytest.mark.parametrize("structure", ["Exchangeable", "Independence"])
def test_gee_equals_refits_and_its_influence_matches_the_sandwich(structure, people):
    def fit(data):
        kind = getattr(sm.cov_struct, structure)()
        return smf.gee(
            "count ~ x", "worker", data, family=sm.families.Poisson(), cov_struct=kind
        ).fit(ctol=1e-9)

    whole = fit(people)
    result = cv_fitted(whole, folds="team_fold", loss=lambda y, mean: np.log(mean))
    expected = by_fold(people, lambda train, test: fit(train).predict(test), "team_fold")
    assert result.pointwise.predicted.to_numpy() == pytest.approx(expected, 1e-5)
    # This loss is the index, so its influence is that of the coefficients at the mean regressors.
    centre, sums = (
        whole.model.exog.mean(axis=0),
        result.pointwise.influence.groupby(people.worker).sum(),
    )
    assert sums @ sums / len(people) ** 2 == pytest.approx(centre @ whole.cov_robust @ centre, 1e-3)


def test_beta_regression_keeps_its_precision_equation(people):
    data = people.assign(share=people.level / (1 + people.level))

    def fit(rows):
        return BetaModel.from_formula("share ~ x", rows, exog_precision_formula="~ w").fit(
            disp=0, gtol=1e-8
        )

    result = cv_fitted(fit(data), folds="fold", loss="squared")
    expected = by_fold(data, lambda train, test: fit(train).predict(test))
    assert result.pointwise.predicted.to_numpy() == pytest.approx(expected, 1e-4)
