"""MCMC kernels, one a file.

`trajectory`, `row_hmc`, `cells` and `sghmc` are pure steps, which never change their parameters.
`composition/` joins them with `posterior/adaptation/` into NumPyro kernels. The files that
`registry.KERNELS` names build those for a model, and say how long to run them.
"""

from pp_stonet import registry
from pp_stonet.posterior.kernels.base import Kernel

KERNELS: dict[str, Kernel] = registry.load(__name__, registry.KERNELS, Kernel)
