"""The default test between root-n models, and the tables that are built from it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.tree import DecisionTreeRegressor

import cvecon
from cvecon import cv_ols
from cvecon.inference.quadratic import QuadraticTest, normal_score
from tests.cases import CASES
from tests.data import make_data, make_series, text

ROOT_N = [name for name, case in CASES.items() if case.influence and name != "tuned ridge"]


@pytest.mark.parametrize("name", ROOT_N)
def test_neither_seed_nor_k_matters(name, data):
    case = CASES[name]

    def verdict(**folds):
        first = case(data, folds=None, **folds)
        other = case.formula.replace("x + w", "x + z2" if "[" not in case.formula else "x + weight")
        second = case.function(other, data, **case.settings, **folds)
        test = first.compare(second)
        assert test.method == "fold-free"
        kept = cvecon.compare({"a": first, "b": second}).table.mcs_pvalue.sort_index()
        return [test.adjusted, test.pvalue, *test.conf_int(), *kept]

    assert verdict(k=3, seed=1) == pytest.approx(verdict(k=7, seed=2), rel=1e-3, abs=1e-9)


@pytest.mark.parametrize(
    ("function", "outcome", "options", "rel"),
    [
        (cv_ols, "y", {}, 1e-8),
        (cv_ols, "y", {"groups": "id", "weights": "weight"}, 1e-8),
        (cv_ols, "y", {"loss": "absolute"}, 1e-8),
        (cvecon.cv_logit, "binary", {}, 0.02),
        (cvecon.cv_poisson, "count", {"groups": "id"}, 0.05),
    ],
)
def test_the_centre_is_the_leave_one_out_difference(data, function, outcome, options, rel):
    def pair(**more):
        first, second = (function(f"{outcome} ~ {x}", data, **options, **more) for x in "wx")
        return first.compare(second)

    assert pair().adjusted == pytest.approx(pair(k="loo", engine="refit").difference, rel=rel)


@pytest.mark.parametrize(
    ("terms", "normal"),
    [
        ([(2.0, 1.0, 1)], 0.0),
        ([(1.0, 0.7, 1), (0.5, -0.4, 1)], 0.3),
        ([(2.0, 1.0, 1), (0.0, -0.5, 4)], 0.0),
    ],
)
def test_the_saddlepoint_matches_simulation(terms, normal):
    rng = np.random.default_rng(0)
    draws = np.sqrt(normal) * rng.standard_normal(400_000)
    for slope, weight, count in terms:
        z = rng.standard_normal((count, 400_000))
        draws += slope * z[0] + weight * np.square(z).sum(axis=0)
    for level in (0.025, 0.3, 0.5, 0.975, 0.995):
        below = stats.norm.cdf(normal_score(np.quantile(draws, level), terms, normal))
        assert below == pytest.approx(level, abs=0.12 * min(level, 1 - level))


def test_the_slope_is_taken_at_the_nearest_null():
    a, w, estimate, rest = np.array([3.0, 1.0]), np.array([0.8, -0.5]), 4.0, 1.5
    test = QuadraticTest(estimate, tuple(zip(a, w, strict=True)), 0, 0.2, 50)
    null = {"type": "eq", "fun": lambda z: estimate + w.sum() + a @ z + w @ z**2}
    z = optimize.minimize(lambda z: z @ z, [-1, 0], constraints=null, tol=1e-12).x
    terms = [(slope, weight, 1) for slope, weight in zip(a + 2 * w * z, w, strict=True)]
    score = normal_score(estimate + w.sum(), terms, 0.2)
    assert test.tails() == pytest.approx((stats.t.cdf(score, 50), stats.t.sf(score, 50)), 1e-4)
    assert test.std_error == pytest.approx(np.sqrt(a @ a - 2 * w @ w - 0.2))
    # With negligible weights it is the t test.
    flat = QuadraticTest(estimate, ((3, 1e-7), (1, -1e-7)), rest, 0, 50)
    limits = stats.t.interval(0.95, 50, estimate, np.sqrt(10 + rest))
    assert flat.interval(0.05, "two-sided") == pytest.approx(limits, abs=0.15)


@pytest.mark.parametrize("folds", [0, 5])
def test_nested_models_have_a_noncentral_chi_square(folds):
    """With one extra regressor of t statistic t, the summed difference is near t^2 - 2."""
    rng, t = np.random.default_rng(0), 3.0
    test = QuadraticTest(
        t**2 - 2, ((2 * t, 1.0),), 0, 0, 1e9, True, (folds and t**2 - 2) or None, folds
    )
    for truth in (0, 2):
        noise = 2 * rng.chisquare(folds - 1, 400_000) / (folds - 1) if folds else 2
        draws = (rng.standard_normal(400_000) + np.sqrt(truth + 1)) ** 2 - noise
        found = stats.norm.sf(test.score(truth)[0])
        assert found == pytest.approx(np.mean(draws > t**2 - 2), rel=0.06)


def test_two_tails_are_cut_at_equal_likelihood_ratios():
    """Feldman and Cousins' ordering, for a normal mean that cannot go below -room."""
    test = QuadraticTest(30.0, ((12.0, 1.0),), 0, 0, 1e9, True)
    score, room = test.score(3)

    def ratio(x):
        return max(-abs(room) - x, 0) ** 2 - x**2

    assert score > max(abs(room), 1)
    room = max(abs(room), 1)
    other = optimize.brentq(lambda x: ratio(x) - ratio(score), -50, 0)
    assert test._two_sided(3) == pytest.approx(stats.norm.sf(score) + stats.norm.cdf(other))


