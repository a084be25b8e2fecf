"""A preconditioner that is diagonal in a Kronecker-factored eigenbasis (George et al., 2018).

The sites are laid out as matrices. A matrix's gradients G give the running means of G G' and G' G,
whose eigenvectors rotate its rows and its columns. As in SOAP (Vyas et al., 2025), that needs no
knowledge of the model but the shapes.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import sequential_vmap

from pp_stonet.model.program import Program
from pp_stonet.runtime.rows import Values

_MOST_ROTATED = 256  # entries of an axis; a longer one keeps its own basis
_SMALL = 32  # entries of a site that joins the vector of small sites

# For each matrix, a square one for its rows and one for its columns; None if they are not rotated.
Basis = list[tuple[Any, Any]]


class Matrices:
    """The sites in one vector, whose runs are arrays (batch, row, column).

    The sites of each of `stacks` share their last axis, and make one matrix. A small model is one
    column, and so gets a dense preconditioner.
    """

    def __init__(self, shapes: Mapping[str, Any], stacks: Sequence[Sequence[str]] = ()) -> None:
        sizes = {name: math.prod(shape) for name, shape in shapes.items()}
        tiny = sum(sizes.values()) <= _MOST_ROTATED // 2
        parts = [] if tiny else [(own, (1, -1, shapes[own[0]][-1])) for own in stacks]
        left, small = sizes.keys() - {name for own, _ in parts for name in own}, list[str]()
        for name in sorted(left, key=lambda name: (sizes[name], name)):
            room = sum(sizes[other] for other in (*small, name)) <= _MOST_ROTATED
            if tiny or (sizes[name] <= _SMALL and room):
                small.append(name)
            else:
                rows, columns = shapes[name][-2:] if len(shapes[name]) > 1 else (sizes[name], 1)
                parts.append(([name], (-1, rows, columns)))
        parts += [(small, (1, -1, 1))] * bool(small)
        self.sites = {name: shapes[name] for own, _ in parts for name in own}
        self.shapes = [np.empty(sum(sizes[x] for x in own)).reshape(to).shape for own, to in parts]

    def pack(self, sites: Values) -> Array:
        return _joined(sites[name] for name in self.sites)

    def unpack(self, vector: Array) -> Values:
        return dict(zip(self.sites, _split(vector, list(self.sites.values())), strict=True))

    def filled(self, values: Mapping[str, Any]) -> np.ndarray:
        """A vector with one value for all entries of each site."""
        sizes = [math.prod(shape) for shape in self.sites.values()]
        return np.repeat([values[name] for name in self.sites], sizes)

    def plain_basis(self, dtype: Any) -> Basis:
        def identity(count: int, size: int) -> Any:
            rotated = 1 < size <= _MOST_ROTATED
            return np.tile(np.eye(size, dtype=dtype), (count, 1, 1)) if rotated else None

        return [(identity(n, rows), identity(n, columns)) for n, rows, columns in self.shapes]

    def rotated(self, basis: Basis, vector: Array) -> Array:
        found = []
        for (left, right), matrix in zip(basis, _split(vector, self.shapes), strict=True):
            matrix = matrix if left is None else left.mT @ matrix
            found.append(matrix if right is None else matrix @ right)
        return _joined(found)

    def products(self, basis: Basis, gradients: Array) -> Basis:
        """The sums of G G' and of G' G over gradients (step, entry)."""
        return [
            (
                None if left is None else jnp.einsum("sbij,sbkj->bik", x, x),
                None if right is None else jnp.einsum("sbij,sbik->bjk", x, x),
            )
            for (left, right), x in zip(basis, _split(gradients, self.shapes), strict=True)
        ]


def eigenvectors(matrices: Array) -> Array:
    def one(matrix: Array) -> Array:
        return jax.lax.linalg.eigh(matrix, symmetrize_input=False)[0]

    # On a CPU a batch waits for XLA's own threads, and two batches at once can hold all of them.
    return jax.vmap(sequential_vmap(one) if jax.default_backend() == "cpu" else one)(matrices)


def inverse(basis: Basis) -> Basis:
    return jax.tree.map(lambda x: x.mT, basis)


def layers_of(program: Program) -> list[list[str]]:
    """The sites of each layer of each block, which multiply one set of regressors."""
    stacks = []
    for block in program.blocks:
        for layer in range(1, block.depth + 2):
            embedding = [block.embedding] if layer == 1 and block.embedded else []
            stacks.append(
                [*(x.weight for x in (*block.into(layer), *embedding)), block.bias(layer)]
            )
    return stacks


def _joined(arrays: Iterable[Array]) -> Array:
    return jnp.concatenate([jnp.ravel(x) for x in arrays])


def _split(vector: Array, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    parts = jnp.split(vector, np.cumsum([math.prod(x) for x in shapes])[:-1], axis=-1)
    return [x.reshape((*vector.shape[:-1], *to)) for x, to in zip(parts, shapes, strict=True)]
