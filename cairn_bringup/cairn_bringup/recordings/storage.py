"""A bag's files, whole or cut off, as topics and serialized messages."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import zstandard
from rosbags import rosbag1, rosbag2

from cairn_bringup.recordings.salvage import Record, Topic, has_journal, salvage

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ROS2_FILE = re.compile(r"(?P<bag>.*?)(_(?P<part>\d+))?\.(mcap|db3)(\.zstd)?")


class Storage(NamedTuple):
    counts: Counter[Topic]  # zero for a topic with no message
    read: Callable[[Collection[Topic]], Iterator[Record]]
    warnings: list[str]


def is_ros1(path: Path) -> bool:
    return path.name.endswith((".bag", ".bag.active")) and path.is_file()


def is_bag(path: Path) -> bool:
    """A folder with no metadata.yaml is one bag if its files are NAME_0, NAME_1... or it has only one."""
    if path.is_file():
        return is_ros1(path) or bool(_ROS2_FILE.fullmatch(path.name))
    if (path / "metadata.yaml").is_file():
        return True
    parts = list(_parts(path))
    return len(parts) == 1 or (len({bag for bag, _ in parts}) == 1 and parts[0][1] == 0)


def open_storage(path: Path, stack: ExitStack) -> Storage:
    """The stack closes it. Nothing is written beside the bag."""
    if path.is_file():
        return _open_file(path, stack)
    with suppress(Exception):  # on bad bytes, rosbags lets through whatever its parsers raise
        if not any(map(has_journal, path.glob("*.db3"))):
            return _whole(path, stack)
    parts, counts, warnings = [], Counter[Topic](), []
    for file in _parts(path).values():
        parts.append(_open_file(file, stack))
        counts.update(parts[-1].counts)
        warnings += parts[-1].warnings
    lack = f"{path.name} has no metadata.yaml that fits its files. They were read as they are."
    return Storage(
        counts, lambda topics: (record for part in parts for record in part.read(topics)), warnings or [lack]
    )


def _parts(folder: Path) -> dict[tuple[str, int], Path]:
    """In order. A part that was being compressed is there twice, and whole only in its first form."""
    matches = [_ROS2_FILE.fullmatch(file.name) for file in sorted(folder.glob("*"), reverse=True)]
    return dict(sorted({(m["bag"], int(m["part"] or 0)): folder / m[0] for m in matches if m}.items()))


def _open_file(path: Path, stack: ExitStack) -> Storage:
    if path.suffix == ".zstd" or has_journal(path):
        path = _working_copy(path, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cairn-"))))
    if not has_journal(path):
        with suppress(Exception):
            return _unpacking(_whole(path, stack))
    return _unpacking(_cut(path))


def _working_copy(path: Path, folder: Path) -> Path:
    if path.suffix != ".zstd":
        for name in (path.name, f"{path.name}-wal"):
            shutil.copyfile(path.with_name(name), folder / name)
        return folder / path.name
    with path.open("rb") as packed, (folder / path.stem).open("wb") as file, suppress(zstandard.ZstdError):
        zstandard.ZstdDecompressor().copy_stream(packed, file)
    return folder / path.stem


def _whole(path: Path, stack: ExitStack) -> Storage:
    reader = rosbag1.Reader(path) if is_ros1(path) else rosbag2.Reader(path)
    reader.open()
    stack.callback(reader.close)
    counts = Counter[Topic]()
    for connection in reader.connections:
        counts[Topic(connection.topic, connection.msgtype)] += connection.msgcount

    def read(topics: Collection[Topic]) -> Iterator[Record]:
        wanted = {tuple(topic): topic for topic in topics}
        if connections := [c for c in reader.connections if (c.topic, c.msgtype) in wanted]:  # none means all
            for connection, time_ns, data in reader.messages(connections):
                yield wanted[connection.topic, connection.msgtype], time_ns, data

    return Storage(counts, read, [])


def _cut(path: Path) -> Storage:
    counts, first_ns, last_ns = Counter[Topic](), 2**64, 0
    for topic, time_ns, data in salvage(path):
        counts[topic] += bool(data)
        if data:
            first_ns, last_ns = min(first_ns, time_ns), max(last_ns, time_ns)

    def read(topics: Collection[Topic]) -> Iterator[Record]:
        wanted = {topic: topic for topic in topics}
        records = ((wanted[topic], t, data) for topic, t, data in salvage(path) if data and topic in wanted)
        return islice(records, sum(counts[topic] for topic in wanted))  # not on to the end, for one transform

    kept = (
        f"Its {counts.total():,} whole messages were read, {(last_ns - first_ns) / 1e9:.1f} s of recording; "
        "whatever came after them is lost."
        if counts.total()
        else "It holds no whole message."
    )
    return Storage(counts, read, [f"{path.name} was cut off or is damaged, as after a power cut. {kept}"])


def _unpacking(storage: Storage) -> Storage:
    """Only metadata.yaml says that messages are compressed one by one. No CDR begins as zstd does."""

    def read(topics: Collection[Topic]) -> Iterator[Record]:
        for topic, time_ns, data in storage.read(topics):
            if data[:4] == _ZSTD_MAGIC:
                data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
            yield topic, time_ns, data

    return storage._replace(read=read)
