"""Lines a fitted model's arrays up with the user's frame and per-row options."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from cvecon.api.common import Call
from cvecon.arrays import Array
from cvecon.design.formula import Formula, from_columns

AS_GIVEN = (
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
        if options.weights is not None:
            raise ValueError(
                "cv_fitted keeps the model's own weights. Refit the model to change them."
            )
        changes: dict[str, Any] = {
            "weights": None if weights is None or np.ptp(weights) == 0 else self.spread(weights)
        }
        for name in ("groups", "strata", "folds", "time"):
            value = getattr(options, name)
            if (
                isinstance(value, pd.Series)
                and value.index.is_unique
                and self.frame.index[self.used].isin(value.index).all()
            ):
                changes[name] = value.reindex(self.frame.index)
            elif np.ndim(value) == 1 and len(value) == len(self.used):
                changes[name] = self.spread(value)
        return replace(call, options=replace(options, **changes))


def from_index(index: pd.Index) -> Recovered:
    return Recovered(pd.DataFrame(index=index), np.arange(len(index)))
