"""What a procedure chose in each fold."""

import pandas as pd

from cvecon.errors import listing
from cvecon.studies.run import Run


def selection_of(run: Run) -> pd.DataFrame | None:
    passes = run.crossfit.passes
    if not passes[0].choices:
        return None
    by_fold = {
        f"fold {each.splits.name(fold)}" + f", repeat {repeat}" * (len(passes) > 1): chosen
        for repeat, each in enumerate(passes, 1)
        for fold, chosen in each.choices.items()
    }
    table = pd.DataFrame(by_fold)
    table["mean"] = table.mean(axis=1)
    table["all rows"] = pd.Series(run.crossfit.lead.fit.choices())
    return table


def selection_notes(run: Run) -> list[str]:
    table = selection_of(run)
    if table is None or (shares := table["mean"].drop("penalty", errors="ignore")).empty:
        return []
    shares = shares.sort_values(ascending=False, kind="stable")
    if not table.drop(columns="mean").loc[shares.index].isin((0, 1)).all(axis=None):
        weights = (f"{name} {share:.2f}" for name, share in shares.items())
        return [f"Mean weights: {listing(weights, 12)}."]
    parts = {
        "Chosen in every fold": list(shares.index[shares == 1]),
        "Chosen in some folds": [
            f"{name} ({share:.0%})" for name, share in shares.items() if 0 < share < 1
        ],
        "Never chosen": list(shares.index[shares == 0]),
    }
    return [" ".join(f"{what}: {listing(names, 10)}." for what, names in parts.items() if names)]
