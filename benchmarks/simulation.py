"""Monte Carlo machinery: known truths, coverage, size and power. It uses only the public API."""

import zlib
from dataclasses import dataclass, field

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Study:
    """`draw(rng, n)` gives a frame; `fit(data, **options)` gives a result, or a pair of them."""

    name: str
    n: int
    draw: object
    fit: object
    reps: int = 2000
    truth: object = None  # a number, "own mean", or by default from independent samples
    extra: dict = field(default_factory=dict)

    def rng(self, *keys):
        return np.random.default_rng([zlib.crc32(self.name.encode()), self.n, *keys])


def doubled(first, second):
    """Two independent samples as two folds, with individuals and periods kept apart."""
    second = second.copy()
    if "id" in first:
        second["id"] += first["id"].max() + 1
    elif "t" in first:
        second["t"] += first["t"].max() + 100
    return pd.concat([first.assign(half=0), second.assign(half=1)], ignore_index=True)


def error_of(fitted):
    if isinstance(fitted, tuple):
        return fitted[0].cv_error - fitted[1].cv_error
    return fitted.cv_error


def true_value(study, reps, **settings):
    """The expected loss at the full sample size: train on one sample, test on another."""
    values = []
    for rep in range(reps):
        rng = study.rng(1, rep)
        data = doubled(*(study.draw(rng, study.n, **settings) for _ in range(2)))
        values.append(error_of(study.fit(data, folds="half")))
    return float(np.mean(values))


def replicate(study, reps, measure, **settings):
    fits = (study.fit(study.draw(study.rng(0, rep), study.n, **settings)) for rep in range(reps))
    return np.array([measure(fit) for fit in fits], dtype=float)


def covers(bounds, truth):
    return float(np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1])))


def flagged(result):
    return any("unreliable" in note for note in result.summary().notes)


def coverage(study, reps=None, flags=False):
    """Coverage of the default and plain intervals, and the ratio of their median widths."""
    reps = reps or study.reps
    found = replicate(
        study,
        reps,
        lambda r: (r.cv_error, *r.conf_int(), *r.conf_int(method="wald"), flags and flagged(r)),
    )
    truth = found[:, 0].mean() if study.truth == "own mean" else study.truth
    truth = true_value(study, reps // 2) if truth is None else truth
    default, plain = found[:, 1:3], found[:, 3:5]
    row = {
        "Default": covers(default, truth),
        "Plain": covers(plain, truth),
        "Width": float(np.median(np.diff(default) / np.diff(plain))),
    }
    return row | ({"Flagged": float(found[:, 5].mean())} if flags else {})


def equalising_signal(study, reps):
    """The signal at which two models' expected losses are equal.

    Near zero the difference is linear in the squared signal, so two points fix it. They share
    their random numbers.
    """
    guess = study.extra["guess"]
    none, some = (true_value(study, reps, signal=signal) for signal in (0.0, guess))
    return guess * np.sqrt(none / (none - some))


def rejection(study, reps=None):
    """How often the default test rejects at 5%, with equal expected errors and without."""
    reps, extra = reps or study.reps, study.extra

    def rate(count, signal):
        rejects = replicate(
            study, count, lambda pair: pair[0].compare(pair[1]).pvalue < 0.05, signal=signal
        )
        return float(rejects.mean())

    tie = extra["signal"] if "signal" in extra else equalising_signal(study, reps // 2)
    return {"Size": rate(reps, tie), "Power": rate(reps // 2, extra["apart"])}


def difference_coverage(study, reps=None):
    reps, signal = reps or study.reps, study.extra["signal"]
    bounds = replicate(study, reps, lambda pair: pair[0].compare(pair[1]).conf_int(), signal=signal)
    truth = true_value(study, reps // 2, signal=signal) if study.truth is None else study.truth
    return {"Default": covers(bounds, truth)}
