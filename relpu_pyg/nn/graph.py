"""The two forms in which the layers take a graph."""

from typing import NamedTuple

from torch import Tensor

from relpu_pyg import ops


class FixedDegreeGraph(NamedTuple):
    """A graph in which each of M nodes has k neighbours, the rows `index [M, k]`. Layers are fastest on these."""

    index: Tensor  # type: ignore[assignment]


#: PyG's `edge_index [2, E]`, of any degree, or a graph of fixed degree. A bare `index [M, k]` is one, unless M is 2.
Graph = Tensor | FixedDegreeGraph


def as_graph(graph: Graph) -> Graph:
    """The graph in a form whose type tells what it is: a tensor is then an `edge_index`."""
    if isinstance(graph, FixedDegreeGraph) or graph.shape[0] == 2:
        return graph
    return FixedDegreeGraph(graph)


def knn_graph(x: Tensor, k: int, batch: Tensor | None = None, loop: bool = False) -> FixedDegreeGraph:
    """Edges to each row of `x [N, D]` from its `k` nearest in its cloud, nearest first. `loop` counts itself."""
    if loop:
        return FixedDegreeGraph(ops.knn(x, k, batch).index)
    return FixedDegreeGraph(ops.knn(x, k + 1, batch).index[:, 1:])
