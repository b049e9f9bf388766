"""linearmodels' IV and panel models, which keep their matrices but not their frame."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cvecon.api.common import Call, make_task, read_design
from cvecon.api.panel import panel_task
from cvecon.api.recovery.rows import as_fitted, from_index, with_dependence
from cvecon.engine.task import Task
from cvecon.metrics.targets import Target
from cvecon.models.linear.iv import IV, METHODS
from cvecon.models.linear.ols import OLS
from cvecon.models.panel.base import Panel
from cvecon.models.panel.fixed_effects import FirstDifferences, FixedEffects
from cvecon.models.panel.pooled import Between, Pooled
from cvecon.models.panel.random_effects import RandomEffects
from cvecon.models.protocols import Model

IV_MODELS = {kind: method for method, kind in METHODS.items()}
PANEL_MODELS = [
    kind.library_name for kind in (Pooled, Between, FirstDifferences, FixedEffects, RandomEffects)
]


def iv_task(call: Call, result: Any) -> Task:
    model, rows = result.model, from_index(result.model.dependent.pandas.index)
    parts = (model.dependent, model.exog, model.endog, model.instruments)
    formula = rows.formula(*(part.pandas for part in parts))
    estimator = _iv_estimator(result) if formula.instruments else OLS()
    call = with_dependence(
        call, result.cov_config.get("clusters"), result.cov_type == "kernel", len(rows.used)
    )
    call = rows.aligned(call, model.weights.ndarray.ravel())
    task = make_task(call, read_design(call, formula, rows.data()), estimator)
    return as_fitted(task, model.formula)


def _iv_estimator(result: Any) -> Model:
    """In one sample other estimators can have nearly our coefficients, so go by the options."""
    model, method = result.model, IV_MODELS[type(result.model).__name__]
    if method == "gmm":
        usual = (
            result.weight_type in ("robust", "heteroskedastic")
            and not result.weight_config["center"]
        )
        if model.instruments.shape[1] == model.endog.shape[1] or (usual and result.iterations == 2):
            return IV("gmm")
        if result.iterations == 1 or result.weight_type in ("unadjusted", "homoskedastic"):
            return IV("2sls")
    elif not model._fuller and model._kappa in (None, 1):
        return IV("liml" if model._kappa is None else "2sls")
    raise ValueError(
        f"A plain refit does not reproduce this {type(model).__name__}. cv_fitted takes 2SLS, LIML "
        "with no kappa or fuller, and two-step GMM with robust, uncentred weights."
    )


def panel_tasks(call: Call, result: Any, target: Target) -> list[Task]:
    """Each task that the model may be: a result does not record every fit option."""
    model = result.model
    if getattr(model, "other_effects", False) or call.options["time"] is not None:
        raise ValueError(
            "cv_fitted takes a panel's times from its index, and cannot use other_effects."
        )
    effects = [getattr(model, name, False) for name in ("entity_effects", "time_effects")]
    candidates: dict[str, list[Panel]] = {
        "RandomEffects": [RandomEffects(target, small_sample=False), RandomEffects(target)],
        "PanelOLS": [FixedEffects(target, *effects) if any(effects) else Pooled(target)],
        "FirstDifferenceOLS": [FirstDifferences(target)],
        "BetweenOLS": [Between()],
        "PooledOLS": [Pooled(target)],
    }
    rows = from_index(model.dependent.dataframe.index)
    formula = rows.formula(model.dependent.dataframe, model.exog.dataframe)
    if call.options["groups"] is None and result._cov_type == "Clustered":
        call = replace(call, options={**call.options, "groups": _panel_clusters(result)})
    call = rows.aligned(call, model.weights.values2d.ravel())
    tasks = (
        panel_task(call, formula, call.source(rows.data()), each, target, None)
        for each in candidates[type(model).__name__]
    )
    return [as_fitted(task, model.formula) for task in tasks]


def _panel_clusters(result: Any) -> Any:
    """Each row's cluster, or None if holding out individuals already keeps the clusters whole."""
    covariance, entity = result._deferred_cov.__self__, result.model.dependent.entity_ids.ravel()
    clusters, owners = np.asarray(covariance._clusters), np.ravel(covariance._entity_ids)
    if len(clusters) != len(owners):  # a between model has one for each individual
        owners = np.unique(entity)
    if clusters.size == len(owners):
        pairs = pd.DataFrame({"cluster": clusters.ravel(), "owner": owners}).drop_duplicates()
        if pairs.cluster.is_unique:
            return None
        if pairs.owner.is_unique:
            found = pairs.set_index("owner").cluster.reindex(entity).to_numpy()
            return np.where(np.isnan(found), -1 - entity, found)
    raise ValueError(
        "This fit is clustered by time, or by something else that cuts across individuals. Panel "
        "folds hold out whole individuals, so pass groups= to say which go together."
    )
