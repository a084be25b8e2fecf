"""The shape of a StoNet block and the names of its sample sites."""

from dataclasses import dataclass

# Latent noise up to this size is switched off in chains and predictions. By Lemma 1 the model is
# then the same network to first order, and the response's own noise absorbs the difference.
NEGLIGIBLE_NOISE = 0.01


@dataclass(frozen=True)
class Path:
    """One weight matrix, (source, unit), and the scales that multiply it.

    `owner` gives each source's position in the vector `source_scale`: the columns of one
    categorical input share a position.
    """

    weight: str
    layer_scale: str
    source_scale: str | None
    owner: tuple[int, ...]
    units: int
    from_inputs: bool


@dataclass(frozen=True)
class Layout:
    """Everything static about a block. Layers count from 1; layer `depth + 1` is the output."""

    name: str
    inputs: tuple[str, ...]
    owner: tuple[int, ...]
    hidden: tuple[int, ...]
    outputs: int
    activation: str
    noise: tuple[float, ...]
    prior: str
    skip: bool

    @property
    def depth(self) -> int:
        return len(self.hidden)

    @property
    def noisy(self) -> bool:
        """Whether the latent noise is large enough for chains and predictions to draw it."""
        return any(noise > NEGLIGIBLE_NOISE for noise in self.noise)

    @property
    def sparsity(self) -> str | None:
        """The site that sets how sparse the weights within a unit are, if there is one."""
        return f"{self.name}_sparsity" if self.hidden and self.prior == "hierarchical" else None

    def bias(self, layer: int) -> str:
        return f"{self.name}_b{layer}"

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

    def _path(self, label: str, source: int, units: int) -> Path:
        scale = f"{self.name}_unit_scale{source}" if source else f"{self.name}_input_scale"
        return Path(
            weight=f"{self.name}_w{label}",
            layer_scale=f"{self.name}_scale{label}",
            source_scale=scale if self.prior == "hierarchical" else None,
            owner=tuple(range(self.hidden[source - 1])) if source else self.owner,
            units=units,
            from_inputs=source == 0,
        )
