"""The members through which the maketables package reads a result."""

from typing import Any

import numpy as np
import pandas as pd

from cvecon.studies.run import Run


class InMaketables:
    def _coefficients(self) -> tuple[Run, dict[str, tuple[float, float, float]]]:
        """The run that describes the result, and each row's estimate, standard error and p-value.

        A missing p-value keeps the stars away.
        """
        raise NotImplementedError

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        table = pd.DataFrame(self._coefficients()[1], index=["b", "se", "p"]).T
        return table.assign(t=np.nan).rename_axis("Coefficient")

    @property
    def __maketables_depvar__(self) -> str:
        return self._coefficients()[0].task.outcome

    def __maketables_stat__(self, key: str) -> Any:
        run, rows = self._coefficients()
        error, std_error, _ = rows.get("CV error", (None, None, None))
        stats = {
            "N": int(run.scored.sum()),
            "folds": len(run.splits[0]),
            "loss": run.task.loss.name,
        }
        return {
            **stats,
            "cv_error": error,
            "cv_se": std_error,
            "se_type": run.evaluation.dependence.label,
        }.get(key)

    @property
    def __maketables_stat_labels__(self) -> dict[str, str]:
        return {"folds": "Folds", "loss": "Loss", "cv_error": "CV error", "cv_se": "CV std. error"}

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", "folds"]
