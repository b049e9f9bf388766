"""Standard errors and tests against their formulas, written out plainly."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor
from statsmodels.stats.multitest import multipletests

import cvecon
from cvecon import cv_ols
from tests.data import assert_same, make_data, text


def iv_pieces(data, regressor, instrument):
    """Full-sample losses, and Li's psi[j, i], for just-identified IV or OLS."""
    X, Z = (sm.add_constant(data[name].to_numpy()) for name in (regressor, instrument))
    residual = data.y.to_numpy() - X @ np.linalg.solve(Z.T @ X, Z.T @ data.y)
    influence = (Z * residual[:, None]) @ np.linalg.inv(Z.T @ X / len(X)).T
    return residual**2, influence @ (-2 * X * residual[:, None]).T


def li_variance(g, psi):
    h = (psi.sum(axis=1) - psi.diagonal()) / (len(g) - 1)
    return np.var(g), np.var(h), np.cov(g, h, ddof=0)[0, 1]


def test_li_is_theorem_3_2(data):
    result = cvecon.cv_iv("y ~ [d ~ z1]", data)
    parts = li_variance(*iv_pieces(data, "d", "z1"))
    assert result.variance_components[:3].to_numpy() == pytest.approx(parts)
    half = stats.norm.ppf(0.95) * np.sqrt(np.dot(parts, [1, 1, 2]) / len(data))
    assert result.conf_int(0.1, "li") == pytest.approx(
        (result.cv_error - half, result.cv_error + half)
    )


def test_normal_test_is_theorem_4_2(data):
    iv, (g, psi) = cvecon.cv_iv("y ~ [d ~ z1]", data), iv_pieces(data, "d", "z1")
    kernel = cvecon.cv_kernel("y ~ x", data, bandwidth=0.5)
    others = [
        (cv_ols("y ~ x", data), *iv_pieces(data, "x", "x")),
        (kernel, (data.y - kernel.full_fit.fit()[0]) ** 2, 0),
    ]
    for other, other_g, other_psi in others:
        bse = np.sqrt(np.dot(li_variance(g - other_g, psi - other_psi), [1, 1, 2]) / len(data))
        test = iv.compare(other, method="normal")
        assert test.bse == pytest.approx(bse)
        assert test.pvalue == pytest.approx(
            2 * stats.norm.sf(abs(iv.cv_error - other.cv_error) / bse)
        )


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_refined_formula(data, grouped, weighted):
    X, y, n = sm.add_constant(data[["x", "w"]].to_numpy()), data.y.to_numpy(), len(data)
    w = (data.weight / data.weight.mean()).to_numpy() if weighted else np.ones(n)
    units, fold = data.id if grouped else np.arange(n), data.id_fold.to_numpy()

    def sums(column, added=0):
        return np.bincount(units, w * (column - np.average(column, weights=w)) + added)

    def variance(totals):
        return len(totals) * totals.var(ddof=1) / n**2

    full = sm.WLS(y, X, w).fit()
    L = np.abs(
        [y - X @ sm.WLS(y[fold != k], X[fold != k], w[fold != k]).fit().params for k in range(4)]
    )
    influence = (
        n
        * (X * (w * full.resid)[:, None])
        @ full.normalized_cov_params
        @ (-(w * np.sign(full.resid)) @ X / n)
    )
    held_out = L[fold, np.arange(n)]
    u = sums(held_out, influence)
    mass = np.bincount(units, w) / n
    first_order = (len(u) - 1) / len(u) * np.sum((u / n / (1 - mass)) ** 2)  # the jackknife
    first_order = first_order if grouped else variance(u)
    bse = np.sqrt(first_order + 3 / 4 * sum(variance(sums(row - L.mean(axis=0))) for row in L))
    adjusted = w @ (held_out + np.abs(full.resid) - np.bincount(fold, w) @ L / n) / n
    df = min(len(u) - 1, 2 * len(u) / (stats.kurtosis(u, fisher=False) - 1))
    factor = np.exp(stats.t.ppf(0.975, df) * bse / adjusted)

    options = {"groups": "id" if grouped else None, "weights": "weight" if weighted else None}
    result = cv_ols("y ~ x + w", data, folds="id_fold", loss="absolute", **options)
    assert (result.adjusted, result.bse) == pytest.approx((adjusted, bse))
    assert result.conf_int() == pytest.approx((adjusted / factor, adjusted * factor))
    assert result.std_error("wald") == pytest.approx(np.sqrt(variance(sums(held_out))))


def test_repeats_average_each_rows_loss(data):
    once, repeated = cv_ols("y ~ x + g", data), cv_ols("y ~ x + g", data, repeats=20)
    assert repeated.nobs == once.nobs and repeated.cv_error == pytest.approx(
        repeated.pointwise.loss.mean()
    )
    spread = [
        np.std([cv_ols("y ~ x + g", data, seed=s, repeats=r).cv_error for s in range(12)])
        for r in (1, 20)
    ]
    assert spread[1] < spread[0] / 2
    assert repeated.variance_components.second_order == pytest.approx(
        once.variance_components.second_order, rel=0.9
    )


