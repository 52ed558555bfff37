"""An MCAP file: records, most of them inside chunks, and after each chunk its index. See mcap.dev/spec."""

import re
import struct
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from operator import itemgetter

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode

from cairn_bringup.recordings.storage.blocks import (
    BLOCK_BYTES,
    DAMAGE,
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

MCAP_MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")  # opcode, length
_MESSAGE = struct.Struct("<H4xQ8x")  # channel, time of recording
_CHUNK = struct.Struct("<16xQII")  # unpacked size, checksum, length of the codec's name
_INDEX = struct.Struct("<H4x")  # channel; then a time and a place for each message
_ENDS = ((Opcode.DATA_END, 4), (Opcode.FOOTER, 20))  # with their lengths
# A chunk's header: its length, its codec, and the length of what is packed.
_CHUNK_START = re.compile(rb"(?s)\x06(?=(.{4})\0{4}.{28}(\0{4}|\x03\0{3}lz4|\x04\0{3}zstd)(.{4})\0{4})")


def read_mcap(file: Written) -> Contents:
    return _Mcap(file).contents(len(MCAP_MAGIC))


class _Mcap(ChunkedFile):
    def __init__(self, file: Written):
        super().__init__(file)
        self._schemas = {0: ""}  # a channel may have none
        self._run_start: int | None = None  # of the last block, if it is of messages outside any chunk

    def _next_chunk(self, start: int) -> int | None:
        for at, match in self._file.matches(_CHUNK_START, start):
            length, packed_length = (int.from_bytes(match[group], "little") for group in (1, 3))
            if length == match.end(3) + 4 - match.start() - _RECORD.size + packed_length:
                return at
        return None

    def _survey(self, start: int) -> int:
        opcode, length = _RECORD.unpack(self._file.read(start, _RECORD.size))
        start += _RECORD.size
        self._ended |= (opcode, length) in _ENDS
        cut = start + length > self._file.end
        if opcode == Opcode.CHUNK:
            size, _, _ = _CHUNK.unpack(self._file.read(start, _CHUNK.size))
            size = min(size, MOST_MESSAGE_BYTES) if cut else size  # it may be no chunk at all
            chunk = Block(partial(self._load_chunk, start, length, size), size)
            (self._cut_chunk if cut else self._blocks).append(chunk)
            self._run_start = None
        if cut or not opcode:
            raise ValueError("no record")
        if opcode == Opcode.MESSAGE:
            self._add_to_run(start, length)
        elif opcode == Opcode.MESSAGE_INDEX:
            index = self._file.read(start, length)
            (channel,) = _INDEX.unpack_from(index)
            for time_ns, _ in sorted(struct.iter_unpack("<QQ", index[_INDEX.size :]), key=itemgetter(1)):
                self._blocks[-1].note(channel, time_ns)
        elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
            self._define(opcode, self._file.read(start, length))
        return start + length

    def _add_to_run(self, start: int, length: int) -> None:
        """rosbag2's `fastwrite` profile makes no chunks."""
        channel, time_ns = _MESSAGE.unpack(self._file.read(start, _MESSAGE.size))
        if self._run_start is None or start + length - self._run_start > BLOCK_BYTES:
            self._run_start = run_start = start - _RECORD.size
            run = Block(lambda wanted: self._messages(self._file.read(run_start, run.size), wanted))
            self._blocks.append(run)
        self._blocks[-1].size = start + length - self._run_start
        self._blocks[-1].note(channel, time_ns)

    def _load_chunk(self, start: int, length: int, size: int, wanted: Collection[int]) -> Iterator[Message]:
        _, checksum, name_length = _CHUNK.unpack(self._file.read(start, _CHUNK.size))
        named = self._file.read(start + _CHUNK.size, min(name_length + 8, length))
        codec, packed_length = named[:-8].decode(), int.from_bytes(named[-8:], "little")
        data = unpack(codec, self._file.read(start + _CHUNK.size + len(named), packed_length), size + 1)
        cut = start + length > self._file.end
        if not cut and (len(data) != size or (checksum and checksum != zlib.crc32(data))):
            raise ValueError("a spoilt chunk")
        yield from self._messages(data, wanted)

    def _messages(self, data: bytes, wanted: Collection[int]) -> Iterator[Message]:
        end, message = 0, Opcode.MESSAGE.value
        while end < len(data):
            opcode, length = _RECORD.unpack_from(data, end)
            start = end + _RECORD.size
            if (end := start + length) > len(data) or not opcode:
                raise ValueError("no record")
            if opcode == message:
                channel, time_ns = _MESSAGE.unpack_from(data, start)
                if channel in wanted:
                    yield time_ns, channel, data[start + _MESSAGE.size : end]
            elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
                self._define(opcode, data[start:end])

    def _define(self, opcode: int, body: bytes) -> None:
        """The summary repeats each definition, and may lack the schemas."""
        stream = ReadDataStream(BytesIO(body))
        with suppress(McapError, *DAMAGE):
            if opcode == Opcode.SCHEMA:
                schema = records.Schema.read(stream)
                self._schemas.setdefault(schema.id, ros2_name(schema.name))
            else:
                channel = records.Channel.read(stream)
                topic = Topic(channel.topic, self._schemas[channel.schema_id])
                self._channels.setdefault(channel.id, Channel(topic, channel.message_encoding == "ros1"))
