"""Held-out errors from pyfixest, which make absorbed.json. It needs no cvecon.

python -m tests.stored.absorbed > tests/stored/absorbed.json
"""

import json
import warnings

import numpy as np

from tests.samples import workers

FORMULAS = [
    "y ~ x + w | worker + firm + year",
    "y ~ x | worker + g^year",
    "trade ~ x | worker + firm",
]


def sample():
    return workers(1500, 60, 12)


def held_out_error(formula, data):
    import pyfixest

    # pyfixest cannot predict with a^b, so the cells become a column.
    data, formula = (
        data.assign(cell=data.g + data.year.astype(str)),
        formula.replace("g^year", "cell"),
    )
    outcome, errors = formula.split()[0], []
    fit = pyfixest.feols if outcome == "y" else pyfixest.fepois
    for _, test in data.groupby("fold"):
        model = fit(formula, data.drop(test.index), fixef_rm="none", fixef_tol=1e-12)
        predicted = model.predict(test, atol=1e-13, btol=1e-13, type="response")
        errors.append(np.square(test[outcome] - predicted))
    return float(np.concatenate(errors).mean())


if __name__ == "__main__":
    from importlib.metadata import version

    warnings.simplefilter("ignore")
    found = {formula: held_out_error(formula, sample()) for formula in FORMULAS}
    print(json.dumps({"pyfixest": version("pyfixest"), "errors": found}, indent=2))