def test_interval_shapes(data):
    rare = cvecon.cv_logit("I(time < 3) ~ x", data, loss="zero_one", strata=data.time < 3)
    low, high = rare.conf_int()
    assert 0 < low < rare.cv_error < high < 0.06 and high - rare.cv_error > rare.cv_error - low
    signed = cv_ols("y ~ x", data, loss=lambda y, p: (y - p) ** 2 - 5)
    assert np.mean(signed.conf_int()) == pytest.approx(signed.adjusted)
    constant = cv_ols("y ~ x", data, loss=lambda y, p: np.full(len(y), 2.0))
    assert constant.conf_int() == pytest.approx((2, 2))
    perfect = cv_ols("I(0 * y) ~ x", data)
    assert perfect.conf_int() == (0, 0) and "nan" not in text(perfect)


def test_callable_losses_equal_named_ones(data):
    assert_same(
        cvecon.cv_iv("y ~ [d ~ z1]", data, loss=lambda y, p: (y - p) ** 2),
        cvecon.cv_iv("y ~ [d ~ z1]", data),
    )
    stepped = cvecon.cv_logit("binary ~ x", data, loss=lambda y, p: 1.0 * ((p > 0.5) != y))
    assert_same(stepped, cvecon.cv_logit("binary ~ x", data, loss="zero_one"), rel=0.05)
    assert cv_ols("y ~ x", data, loss=cvecon.check_loss(0.5)).bse == pytest.approx(
        cv_ols("y ~ x", data, loss="absolute").bse / 2
    )


def test_li_refuses_a_learner_that_interpolates(data):
    with pytest.raises(ValueError, match="near zero"):
        cvecon.cv_learner("y ~ x", data, learner=DecisionTreeRegressor()).conf_int(method="li")


@pytest.mark.parametrize(
    ("first", "second", "method"),
    [
        (lambda d: cv_ols("y ~ x", d), lambda d: cv_ols("y ~ x + g", d), "fold-free"),
        (lambda d: cv_ols("y ~ x + z1", d), lambda d: cv_ols("y ~ x + w + z2", d), "fold-free"),
        (
            lambda d: cvecon.cv_logit("binary ~ x", d),
            lambda d: cvecon.cv_probit("binary ~ x + w", d),
            "fold-free",
        ),
        (lambda d: cv_ols("y ~ x", d), lambda d: cvecon.cv_kernel("y ~ x", d), "refined"),
        (
            lambda d: cv_ols("y ~ x", d, time="time", scheme="rolling"),
            lambda d: cv_ols("y ~ x + w", d, time="time", scheme="rolling"),
            "refined",
        ),
    ],
)
def test_the_default_picks_its_test_and_is_symmetric(data, first, second, method):
    forward, backward = first(data).compare(second(data)), second(data).compare(first(data))
    assert forward.method == backward.method == method and method in text(forward)
    assert forward.pvalue == pytest.approx(backward.pvalue)
    assert forward.conf_int() == pytest.approx(tuple(-np.array(backward.conf_int()[::-1])))


@given(
    seed=st.integers(0, 1000),
    extra=st.sampled_from(["weight", "z1", "w", "g"]),
    method=st.sampled_from(["auto", "refined", "normal", "subsampling"]),
    alternative=st.sampled_from(["two-sided", "less", "greater"]),
)
def test_pvalue_and_interval_agree(seed, extra, method, alternative):
    data = make_data(120, seed)
    settings = {"draws": 100} if method == "subsampling" else {}
    test = cv_ols("y ~ x", data).compare(
        cv_ols(f"y ~ x + {extra}", data), method=method, alternative=alternative, **settings
    )
    for alpha in (0.01, 0.05, 0.3, test.pvalue * 0.98, test.pvalue * 1.02):
        if 1e-6 < alpha < 0.5:
            low, high = test.conf_int(alpha)
            assert low <= high and (test.pvalue < alpha) == (not low <= 0 <= high)


@pytest.mark.parametrize("method", ["auto", "normal", "subsampling"])
def test_the_same_model_by_another_route_differs_by_zero(data, method):
    learner = cvecon.cv_learner("y ~ x + g", data, learner=LinearRegression())
    test = cv_ols("y ~ g + x", data).compare(learner, method=method)
    assert (test.difference, test.adjusted, test.pvalue, test.conf_int()) == (0, 0, 1, (0, 0))


def test_different_rows_or_folds_are_rerun(data):
    holes = data.assign(x=data.x.mask(data.index < 9), w=data.w.mask(data.index > 230))
    expected = cv_ols("y ~ x", holes.dropna()).compare(cv_ols("y ~ w", holes.dropna()))
    for second in (
        cv_ols("y ~ w", holes),
        cv_ols("y ~ w", holes[::-1].dropna(subset="w"), k=3, seed=5),
    ):
        test = cv_ols("y ~ x", holes).compare(second)
        assert (test.difference, test.bse, test.nobs) == pytest.approx(
            (expected.difference, expected.bse, 222)
        )
        assert "run again on their 222 common rows" in text(test)
    assert "run again" not in text(expected)


