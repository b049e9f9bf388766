"""The splitting options, checked against each other and turned into splits."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.errors import check_integer
from cvecon.options import Default, Options
from cvecon.splits.shuffled import given_folds, is_splitter, random_folds
from cvecon.splits.splits import LaterRows, Splits, blocks, even_edges

FEWEST_AUTO_REPEATS = 5  # fewer say too little about the noise
MAX_SLIDES = 100  # positions of the sliding block under "hvblock"

_USED_BY = {
    "gap": ("blocked", "hblock", "hvblock", "rolling"),
    "initial": ("rolling",),
    "first_origin": ("rolling",),
    "last_origin": ("rolling",),
    "refit_every": ("rolling",),
    "window": ("rolling",),
    "strata": ("kfold",),
    "repeats": ("kfold",),
}


@dataclass(frozen=True)
class Plan:
    scheme: str  # one of the options' schemes, or "given"
    k: int | str = 5
    repeats: int = 1
    seed: int = 0
    gap: int | None = None
    initial: int | None = None
    first_origin: Any = None
    window: int | None = None
    horizon: int = 1
    reach: int = 0  # periods between a forecast's target and the oldest value it uses
    depth: int = 0  # the same for a training row
    until_stable: bool = False  # add repeats until the folds hardly matter
    by_default: bool = False  # the user left the scheme and the number of folds to us
    refit_every: int = 1
    fits_nothing: bool = False  # the predictions were made elsewhere, so they suit any folds
    keeps_until: int | None = None  # held-out individuals still train up to this place in time

    def splits(self, design: Design) -> list[Splits]:
        """One set of splits for each repeat."""
        if self.keeps_until is not None:
            late = np.asarray(design.step) > self.keeps_until
            return [
                LaterRows.of(each, late) for each in replace(self, keeps_until=None).splits(design)
            ]
        if self.scheme == "given":
            return [given_folds(design)]
        if self.scheme == "kfold":
            rng = np.random.default_rng(self.seed)
            return [random_folds(design, self.k, rng) for _ in range(self.repeats)]
        passes = [self._rolling(design)] if self.scheme == "rolling" else self._blocks(len(design))
        for splits in passes:
            if ((splits.low == splits.start) & (splits.high == len(design))).any():
                raise ValueError(
                    f"With {len(design)} rows after lagging, a fold has nothing to train on. Use "
                    "fewer lags, a smaller gap, or a larger k, initial or window."
                )
        return passes

    def _blocks(self, count: int) -> list[Splits]:
        gap = max(self.reach, math.ceil(np.cbrt(count))) if self.gap is None else self.gap
        folds = count if self.scheme == "hblock" or self.k == "loo" else int(self.k)
        if folds > count:
            raise ValueError(f"k={folds} is more than the {count} rows there are. Use a smaller k.")
        if self.scheme != "hvblock":
            return [blocks(even_edges(count, folds), gap)]
        length = 2 * (count // folds // 2) + 1
        shifts = np.linspace(0, length, min(length, MAX_SLIDES), endpoint=False).astype(int)
        cuts = (np.arange(shift, count, length) for shift in shifts)
        return [blocks(np.union1d(inner, [0, count]), gap) for inner in cuts]

    def initial_count(self, design: Design) -> int:
        assert design.calendar is not None
        observed = design.calendar.observed
        if self.first_origin is not None:
            return int(np.searchsorted(observed, design.calendar.count_upto(self.first_origin)))
        half = len(observed) // 2
        if self.by_default:  # leave a model with many lags two rows for each parameter
            needed = design.depth + 2 * design.sample.X.width
            half = max(half, min(needed, len(observed) - len(observed) // 5))
        return self.initial or self.window or half

    def _rolling(self, design: Design) -> Splits:
        calendar, initial = design.calendar, self.initial_count(design)
        assert calendar is not None and design.rank is not None and design.step is not None
        order = np.argsort(design.rank, kind="stable")
        step, observed = design.step[order], calendar.steps[calendar.observed]
        targets: Array = np.empty(0)
        if 1 <= initial <= len(observed):
            targets = np.unique(step[step >= observed[initial - 1] + self.horizon])
        if len(targets) < 2:
            first = calendar.periods[calendar.observed[np.clip(initial, 1, len(observed)) - 1]]
            raise ValueError(
                f"The first origin is at observation {initial} of {len(observed)} ({first}), which "
                f"leaves fewer than two periods to forecast at horizon {self.horizon}. Change "
                "initial, first_origin, window or horizon."
            )
        targets = targets[:: self.refit_every]  # a fold forecasts until the next estimate
        origins = targets - self.horizon
        low = np.searchsorted(step, origins - (self.gap or 0), side="right")
        start = np.zeros_like(low)
        if self.window is not None:
            oldest = np.maximum(np.searchsorted(observed, origins, side="right") - self.window, 0)
            start = np.minimum(np.searchsorted(step, observed[oldest] + self.depth), low)
        edges = np.append(np.searchsorted(step, targets), len(step))
        return Splits(order, edges, start, low, np.full_like(low, len(step)), gap=self.gap or 0)

    def shrunk(self, whole: Design, part: Design) -> Plan:
        """The same rolling proportions on a stretch of the series."""
        if self.scheme != "rolling":
            return self
        assert whole.calendar is not None and whole.rank is not None and part.rank is not None
        before = np.searchsorted(whole.calendar.observed, [whole.rank[0], part.rank[0]])
        share = len(part) / len(whole)
        initial = before[1] + math.ceil(share * (self.initial_count(whole) - before[0]))
        window = self.window and self.depth + math.ceil(share * (self.window - self.depth))
        return replace(self, initial=int(initial), first_origin=None, window=window)

    def describe(self, design: Design, splits: Splits) -> str:
        unit = "" if design.groups is None else ", by group"
        if self.fits_nothing:
            return "none"
        if self.scheme == "given":
            return f"{len(splits)} given{unit}"
        if self.scheme == "rolling":
            window = f"window {self.window}" if self.window else "expanding"
            count = (
                "origins" if self.refit_every == 1 else f"fits, one in {self.refit_every} origins"
            )
            return f"{len(splits)} {count}, {window}" + f", gap {splits.gap}" * bool(splits.gap)
        if self.scheme == "kfold":
            if self.k == "loo":
                return f"leave one out{unit}"
            kind = "shuffled" if design.strata is None else "stratified"
            return f"{len(splits)} {kind}{unit}" + f" x {self.repeats}" * (self.repeats > 1)
        if self.scheme == "hvblock":
            return f"hv-block, v {splits.edges[1] // 2}, gap {splits.gap}"
        kind = "h-block" if len(splits) == len(design) else f"{len(splits)} blocks"
        return f"{kind}, gap {splits.gap}"


def series_plan(k: Any, options: Options, design: Design, ahead: int = 0) -> Plan:
    """`ahead` is how many steps a forecast goes beyond those of its training rows."""
    if options["groups"] is not None:
        raise ValueError(
            "A time series cannot also have groups. For individuals over time, use cv_panel, "
            "where time= only names the period."
        )
    by_default = isinstance(k, Default) and options["scheme"] is None and options["folds"] is None
    if by_default and design.trending:  # folds would learn the level from later periods
        options = {**options, "scheme": "rolling"}
    plan = make_plan(k, options, True)
    return replace(plan, by_default=by_default, reach=max(design.depth + ahead, plan.horizon - 1))


def make_plan(k: Any, options: Options, serial: bool) -> Plan:
    """Refuse any option that the chosen scheme would ignore."""
    if isinstance(k, str) and k != "loo":
        raise ValueError(f"k must be an integer or 'loo', not {k!r}. Pass fold labels as folds=.")
    k = k if isinstance(k, str) else check_integer("k", k, 2)
    scheme = options["scheme"] or ("blocked" if serial else "kfold")
    if not serial and options["horizon"] != 1:
        raise ValueError("horizon is for forecasts. Pass time=, or in a panel target='future'.")
    if not serial and scheme != "kfold":
        raise ValueError(f"scheme={scheme!r} splits a time series. Pass time= as well.")
    if options["folds"] is not None:
        if options["scheme"] is not None:
            raise ValueError("folds are used as given, so scheme cannot be set too. Drop one.")
        scheme = "given"
    for name, schemes in _USED_BY.items():
        value = options.get(name)
        given = value != 1 if name == "repeats" else value is not None
        stratifies_splitter = name == "strata" and is_splitter(options["folds"])
        if given and scheme not in schemes and not stratifies_splitter:
            needs = " or ".join(f"scheme={each!r}" for each in schemes)
            context = "folds that are given" if scheme == "given" else f"scheme={scheme!r}"
            timed = "time= and " * (not serial and "kfold" not in schemes)
            raise ValueError(f"{name} has no effect with {context}. It needs {timed}{needs}.")
    if (
        k == "loo"
        and scheme == "kfold"
        and (options["repeats"] != 1 or options["strata"] is not None)
    ):
        raise ValueError("Leave-one-out has only one split, so repeats and strata cannot apply.")
    if options["initial"] is not None and options["first_origin"] is not None:
        raise ValueError("initial and first_origin both set the first origin. Give only one.")
    return Plan(
        scheme,
        k,
        FEWEST_AUTO_REPEATS if options["repeats"] == "auto" else int(options["repeats"]),
        options["seed"],
        options["gap"],
        options["initial"],
        options["first_origin"],
        options["window"],
        options["horizon"],
        until_stable=options["repeats"] == "auto",
        refit_every=options["refit_every"] or 1,
    )
