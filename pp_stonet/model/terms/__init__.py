"""Terms that the built-in model adds to its network, one a file."""

from pp_stonet import registry
from pp_stonet.model.terms.base import Term

TERMS: dict[str, Term] = registry.load(__name__, registry.TERMS, Term)
