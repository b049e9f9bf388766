"""Frame and formula to Design. Missing values and bad input are handled here, once."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import ALL, Array, Rows
from cvecon.design.absorption import Absorption
from cvecon.design.binding import bind
from cvecon.design.columns import Column, is_missing, is_numeric, numbers, sorted_codes
from cvecon.design.design import Design, OwnLag
from cvecon.design.expression import Expression
from cvecon.design.factor import Factor, evaluate_factor
from cvecon.design.formula import Formula, Term
from cvecon.design.history import History, is_trending
from cvecon.design.leaks import check_no_leak
from cvecon.design.look_ahead import check_no_look_ahead
from cvecon.design.recipe import Recipe
from cvecon.design.regressors import Regressors
from cvecon.design.scope import Scope, canonical
from cvecon.design.source import Source
from cvecon.design.timeline import Timeline
from cvecon.errors import FormulaError

CLUSTERS = ("cluster", "the second cluster")
LABELS = ("groups", "strata", "folds", *CLUSTERS)
WEIGHTS = ("weights", "loss_weights")


@dataclass(frozen=True)
class Request:
    """What an entry point asks to be read."""

    formula: Formula
    source: Source
    names: Mapping[str, Any]
    per_row: Mapping[str, Any] = field(default_factory=dict)  # weights, groups, folds, ...
    timeline: Timeline | None = None
    horizon: int = 1
    forecasts: bool = False  # whether later periods are unknown when a row is predicted
    # Adds an autoregression's lags and trends to the scope, and returns their column names.
    generate: Callable[[Scope, Mapping[str, Expression]], list[str]] | None = None
    absorbs: bool = False  # whether the model can absorb effects
    one_factor: bool = False  # or only those of one factor
    random: bool = False  # whether it has random ones
    keeps_missing: bool = False  # whether it takes rows whose regressors are missing


def build_design(request: Request) -> Design:
    formula, source, timeline = request.formula, request.source, request.timeline
    _check_bars(request)
    scope = Scope(source, request.names, timeline, request.horizon)
    expressions = {}
    for code in formula.origins:
        with _blaming(formula, code):
            expressions[code] = bind(
                scope, code, formula.origins[code] is None, code in formula.outcomes
            )
    generated = request.generate(scope, expressions) if request.generate else []
    expressions |= {name: scope.column_expression(name) for name in generated}
    terms = _with_generated(formula.terms, generated)
    side = {
        option: (source.labels_of if option in LABELS else source.per_row)(value, option)
        for option, value in request.per_row.items()
        if value is not None
    }

    optional = set(formula.predictors) - set(formula.offsets) if request.keeps_missing else set()
    needed = {code: each for code, each in expressions.items() if code not in optional}
    observed, complete, zero_weight = _complete_rows(scope, needed, side)
    rows, factors = _evaluate(formula, scope, needed, complete)
    factors |= {
        code: _with_missing(formula, scope, code, expressions[code], rows) for code in optional
    }
    count = len(next(iter(factors.values())).values)
    _check_slopes(formula, factors)
    check_no_leak(formula, scope, expressions, rows)
    if request.forecasts:
        check_no_look_ahead(formula, scope, expressions, np.arange(len(source))[rows])
    y, classes = _outcome([factors[name] for name in formula.outcomes])

    kept = {name: factors[name] for name in (*generated, *formula.predictors)}
    beside = kept.keys() - set(sum(terms, ()))
    kept |= {name: replace(kept[name], values=kept[name].values.copy()) for name in beside}
    endogenous = _endogenous(formula, Regressors(terms, kept, count))
    absorption = Absorption(
        frozenset(map(frozenset, formula.absorbed)),
        frozenset(map(frozenset, endogenous + formula.instruments)),
        by_row=timeline is None and "groups" not in side,
        one_factor=request.one_factor,
    )
    fields = _side_fields(side, rows, source)
    for code in formula.offsets:
        if factors[code].values.shape[1:] != (1,):
            raise FormulaError(f"{code} must hold one number for each row.")
        fields["offset"] = fields.get("offset", 0) + factors[code].values[:, 0]
    inputs = {name for code in kept for name in expressions[code].inputs.values()}
    own_lags = _own_lags(formula, scope, terms)
    lagged = {code for code in kept if scope.lags.keys() & expressions[code].inputs.values()}
    design = Design(
        formula.text,
        formula.outcomes,
        y,
        Regressors(
            terms, kept, count, absorption if request.absorbs or request.one_factor else None
        ).detached(),
        source.index.copy(),
        (np.arange(len(source)) if source.order is None else source.order)[rows],
        classes,
        endogenous,
        formula.instruments,
        formula.random,
        unordered=factors[formula.outcomes[0]].unordered,
        depth=max(scope.lags.values(), default=0),
        own_lags=own_lags,
        other_lags=tuple(
            ":".join(term)
            for term in terms
            if lagged.intersection(term) and term not in [(lag.column,) for lag in own_lags]
        ),
        lost_to_lags=int(observed.sum() - complete.sum()),
        zero_weight=zero_weight,
        recipe=_recipe(scope, inputs),
        assumed_known=tuple(sorted(inputs - set(scope.lags) - set(generated))),
        frame=source.kept,
        offset_terms=tuple(zip(formula.offsets, strict=True)),
        **fields,
    )
    if timeline is None:
        return design
    design = _placed(design, timeline, rows, observed)
    if not request.forecasts or classes is not None or timeline.entity is not None:
        return design
    history = _outcome_history(formula, scope, expressions, design, rows)
    return replace(
        design,
        trending=any(is_trending(series[np.isfinite(series)]) for series in history.T),
        history=History(history, timeline.step),
    )


def _check_bars(request: Request) -> None:
    formula = request.formula
    if formula.random and not request.random:
        raise FormulaError(
            "A bar in brackets gives random effects, which only cv_mixed fits. For a logical or, "
            "write I(a | b)."
        )
    if formula.absorbed and not request.absorbs:
        raise FormulaError(
            "A bar absorbs fixed effects, which only cv_ols, cv_iv, cv_glm and its shortcuts do. "
            "Write them as C(id) + C(year), or use cv_panel(..., model='fe'). For a logical or, "
            "write I(a | b)."
        )


def _with_missing(
    formula: Formula, scope: Scope, code: str, expression: Expression, rows: Rows
) -> Factor:
    """A factor on `rows`, missing wherever one of its inputs is."""
    wanted = np.zeros(len(scope.source), dtype=bool)
    wanted[rows] = True
    complete = wanted & _complete_rows(scope, {code: expression}, {})[1]
    own, factors = _evaluate(formula, scope, {code: expression}, complete)
    present = np.zeros(len(wanted), dtype=bool)
    present[own] = True
    if present[rows].all():
        return factors[code]
    if expression.stateful:
        raise FormulaError(
            f"{code} cannot be learned from a column with missing values. With missing='keep', "
            "pass the plain column, and transform it in the learner's pipeline."
        )
    return factors[code].spread(present[rows])


def _outcome_history(
    formula: Formula,
    scope: Scope,
    expressions: Mapping[str, Expression],
    design: Design,
    rows: Rows,
) -> Array:
    """The outcomes in every period that has them, whatever else the model lacks there."""
    own = [expressions[code] for code in formula.outcomes]
    assert scope.timeline is not None
    if any(expression.stateful for expression in own):
        history = np.full((len(scope.source), design.y.size // len(design)), np.nan)
        history[rows] = design.y.reshape(len(design), -1)
        return history
    history = np.column_stack([scope.evaluate(expression) for expression in own]).astype(float)
    history[~scope.timeline.placed] = np.nan
    return history


@contextmanager
def _blaming(formula: Formula, code: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        message = str(error) if isinstance(error, ValueError | NameError) else repr(error)
        raise FormulaError(f"In the term {code}: {message}", formula.origins.get(code)) from error


def _with_generated(terms: tuple[Term, ...], generated: list[str]) -> tuple[Term, ...]:
    intercept = [term for term in terms if not term]
    return tuple(dict.fromkeys([*intercept, *((name,) for name in generated), *terms]))


def _endogenous(formula: Formula, regressors: Regressors) -> tuple[Term, ...]:
    """The declared terms, and the margins that only they span, which a reduced model spells out."""
    if not formula.endogenous:
        return ()
    declared = set(map(frozenset, formula.endogenous))
    exogenous = [(), *(term for term in regressors.terms if frozenset(term) not in declared)]
    spanned = {frozenset(low) for term in exogenous for low in regressors.margins(term)}
    margins = (low for term in formula.endogenous for low in regressors.margins(term))
    return (*formula.endogenous, *(low for low in margins if frozenset(low) not in spanned))


def _recipe(scope: Scope, inputs: set[str]) -> Recipe | None:
    """None if some input is not made from the frame's columns, so that new data lacks it."""
    recipe, timeline = scope.recipe.for_columns(inputs), scope.timeline
    if not recipe.needs(inputs) <= scope.source.names:
        return None
    return recipe if timeline is None else replace(recipe, order=timeline.names)


