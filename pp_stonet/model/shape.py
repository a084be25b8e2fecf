"""The shape of a StoNet block and the names of its sample sites."""

from dataclasses import dataclass, field, replace

from pp_stonet.model.embedding import FEATURES, Embedded
from pp_stonet.runtime.code_keys import NAMES

# Latent noise up to this size is switched off in chains and predictions. By Lemma 1 the model is
# then the same network to first order, and the response's own noise absorbs the difference.
NEGLIGIBLE_NOISE = 0.01


@dataclass(frozen=True)
class Path:
    """One weight matrix, (source, unit), with the names of its site and of its scale's."""

    weight: str
    layer_scale: str
    source: int  # the layer that it reads, which is 0 for the inputs
    owner: tuple[int, ...]  # each source's input or unit: an input of levels has several columns
    units: int

    @property
    def from_inputs(self) -> bool:
        return self.source == 0


@dataclass(frozen=True)
class Shape:
    """A block's layers and sites. Layers count from 1; layer `depth + 1` is the output."""

    name: str
    inputs: tuple[str, ...] = field(metadata=NAMES)
    owner: tuple[int, ...]
    hidden: tuple[int, ...]
    outputs: int
    activation: str
    noise: tuple[float, ...]
    skip: bool
    scope: str = ""  # the part of `name` that `numpyro.handlers.scope` added
    embedded: Embedded | None = None
    learns_noise: bool = False  # `noise` is then where the trainer starts
    signs: tuple[int, ...] = ()  # of each column, if the block is monotone in any; 0 for a free one

    @property
    def depth(self) -> int:
        return len(self.hidden)

    @property
    def noisy(self) -> bool:
        """Whether the latent noise is large enough for chains and predictions to draw it."""
        return any(noise > NEGLIGIBLE_NOISE for noise in self.noise)

    def bias(self, layer: int) -> str:
        return f"{self.name}_b{layer}"

    @property
    def noise_site(self) -> str:
        return f"{self.name}_noise"

    def latent(self, layer: int) -> str:
        return f"{self.name}_z{layer}"

    def into(self, layer: int) -> tuple[Path, ...]:
        """The paths into a layer, in the order of its regressors."""
        units = (*self.hidden, self.outputs)[layer - 1]
        main = self._path(str(layer), layer - 1, units)
        if self.skip and layer == self.depth + 1:
            return main, self._path("skip", 0, units)
        return (main,)

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(path for layer in range(1, self.depth + 2) for path in self.into(layer))

    def is_first(self, path: Path) -> bool:
        """Whether it leads from the inputs to a hidden layer."""
        return bool(self.hidden) and path == self.paths[0]

    @property
    def embedding(self) -> Path:
        """From the embedded inputs' features to the first layer. No sparse estimate has it."""
        columns = self.embedded.columns if self.embedded else []
        owner = tuple(self.owner[column] for column in columns for _ in range(FEATURES))
        return replace(self._path("embedded", 0, self.hidden[0]), owner=owner)

    def _path(self, label: str, source: int, units: int) -> Path:
        owner = tuple(range(self.hidden[source - 1])) if source else self.owner
        return Path(f"{self.name}_w{label}", f"{self.name}_scale{label}", source, owner, units)
