"""Draw a cloud's local graph beside one of its segment graphs: `python examples/graphs.py [graphs.png]`."""

import sys

import networkx as nx
import torch
from matplotlib.figure import Figure
from torch_geometric.data import Data

from relpu_pyg import ops
from relpu_pyg.transforms import AverageSegments, KNNGraph, to_networkx


def main(path: str = "graphs.png") -> list[float]:
    torch.manual_seed(0)
    square = (2 * torch.rand(9000, 3) - 1) * torch.tensor([1, 1, 0])
    ring = square[(square.norm(dim=1) - 0.65).abs() < 0.35]
    data = AverageSegments(8)(Data(pos=ring[ops.poisson_disk(ring, 768)]))
    node = int((data.pos - torch.tensor([0.65, 0, 0])).norm(dim=1).argmin())
    figure, lengths = Figure(figsize=(9, 4.8), layout="constrained"), []
    for axes, segments in zip(figure.subplots(1, 2), (False, True), strict=True):
        graph = to_networkx(KNNGraph(6, segments)(data))
        xy = {key: pos[:2] for key, pos in graph.nodes(data="pos")}
        part = graph.subgraph(nx.node_connected_component(graph.to_undirected(), node))
        nx.draw_networkx_nodes(graph, xy, ax=axes, node_size=5, node_color="0.7")
        nx.draw(part, xy, ax=axes, node_size=9, node_color="tab:blue", edge_color="tab:blue", width=0.5, arrows=False)
        edges = list(graph.in_edges(node))
        nx.draw_networkx_edges(graph, xy, edges, ax=axes, edge_color="tab:red", width=2, arrows=False)
        lengths.append(float(torch.stack([data.pos[a].dist(data.pos[b]) for a, b in part.edges]).mean()))
        title = "One of 8 Average Segments" if segments else "Local graph"
        axes.set(title=f"{title}: mean edge {lengths[-1]:.2f}", aspect="equal")
    figure.savefig(path, dpi=90)
    return lengths


if __name__ == "__main__":
    main(*sys.argv[1:])
