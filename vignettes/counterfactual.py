"""Which difference-in-differences specification would have predicted the untreated outcome?

Suppose that some states had adopted a policy after 1980. An imputation estimator would predict what
their productivity would have been without it. Here no state is treated, so each fold pretends that
its states were, and the prediction can be checked. With real treatment, pass only untreated rows.
"""

from linearmodels.datasets import munnell

import cvecon

# 48 states from 1970 to 1986 (Munnell 1990).
states = munnell.load().eval("productivity = 100 * log(GSP / EMP)")
design = {"entity": "STATE", "time": "YR", "target": "counterfactual", "first_origin": 1980}
formulas = {
    "Two-way effects": "productivity ~ 1 | STATE + YR",
    "With capital": "productivity ~ np.log(PC / EMP) | STATE + YR",
    "With state trends": "productivity ~ 1 | STATE[YR] + YR",
    "With both": "productivity ~ np.log(PC / EMP) | STATE[YR] + YR",
}
models = {name: cvecon.cv_panel(each, states, **design) for name, each in formulas.items()}
race = cvecon.compare(models, baseline="Two-way effects")
print(race.summary(metrics=["rmse", "mae"], order="given", relative=False))

# An imputation gets worse as it moves away from the last untreated year.
print(race.results[race.best].by("YR").summary())