def _own_lags(formula: Formula, scope: Scope, terms: tuple[Term, ...]) -> tuple[OwnLag, ...]:
    """The terms that are plain lags of an outcome."""
    if not scope.lags:
        return ()
    outcomes, found = [canonical(code) for code in formula.outcomes], []
    for name in (term[0] for term in terms if len(term) == 1):
        column = name if name in scope.lags else canonical(name)
        code, periods = scope.lag_of.get(column, ("", 0))
        if code in outcomes:
            found.append(OwnLag(name, outcomes.index(code), periods))
    return tuple(found)


def _complete_rows(
    scope: Scope, expressions: Mapping[str, Expression], side: Mapping[str, Column]
) -> tuple[Array, Array, int]:
    """Rows with their own values, those that also have their lags, and the zero weights."""
    source, timeline = scope.source, scope.timeline
    observed = np.ones(len(source), dtype=bool) if timeline is None else timeline.placed
    has_lags = np.ones(len(source), dtype=bool)
    for name in {name for expression in expressions.values() for name in expression.required}:
        mask = has_lags if name in scope.lags else observed
        mask &= ~is_missing(scope.columns[name])
    for column in side.values():
        observed &= ~is_missing(column)
    zero_weight = 0
    if "weights" in side:
        zero = observed & (numbers(side["weights"], ALL, "weights") == 0)
        observed, zero_weight = observed & ~zero, int(zero.sum())
    return observed, observed & has_lags, zero_weight


