"""Codes a new frame as the fitted one was coded, for `full_fit.predict`."""

import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import patsy

from cvecon.arrays import Array
from cvecon.design.columns import Columns, is_missing
from cvecon.design.recipe import Recipe
from cvecon.design.regressors import Regressors
from cvecon.design.source import Source
from cvecon.design.timeline import index_times, row_order, sort_by_time
from cvecon.parallel import dumps


class Coder:
    def __init__(self, regressors: Regressors, recipe: Recipe) -> None:
        self.regressors, self.recipe = regressors, recipe

    def __getstate__(self) -> bytes:
        return dumps(vars(self))  # plain pickle would refuse the formula's code

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def __call__(self, data: Any) -> tuple[Array, pd.Index]:
        """The (rows, columns) matrix, with NaN where a row lacks a value; and its index."""
        if isinstance(data, pd.Series):  # one column, or one row
            data = (
                data.to_frame() if data.name in self._needs else data.to_frame().T.infer_objects()
            )
        elif isinstance(data, Mapping):
            data = {name: np.atleast_1d(values) for name, values in data.items()}
        source = Source(data)
        columns = self._columns(source)
        complete = np.ones(len(source), dtype=bool)
        for expression in self._expressions:
            for name in expression.required:
                complete &= ~is_missing(columns.values[name])
        rows = np.flatnonzero(complete)
        X = np.full((len(source), self.regressors.coded.X.width), np.nan)
        if not self.regressors.used:
            X[:] = 1
        elif len(rows):
            info = self.regressors.design_info()
            (coded,) = patsy.build_design_matrices(
                [info], columns.take(rows), return_type="dataframe"
            )
            rows = rows[coded.index]
            X[rows if source.order is None else source.order[rows]] = coded
        return X, source.index

    @property
    def _expressions(self) -> list[Any]:
        return [factor.expression for factor in self.regressors.used]

    @property
    def _needs(self) -> set[str]:
        return self.recipe.needs(
            name for each in self._expressions for name in each.inputs.values()
        )

    def _columns(self, source: Source) -> Columns:
        timeline, (time, entity) = row_order(len(source)), self.recipe.order
        if self.recipe.derived:
            time = index_times(source.index) if time is None else time
            timeline = timeline if time is None else sort_by_time(source, time, entity)
        columns = Columns({name: source.column(name) for name in self._needs}, source.labels)
        return self.recipe.applied(columns, timeline)
