"""Between the subscriptions and the card: a bounded queue, a thread that writes, and the limits."""

import shutil
import threading
from pathlib import Path

from cairn_bringup.recorder.bag_writer import BagWriter
from cairn_bringup.recorder.settings import Limits
from cairn_bringup.recordings.bag import Record, Topic
from cairn_bringup.recordings.camera_topics import IMAGES
from cairn_core.errors import InputError

_SYNC_S = 0.5  # a pulled battery loses this much, and what the card has not finished
_IMAGE_ROOM = 128 * 2**20  # bytes that may wait for a stalling card before images are dropped
_ALL_ROOM = 2 * _IMAGE_ROOM  # the rest is half an hour of an IMU
_RECORD_BYTES = 47  # MCAP's header and index entry
_BATCH_BYTES = 600  # a chunk's header and indexes
_TOPIC_BYTES = 8000  # a definition, written twice, and its part of metadata.yaml


class Spool:
    """`add` never waits. `stopped` says why, once nothing more is recorded."""

    def __init__(self, folder: Path, limits: Limits):
        self.folder, self.stopped = folder, ""
        self.size = self.messages = self.images_dropped = 0
        self._limits = limits
        self._lock, self._ending = threading.Lock(), threading.Event()
        self._topics: list[tuple[Topic, bool]] = []
        self._records: list[Record] = []
        self._waiting = 0  # bytes, with those that are being written
        self._thread = threading.Thread(target=self._run, name="bag")
        self._thread.start()

    def announce(self, topic: Topic, latched: bool) -> None:
        with self._lock:
            self._topics.append((topic, latched))
            self.size += _TOPIC_BYTES

    def add(self, topic: Topic, time_ns: int, cdr: bytes) -> None:
        size = len(cdr) + _RECORD_BYTES
        with self._lock:
            if self.stopped:
                return
            if self.size + size + _BATCH_BYTES > self._limits.max_gb * 1e9:
                self._stop(f"it has reached max_gb, {self._limits.max_gb:g} GB")
            elif self._waiting > _ALL_ROOM:
                self._stop("the card has stopped taking data")
            elif self._waiting > _IMAGE_ROOM and topic.msgtype in IMAGES:
                self.images_dropped += 1
            else:
                self._records.append((topic, time_ns, cdr))
                self._waiting, self.size = self._waiting + size, self.size + size
                self.messages += 1

    def close(self) -> None:
        self._ending.set()
        self._thread.join()

    def _stop(self, why: str) -> None:
        self.stopped = self.stopped or f"Recording to {self.folder} has stopped: {why}."
        self._ending.set()

    def _run(self) -> None:
        try:
            writer, last = BagWriter(self.folder), False
            while not last:
                last = self._ending.wait(_SYNC_S)
                self._write_batch(writer)
            writer.close()
        except (OSError, InputError) as error:  # what was synced stays readable
            self._stop(f"the card failed ({getattr(error, 'strerror', error)})")

    def _write_batch(self, writer: BagWriter) -> None:
        with self._lock:
            topics, records, size = self._topics, self._records, self._waiting
            self._topics, self._records = [], []
            self.size += _BATCH_BYTES * (size // 2**20 + bool(records))
        for topic, latched in topics:
            writer.announce(topic, latched)
        if (free := shutil.disk_usage(self.folder).free) - size < self._limits.spare_gb * 1e9:
            self._stop(f"only {free / 1e9:.1f} GB is free, which is left for the scan. Free some space")
            self.messages -= len(records)
        elif records:
            writer.write(records)
        with self._lock:
            self._waiting -= size
