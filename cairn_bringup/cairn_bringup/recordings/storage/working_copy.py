"""Temporary copies of the files that cannot be read where they lie."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

import zstandard

from cairn_core.errors import InputError
from cairn_core.limits import MOST_MESSAGE_BYTES, MOST_UNPACKING_RATIO, LimitError

_ON_DISK = "/var/tmp"  # a board's /tmp is often its memory
_SPARE_BYTES = 2**29  # left free, for the scan and for other programs
_STEP = zstandard.BLOCKSIZE_MAX  # an error loses what was unpacked in its step


@contextmanager
def working_folder(bag: Path) -> Iterator[Path]:
    """A copy that is open when the block ends lasts until it is closed, however the process ends."""
    parent = os.environ.get("TMPDIR") or _ON_DISK
    with tempfile.TemporaryDirectory(
        prefix="cairn-bag-", dir=parent if os.access(parent, os.W_OK) else None
    ) as folder:
        _announce(bag, Path(folder).parent)
        yield Path(folder)


def copy_into(folder: Path, path: Path) -> Path:
    with path.open("rb") as source:
        _write(source, folder / path.name, path)
    return folder / path.name


def unpack_into(folder: Path, path: Path) -> tuple[Path, bool]:
    """As far as it goes, and whether that was without an error."""
    copy = folder / "unpacked"
    with zstandard.ZstdDecompressor().stream_reader(path.open("rb"), read_across_frames=True) as source:
        try:
            _write(source, copy, path)
        except zstandard.ZstdError:
            return copy, False
    return copy, True


@cache
def _announce(bag: Path, parent: Path) -> None:
    print(f"Unpacking {bag} into {parent} for as long as it is read; TMPDIR moves that.", file=sys.stderr)


def _write(source: BinaryIO, copy: Path, original: Path) -> None:
    most = max(original.stat().st_size * MOST_UNPACKING_RATIO, MOST_MESSAGE_BYTES)
    with copy.open("wb") as file:
        while data := source.read(_STEP):
            if file.tell() > most:
                raise LimitError(
                    f"{original} unpacks to more than the limit of {MOST_UNPACKING_RATIO} times its size. "
                    "If it is sound, unpack it with `zstd -d` and name the result."
                )
            if shutil.disk_usage(copy.parent).free < _SPARE_BYTES:
                raise InputError(
                    f"{copy.parent.parent} has no room to unpack {original}. "
                    "Free some space, or set TMPDIR to a folder on a larger disk."
                )
            file.write(data)
