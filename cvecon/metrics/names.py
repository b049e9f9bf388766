"""From what the user passes as `loss=` to a Loss."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvecon.design.design import Design
from cvecon.errors import check_choice
from cvecon.metrics import losses
from cvecon.metrics.losses import Loss

NAMES = ("squared", "absolute", "check", "log", "brier", "zero_one", "deviance", "qlike")


def check_loss_option(given: Any) -> None:
    if isinstance(given, str):
        check_choice("loss", given, NAMES)
    elif given is not None and not callable(given):
        raise TypeError(f"loss must be a name or a function, not {given!r}.")


def find_loss(given: Any, design: Design, own: Mapping[str, Loss | str]) -> Loss:
    """`own` holds the names that a model defines, or for a name that it refuses, the reason."""
    check_loss_option(given)
    if isinstance(given, str):
        loss = own.get(given) or _general(given, design)
    else:
        loss = given if isinstance(given, Loss) else losses.Custom(given)
    if isinstance(loss, str):
        raise ValueError(loss)
    if isinstance(loss, losses.QLike) and design.y.min() < 0 and not own.get("qlike"):
        raise ValueError(
            f"loss='qlike' scores a forecast of a variance, but {design.outcome} has negative "
            "values. Use a squared return or a realised variance as the outcome."
        )
    if design.y.ndim == 1:
        return loss
    return losses.Equations(loss, np.full(design.y.shape[1], 1 / design.y.shape[1]))


def _general(name: str, design: Design) -> Loss | str:
    many = design.classes is not None and len(design.classes) > 2
    if name in ("log", "brier", "zero_one"):
        if not (many or np.isin(design.y, (0, 1)).all()):
            return (
                f"loss={name!r} scores class probabilities, but {design.outcome} is not 0 or "
                "1. Use 'squared' or 'absolute'; cv_glm and cv_mle score a likelihood."
            )
        brier = losses.Brier() if many else losses.Squared("brier")
        return {"log": losses.Log(), "brier": brier, "zero_one": losses.ZeroOne()}[name]
    if many:
        return f"loss={name!r} cannot score classes. Use 'log', 'brier' or 'zero_one'."
    others: dict[str, Loss | str] = {
        "squared": losses.Squared(),
        "absolute": losses.Absolute(),
        "qlike": losses.QLike(),
        "deviance": "loss='deviance' needs a family, and this model has none. Use cv_glm.",
        "check": "loss='check' needs a quantile. Pass loss=cvecon.check_loss(q).",
    }
    return others[name]
