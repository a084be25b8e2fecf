"""Poisson counts, and further zeros."""

from pp_stonet.model.families.base import use
from pp_stonet.model.families.poisson import Poisson
from pp_stonet.model.families.two_part import BY_TERMS, TwoPart


class ZeroInflatedPoisson(TwoPart):
    support, rest = "count", Poisson()
    advice = BY_TERMS | dict.fromkeys(("overdispersed", "shape"), use("zero_inflated_negbinomial"))
