"""Priors on the weights of a block, one a file."""

from pp_stonet import registry
from pp_stonet.model.priors.base import Prior

PRIORS: dict[str, Prior] = registry.load(__name__, registry.PRIORS, Prior)
