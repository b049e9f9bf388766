"""What must hold for every estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest

import cvecon
from tests.cases import CASES
from tests.data import assert_same, make_data, numbers


def cases(keep=lambda case: True):
    chosen = {name: case for name, case in CASES.items() if keep(case)}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


def unbalanced(data):
    return data[(data.id % 3 > 0) | (data.t != data.id % 4)]


def weighting(case):
    return [{}, {"weights": "weight"}] if case.weighted else [{}]


@cases()
def test_fast_paths_equal_plain_refits(case, data):
    for options in weighting(case):
        assert_same(
            case(unbalanced(data), **options),
            case(unbalanced(data), engine="refit", **options),
            case.rel,
        )


@cases()
def test_many_folds_equal_plain_refits(case):
    data = make_data(140 if case.panel else 100)
    options = {"folds": None, "k": "loo"} if case.rel < 1e-6 else {"folds": None, "k": 8}
    assert_same(case(data, **options), case(data, engine="refit", **options), 10 * case.rel)


@cases()
def test_row_order_does_not_matter(case, data):
    plain, shuffled = case(data), case(data.sample(frac=1, random_state=0))
    assert_same(plain, shuffled, case.rel)
    assert shuffled.pointwise.loss.sort_index().to_numpy() == pytest.approx(
        plain.pointwise.loss, rel=1e-4, abs=1e-6
    )


@cases(lambda case: case.scale_free)
def test_regressor_scale_does_not_matter(case, data):
    assert_same(case(data), case(data.assign(x=data.x * 1e-7, w=data.w * 1e5)), 10 * case.rel)


@cases(lambda case: case.weighted and case.function is not cvecon.cv_learner)
def test_weight_scale_does_not_matter(case, data):
    assert_same(case(data, weights="weight"), case(data, weights=data.weight * 1000), case.rel)


def loss_after_training_on(case, train, test, **options):
    """The mean loss on `test` of the fit to `train`, through two given folds."""
    both = pd.concat(
        [train.assign(half=0), test.assign(half=1, id=test.id + 10**6)], ignore_index=True
    )
    rows = case(both, folds="half", **options).pointwise.query("fold == 1")
    return np.average(rows.loss, weights=both.weight[rows.index] if options else None)


@cases(lambda case: case.influence == "smooth")
def test_influence_matches_deleting_and_duplicating(case):
    data = unbalanced(make_data(1600))
    unit = data.id if case.panel else data.index.to_series()
    for options in weighting(case):
        influence = case(data, **options).pointwise.influence.groupby(unit).sum() / len(data)
        typical = (
            influence.abs()
            .sort_values()
            .index[[int(share * len(influence)) for share in (0.6, 0.9)]]
        )
        for chosen in typical:
            twin = data[unit == chosen].assign(id=-1)
            more = loss_after_training_on(case, pd.concat([data, twin]), data, **options)
            less = loss_after_training_on(case, data[unit != chosen], data, **options)
            assert (more - less) / 2 == pytest.approx(influence[chosen], rel=0.01)


@cases(lambda case: case.influence == "kinked")
def test_influence_matches_the_sampling_variance(case):
    population = make_data(3000)
    population["y"] += population.x * population.z1  # strong heteroskedasticity
    rng = np.random.default_rng(0)
    samples = (population.sample(frac=1, replace=True, random_state=rng) for _ in range(100))
    refits = [loss_after_training_on(case, sample, population) for sample in samples]
    influence = case(population).pointwise.influence
    assert np.std(refits) == pytest.approx(influence.std() / np.sqrt(len(population)), rel=0.2)


@cases(lambda case: case.influence is None)
def test_slower_estimators_have_no_influence_term(case, data):
    result = case(data)
    assert not result.pointwise.influence.any()
    assert result.adjusted <= result.cv_error
    assert "influence term" in " ".join(str(result.summary()).split())


@cases()
def test_results_are_whole_and_survive_pickling(case, data):
    before = data.copy()
    result = case(data)
    pd.testing.assert_frame_equal(data, before)
    assert result.full_fit is not None
    assert np.isfinite(result.variance_components).all()
    copy = pickle.loads(pickle.dumps(result))
    assert str(copy.summary()) == str(result.summary())
    same = copy.compare(result)
    assert (same.difference, same.pvalue) == (0, 1)


@cases()
def test_missing_rows_are_dropped_and_comparisons_rerun(case, data):
    holes = data.assign(x=data.x.mask(data.index % 17 == 0))
    result = case(holes)
    assert_same(result, case(holes.dropna()), case.rel)
    assert result.compare(case(data)).difference == pytest.approx(0, abs=1e-5)


OPTIONS = [
    {"repeats": 2},
    {"strata": "id_fold"},
    {"groups": "pair"},
    {"seed": 3},
    {"k": 3},
    {"weights": "weight", "weighted_loss": False},
    {"time": "time"},
    {"time": "time", "gap": 0},
    {"time": "time", "scheme": "rolling", "initial": 230},
    {"time": "time", "scheme": "rolling", "first_origin": 229, "window": 200},
]


@cases()
def test_every_option_changes_the_result_or_is_refused(case, data):
    data = data.assign(pair=data.id // 2)
    seen = [numbers(case(data, folds=None))]
    for options in OPTIONS:
        if "weights" in options and not case.weighted:
            continue
        if case.panel and "time" in options:
            if len(options) > 1:
                with pytest.raises(ValueError, match="has no effect"):
                    case(data, folds=None, **options)
            continue
        found = numbers(case(data, folds=None, **options))
        assert np.isfinite(found).all() and found not in seen, options
        seen.append(found)
