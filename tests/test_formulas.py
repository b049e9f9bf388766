"""Each formula in `cvecon.inference`, against a plain statement of it in docs/methods.md."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.linear_model import Ridge
from statsmodels.stats.proportion import proportion_confint

import cvecon
from cvecon import cv_ols
from cvecon.inference import confidence_set, variance, whiteness
from cvecon.inference.evaluation import FoldLosses, jackknife
from cvecon.inference.pair_tests import StudentTest
from cvecon.inference.subsampling import Subsamples
from cvecon.studies.benchmark import r_squared
from tests.data import make_data, make_series, text


def cosine_variance(column, terms):
    times = (np.arange(len(column)) + 0.5) / len(column)
    return np.mean([2 * (np.cos(np.pi * j * times) @ column) ** 2 for j in range(1, terms + 1)])


def cluster_variance(column, labels):
    sums = np.array([column[labels == each].sum() for each in np.unique(labels)])
    return len(sums) / (len(sums) - 1) * sums @ sums


def kurtosis_df(column):
    return min(len(column) - 1, 2 * len(column) / (stats.kurtosis(column, fisher=False) - 1))


def log_limits(centre, bse, df):
    return centre * np.exp(np.array([-1, 1]) * stats.t.ppf(0.975, df) * bse / centre)


def centred_loss(result):
    loss = result.pointwise.loss.to_numpy()
    return (loss - loss.mean()) / len(loss)


def centred(rng, count):
    column = rng.standard_normal(count)
    return column - column.mean()


def test_serial_variance():
    column = centred(np.random.default_rng(0), 300)
    assert variance.Serial(300).variance(column) == pytest.approx(cosine_variance(column, 10))
    rolling = variance.Serial(300, first=100, horizon=4)
    training = cosine_variance(column[:100], 6)
    assert rolling.variance(column) == pytest.approx(training + cosine_variance(column[100:], 8))
    assert rolling.for_differences().df(column) == int(0.73 * 200 ** (2 / 3)) == 24
    assert variance.Serial(300, first=100, horizon=8).for_differences().df(column) == 200 // 16
    long = np.cumsum(centred(np.random.default_rng(1), 30_001)) / 50
    long -= long.mean()
    assert variance.Serial(30_001).variance(long) == pytest.approx(cosine_variance(long, 46), 1e-3)


def test_two_way_variance():
    rng, (groups, periods) = np.random.default_rng(0), np.divmod(np.arange(30 * 12), 12)
    slow = np.cos(np.arange(12) / 4)
    column = rng.standard_normal(360) + rng.standard_normal(30)[groups] + 2 * slow[periods]
    column -= column.mean()
    by_group, by_period, by_cell = (
        cluster_variance(column, labels) for labels in (groups, periods, np.arange(360))
    )
    two_way, total = variance.TwoWay(groups, periods), by_period + by_group - by_cell
    assert by_group > by_cell and two_way.variance(column) == pytest.approx(total)
    common, own_df = (by_period - by_cell) / total, kurtosis_df(np.bincount(groups, column))
    assert two_way.df(column) == pytest.approx(1 / (common**2 / 11 + (1 - common) ** 2 / own_df))
    slowest = cosine_variance(np.bincount(periods, column), 3)
    assert two_way.slow_variance(column) == pytest.approx((slowest, 3))
    calm = column - (np.bincount(periods, column) / 30)[periods]
    assert two_way.cautious_variance(calm, calm) == pytest.approx(cluster_variance(calm, groups))
    assert two_way.slow_variance(calm) is None


@pytest.mark.parametrize("large_is_typical", [False, True])
def test_unequal_groups_take_the_larger_of_two_variances(large_is_typical):
    rng, sizes = np.random.default_rng(0), np.array([100, *[4, 6] * 10])
    groups, effects = np.repeat(np.arange(21), sizes), rng.standard_normal(21)
    effects[0] = 0 if large_is_typical else 5
    values, mass = effects[groups] + rng.standard_normal(200), sizes / 200
    left_out = np.array([values[groups != g].mean() for g in range(21)])
    jackknife = 20 / 21 * np.sum((left_out - values.mean()) ** 2)
    means = np.bincount(groups, values) / sizes
    within = np.sum((values - means[groups]) ** 2) / (200 - 21)
    modelled = (means.var(ddof=1) - within * np.mean(1 / sizes)) * mass @ mass + within / 200
    found = variance.Clustered(groups, 21).cautious_variance(
        (values - values.mean()) / 200, np.full(200, 1 / 200)
    )
    assert (modelled > jackknife) == large_is_typical
    assert found == pytest.approx(max(jackknife, modelled))


@pytest.mark.parametrize(("outlier", "by_degree"), [(5.5, True), (9, False)])
def test_a_heavy_tail_adds_one_more_row_to_the_upper_limit(data, outlier, by_degree):
    errors = 1.5 * stats.norm.ppf((data.time + 0.5) / len(data))
    errors[-1] = outlier
    result = cv_ols("y ~ x", data.assign(y=data.x + errors))
    column = centred_loss(result)
    weight, df = min(stats.kurtosis(column, fisher=False) / 15 - 1, 1), kurtosis_df(column)
    assert weight > 0 and (weight < 1) == by_degree
    extra = weight * column.max()
    lower = log_limits(result.adjusted, result.bse, df)[0]
    upper = log_limits(result.adjusted + extra, np.hypot(result.bse, extra), df)[1]
    assert result.conf_int() == pytest.approx((lower, upper))
    assert ("unreliable" in text(result) and "absolute" in text(result)) != by_degree


def test_persistent_losses_take_the_slowest_cosines_and_common_shocks():
    rng, count = np.random.default_rng(0), 400
    volatility = np.exp(0.5 * np.cos(np.arange(count) / 45))
    series = make_series(count).assign(y=volatility * rng.uniform(-1, 1, count))
    result = cv_ols("y ~ 1", series, time="t", folds="fold")
    column = centred_loss(result)
    long_run, centre = cosine_variance(column, 11), result.adjusted
    second = result.bse**2 - long_run
    shared = 1 - column @ column / long_run
    terms = max(3, round(11 * (1 - shared)))
    slow = log_limits(centre, np.sqrt(cosine_variance(column, terms) + second), terms)
    assert terms < 11 and 0 <= second < long_run / 20
    assert result.conf_int() == pytest.approx(tuple(slow))


def test_common_shocks_raise_the_upper_limit():
    rng, count = np.random.default_rng(0), 400
    volatility = np.exp(0.3 * np.cos(np.pi * 9 * (np.arange(count) + 0.5) / count))
    series = make_series(count).assign(y=volatility * rng.uniform(-1, 1, count))
    result = cv_ols("y ~ 1", series, time="t", folds="fold")
    column, centre = centred_loss(result), result.adjusted
    shared = 1 - column @ column / cosine_variance(column, 11)
    part = result.bse * np.sqrt(12 / 4.6) / shared
    assert part < centre
    upper = centre - part + log_limits(part, result.bse, 11)[1]
    assert result.conf_int() == pytest.approx((log_limits(centre, result.bse, 11)[0], upper))


def test_a_rate_takes_wilsons_interval(data):
    result = cvecon.cv_logit("binary ~ x", data, loss="zero_one")
    rate, rows = result.adjusted, result.pointwise
    critical = stats.t.ppf(0.975, kurtosis_df((rows.loss + rows.influence).to_numpy()))
    trials = rate * (1 - rate) / result.bse**2
    expected = proportion_confint(rate * trials, trials, 2 * stats.norm.sf(critical), "wilson")
    assert result.conf_int() == pytest.approx(expected)
    sure = cvecon.cv_logit("I(time < 0 + 120) ~ I(time < 120)", data, loss="zero_one")
    assert sure.conf_int() == pytest.approx(proportion_confint(0, len(data), method="wilson"))


def test_r_squared_allows_for_the_benchmarks_error(data):
    result, mean = (cv_ols(f, data, folds="fold") for f in ("y ~ x + w", "y ~ 1"))
    column = centred_loss(result) - centred_loss(mean) * result.adjusted / mean.cv_error
    second = result.bse**2 - cluster_variance(centred_loss(result), data.index)
    bse = np.sqrt(cluster_variance(column, data.index) + second)
    limits = 1 - log_limits(result.adjusted, bse, kurtosis_df(column))[::-1] / mean.cv_error
    found = r_squared(result._run, 0.05)
    assert found.value == pytest.approx(1 - result.cv_error / mean.cv_error)
    assert found.interval == pytest.approx(tuple(limits))


def test_a_shrunken_learner_is_centred_by_its_learning_curve(data):
    X, y, fold = data[["x", "w"]].to_numpy(), data.y.to_numpy(), data.fold.to_numpy()

    def training_loss(rows):
        return np.mean((y[rows] - Ridge(300).fit(X[rows], y[rows]).predict(X[rows])) ** 2)

    gain = training_loss(fold >= 0) - np.mean([training_loss(fold != k) for k in range(4)])
    result = cvecon.cv_learner("y ~ x + w", data, learner=Ridge(300), folds="fold")
    assert gain < 0 and result.adjusted == pytest.approx(result.cv_error + gain)


def test_a_logits_second_order_variance_goes_through_its_optimism():
    data = make_data(100)
    result = cvecon.cv_logit("binary ~ x + w + z1 + z2 + d", data, folds="fold")
    own = -result.full_fit.model.loglikeobs(result.full_fit.params)
    second = np.cov(own, result.pointwise.loss - own)[0, 1] / 100
    assert result.bse**2 == pytest.approx(result.pointwise.loss.var() / 100 + second)


@pytest.mark.parametrize("k", [12, 120])
@pytest.mark.parametrize("penalty", [0, 0.5])
def test_burmans_correction_with_many_folds(k, penalty):
    data = make_data(120)
    X, y, fold = sm.add_constant(data[["x", "w"]].to_numpy()), data.y.to_numpy(), data.time % k

    def loss_on_all(rows):
        gram = X[rows].T @ X[rows] + penalty * rows.sum() * np.diag([0, 1, 1])
        return np.mean((y - X @ np.linalg.solve(gram, X[rows].T @ y[rows])) ** 2)

    correction = loss_on_all(fold >= 0) - np.mean([loss_on_all(fold != j) for j in range(k)])
    ridge = {"penalty": penalty, "standardize": False} if penalty else {}
    result = (cvecon.cv_ridge if penalty else cv_ols)("y ~ x + w", data, folds=fold, **ridge)
    assert result.adjusted - result.cv_error == pytest.approx(correction)


def test_a_rows_influence_counts_by_the_forecasts_that_it_trained():
    series = make_series(60)
    options = {"time": "t", "scheme": "rolling", "initial": 30, "window": 20, "loss": "absolute"}
    result = cv_ols("y ~ x", series, **options)
    rows = result.pointwise.reindex(series.index)
    X, loss = sm.add_constant(series.x.to_numpy()), rows.loss.to_numpy()
    full = sm.OLS(series.y.to_numpy(), X).fit()
    gradient = -np.sign(full.resid[30:]) @ X[30:] / 30
    influence = 60 * (X * full.resid[:, None]) @ full.normalized_cov_params @ gradient
    trained = np.array([sum(t - 20 <= row < t for t in range(30, 60)) for row in range(60)])
    column = np.nan_to_num(loss - np.nanmean(loss)) / 30 + influence * trained / 20 / 30
    expected = cosine_variance(column[:30], 4) + cosine_variance(column[30:], 4)
    assert result.bse == pytest.approx(np.sqrt(expected))


def test_fold_noise_is_the_spread_over_seeds(data):
    def pair(**options):
        first = cvecon.cv_learner("y ~ x", data, learner=Ridge(1), **options)
        return first.compare(cv_ols("y ~ x + w + g", data, **options))

    spread = np.std([pair(seed=seed).difference for seed in range(60)])
    assert pair().fold_noise == pytest.approx(spread, rel=0.35)
    assert pair(repeats=25).fold_noise == pytest.approx(spread / 5, rel=0.35)


def test_the_set_allows_for_each_models_rivals():
    """With independent errors, a model's differences from its rivals have a correlation of 1/2."""
    errors = np.array([0, 0.1, 0.2, 3.2])

    def test(first, second):
        return StudentTest(errors[first] - errors[second], np.sqrt(2), np.inf)

    rivals = stats.multivariate_normal(cov=(np.eye(3) + 1) / 2, seed=0)
    pvalues = confidence_set.set_pvalues(test, errors, np.eye(4))
    assert pvalues[3] == pytest.approx(1 - rivals.cdf(np.full(3, 3.2 / np.sqrt(2))), rel=0.03)
    assert pvalues[:3] == pytest.approx([1, *(test(j, 0).pvalue("two-sided") for j in (1, 2))])


