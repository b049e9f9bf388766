"""The result of one cross-validation."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cvecon.arrays import Array
from cvecon.engine.task import Task
from cvecon.errors import check_choice, check_fraction, check_integer
from cvecon.inference import intervals
from cvecon.inference.equality import equal_means
from cvecon.inference.evaluation import li_covariance, li_std_error, wald_std_error
from cvecon.metrics.losses import Custom, Equations
from cvecon.metrics.names import find_loss
from cvecon.report import plots
from cvecon.report.cells import Cell, Table
from cvecon.report.prose import Fact
from cvecon.report.summary import Displayed, Summary
from cvecon.results import describe, figures
from cvecon.results.diagnostics import TSDiagnostics, diagnose
from cvecon.results.importance import Importance
from cvecon.results.maketables import InMaketables
from cvecon.results.pair import PairComparison, compare_pair
from cvecon.results.score import Score, score
from cvecon.results.selection import selection_notes, selection_of
from cvecon.results.subgroups import Subgroups
from cvecon.results.wording import error_head, model_facts, shared_facts
from cvecon.studies.align import align
from cvecon.studies.benchmark import r_squared
from cvecon.studies.run import Run
from cvecon.studies.subgroups import find_levels, on_level

METHODS = {
    "refined": "The standard error allows for estimation error and for overlapping training folds.",
    "li": "The SE and interval are those of Li's (2023) Theorem 3.2.",
    "wald": "The plain Wald interval ignores estimation error and the overlap of training folds.",
}


class CVResults(Displayed, InMaketables):
    """A cross-validation error, with its standard error, interval and tests.

    The estimand is the expected out-of-sample loss of the estimator trained on a sample of this
    size, averaged over training samples (Li 2023).
    """

    def __init__(self, run: Run, full_fit: Any = None) -> None:
        self._run, self._given_fit = run, full_fit

    @property
    def cv_error(self) -> float:
        """The mean out-of-fold loss over all scored rows."""
        return self._run.evaluation.error

    @property
    def adjusted(self) -> float:
        """`cv_error` corrected for the smaller training sets, where that applies."""
        return self._run.evaluation.adjusted

    @property
    def bse(self) -> float:
        """The default (refined) standard error."""
        return self._run.evaluation.bse

    @property
    def nobs(self) -> int:
        """The number of scored rows."""
        return int(self._run.scored.sum())

    def std_error(self, method: str = "refined") -> float:
        """The standard error by `"refined"`, `"li"` (Theorem 3.2) or `"wald"`."""
        evaluation = self._run.evaluation
        if check_choice("method", method, METHODS) == "li":
            self._run.check_li_applies()
            return li_std_error(evaluation)
        return evaluation.bse if method == "refined" else wald_std_error(evaluation)

    def conf_int(self, alpha: float = 0.05, method: str = "refined") -> tuple[float, float]:
        """The `(lower, upper)` interval for the expected loss, by a `std_error` method."""
        check_fraction("alpha", alpha)
        if method == "refined":
            return intervals.refined(self._run.evaluation, self._loss_range, alpha)
        return intervals.symmetric(self.cv_error, self.std_error(method), np.inf, alpha)

    @property
    def variance_components(self) -> pd.Series:
        """Li's three terms and the second-order term, each times `nobs`.

        Li's variance is `loss + estimation + 2 * covariance`.
        """
        evaluation = self._run.evaluation
        parts = li_covariance(evaluation)
        values = [parts[0, 0], parts[1, 1], parts[0, 1], evaluation.second_order_variance]
        return self.nobs * pd.Series(values, ["loss", "estimation", "covariance", "second_order"])

    @property
    def pointwise(self) -> pd.DataFrame:
        """Each scored row's `fold`, `observed`, `predicted`, `loss` and `influence`.

        `influence` is the row's first-order effect on the mean loss through the estimated
        parameters, times the number of rows. With `repeats`, `fold` is the first repeat's. A
        rolling forecast also has its `origin`.
        """
        run, design = self._run, self._run.task.design
        rows = np.flatnonzero(run.scored)
        rows = rows[np.argsort(design.position[rows])]
        columns = {
            "fold": np.asarray(run.splits[0].name(run.splits[0].fold_of_row[rows].astype(int))),
            **({"origin": run.origins[rows]} if run.splits[0].forward_only else {}),
            **self._observed_and_predicted(rows),
            "loss": run.evaluation.loss[rows],
            "influence": run.evaluation.influence[rows],
        }
        return pd.DataFrame(columns, index=design.index[rows])

    @cached_property
    def full_fit(self) -> Any:
        """The statsmodels or linearmodels result on all rows, or the fitted learner."""
        if self._given_fit is not None:
            return self._given_fit
        return self._run.full_fit()

    @cached_property
    def equations(self) -> dict[str, CVResults]:
        """For `cv_var`, each equation's own result, by its outcome's name."""
        task = self._run.task
        if not (isinstance(task.loss, Equations) and task.loss.shares.all()):
            return {}
        names = task.design.outcomes
        return {
            name: CVResults(self._run.scored_by(Equations(task.loss.loss, shares)))
            for name, shares in zip(names, np.eye(len(names)), strict=True)
        }

    def rescore(self, loss: Any) -> CVResults:
        """The same predictions under another loss, which takes the values of `loss=`."""
        task = self._run.task
        found = find_loss(loss, task.design, task.model.losses(task.design))
        return CVResults(self._run.scored_by(task.loss.scoring(found)), self._given_fit)

    def score(self, name: str, *, period: int | None = None) -> Score:
        """`"auc"`, `"r2"`, `"rmse"`, `"mase"`, `"calibration_slope"` or `"hit_rate"`, as a `Score`.

        The AUC counts only pairs of rows that the same fit predicts. The calibration slope is one
        if the predictions vary as much as they should. The hit rate is the share of outcomes below
        the prediction.

        MASE divides by the mean absolute change over `period` periods, up to the first origin. The
        default is one season, or one period if the dates show no seasons.
        """
        return score(self, name, period and check_integer("period", period, 1))

    def by(self, column: Any) -> Subgroups:
        """The error inside each level of a column, and a test that those errors are equal.

        `column` is a name in the data, or has one value for each of its rows.
        """
        run, levels = self._run, find_levels(self._run, column)
        results = {
            level: CVResults(on_level(run, levels, level), self._given_fit) for level in levels.rows
        }
        parts = [each._run.evaluation for each in results.values()]
        test = equal_means(parts, run.evaluation.dependence, in_logs=self._loss_range != "signed")
        facts = model_facts(run.task)
        return Subgroups(
            results,
            levels,
            test,
            facts + shared_facts(run),
            describe.caveats_of({"": run}),
            error_head(run.task.loss),
        )

    def importance(self) -> Importance:
        """What each term adds out of sample. It runs the model again without each one."""
        return Importance(self._run)

    @property
    def selection(self) -> pd.DataFrame | None:
        """What a procedure chose, or None for a model that chooses nothing.

        The rows are terms, candidate models or the penalty. There is a column for each fold, with 1
        for what it kept. `mean` is how often that was, and `all rows` is the full sample's choice.
        """
        return selection_of(self._run)

    def to_frame(self, alpha: float = 0.05, method: str = "refined") -> pd.DataFrame:
        """One tidy row, to store or to concatenate."""
        task, (lower, upper) = self._run.task, self.conf_int(alpha, method)
        row = {
            "model": task.model.name,
            "formula": task.design.formula,
            "outcome": task.outcome,
            "loss": task.loss.name,
            "cv_error": self.cv_error,
            "adjusted": self.adjusted,
            "bse": self.std_error(method),
            "lower": lower,
            "upper": upper,
            "alpha": alpha,
            "method": method,
            "nobs": self.nobs,
            "k": len(self._run.splits[0]),
            "seed": task.plan.seed,
        }
        return pd.DataFrame([row])

    def summary(
        self,
        alpha: float = 0.05,
        method: str = "refined",
        *,
        notes: Any = True,
        digits: int | None = None,
    ) -> Summary:
        """The printable table, which can also be written as LaTeX, Word and more.

        `notes` is your own text in place of the usual notes, or False for none.
        """
        run, task = self._run, self._run.task
        rows = [self._row("CV error", alpha, method)]
        rows += [each._row(f"  {name}", alpha, method) for name, each in self.equations.items()]
        usual = [describe.estimand(run), METHODS[method]]
        if method == "refined" and (task.plan.fits_nothing or not run.evaluation.folds):
            usual[-1:] = ["The standard error allows for estimation error."] * run.root_n
        elif method == "refined" and not (run.root_n or run.evaluation.influence.any()):
            usual[-1] = "The standard error allows for overlapping training folds."
        if method == "refined" and run.evaluation.left_out is not None:
            usual[-1] = describe.THIN_LEVELS
        elif method == "refined" and self.adjusted != self.cv_error:
            usual[-1] += (
                " The adjusted error allows for their smaller size, and centres the interval."
            )
        if task.loss.name == "squared" and task.design.y.ndim == 1:
            lower, upper = np.sqrt(np.maximum(self.conf_int(alpha, method), 0))
            rows.append(["RMSE", np.sqrt(self.cv_error), None, None, lower, upper])
            if method == "refined" and (found := r_squared(run, alpha)):
                rows.append(["Out-of-sample R2", found.value, None, None, *found.interval])
                usual.append(f"The R2 is measured against {found.benchmark}.")
        facts = model_facts(task)
        facts += [*shared_facts(run), ("Method", Fact(method))]
        facts.insert(5, ("Rows Dropped", Fact(f"{describe.dropped_rows(run):,}")))
        header = ["", "estimate", "adjusted", "std err", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        hits, about_hits = describe.hit_facts(run)
        facts, usual = (
            facts + hits,
            usual + about_hits + selection_notes(run) + describe.model_notes(run),
        )
        return Summary(
            "Cross-Validation Results", facts, Table(header, rows), usual, digits
        )._with_notes(notes)

    def compare(
        self,
        other: CVResults,
        *,
        method: str = "auto",
        alternative: str | None = None,
        **settings: Any,
    ) -> PairComparison:
        """Test whether two models have the same expected loss.

        Models with different rows or generated folds are run again on the common ones.

        Parameters
        ----------
        other : CVResults
            A model of the same outcome, under the same loss.
        method : str
            `"auto"` uses the `"fold-free"` test for two root-n estimators, and the `"refined"`
            test for learners and rolling origins. `"nested"` is the fold-free test. `"normal"` is
            Li's Theorem 4.1, and `"subsampling"` her section 4.3. For forecasts there are also
            `"dm"` (Diebold-Mariano), `"clark-west"` and `"giacomini-white"`.
        alternative : str, optional
            `"two-sided"`, `"less"` (this model has the lower loss) or `"greater"`. The default is
            two-sided, but for Clark-West it is that the larger model is better.
        **settings
            For subsampling: `draws=1000`, `size` (by default the square root of the number of
            rows or groups), `replace=False`, `seed`, `n_jobs` and `progress`. For the named
            tests: `hac_lags`, the lags of a Newey-West variance.
        """
        if not isinstance(other, CVResults):
            raise TypeError(
                f"other must be a CVResults, not {type(other).__name__}. See cv_fitted, and "
                "for several horizons, compare."
            )
        aligned = align({"Model 1": self._run, "Model 2": other._run})
        return compare_pair(aligned, (0, 1), method, alternative, None, **settings)

    def ts_diagnostics(self, lags: int | None = None) -> TSDiagnostics:
        """Test the out-of-fold residuals for serial correlation up to `lags`, and size the bias."""
        return diagnose(self._run, lags)

    def plot(self, kind: str | float = "fit", alpha: float = 0.05) -> Any:
        """A matplotlib figure of the `"fit"`, the `"calibration"` or the `"roc"` curve.

        A number in place of `kind` is `alpha`.
        """
        kind, alpha = (kind, alpha) if isinstance(kind, str) else ("fit", kind)
        if check_choice("kind", kind, ("fit", "calibration", "roc")) == "roc":
            return figures.roc(self.score("auc"), alpha)
        if kind == "calibration":
            return figures.calibration(self._run, alpha)
        figure, axes = plots.panels([["rows", "intervals"]], 9, 3.6)
        task, points = self._run.task, self.pointwise
        label = f"{task.loss.name} loss"
        if "predicted" in points and not self._many_classes and points["predicted"].notna().all():
            rows = np.flatnonzero(self._run.scored)
            observed, predicted = self._observed_and_predicted(rows).values()
            plots.observed_against_predicted(axes["rows"], observed, predicted, task.outcome)
        else:
            plots.loss_histogram(axes["rows"], points["loss"].to_numpy(), f"Out-of-fold {label}")
        shown = {
            "Refined": (self.adjusted, self.conf_int(alpha)),
            "Plain Wald": (self.cv_error, self.conf_int(alpha, "wald")),
        }
        values, bounds = zip(*shown.values(), strict=True)
        plots.intervals(
            axes["intervals"],
            list(shown),
            values,
            bounds,
            f"Expected {label}, with {1 - alpha:.0%} interval",
        )
        return figure

    def __repr__(self) -> str:
        return (
            f"CVResults({self._run.task.model.name}: cv_error={self.cv_error:.6g}, "
            f"bse={self.bse:.4g}, nobs={self.nobs})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return CVResults, (self._run,)  # full_fit is built again on demand

    def _coefficients(self) -> tuple[Run, dict[str, tuple[float, float, float]]]:
        return self._run, {"CV error": (self.cv_error, self.bse, np.nan)}  # not tested against zero

    @property
    def _many_classes(self) -> bool:
        return len(self._run.task.design.classes or ()) > 2

    @cached_property
    def _loss_range(self) -> str:
        loss = self._run.evaluation.loss
        if self._run.task.loss.signed or loss.min() < 0:
            return "signed"
        task = self._run.task
        if ((loss == 0) | (loss == 1)).all() and (loss.any() or _counts_errors(task)):
            return "rate"
        return "rate" if task.loss.name == "zero_one" else "positive"

    def _row(self, label: str, alpha: float, method: str) -> list[Cell]:
        interval = self.conf_int(alpha, method)
        return [label, self.cv_error, self.adjusted, self.std_error(method), *interval]

    def _observed_and_predicted(self, rows: Array) -> dict[str, Array]:
        task = self._run.task
        observed, predicted = self._run.observed[rows], self._run.predicted[rows]
        if isinstance(task.loss, Equations):
            used = task.loss.used
            suffixes = [f"_{task.design.outcomes[j]}" * (len(used) > 1) for j in used]
            return {
                name + suffix: values[:, j]
                for name, values in (("observed", observed), ("predicted", predicted))
                for j, suffix in zip(used, suffixes, strict=True)
            }
        if self._many_classes:
            classes = np.array(task.design.classes)
            observed, predicted = classes[observed.astype(int)], classes[predicted.argmax(axis=1)]
        return {"observed": observed, "predicted": predicted}


def _counts_errors(task: Task) -> bool:
    """Whether a loss that is zero in every row is a user's own count of wrong classes."""
    classes = task.design.classes is not None or np.isin(task.design.y, (0, 1)).all()
    return isinstance(task.loss, Custom) and bool(classes)
