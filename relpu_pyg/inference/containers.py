"""Arrays, tensors and PyG objects as clouds, and back."""

import copy
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from relpu_pyg.io import Cloud

Step = Callable[[Cloud], Cloud]


def apply(step: Step, points: Any, adds: Sequence[str], same_rows: bool = False) -> Any:
    """`step` on each cloud in `points`, as the same kind of object.

    `adds` names what the step adds to the points. With the `same_rows`, edges and faces stay.
    """
    if same_rows and isinstance(points, Data):
        return _on_rows(step, points)
    if isinstance(points, Cloud):
        return step(points)
    if isinstance(points, Batch) and "ptr" in points:
        return _on_batch(step, points)
    if isinstance(points, Data):
        return _on_data(step, points)
    if adds:
        raise ValueError(f"an array has no place for {adds[0]}; pass Data(pos=points) or io.Cloud(points)")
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


def _on_batch(step: Step, batch: Batch) -> Batch:
    """`to_data_list` knows only the values that were collated. Those that were set afterwards are carried here."""
    items, ends = batch.to_data_list(), batch.ptr.tolist()
    late = {key: values for key, values in batch if key not in ("batch", "ptr") and not _is_collated(batch, key)}
    of_nodes = [key for key, values in late.items() if _has_rows(values, ends[-1]) and not _is_stale(key)]
    for item, (start, stop) in zip(items, pairwise(ends), strict=True):
        for key in late:
            item[key] = late[key][start:stop] if key in of_nodes else None
    dense = [_on_data(step, item) for item in items]
    result = Batch.from_data_list(dense)
    for key, values in late.items():
        if key in of_nodes:  # Collation would offset a key with `index` or `batch` in its name.
            parts = [item[key] for item in dense]
            result[key] = torch.cat(parts) if isinstance(values, Tensor) else np.concatenate(parts)
        elif not _is_stale(key) and not (key.endswith("_ptr") and int(values[-1]) == ends[-1]):
            result[key] = values
    return result


def _on_rows(step: Step, data: Data) -> Data:
    changed, result = _on_data(step, data), copy.copy(data)
    # A `batch` that is not sorted comes back sorted.
    rows = slice(None) if data.batch is None else data.batch.argsort(stable=True).argsort()
    for key in {"pos", "normal"} & set(changed.keys()):
        result[key] = changed[key][rows]
        if key not in data and isinstance(data, Batch) and "ptr" in data:  # So that `to_data_list` hands it on.
            result._slice_dict = result._slice_dict | {key: data._slice_dict["pos"]}
            result._inc_dict = result._inc_dict | {key: data._inc_dict["pos"]}
    return result


def _is_collated(batch: Batch, key: str) -> bool:
    """Whether the batch knows how to cut the value up. One that replaced a value of the graphs has another length."""
    cuts, size = batch._slice_dict.get(key), int(batch.ptr[-1])
    if cuts is None:
        return False
    return _is_stale(key) or not _has_rows(batch[key], size) or int(cuts[-1]) == size


def _is_stale(key: str) -> bool:
    """Whether a value describes the old points in a way that cannot reach the new ones."""
    return key.startswith("edge_") or key in ("face", "adj", "adj_t", "ptr", "num_nodes")


def _has_rows(values: Any, count: int) -> bool:
    return isinstance(values, Tensor | np.ndarray) and values.shape[:1] == (count,)


def _on_data(step: Step, data: Data) -> Data:
    """Values of nodes reach the new points. Edges and faces would be stale, and go. Values of the graph stay."""
    if not isinstance(data.pos, Tensor):
        raise ValueError("the Data has no tensor `pos` to upsample")
    size, device = len(data.pos), data.pos.device
    stale = [key for key, _ in data if _is_stale(key)]
    nodes = {key: values for key, values in data if key not in (*stale, "pos") and _has_rows(values, size)}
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
        added = torch.empty(0, dtype=torch.float32 if values.dtype.kind == "f" else torch.long, device=device)
        like = nodes.get(key, added)
        result[key] = torch.from_numpy(values).to(like) if isinstance(like, Tensor) else values
    return result
