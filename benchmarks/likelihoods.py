"""Logits, probits and Poisson models with factors, on the data that the libraries ship.

Each must answer on every seed, and equal plain statsmodels refits wherever no row diverges.

python -m benchmarks.likelihoods [--seeds N] [--write]
"""

import argparse
import warnings
from importlib import import_module

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from joblib import Parallel, delayed

import cvecon
from benchmarks.tables import publish

BINARY = {
    "spector": "GRADE ~ GPA + TUCE + C(PSI)",
    "anes96": "vote ~ C(PID) + age + C(educ) + C(income)",
    "fair": "I(1 * (affairs > 0)) ~ C(occupation) + C(religious) + C(educ) + age",
    "modechoice": "choice ~ C(mode) * C(psize) + ttme + gc",
    "ccard": "OWNRENT ~ INCOME + C(AGE // 10)",
    "heart": "censors ~ age + C(survival > 365)",
    "statecrime": "I(1 * (murder > 6)) ~ poverty + urban + C(white > 80)",
    "mroz": "inlf ~ educ + exper + age + C(kidslt6) + C(kidsge6)",
    "card": "nearc4 ~ C(educ) + black + south + smsa",
    "wage": "married ~ C(educ) + age + C(sibs) + black",
    "birthweight": "I(1 * (packs > 0)) ~ faminc + C(parity) + white + C(male)",
    "meps": "private ~ C(totchr) + C(educyr) + age + female",
    "fringe": "union ~ C(educ) + C(depends) + male + age",
    "jobtraining": "grant ~ C(year) + union",
    "wage_panel": "union ~ C(occupation) + C(educ) + C(year) + black",
}
COUNTS = {
    "cpunish": "EXECUTIONS ~ np.log(INCOME) + C(SOUTH)",
    "randhie": "mdvis ~ lncoins + C(idp) + C(hlthp) + C(hlthf) + disea",
    "anes96": "TVnews ~ C(educ) + C(PID) + age",
    "committee": "BILLS104 ~ SIZE + C(PRESTIGE) + np.log(STAFF)",
    "mroz": "kidslt6 ~ C(age // 5) + educ + C(city)",
    "birthweight": "I(np.round(20 * packs)) ~ C(parity) + faminc + white",
    "meps": "totchr ~ C(educyr) + age + C(poor)",
}
JOBS = [(kind, *job) for kind in ("logit", "probit") for job in BINARY.items()]
JOBS += [("poisson", *job) for job in COUNTS.items()]


def load(name):
    if hasattr(sm.datasets, name):
        return getattr(sm.datasets, name).load_pandas().data
    return import_module(f"linearmodels.datasets.{name}").load()


def gap_from_refits(kind, formula, data, rows):
    model = getattr(smf, kind)(formula, data)
    predicted, fold = np.empty(len(rows)), rows.fold.to_numpy()
    for k in np.unique(fold):
        fit = type(model)(model.endog[fold != k], model.exog[fold != k]).fit(disp=0, maxiter=200)
        predicted[fold == k] = fit.predict(model.exog[fold == k])
    return np.max(np.abs(predicted - rows.predicted) / np.maximum(predicted, 1))


def run(kind, name, formula, seeds):
    data, gaps = load(name), []
    for seed in range(seeds):
        result = getattr(cvecon, f"cv_{kind}")(formula, data, seed=seed)
        assert np.isfinite(result.conf_int()).all()
        notes = " ".join(result.summary().notes)
        if "separation" not in notes and "not identified" not in notes:
            with warnings.catch_warnings(action="ignore"):
                gaps.append(gap_from_refits(kind, formula, data, result.pointwise))
    return {
        "Model": f"{kind}, {name}",
        "Seeds answered": seeds,
        "With no diverging or unseen row": len(gaps),
        "Largest gap from refits": f"{max(gaps):.0e}" if gaps else "",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--write", action="store_true", help="update the table in the docs")
    args = parser.parse_args()
    publish("likelihoods", Parallel(-1)(delayed(run)(*job, args.seeds) for job in JOBS), args.write)


if __name__ == "__main__":
    main()
