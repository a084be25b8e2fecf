"""Which sites SOAP trains at the start of a mini-batch chain's warm-up, and in what units."""

from collections.abc import Mapping
from typing import NamedTuple

from pp_stonet.model.embedding import LEVELS, VALUES
from pp_stonet.model.program import Program, Site
from pp_stonet.posterior.scale_moves import parents

_OTHER_UNITS = 0.1  # of a site that is no standardised weight, over a weight's


class Training(NamedTuple):
    """By site."""

    units: Mapping[str, float]  # the size to which the learning rate and the step are relative
    is_trained: Mapping[str, bool]  # the others are held until sampling begins


def training_for(program: Program) -> Training:
    """The priors' scales are held, since their joint mode with the weights is degenerate."""
    scales = parents(program)

    def units(site: Site) -> float:
        return 1.0 if site.role in ("weight", "effect") or site in scales else _OTHER_UNITS

    def is_trained(site: Site) -> bool:
        is_scale = site in scales or site.role in ("scale", "spread")
        # An optimiser would give a value's own vector all the noise of its few rows.
        return not (is_scale or site.name.endswith((VALUES, LEVELS)))

    return Training(
        units={site.name: units(site) for site in program.global_sites},
        is_trained={site.name: is_trained(site) for site in program.global_sites},
    )
