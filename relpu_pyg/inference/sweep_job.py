"""Upsampling one LiDAR sweep."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np
import torch

from relpu_pyg import io, ops
from relpu_pyg.geometry.rays import grid_normals
from relpu_pyg.geometry.sweeps import Sweep, ring_field
from relpu_pyg.inference.attributes import choose_rules, transfer
from relpu_pyg.inference.beams import NewPoints, along_rings, cast_rings, on_new_rings, rings_for_beams, rings_for_ratio
from relpu_pyg.inference.intake import has_normals, warn_of_dropped
from relpu_pyg.inference.request import Request
from relpu_pyg.inference.sensor import face_sensors
from relpu_pyg.models import ReLPU

#: A file lists its returns ring by ring if the ring changes less often than once in this many rows.
RING_RUN = 20


class SweepJob:
    """New rings between a sweep's own, which stay as they are. It has the `count`, `bounds` and `spacing` of a `Job`.

    Args:
        cloud: The input.
        sweep: Its rays.
        request: What to make of it.
        model: A network of sweeps.
        label: Starts each message.
        adds_ring: Whether `beams` adds the field `ring` to a cloud that has none.
    """

    def __init__(
        self, cloud: io.Cloud, sweep: Sweep, request: Request, model: ReLPU, label: str, adds_ring: bool
    ) -> None:
        self.cloud, self.sweep, self.request, self.adds_ring = cloud, sweep, request, adds_ring
        self.rules = choose_rules(cloud, request.interpolate)
        self.adds_normals = request.normals and not has_normals(cloud)
        finite = np.isfinite(cloud.pos).all(1)
        warn_of_dropped(len(cloud) - int(finite.sum()), int(finite.sum()), label)
        self.kept = np.flatnonzero(sweep.ring >= 0 if request.beams else finite)

        grid = sweep.grid
        if request.beams:
            self.rings = cast_rings(model, grid, rings_for_beams(grid, request.beams))
            self.count = len(self.kept) + int(self.rings.reach[self.rings.is_new].astype(bool).sum())
        else:
            self.count = request.count(len(self.kept))
            self.rings = cast_rings(model, grid, rings_for_ratio(grid, self.count / len(self.kept)))
        self.spacing = grid.unit * grid.step * min(1, self.rings.reach.size / self.count) / sweep.scale.max()

    @property
    def bounds(self) -> np.ndarray:
        pos = self.cloud.pos[self.kept]
        return np.array([pos.min(0), pos.max(0)], float)

    def chunks(self) -> Iterator[io.Cloud]:
        """The measured points in their order, and then the new ones. For `beams`, all in a sensor's order."""
        wanted = self.count - len(self.kept)
        measured, new = self.cloud[self.kept], on_new_rings(self.rings, wanted)
        if self.request.beams:
            yield self._finished(self._as_sensor(measured, new))
            return
        yield self._finished(measured)
        for part in chain([new], along_rings(self.rings, wanted - len(new.pos))):
            if len(part.pos):
                yield self._finished(self._with_attributes(part))

    def _with_attributes(self, new: NewPoints) -> io.Cloud:
        """The new points in the cloud's frame, with the fields of the measured returns on either side."""
        cloud, pos = self.cloud, self.sweep.to_cloud(new.pos)
        fields = {}
        if cloud.fields:
            index = self._sources(new)
            distance = np.linalg.norm((cloud.pos[index] - pos[:, None]) * self.sweep.scale, axis=2)
            swap = (distance[:, 1] < distance[:, 0])[:, None]
            index, distance = (np.where(swap, values[:, ::-1], values) for values in (index, distance))
            fields = transfer(cloud.fields, index, distance, self.rules)
        return io.Cloud(pos.astype(cloud.pos.dtype, copy=False), fields, cloud.header)

    def _sources(self, new: NewPoints) -> np.ndarray:
        """The rows `[M, 2]` of the returns below and above each new point, or beside it on a measured ring."""
        row, below, is_new = self.sweep.grid.row, self.rings.below[new.ring], self.rings.is_new[new.ring]
        return np.stack([row[below, new.column], row[below + is_new, new.column + ~is_new]], 1)

    def _as_sensor(self, measured: io.Cloud, new: NewPoints) -> io.Cloud:
        """One cloud with the rings renumbered, in the input's direction and in its kind of order."""
        own_ring = self.sweep.ring[self.kept]
        ring = np.concatenate([np.flatnonzero(~self.rings.is_new)[own_ring], new.ring])
        dense = io.Cloud.concatenate([measured, self._with_attributes(new)])
        name, top = ring_field(measured), len(self.rings.reach) - 1
        if name is None and self.adds_ring:
            dense.fields["ring"] = ring.astype(np.uint16)
        elif name is not None:
            numbers = measured.fields[name]
            counts_down = np.corrcoef(numbers, own_ring)[0, 1] < -0.9  # Interleaved numbers have no direction.
            dtype = np.promote_types(numbers.dtype, np.min_scalar_type(top))
            dense.fields[name] = (top - ring if counts_down else ring).astype(dtype)
        if self.request.keep_input:
            return dense
        row = np.concatenate([self.kept, self._sources(new)[:, 0]])
        if np.count_nonzero(np.diff(own_ring)) * RING_RUN < len(own_ring):
            return dense[np.lexsort((row, ring if own_ring[0] < own_ring[-1] else -ring))]
        return dense[np.lexsort((ring, row))]

    def _finished(self, part: io.Cloud) -> io.Cloud:
        part.header = part.header and replace(part.header, rows=None)
        if self.adds_normals:
            ends, normal = self._normals
            nearest = ops.knn(ends, 1, query=torch.from_numpy(part.pos).double()).index[:, 0]
            part.fields["normal"] = normal[nearest.numpy()]
            face_sensors(part, self.sweep.origin[None], self.sweep.scale)
        return part

    @cached_property
    def _normals(self) -> tuple[torch.Tensor, np.ndarray]:
        """The ends of all the rays, and the normals there, in the cloud's frame."""
        returned = self.rings.reach > 0
        normal = grid_normals(self.rings.pos, returned)[returned] @ self.sweep.axes.T
        return torch.from_numpy(self.sweep.to_cloud(self.rings.pos[returned])), normal.astype(np.float32)