def test_the_winners_optimism_is_the_mean_of_a_maximum():
    assert confidence_set.winners_optimism(np.zeros(2), 4 * np.eye(2)) == pytest.approx(
        1 / np.sqrt(np.pi), rel=0.05
    )
    assert confidence_set.winners_optimism(np.array([0, 50.0]), np.eye(2)) == pytest.approx(0)


def test_subsampling_rescales_by_the_rate_that_it_finds():
    z, sizes = stats.norm.ppf(np.arange(1, 200) / 200), np.array([20, 40, 80, 50])
    errors = np.zeros((199, 4, 2))
    errors[..., 0] = 0.02 + z[:, None] * sizes**-0.7 * np.sqrt(1 - sizes / 400)
    drawn = Subsamples(errors, sizes, 400, replace=False)
    test, spread = drawn.test(0, 1, 0.02), 400**-0.7
    assert (test.rate, test.std_error) == pytest.approx((0.7, spread * stats.iqr(z) / 1.349))
    below = np.sum(z * spread <= 0.02)
    assert test.tails() == pytest.approx(((below + 1) / 200, (200 - below) / 200))
    assert test.bounds(0.05) == pytest.approx((0.02 - z[-9] * spread, 0.02 - z[8] * spread))
    pvalues = confidence_set.subsampling_pvalues(np.array([0.02, 0]), drawn)
    assert pvalues == pytest.approx([np.mean(np.abs(z) * spread >= 0.02), 1])


