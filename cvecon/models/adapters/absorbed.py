"""Library results for the slopes of a model with absorbed effects, on columns free of those."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import OLS, WLS

from cvecon.arrays import Array
from cvecon.design.design import Design
from cvecon.models.adapters import results
from cvecon.models.likelihood.families import make_family
from cvecon.models.linear.iv import library_model
from cvecon.numerics.effects import Projection
from cvecon.numerics.leverage import first_leverage, is_cheap
from cvecon.numerics.partialled import ABSORBED


def least_squares(design: Design, projection: Projection) -> Any:
    y, X = _outcome(design, projection), _regressors(design, projection)
    weights = design.weights
    model = OLS(y, X, hasconst=False) if weights is None else WLS(y, X, weights, hasconst=False)
    model.df_resid = len(y) - X.shape[1] - _rank(projection)
    return _for_users(model.fit(**_clustered(design.clustering)), projection)


def instrumented(design: Design, projection: Projection, method: str) -> Any:
    sample = design.sample
    assert sample.instruments is not None
    names, endogenous = np.array(sample.names), list(sample.endogenous)
    order = [*sample.exogenous, *endogenous]
    X = _independent(sample.exog[:, order], names[order], design, projection)
    Z = _independent(
        sample.all_instruments,
        [*names[sample.exogenous], *design.instrument_names],
        design,
        projection,
    )
    shared = X.columns.intersection(Z.columns)
    blocks = [X[shared], X.drop(columns=shared), Z.drop(columns=shared)]
    weights = None if design.weights is None else pd.Series(design.weights, X.index)
    model = library_model(method, _outcome(design, projection), blocks, weights)
    if design.clustering is not None:
        return model.fit(cov_type="clustered", clusters=design.clustering)
    # linearmodels does not know of the degrees of freedom that the effects took.
    result, rank = model.fit(), _rank(projection)
    result._cov *= len(X) / max(len(X) - rank, 1)
    result._df_model += rank
    return result


def likelihood(design: Design, projection: Projection, model: Any, index: Array) -> Any:
    """The effects enter as an offset. Under the projection's weights, that costs no accuracy."""
    used, root = projection.weights > 0, np.sqrt(projection.weights)
    X = _regressors(design, projection)
    net = index - (0 if design.offset is None else design.offset)
    params = np.linalg.lstsq(X.to_numpy() * root[:, None], (net - net.mean()) * root)[0]
    with results.quietly():
        library = GLM(
            pd.Series(design.y, design.index, name=design.outcome)[used],
            X[used],
            make_family(model.family),
            offset=(index - X.to_numpy() @ params)[used],
            var_weights=None if design.weights is None else design.weights[used],
        )
        library.df_resid -= _rank(projection)
        clusters = None if design.clustering is None else design.clustering[used]
        return _for_users(library.fit(params, **_clustered(clusters)), projection)


def _clustered(clusters: Array | None) -> dict[str, Any]:
    return {} if clusters is None else {"cov_type": "cluster", "cov_kwds": {"groups": clusters}}


def _for_users(result: Any, projection: Projection) -> Any:
    result._results._transform_predict_exog = _own_rows_only
    names = ", ".join(each.name for each in projection.effects.parts)
    return results.with_note(result, f"The columns are taken about the absorbed effects: {names}.")


def _own_rows_only(exog: Any, transform: bool = True) -> tuple[None, None]:
    if exog is not None:
        raise ValueError(
            "This result has only the slopes, so it cannot predict new rows. Write the effects as "
            "C(firm) to get their dummies, or read the held-out predictions in pointwise."
        )
    return None, None


def _rank(projection: Projection) -> int:
    """With very many levels, each further factor is assumed to repeat only the constant."""
    others = np.isfinite(projection.diagonal).sum() - len(projection.effects.parts) + 1
    if len(projection.diagonal) and is_cheap(projection):
        others = projection.root.shape[1]
    return round(first_leverage(projection).sum()) + max(int(others), 0)


def _swept(columns: Array, projection: Projection) -> Array:
    centred = columns - columns.mean(axis=0)
    return centred - projection.effects.matrix @ projection.fit(centred)


def _outcome(design: Design, projection: Projection) -> pd.Series:
    return pd.Series(_swept(design.y[:, None], projection)[:, 0], design.index, name=design.outcome)


def _regressors(design: Design, projection: Projection) -> pd.DataFrame:
    X = _independent(design.sample.exog, design.sample.names, design, projection)
    return X.assign(Intercept=1.0) if X.columns.empty else X  # statsmodels needs a column


def _independent(
    columns: Array, names: Any, design: Design, projection: Projection
) -> pd.DataFrame:
    """The columns free of the effects, less any that the earlier ones span."""
    swept, root = _swept(columns, projection), np.sqrt(projection.weights)[:, None]
    sizes = np.linalg.norm((columns - columns.mean(axis=0)) * root, axis=0)
    triangle, kept = np.linalg.qr(swept * root, mode="r"), list[int]()
    for column in np.flatnonzero(np.ptp(columns, axis=0)).tolist():
        trial: Array = triangle.take(np.array([*kept, column]), axis=1)
        beyond = np.linalg.qr(trial, mode="r")[-1, -1]
        if beyond**2 > ABSORBED * sizes[column] ** 2:
            kept.append(column)
    return pd.DataFrame(swept[:, kept], design.index, np.array(names)[kept])
