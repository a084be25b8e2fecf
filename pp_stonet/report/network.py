"""The drawing of a sparse network: named inputs on the left, and signed edges."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from pp_stonet.explain.edges import source_names, unit_names
from pp_stonet.explain.network import Network
from pp_stonet.io.cells import short_name
from pp_stonet.report.style import BLUE, RED, blank, finished
from pp_stonet.spec.description import Description

_MOST_EDGES = 80
_MOST_INPUTS = 20
_MOST_WRITTEN = 12

Node = tuple[int, int]  # the layer, which is 0 for the inputs, and the position in it


class Edge(NamedTuple):
    source: Node
    unit: Node
    weight: float


def network_figure(network: Network, description: Description) -> Figure:
    """The strongest paths from inputs to outputs. Weights act on the standardised columns."""
    block, edges = network.block, _edges(network)
    shown = _strongest(edges, block.depth + 1)
    height = _heights(shown, block.depth + 1)
    tallest = max(np.bincount([layer for layer, _ in height]), default=1)
    figure = blank(8.6, 1.6 + 0.3 * max(tallest, 4))
    axes = figure.subplots()
    axes.set(xlim=(-0.05, block.depth + 1.05), ylim=(1, 0))
    axes.set_axis_off()
    for edge in sorted(shown, key=lambda edge: abs(edge.weight)):
        _draw_edge(axes, edge, height, shown)
    columns, outputs = (
        source_names(description, block, 1),
        unit_names(description, block, block.depth + 1),
    )
    for (layer, position), y in height.items():
        hidden = 0 < layer <= block.depth
        axes.plot(layer, y, "o", ms=9, mfc="white" if hidden else "k", mec="k", clip_on=False)
        if not hidden:
            name, side = (outputs[position], 1) if layer else (columns[position], -1)
            text = axes.annotate(
                short_name(name), (layer, y), (9 * side, 0), textcoords="offset points"
            )
            text.set(ha="left" if layer else "right", va="center")
    keys = {"positive": (BLUE, "-"), "negative": (RED, "--")}
    lines = [Line2D([], [], color=colour, ls=style) for colour, style in keys.values()]
    figure.legend(lines, list(keys), frameon=False, ncols=3, loc="outside lower center")
    title = f"All {len(edges)} edges" if len(edges) > 1 else "One edge"
    if len(shown) < len(edges):
        title = f"The strongest paths: {len(shown)} of {len(edges):,} edges"
    axes.set_title(title if edges else "No weight is left", fontsize="medium")
    return finished(figure)


def _edges(network: Network) -> list[Edge]:
    edges = []
    for layer, (weight, _) in enumerate(network.layers, 1):
        units = int((network.owners(layer) < 0).sum())
        for i, j in np.argwhere(weight).tolist():
            source = (layer - 1, i) if i < units else (0, i - units)
            edges.append(Edge(source, (layer, j), float(weight[i, j])))
    return edges


def _strongest(edges: list[Edge], last: int) -> list[Edge]:
    """Whole paths, in the order of their products of weights, while the drawing stays legible."""
    Paths = dict[Node, tuple[float, list[Edge]]]
    to: Paths = {edge.source: (1.0, []) for edge in edges if edge.source[0] == 0}
    onward: Paths = {edge.unit: (1.0, []) for edge in edges if edge.unit[0] == last}
    for best, order in ((to, edges), (onward, edges[::-1])):
        for edge in order:
            known, new = (edge.source, edge.unit) if best is to else (edge.unit, edge.source)
            size = best[known][0] * abs(edge.weight)
            if new not in best or size > best[new][0]:
                best[new] = size, [*best[known][1], edge]
    shown: set[Edge] = set()
    for edge in sorted(edges, key=lambda e: -to[e.source][0] * abs(e.weight) * onward[e.unit][0]):
        more = shown | {*to[edge.source][1], edge, *onward[edge.unit][1]}
        if len(more) > _MOST_EDGES:
            break
        if len({e.source for e in more if e.source[0] == 0}) <= _MOST_INPUTS:
            shown = more
    return sorted(shown)


def _heights(edges: list[Edge], last: int) -> dict[Node, float]:
    """Evenly spaced nodes. A hidden unit goes near its sources, so that few edges cross."""
    height: dict[Node, float] = {}
    for layer in range(last + 1):
        nodes = sorted({node for edge in edges for node in edge[:2] if node[0] == layer})
        if 0 < layer < last:
            nodes.sort(key=lambda n: float(np.mean([height[e[0]] for e in edges if e.unit == n])))
        height |= {node: (k + 0.5) / len(nodes) for k, node in enumerate(nodes)}
    return height


def _draw_edge(axes: Axes, edge: Edge, height: dict[Node, float], shown: list[Edge]) -> None:
    start, end = (np.array([node[0], height[node]]) for node in (edge.source, edge.unit))
    share = abs(edge.weight) / max(abs(e.weight) for e in shown if e.unit[0] == edge.unit[0])
    colour = BLUE if edge.weight > 0 else RED
    # A skip path bends, or it would seem to pass through the hidden units.
    bend = 0.0 if end[0] - start[0] == 1 else 0.1 if start[1] >= end[1] else -0.1
    axes.add_patch(
        FancyArrowPatch(
            tuple(start),
            tuple(end),
            arrowstyle="-",
            connectionstyle=f"arc3,rad={bend}",
            color=colour,
            ls="-" if edge.weight > 0 else "--",
            lw=0.6 + 2.6 * share,
            alpha=0.4 + 0.5 * share,
        )
    )
    if len(shown) <= _MOST_WRITTEN and not bend:
        x, y = 0.72 * start + 0.28 * end
        box = {"fc": "white", "ec": "none", "pad": 1}
        axes.text(x, y, f"{edge.weight:.2g}", ha="center", va="center", size="small", bbox=box)
