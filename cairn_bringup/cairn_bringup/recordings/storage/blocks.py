"""What every format of file comes down to: blocks of messages, each loaded only when it is wanted."""

import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from operator import attrgetter, itemgetter
from typing import NamedTuple

from cairn_core.limits import check_message_bytes

BLOCK_BYTES = 2**20  # where the format has no chunks of its own
DAMAGE = (struct.error, LookupError, ValueError, OverflowError)  # what parsing bad bytes raises
_EVERY_CHANNEL = range(2**32)
_NEVER_NS = 2**64
_STEP_NS = 50_000_000  # back in a channel's times; less is a recorder's threads
_OTHER_CLOCK_NS = 600_000_000_000
_AT_ONCE = 4  # blocks apart, of which each may hold one image


class Topic(NamedTuple):
    name: str
    msgtype: str  # such as "sensor_msgs/msg/Imu"


class Channel(NamedTuple):
    topic: Topic
    ros1: bool  # whether its messages are serialized as in ROS 1, not as CDR


Message = tuple[int, int, bytes]  # the time of recording in nanoseconds, the channel's id and the bytes


@dataclass(slots=True)
class Run:
    """One channel's messages in one block, in the order of writing."""

    first_ns: int
    last_ns: int
    count: int = 0
    steps_back: bool = False


@dataclass(slots=True)
class Block:
    load: Callable[[Collection[int]], Iterator[Message]]  # of these channels; raises DAMAGE where that begins
    size: int = 0  # bytes, unpacked
    runs: dict[int, Run] = field(default_factory=dict)  # by channel
    earliest_ns: int = _NEVER_NS

    def note(self, channel: int, time_ns: int) -> None:
        run = self.runs.get(channel) or self.runs.setdefault(channel, Run(time_ns, time_ns))
        run.steps_back |= time_ns < run.last_ns - _STEP_NS
        run.last_ns, run.count = time_ns, run.count + 1
        if time_ns < self.earliest_ns:
            self.earliest_ns = time_ns

    def check_size(self) -> None:
        check_message_bytes(self.size, "A message or chunk in the bag")

    def recount(self) -> bool:
        """From the messages themselves. Returns whether all of them are whole."""
        self.check_size()
        self.runs, self.earliest_ns = {}, _NEVER_NS
        with suppress(*DAMAGE):
            for time_ns, channel, _ in self.load(_EVERY_CHANNEL):
                self.note(channel, time_ns)
            return True
        return False


@dataclass
class Contents:
    channels: dict[int, Channel]  # by id
    blocks: list[Block]  # in the order of writing
    whole: bool

    def counts(self) -> Counter[Topic]:
        """Zero for a topic with no message."""
        counts = Counter({channel.topic: 0 for channel in self.channels.values()})
        for block in self.blocks:
            for key in block.runs.keys() & self.channels.keys():
                counts[self.channels[key].topic] += block.runs[key].count
        return counts

    def duration_s(self) -> float:
        """Of the channel that lasts longest: a latched one may have any time."""
        spans_ns: dict[int, tuple[int, int]] = {}
        for block in self.blocks:
            for key, run in block.runs.items():
                spans_ns[key] = spans_ns.get(key, (run.first_ns,))[0], run.last_ns
        return max(abs(last - first) for first, last in spans_ns.values()) / 1e9

    def messages(self, channels: Collection[int]) -> Iterator[Message]:
        """By time of recording, since converters write one topic after the other. Damage is passed over."""
        blocks = [block for block in self.blocks if not block.runs.keys().isdisjoint(channels)]
        for block in blocks:
            block.check_size()
        if self._clock_was_set_back or self._has_two_clocks:
            for block in blocks:
                with suppress(*DAMAGE):
                    yield from block.load(channels)
            return
        waiting: list[Message] = []
        for block in sorted(blocks, key=attrgetter("earliest_ns")):
            due = bisect_right(waiting, block.earliest_ns, key=itemgetter(0))
            yield from waiting[:due]
            del waiting[:due]
            with suppress(*DAMAGE):
                waiting.extend(block.load(channels))
            waiting.sort(key=itemgetter(0))
        yield from waiting

    @cached_property
    def _clock_was_set_back(self) -> bool:
        """The recorder's: several channels step back at once, and only the order of writing is true."""
        last_ns: dict[int, int] = {}
        stepped_in: dict[int, int] = {}  # the first such block, by channel
        for index, block in enumerate(self.blocks):
            for key, run in block.runs.items():
                if run.steps_back or run.first_ns < last_ns.get(key, 0) - _STEP_NS:
                    stepped_in.setdefault(key, index)
                last_ns[key] = run.last_ns
        return any(later - index <= _AT_ONCE for index, later in pairwise(stepped_in.values()))

    @cached_property
    def _has_two_clocks(self) -> bool:
        """A tool may give each message its stamp as its time. Channels far apart then share many blocks."""
        pairs = Counter[tuple[int, int]]()
        for block in self.blocks:
            if times_ns := sorted((run.last_ns, key) for key, run in block.runs.items()):
                (earliest_ns, behind), (latest_ns, ahead) = times_ns[0], times_ns[-1]
                pairs[behind, ahead] += latest_ns - earliest_ns > _OTHER_CLOCK_NS
        return max(pairs.values(), default=0) > 1


def ros2_name(msgtype: str) -> str:
    """Of a type as ROS 1 names it. Its older tf package has the same message as tf2."""
    if msgtype == "tf/tfMessage":
        return "tf2_msgs/msg/TFMessage"
    return msgtype if "/msg/" in msgtype else msgtype.replace("/", "/msg/")
