"""The whole messages in a bag's file that has no index, or ends early. The libraries refuse such a file.

A power cut leaves a file that is too short, or whose last blocks are zeros.
"""

import bz2
import mmap
import os
import sqlite3
import struct
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Channel, Schema

_MCAP_MAGIC, _ROS1_MAGIC = b"\x89MCAP0\r\n", b"#ROSBAG V2.0\n"
_MCAP_RECORD, _MCAP_MESSAGE = struct.Struct("<BQ"), struct.Struct("<H4xQ8x")
_MCAP_CHUNK = struct.Struct("<16xQII")  # unpacked size, checksum, length of the codec's name
_ROS1_MESSAGE, _ROS1_CHUNK, _ROS1_CONNECTION = b"\2", b"\5", b"\7"
_LONGEST = 2**30  # a record that claims more is no record
_BLOCK = 2**20
_DAMAGE = (struct.error, McapError, KeyError, ValueError, OverflowError)


class Topic(NamedTuple):
    name: str
    msgtype: str  # such as "sensor_msgs/msg/Imu"


_Stream = BytesIO | mmap.mmap
Record = tuple[Topic, int, bytes]  # with the time of recording, in nanoseconds


def salvage(path: Path) -> Iterator[Record]:
    """In the order of writing. A record with no bytes only announces its topic."""
    if path.suffix == ".db3":
        yield from _sqlite(path)
        return
    with path.open("rb") as padded, suppress(*_DAMAGE):
        end = _written_end(padded)
        with mmap.mmap(padded.fileno(), end, access=mmap.ACCESS_READ) as file:
            if path.suffix == ".mcap" and file.read(len(_MCAP_MAGIC)) == _MCAP_MAGIC:
                yield from _mcap(file, {}, {})
            elif file.read(len(_ROS1_MAGIC)) == _ROS1_MAGIC:
                yield from _ros1(file, {})


def _written_end(file: BinaryIO) -> int:
    """Where the zeros at its end begin. At worst this cuts one message that was whole."""
    for start in reversed(range(0, file.seek(0, os.SEEK_END), _BLOCK)):
        file.seek(start)
        if written := file.read(_BLOCK).rstrip(b"\0"):
            return start + len(written)
    return 0


def has_journal(path: Path) -> bool:
    """Whether messages may still be in SQLite's write-ahead log, where rosbags would pass over them."""
    log = path.with_name(f"{path.name}-wal")
    return log.is_file() and log.stat().st_size > 0


def _sqlite(path: Path) -> Iterator[Record]:
    # A file with a log is a working copy. Any other is opened so that SQLite writes nothing beside it.
    terms = "" if has_journal(path) else "?immutable=1"
    database = sqlite3.connect(path.resolve().as_uri() + terms, uri=True)
    with closing(database), suppress(sqlite3.DatabaseError, KeyError, UnicodeDecodeError):
        # Else a file that is shorter than its header says is refused outright.
        database.executescript("PRAGMA writable_schema = ON")
        topics = {
            key: Topic(*map(str, rest))
            for key, *rest in database.execute("SELECT id, name, type FROM topics")
        }
        yield from ((topic, 0, b"") for topic in topics.values())
        for key, time_ns, data in database.execute(
            "SELECT topic_id, timestamp, data FROM messages ORDER BY id"
        ):
            if isinstance(time_ns, int) and isinstance(data, bytes):
                yield topics[key], time_ns, data


def _mcap(file: _Stream, schemas: dict[int, str], topics: dict[int, Topic]) -> Iterator[Record]:
    while True:
        opcode, length = _MCAP_RECORD.unpack(file.read(_MCAP_RECORD.size))
        if opcode in (0, Opcode.DATA_END) or length > _LONGEST:
            return
        body = file.read(length)
        if opcode == Opcode.CHUNK:
            with suppress(*_DAMAGE):  # its end, or a hole; later chunks may be whole
                yield from _mcap(BytesIO(_mcap_chunk(body)), schemas, topics)
        elif len(body) < length:
            return
        elif opcode == Opcode.MESSAGE:
            channel_id, time_ns = _MCAP_MESSAGE.unpack_from(body)
            if channel_id in topics:
                yield topics[channel_id], time_ns, body[_MCAP_MESSAGE.size :]
        elif opcode == Opcode.SCHEMA:
            schema = Schema.read(ReadDataStream(BytesIO(body)))
            schemas[schema.id] = schema.name
        elif opcode == Opcode.CHANNEL:
            channel = Channel.read(ReadDataStream(BytesIO(body)))
            topics[channel.id] = Topic(channel.topic, schemas.get(channel.schema_id, ""))
            yield topics[channel.id], 0, b""


def _mcap_chunk(body: bytes) -> bytes:
    """Its records, as far as they were written."""
    size, checksum, name_length = _MCAP_CHUNK.unpack_from(body)
    codec_end = _MCAP_CHUNK.size + name_length
    codec, packed = body[_MCAP_CHUNK.size : codec_end].decode(), body[codec_end + 8 :]
    records = _unpacked(codec, packed)
    spoilt = len(records) == size and checksum not in (0, zlib.crc32(records))
    return b"" if spoilt else records


def _unpacked(codec: str, packed: bytes) -> bytes:
    if codec in ("", "none"):
        return packed
    codecs: dict[str, Any] = {
        "zstd": zstandard.ZstdDecompressor().decompressobj,
        "lz4": lz4.frame.LZ4FrameDecompressor,
        "bz2": bz2.BZ2Decompressor,
    }
    try:
        return codecs[codec]().decompress(packed)
    except (zstandard.ZstdError, RuntimeError, OSError):
        return b""


def _ros1(file: _Stream, topics: dict[bytes, Topic]) -> Iterator[Record]:
    while fields := _ros1_fields(_sized(file)[0]):
        data, whole = _sized(file)
        if fields["op"] == _ROS1_CHUNK:
            # The chunk that was being written has no length yet, and runs to the file's end.
            packed = data or file.read()
            with suppress(*_DAMAGE):
                yield from _ros1(BytesIO(_unpacked(fields["compression"].decode(), packed)), topics)
        elif not whole:
            return
        elif fields["op"] == _ROS1_CONNECTION:
            msgtype = _ros1_fields(data)["type"].decode().replace("/", "/msg/")
            topics[fields["conn"]] = Topic(fields["topic"].decode(), msgtype)
            yield topics[fields["conn"]], 0, b""
        elif fields["op"] == _ROS1_MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", fields["time"])
            yield topics[fields["conn"]], seconds * 1_000_000_000 + nanoseconds, data


def _ros1_fields(header: bytes) -> dict[str, bytes]:
    fields, stream = {}, BytesIO(header)
    while stream.tell() < len(header):
        name, _, value = _sized(stream)[0].partition(b"=")
        fields[name.decode()] = value
    return fields


def _sized(file: _Stream) -> tuple[bytes, bool]:
    """Bytes that follow their count, and whether all are there."""
    (length,) = struct.unpack("<I", file.read(4))
    data = file.read(min(length, _LONGEST))
    return data, len(data) == length
