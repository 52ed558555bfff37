"""Opens one file of a bag, of whatever format its first bytes tell."""

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from cairn_bringup.recordings.storage.blocks import Contents
from cairn_bringup.recordings.storage.codecs import ZSTD_MAGIC
from cairn_bringup.recordings.storage.mcap_file import MCAP_MAGIC, read_mcap
from cairn_bringup.recordings.storage.ros1_file import ROS1_MAGIC, read_ros1
from cairn_bringup.recordings.storage.sqlite_file import SQLITE_MAGIC, connect, read_sqlite, take_in_log
from cairn_bringup.recordings.storage.working_copy import copy_into, unpack_into, working_folder
from cairn_bringup.recordings.storage.written import Written


def begins_as_a_bag(path: Path) -> bool:
    """Not SQLite or zstd, which hold much else, such as a scan."""
    return _beginning(path).startswith((MCAP_MAGIC, ROS1_MAGIC))


def open_file(path: Path, bag: Path, stack: ExitStack) -> Contents:
    """The stack closes it. Nothing is written in or beside it."""
    if _beginning(path).startswith(ZSTD_MAGIC):
        with working_folder(bag) as folder:
            copy, sound = unpack_into(folder, path)
            contents = _open_plain(copy, stack)
        return replace(contents, whole=contents.whole and sound)
    log = path.with_name(f"{path.name}-wal")
    if log.is_file() and log.stat().st_size:  # its recorder never closed it
        with working_folder(bag) as folder:
            copy_into(folder, log)
            take_in_log(copy := copy_into(folder, path))
            return replace(_open_plain(copy, stack), whole=False)
    return _open_plain(path, stack)


def _open_plain(path: Path, stack: ExitStack) -> Contents:
    beginning, file = _beginning(path), Written(stack.enter_context(path.open("rb", buffering=0)))
    if beginning.startswith(MCAP_MAGIC):
        return read_mcap(file)
    if beginning.startswith(ROS1_MAGIC):
        return read_ros1(file)
    if beginning.startswith(SQLITE_MAGIC):
        return read_sqlite(file, stack.enter_context(closing(connect(path))))
    return Contents({}, [], whole=False)


def _beginning(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(SQLITE_MAGIC))
