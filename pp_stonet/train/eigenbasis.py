"""A Kronecker-factored eigenbasis of a model's gradients (George et al., 2018).

The sites are laid out as matrices. For a matrix with gradients G, let L and R hold the eigenvectors
of E[G G'] and of E[G' G]. In that basis a matrix M is L' M R. As in SOAP (Vyas et al., 2025), this
needs no knowledge of the model but the shapes.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import sequential_vmap
from jax.typing import DTypeLike

from pp_stonet.runtime.rows import Values

_MOST_ROTATED = 256  # entries of an axis; a longer one keeps its own basis
_SMALL = 32  # entries of a site that joins the vector of small sites

# For each matrix, a square one for its rows and one for its columns; None if they are not rotated.
Factors = list[tuple[Any, Any]]


class MatrixLayout:
    """The sites in one vector, whose runs are arrays (batch, row, column).

    The sites of each of `stacks` share their last axis, and make one matrix. A small model is one
    column, and so gets a dense basis.
    """

    def __init__(self, sites: Values, stacks: Sequence[Sequence[str]] = ()) -> None:
        shapes = {name: jnp.shape(value) for name, value in sites.items()}
        matrices = _as_matrices(shapes, stacks)
        self.site_shapes = {name: shapes[name] for names, _ in matrices for name in names}
        self.matrix_shapes = [
            np.empty(sum(math.prod(shapes[name]) for name in names)).reshape(shape).shape
            for names, shape in matrices
        ]

    def pack(self, sites: Values) -> Array:
        return _joined(sites[name] for name in self.site_shapes)

    def unpack(self, vector: Array) -> Values:
        values = _split(vector, list(self.site_shapes.values()))
        return dict(zip(self.site_shapes, values, strict=True))

    def filled(self, values: Mapping[str, Any]) -> np.ndarray:
        """A vector with one value for all entries of each site."""
        sizes = [math.prod(shape) for shape in self.site_shapes.values()]
        return np.repeat([values[name] for name in self.site_shapes], sizes)

    def identity_basis(self, dtype: DTypeLike) -> Factors:
        def identity(count: int, size: int) -> np.ndarray | None:
            is_rotated = 1 < size <= _MOST_ROTATED
            return np.tile(np.eye(size, dtype=dtype), (count, 1, 1)) if is_rotated else None

        return [
            (identity(count, rows), identity(count, columns))
            for count, rows, columns in self.matrix_shapes
        ]

    def rotated(self, basis: Factors, vector: Array) -> Array:
        """L' M R, for each matrix M of the vector. The basis's `inverse` rotates it back."""
        matrices = []
        for (left, right), matrix in zip(basis, _split(vector, self.matrix_shapes), strict=True):
            matrix = matrix if left is None else left.mT @ matrix
            matrices.append(matrix if right is None else matrix @ right)
        return _joined(matrices)

    def products(self, basis: Factors, gradients: Array) -> Factors:
        """The sums of G G' and of G' G over gradients (step, entry), where `basis` has a factor."""
        matrices = _split(gradients, self.matrix_shapes)
        return [
            (
                None if left is None else jnp.einsum("sbij,sbkj->bik", matrix, matrix),
                None if right is None else jnp.einsum("sbij,sbik->bjk", matrix, matrix),
            )
            for (left, right), matrix in zip(basis, matrices, strict=True)
        ]


def eigenvectors(matrices: Array) -> Array:
    """Of symmetric matrices (batch, row, column)."""

    def of_one(matrix: Array) -> Array:
        return jax.lax.linalg.eigh(matrix, symmetrize_input=False)[0]

    # On a CPU a batch waits for XLA's own threads, and two batches at once can hold all of them.
    on_cpu = jax.default_backend() == "cpu"
    return jax.vmap(sequential_vmap(of_one) if on_cpu else of_one)(matrices)


def inverse(basis: Factors) -> Factors:
    return jax.tree.map(lambda factor: factor.mT, basis)


def _as_matrices(
    shapes: Mapping[str, tuple[int, ...]], stacks: Sequence[Sequence[str]]
) -> list[tuple[Sequence[str], tuple[int, int, int]]]:
    """For each matrix, its sites and its shape, in which -1 stands for the remaining entries."""
    sizes = {name: math.prod(shape) for name, shape in shapes.items()}
    is_tiny = sum(sizes.values()) <= _MOST_ROTATED // 2
    matrices = [] if is_tiny else [(names, (1, -1, shapes[names[0]][-1])) for names in stacks]
    unstacked = sizes.keys() - {name for names, _ in matrices for name in names}
    small: list[str] = []
    for name in sorted(unstacked, key=lambda name: (sizes[name], name)):
        has_room = sum(sizes[other] for other in (*small, name)) <= _MOST_ROTATED
        if is_tiny or (sizes[name] <= _SMALL and has_room):
            small.append(name)
        else:
            rows, columns = shapes[name][-2:] if len(shapes[name]) > 1 else (sizes[name], 1)
            matrices.append(([name], (-1, rows, columns)))
    if small:
        matrices.append((small, (1, -1, 1)))
    return matrices


def _joined(arrays: Iterable[Array]) -> Array:
    return jnp.concatenate([jnp.ravel(array) for array in arrays])


def _split(vector: Array, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    parts = jnp.split(vector, np.cumsum([math.prod(shape) for shape in shapes])[:-1], axis=-1)
    leading = vector.shape[:-1]
    return [part.reshape((*leading, *shape)) for part, shape in zip(parts, shapes, strict=True)]
