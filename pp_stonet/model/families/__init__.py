"""Response families. To add one, write a file that defines `FAMILY`, and list it here."""

from pp_stonet.model.families import (
    adaptive,
    bernoulli,
    categorical,
    gaussian,
    lognormal,
    negbinomial,
    ordinal,
    poisson,
    student,
)
from pp_stonet.model.families.base import Family

_MODULES = (
    adaptive,
    gaussian,
    student,
    lognormal,
    bernoulli,
    categorical,
    ordinal,
    poisson,
    negbinomial,
)
FAMILIES: dict[str, Family] = {module.FAMILY.name: module.FAMILY for module in _MODULES}
