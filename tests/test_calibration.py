"""Small seeded versions of the calibration studies. Bounds allow three Monte Carlo errors."""

import numpy as np
import pytest

from benchmarks import hard_cases, pairs, simulation, studies

REPS = 300


def study(table, name, n):
    (found,) = (each for each in table if (each.name, each.n) == (name, n))
    return found


def slack(rate):
    return 3 * np.sqrt(rate * (1 - rate) / REPS)


@pytest.mark.parametrize(
    ("table", "name", "n", "plain_fails"),
    [
        (studies.OLS, "p = 40", 100, True),
        (studies.ESTIMATORS, "2SLS", 1000, True),
        (studies.ESTIMATORS, "Quantile 0.9, squared loss", 200, True),
        (studies.SERIES, "AR(3)", 200, False),
        (studies.SERIES, "Rolling, 200 origins, heavy ridge", 300, False),
        (hard_cases.HARD, "Groups sized like US states", 50, False),
        (studies.PANELS, "FE, level, correlated effects", 50, False),
    ],
)
def test_coverage(table, name, n, plain_fails):
    found = simulation.coverage(study(table, name, n), REPS)
    assert 0.95 - slack(0.95) < found["Default"] < 0.95 + slack(0.95)
    assert not plain_fails or found["Plain"] < 0.85


@pytest.mark.parametrize(
    ("name", "n", "power"),
    [
        ("Nested, 1 extra", 500, 0.83),
        ("Series, 1 extra", 200, 0.69),
        ("Distinct, 1 and 1", 200, 0.7),
    ],
)
def test_size_and_power(name, n, power):
    found = simulation.rejection(study(pairs.PAIRS, name, n), REPS)
    assert found["Size"] < 0.05 + slack(0.05) and found["Power"] > power - slack(power)


def test_nested_interval_covers_when_there_is_no_signal():
    found = simulation.difference_coverage(studies.DIFFERENCES[0], REPS)
    assert found["Default"] > 0.95 - slack(0.95)
