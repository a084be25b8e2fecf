"""An amount that is 0, or else gamma."""

from pp_stonet.model.families.base import use
from pp_stonet.model.families.gamma import Gamma
from pp_stonet.model.families.two_part import TwoPart


class HurdleGamma(TwoPart):
    support, rest = "nonnegative", Gamma()
    advice = {"shape": use("hurdle_lognormal")}
