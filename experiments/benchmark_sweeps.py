"""The benchmark's cases for LiDAR sweeps."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from relpu_pyg import Upsampler, evaluation, io
from relpu_pyg.datasets.places import street
from relpu_pyg.geometry.rays import ray_points

#: The frames in a folder or a bag.
FRAMES = 20


def street_sweep(rings: int) -> io.Cloud:
    """A generated street, as a sensor with KITTI's field of view and 2,048 columns sees it."""
    rng = np.random.default_rng(1)
    elevation, azimuth = np.meshgrid(np.radians(np.linspace(-25, 2, rings)), np.arange(2048) * np.pi / 1024)
    direction = ray_points(np.cos(elevation), np.tan(elevation), azimuth)
    distance, _ = street(rng).cast(np.tile([0, 0, 1.73], (rings, 1)), direction, rng)
    seen = distance < 100
    pos = direction[seen] * rng.normal(distance[seen], 0.02)[:, None]
    fields = {"intensity": rng.random(len(pos), np.float32), "ring": np.nonzero(seen)[1].astype(np.float32)}
    return io.Cloud(pos.astype(np.float32), fields)


def sweep_case(way: str, rings: int, folder: Path) -> Callable[[], Any]:
    """Four times the rings. `upsample` has the coordinates alone, and the others the fields too."""
    cloud, upsampler = street_sweep(rings), Upsampler()
    if way == "folder":
        (folder / "in").mkdir()
        for number in range(FRAMES):
            io.write(folder / "in" / f"{number}.pcd", cloud)
        return lambda: upsampler.folder(folder / "in", tempfile.mkdtemp(dir=folder))
    if way == "bag":
        _write_bag(folder / "in.bag", cloud)
        return partial(upsampler.bag, folder / "in.bag", folder / "out.bag")
    calls: dict[str, Callable[[], Any]] = {
        "upsample": partial(upsampler, cloud.pos),
        "beams": partial(upsampler, cloud, beams=4 * rings),
        "normals": partial(upsampler, cloud, normals=True),
        "interpolation": partial(evaluation.interpolate_rings, cloud.pos, cloud.fields["ring"].astype(int), 4),
    }
    return calls[way]


def _write_bag(path: Path, cloud: io.Cloud) -> None:
    from rosbags.rosbag1 import Writer
    from rosbags.typesys import Stores, get_typestore

    store, points = get_typestore(Stores.ROS1_NOETIC), "sensor_msgs/msg/PointCloud2"
    data, names = np.column_stack([cloud.pos, *cloud.fields.values()]), [*"xyz", *cloud.fields]
    fields = [store.types["sensor_msgs/msg/PointField"](name, 4 * place, 7, 1) for place, name in enumerate(names)]
    header = store.types["std_msgs/msg/Header"](0, store.types["builtin_interfaces/msg/Time"](0, 0), "lidar")
    frame = store.types[points](header, 1, len(data), fields, False, 20, data.nbytes, data.ravel().view("u1"), True)
    with Writer(path) as bag:
        topic = bag.add_connection("/points", points, typestore=store)
        for number in range(FRAMES):
            bag.write(topic, number, store.serialize_ros1(frame, points))
