"""The two ends of a formula: the user's variables behind the encoded columns, and its left side."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pp_stonet.model.layout import Layout
from pp_stonet.results.codecs import Codec, TableCodec
from pp_stonet.results.contents import Contents
from pp_stonet.results.edges import unit_names
from pp_stonet.tables.encodings import Date, Levels, Scaled
from pp_stonet.tables.scaling import LINEAR_RANGE

_LEFT_SIDES = {
    "lognormal": "log({})",
    "poisson": "log(E[{}])",
    "negbinomial": "log(E[{}])",
    "ordinal": "latent({})",
}


class Variables(NamedTuple):
    """One variable for each encoded column: `columns = (values - origin) @ slopes`."""

    names: list[str]
    origin: np.ndarray
    slopes: sparse.csr_array  # (variable, column)

    def values(self, X: np.ndarray) -> np.ndarray:
        # The only slopes off the diagonal are those of an indicator, whose own slope is 1.
        diagonal = self.slopes.diagonal()
        return self.origin + (X - X @ (self.slopes - sparse.diags_array(diagonal))) / diagonal


def variables(codec: Codec, block: Layout) -> Variables:
    count = len(block.owner)
    owner, origin = np.array(block.owner), np.zeros(count)
    slopes = sparse.eye_array(count, format="lil")
    names = [quoted(block.inputs[i]) for i in owner]
    for position in range(len(block.inputs)):
        columns = np.flatnonzero(owner == position)
        name = names[columns[0]]
        if not isinstance(codec, TableCodec):
            for k, column in enumerate(columns if len(columns) > 1 else ()):
                names[column] = f"{name}[{k}]"
            continue
        encoding = codec.inputs.encodings[position]
        if encoding.missing:
            names[columns[-1]], origin[columns[-1]] = f"[{name} is missing]", encoding.missing
        if isinstance(encoding, Scaled):
            origin[columns[0]], slopes[columns[0], columns[0]] = encoding.centre, 1 / encoding.scale
            names[columns[0]] = f"days({name})" if isinstance(encoding, Date) else name
        elif isinstance(encoding, Levels):
            first = len(encoding.levels) - len(encoding.value_columns())
            for column, k in zip(columns, range(first, len(encoding.levels)), strict=False):
                names[column] = f"[{name} = {encoding.levels[k]!r}]"
                # A level's column is its indicator less its share, but 0 where the cell is missing.
                origin[column] = encoding.shares[k] * (1 - encoding.missing)
                if encoding.missing:
                    slopes[columns[-1], column] = encoding.shares[k]
    return Variables(names, origin, slopes.tocsr())


def conventions(contents: Contents, inputs: set[int]) -> list[str]:
    """What a reader must know to evaluate a formula in these inputs."""
    if not isinstance(contents.codec, TableCodec):
        return ["the inputs are as the block gets them, after any scaling"] if inputs else []
    lines, encoder = [], contents.codec.inputs
    for position in sorted(inputs):
        encoding = encoder.encodings[position]
        if not isinstance(encoding, Scaled):
            continue
        name = quoted(encoding.name)
        if isinstance(encoding, Date):
            name = f"days({name})"
            lines.append(f"{name} counts from 1970-01-01")
        if encoding.missing:
            lines.append(f"a missing {name} counts as {encoding.centre:.12g}")
        if np.abs(contents.rows["X"][:, encoder.owner.index(position)]).max() > LINEAR_RANGE:
            lines.append(
                f"{name} is first drawn in: a distance of z > {LINEAR_RANGE:g} times "
                f"{encoding.scale:.8g} from {encoding.centre:.12g} counts as "
                f"{LINEAR_RANGE:g} + log(z − {LINEAR_RANGE - 1:g}) times"
            )
    if contents.about["settings"].get("family") == "ordinal":
        lines.append("the probability of class k or lower is sigmoid(cutpoints[k] − latent)")
    if contents.about["settings"].get("family") == "categorical":
        lines.append("the probabilities are the softmax of the logits")
    return lines


def left_sides(contents: Contents, block: Layout) -> list[str]:
    """What each output of the block is, once it is in the target's units."""
    if not isinstance(contents.codec, TableCodec):
        name = quoted(block.name)
        return [name] if block.outputs == 1 else [f"{name}[{k}]" for k in range(block.outputs)]
    target, family = contents.codec.target, contents.about["settings"]["family"]
    name, classes = quoted(target.name), target.classes or ()
    if family == "bernoulli":
        sides = [f"logit(P({name} = {classes[1]!r}))"]
    elif family == "categorical":
        sides = [f"logit[{name} = {label!r}]" for label in classes]
    else:
        outputs = unit_names(contents.codec, block, block.depth + 1)
        sides = [_LEFT_SIDES.get(family, "{}").format(quoted(output)) for output in outputs]
    terms = {"offset": " − offset", "exposure": " − log(exposure)"}
    less = "".join(term for role, term in terms.items() if role in contents.codec.named)
    return [side + less for side in sides]


def quoted(name: str) -> str:
    """A name that cannot be read as arithmetic."""
    return name if name.isidentifier() else f"`{name}`"
