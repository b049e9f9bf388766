"""The table of a comparison of several models, with the columns and rows that the author chose."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cvecon.errors import check_choice, check_flag
from cvecon.metrics.names import NAMES
from cvecon.report.cells import Cell, Estimate, PValue, Table, interval_head
from cvecon.results.score import SCORES
from cvecon.results.wording import error_head, loss_head

SET_ALPHA = 0.1
PARTS = ("error", "interval", "difference", "pvalue", "set")
ALIASES = {"mse": "squared", "mae": "absolute"}
RATIOS = ("rmse", "mase")  # the scores that a ratio suits


@dataclass(frozen=True)
class Column:
    head: str
    cells: dict[Any, Cell]  # by the model's name
    unit: str | None = None


def in_order(race: Any, order: str | Sequence[Any]) -> list[Any]:
    if isinstance(order, str):
        return (
            list(race.results)
            if check_choice("order", order, ("error", "given")) == "given"
            else race._ranked
        )
    if len(order) != len(race.results) or set(order) != set(race.results):
        raise ValueError(f"order must list each of the models once. They are {list(race.results)}.")
    return list(order)


def chosen_parts(metrics: Any) -> list[Any]:
    """A list of metrics alone keeps the test beside it. One that names a part is taken as it is."""
    if metrics is None:
        return list(PARTS)
    listed = [metrics] if isinstance(metrics, str) or callable(metrics) else list(metrics)
    for each in listed:
        if not callable(each):
            check_choice("metrics", each, (*PARTS, *SCORES, *NAMES, *ALIASES))
    return listed if any(each in PARTS[1:] for each in listed) else [*listed, "pvalue", "set"]


def race_table(
    race: Any, alpha: float, parts: list[Any], order: Any, relative: bool | None
) -> Table:
    signed = race._contest.lead.task.loss.signed
    if relative is None:
        relative = race._baseline is not None and not signed
    difference = "Difference"
    if any(part not in PARTS for part in parts):  # other losses stand beside the tested one
        difference = f"{loss_head(race._contest.lead.task.loss)} difference"
    columns = [
        column
        for part in parts
        for column in _columns(race, part, alpha, check_flag("relative", relative), difference)
    ]
    columns = list({column.head: column for column in columns}.values())
    if race._whiteness:
        pvalues = race._table["whiteness_pvalue"]
        columns.insert(
            -1, Column("Whiteness p-value", {name: PValue(p) for name, p in pvalues.items()})
        )
    rows: list[list[Cell]] = [
        [str(name), *(column.cells.get(name) for column in columns)]
        for name in in_order(race, order)
    ]
    units = {place: column.unit for place, column in enumerate(columns, 1) if column.unit}
    return Table(["Model", *(column.head for column in columns)], rows, units)


def _columns(race: Any, part: Any, alpha: float, relative: bool, difference: str) -> list[Column]:
    table = dict(zip(race._ranked, race._table.to_dict("records"), strict=True))
    tested = {name: row for name, row in table.items() if name != race._reference}
    cells: dict[Any, Cell]
    if part == "interval":
        return [
            Column(
                interval_head(alpha), {name: race._interval(name, alpha) for name in table}, "loss"
            )
        ]
    if part == "difference":
        cells = {
            name: Estimate(
                row["difference_tested"],
                race._difference_interval(name, alpha),
                row["pvalue_adjusted"],
            )
            for name, row in tested.items()
        }
        return [
            Column(
                f"{difference} from {'best' if race._baseline is None else 'baseline'}",
                cells,
                "loss",
            )
        ]
    if part == "pvalue":
        kind = (
            "Unadjusted" if race._p_adjust == "none" else f"{race._p_adjust.capitalize()}-adjusted"
        )
        return [
            Column(
                f"{kind} p-value",
                {name: PValue(row["pvalue_adjusted"]) for name, row in tested.items()},
            )
        ]
    if part == "set":
        cells = {name: "yes" if row["in_confidence_set"] else "no" for name, row in table.items()}
        return [Column(f"In {1 - SET_ALPHA:.0%} set", cells)]
    return _metric(race, part, relative)


def _metric(race: Any, metric: Any, relative: bool) -> list[Column]:
    """Its estimates, and perhaps their ratios to the reference model's."""
    power, results = 1.0, race.results
    if isinstance(metric, str) and metric in SCORES:
        scores = {name: each.score(metric) for name, each in results.items()}
        found = {name: Estimate(each.value, each.bse) for name, each in scores.items()}
        head = what = unit = SCORES[metric]
        if metric in ("rmse", "r2") and race._contest.thin:
            found = {name: _from_adjusted(each) for name, each in scores.items()}
            head = f"{head} of adjusted error"
        relative = relative and metric in RATIOS
    else:
        if metric != "error":
            results = {
                name: each.rescore(ALIASES.get(metric, metric)) for name, each in results.items()
            }
        found = {name: Estimate(race._error(each), each.bse) for name, each in results.items()}
        loss = results[race._reference]._run.task.loss
        head = what = unit = loss_head(loss)
        if metric == "error":
            head, unit = error_head(loss), "loss"
            what, power = ("RMSE", 0.5) if loss.name == "squared" else (what, 1.0)
        head = f"Adjusted {head}" if race._contest.thin else head
        if relative and loss.signed:
            raise ValueError(f"The {loss.name} loss can be negative, so its ratios mean nothing.")
    columns = [Column(head, dict(found), unit)]
    if relative and (level := found[race._reference].value) > 0:
        ratios: dict[Any, Cell] = {
            name: (each.value / level) ** power for name, each in found.items()
        }
        columns.append(Column(f"Relative {what}", ratios, f"ratio of {what}"))
    return columns


def _from_adjusted(score: Any) -> Estimate:
    """The RMSE or the R-squared, on the footing of the errors beside it."""
    ratio = score._result.adjusted / (score._result.cv_error or 1)
    value = score.value * ratio**0.5 if score.name == "rmse" else 1 - (1 - score.value) * ratio
    return Estimate(value, score.bse)
