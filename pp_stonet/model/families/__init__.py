"""Response families, one a file."""

from pp_stonet import registry
from pp_stonet.model.families.base import Family

FAMILIES: dict[str, Family] = registry.load(__name__, registry.FAMILIES, Family)
