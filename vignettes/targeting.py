"""Targeting the poor: five candidates, the honest error of the choice, and whom it fails."""

from linearmodels.datasets import meps
from sklearn.ensemble import HistGradientBoostingClassifier as Boosting

import cvecon as cv

people = meps.load().dropna()  # the Medical Expenditure Panel Survey, aged 65 and over
proxies = "poverty ~ educyr + age + female + marry + black + hisp + msa + private + totchr + fph"
models = {
    "Schooling": cv.cv_logit("poverty ~ educyr", people),
    "Logit": cv.cv_logit(proxies, people),
    "Stepwise": cv.cv_stepwise(proxies, people, family="binomial"),
    "Lasso": cv.cv_lasso(proxies, people, family="binomial", penalty=[0.001, 0.003, 0.01]),
    "Boosting": cv.cv_learner(proxies, people, learner=Boosting(max_iter=40, max_depth=3)),
}
print((race := cv.compare(models)).summary(metrics=["error", "auc"], order="given"))
print((chosen := race.select()).summary(), chosen.score("auc").summary(), sep="\n\n")
print(chosen.by("female").summary())
chosen.plot("calibration").savefig("targeting.png")