def _evaluate(
    formula: Formula, scope: Scope, expressions: Mapping[str, Expression], complete: Array
) -> tuple[Rows, dict[str, Factor]]:
    """Evaluate each factor on the complete rows, again if a term itself made values missing."""
    count = int(complete.sum())
    if count < 2:
        empty = [name for name, column in scope.columns.items() if is_missing(column).all()]
        cause = f" {empty[0]} has no values." if empty and len(complete) else ""
        if scope.lags and (reach := max(scope.lags.values())) >= len(complete) - 1:
            cause = f" At horizon {scope.horizon}, the lags reach back {reach} periods."
        raise ValueError(f"Only {count} of {len(complete):,} rows are complete.{cause}")
    rows: Rows = ALL if count == len(complete) else np.flatnonzero(complete)
    columns = scope.all_rows if isinstance(rows, slice) else scope.all_rows.take(rows)

    def refuse(what: str, bad: Array) -> None:
        where = scope.source.describe(np.flatnonzero(complete)[bad.reshape(count, -1).any(axis=1)])
        raise ValueError(f"{what} in {where}. Drop those rows, or change the term.")

    factors, lost = {}, np.zeros(count, dtype=bool)
    for code, expression in expressions.items():
        with _blaming(formula, code):
            if expression.stateful:  # one bad input would spoil every row
                for value in expression.prepare(columns).values():
                    per_row = isinstance(value, pd.Series | np.ndarray) and value.shape[:1] == (
                        count,
                    )
                    if per_row and is_numeric(np.asarray(value)):
                        bad = ~np.isfinite(np.asarray(value))
                        if bad.any() and not expression.makes_missing:
                            refuse("its input is not finite", bad)
            factor = factors[code] = evaluate_factor(code, expression, columns)
            if factor.categorical:
                lost |= factor.values < 0
            elif not np.isfinite(factor.values).all():
                missing = np.isnan(factor.values)
                if np.isinf(factor.values).any():
                    refuse("the value is infinite", np.isinf(factor.values))
                if not expression.makes_missing:
                    refuse("the value is not a number, as for the log of a negative,", missing)
                lost |= missing.any(axis=1)
    if not lost.any():
        return rows, factors
    remaining = complete.copy()
    remaining[np.flatnonzero(complete)[lost]] = False
    return _evaluate(formula, scope, expressions, remaining)