def test_whiteness_does_not_depend_on_how_equations_are_mixed():
    residuals, steps = np.random.default_rng(0).standard_normal((200, 2)), np.arange(200)
    plain, mixed = (
        whiteness.whiteness(each, steps, 5, 1, 1).ljung_box
        for each in (residuals, residuals @ [[1, 3], [0, 2]])
    )
    assert mixed.statistic == pytest.approx(plain.statistic) and plain.df == 16
    cases = [(300, 2, None, 1), (300, 15, None, 1), (300, 2, 12, 1), (30, 2, 4, 1), (300, 2, 4, 4)]
    assert [whiteness.lags_to_test(*case) for case in cases] == [20, 25, 24, 10, 13]


def test_the_second_order_variance_of_many_rows_comes_a_few_folds_at_a_time():
    losses = np.random.default_rng(0).standard_normal((6, 400_000))
    folds, share = FoldLosses(6, lambda run: losses[run].copy()), np.full(400_000, 1 / 400_000)
    found = jackknife([[folds]], [losses[0] + 1], share, variance.Independent(400_000, 400_000))[1]
    expected = 5 / 6 * (losses - losses.mean(axis=0)).var(axis=1, ddof=1).sum() / 400_000
    assert found[0, 0] == pytest.approx(expected)


def test_the_added_row_fades_in_a_sample_that_shows_its_tail():
    errors = stats.t.ppf((np.arange(1500) + 0.5) / 1500, 6)
    result = cv_ols("y ~ 1", make_data(1500).assign(y=errors))
    column = centred_loss(result)
    df = kurtosis_df(column)
    assert 30 < df < 60 and stats.kurtosis(column, fisher=False) > 30
    extra = (2 - df / 30) * column.max()
    upper = log_limits(result.adjusted + extra, np.hypot(result.bse, extra), df)[1]
    assert result.conf_int()[1] == pytest.approx(upper)
