"""A wage horse race: levels, logs, splines and a forest, ending in a table for a paper."""

from pathlib import Path

from linearmodels.datasets import card
from sklearn.ensemble import RandomForestRegressor

import cvecon

# 3,010 men in the 1976 National Longitudinal Survey (Card 1995). Hourly wages in dollars.
data = card.load().assign(wage=lambda d: d.wage / 100)
controls = "black + south + smsa + C(married == 1)"
mincer = f"educ + exper + I(exper**2) + {controls}"
splines = f"bs(educ, df=4) + bs(exper, df=4) + {controls}"
forest = RandomForestRegressor(100, min_samples_leaf=10)

# Every model is scored on the wage itself. Duan's factor brings the log models back to levels.
race = cvecon.compare(
    {
        "Schooling only": cvecon.cv_ols("wage ~ educ", data),
        "Levels": cvecon.cv_ols(f"wage ~ {mincer}", data),
        "Logs": cvecon.cv_ols(f"np.log(wage) ~ {mincer}", data, retransform="duan"),
        "Log splines": cvecon.cv_ols(f"np.log(wage) ~ {splines}", data, retransform="duan"),
        "Forest": cvecon.cv_learner(f"wage ~ educ + exper + {controls}", data, learner=forest),
    }
)
print(race.summary(stars=True))

table = race.summary().as_latex(digits=3, stars=True, caption="Predicting wages", label="tab:wages")
Path("horse_race.tex").write_text(table)
print(table)
race.plot().savefig("horse_race.png")
