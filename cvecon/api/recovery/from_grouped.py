"""statsmodels' MixedLM and GEE, and linearmodels' AbsorbingLS."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cvecon.api.common import Call, make_task, read_design
from cvecon.api.mixed import mixed_task
from cvecon.api.recovery.from_statsmodels import columns_of, rows_of, shift_of
from cvecon.api.recovery.rows import Recovered, as_fitted, from_index, with_dependence
from cvecon.arrays import is_nested
from cvecon.design.formula import Formula, RandomTerm, Term
from cvecon.engine.task import Task
from cvecon.models.likelihood.families import make_family
from cvecon.models.likelihood.glm import GLM
from cvecon.models.linear.ols import OLS
from cvecon.models.mixed.gee import GEE

STRUCTURES = ("Exchangeable", "Autoregressive", "Stationary", "Unstructured")


def mixed_lm_task(call: Call, result: Any) -> Task:
    model, rows = result.model, rows_of(result.model)
    formula, group = rows.formula(*columns_of(model)), _factor(rows, "Group", model.groups)
    random = []
    if model.k_re:
        names = model.data.exog_re_names or [f"z{j}" for j in range(model.k_re)]
        terms = _terms(rows, names, model.exog_re)
        free = getattr(model, "_freepat", None)
        random.append(RandomTerm(terms, (group,), free is None or bool(free.cov_re.all())))
    for name, matrices in zip(model.exog_vc.names, model.exog_vc.mats, strict=True):
        codes, values = _component(model, name, matrices)
        random.append(
            RandomTerm(_terms(rows, [f"{name} slope"], values), (_factor(rows, name, codes),))
        )
    formula = _with_columns(replace(formula, random=tuple(random)), rows)
    task = mixed_task(rows.aligned(call, None), formula, rows.data(), model.reml)
    return as_fitted(task, getattr(model, "formula", None))


def gee_task(call: Call, result: Any) -> Task:
    """Its clusters are held out whole, unless the call says otherwise."""
    model, rows = result.model, rows_of(result.model)
    kind, glm = type(model.cov_struct).__name__, GLM(make_family(model.family))
    if kind not in ("Independence", *STRUCTURES) or model.constraint is not None:
        raise ValueError(
            f"cv_fitted takes a GEE with no constraint, and with Independence or one of "
            f"{', '.join(STRUCTURES)} as its covariance structure. This one has {kind}."
        )
    structure = copy.copy(model.cov_struct)
    for name in ("model", "designx"):  # what it stored about the rows of the user's fit
        setattr(structure, name, None)
    call = with_dependence(call, model.groups, False, len(rows.used))
    call, formula = rows.aligned(call, model.weights), rows.formula(*columns_of(model))
    design = read_design(call, formula, rows.data(), {"offset": shift_of(model, rows)})
    clusters = pd.factorize(np.asarray(model.groups))[0]
    places = np.column_stack([clusters, model.time]).astype(np.asarray(model.time).dtype)
    design = replace(design, auxiliary=places[np.searchsorted(rows.used, design.position)])
    estimator = glm if kind == "Independence" else GEE(glm, structure)
    return as_fitted(make_task(call, design, estimator), getattr(model, "formula", None))


def absorbing_task(call: Call, result: Any) -> Task:
    model, absorbed = result.model, list[Term]()
    rows = from_index(model.dependent.pandas.index)
    own = model._absorb_inter
    formula = rows.formula(model.dependent.pandas, pd.concat([model.exog.pandas, own.cont], axis=1))
    absorbed += [(_factor(rows, name, own.cat[name]),) for name in own.cat]
    for each in model._interaction_list:
        cell = tuple(_factor(rows, name, each.cat[name]) for name in each.cat)
        absorbed += [(*cell, name) for name in rows.add(each.cont.columns, each.cont)] or [cell]
    formula = replace(formula, terms=(*formula.terms, *absorbed), absorbed=tuple(absorbed))
    clusters, unchanged = result.cov_config.get("clusters"), call
    call = with_dependence(call, clusters, result.cov_type == "kernel", len(rows.used))
    if call is not unchanged and call.options["groups"] is not None:
        # Holding out whole clusters would leave the effects inside them nothing to predict.
        groups = pd.factorize(call.options["groups"])[0]
        if any(is_nested(pd.factorize(own.cat[name])[0], groups) for name in own.cat):
            call = replace(call, options={**unchanged.options, "cluster": (groups,)})
    call = rows.aligned(call, model.weights.ndarray.ravel())
    design = read_design(call, _with_columns(formula, rows), rows.data(), absorbs=True)
    return make_task(call, design, OLS())


def _factor(rows: Recovered, name: Any, values: Any) -> str:
    (added,) = rows.add([f"C({name})"], pd.factorize(np.asarray(values), sort=True)[0])
    rows.columns[added] = pd.Categorical(rows.columns[added])
    return added


def _terms(rows: Recovered, names: Any, values: Any) -> tuple[Term, ...]:
    columns = np.asarray(values).reshape(len(rows.used), -1).T
    return tuple(
        () if (column == 1).all() else tuple(rows.add([name], column))
        for name, column in zip(names, columns, strict=True)
    )


def _with_columns(formula: Formula, rows: Recovered) -> Formula:
    return replace(formula, origins=dict.fromkeys(rows.columns))


def _component(model: Any, name: str, matrices: list[Any]) -> tuple[Any, Any]:
    """A variance component as each row's level, and the number that multiplies its effect."""
    order = np.concatenate([model.row_indices[label] for label in model.group_labels])
    entries = sparse.block_diag([sparse.coo_array(each) for each in matrices], "coo")
    if len(np.unique(entries.row)) < entries.nnz:
        raise ValueError(
            f"In the variance component {name!r}, some rows have several effects. cv_fitted takes "
            "components such as '0 + C(classroom)' and '0 + x'."
        )
    codes, values = np.zeros(len(order), dtype=int), np.zeros(len(order))
    codes[order[entries.row]], values[order[entries.row]] = entries.col, entries.data
    return codes, values


TASKS = {"MixedLM": mixed_lm_task, "GEE": gee_task, "AbsorbingLS": absorbing_task}
