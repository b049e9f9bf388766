"""How much do fixed or random effects add to a wage equation?"""

from linearmodels.datasets import wage_panel

import cvecon

# 545 men from 1980 to 1987 (Vella and Verbeek 1998). Each fold holds out single years of known men.
men = wage_panel.load()
mincer = "lwage ~ educ + exper + expersq + married + union"
models = {
    "Year effects": cvecon.cv_ols(f"{mincer} | year", men),
    "Man and year": cvecon.cv_ols(f"{mincer} | nr + year", men),
    "Man and occupation-year": cvecon.cv_ols(f"{mincer} | nr + occupation^year", men),
    "Man's own trend": cvecon.cv_ols(f"{mincer} | nr[exper] + year", men),
    "Random trend": cvecon.cv_mixed(f"{mincer} + C(year) + (1 + exper | nr)", men),
}

# Eight rows for each man are few, so the adjusted error is well below that of the folds.
print(models["Man and year"].summary())
print(cvecon.compare(models, baseline="Man and year").summary(order="given", relative=False))
