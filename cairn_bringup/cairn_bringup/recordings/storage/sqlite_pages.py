"""The whole messages in an SQLite file that was cut off, straight from its pages. See sqlite.org/fileformat.

SQLite reaches rows through a tree whose branches may lie past the cut, and fills a cut row with zeros.
"""

import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial

from cairn_bringup.recordings.storage.blocks import BLOCK_BYTES, DAMAGE, Block, Message
from cairn_bringup.recordings.storage.written import Written
from cairn_core.limits import MOST_MESSAGE_BYTES

_HEADER = struct.Struct(">16xH2xB7xI4xI")  # a page's size and reserved bytes; all pages, and free ones
_TABLE_LEAF = b"\x0d"
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}  # by serial type; 8 is zero and 9 is one


class Pages:
    def __init__(self, file: Written):
        size, reserved, self._stated_count, self._free_count = _HEADER.unpack(file.read(0, _HEADER.size))
        self._file, self._size = file, 2**16 if size == 1 else size
        self._usable = self._size - reserved
        if self._usable < 480:
            raise ValueError("no size of page")

    def all_there(self) -> bool:
        """A whole file can end in zeros too: those of its free pages, and one page of its last message's."""
        stated = self._stated_count * self._size
        return stated - (self._free_count + 2) * self._size < self._file.end <= stated <= self._file.size

    def blocks(self) -> list[Block]:
        starts = range(0, self._file.end, self._size)
        count = BLOCK_BYTES // self._size
        blocks = [Block(partial(self._load, starts[i : i + count])) for i in range(0, len(starts), count)]
        for block in blocks:
            block.recount()
        return blocks

    def _load(self, starts: range, wanted: Collection[int]) -> Iterator[Message]:
        for start in starts:
            page = self._file.read(start, self._size)
            if page[:1] != _TABLE_LEAF or len(page) < self._size:
                continue
            cell_count = min(int.from_bytes(page[3:5]), self._size // 4)
            for cell in struct.unpack_from(f">{cell_count}H", page, 8):
                with suppress(*DAMAGE):  # another table's row, or a cut one
                    yield from self._message(page, cell, wanted)

    def _message(self, page: bytes, cell: int, wanted: Collection[int]) -> Iterator[Message]:
        """A row of `messages` has a null for its id, two integers and a blob."""
        (size, _), start = _varints(page, cell, 2)
        (header_size, null, *integer_types, blob_type), at = _varints(page, start, 5)
        integers = []
        for kind in integer_types:
            width = _INTEGER_BYTES[kind]
            integers.append(int.from_bytes(page[at : at + width], signed=True) if width else kind - 8)
            at += width
        channel, time_ns = integers
        fits = not null and header_size < 16 and blob_type == 2 * (start + size - at) + 12
        if fits and channel in wanted and size <= MOST_MESSAGE_BYTES:
            yield time_ns, channel, self._payload(page, start, size)[at - start :]

    def _payload(self, page: bytes, start: int, size: int) -> bytes:
        """What does not fit on the page is in a chain of others. Each begins with the next's number."""
        most, least = self._usable - 35, (self._usable - 12) * 32 // 255 - 23
        even = least + (size - least) % (self._usable - 4)
        local = size if size <= most else even if even <= most else least
        pieces, link = [page[start : start + local]], page[start + local : start + local + 4]
        for left in range(size - local, 0, 4 - self._usable):
            if not (number := int.from_bytes(link)):
                break
            overflow = self._file.read((number - 1) * self._size, min(left + 4, self._usable))
            link = overflow[:4]
            pieces.append(overflow[4:])
        if len(payload := b"".join(pieces)) < size:
            raise ValueError("a cut row")
        return payload


def _varints(page: bytes, at: int, count: int) -> tuple[list[int], int]:
    """And where they end. None that is read here needs the ninth byte."""
    values, value = [], 0
    for end, byte in enumerate(page[at : at + 8 * count], at + 1):
        value = value << 7 | byte & 0x7F
        if byte < 0x80:
            values.append(value)
            value = 0
            if len(values) == count:
                return values, end
    raise ValueError("no number")
