"""A ROS 2 or ROS 1 bag, as serialized ROS 2 messages."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from cairn_core.errors import InputError


class Topic(NamedTuple):
    name: str
    msgtype: str  # such as "sensor_msgs/msg/Imu"


class Bag:
    """The messages that Cairn reads have one layout in every ROS 2, so a bag needs no definitions."""

    def __init__(self, path: Path):
        self.path = path
        self._ros1 = path.is_file() and path.suffix == ".bag"
        self._types = get_typestore(Stores.ROS2_JAZZY)
        with self._reading():
            self._reader = rosbag1.Reader(path) if self._ros1 else rosbag2.Reader(path)
            self._reader.open()
        self.close = weakref.finalize(self, self._reader.close)
        self.counts: dict[Topic, int] = {}  # of the topics that have any message
        for connection in self._reader.connections:
            if connection.msgcount:
                topic = Topic(connection.topic, connection.msgtype)
                self.counts[topic] = self.counts.get(topic, 0) + connection.msgcount

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def messages(self, topics: Iterable[Topic]) -> Iterator[tuple[Topic, int, bytes]]:
        """Each message's topic, time of recording in nanoseconds and CDR bytes, in order of that time."""
        wanted = {(topic.name, topic.msgtype): topic for topic in topics}
        connections = [c for c in self._reader.connections if (c.topic, c.msgtype) in wanted]
        if not connections:  # rosbags would take that to mean all
            return
        with self._reading():
            for connection, time_ns, data in self._reader.messages(connections):
                if self._ros1:
                    data = bytes(self._types.ros1_to_cdr(data, connection.msgtype))
                yield wanted[connection.topic, connection.msgtype], time_ns, data

    def deserialize(self, topic: Topic, cdr: bytes) -> Any:
        with self._reading():
            return self._types.deserialize_cdr(memoryview(cdr), topic.msgtype)  # a view, to spare a copy

    def first(self, topic: Topic) -> Any:
        for _, _, cdr in self.messages([topic]):
            return self.deserialize(topic, cdr)
        raise self._damaged(f"it lists messages on {topic.name} but holds none")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # on bad bytes, rosbags lets through whatever its parsers and codecs raise
            raise self._damaged(" ".join(str(error).split()).rstrip(".") or type(error).__name__) from error

    def _damaged(self, cause: str) -> InputError:
        return InputError(
            f"Cannot read the bag {self.path}: {cause}. Copy it again; or, if the recorder was cut off, "
            "repair it with `mcap recover`, `ros2 bag reindex` or `rosbag reindex`."
        )
