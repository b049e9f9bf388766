"""The settings of a run, as a summary lists them and as a paper says them."""

from cvecon.engine.task import Task
from cvecon.inference.variance import Dependence, Serial, TwoWay
from cvecon.metrics.losses import Check, Loss
from cvecon.report.prose import Fact, readable
from cvecon.studies.run import Run

# For each loss: a column's head, and its name in a sentence.
_LOSSES = {
    "squared": ("MSE", "the squared error"),
    "absolute": ("MAE", "the absolute error"),
    "log": ("log loss", "minus the log-likelihood"),
    "brier": ("Brier score", "the Brier score"),
    "zero_one": ("error rate", "one for a wrong class"),
    "qlike": ("QLIKE", "QLIKE"),
}


def _names(loss: Loss) -> tuple[str, str]:
    if isinstance(loss, Check):
        return "check loss", f"the check loss at quantile {loss.q:g}"
    if loss.name.startswith("deviance ("):
        return "deviance", f"the {loss.name}"
    return _LOSSES.get(loss.name, (f"{loss.name} loss", f"the function {loss.name}"))


def loss_head(loss: Loss) -> str:
    head = _names(loss)[0]
    return head[0].upper() + head[1:]


def error_head(loss: Loss) -> str:
    return f"CV error ({_names(loss)[0]})"


def model_facts(task: Task) -> list[tuple[str, str]]:
    formula, name = task.design.formula, task.model.name
    return [
        ("Formula", Fact(formula, f"The model is {readable(formula)}.")),
        ("Model", Fact(name, f"The estimator is {name}.")),
    ]


def shared_facts(run: Run, joint: Dependence | None = None) -> list[tuple[str, str]]:
    """What all models in a comparison have in common. `joint` has the clusters of them all."""
    dependence = joint if joint is not None and joint.dimensions else run.evaluation.dependence
    task, plan, count = run.task, run.task.plan, f"{run.scored.sum():,}"
    weighted = task.loss_weights is not None
    loss = f"The loss is {_names(task.loss)[1]}{', and its mean is weighted' * weighted}."
    facts: list[tuple[str, str]] = [
        ("Dep. Variable", Fact(task.outcome, f"The outcome is {readable(task.outcome)}.")),
        ("Loss", Fact(task.loss.name + ", weighted" * weighted, loss)),
        ("No. Observations", Fact(count, f"There are {count} observations.")),
        ("Folds", Fact(plan.describe(task.design, run.splits[0]), _folds(run))),
        ("Seed", Fact(str(plan.seed))),
        ("Std. Error", Fact(dependence.label, _dependence(dependence))),
    ]
    if subgroup := task.design.subgroup_name:
        facts.append(("Subgroup", Fact(subgroup, f"Only rows with {subgroup} are scored.")))
    if plan.horizon > 1:
        facts.append(
            ("Horizon", Fact(str(plan.horizon), f"The horizon is {plan.horizon} periods."))
        )
    if task.target.name is not None:
        facts.append(("Target", Fact(task.target.name, f"The target is {task.target.meaning}.")))
    if plan.keeps_until is not None and task.design.calendar is not None:
        origin = task.design.calendar.latest([plan.keeps_until]).astype(str)[0]
        facts.append(
            ("First Origin", Fact(origin, f"Held-out individuals are known up to {origin}."))
        )
    return facts


def _folds(run: Run) -> str:
    plan, splits, grouped = run.task.plan, run.splits[0], run.task.design.groups is not None
    if plan.fits_nothing:
        return ""
    if plan.scheme == "rolling":
        window = f"a window of {plan.window} periods" if plan.window else "an expanding window"
        return f"The forecasts come from {len(splits)} estimates on {window}."
    if plan.scheme not in ("kfold", "given"):
        return (
            f"Blocks of time are held out in turn, with a gap of {splits.gap} periods on each side."
        )
    if plan.k == "loo" and plan.scheme == "kfold":
        return f"Each {'group' if grouped else 'observation'} is held out in turn."
    kind = "given" if plan.scheme == "given" else "random"
    repeats = f", drawn {len(run.splits)} times" if len(run.splits) > 1 else ""
    return (
        f"Cross-validation uses {len(splits)} {kind} folds{' of whole groups' * grouped}{repeats}."
    )


def _dependence(dependence: Dependence) -> str:
    if isinstance(dependence, Serial):
        return "Inference allows for serial correlation."
    if isinstance(dependence, TwoWay):
        return "Inference is clustered by individual and by period."
    counts = " and ".join(f"{codes.max() + 1:,}" for codes in dependence.dimensions)
    return f"Inference is clustered, with {counts} clusters." if counts else ""
