"""An amount that is 0, or else log-normal."""

from pp_stonet.model.families.base import use
from pp_stonet.model.families.lognormal import LogNormal
from pp_stonet.model.families.two_part import TwoPart


class HurdleLogNormal(TwoPart):
    support, rest = "nonnegative", LogNormal()
    advice = {"shape": use("hurdle_gamma")}
