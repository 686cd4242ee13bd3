"""ROS bags, written and read back with `rosbags` alone."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from relpu_pyg import Upsampler, io, upsample
from relpu_pyg.cli import main

pytest.importorskip("rosbags")
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

POINTS, NOTE = "sensor_msgs/msg/PointCloud2", "mine/msg/Note"
#: As a Velodyne driver lays it out, with padding.
POINT = np.dtype(
    {
        "names": ["x", "y", "z", "intensity", "ring", "t"],
        "formats": ["<f4"] * 4 + ["<u2", "<u4"],
        "offsets": [0, 4, 8, 16, 20, 24],
        "itemsize": 32,
    }
)


@pytest.fixture
def points(sweep):
    pos, beam = sweep(np.linspace(-15, 15, 16), columns=200)
    records = np.zeros(len(pos), POINT)
    records["x"], records["y"], records["z"] = pos.T
    records["intensity"], records["ring"], records["t"] = 7, beam, np.arange(len(pos)) % 200
    records["x"][::50] = np.nan
    return records


def write_bag(path, records, topics=("/points",), bad=(1,)):
    """Three frames on each topic, those in `bad` cut short, with a message of a type of its own after each."""
    is_ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    store.register(get_types_from_msg("string text", NOTE))
    kinds, encode = store.types, store.serialize_ros1 if is_ros1 else store.serialize_cdr
    codes = {"f4": 7, "u2": 4, "u4": 6}
    fields = [kinds["sensor_msgs/msg/PointField"](n, at, codes[t.str[1:]], 1) for n, (t, at) in POINT.fields.items()]
    storage = rosbag2.StoragePlugin.MCAP if path.suffix == ".mcap" else rosbag2.StoragePlugin.SQLITE3
    folder = path.with_suffix("")
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(folder, version=9, storage_plugin=storage) as bag:
        links = [bag.add_connection(topic, POINTS, typestore=store) for topic in topics]
        notes = bag.add_connection("/notes", NOTE, typestore=store)
        for number in range(3):
            stamp = kinds["builtin_interfaces/msg/Time"](100 + number, 5)
            header = kinds["std_msgs/msg/Header"](*[number] * is_ros1, stamp, "velodyne")
            data = records.view(np.uint8)[: 100 if number in bad else None]
            frame = kinds[POINTS](header, 16, 200, fields, False, 32, 6400, data, False)
            for link in links:
                bag.write(link, 1000 + 10 * number, encode(frame, POINTS))
            bag.write(notes, 1005 + 10 * number, encode(kinds[NOTE](f"note {number}"), NOTE))
    return path if is_ros1 or not path.suffix else folder / path.name


def read_bag(path):
    with AnyReader([path]) as bag:
        return [(c.topic, stamp, bytes(raw), bag.deserialize(raw, c.msgtype)) for c, stamp, raw in bag.messages()]


@pytest.mark.parametrize(
    ("source", "target"), [("a.bag", "b.bag"), ("a.mcap", "b.mcap"), ("a", "b"), ("a.db3", "b.mcap"), ("a", "b.db3")]
)
def test_frames_get_denser_and_all_else_stays(points, tmp_path, capsys, source, target):
    path = write_bag(tmp_path / source, points)
    assert main(["upsample", str(path), str(tmp_path / target), "--beams", "31"]) == 0
    said = capsys.readouterr()
    assert "2 frames of /points upsampled, 1 passed through" in said.out
    assert said.err.count("\n") == 1 and "frame 2 of /points: the frame announces 3,200 points" in said.err

    before, after = read_bag(path), read_bag(tmp_path / target)
    assert [row[:2] for row in before] == [row[:2] for row in after]
    assert [old[2] == new[2] for old, new in zip(before, after, strict=True)] == [False, True, True, True, False, True]
    old, new = before[4][3], after[4][3]
    assert repr((new.header, new.fields[:6])) == repr((old.header, old.fields)) and new.fields[6].name == "synthetic"
    found = np.ndarray(new.width, POINT, new.data, strides=new.point_step)
    pos = np.stack([points[axis] for axis in "xyz"], 1)
    with pytest.warns(UserWarning, match="not finite"):
        expected = upsample(io.Cloud(pos, {"ring": points["ring"]}), beams=31)
    assert np.stack([found[axis] for axis in "xyz"], 1) == pytest.approx(expected.pos, abs=1e-3)
    assert np.array_equal(found["ring"], expected.fields["ring"]) and (found["intensity"] == 7).all()


def test_a_bag_without_definitions_keeps_its_own_types(points, tmp_path):
    """Until Iron, a bag held neither definitions nor hashes."""
    path = write_bag(tmp_path / "old.db3", points, bad=())
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("DELETE FROM message_definitions; UPDATE topics SET type_description_hash = ''")
    assert Upsampler().bag(path, tmp_path / "new.db3", ratio=2).done == 3
    query = "SELECT type, timestamp, data FROM messages JOIN topics ON topic_id = topics.id WHERE name = '/notes'"
    with closing(sqlite3.connect(path)) as old, closing(sqlite3.connect(tmp_path / "new.db3")) as new:
        assert len(notes := old.execute(query).fetchall()) == 3 and new.execute(query).fetchall() == notes


def test_an_unclear_topic_is_asked_for(points, tmp_path):
    path = write_bag(tmp_path / "two.bag", points, ("/front", "/rear"), bad=())
    for topic in (None, "/notes"):
        with pytest.raises(ValueError, match="choose with --topic from: /front, /rear"):
            Upsampler().bag(path, tmp_path / "out.bag", topic)
    Upsampler().bag(path, tmp_path / "out.bag", "rear", ratio=2)
    sizes = {topic: m.width * m.height for topic, _, _, m in read_bag(tmp_path / "out.bag") if topic != "/notes"}
    assert sizes == {"/front": 3200, "/rear": 2 * (3200 - 64)}


def test_a_bad_bag_or_target_leaves_nothing_behind(points, tmp_path):
    good, useless = write_bag(tmp_path / "a.bag", points), write_bag(tmp_path / "b.bag", points, bad=(0, 1, 2))
    (cut := tmp_path / "cut.bag").write_bytes(good.read_bytes()[:50_000])
    for source, target, cause in [
        (cut, "out.bag", "damaged or cut short"),
        (useless, "out.bag", "no frame of /points could be upsampled"),
        (good, "out.mcap", "ROS 1 bag is written as .bag"),
        (good, "a.bag", "would overwrite the input"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Upsampler().bag(source, tmp_path / target)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.bag", "b.bag", "cut.bag"]
