"""Figures. matplotlib is the `plot` extra, so it is imported only here, on first use."""

import textwrap
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib import pyplot

from cvecon.arrays import Array

MOST_POINTS = 5_000
COLOUR, FAINT = "#1f5fa8", "0.6"


def panels(layout: Any, width: float, height: float) -> tuple[Any, dict[str, Any]]:
    if find_spec("matplotlib") is None:
        raise ImportError("plot() needs matplotlib: install cvecon's plot extra.")
    figure, axes = pyplot.subplot_mosaic(layout, figsize=(width, height), layout="constrained")
    for each in axes.values():
        each.spines[["top", "right"]].set_visible(False)
    if "inline" in pyplot.get_backend():
        figure._repr_mimebundle_ = partial(_close, figure)  # type: ignore[attr-defined]
    return figure, axes


def _close(figure: Any, **_: Any) -> dict[str, Any]:
    """A notebook that shows the figure as a cell's value must not draw it again after the cell."""
    pyplot.close(figure)
    return {}


def literal(text: Any) -> str:
    return str(text).replace("$", r"\$")


def intervals(
    axes: Any,
    names: Sequence[Any],
    values: Any,
    bounds: Any,
    label: str,
    zero: bool = False,
) -> None:
    places, (low, high) = np.arange(len(names)), np.transpose(bounds)
    if zero:
        axes.axvline(0, color=FAINT, linewidth=1)
    reach = (
        2
        * np.abs(
            np.concatenate([np.nan_to_num(np.ravel(bounds), posinf=0, neginf=0), values])
        ).max()
    )
    axes.hlines(places, low.clip(-reach), high.clip(max=reach), color=COLOUR, linewidth=2)
    axes.plot(values, places, "o", color=COLOUR)
    axes.set_yticks(places, [literal(textwrap.fill(str(name), 36)) for name in names])
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=literal(textwrap.fill(label, 40)))
    axes.locator_params(axis="x", nbins=5)


def interval_figure(estimates: Mapping[Any, tuple[float, Any]], label: str, zero: bool) -> Any:
    """From each name's estimate and interval."""
    figure, axes = panels([["intervals"]], 7, 1.2 + 0.35 * len(estimates))
    values, bounds = zip(*estimates.values(), strict=True)
    intervals(axes["intervals"], list(estimates), values, bounds, label, zero)
    return figure


def observed_against_predicted(axes: Any, observed: Array, predicted: Array, outcome: str) -> None:
    shown = slice(None, None, -(-len(observed) // MOST_POINTS))
    axes.scatter(predicted[shown], observed[shown], s=9, alpha=0.4, color=COLOUR, linewidths=0)
    axes.axline((np.mean(observed),) * 2, slope=1, color=FAINT, linewidth=1)
    axes.set(xlabel="Out-of-fold prediction", ylabel=literal(outcome))


def loss_histogram(axes: Any, losses: Array, label: str) -> None:
    axes.hist(losses, bins=40, color=COLOUR)
    axes.set(xlabel=literal(label), ylabel="Rows")


def over_time(axes: Any, times: pd.Index, values: Array, label: str, level: float) -> None:
    axes.plot(
        times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times, values, linewidth=0.8
    )
    axes.axhline(level, color=FAINT, linewidth=1)
    axes.set(ylabel=literal(label))


def autocorrelations(axes: Any, values: Array, count: int, names: Sequence[str]) -> None:
    lags, width = np.arange(1, len(values) + 1), 0.7 / values.shape[1]
    axes.axhspan(-1.96 / count**0.5, 1.96 / count**0.5, color="0.9")
    for index, (name, column) in enumerate(zip(names, values.T, strict=True)):
        axes.bar(lags - 0.35 + width * (index + 0.5), column, width, label=literal(name))
    axes.axhline(0, color=FAINT, linewidth=1)
    axes.set(xlabel="Lag", ylabel="Residual autocorrelation")
    axes.locator_params(axis="x", integer=True)
    if len(names) > 1:
        axes.legend(frameon=False)


def by_horizon(axes: Any, values: pd.DataFrame, label: str) -> None:
    lines = axes.plot(values.index, values.to_numpy(), "o-", linewidth=1.2)
    axes.set(xlabel="Horizon", ylabel=literal(label), xticks=values.index)
    if len(lines) > 1:
        axes.figure.legend(
            lines, map(literal, values.columns), loc="outside right center", frameon=False
        )
