"""Negative binomial counts, and further zeros."""

from pp_stonet.model.families.negbinomial import NegativeBinomial
from pp_stonet.model.families.two_part import BY_TERMS, TwoPart


class ZeroInflatedNegativeBinomial(TwoPart):
    support, rest = "count", NegativeBinomial()
    advice = BY_TERMS | {"underdispersed": NegativeBinomial.advice["underdispersed"]}
