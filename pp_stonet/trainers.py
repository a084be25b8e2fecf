"""The trainers and their settings. Pass one as `trainer=`, or its name for the defaults.

Examples:
    >>> lasso = ps.fit(train, "target", trainer=ps.trainers.Lasso(steps=500), draws=0)
"""

from pp_stonet.train.iro import IRO
from pp_stonet.train.proximal import HMC, Lasso
from pp_stonet.train.sghmc import SGHMC
from pp_stonet.train.sieve import Sieve

__all__ = ["HMC", "IRO", "SGHMC", "Lasso", "Sieve"]
