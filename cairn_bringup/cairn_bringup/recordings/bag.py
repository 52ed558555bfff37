"""A ROS 2 or ROS 1 bag, as serialized ROS 2 messages."""

import resource
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, Self

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from cairn_bringup.recordings.storage.blocks import DAMAGE, Contents, Topic
from cairn_bringup.recordings.storage.codecs import ZSTD_MAGIC, unpack_message
from cairn_bringup.recordings.storage.files import open_file
from cairn_bringup.recordings.storage.parts import METADATA, Parts, find_bags
from cairn_core import px4
from cairn_core.decoding import is_empty_image
from cairn_core.errors import InputError

__all__ = ["Bag", "Record", "Topic", "is_bag", "message_types"]

Record = tuple[Topic, int, bytes]  # with the time of recording, in nanoseconds

_MOST_UNUSABLE = 30  # of a topic's first messages
_UNDECODABLE = (SerdeError, AssertionError, *DAMAGE)


@cache
def message_types() -> Typestore:
    """The messages that Cairn reads have one layout in every ROS 2, so a bag needs no definitions."""
    types = get_typestore(Stores.ROS2_JAZZY)
    types.register(get_types_from_msg(px4.DEFINITION, px4.MSGTYPE))
    return types


def is_bag(path: Path) -> bool:
    return len(find_bags(path)) == 1


class Bag:
    """Of one that was cut off, all that is whole; `warnings` then says so."""

    def __init__(self, path: Path):
        self.path, self._types, stack = path, message_types(), ExitStack()
        self.close = weakref.finalize(self, stack.close)
        self._firsts: dict[Topic, Any] = {}
        with self._reading():
            parts = _only_bag(path)
            _allow_open_files(len(parts.files))
            self._files = [open_file(file, path, stack) for file in parts.files]
        counts = Counter[Topic]()
        for file in self._files:
            counts.update(file.counts())
        self.counts: dict[Topic, int] = dict(+counts)  # of the topics that have any message
        self.silent = sorted(counts.keys() - self.counts.keys())
        self.warnings = _losses(parts, self._files, counts.total())
        if not self.counts and not all(file.whole for file in self._files):
            raise self._damaged("it holds no whole message")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def of_type(self, *msgtypes: str) -> list[Topic]:
        return sorted(topic for topic in self.counts if topic.msgtype in msgtypes)

    def messages(self, topics: Iterable[Topic]) -> Iterator[Record]:
        """As CDR, in order of recording. They are fewer than `counts` says if some prove to be damaged."""
        wanted = {topic: topic for topic in topics}  # the caller's own, which it may tell by identity
        with self._reading():
            for file in self._files:
                channels = {key: (wanted[t], ros1) for key, (t, ros1) in file.channels.items() if t in wanted}
                for time_ns, key, data in file.messages(channels):
                    topic, ros1 = channels[key]
                    try:
                        if ros1:
                            data = bytes(self._types.ros1_to_cdr(data, topic.msgtype))
                        elif data.startswith(ZSTD_MAGIC):  # as no CDR does
                            data = unpack_message(data)
                    except _UNDECODABLE:
                        continue
                    yield topic, time_ns, data

    def deserialize(self, topic: Topic, cdr: bytes) -> Any:
        try:
            return self._types.deserialize_cdr(memoryview(cdr), topic.msgtype)  # a view, to spare a copy
        except _UNDECODABLE as error:
            raise self._damaged(f"a message on {topic.name} is no {topic.msgtype}") from error

    def first(self, topic: Topic) -> Any:
        """The first that is not damaged; of images, that is not empty either, if there is one."""
        if topic not in self._firsts:
            for _, _, cdr in islice(self.messages([topic]), _MOST_UNUSABLE):
                with suppress(InputError):
                    self._firsts[topic] = self.deserialize(topic, cdr)
                    if not (topic.msgtype.endswith("Image") and is_empty_image(cdr)):
                        break
        if topic not in self._firsts:
            raise self._damaged(f"its messages on {topic.name} are damaged")
        return self._firsts[topic]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._damaged(error.strerror or str(error)) from error

    def _damaged(self, cause: str) -> InputError:
        return InputError(f"Cannot read the bag {self.path}: {cause}. Check the path, or copy the bag again.")


def _only_bag(path: Path) -> Parts:
    bags = find_bags(path)
    if not bags:
        raise InputError(f"{path} holds no .mcap, .db3 or .bag file. Copy the bag again, with all its files.")
    if len(bags) > 1:
        raise InputError(f"{path} holds several bags. Name one: {', '.join(str(bag.path) for bag in bags)}.")
    return bags[0]


def _allow_open_files(count: int) -> None:
    """Every part stays open, and a bag that is split each second has more than Linux allows unasked."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < allowed < 8 * count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(8 * count, most), most))


def _losses(parts: Parts, files: list[Contents], messages: int) -> list[str]:
    cuts = [_cut(path, file) for path, file in zip(parts.files, files, strict=True) if not file.whole]
    if cuts or parts.warnings:
        return parts.warnings + cuts
    if parts.listed_messages is None:
        return [
            f"The bag has no {METADATA} that can be read, as after a power cut. Its files were read whole."
        ]
    if parts.listed_messages > messages:
        return [f"The bag's {METADATA} lists {parts.listed_messages:,} messages, but it holds {messages:,}."]
    return []


def _cut(path: Path, file: Contents) -> str:
    kept = "It holds no whole message."
    if count := file.counts().total():
        seconds = file.duration_s()
        kept = f"Its {count:,} whole messages were read, {seconds:.1f} s of recording; the rest is lost."
    return f"{path.name} was cut off or is damaged, as after a power cut. {kept}"
