"""A ROS 1 bag: chunks of records, and after each chunk its index. See wiki.ros.org/Bags/Format/2.0."""

import re
import struct
from collections.abc import Callable, Collection, Iterator
from functools import partial
from operator import itemgetter

from cairn_bringup.recordings.storage.blocks import (
    Block,
    Channel,
    Contents,
    Message,
    Topic,
    ros2_name,
)
from cairn_bringup.recordings.storage.chunked_file import ChunkedFile
from cairn_bringup.recordings.storage.codecs import unpack
from cairn_bringup.recordings.storage.written import Written
from cairn_core.limits import MOST_MESSAGE_BYTES

ROS1_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _HEADER, _INDEX, _CHUNK, _CONNECTION = b"\2", b"\3", b"\4", b"\5", b"\7"
_NUMBER, _TIME = struct.Struct("<I"), struct.Struct("<II")
# The length of a chunk's header, and the field that writers put first.
_CHUNK_START = re.compile(rb"[\x28\x29]\0{3}(\x04\0{3}op=\x05|[\x0f\x10]\0{3}compression=)")

_Fields = dict[bytes, bytes]


def read_ros1(file: Written) -> Contents:
    return _Ros1(file).contents(len(ROS1_MAGIC))


class _Ros1(ChunkedFile):
    _data_end = 0  # until the bag is closed

    def _next_chunk(self, start: int) -> int | None:
        return next((at for at, _ in self._file.matches(_CHUNK_START, start)), None)

    def _survey(self, start: int) -> int:
        read = self._file.read
        fields, start, length = _record(read, start)
        cut = start + length > self._file.end
        if fields[b"op"] == _CHUNK:
            cut |= not length  # the chunk that was being written has no sizes yet
            size = None if cut else _number(fields[b"size"])
            packed = partial(read, start, length or self._file.end)
            load = partial(_load_chunk, packed, fields[b"compression"].decode(), size, self._channels)
            (self._cut_chunk if cut else self._blocks).append(Block(load, size or 0))
        if cut:
            raise ValueError("no record")
        if fields[b"op"] == _HEADER:
            self._data_end = int.from_bytes(fields[b"index_pos"], "little")
        elif fields[b"op"] == _INDEX:
            _note_index(self._blocks[-1], _number(fields[b"conn"]), read(start, length))
        elif fields[b"op"] == _CONNECTION:
            _define(fields, read(start, length), self._channels)
        self._ended |= start + length == self._data_end
        return start + length


def _note_index(chunk: Block, channel: int, index: bytes) -> None:
    """Each entry is a time and a place in the chunk."""
    for seconds, nanoseconds, _ in sorted(struct.iter_unpack("<III", index), key=itemgetter(2)):
        chunk.note(channel, seconds * 1_000_000_000 + nanoseconds)


def _load_chunk(
    packed: Callable[[], bytes],
    codec: str,
    size: int | None,
    channels: dict[int, Channel],
    wanted: Collection[int],
) -> Iterator[Message]:
    data = unpack(codec, packed(), MOST_MESSAGE_BYTES if size is None else size + 1)
    if size not in (None, len(data)):
        raise ValueError("a spoilt chunk")
    end = 0
    while end < len(data):
        fields, start, length = _record(lambda at, count: data[at : at + count], end)
        if (end := start + length) > len(data):
            raise ValueError("no record")
        if fields[b"op"] == _CONNECTION:
            _define(fields, data[start:end], channels)
        elif fields[b"op"] == _MESSAGE and (channel := _number(fields[b"conn"])) in wanted:
            seconds, nanoseconds = _TIME.unpack(fields[b"time"])
            yield seconds * 1_000_000_000 + nanoseconds, channel, data[start:end]


def _define(fields: _Fields, data: bytes, channels: dict[int, Channel]) -> None:
    topic = Topic(fields[b"topic"].decode(), ros2_name(_fields(data)[b"type"].decode()))
    channels.setdefault(_number(fields[b"conn"]), Channel(topic, ros1=True))


def _record(read: Callable[[int, int], bytes], start: int) -> tuple[_Fields, int, int]:
    """Its header, and the start and length of its data."""
    header_length = _number(read(start, 4))
    header = read(start + 4, header_length + 4)
    return _fields(header[:header_length]), start + header_length + 8, _number(header[header_length:])


def _fields(header: bytes) -> _Fields:
    fields, end = {}, 0
    while end < len(header):
        start = end + 4
        end = start + _NUMBER.unpack_from(header, end)[0]
        name, value = header[start:end].split(b"=", 1)
        fields[name] = value
    return fields


def _number(data: bytes) -> int:
    return _NUMBER.unpack(data)[0]
