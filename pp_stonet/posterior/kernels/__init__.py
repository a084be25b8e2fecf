"""MCMC kernels, one a file."""

from pp_stonet import registry
from pp_stonet.posterior.kernels.base import Kernel

KERNELS: dict[str, Kernel] = registry.load(__name__, registry.KERNELS, Kernel)