def test_the_form_of_nested_regressions(data):
    """Its weight is the extra regressor's robust variance, in units of the loss."""
    small, large = (cv_ols(f, data) for f in ("y ~ x", "y ~ x + z1"))
    test, n = small.compare(large)._test, len(data)
    partial = smf.ols("z1 ~ x", data).fit().resid
    products = partial * large.full_fit.get_influence().resid_press
    weight = products.var(ddof=0) / (partial @ partial)
    assert test.nested and [w for _, w in test.terms] == pytest.approx([weight])
    assert (test.df, test.minor) == pytest.approx(((n - 1) / 3, 4 * weight**2 / (n - 1)))


def test_distinct_models_take_the_paired_t_test():
    data = make_data(2000)
    first, second = (cv_ols(f"y ~ {x}", data, k="loo") for x in ("z2", "d"))
    difference = first.pointwise.loss - second.pointwise.loss
    expected = stats.ttest_1samp(difference, 0).confidence_interval()
    test = first.compare(second)
    assert test.adjusted == pytest.approx(difference.mean())
    assert np.diff(test.conf_int()) == pytest.approx(np.diff(expected), rel=0.01)


def test_a_series_has_the_same_verdict_for_every_seed():
    series = make_series(200)
    pvalues = [
        cvecon.cv_ar("y", series, lags=1, seed=seed, k=k)
        .compare(cvecon.cv_ar("y", series, lags=2, seed=seed, k=k))
        .pvalue
        for seed, k in ((0, 5), (1, 10))
    ]
    assert pvalues[0] == pytest.approx(pvalues[1])


@given(seed=st.integers(0, 1000), groups=st.sampled_from([None, "id"]))
def test_a_table_does_not_contradict_itself(seed, groups):
    data = make_data(160, seed)
    formulas = ["x", "x + w", "x + w + z2", "x + w + z1", "x + d", "w"]
    race = cvecon.compare({f: cv_ols(f"y ~ {f}", data, groups=groups) for f in formulas})
    table = race.table.iloc[1:]
    excludes_zero = (table.difference_lower > 0) | (table.difference_upper < 0)
    assert (excludes_zero == (table.pvalue_adjusted < 0.05)).all()
    assert not table.in_confidence_set[table.difference_lower > 0].any()
    assert list(race.table.index[race.table.in_confidence_set]) == race.confidence_set()


def test_the_winners_interval_moves_up():
    rng = np.random.default_rng(0)
    y = rng.standard_normal(200)
    data = pd.DataFrame({"y": y, **{f"x{j}": y + rng.standard_normal(200) for j in range(10)}})
    race = cvecon.compare({j: cv_ols(f"y ~ x{j}", data) for j in range(10)})
    for place, moved in ((0, True), (1, False)):
        alone = race.results[race.table.index[place]].conf_int()
        assert (race.table.iloc[place].lower > alone[0] + 1e-9) == moved
    assert "picked for having the lowest error" in text(race)


def test_automatic_repeats_make_the_folds_noise_small(data):
    def tree(**options):
        learner = DecisionTreeRegressor(random_state=0)
        return cvecon.cv_learner("y ~ x + w", data, learner=learner, **options)

    once, stable = ([tree(seed=s, repeats=r) for s in range(24)] for r in (1, "auto"))
    spread = [np.std([each.cv_error for each in results]) for results in (once, stable)]
    assert spread[1] < spread[0] / 2 and spread[1] < stable[0].bse / 4


def test_the_remainder_fades_with_the_slope_and_folds_add_to_it():
    a, w, estimate, rest, minor = 3.0, 0.8, 1.5, 1.5, 0.2

    def slope(mu):
        return a / (1 + 2 * mu * w)

    def gap(mu):
        z = -mu * slope(mu)
        return estimate + w + a * z + w * z**2 - mu * rest * (slope(mu) / a) ** 4

    b = slope(optimize.brentq(gap, 0, 1e3))
    normal = rest * (b / a) ** 4 + minor
    free = QuadraticTest(estimate, ((a, w),), rest, minor, 50)
    assert free.statistic == pytest.approx(normal_score(estimate + w, [(b, w, 1)], normal))
    given = QuadraticTest(3.5, ((a, w),), rest, minor, 50, False, estimate, 9)
    terms = [(b, w, 1), (0, -2 * w / 8, 8)]
    assert given.statistic == pytest.approx(normal_score(3.5 - w, terms, normal + minor / 2))


def test_the_curvature_of_a_loss_that_is_not_minimised(data):
    """Estimation error adds the trace of the regressors' moments times the HC1 covariance."""
    result = cvecon.cv_iv("y ~ [d ~ z1]", data)
    X = np.column_stack([np.ones(len(data)), data.d])
    expected = np.trace(X.T @ X / len(X) @ result.full_fit.cov.to_numpy())
    assert np.trace(result._run.expansion().form) == pytest.approx(expected * 240 / 238)
