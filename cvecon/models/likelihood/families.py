"""statsmodels families and links, by name."""

import copy
from typing import Any

lazy from statsmodels.genmod import families

from cvecon.errors import check_choice
lazy from cvecon.models.adapters.results import quietly

_FAMILIES = {
    "gaussian": "Gaussian",
    "binomial": "Binomial",
    "poisson": "Poisson",
    "gamma": "Gamma",
    "inverse_gaussian": "InverseGaussian",
    "negative_binomial": "NegativeBinomial",
    "tweedie": "Tweedie",
}
_LINKS = {
    "identity": "Identity",
    "log": "Log",
    "logit": "Logit",
    "probit": "Probit",
    "cloglog": "CLogLog",
    "loglog": "LogLog",
    "logc": "LogC",
    "cauchy": "Cauchy",
    "sqrt": "Sqrt",
    "inverse": "InversePower",
    "inverse_power": "InversePower",
    "inverse_squared": "InverseSquared",
}


def make_family(family: Any, link: Any = None) -> Any:
    """A private copy: statsmodels models write to the family that they are given."""
    with quietly():
        family = _instance("family", family, _FAMILIES, families, families.Family)
        if link is not None:
            family.link = _instance("link", link, _LINKS, families.links, families.links.Link)
    if isinstance(family, families.Binomial):
        family.n = 1
    return family


def _instance(what: str, given: Any, names: dict[str, str], module: Any, base: type) -> Any:
    if isinstance(given, str):
        spellings = {name.replace("_", ""): name for name in names}
        given = getattr(module, names[check_choice(what, spellings.get(given, given), names)])
    made = given() if isinstance(given, type) else copy.deepcopy(given)
    if not isinstance(made, base):
        raise TypeError(f"{what} must be a name or a statsmodels {what}, not {given!r}.")
    return made
