"""The ARD prior, with a scale s ~ HalfCauchy(1) for each unit of every hidden layer but the last.

Spare units can then drop out, so a function of few directions gets narrower intervals. The last
layer needs no such scales, as it is whitened, and with them HMC mixes more slowly.
"""

from pp_stonet.model.priors.ard import RelevanceDetermination


class OfUnits(RelevanceDetermination):
    scales_units = True
