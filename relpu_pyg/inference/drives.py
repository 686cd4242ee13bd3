"""Every frame of one topic in a ROS bag."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from relpu_pyg import io
from relpu_pyg.inference.workers import MAX_FRAMES, side_by_side
from relpu_pyg.io import ros_points

if TYPE_CHECKING:
    from relpu_pyg.io.bags import Message

#: The messages between two frames wait in memory with the second, up to this many bytes.
RUN_BYTES = 16_000_000


@dataclass
class BagReport:
    """The `topic`, how many of its frames were `done`, and why others were `passed` through, by number from 1."""

    topic: str
    done: int = 0
    passed: dict[int, str] = field(default_factory=dict)


def upsample_bag(
    source: Path, target: Path, topic: str | None, step: Callable[[io.Cloud], io.Cloud], progress: bool
) -> BagReport:
    """Copy the bag, with `step` applied to the topic's clouds. Only a few frames are in memory at a time."""
    from relpu_pyg.io.bags import POINTS, open_bag

    with open_bag(source) as bag:
        report = BagReport(bag.choose_topic(topic))

        def is_frame(message: "Message") -> bool:
            return message.connection.topic == report.topic and message.connection.msgtype == POINTS

        def work(run: list["Message"]) -> tuple[list["Message"], str | None]:
            """The run with its frame upsampled, or as it is with the cause."""
            *others, last = run
            if not is_frame(last):
                return run, None
            try:
                frame = bag.decode(last.data)
                dense = ros_points.to_message(step(ros_points.to_cloud(frame)), frame)
                return [*others, last._replace(data=bag.encode(dense))], None
            except ValueError as error:
                return run, str(error)

        bar = tqdm(desc="frames", total=bag.count(report.topic), leave=False, disable=None if progress else True)
        with bag.copy_to(target) as write, bar, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "dropped .* not finite")  # That is how a driver writes a missed return.
            for run, cause in side_by_side(work, _runs(bag.messages(), is_frame), MAX_FRAMES):
                for message in run:
                    write(message)
                if cause:
                    report.passed[report.done + len(report.passed) + 1] = cause
                report.done += is_frame(run[-1]) and not cause
                bar.update(is_frame(run[-1]))
            if report.passed and not report.done:
                raise io.FileError(f"no frame of {report.topic} could be upsampled: {report.passed[1]}", source)
    return report


def _runs(messages: Iterable["Message"], is_frame: Callable[["Message"], bool]) -> Iterator[list["Message"]]:
    """The messages in order, in lists that hold a frame only as their last."""
    run, size = [], 0
    for message in messages:
        run.append(message)
        size += len(message.data) + 200  # Small messages weigh what Python adds to them.
        if is_frame(message) or size > RUN_BYTES:
            yield run
            run, size = [], 0
    if run:
        yield run
