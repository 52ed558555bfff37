"""A ROS 1 bag: chunks of records, and after each chunk its index. See wiki.ros.org/Bags/Format/2.0."""

import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from operator import itemgetter

from cairn_bringup.recordings.storage.blocks import (
    DAMAGE,
    Block,
    Channel,
    Contents,
    Message,
    Topic,
    chunked_contents,
    ros2_name,
)
from cairn_bringup.recordings.storage.codecs import unpack
from cairn_bringup.recordings.storage.written import Written
from cairn_core.limits import MOST_MESSAGE_BYTES

ROS1_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _HEADER, _INDEX, _CHUNK, _CONNECTION = b"\2", b"\3", b"\4", b"\5", b"\7"
_NUMBER, _TIME = struct.Struct("<I"), struct.Struct("<II")

_Fields = dict[bytes, bytes]


def read_ros1(file: Written) -> Contents:
    channels: dict[int, Channel] = {}
    chunks: list[Block] = []
    data_end, ended = 0, False
    with suppress(*DAMAGE):  # the file's end is one
        for fields, start, length in _records(file.read, len(ROS1_MAGIC), file.end):
            cut = start + length > file.end
            if fields[b"op"] == _CHUNK:
                # The chunk that was being written has no sizes yet, and runs to the file's end.
                size = _number(fields[b"size"]) if length and not cut else None
                packed = partial(file.read, start, length or file.end)
                load = partial(_load_chunk, packed, fields[b"compression"].decode(), size, channels)
                chunks.append(Block(load, size or 0))
                cut = size is None
            if cut:
                break
            if fields[b"op"] == _HEADER:
                data_end = int.from_bytes(fields[b"index_pos"], "little")  # 0 until the bag is closed
            elif fields[b"op"] == _INDEX:
                _note_index(chunks[-1], _number(fields[b"conn"]), file.read(start, length))
            elif fields[b"op"] == _CONNECTION:
                _define(fields, file.read(start, length), channels)
            ended |= start + length == data_end
    return chunked_contents(channels, chunks, ended)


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
    for fields, start, length in _records(lambda at, count: data[at : at + count], 0, len(data)):
        if start + length > len(data):
            raise ValueError("no record")
        if fields[b"op"] == _CONNECTION:
            _define(fields, data[start : start + length], channels)
        elif fields[b"op"] == _MESSAGE and (channel := _number(fields[b"conn"])) in wanted:
            seconds, nanoseconds = _TIME.unpack(fields[b"time"])
            yield seconds * 1_000_000_000 + nanoseconds, channel, data[start : start + length]


def _define(fields: _Fields, data: bytes, channels: dict[int, Channel]) -> None:
    topic = Topic(fields[b"topic"].decode(), ros2_name(_fields(data)[b"type"].decode()))
    channels.setdefault(_number(fields[b"conn"]), Channel(topic, ros1=True))


def _records(read: Callable[[int, int], bytes], start: int, end: int) -> Iterator[tuple[_Fields, int, int]]:
    """Each one's header, and the start and length of its data."""
    while start < end:
        header_length = _number(read(start, 4))
        header = read(start + 4, header_length + 4)
        start += header_length + 8
        length = _number(header[header_length:])
        yield _fields(header[:header_length]), start, length
        start += length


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
