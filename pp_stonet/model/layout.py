"""Everything static about a block: its shape, and the prior on its weights."""

from dataclasses import dataclass

from pp_stonet.model.priors.base import Prior
from pp_stonet.model.shape import Shape


@dataclass(frozen=True, kw_only=True)
class Layout(Shape):
    prior: Prior

    def __str__(self) -> str:
        widths = "-".join(map(str, (len(self.owner), *self.hidden, self.outputs)))
        units = f"{self.activation} units" if self.hidden else "linear"
        more = ", a skip path" * self.skip
        more += ", embeddings" * bool(self.embedded)
        more += ", learnt latent noise" * self.learns_noise
        return f"{widths}: {units}{more}, {self.prior.name} prior"
