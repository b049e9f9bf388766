"""Lines a fitted model's arrays up with the user's frame and per-row options."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from cvecon.api.common import Call
from cvecon.arrays import Array
from cvecon.design.formula import Formula, from_columns
from cvecon.engine.task import Task
from cvecon.errors import LeakError
from cvecon.models.protocols import Caveat
from cvecon.options import Options

AS_GIVEN = Caveat(
    "The model's columns are used as they were fitted, so any centring or spline knots come from "
    "all rows. The formula functions learn those in each fold."
)


@dataclass
class Recovered:
    """A model's arrays, placed in the rows of the frame that it was fitted from."""

    frame: pd.DataFrame
    used: Array  # the frame's rows that the model kept
    columns: dict[str, Array] = field(default_factory=dict)

    def spread(self, values: Any) -> Any:
        """One value for each of the frame's rows, missing where the model dropped the row."""
        if values is None or len(values) == len(self.frame):
            return None if values is None else np.array(values)
        return pd.Series(np.asarray(values), self.used).reindex(range(len(self.frame))).to_numpy()

    def add(self, names: Any, values: Any) -> list[str]:
        added = []
        for name, column in zip(
            names, np.asarray(values).reshape(len(self.used), -1).T, strict=True
        ):
            name = str(name)
            while name in self.columns:
                name += "_"
            self.columns[name] = self.spread(column)
            added.append(name)
        return added

    def formula(self, endog: Any, exog: pd.DataFrame, *instrumented: pd.DataFrame) -> Formula:
        """The model as plain columns. A column of ones becomes the intercept."""
        values = exog.to_numpy()
        ones = [j for j in np.flatnonzero(values[0] == 1) if (values[:, j] == 1).all()]
        kept = exog.iloc[:, [j for j in range(exog.shape[1]) if j not in ones]]
        outcome, columns, *rest = (
            self.add(part.columns, part) for part in (pd.DataFrame(endog), kept, *instrumented)
        )
        return from_columns(outcome, columns, bool(ones), *rest)

    def data(self) -> pd.DataFrame:
        """The model's columns, and the frame's others for options such as groups=."""
        others = {
            name: self.frame[name].array for name in self.frame.columns.drop_duplicates(keep=False)
        }
        return pd.DataFrame({**others, **self.columns}, self.frame.index, copy=False)

    def aligned(self, call: Call, weights: Any) -> Call:
        """The call with the model's own weights, and per-row options on the frame's rows."""
        options = call.options
        if options["weights"] is not None:
            raise ValueError(
                "cv_fitted keeps the model's own weights. Refit the model to change them."
            )
        changes: dict[str, Any] = {
            "weights": None if weights is None or np.ptp(weights) == 0 else self.spread(weights)
        }
        for name in ("groups", "strata", "folds", "time", "loss_weights"):
            changes[name] = self._on_frame(options.get(name))
        changes["cluster"] = tuple(map(self._on_frame, options["cluster"]))
        return replace(call, options=cast(Options, {**options, **changes}))

    def _on_frame(self, value: Any) -> Any:
        labelled = isinstance(value, pd.Series) and value.index.is_unique
        if labelled and self.frame.index[self.used].isin(value.index).all():
            return value.reindex(self.frame.index)
        return self.spread(value) if np.ndim(value) == 1 and len(value) == len(self.used) else value


def from_index(index: pd.Index) -> Recovered:
    return Recovered(pd.DataFrame(index=index), np.arange(len(index)))


def with_dependence(call: Call, clusters: Any, serial: bool, count: int) -> Call:
    """Keep what a fit's covariance says about its `count` rows, unless the call says otherwise."""
    options = call.options
    if options["groups"] is not None or options["time"] is not None or options["cluster"]:
        return call
    if clusters is None:
        return replace(call, options={**options, "time": np.arange(count)}) if serial else call
    if np.size(clusters) != count:
        # No folds can keep the clusters of two kinds whole.
        return replace(call, options={**options, "cluster": tuple(np.asarray(clusters).T)})
    return replace(call, options={**options, "groups": np.ravel(clusters)})


def as_fitted(task: Task, formula: Any) -> Task:
    """A task on a model's own columns. If they came from a formula, it cannot be run again."""
    if not formula:
        return task
    outcome, _, terms = str(formula).partition("~")
    outcomes = set(re.findall(r"(?<![\w.])[^\W\d]\w*\b(?![.(])", outcome))
    # A term that names the outcome may hold other rows' outcomes.
    if shared := outcomes & set(re.findall(r"\w+", terms)):
        raise LeakError(
            f"A term of this fit uses the outcome {shared.pop()}. Without its frame, there is no "
            "telling whether it reads the outcomes of other rows. Use the formula functions."
        )
    return replace(task, notes=(*task.notes, AS_GIVEN))
