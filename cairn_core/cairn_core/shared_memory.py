"""Frees the shared memory that Fast DDS leaves behind when a process is killed: 35 MB of RAM each time."""

import fcntl
import time
from contextlib import suppress
from pathlib import Path

_SETTLED_S = 1.0  # a segment's lock is made a moment before it is taken


def sweep() -> None:
    """The owner of a segment holds its lock for life, so one that can be taken marks a dead process's."""
    for lock in Path("/dev/shm").glob(f"fastrtps_{'[0-9a-f]' * 16}_el"):
        with suppress(OSError), lock.open("rb") as file:
            if time.time() > lock.stat().st_mtime + _SETTLED_S:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                Path(str(lock).removesuffix("_el")).unlink(missing_ok=True)
                lock.unlink()