def test_common_folds_need_no_further_fits(data):
    class Counting(LinearRegression):
        fits = 0

        def fit(self, X, y):
            Counting.fits += 1
            return super().fit(X, y)

    results = [cvecon.cv_learner(f, data, learner=Counting()) for f in ("y ~ x", "y ~ w")]
    results[0].compare(results[1]).summary()
    cvecon.compare(results).summary()
    assert Counting.fits == 12


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("np.log(level) ~ x", {}, "retransform='duan'"),
        ("level ~ x", {"loss": "absolute"}, "same loss="),
        ("level ~ x", {"loss": lambda y, p: (y - p) ** 4}, "same loss="),
        ("level ~ x", {"weights": "weight"}, "same weights="),
        ("level ~ x", {"folds": "id_fold"}, "same folds="),
        ("level ~ x", {"groups": "id"}, "same groups="),
        ("level ~ x", {"time": "time"}, "time="),
    ],
)
def test_unlike_models_are_refused(data, formula, options, message):
    with pytest.raises(ValueError, match=message):
        cv_ols("level ~ w", data, folds="fold").compare(cv_ols(formula, data, **options))


@pytest.mark.parametrize("options", [{}, {"groups": "id"}, {"weights": "weight"}])
@pytest.mark.parametrize("replace", [False, True])
def test_batched_subsampling_equals_refits(data, options, replace):
    def test(engine):
        first, second = (cv_ols(f, data, engine=engine, **options) for f in ("y ~ x", "y ~ w + g"))
        return first.compare(second, method="subsampling", draws=20, replace=replace)

    fast, plain = test("auto"), test("refit")
    assert (fast.rate, *fast.conf_int(0.3)) == pytest.approx((plain.rate, *plain.conf_int(0.3)))


def test_subsampling_finds_the_rate():
    data = make_data(4000)
    base = cv_ols("y ~ x", data)
    useless, useful = (
        base.compare(cv_ols(f"y ~ x + {name}", data), method="subsampling")
        for name in ("weight", "w")
    )
    assert useless.rate == pytest.approx(1, abs=0.12) and useful.rate == pytest.approx(0.5, abs=0.1)
    assert useful.pvalue < 0.01 < useless.pvalue


def test_subsampling_raises_the_size_until_models_fit(data):
    sizes = set()

    class Fussy(LinearRegression):
        def fit(self, X, y):
            if len(y) < 20:
                raise ValueError("too few rows")
            sizes.add(len(y))
            return super().fit(X, y)

    first, second = cv_ols("y ~ x", data), cvecon.cv_learner("y ~ w", data, learner=Fussy())
    first.compare(second, method="subsampling", draws=20)
    assert 20 <= min(sizes) < 40  # the default would be 15 rows, of which 12 train
    with pytest.raises(ValueError, match="size=6 is too small"):
        first.compare(second, method="subsampling", draws=20, size=6)
    with pytest.raises(ValueError, match="no effect"):
        first.compare(second, draws=20)


@pytest.fixture
def models(data):
    formulas = {
        "x": "y ~ x",
        "twin": "y ~ I(2 * x) + w",
        "both": "y ~ x + w",
        "noise": "y ~ x + w + weight",
        "none": "y ~ 1",
    }
    return {name: cv_ols(formula, data) for name, formula in formulas.items()}


@pytest.mark.parametrize("p_adjust", ["holm", "bonferroni"])
def test_many_models(models, p_adjust):
    comparison = cvecon.compare(models, baseline="none", p_adjust=p_adjust)
    table, pairs = comparison.table, comparison.pairwise
    assert table.cv_error.is_monotonic_increasing and table.index[0] == comparison.best
    assert table.relative["x"] == pytest.approx(models["x"].cv_error / models["none"].cv_error)
    assert table.pvalue["x"] == models["x"].compare(models["none"]).pvalue
    assert len(pairs) == 10
    assert pairs.pvalue_adjusted.to_numpy() == pytest.approx(
        multipletests(pairs.pvalue, method=p_adjust)[1]
    )
    for method in ("auto", "subsampling"):
        kept = comparison.confidence_set(method=method)
        assert {"twin", "both"} <= set(kept) and "none" not in kept


def test_lists_are_named_by_what_differs(data):
    results = [
        cv_ols("y ~ x", data),
        cvecon.cv_ridge("y ~ x", data, penalty=1),
        cv_ols("y ~ x", data),
    ]
    assert list(cvecon.compare(results).results) == ["OLS (1)", "Ridge", "OLS (3)"]
    with pytest.raises(ValueError, match="'Ridge'"):
        cvecon.compare(results, baseline="ridge")


def test_pairs_share_their_subsamples(models):
    pairs = (
        cvecon.compare(models).test_pairs("subsampling", draws=50).set_index(["first", "second"])
    )
    alone = models["x"].compare(models["none"], method="subsampling", draws=50)
    assert pairs.loc[("x", "none"), ["pvalue", "rate"]].tolist() == pytest.approx(
        [alone.pvalue, alone.rate]
    )
    assert pairs.pvalue.min() >= 2 / 51 and pairs.pvalue["twin", "both"] == 1
