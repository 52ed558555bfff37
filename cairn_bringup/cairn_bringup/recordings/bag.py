"""A ROS 2 or ROS 1 bag, as serialized ROS 2 messages."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, Self

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from cairn_bringup.recordings.salvage import Record, Topic
from cairn_bringup.recordings.storage import is_ros1, open_storage
from cairn_core import px4
from cairn_core.decoding import is_empty_image
from cairn_core.errors import InputError

__all__ = ["Bag", "Topic", "message_types"]

_MOST_EMPTY = 30


@cache
def message_types() -> Typestore:
    """The messages that Cairn reads have one layout in every ROS 2, so a bag needs no definitions."""
    types = get_typestore(Stores.ROS2_JAZZY)
    types.register(get_types_from_msg(px4.DEFINITION, px4.MSGTYPE))
    return types


class Bag:
    """Of one that was cut off, all that is whole; `warnings` then says so."""

    def __init__(self, path: Path):
        self.path = path
        self._ros1, self._types, stack = is_ros1(path), message_types(), ExitStack()
        self.close = weakref.finalize(self, stack.close)
        with self._reading():
            counts, self._read, self.warnings = open_storage(path, stack)
        self.counts: dict[Topic, int] = dict(+counts)  # of the topics that have any message
        self.silent = sorted(counts.keys() - self.counts.keys(), key=str)
        if self.warnings and not self.counts:
            raise self._damaged("it holds no whole message")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def messages(self, topics: Iterable[Topic]) -> Iterator[Record]:
        """Each message's topic, time of recording in nanoseconds and CDR bytes, in order of recording."""
        with self._reading():
            for topic, time_ns, data in self._read(list(topics)):
                if self._ros1:
                    data = bytes(self._types.ros1_to_cdr(data, topic.msgtype))
                yield topic, time_ns, data

    def deserialize(self, topic: Topic, cdr: bytes) -> Any:
        with self._reading():
            return self._types.deserialize_cdr(memoryview(cdr), topic.msgtype)  # a view, to spare a copy

    def first(self, topic: Topic) -> Any:
        """Of images, the first that is not empty."""
        cdr = None
        for _, _, cdr in islice(self.messages([topic]), _MOST_EMPTY):
            if not (topic.msgtype.endswith("Image") and is_empty_image(cdr)):
                break
        if cdr is not None:
            return self.deserialize(topic, cdr)
        raise self._damaged(f"it lists messages on {topic.name} but holds none")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # on bad bytes, rosbags lets through whatever its parsers and codecs raise
            raise self._damaged(" ".join(str(error).split()).rstrip(".") or type(error).__name__) from error

    def _damaged(self, cause: str) -> InputError:
        return InputError(f"Cannot read the bag {self.path}: {cause}. Check the path, or copy the bag again.")
