"""Arrays, tensors and PyG objects as clouds, and back."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from relpu_pyg.io import Cloud

Step = Callable[[Cloud], Cloud]


def apply(step: Step, points: Any, normals: bool) -> Any:
    """`step` on each cloud in `points`, as the same kind of object."""
    if isinstance(points, Cloud):
        return step(points)
    if isinstance(points, Batch) and "ptr" in points:
        return Batch.from_data_list([_on_data(step, data) for data in points.to_data_list()])
    if isinstance(points, Data):
        return _on_data(step, points)
    if normals:
        raise ValueError("an array has no place for normals; pass Data(pos=points) or io.Cloud(points)")
    if isinstance(points, Tensor):
        return torch.from_numpy(_on_array(step, _to_array(points))).to(points.device)
    return _on_array(step, np.asarray(points))


def _to_array(values: Tensor) -> np.ndarray:
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def _positions(pos: np.ndarray) -> np.ndarray:
    if pos.dtype.kind not in "fiu":
        raise ValueError(f"points must be real numbers, not {pos.dtype}")
    if pos.ndim != 2 or pos.shape[1] != 3:
        raise ValueError(f"points must have shape [N, 3], not {list(pos.shape)}; attributes go in a Data or io.Cloud")
    return pos.astype(np.float32) if pos.dtype == np.float16 else pos


def _on_array(step: Step, pos: np.ndarray) -> np.ndarray:
    if pos.ndim != 3 or not len(pos):
        return step(Cloud(_positions(pos))).pos
    clouds = [step(Cloud(_positions(cloud))).pos for cloud in pos]
    if len({len(cloud) for cloud in clouds}) > 1:
        raise ValueError("the clouds differ in their number of finite points; set num_points, or pass a Batch")
    return np.stack(clouds)


def _on_data(step: Step, data: Data) -> Data:
    """Values of nodes reach the new points. Edges and faces would be stale, and go. Values of the graph stay."""
    if not isinstance(data.pos, Tensor):
        raise ValueError("the Data has no tensor `pos` to upsample")
    size, device = len(data.pos), data.pos.device
    stale = [key for key, _ in data if key.startswith("edge_") or key in ("face", "adj", "adj_t", "ptr", "num_nodes")]
    nodes = {
        key: values
        for key, values in data
        if key not in (*stale, "pos") and isinstance(values, Tensor | np.ndarray) and values.shape[:1] == (size,)
    }
    fields = {key: _to_array(values) if isinstance(values, Tensor) else values for key, values in nodes.items()}
    cloud = Cloud(_positions(_to_array(data.pos)), fields)
    if "batch" in fields:
        dense = Cloud.concatenate(step(cloud[fields["batch"] == graph]) for graph in np.unique(fields["batch"]))
    else:
        dense = step(cloud)
    result = copy.copy(data)
    for key in stale:
        del result[key]
    result.pos = torch.from_numpy(dense.pos).to(device)
    for key, values in dense.fields.items():
        like = nodes.get(key, torch.empty(0, dtype=torch.float32, device=device))  # Added normals have no precedent.
        result[key] = torch.from_numpy(values).to(like) if isinstance(like, Tensor) else values
    return result
