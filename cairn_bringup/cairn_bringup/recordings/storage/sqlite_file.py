"""rosbag2's SQLite file. Every release has had the two tables and the columns that are read here."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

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
from cairn_bringup.recordings.storage.sqlite_pages import Pages
from cairn_bringup.recordings.storage.written import Written

SQLITE_MAGIC = b"SQLite format 3\0"


def connect(path: Path) -> sqlite3.Connection:
    """So that SQLite writes nothing, neither in the file nor beside it."""
    return sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True, check_same_thread=False)


def take_in_log(copy: Path) -> None:
    """Moves what is in a working copy's write-ahead log into the file itself."""
    with closing(sqlite3.connect(copy)) as database, suppress(sqlite3.DatabaseError):
        database.execute("PRAGMA journal_mode = DELETE")


def read_sqlite(file: Written, database: sqlite3.Connection) -> Contents:
    channels, blocks = {}, []
    with suppress(sqlite3.DatabaseError, *DAMAGE):
        # Without the first, a file that is shorter than its header says is refused outright.
        database.executescript("PRAGMA writable_schema = ON; PRAGMA cache_size = 16")
        for key, name, msgtype in database.execute("SELECT id, name, type FROM topics"):
            channels[key] = Channel(Topic(str(name), ros2_name(str(msgtype))), ros1=False)
    with suppress(*DAMAGE):
        pages = Pages(file)
        with suppress(sqlite3.DatabaseError, *DAMAGE):
            if pages.all_there():
                return Contents(channels, _rows(database, channels), whole=True)
        blocks = pages.blocks()
    return Contents(channels, blocks, whole=False)


def _rows(database: sqlite3.Connection, channels: Collection[int]) -> list[Block]:
    blocks: list[Block] = []
    for row, channel, time_ns, size in database.execute(
        "SELECT id, topic_id, timestamp + 0, length(data) FROM messages ORDER BY id"
    ):
        if channel not in channels or time_ns is None or size is None:
            raise ValueError("a spoilt row")
        if not blocks or blocks[-1].size + size > BLOCK_BYTES:
            span = [row, row]
            blocks.append(Block(partial(_load, database, span)))
        span[1] = row
        blocks[-1].size += size
        blocks[-1].note(channel, time_ns)
    return blocks


def _load(database: sqlite3.Connection, span: list[int], wanted: Collection[int]) -> Iterator[Message]:
    try:
        yield from database.execute(
            "SELECT timestamp + 0, topic_id, data FROM messages WHERE id BETWEEN ? AND ? "
            f"AND typeof(data) = 'blob' AND topic_id IN ({','.join('?' * len(wanted))})",
            [*span, *wanted],
        )
    except sqlite3.DatabaseError as error:
        raise ValueError(error) from error
