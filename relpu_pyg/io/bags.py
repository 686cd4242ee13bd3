"""ROS 1 and ROS 2 bags, copied message by message.

Only the definitions that come with `rosbags` are used. Those in a bag are copied as text, and never compiled.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from relpu_pyg._atomic import atomic_path
from relpu_pyg.io.errors import FileError, writing

try:
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore
except ImportError as error:
    raise ImportError('ROS bags need rosbags: install relpu-pyg with its "ros" extra') from error

POINTS = "sensor_msgs/msg/PointCloud2"


class Message(NamedTuple):
    connection: Any
    stamp: int  # when it was recorded, in nanoseconds
    data: bytes


class _Unknown(str):
    """No hash. Older bags have none, and the writer refuses one that is false."""

    def __bool__(self) -> bool:
        return True


class Bag:
    """An open bag."""

    def __init__(self, path: Path, reader: Any) -> None:
        self.path, self.reader, self.is_ros1 = path, reader, isinstance(reader, rosbag1.Reader)
        self.types = _types(self.is_ros1)

    def choose_topic(self, topic: str | None) -> str:
        """The topic of clouds that is named, with or without its leading slash, or else the only one."""
        topics = sorted({link.topic for link in self.reader.connections if link.msgtype == POINTS and link.msgcount})
        found = [name for name in topics if topic is None or name.lstrip("/") == topic.lstrip("/")]
        if len(found) == 1:
            return found[0]
        if not topics:
            others = ", ".join(sorted({link.topic for link in self.reader.connections})) or "none"
            raise FileError(f"the bag has no PointCloud2 messages; its topics are: {others}", self.path)
        doubt = "the bag has several topics of clouds" if topic is None else f"{topic} is no topic of clouds"
        raise FileError(f"{doubt}; choose with --topic from: {', '.join(topics)}", self.path)

    def count(self, topic: str) -> int:
        return sum(link.msgcount for link in self.reader.connections if link.topic == topic)

    def messages(self) -> Iterator[Message]:
        with _reading(self.path):
            yield from (Message(*message) for message in self.reader.messages())

    def decode(self, data: bytes) -> Any:
        """The PointCloud2 that a message holds."""
        with _reading(None):
            return (self.types.deserialize_ros1 if self.is_ros1 else self.types.deserialize_cdr)(data, POINTS)

    def encode(self, cloud: Any) -> bytes:
        return (self.types.serialize_ros1 if self.is_ros1 else self.types.serialize_cdr)(cloud, POINTS)

    @contextmanager
    def copy_to(self, target: Path) -> Iterator[Callable[[Message], None]]:
        """Yield a function that writes to a bag with the same topics, which appears whole or not at all."""
        self._check_target(target)
        with writing(target), atomic_path(target) as scratch:
            is_folder = target.suffix.lower() not in (".bag", ".mcap", ".db3")
            folder = scratch if is_folder else scratch.with_name("bag")
            with self._writer(scratch, folder) as writer:
                links, alike = {}, {}
                for link in self.reader.connections:
                    key = link.topic, link.msgtype, link.digest, repr(link.ext)  # A node that restarts gets a new one.
                    if key not in alike:
                        alike[key] = self._connect(writer, link)
                    links[link.id] = alike[key]
                yield lambda message: writer.write(links[message.connection.id], message.stamp, message.data)
            if not self.is_ros1 and not is_folder:
                (folder / f"bag{target.suffix.lower()}").replace(scratch)

    def _check_target(self, target: Path) -> None:
        suffix = target.suffix.lower()
        if target.exists() and target.samefile(self.path):
            raise FileError("the output would overwrite the input", target)
        if not target.parent.is_dir():
            raise FileNotFoundError(f"{target}: the folder {target.parent} does not exist")
        if suffix not in ((".bag",) if self.is_ros1 else (".mcap", ".db3", "")):
            kinds = (
                "ROS 1 bag is written as .bag" if self.is_ros1 else "ROS 2 bag is written as .mcap, .db3 or a folder"
            )
            raise FileError(f"a {kinds}; rosbags-convert changes one kind into the other", target)
        if target.is_dir() or (target.exists() and not suffix):
            raise FileExistsError(f"{target} exists; name a new bag")
        if self.path.is_dir() and target.resolve().is_relative_to(self.path.resolve()):
            raise FileError("the output would lie inside the input", target)

    def _writer(self, file: Path, folder: Path) -> Any:
        if self.is_ros1:
            return rosbag1.Writer(file)
        is_sqlite = file.suffix.lower() == ".db3" or (not file.suffix and any(self.path.glob("*.db3*")))
        storage = rosbag2.StoragePlugin.SQLITE3 if is_sqlite else rosbag2.StoragePlugin.MCAP
        return rosbag2.Writer(folder, version=8, storage_plugin=storage)  # Humble cannot read version 9.

    def _connect(self, writer: Any, link: Any) -> Any:
        """The writer's connection that is like the reader's `link`."""
        add = partial(writer.add_connection, link.topic, link.msgtype, **link.ext._asdict())
        if self.is_ros1:
            return add(msgdef=link.msgdef.data, md5sum=link.digest)
        if not link.msgdef.data and link.msgtype in self.types.types:
            return add(typestore=self.types)
        added = add(msgdef=link.msgdef.data, rihs01=link.digest or _Unknown())
        writer.connections[-1] = added._replace(digest=link.digest)  # Its YAML takes only a plain string.
        return writer.connections[-1]


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """A `.bag`, `.mcap` or `.db3` file, or the folder of a ROS 2 bag."""
    with _reading(path):
        reader = rosbag1.Reader(path) if path.suffix.lower() == ".bag" else rosbag2.Reader(path)
        reader.open()
    try:
        yield Bag(path, reader)
    finally:
        reader.close()


@cache
def _types(is_ros1: bool) -> Any:
    """Humble was the last release whose bags hold no definitions of their own."""
    return get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)


@contextmanager
def _reading(path: Path | None) -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise FileError(f"damaged or cut short ({cause})", path) from error
