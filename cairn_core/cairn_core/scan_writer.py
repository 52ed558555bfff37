"""Writes to a scan on a thread of its own, so that a slow card holds up no frame."""

import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from cairn_core.errors import CairnError, InputError
from cairn_core.scan import FILE_NAME, Scan


class ScanWriter:
    """Jobs run in order. One that fails raises from a later call."""

    def __init__(self, folder: Path, create: bool = False):
        self.folder = folder
        self._thread = ThreadPoolExecutor(1, "scan")
        self._scan = self._thread.submit(Scan, folder, create).result()
        self._jobs: deque[Future] = deque()

    def write(self, method: Callable[..., None], *arguments: Any) -> None:
        """Call a method of Scan's, soon."""
        self._jobs.append(self._thread.submit(method, self._scan, *arguments))
        while self._jobs and self._jobs[0].done():
            self._collect()

    def flush(self) -> None:
        while self._jobs:
            self._collect()

    def close(self) -> None:
        self.write(Scan.close)
        self.flush()
        self._thread.shutdown()

    def _collect(self) -> None:
        try:
            self._jobs.popleft().result()
        except sqlite3.OperationalError as error:
            raise CairnError(
                f"Cannot write to {self.folder / FILE_NAME}: {error}. Check the disk."
            ) from error


def scan_folders(out: Path) -> Iterator[Path]:
    """Where one launch puts its scans: the first in `out`, the later ones inside it."""
    yield out
    yield from (out / f"scan-{number}" for number in count(2))


def newest_scan(out: Path) -> Path | None:
    return [None, *_written(out)][-1]


def find_scan(out: Path, scan: int) -> Path:
    """The folder whose note `scan` names this one."""
    for folder in _written(out):
        with Scan(folder) as found:
            if found.note("scan") == scan:
                return folder
    raise InputError(
        f"The scan that tracking publishes is not in {out}. "
        "Give every node the same `out`, and every launch its own ROS_DOMAIN_ID."
    )


def _written(out: Path) -> Iterator[Path]:
    return takewhile(lambda folder: (folder / FILE_NAME).is_file(), scan_folders(out))