def _check_slopes(formula: Formula, factors: Mapping[str, Factor]) -> None:
    """In `firm[year]`, dates or text would silently give an effect for each firm and year."""
    for term in formula.absorbed:
        for name in term[1:]:
            if not name.startswith("C(") and len(factors[name].levels or ()) > 2:
                raise FormulaError(
                    f"A slope in brackets needs numbers, but {name} holds categories, text or "
                    "dates. Convert it for a trend, or cross it with ^ for an effect in each cell."
                )


def _outcome(factors: list[Factor]) -> tuple[Array, tuple[Any, ...] | None]:
    if len(factors) == 1 and factors[0].categorical:
        codes, levels = factors[0].values.astype(float), factors[0].levels
        reversed_flags = levels is not None and levels[0] is True
        return (1 - codes, (False, True)) if reversed_flags else (codes, levels)
    for factor in factors:
        if factor.categorical:
            raise TypeError(f"The outcome {factor.name} must be numeric.")
    y = np.hstack([factor.values for factor in factors])
    return (y[:, 0] if y.shape[1] == 1 else y), None


def _side_fields(side: Mapping[str, Column], rows: Rows, source: Source) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for option, column in side.items():
        if option in LABELS:
            codes, labels = sorted_codes(column[rows])
            if option in CLUSTERS:
                fields["clusters"] = np.column_stack(
                    [*fields.get("clusters", np.empty((0, 0))).T, codes]
                )
            else:
                fields[option] = codes
            if option == "folds":
                fields["fold_names"] = labels
            continue
        values = numbers(column, rows, option)
        need = "finite and not negative" if option in WEIGHTS else "positive"
        bad = np.isinf(values) | (values < 0 if option in WEIGHTS else values <= 0)
        if option == "offset":
            need, bad = "finite", np.isinf(values)
        if bad.any():
            where = source.describe(np.arange(len(source))[rows][bad])
            raise ValueError(f"{option} must be {need}, but is {values[bad][0]} in {where}.")
        if option in WEIGHTS:
            fields[option] = values
        else:
            shift = np.log(values) if option == "exposure" else values
            fields["offset"] = fields.get("offset", 0) + shift
    return fields


def _placed(design: Design, timeline: Timeline, rows: Rows, observed: Array) -> Design:
    seen = np.bincount(timeline.rank[observed], minlength=len(timeline.calendar.periods)) > 0
    return replace(
        design,
        calendar=replace(timeline.calendar, observed=np.flatnonzero(seen)),
        dated=timeline.dated,
        rank=timeline.rank[rows],
        entity=None if timeline.entity is None else timeline.entity[rows],
        entities=timeline.entities,
    )
