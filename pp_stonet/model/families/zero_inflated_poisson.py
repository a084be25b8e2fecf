"""Poisson counts, and further zeros."""

from pp_stonet.model.families.base import use
from pp_stonet.model.families.poisson import Poisson
from pp_stonet.model.families.two_part import TwoPart


class ZeroInflatedPoisson(TwoPart):
    support, rest = "count", Poisson()
    advice = dict.fromkeys(("overdispersed", "shape"), use("zero_inflated_negbinomial"))
