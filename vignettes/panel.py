"""A wage panel, cross-validated by individual. The best model depends on what is predicted."""

from linearmodels.datasets import wage_panel

import cvecon

# 545 men from 1980 to 1987 (Vella and Verbeek 1998).
data = wage_panel.load().set_index(["nr", "year"])
formula = "lwage ~ educ + black + hisp + exper + expersq + married + union"

# Fixed effects absorb whatever does not change over time, and the summary names it.
print(cvecon.cv_panel(formula, data, model="fe", target="within").summary())

for target in ("level", "within", "future"):
    models = {
        model: cvecon.cv_panel(formula, data, model=model, target=target)
        for model in ("pooled", "re", "fe")
    }
    print(f"\nTarget: {target}")
    print(cvecon.compare(models).table[["cv_error", "bse", "difference", "pvalue"]].round(4))
