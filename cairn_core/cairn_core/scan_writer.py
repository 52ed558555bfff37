"""Writes to a scan on a thread of its own, so that a slow or full card holds up no frame and ends no node."""

import shutil
import threading
import time
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Any

from cairn_core.errors import InputError
from cairn_core.pending import Pending
from cairn_core.records import Keyframe
from cairn_core.scan import Scan
from cairn_core.scan_file import FILE_NAME, check_free
from cairn_core.scan_folders import find_scan

_RETRY_S = 0.25
_STALL_S = 4.0  # a healthy card takes no longer over one write, nor tracking over making the scan
_LINGER_S = 10.0  # once closed, it waits no longer for anything but keyframes
_READ_S = 0.01  # the longest that a frame waits for stored keyframes
_RESERVE_BYTES = 256 << 20  # the last of the disk is for keyframes, from which all else can be rebuilt


class ScanWriter:
    """No call raises, and only `flush` waits for the disk. What fails is tried again, in order."""

    def __init__(self, folder: Path, create: bool = False, scan: int | None = None):
        """With `scan`, the folder is a launch's `out`, in which that scan is or will soon be."""
        self.folder, self._create, self._wanted_scan = folder, create, scan
        self._news = threading.Condition()  # guards all that follows
        self._pending = Pending()
        self._since_s: float | None = None  # when the step began that has not yet succeeded
        self._failure = ""
        self._in_vain = self._stored_at = 0  # rounds that stored nothing: in all, and until the last that did
        self._cramped = False
        self._closed_s: float | None = None
        self._asked: range | None = None
        self._fetched: dict[int, Keyframe] = {}
        self._thread = threading.Thread(target=self._work, name="scan", daemon=True)
        self._thread.start()

    def write(self, method: Callable[..., None], *arguments: Any) -> None:
        """Call a method of Scan's, soon."""
        with self._news:
            self._pending.add(method, arguments)
            self._news.notify_all()

    def keyframes(self, first: int, most: int) -> list[Keyframe]:
        """Some in order from `first`, stored or not. If the card is slow there are none: ask again."""
        with self._news:
            if waiting := self._pending.keyframes(first, most):
                return waiting
            if first not in self._fetched and self._asked is None:
                self._ask(range(first, first + most))
                self._news.wait_for(lambda: self._asked is None, _READ_S)
            at_hand = takewhile(self._fetched.__contains__, range(first, first + most))
            if found := [self._fetched[index] for index in at_hand]:
                self._ask(range(first + len(found), first + len(found) + most))
            return found

    def flush(self, timeout_s: float = 10.0) -> bool:
        """Whether all is stored. It waits for a slow disk, but not for one that refuses."""
        with self._news:
            hopeless = self._in_vain + 2  # a round that is under way may have begun before space was made
            self._news.wait_for(lambda: not self._pending or self._in_vain >= hopeless, timeout_s)
            return not self._pending

    def close(self) -> None:
        """The scan is closed once all is stored."""
        with self._news:
            self._closed_s = self._closed_s or time.monotonic()
            self._news.notify_all()

    def join(self, timeout_s: float = 10.0) -> None:
        """Close, and wait for it as `flush` does."""
        end_s = time.monotonic() + timeout_s
        self.close()
        if self.flush(timeout_s):
            self._thread.join(max(end_s - time.monotonic(), 0))

    def give_up(self) -> None:
        """Drop the depths and submaps that still wait."""
        with self._news:
            self._pending.give_up()

    @property
    def refused(self) -> bool:
        """Whether the disk is full or broken, rather than slow."""
        with self._news:
            return bool(self.trouble and (self._failure or self._cramped or self._pending.keyframes_lost))

    @property
    def ended(self) -> bool:
        return not self._thread.is_alive()

    @property
    def unstored(self) -> int:
        """Keyframes that wait in memory, or are lost."""
        with self._news:
            return self._pending.keyframe_count + self._pending.keyframes_lost

    @property
    def trouble(self) -> str:
        """For the pilot. It holds no count, so that it changes only when the matter does."""
        with self._news:
            if self._pending.keyframes_lost:
                return f"The disk of {self.folder} was out for too long. Nothing more is stored: land now."
            if self._since_s is not None and time.monotonic() > self._since_s + _STALL_S:
                stalled = f"The disk of {self.folder} is stalling. The flight waits in memory."
                return self._failure or stalled
            if self._cramped and not self._closed_s:
                return f"The disk of {self.folder} is nearly full. Only keyframes are stored: land soon."
            return ""

    def _ask(self, keyframes: range) -> None:
        self._asked = keyframes
        self._news.notify_all()

    def _work(self) -> None:
        scan: Scan | None = None
        while self._await_work():
            try:
                scan = scan or self._open()
                self._fetch(scan)
                self._store(scan)
            except Exception as error:  # whatever it is, the flight is worth more
                self._fail(error)
                time.sleep(_RETRY_S)
        if scan:
            scan.close()

    def _await_work(self) -> bool:
        with self._news:
            self._news.wait_for(lambda: self._pending or self._asked or self._closed_s)
            now_s = time.monotonic()
            hopeless = now_s > (self._closed_s or now_s) + _LINGER_S and self._in_vain > self._stored_at
            over = self._closed_s and (not self._pending or (hopeless and not self._pending.keyframe_count))
            self._since_s = None if over else self._since_s or now_s
            return not over

    def _open(self) -> Scan:
        if self._wanted_scan is not None:
            self.folder, self._wanted_scan = find_scan(self.folder, self._wanted_scan), None
        if self._create:
            check_free(self.folder, "out:=")
        return Scan(self.folder, self._create)

    def _fetch(self, scan: Scan) -> None:
        if asked := self._asked:
            stored = range(asked.start, min(asked.stop, scan.keyframe_count()))
            fetched = {index: scan.keyframe(index) for index in stored}
            with self._news:
                self._fetched, self._asked = fetched, None
                self._news.notify_all()

    def _store(self, scan: Scan) -> None:
        disk, stored = shutil.disk_usage(self.folder), scan.keyframe_count()
        with self._news:
            self._cramped = disk.free < min(_RESERVE_BYTES, disk.total / 4)
            job = self._pending.first(0 if self._cramped else stored)
            step = self._pending.step(job) if job else ()
        if job:
            job.method(scan, *step)
        with self._news:
            if job:
                self._pending.done(job, step)
                self._stored_at = self._in_vain
            held_back = bool(self._pending) and not job
            self._since_s, self._failure, self._in_vain = None, "", self._in_vain + held_back
            self._news.notify_all()
            if held_back:
                self._news.wait(_RETRY_S)

    def _fail(self, error: Exception) -> None:
        cause = f"Cannot write to {self.folder / FILE_NAME}: {error}. Free some space, or land."
        with self._news:
            self._failure = str(error) if isinstance(error, InputError) else cause
            self._in_vain, self._asked = self._in_vain + 1, None
            self._news.notify_all()
