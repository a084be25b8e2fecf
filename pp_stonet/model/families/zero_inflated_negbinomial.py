"""Negative binomial counts, and further zeros."""

from pp_stonet.model.families.negbinomial import OverdispersedCounts
from pp_stonet.model.families.two_part import BY_TERMS, TwoPart


class ZeroInflatedNegativeBinomial(TwoPart):
    support, rest = "count", OverdispersedCounts()
    advice = BY_TERMS | {"underdispersed": OverdispersedCounts.advice["underdispersed"]}
